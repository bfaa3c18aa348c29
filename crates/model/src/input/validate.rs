//! Refuses saved objects that an API server would refuse, where they would change a verdict.

use crate::matcher::{NAME_FIELD, Operator, Requirement};
use crate::{
    Container, CountOrShare, Demand, Kind, LabelSelector, NodeSelector, NodeSelectorTerm, Object,
    PodAffinity, PodSpec, Quantity, Resources, Spread, Taint, WorkloadSpec,
};

/// On failure: the path of the field, and what is wrong with it.
type Checked = Result<(), String>;

/// Gives a fault that only a snapshot may have: it leaves an empty spec out, and 0.1.0 let negative
/// amounts through. Any other is an error.
pub(crate) fn object(object: &mut Object) -> Result<Option<String>, String> {
    let kind = object.kind();
    let (unnamed, path) = match object {
        Object::Node(node) => (node.name().is_empty(), node.name().to_string()),
        _ => object
            .metadata_mut()
            .map(|meta| (meta.name.is_empty(), meta.path()))
            .unwrap_or_default(),
    };
    if unnamed {
        return Err(format!("a {kind} has no metadata.name"));
    }
    let named = |fault| format!("{kind} {path}: {fault}");
    let (always, unless_in_snapshot) = fields_and_amounts(object);
    always.map_err(named)?;
    Ok(unless_in_snapshot.err().map(named))
}

fn fields_and_amounts(object: &Object) -> (Checked, Checked) {
    match object {
        Object::Pod(pod) => (
            at("spec", pod_spec(&pod.spec)),
            at("spec", pod_amounts(&pod.spec)),
        ),
        Object::Workload(kind, workload) => {
            let path = match kind {
                Kind::CronJob => "spec.jobTemplate.spec.template.spec",
                _ => "spec.template.spec",
            };
            let spec = &workload.template().spec;
            let has_spec = ensure(!workload.lacks_spec, "spec is missing");
            (
                at(path, pod_spec(spec)),
                has_spec
                    .and(at(
                        "template.spec",
                        pod_amounts(spec).and(requests_within_limits(spec)),
                    ))
                    .and(strategies(&workload.spec)),
            )
        }
        Object::Node(node) => (
            each("spec.taints", &node.spec.taints, taint),
            amounts("status.allocatable", &node.status.allocatable),
        ),
        Object::PersistentVolume(volume) => (
            at(
                "spec.nodeAffinity.required",
                node_selector(&volume.spec.node_affinity.required),
            ),
            amounts("spec.capacity", &volume.spec.capacity),
        ),
        Object::PersistentVolumeClaim(claim) => (
            at("spec.selector", label_selector(claim.spec.selector.as_ref())),
            at("spec", demand(&claim.spec.resources)),
        ),
        Object::StorageClass(class) => {
            let modes = ["Immediate", "WaitForFirstConsumer"];
            (
                one_of("volumeBindingMode", &class.volume_binding_mode, &modes),
                Ok(()),
            )
        }
        Object::PodDisruptionBudget(budget) => {
            let spec = &budget.spec;
            (
                Ok(()),
                count_or_share("spec.minAvailable", &spec.min_available)
                    .and(count_or_share("spec.maxUnavailable", &spec.max_unavailable)),
            )
        }
        Object::ResourceQuota(quota) => (Ok(()), amounts("spec.hard", &quota.spec.hard)),
        Object::LimitRange(range) => {
            let limits = each("spec.limits", &range.spec.limits, |item| {
                amounts("default", &item.default)?;
                amounts("defaultRequest", &item.default_request)?;
                amounts("min", &item.min)?;
                amounts("max", &item.max)
            });
            (Ok(()), limits)
        }
        Object::ConfigMap(_)
        | Object::CSINode(_)
        | Object::CSIDriver(_)
        | Object::Service(_)
        | Object::EndpointSlice(_)
        | Object::NetworkPolicy(_)
        | Object::HorizontalPodAutoscaler(_)
        | Object::APIService(_)
        | Object::RuntimeClass(_)
        | Object::PriorityClass(_)
        | Object::VolumeAttachment(_)
        | Object::CSIStorageCapacity(_)
        | Object::DeviceClass(_)
        | Object::Event(_)
        | Object::WebhookConfiguration(..)
        | Object::NodePool(_)
        | Object::NodeClaim(_)
        | Object::NodeClass(..)
        | Object::Named(..) => (Ok(()), Ok(())),
    }
}

fn pod_amounts(spec: &PodSpec) -> Checked {
    each("containers", &spec.containers, |container| {
        demand(&container.resources)
    })?;
    each("initContainers", &spec.init_containers, |container| {
        demand(&container.resources)
    })?;
    demand(&spec.resources)?;
    amounts("overhead", &spec.overhead)
}

fn requests_within_limits(spec: &PodSpec) -> Checked {
    let check = |container: &Container| {
        let Demand { requests, limits } = &container.resources;
        match limits
            .iter()
            .find(|(name, limit)| requests.amount(name) > **limit)
        {
            Some((name, _)) => Err(format!("resources.requests.{name} is above its limit")),
            None => Ok(()),
        }
    };
    each("containers", &spec.containers, check).and(each("initContainers", &spec.init_containers, check))
}

fn strategies(spec: &WorkloadSpec) -> Checked {
    spec.strategy
        .iter()
        .chain(&spec.update_strategy)
        .try_for_each(|strategy| {
            let limits = &strategy.rolling_update;
            count_or_share("rollingUpdate.maxUnavailable", &limits.max_unavailable)?;
            count_or_share("rollingUpdate.maxSurge", &limits.max_surge)
        })
}

