//! Cures that take other pods out of the way: moving them, stopping them, or letting a rollout stop one.

use serde_json::json;
use zonewise_model::Pod;
use zonewise_model::keys::{HOSTNAME, TEMPLATE_HASH};
use zonewise_simulator::admission::SYSTEM_PRIORITIES;
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::filters::{self, Filter};
use zonewise_simulator::scheduler::{bind, preemption, score};
use zonewise_simulator::state::{NodeId, PodId, State};
use zonewise_simulator::words;
use zonewise_topology::kubectl;

use super::eviction::{Objections, Weight};

use super::{Attempt, Change, CureSearch, Harm, Remedy, Step, priority};

const MOST_VICTIMS: usize = 5;
/// A larger rollout is not tried pod by pod.
const MOST_OLD_PODS: usize = 200;

pub fn is_held_by_pods(filter: &Filter) -> bool {
    filter.is_about_room() || matches!(filter, Filter::Repulsion(_))
}

impl CureSearch<'_> {
    pub(super) fn is_sibling(&self, state: &State<'_>, pod: &Candidate, other: PodId) -> bool {
        let other = state.pod(other);
        match &self.goal.owner {
            Some(owner) => owner.owns(state.cluster, other),
            None => {
                !other.metadata.labels.is_empty()
                    && other.metadata.namespace == *pod.namespace()
                    && other.metadata.labels == pod.pod.metadata.labels
                    && other.spec.affinity == pod.spec().affinity
            }
        }
    }

    /// A sibling would only wait in the pod's place.
    pub(super) fn may_displace(&self, state: &State<'_>, pod: &Candidate, other: PodId) -> bool {
        self.may_disturb(state, other) && !self.is_sibling(state, pod, other)
    }

    /// DaemonSets' and static pods come straight back, and critical ones are not to be touched.
    fn may_disturb(&self, state: &State<'_>, other: PodId) -> bool {
        let pod = state.pod(other);
        let belongs_to_node = pod
            .metadata
            .controller()
            .is_some_and(|owner| owner.kind == "DaemonSet" || owner.kind == "Node");
        state.is_real(other) && !belongs_to_node && pod.spec.priority < SYSTEM_PRIORITIES[0].1
    }
}

pub fn make_room(attempt: Attempt<'_>, state: &mut State<'_>) -> Vec<Vec<Step>> {
    let ousting = move_pods(attempt, state).or_else(|| stop_pods(attempt, state));
    let steps = priority::raise(attempt, state).into_iter().chain(ousting);
    steps.map(|step| vec![step]).collect()
}

