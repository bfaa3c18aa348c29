//! Who replaces which nodes, and by what rules.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use foldhash::HashMap;
use zonewise_model::annotation::DO_NOT_DISRUPT;
use zonewise_model::keys::{KARPENTER_POOL, NODE_GROUP};
use zonewise_model::{Addon, CountOrShare, Node, NodePool, Str};

use crate::autoscalers::karpenter;
use crate::state::{NodeId, Nodes, State};

pub(super) const DISRUPTED: &str = "karpenter.sh/disrupted";

/// Who empties a node.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evictor {
    #[default]
    Kubectl,
    /// The update of a managed node group.
    Eks,
    /// As for drift.
    Karpenter,
}

/// Why Karpenter does not even start on a node. Its words are a clause.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, thiserror::Error, strum::IntoStaticStr)]
pub enum Hold {
    #[error("the node has the annotation {DO_NOT_DISRUPT}")]
    #[strum(serialize = "do-not-disrupt")]
    ProtectedNode,
    #[error("the budget of the pool {0} lets no node drift{less}", less = if *.1 > 0 { ", as nodes that are not ready use it up" } else { "" })]
    #[strum(serialize = "pool-budget")]
    Budget(Str, usize),
    #[error("the limits of the pool {0} leave no room for a new node before an old one goes")]
    #[strum(serialize = "pool-limit")]
    Limits(Str),
    #[error("Karpenter is not running")]
    #[strum(serialize = "not-running")]
    NotRunning,
}

/// The nodes of one node group or pool, or all the others.
pub struct Group {
    pub evictor: Evictor,
    pub nodes: Vec<NodeId>,
    pub at_once: usize,
}

#[derive(Default)]
pub struct Replacement {
    pub nodes: Nodes,
    pub(super) groups: Vec<Group>,
    /// Those whose pods are deleted in the end, whatever protects them.
    pub with_grace_period: Nodes,
    pub holds: Vec<(NodeId, Hold)>,
}

impl Replacement {
    pub fn new(state: &State<'_>, nodes: Nodes, max_unavailable: Option<NonZeroUsize>) -> Self {
        let mut by_group = BTreeMap::<(Evictor, Option<&Str>), Vec<NodeId>>::new();
        for node in nodes.ones() {
            let named = [(Evictor::Karpenter, KARPENTER_POOL), (Evictor::Eks, NODE_GROUP)]
                .map(|(evictor, key)| (evictor, state.label(node, key)));
            by_group
                .entry(
                    named
                        .into_iter()
                        .find(|(_, name)| name.is_some())
                        .unwrap_or_default(),
                )
                .or_default()
                .push(node);
        }
        let mut replacement = Self {
            with_grace_period: with_grace_period(state, &nodes),
            nodes,
            ..Self::default()
        };
        for ((evictor, name), nodes) in by_group {
            let mut at_once = max_unavailable.map(NonZeroUsize::get);
            if let (Evictor::Karpenter, Some(pool)) = (evictor, name) {
                let (budget, unready) = drift_budget(state, pool);
                let allowed = *at_once.get_or_insert(budget.saturating_sub(unready));
                let of_pool = match state.stopped(Addon::Karpenter) {
                    Some(_) => Some(Hold::NotRunning),
                    None => (allowed == 0).then(|| Hold::Budget(pool.clone(), unready.min(budget))),
                };
                replacement.holds.extend(nodes.iter().filter_map(|node| {
                    Some((*node, of_pool.clone().or_else(|| hold_on(state, pool, *node))?))
                }));
            }
            replacement.groups.push(Group {
                evictor,
                nodes,
                at_once: at_once.unwrap_or(1).max(1),
            });
        }
        replacement
    }
}

/// Whether Karpenter is at work on it already.
pub(super) fn is_leaving(node: &Node) -> bool {
    node.spec.taints.iter().any(|taint| taint.key == DISRUPTED)
}

fn hold_on(state: &State<'_>, pool: &Str, id: NodeId) -> Option<Hold> {
    let node = state.node(id);
    match node.metadata.annotations.get(DO_NOT_DISRUPT) {
        _ if is_leaving(node) => None,
        Some(value) if value == "true" => Some(Hold::ProtectedNode),
        _ => (!karpenter::has_room_for_twin(state, id)).then(|| Hold::Limits(pool.clone())),
    }
}

/// How many of the pool's nodes may drift at once, and how many are not ready. A budget with a schedule only delays.
fn drift_budget(state: &State<'_>, pool: &Str) -> (usize, usize) {
    let nodes = Vec::from_iter(
        state
            .cluster
            .nodes
            .iter()
            .filter(|node| node.label(KARPENTER_POOL) == Some(pool)),
    );
    let budgets = state
        .node_pool(pool)
        .map_or(&[][..], |pool| &pool.spec.disruption.budgets);
    let lasting = budgets.iter().filter(|budget| {
        budget.schedule.is_empty()
            && (budget.reasons.is_empty() || budget.reasons.iter().any(|reason| reason == "Drifted"))
    });
    let usual = CountOrShare::Share("10%".into());
    let shares = lasting
        .map(|budget| CountOrShare::parse(&budget.nodes).unwrap_or(usual.clone()))
        .chain(budgets.is_empty().then(|| usual.clone()));
    let budget = shares
        .map(|share| share.rounded_up_of(nodes.len()))
        .min()
        .unwrap_or(nodes.len());
    (
        budget,
        nodes
            .iter()
            .filter(|node| node.is_down() && !is_leaving(node))
            .count(),
    )
}

/// A node goes by its NodeClaim. One that was launched before its pool got the setting has none.
fn with_grace_period(state: &State<'_>, nodes: &Nodes) -> Nodes {
    let claims = HashMap::from_iter(
        state
            .cluster
            .node_claims
            .iter()
            .map(|claim| (&claim.status.node_name, &claim.spec)),
    );
    let has_one = |node: &NodeId| {
        let of_pool = || {
            state
                .node_pool(state.label(*node, KARPENTER_POOL)?)
                .map(|pool: &NodePool| &pool.spec.template.spec)
        };
        claims
            .get(state.node(*node).name())
            .copied()
            .or_else(of_pool)
            .is_some_and(|spec| !spec.termination_grace_period.is_empty())
    };
    state.nodes(nodes.ones().filter(has_one))
}
