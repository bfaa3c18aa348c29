//! Adds the node that a pool may launch, and asks the scheduler's filters about it.

use zonewise_model::{NodePool, Quantity, Resources, Str, text};

use super::{Offer, PoolVerdict, judge};
use crate::autoscalers::new_node::{NewNode, NodeTemplate};
use crate::candidate::Candidate;
use crate::filters::{self, Rule};
use crate::state::{NodeId, State};

pub(super) fn pool_of<'s>(state: &'s State<'_>, verdict: &PoolVerdict) -> &'s NodePool {
    let pool = state.node_pool(&verdict.pool);
    pool.expect("a verdict is about a pool of the state")
}

/// A node that is just large enough.
fn node_for(state: &State<'_>, pod: &Candidate, pool: &NodePool, offer: &Offer) -> NewNode {
    let template = NodeTemplate::of_pool(
        &state.zones,
        offer.offering.zone.as_ref(),
        offer.offering.id.as_ref(),
        &offer.labels,
    );
    let (node, _) = template.narrow(state, &filters::of(state, pod));
    NewNode {
        taints: pool.spec.template.spec.taints.clone(),
        ..node
    }
}

/// Launches a node that the scheduler accepts for `pod`, if a pool may, and counts it against the pool's limits.
pub fn launch(state: &mut State<'_>, pod: &Candidate) -> Option<NodeId> {
    judge(state, pod)
        .iter()
        .find_map(|verdict| launch_from(state, pod, verdict, 1))
}

/// Where the pool's limits are far off, the node has room for `copies` of the pod.
pub(super) fn launch_from(
    state: &mut State<'_>,
    pod: &Candidate,
    verdict: &PoolVerdict,
    copies: usize,
) -> Option<NodeId> {
    let mut pool = pool_of(state, verdict).clone();
    for offer in &verdict.offers {
        let mut node = node_for(state, pod, &pool, offer);
        if node.results(state, pod).into_iter().all(|passes| passes) {
            let times = |count: usize| -> Resources {
                node.allocatable
                    .iter()
                    .map(|(name, amount)| (name.clone(), *amount * count))
                    .collect()
            };
            // Each copy may turn out to need a node of its own.
            let at_worst = with_more(&pool.status.resources, &times(copies * copies));
            if pool
                .spec
                .limits
                .iter()
                .all(|(name, limit)| at_worst.get(name).is_none_or(|used| used <= limit))
            {
                node.allocatable = times(copies);
            }
            pool.status.resources = with_more(&pool.status.resources, &node.allocatable);
            state.put_node_pool(pool);
            return Some(node.add_to(state));
        }
    }
    None
}

pub(super) fn with_more(used: &Resources, more: &Resources) -> Resources {
    let sum = |(name, amount): (&Str, &Quantity)| (name.clone(), *amount + used.amount(name));
    used.with(more.iter().map(sum))
}

/// A clause, where the scheduler would refuse the pod each node that the pool may launch.
pub fn schedulers_objection(state: &mut State<'_>, pod: &Candidate, verdict: &PoolVerdict) -> Option<String> {
    let mut objection = None;
    for offer in &verdict.offers {
        let node = node_for(state, pod, pool_of(state, verdict), offer);
        objection = Some(state.trial(|state| {
            let node = node.add_to(state);
            let failing = filters::failing(state, pod, node);
            let why = if failing.iter().all(|filter| filter.rule() == Rule::TopologySpread) {
                "counts domains otherwise, and "
            } else {
                ""
            };
            let demands = text::and(failing.iter().map(|filter| filter.demand(state)));
            (!failing.is_empty())
                .then(|| format!("the scheduler {why}would not start the pod there: {demands}"))
        })?);
    }
    objection
}
