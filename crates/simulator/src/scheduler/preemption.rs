//! Which pods would have to leave, for another to fit a node.

use crate::candidate::Candidate;
use crate::filters::{self, Filter, Findings};
use crate::state::{NodeId, Nodes, PodId, State};
use crate::words;

/// The most nodes on which preemption is tried for one pod.
const MOST_NODES: usize = 25;

/// Pods that `pick` chooses among each filter's holders, and without which `node` passes each filter that `matters`.
pub fn victims(
    state: &mut State<'_>,
    pod: &Candidate,
    node: NodeId,
    matters: impl Fn(&Filter) -> bool,
    mut pick: impl FnMut(&mut State<'_>, Vec<PodId>) -> Option<PodId>,
) -> Option<Vec<PodId>> {
    state.trial(|state| {
        let mut victims = Vec::new();
        while let Some(filter) = filters::failing(state, pod, node).into_iter().find(&matters) {
            let holders = filter.holders(state, node);
            let victim = pick(state, holders)?;
            state.evict(victim);
            victims.push(victim);
        }
        Some(victims)
    })
}

/// The scheduler first tries a node without any of its pods of lower priority. If those include every
/// peer of the pod's affinity, it gives that node up, even where evicting fewer would do.
fn would_lose_its_peers(state: &mut State<'_>, pod: &Candidate, node: NodeId) -> bool {
    if pod.spec().required_affinity().is_empty() {
        return false;
    }
    state.trial(|state| {
        for other in state.pods_on(node).to_vec() {
            if state.pod(other).spec.priority < pod.spec().priority {
                state.evict(other);
            }
        }
        filters::failing(state, pod, node)
            .iter()
            .any(|filter| matches!(filter, Filter::Attraction(_)))
    })
}

/// The scheduler evicts only pods of lower priority, and only from the node that it is clearing.
/// `order` puts the pods that are in the way in the order in which they go.
pub fn by_priority(
    state: &mut State<'_>,
    pod: &Candidate,
    node: NodeId,
    mut order: impl FnMut(&State<'_>, &mut [PodId]),
) -> Option<Vec<PodId>> {
    if would_lose_its_peers(state, pod, node) {
        return None;
    }
    let pick = |state: &mut State<'_>, mut holders: Vec<PodId>| {
        order(state, &mut holders);
        let may_go = |other: &PodId| {
            state.node_of(*other) == Some(node) && state.pod(*other).spec.priority < pod.spec().priority
        };
        holders.into_iter().find(may_go)
    };
    victims(state, pod, node, |_| true, pick)
}

/// The nodes where only other pods are in the way, some of which have a lower priority.
pub fn hopeful_nodes(state: &State<'_>, pod: &Candidate, findings: &Findings) -> Nodes {
    let mut nodes = findings.passing_each(|filter| !filter.yields_to_preemption());
    nodes.retain(|node| {
        state
            .pods_on(node)
            .iter()
            .any(|other| state.pod(*other).spec.priority < pod.spec().priority)
    });
    nodes
}

/// What preemption could do for a pod that fits no node, as a sentence.
pub fn outlook(state: &mut State<'_>, pod: &Candidate, findings: &Findings) -> Option<String> {
    if !pod.pod.nominated_node.is_empty() {
        return Some(format!(
            "Preemption is clearing {} for it.",
            pod.pod.nominated_node
        ));
    }
    if pod.spec().preemption_policy == "Never" {
        return Some("It preempts no pod, as its preemptionPolicy is Never.".into());
    }
    let priority = pod.spec().priority;
    if priority <= state.lowest_priority() {
        return None;
    }
    let nodes: Vec<NodeId> = hopeful_nodes(state, pod, findings).ones().collect();
    for node in nodes.iter().take(MOST_NODES) {
        if let Some(victims) = by_priority(state, pod, *node, |_, _| {}) {
            return Some(format!(
                "Preemption can make room, as its priority of {priority} is higher: the scheduler may evict {} from {}.",
                words::pod_names(state, victims, 3),
                state.node(*node).name(),
            ));
        }
    }
    (nodes.len() <= MOST_NODES && state.partly_read.is_clear()).then(|| {
        format!(
            "Preemption cannot help: evicting pods below its priority of {priority} frees no node for it."
        )
    })
}
