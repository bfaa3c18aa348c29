//! Cures that change where the pod may go: cordons, tolerations, spread, affinity and requests.

use serde_json::{Value, json};
use zonewise_model::keys::{COMPUTE_TYPE, TEMPLATE_HASH};
use zonewise_model::matcher::Requirement;
use zonewise_model::text::{self, shell_word};
use zonewise_model::{Kind, Quantity, Taint};
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::controllers::Editing;
use zonewise_simulator::filters::{Attraction, Constraint, Repulsion, Resource, Taints, TopologySpread};
use zonewise_simulator::state::{NodeId, PodId, State};
use zonewise_simulator::words;
use zonewise_topology::kubectl::{self, Editable};

use super::{Attempt, Change, CureSearch, Remedy, Step, zone_labels};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

impl CureSearch<'_> {
    /// A step that patches the pod's spec, with the command that does so to its template.
    pub(super) fn patch(
        &self,
        state: &State<'_>,
        remedy: Remedy,
        message: String,
        patch: Vec<Value>,
    ) -> Step {
        let command = self.patch_template(state, &patch);
        Step::new(remedy, message, [Change::PatchPod { patch }]).command(command)
    }
}

pub fn remove_gates(state: &State<'_>, pod: &Candidate) -> Step {
    let gates = text::and(pod.spec().scheduling_gates.iter().map(|gate| &gate.name));
    let command = Editable::unless_operated(state.cluster, Kind::Pod, &pod.pod.metadata)
        .map(|pod| pod.json_patch(&json!([{"op": "remove", "path": "/spec/schedulingGates"}])));
    let change = Change::PatchPod {
        patch: vec![json!({"op": "remove", "path": "/schedulingGates"})],
    };
    Step::new(
        Remedy::LiftGate,
        format!("have what set the gate {gates} lift it, or remove it yourself"),
        [change],
    )
    .warning("Removing it yourself skips what the gate waits for, such as a queue's quota.".to_owned())
    .edit(command)
}

pub fn uncordon(state: &State<'_>, node: NodeId) -> Step {
    let zone = state.zones.of_node.get(node).cloned().flatten();
    let peers = Vec::from_iter(
        state
            .zones
            .of_node
            .indices()
            .filter(|other| zone.is_some() && state.zones.of_node[*other] == zone),
    );
    let is_whole_zone = peers.len() > 1 && peers.iter().all(|peer| state.node(*peer).spec.unschedulable);
    let shift = is_whole_zone.then(|| {
        "Every node of its zone is cordoned, as in a zonal shift: if that is why, leave it.".to_owned()
    });
    let node = state.node(node).name().clone();
    let command = kubectl::on_node("uncordon", &node);
    Step::new(
        Remedy::Uncordon,
        format!("uncordon {node}"),
        [Change::Uncordon { node }],
    )
    .command(command)
    .warning("Any pod may then land there, so first find out why it was cordoned.".to_owned())
    .warning(shift)
}

/// Taints that say a node is broken, starting, leaving or not for workloads at all.
fn is_never_tolerated(taint: &Taint) -> bool {
    let key = taint.key.as_str();
    let role = key.strip_prefix("node-role.kubernetes.io/");
    !taint.reserves_the_node()
        || matches!(role, Some("control-plane" | "master" | "etcd"))
        || [COMPUTE_TYPE, "CriticalAddonsOnly"].contains(&key)
}

pub fn toleration_of(Taint { key, value, effect }: &Taint) -> Value {
    match value.as_str() {
        "" => json!({"key": key, "operator": "Exists", "effect": effect}),
        _ => json!({"key": key, "value": value, "effect": effect}),
    }
}

pub fn tolerate(attempt: Attempt<'_>, state: &State<'_>, filter: &Taints) -> Option<Vec<Step>> {
    let Attempt { search, pod, node } = attempt;
    let mut taints = filter.untolerated(state, node);
    // Uncordoning the node lifts this one.
    taints.retain(|taint| taint.key != Taint::UNSCHEDULABLE || !state.node(node).spec.unschedulable);
    if taints.is_empty() {
        return Some(Vec::new());
    }
    let meant_for = format!("nodes such as {}", state.node(node).name());
    add_tolerations(search, state, pod, &taints, &meant_for).map(|step| vec![step])
}

