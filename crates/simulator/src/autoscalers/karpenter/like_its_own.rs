//! Launches nodes of the sizes that a pool already has, within its limits.

use zonewise_model::keys::{HOSTNAME, INSTANCE_TYPE, KARPENTER_POOL};
use zonewise_model::{Node, NodePool, Quantity, Resources};

use super::launch::{launch_from, pool_of, with_more};
use super::{Offer, PoolVerdict, judge};
use crate::autoscalers::fleet::{Fleet, Hindrance, Launched};
use crate::autoscalers::like_node::LikeNode;
use crate::candidate::Candidate;
use crate::state::{NodeId, State};

/// The ends of the keys by which a pool is held to some sizes of instance.
const SIZE_KEYS: [&str; 4] = [
    INSTANCE_TYPE,
    "/instance-cpu",
    "/instance-size",
    "/instance-memory",
];

pub fn launch_like_its_own(
    state: &mut State<'_>,
    fleet: &Fleet,
    pod: &Candidate,
    copies: usize,
) -> Result<Launched, Hindrance> {
    let mut hindrance = Hindrance::NoPool;
    for verdict in judge(state, pod).iter().filter(|verdict| verdict.may_launch) {
        match from_pool(state, fleet, pod, verdict, copies) {
            Ok(launched) => return Ok(launched),
            Err(Hindrance::NoPool) => {}
            Err(other) => hindrance = other,
        }
    }
    Err(hindrance)
}

fn from_pool(
    state: &mut State<'_>,
    fleet: &Fleet,
    pod: &Candidate,
    verdict: &PoolVerdict,
    copies: usize,
) -> Result<Launched, Hindrance> {
    let models = fleet.shapes.get(&verdict.pool).map_or(&[][..], Vec::as_slice);
    let mut pool = with_usage(state, pool_of(state, verdict));
    let mut is_full = false;
    // Karpenter goes by price and capacity, which the cluster does not show, so the zones take turns.
    let turn = state.node_count() % verdict.offers.len().max(1);
    for offer in verdict.offers[turn..].iter().chain(&verdict.offers[..turn]) {
        for model in models {
            let like = LikeNode {
                model: *model,
                zone: Some(offer.offering.clone()),
            };
            if !is_offered(state, *model, offer) || !like.takes(state, pod, &fleet.daemons[*model]) {
                continue;
            }
            let used = with_more(&pool.status.resources, &size_of(state.node(*model)));
            if !is_within_limits(&pool, &used) {
                is_full = true;
                continue;
            }
            pool.status.resources = used;
            state.put_node_pool(pool);
            return Ok(Launched {
                node: like.launch(state, &fleet.daemons[*model]),
                is_guess: false,
            });
        }
    }
    let holds = |node| {
        pod.spec()
            .resource_names()
            .all(|name| pod.spec().request(name) <= state.allocatable(node, name))
    };
    let is_too_large = !models.iter().copied().any(holds);
    let is_guess = is_too_large && (!models.is_empty() || !fleet.daemons.indices().any(holds));
    if is_full {
        return Err(Hindrance::PoolFull(verdict.pool.clone()));
    } else if is_too_large && has_only_these_sizes(state, &pool, models) {
        return Err(Hindrance::PoolTooSmall(verdict.pool.clone()));
    }
    let node = launch_from(state, pod, verdict, copies).ok_or(Hindrance::NoPool)?;
    Ok(Launched { node, is_guess })
}

/// Whether the pool and the pod allow a node with the labels of `model`, wherever that is.
fn is_offered(state: &State<'_>, model: NodeId, offer: &Offer) -> bool {
    let mut labels = state.node(model).metadata.labels.iter();
    labels.all(|(key, value)| {
        key == HOSTNAME || state.zones.is_zone_key(key) || offer.labels.accepts(key, value)
    })
}

fn has_only_these_sizes(state: &State<'_>, pool: &NodePool, models: &[NodeId]) -> bool {
    pool.spec.template.spec.requirements().any(|wanted| {
        let is_shown = |value| {
            models
                .iter()
                .any(|model| state.label(*model, &wanted.key) == Some(value))
        };
        let lists_sizes =
            SIZE_KEYS.iter().any(|end| wanted.key.ends_with(end)) && wanted.operator.as_ref() == "In";
        lists_sizes && wanted.values.iter().all(is_shown)
    })
}

/// What a node counts for against its pool's limits. Its capacity is a little above what it has for pods.
pub(super) fn size_of(node: &Node) -> Resources {
    let allocatable = &node.status.allocatable;
    let cpu = allocatable.amount("cpu").rounded_up("cpu");
    allocatable.with([("cpu", cpu), ("nodes", Quantity::ONE)])
}

/// Its nodes stand in where its status does not say what is in use.
pub(super) fn with_usage(state: &State<'_>, pool: &NodePool) -> NodePool {
    let mut pool = pool.clone();
    if pool.status.resources.is_empty() {
        let nodes = state
            .cluster
            .nodes
            .iter()
            .filter(|node| node.label(KARPENTER_POOL) == Some(&pool.metadata.name));
        pool.status.resources = nodes.fold(Resources::default(), |used, node| {
            with_more(&used, &size_of(node))
        });
    }
    pool
}

/// Whether the limits of the node's pool allow one more like it.
pub fn has_room_for_twin(state: &State<'_>, node: NodeId) -> bool {
    let pool = state
        .label(node, KARPENTER_POOL)
        .and_then(|name| state.node_pool(name))
        .filter(|pool| !pool.spec.limits.is_empty());
    pool.is_none_or(|pool| {
        is_within_limits(
            pool,
            &with_more(
                &with_usage(state, pool).status.resources,
                &size_of(state.node(node)),
            ),
        )
    })
}

fn is_within_limits(pool: &NodePool, used: &Resources) -> bool {
    pool.spec
        .limits
        .iter()
        .all(|(name, limit)| used.amount(name) <= *limit)
}

/// A Node that is deleted no longer counts against the limits of its pool.
pub fn release(state: &mut State<'_>, node: NodeId) {
    let Some(pool) = state
        .label(node, KARPENTER_POOL)
        .and_then(|name| state.node_pool(name))
    else {
        return;
    };
    let (mut pool, size) = (with_usage(state, pool), size_of(state.node(node)));
    let left = pool
        .status
        .resources
        .iter()
        .map(|(name, used)| (name.clone(), (*used - size.amount(name)).max(Quantity::ZERO)));
    pool.status.resources = left.collect();
    state.put_node_pool(pool);
}
