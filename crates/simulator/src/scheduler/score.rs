//! Which of the nodes that fit the scheduler's default scoring tends to.

use crate::candidate::Candidate;
use crate::state::{NodeId, Nodes, PodId, State};

/// What each sibling on a node costs it, in thousandths of its CPU.
const CROWDING: i64 = 250;

/// The one with the most room and the fewest siblings. Of equals, the last.
pub fn best_of(
    state: &State<'_>,
    candidate: &Candidate,
    nodes: impl Iterator<Item = NodeId>,
    is_sibling: impl Fn(PodId) -> bool,
) -> Option<NodeId> {
    let free = state.free(&"cpu".into());
    let request = candidate.spec().request("cpu");
    // The scheduler's own spread is for pods that bring none.
    let is_spread = candidate.spec().topology_spread_constraints.is_empty();
    let mut best = None;
    for node in nodes {
        let mut score = (free[node] - request).per_mille_of(state.allocatable(node, "cpu"));
        let can_win = |score| best.is_none_or(|(highest, _)| score >= highest);
        if is_spread && can_win(score) {
            score -= CROWDING * state.pods_on(node).iter().filter(|pod| is_sibling(**pod)).count() as i64;
        }
        if can_win(score) {
            best = Some((score, node));
        }
    }
    best.map(|(_, node)| node)
}

/// For a pod whose siblings are those with its labels. Of equals, the first.
pub fn best(state: &State<'_>, candidate: &Candidate, nodes: &Nodes) -> Option<NodeId> {
    let own = &candidate.pod.metadata;
    best_of(state, candidate, nodes.ones().rev(), |other| {
        let other = &state.pod(other).metadata;
        other.namespace == own.namespace && other.labels == own.labels
    })
}