pub fn add_tolerations(
    search: &CureSearch<'_>,
    state: &State<'_>,
    pod: &Candidate,
    taints: &[&Taint],
    meant_for: &str,
) -> Option<Step> {
    if taints.iter().any(|taint| is_never_tolerated(taint)) {
        return None;
    }
    let mut patch = Vec::from_iter(
        pod.spec()
            .tolerations
            .is_empty()
            .then(|| json!({"op": "add", "path": "/tolerations", "value": []})),
    );
    for taint in taints {
        patch.push(json!({"op": "add", "path": "/tolerations/-", "value": toleration_of(taint)}));
    }
    let message = format!(
        "tolerate {}, if the pod is meant for {meant_for}",
        text::and(taints)
    );
    Some(search.patch(state, Remedy::Tolerate, message, patch))
}

pub fn spread_anyway(search: &CureSearch<'_>, state: &State<'_>, pod: &Candidate, position: usize) -> Step {
    let spread = &pod.spec().topology_spread_constraints[position];
    let path = |field: &str| format!("/topologySpreadConstraints/{position}/{field}");
    let mut patch = vec![json!({"op": "add", "path": path("whenUnsatisfiable"), "value": "ScheduleAnyway"})];
    let mut message = format!(
        "set whenUnsatisfiable: ScheduleAnyway on its spread over {}s",
        words::domain_noun(&spread.topology_key)
    );
    // The API server takes minDomains only with DoNotSchedule.
    if spread.min_domains.is_some() {
        patch.push(json!({"op": "remove", "path": path("minDomains")}));
        message += ", and remove minDomains";
    }
    search.patch(state, Remedy::SpreadAnyway, message, patch)
}

pub fn relax_spread(attempt: Attempt<'_>, state: &State<'_>, filter: &TopologySpread) -> Vec<Step> {
    let Attempt { search, pod, node } = attempt;
    let spread = &filter.spread;
    let path = |field: &str| format!("/topologySpreadConstraints/{}/{field}", filter.position);
    let on = format!("on its spread over {}s", filter.noun());
    let set = |remedy, field: &str, value: Value, why: &str| {
        let shown = value.to_string().replace('"', "");
        let patch = vec![json!({"op": "add", "path": path(field), "value": value})];
        search.patch(state, remedy, format!("set {field}: {shown} {on}{why}"), patch)
    };
    let Some(skew) = filter.skew_on(state, node) else {
        let anyway = spread_anyway(search, state, pod, filter.position);
        return zone_labels::supply_key(
            search,
            state,
            &Requirement::exists(spread.topology_key.clone()),
            node,
        )
        .into_iter()
        .chain([anyway])
        .collect();
    };
    let mut steps = Vec::new();
    if spread.node_taints_policy != "Honor" {
        steps.push(set(
            Remedy::HonorTaints,
            "nodeTaintsPolicy",
            json!("Honor"),
            ", so that nodes whose taints keep it off no longer count",
        ));
    }
    if spread.node_affinity_policy == "Ignore" {
        steps.push(set(
            Remedy::HonorAffinity,
            "nodeAffinityPolicy",
            json!("Honor"),
            ", so that nodes which it does not select no longer count",
        ));
    }
    if pod.pod.metadata.labels.get(TEMPLATE_HASH).is_some()
        && spread.match_label_keys.is_empty()
        && !filter.selector.mentions(&[TEMPLATE_HASH])
    {
        steps.push(set(
            Remedy::SpreadByRevision,
            "matchLabelKeys",
            json!([TEMPLATE_HASH]),
            ", so that the pods of other revisions no longer count",
        ));
    }
    if filter.has_too_few_domains() && filter.domain_count() > 0 {
        steps.push(set(
            Remedy::LowerMinDomains,
            "minDomains",
            json!(filter.domain_count()),
            "",
        ));
    }
    steps.push(set(Remedy::RaiseMaxSkew, "maxSkew", json!(skew), ""));
    // A skew that lets one more replica in may not do for all.
    if search.goal.count() > 1 {
        if spread.min_domains.is_some() {
            let patch = vec![
                json!({"op": "remove", "path": path("minDomains")}),
                json!({"op": "add", "path": path("nodeTaintsPolicy"), "value": "Honor"}),
            ];
            steps.push(search.patch(
                state,
                Remedy::DropMinDomains,
                format!("remove minDomains, and set nodeTaintsPolicy: Honor {on}"),
                patch,
            ));
        }
        steps.push(spread_anyway(search, state, pod, filter.position));
    }
    steps
}

