//! What Karpenter says of a pod, where that overrules the model, and what to do where no node will come.

use zonewise_model::{Addon, Event, Kind, Meta, NodePool, Owner, Pod, Workload, text};
use zonewise_simulator::autoscalers::karpenter::{
    Fault, LaunchFailure, PoolRejection, PoolRule, PoolVerdict,
};
use zonewise_simulator::state::State;
use zonewise_simulator::words;

use crate::Cure;
use crate::evidence::{self, Evidence, Sign};

/// Karpenter tries an offering again 3 minutes after EC2 had none of it.
const CAPACITY_SECONDS: i64 = 600;

/// It deletes such a NodeClaim at once, so only the Event is left.
fn capacity_error<'s>(state: &'s State<'_>, pool: &str) -> Option<&'s Event> {
    let cluster = state.cluster;
    let errors = cluster.events.iter().filter(|event| {
        event.reason == "InsufficientCapacityError"
            && event
                .object
                .name
                .rsplit_once('-')
                .is_some_and(|(prefix, _)| prefix == pool)
            && cluster
                .seconds_since(event.last_seen)
                .is_none_or(|seconds| seconds <= CAPACITY_SECONDS)
    });
    errors.max_by_key(|event| event.last_seen)
}

/// Takes back each "may launch" that Karpenter's own Events deny. `pod` is the one that waits.
pub fn overrule(state: &State<'_>, pod: &Pod, verdicts: &mut [PoolVerdict]) {
    let last_word = evidence::autoscaler_on(state.cluster, pod).filter(|event| event.is_karpenters());
    for verdict in verdicts.iter_mut().filter(|verdict| verdict.may_launch) {
        let is_on_its_way = |since: &Event| {
            last_word.is_some_and(|word| !word.is_warning && word.last_seen > since.last_seen)
        };
        let refusal = last_word.filter(|event| event.is_warning);
        let no_capacity = capacity_error(state, &verdict.pool).filter(|error| !is_on_its_way(error));
        let message = match (refusal, no_capacity) {
            (_, Some(_)) => "EC2 has had no capacity for the instance types that it asked for",
            (Some(event), _) if Sign::NoInstanceType.is_in(&event.message) => {
                "Karpenter says that no instance type fits the pod"
            }
            (Some(_), _) => "Karpenter says that it cannot schedule the pod",
            (None, None) => continue,
        };
        verdict.overrule(PoolRejection::new(
            PoolRule::InstanceType,
            message.into(),
            Fault::Other,
        ));
    }
}

/// For the nearest pool, where all that it has against the pod lies outside the cluster's objects.
pub fn advise(state: &State<'_>, pod: &Pod, verdicts: &[PoolVerdict]) -> (Vec<Evidence>, Vec<Cure>) {
    let nearest = verdicts.iter().min_by_key(|verdict| verdict.rejected.len());
    let Some((pool, rejection)) =
        nearest.and_then(|verdict| state.node_pool(&verdict.pool).zip(verdict.rejected.first()))
    else {
        return Default::default();
    };
    match (&rejection.fault, rejection.rule) {
        (Fault::Launch(failure), _) => {
            let evidence =
                Evidence::of_condition(failure.kind, &Meta::named("", &failure.name), &failure.condition);
            (vec![evidence], vec![after_failed_launch(pool, failure)])
        }
        (_, PoolRule::NotRunning) => {
            let is_another = |karpenter: &&Workload| {
                !Owner::new(Kind::Deployment, &karpenter.metadata).owns(state.cluster, pod)
            };
            let cure = state
                .stopped(Addon::Karpenter)
                .filter(is_another)
                .map(|karpenter| {
                    Cure::revive(&karpenter.metadata).warning(
                        "It cannot launch a node for itself: it needs room in a node group or on Fargate."
                            .to_owned(),
                    )
                });
            (Vec::new(), Vec::from_iter(cure))
        }
        (_, PoolRule::InstanceType) => {
            let error = capacity_error(state, &pool.metadata.name).map(Evidence::of_event);
            let cure = for_instance_type(state, pod, pool, error.is_some());
            (Vec::from_iter(error), vec![cure])
        }
        _ => Default::default(),
    }
}

fn class_of(pool: &NodePool) -> String {
    format!(
        "the {} {}",
        pool.class_kind(),
        pool.spec.template.spec.node_class_ref.name
    )
}

fn after_failed_launch(pool: &NodePool, failure: &LaunchFailure) -> Cure {
    Cure::unproven(match failure.condition.r#type.as_str() {
        LaunchFailure::LAUNCHED => format!("mend what EC2 refuses: a quota, a right of Karpenter's role, or a setting of {}", class_of(pool)),
        LaunchFailure::INITIALIZED => "see what the new node waits for: the DaemonSet that lifts its startup taint or registers its devices, or its network plugin".into(),
        _ => format!(
            "see why the instance does not join: the node role's access entry or aws-auth, and the subnets, security groups, AMI and userData of {}. The instance's console output has the kubelet's error",
            class_of(pool)
        ),
    })
}

fn for_instance_type(state: &State<'_>, pod: &Pod, pool: &NodePool, lacks_capacity: bool) -> Cure {
    const DISK: &str = "ephemeral-storage";
    let name = &pool.metadata.name;
    let said = evidence::autoscaler_on(state.cluster, pod);
    if lacks_capacity || said.is_some_and(|event| Sign::NoOffering.is_in(&event.message)) {
        return Cure::unproven(format!(
            "allow more instance types, zones or capacity types in the pool {name}, and in what the pod selects"
        ));
    }
    let exceeds_all = |resource: &str| {
        let request = pod.spec.request(resource);
        state
            .node_ids()
            .all(|node| state.allocatable(node, resource) < request)
            .then(|| words::amount(resource, request))
    };
    // No instance type brings a disk: the class does.
    if let Some(disk) = exceeds_all(DISK).filter(|_| pod.spec.request(DISK).whole() > 0) {
        let (setting, default) = match pool.class_kind() {
            Kind::NodeClass => ("ephemeralStorage.size", "80Gi"),
            _ => ("blockDeviceMappings", "20Gi"),
        };
        return Cure::unproven(format!(
            "set {setting} in {} to a disk well above the pod's {disk}; the default is {default}",
            class_of(pool)
        ))
        .warning("Karpenter then drains and replaces the nodes of that class, as drifted.".to_owned());
    }
    let mut names = Vec::from_iter(
        pod.spec
            .resource_names()
            .filter(|name| pod.spec.request(name).whole() > 0),
    );
    names.sort_unstable();
    names.dedup();
    let large = text::and(names.into_iter().filter_map(|name| exceeds_all(name)));
    Cure::unproven(match large.is_empty() {
        true => format!(
            "widen the instance requirements of the pool {name}, or ask for less: the pod, its selectors and the DaemonSets' pods have to fit one type"
        ),
        false => format!("allow instance types with over {large} in the pool {name}, or ask for less"),
    })
}