/// The pods to take off `node`: those against which the least speaks, and none that must stay.
pub fn few_victims(
    state: &mut State<'_>,
    pod: &Candidate,
    node: NodeId,
    mut may_evict: impl FnMut(&mut State<'_>, PodId) -> bool,
) -> Option<Vec<PodId>> {
    let mut up_to = |weight| victims_up_to(state, pod, node, weight, &mut may_evict);
    let at_worst = up_to(Weight::LastResort)?;
    [Weight::Warning, Weight::Unknown]
        .into_iter()
        .find_map(up_to)
        .or(Some(at_worst))
}

fn victims_up_to(
    state: &mut State<'_>,
    pod: &Candidate,
    node: NodeId,
    most: Weight,
    mut may_evict: impl FnMut(&mut State<'_>, PodId) -> bool,
) -> Option<Vec<PodId>> {
    let first = |state: &mut State<'_>, holders: Vec<PodId>| {
        holders.into_iter().find(|holder| {
            may_evict(state, *holder) && Objections::to_ending(state, &[*holder]).weight() <= Some(most)
        })
    };
    preemption::victims(state, pod, node, is_held_by_pods, first)
        .filter(|victims| victims.len() <= MOST_VICTIMS)
}

/// Where only pods keep `pod` off the node, and those must stay.
pub fn why_pods_stay(attempt: Attempt<'_>, state: &mut State<'_>) -> Option<String> {
    let Attempt { search, pod, node } = attempt;
    if !filters::failing(state, pod, node).iter().all(is_held_by_pods) {
        return None;
    }
    let may_evict = |state: &mut State<'_>, other| search.may_displace(state, pod, other);
    if victims_up_to(state, pod, node, Weight::LastResort, may_evict).is_some() {
        return None;
    }
    let victims = victims_up_to(state, pod, node, Weight::Forbidden, may_evict)?;
    let objections = Objections::to_ending(state, &victims);
    (objections.weight() == Some(Weight::Forbidden)).then(|| {
        format!(
            "The pods in its way on {} have to stay: {}.",
            state.node(node).name(),
            objections.clause(state)
        )
    })
}

/// Another node, of those whose pods were all read, for the replacement of `old`, which has left.
fn new_home(state: &State<'_>, old: PodId, node: NodeId) -> Option<(Candidate, NodeId)> {
    let replacement = Candidate::replacing(state, old);
    let mut nodes = filters::feasible(state, &replacement);
    nodes.difference_with(&state.partly_read);
    nodes.remove(node);
    let home = score::best(state, &replacement, &nodes)?;
    Some((replacement, home))
}

pub fn move_pods(attempt: Attempt<'_>, state: &mut State<'_>) -> Option<Step> {
    let Attempt { search, pod, node } = attempt;
    let victims = few_victims(state, pod, node, |state, other| {
        search.may_disturb(state, other)
            && state.trial(|state| {
                state.evict(other);
                new_home(state, other, node).is_some()
            })
    })?;
    let homes: Vec<NodeId> = state.trial(|state| {
        for victim in &victims {
            state.evict(*victim);
        }
        bind::assume(state, pod, node);
        let rehouse = |victim: &PodId| {
            let (replacement, home) = new_home(state, *victim, node)?;
            bind::assume(state, &replacement, home);
            Some(home)
        };
        victims.iter().map(rehouse).collect::<Option<_>>()
    })?;
    let name = state.node(node).name();
    let pods: Vec<&Pod> = victims.iter().map(|victim| state.pod(*victim)).collect();
    let moves = pods.iter().zip(&homes).map(|(pod, home)| Change::MovePod {
        pod: (*pod).into(),
        to: state.node(*home).name().clone(),
    });
    let room = state.nodes(homes.iter().copied());

    // Cordoning keeps the replacements off the node, but not out of its zone.
    let failing = filters::failing(state, pod, node);
    let is_about_the_node = failing.iter().all(|filter| match filter {
        Filter::Repulsion(repulsion) => repulsion.topology_key() == HOSTNAME,
        _ => true,
    });
    let from = if is_about_the_node {
        format!("off {name}")
    } else {
        format!("away from {name}")
    };
    let message = format!(
        "move {} {from} (there is room on {})",
        words::pod_names(state, victims.iter().copied(), MOST_VICTIMS),
        words::node_names(state, &room, 2)
    );
    let step = Step::new(Remedy::MovePods, message, moves);
    if !is_about_the_node || search.is_hypothetical {
        return Some(step);
    }
    let evictions: Option<Vec<String>> = pods.iter().map(|pod| kubectl::evict(pod)).collect();
    // A cordon that the pod tolerates is someone else's, and stays.
    let is_cordon = |filter: &Filter| matches!(filter, Filter::Cordon(_));
    if state.node(node).spec.unschedulable && !failing.iter().any(is_cordon) {
        return Some(step.command(evictions.map(|evictions| evictions.join(" && "))));
    }
    let command = evictions.map(|evictions| {
        let waits = pods.iter().map(|pod| kubectl::wait_until_gone(pod)).collect();
        let cordoned = [vec![kubectl::on_node("cordon", name)], evictions, waits].concat();
        // The node is uncordoned even where an eviction is refused.
        format!(
            "{}; {}",
            cordoned.join(" && "),
            kubectl::on_node("uncordon", name)
        )
    });
    Some(step.command(command).warning(format!(
        "{name} has to be cordoned meanwhile, or a replacement may land there."
    )))
}

fn stop_pods(attempt: Attempt<'_>, state: &mut State<'_>) -> Option<Step> {
    let Attempt { search, pod, node } = attempt;
    let priority = pod.spec().priority;
    let victims = few_victims(state, pod, node, |state, other| {
        search.may_displace(state, pod, other) && state.pod(other).spec.priority <= priority
    })?;
    let changes = victims.iter().map(|victim| Change::DeletePod {
        pod: state.pod(*victim).into(),
    });
    let names = words::pod_names(state, victims.iter().copied(), MOST_VICTIMS);
    let warning = match state.partly_read.is_clear() {
        true => format!("No other node has room for {names}, which would stay down."),
        false => format!("Whether another node has room for {names} was not read."),
    };
    Some(
        Step::new(
            Remedy::StopOthers,
            format!("take {names} off {}", state.node(node).name()),
            changes,
        )
        .warning(warning),
    )
}

/// Breaks a rollout's deadlock. The controller chooses which old pod goes, so any must do.
pub fn let_an_old_pod_go(search: &CureSearch<'_>, state: &mut State<'_>, pod: &Candidate) -> Vec<Vec<Step>> {
    let (Some(rollout), Some(owner)) = (&search.goal.rollout, &search.goal.owner) else {
        return Vec::new();
    };
    let old: Vec<PodId> = state.placed(&rollout.old).map(|(old, _)| old).collect();
    let any_will_do = (1..=MOST_OLD_PODS).contains(&old.len())
        && old.iter().all(|old| {
            state.trial(|state| {
                state.evict(*old);
                !filters::feasible(state, pod).is_clear()
            })
        });
    if !any_will_do {
        return Vec::new();
    }
    let count = rollout.unavailable + 1;
    let patch = json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": count}}}});
    let message = format!("set maxUnavailable: {count} on {owner}, so that an old pod goes first");
    let unavailable = Step::new(
        Remedy::RaiseMaxUnavailable,
        message,
        [Change::SetMaxUnavailable { count }],
    )
    .command(
        search
            .editable(state)
            .map(|deployment| deployment.merge_patch(&patch)),
    );

    let terms = pod.spec().required_anti_affinity().iter().enumerate();
    let by_revision = |(position, _)| {
        let path = format!(
            "/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution/{position}/matchLabelKeys"
        );
        json!({"op": "add", "path": path, "value": [TEMPLATE_HASH]})
    };
    let own_terms = terms.filter(|(_, term)| {
        term.match_label_keys.is_empty()
            && term
                .selector(&pod.pod.metadata.labels)
                .matches_labels(&pod.pod.metadata.labels)
    });
    let patch: Vec<_> = own_terms.map(by_revision).collect();
    let mut cures = vec![vec![unavailable.clone()]];
    if !patch.is_empty() {
        let message = format!(
            "add matchLabelKeys: [{TEMPLATE_HASH}] to its anti-affinity, which spares later rollouts"
        );
        let this_once = Step::new(
            Remedy::ReplaceSiblings,
            format!("set maxUnavailable: {count} this once, as the old pods keep their rule"),
            unavailable.cure.changes,
        )
        .harm(Harm::None);
        cures.push(vec![
            Step::new(
                Remedy::AntiAffinityByRevision,
                message,
                [Change::PatchPod { patch }],
            ),
            this_once,
        ]);
    }
    cures
}