pub fn relax_affinity(attempt: Attempt<'_>, state: &State<'_>, filter: &Attraction) -> Vec<Step> {
    let Attempt { search, pod, node } = attempt;
    // One pod has to meet all terms, so they stand or fall together.
    let on = if pod.spec().required_affinity().len() == 1 {
        format!(" on {}", filter.topology_key())
    } else {
        String::new()
    };
    let patch = vec![json!({"op": "remove", "path": format!("/affinity/podAffinity/{REQUIRED}")})];
    let message = format!("make its pod affinity{on} preferred, not required");
    let relax = Step::new(Remedy::PreferAffinity, message, [Change::PatchPod { patch }]);
    zone_labels::supply_key(
        search,
        state,
        &Requirement::exists(filter.topology_key().clone()),
        node,
    )
    .into_iter()
    .chain([relax])
    .collect()
}

pub fn relax_anti_affinity(attempt: Attempt<'_>, state: &State<'_>, filter: &Repulsion) -> Option<Vec<Step>> {
    let Attempt { search, pod, node } = attempt;
    if let Some((position, _)) = filter.own_term {
        let patch =
            vec![json!({"op": "remove", "path": format!("/affinity/podAntiAffinity/{REQUIRED}/{position}")})];
        let message = format!(
            "make its anti-affinity on {} preferred, not required",
            filter.topology_key()
        );
        return Some(vec![Step::new(
            Remedy::PreferAntiAffinity,
            message,
            [Change::PatchPod { patch }],
        )]);
    }
    // The rule works both ways, so its siblings go on keeping it out until they have the new template too.
    let holders = filter.holders(state, node);
    let real: Vec<PodId> = holders
        .into_iter()
        .filter(|holder| state.is_real(*holder))
        .collect();
    if !real.iter().all(|holder| search.is_sibling(state, pod, *holder)) {
        return None;
    } else if real.is_empty() {
        return Some(Vec::new());
    }
    let changes = real.iter().map(|holder| Change::DeletePod {
        pod: state.pod(*holder).into(),
    });
    let message = format!(
        "replace {}, which still has the old rule",
        words::pod_names(state, real.iter().copied(), 3)
    );
    let warning = "The workload runs short meanwhile, as old pods have to stop first.".to_owned();
    Some(vec![
        Step::new(Remedy::ReplaceSiblings, message, changes).warning(warning),
    ])
}

pub fn request_less(attempt: Attempt<'_>, state: &State<'_>, filter: &Resource) -> Option<Step> {
    let Attempt { search, pod, node } = attempt;
    let name = &filter.name;
    if !matches!(name.as_str(), "cpu" | "memory" | "ephemeral-storage") {
        return None;
    }
    let requests = pod.spec().containers.iter().enumerate();
    let (request, position, container) = requests
        .filter_map(|(position, container)| {
            Some((*container.resources.requests.get(name)?, position, container))
        })
        .max_by_key(|(request, ..)| *request)?;
    let lower = Some((request - (filter.request - filter.free_on(state, node))).readable())
        .filter(|lower| *lower > Quantity::ZERO)?;
    let patch = vec![
        json!({"op": "replace", "path": format!("/containers/{position}/resources/requests/{name}"), "value": lower}),
    ];
    // A webhook may have added it.
    let workload = search
        .editable_owner()
        .and_then(|owner| owner.workload(state.cluster));
    let is_in_template = workload.is_some_and(|workload| {
        workload
            .template()
            .spec
            .containers
            .iter()
            .any(|own| own.name == container.name)
    });
    let command = search
        .editable(state)
        .filter(|_| is_in_template && search.editing() != Some(Editing::FromNextRun))
        .map(|target| {
            search.then_replace(
                state,
                format!(
                    "kubectl set resources {target} {} --requests={name}={lower}",
                    shell_word(&format!("--containers={}", container.name))
                ),
            )
        });
    let whose = if pod.spec().containers.len() > 1 {
        format!("the {name} request of its container {}", container.name)
    } else {
        format!("its {name} request")
    };
    let message = format!("lower {whose} from {request} to {lower}, if it can do with that");
    Some(Step::new(Remedy::RequestLess, message, [Change::PatchPod { patch }]).command(command))
}
