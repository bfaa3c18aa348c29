//! Cures that put a workload's pods into several zones.

use serde_json::{Value, json};
use zonewise_model::keys::{REGION, ROLLOUT_HASH, TEMPLATE_HASH, ZONE};
use zonewise_model::{APP_NAME, Labels, Pod};
use zonewise_simulator::scenario::PodSet;
use zonewise_simulator::scheduler::bind;
use zonewise_simulator::state::{NodeId, State};

use super::{Change, Remedy, Step, workloads};

/// The labels by which charts tell one workload's pods from another's.
const NAMING: [&str; 8] = [
    APP_NAME,
    "app.kubernetes.io/instance",
    "app.kubernetes.io/component",
    "app",
    "k8s-app",
    "component",
    "name",
    "release",
];

/// Those of the pod's labels that all the pods of its workload have, now and after a rollout.
pub fn lasting_labels(pod: &Pod) -> Labels {
    const OWN_OR_PASSING: [&str; 4] = ["-hash", "/pod-name", "/pod-index", "/version"];
    let mut labels = pod.metadata.labels.clone();
    labels.retain(|key| {
        !OWN_OR_PASSING.iter().any(|end| key.ends_with(end))
            && ![ZONE, REGION, "helm.sh/chart"].contains(&key)
    });
    labels
}

/// Those of them that name the workload, where it has any.
pub fn naming_labels(pod: &Pod) -> Labels {
    let mut labels = pod.metadata.labels.clone();
    labels.retain(|key| NAMING.contains(&key));
    if labels.is_empty() {
        lasting_labels(pod)
    } else {
        labels
    }
}

/// In place of any spread over zones that `pod`, one of the set's, has.
pub fn over_zones(state: &State<'_>, set: &PodSet, pod: &Pod, is_hard: bool) -> Step {
    let when = if is_hard {
        "DoNotSchedule"
    } else {
        "ScheduleAnyway"
    };
    let mut spread = json!({
        "topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": when, "nodeTaintsPolicy": "Honor",
        "labelSelector": {"matchLabels": naming_labels(pod)},
    });
    // In a rollout, the old pods would otherwise count.
    if let Some(hash) = [TEMPLATE_HASH, ROLLOUT_HASH]
        .into_iter()
        .find(|key| pod.metadata.labels.get(key).is_some())
    {
        spread["matchLabelKeys"] = json!([hash]);
    }
    let own = &workloads::template_of(state, set, pod).topology_spread_constraints;
    let others = own
        .iter()
        .filter(|other| !state.zones.is_zone_key(&other.topology_key));
    let all: Value = others.map(|other| json!(other)).chain([spread]).collect();
    let message = format!(
        "spread its pods over zones (maxSkew 1, {when}{})",
        if is_hard { ", nodeTaintsPolicy Honor" } else { "" }
    );
    put(state, set, message, all)
}

/// `None` where it has no hard spread over zones.
pub fn soften(state: &State<'_>, set: &PodSet, pod: &Pod) -> Option<Step> {
    let mut all = workloads::template_of(state, set, pod)
        .topology_spread_constraints
        .clone();
    let hard = all
        .iter_mut()
        .find(|spread| spread.is_required() && state.zones.is_zone_key(&spread.topology_key))?;
    (hard.when_unsatisfiable, hard.min_domains) = ("ScheduleAnyway".into(), None);
    Some(put(
        state,
        set,
        "set whenUnsatisfiable: ScheduleAnyway on its spread over zones".into(),
        json!(all),
    ))
}

fn put(state: &State<'_>, set: &PodSet, message: String, all: Value) -> Step {
    let patch = vec![json!({"op": "add", "path": "/topologySpreadConstraints", "value": all})];
    let step = Step::new(
        Remedy::Spread,
        message,
        [Change::PatchPod { patch }, Change::RollOut],
    );
    workloads::edit_template(state, set, step, "topologySpreadConstraints", &all)
}

/// `nodes` are those of `zone`.
pub fn move_with_volumes(
    state: &State<'_>,
    pod: &Pod,
    noun: &str,
    zone: &str,
    nodes: impl Iterator<Item = NodeId> + Clone,
) -> Option<Step> {
    let mut changes = Vec::new();
    for name in pod.claim_names() {
        let volume = state.volume(&state.claim(&pod.metadata.namespace, &name)?.spec.volume_name)?;
        let node_affinity = nodes
            .clone()
            .map(|node| bind::affinity_near(state, volume.driver(), node))
            .find(|affinity| affinity.required.is_some())?;
        changes.push(Change::CopyVolume {
            volume: volume.metadata.name.clone(),
            node_affinity,
        });
    }
    changes.push(Change::RestartPod { pod: pod.into() });
    let message = format!("move the {noun} {}, and its volume, to {zone}", pod.metadata.name);
    let warning =
        "Restore a snapshot there, or let it catch up on a new volume. Keep the old volume until it has.";
    Some(Step::new(Remedy::CopyVolume, message, changes).warning(warning.to_owned()))
}
