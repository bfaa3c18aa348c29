//! Adds the node that a pool may launch, and asks the scheduler's filters about it.

use zonewise_model::keys::{HOSTNAME, KARPENTER_POOL, ZONE};
use zonewise_model::{NodePool, Quantity, Resources, Str, text};

use super::like_its_own::{size_of, with_usage};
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
    let mut pool = with_usage(state, pool_of(state, verdict));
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
            let id = node.add_to(state);
            let size = match could_be_merged(state, pod, id) {
                true => node.allocatable,
                false if keeps_to_itself(pod) => size_of(state.node(id)),
                false => node.allocatable.with([("nodes", Quantity::ONE)]),
            };
            pool.status.resources = with_more(&pool.status.resources, &size);
            state.put_node_pool(pool);
            return Some(id);
        }
    }
    None
}

/// Whether Karpenter would have made one larger node of this and an earlier one.
fn could_be_merged(state: &State<'_>, pod: &Candidate, node: NodeId) -> bool {
    let mut earlier = state.node_ids().take(node.index()).skip(state.names.len());
    let is_alike = |other| {
        [KARPENTER_POOL, ZONE]
            .iter()
            .all(|key| state.label(other, key) == state.label(node, key))
    };
    !keeps_to_itself(pod) && earlier.any(is_alike)
}

/// Whether each of its replicas takes a node of its own, however little it asks for.
fn keeps_to_itself(pod: &Candidate) -> bool {
    let spec = pod.spec();
    let mut spreads = spec
        .topology_spread_constraints
        .iter()
        .filter(|spread| spread.is_required());
    spec.host_ports().next().is_some()
        || spec
            .required_anti_affinity()
            .iter()
            .any(|term| term.topology_key == HOSTNAME)
        || spreads.any(|spread| spread.topology_key == HOSTNAME)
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