fn count_or_share(field: &str, value: &Option<CountOrShare>) -> Checked {
    let Some(CountOrShare::Share(text)) = value else {
        return Ok(());
    };
    let is_percentage = text
        .strip_suffix('%')
        .is_some_and(|percent| percent.parse::<u32>().is_ok());
    ensure(
        is_percentage,
        &format!("{field} must be a percentage, or a number written without quotes"),
    )
}

fn demand(demand: &Demand) -> Checked {
    amounts("resources.requests", &demand.requests)?;
    amounts("resources.limits", &demand.limits)
}

fn amounts(field: &str, resources: &Resources) -> Checked {
    match resources.iter().find(|(_, quantity)| **quantity < Quantity::ZERO) {
        Some((name, _)) => Err(format!("{field}.{name} must not be negative")),
        None => Ok(()),
    }
}

fn at(field: &str, checked: Checked) -> Checked {
    checked.map_err(|fault| format!("{field}.{fault}"))
}

fn each<'a, T: 'a>(
    field: &str,
    items: impl IntoIterator<Item = &'a T>,
    check: impl Fn(&T) -> Checked,
) -> Checked {
    items
        .into_iter()
        .enumerate()
        .try_for_each(|(index, item)| check(item).map_err(|fault| format!("{field}[{index}].{fault}")))
}

fn ensure(holds: bool, fault: &str) -> Checked {
    if holds { Ok(()) } else { Err(fault.to_owned()) }
}

/// An empty value stands for the field's default.
fn one_of(field: &str, value: &str, allowed: &[&str]) -> Checked {
    if value.is_empty() || allowed.contains(&value) {
        return Ok(());
    }
    Err(format!("{field} is {value:?}; use one of {}", allowed.join(", ")))
}

const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

fn taint(taint: &Taint) -> Checked {
    ensure(!taint.effect.is_empty(), "effect is missing")?;
    one_of("effect", &taint.effect, &EFFECTS)
}

fn pod_spec(spec: &PodSpec) -> Checked {
    each(
        "topologySpreadConstraints",
        &spec.topology_spread_constraints,
        spread,
    )?;
    each("tolerations", &spec.tolerations, |toleration| {
        // Gt and Lt came after Kubernetes 1.34. They are valid, and reported as not judged.
        one_of("operator", &toleration.operator, &["Equal", "Exists", "Gt", "Lt"])?;
        one_of("effect", &toleration.effect, &EFFECTS)
    })?;
    let Some(affinity) = &spec.affinity else {
        return Ok(());
    };
    let required = node_selector(&affinity.node_affinity.required);
    at("affinity.nodeAffinity", at(REQUIRED, required))?;
    each(
        "affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution",
        &affinity.node_affinity.preferred,
        |term| at("preference", node_term(&term.preference)),
    )?;
    at("affinity.podAffinity", pod_affinity(&affinity.pod_affinity))?;
    at(
        "affinity.podAntiAffinity",
        pod_affinity(&affinity.pod_anti_affinity),
    )
}

fn spread(spread: &Spread) -> Checked {
    ensure(spread.max_skew >= 1, "maxSkew must be at least 1")?;
    ensure(
        spread.min_domains.is_none_or(|least| least >= 1),
        "minDomains must be at least 1",
    )?;
    ensure(!spread.topology_key.is_empty(), "topologyKey is missing")?;
    one_of(
        "whenUnsatisfiable",
        &spread.when_unsatisfiable,
        &["DoNotSchedule", "ScheduleAnyway"],
    )?;
    let policies = ["Honor", "Ignore"];
    one_of("nodeAffinityPolicy", &spread.node_affinity_policy, &policies)?;
    one_of("nodeTaintsPolicy", &spread.node_taints_policy, &policies)?;
    at("labelSelector", label_selector(spread.label_selector.as_ref()))
}

fn pod_affinity(affinity: &PodAffinity) -> Checked {
    each(REQUIRED, &affinity.required, |term| {
        ensure(!term.topology_key.is_empty(), "topologyKey is missing")?;
        at("labelSelector", label_selector(term.label_selector.as_ref()))?;
        at(
            "namespaceSelector",
            label_selector(term.namespace_selector.as_ref()),
        )
    })
}

const OPERATORS: [&str; 6] = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];

fn label_selector(selector: Option<&LabelSelector>) -> Checked {
    let expressions = selector
        .into_iter()
        .flat_map(|selector| &selector.match_expressions);
    each("matchExpressions", expressions, |expression| {
        requirement(expression, &OPERATORS[..4])
    })
}

fn node_selector(selector: &Option<NodeSelector>) -> Checked {
    let terms = selector.iter().flat_map(|selector| &selector.node_selector_terms);
    each("nodeSelectorTerms", terms, node_term)
}

fn node_term(term: &NodeSelectorTerm) -> Checked {
    each("matchExpressions", &term.match_expressions, |expression| {
        requirement(expression, &OPERATORS)
    })?;
    each("matchFields", &term.match_fields, |field| {
        one_of("key", &field.key, &[NAME_FIELD])?;
        requirement(field, &OPERATORS[..2])
    })
}

fn requirement(requirement: &Requirement, operators: &[&str]) -> Checked {
    ensure(!requirement.key.is_empty(), "key is missing")?;
    ensure(!requirement.operator.as_ref().is_empty(), "operator is missing")?;
    one_of("operator", requirement.operator.as_ref(), operators)?;
    match (&requirement.operator, requirement.values.len()) {
        (Operator::In | Operator::NotIn, count) => {
            ensure(count > 0, "values must not be empty with In and NotIn")
        }
        (Operator::Gt | Operator::Lt, count) => {
            ensure(count == 1, "values must hold one number with Gt and Lt")
        }
        (_, count) => ensure(count == 0, "values must be empty with Exists and DoesNotExist"),
    }
}
