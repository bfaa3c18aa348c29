//! Who replaces which nodes, and by what rules.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use foldhash::HashMap;
use itertools::Itertools;
use zonewise_model::annotation::DO_NOT_DISRUPT;
use zonewise_model::keys::{KARPENTER_POOL, NODE_GROUP};
use zonewise_model::{Addon, Node, NodeBudget, NodePool, Str};

use crate::autoscalers::karpenter;
use crate::candidate::Candidate;
use crate::filters;
use crate::scheduler::bind;
use crate::state::{NodeId, Nodes, State};

pub(super) const DISRUPTED: &str = "karpenter.sh/disrupted";
/// On how many nodes of a full pool it is tried whether their pods fit elsewhere.
const MOST_EMPTIED: usize = 8;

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
    #[error("the budget of the pool {pool} lets no node drift{why}", why = if *.allows > 0 { ", as nodes that are not ready use it up" } else { "" })]
    #[strum(serialize = "pool-budget")]
    Budget {
        pool: Str,
        /// Before the nodes that are not ready are taken off.
        allows: usize,
        unready: usize,
        nodes: usize,
    },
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
    pub fn new(state: &mut State<'_>, nodes: Nodes, max_unavailable: Option<NonZeroUsize>) -> Self {
        let mut by_group = BTreeMap::<(Evictor, Option<Str>), Vec<NodeId>>::new();
        for node in nodes.ones() {
            let named = [(Evictor::Karpenter, KARPENTER_POOL), (Evictor::Eks, NODE_GROUP)]
                .map(|(evictor, key)| (evictor, state.label(node, key).cloned()));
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
            if let (Evictor::Karpenter, Some(pool)) = (evictor, &name) {
                let (allowed, used_up) = drift_budget(state, pool);
                let of_pool = [
                    state.stopped(Addon::Karpenter).map(|_| Hold::NotRunning),
                    used_up.filter(|_| at_once.is_none()),
                ];
                at_once.get_or_insert(allowed);
                let is_full = !makes_its_own_room(state, &nodes);
                for &node in &nodes {
                    let holds = of_pool
                        .iter()
                        .flatten()
                        .cloned()
                        .chain(holds_on(state, pool, node, is_full));
                    replacement.holds.extend(holds.map(|hold| (node, hold)));
                }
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

fn holds_on(state: &State<'_>, pool: &Str, id: NodeId, is_full: bool) -> impl Iterator<Item = Hold> {
    let node = state.node(id);
    let is_protected = node
        .metadata
        .annotations
        .get(DO_NOT_DISRUPT)
        .is_some_and(|value| value == "true");
    let holds = [
        is_protected.then_some(Hold::ProtectedNode),
        (is_full && !karpenter::has_room_for_twin(state, id)).then(|| Hold::Limits(pool.clone())),
    ];
    holds.into_iter().flatten().filter(|_| !is_leaving(node))
}

/// Whether a pool's limits allow a twin for each of its `nodes`, if need be once one has gone whose pods fit elsewhere.
fn makes_its_own_room(state: &mut State<'_>, nodes: &[NodeId]) -> bool {
    let has_room = |state: &State<'_>| {
        nodes
            .iter()
            .all(|node| karpenter::has_room_for_twin(state, *node))
    };
    let emptiest = nodes
        .iter()
        .copied()
        .k_smallest_by_key(MOST_EMPTIED, |node| state.pods_on(*node).len());
    let mut emptiest = emptiest.collect_vec().into_iter();
    has_room(state) || emptiest.any(|node| state.trial(|state| remove(state, node) && has_room(state)))
}

/// Whether each of its pods has got another node.
fn remove(state: &mut State<'_>, node: NodeId) -> bool {
    let pods = state.pods_on(node).to_vec();
    pods.iter().for_each(|pod| state.evict(*pod));
    karpenter::release(state, node);
    state.delete_node(node);
    pods.into_iter().all(|pod| {
        let pod = Candidate::replacing(state, pod);
        pod.is_daemon()
            || filters::feasible(state, &pod)
                .ones()
                .next()
                .map(|other| bind::assume(state, &pod, other))
                .is_some()
    })
}

/// How many of the pool's nodes may drift at once and, where that is none, why.
fn drift_budget(state: &State<'_>, pool: &Str) -> (usize, Option<Hold>) {
    let nodes = Vec::from_iter(
        state
            .cluster
            .nodes
            .iter()
            .filter(|node| node.label(KARPENTER_POOL) == Some(pool)),
    );
    let usual = [NodeBudget::default()];
    let budgets = match state
        .node_pool(pool)
        .map(|pool| &pool.spec.disruption.budgets[..])
    {
        None | Some([]) => &usual,
        Some(own) => own,
    };
    let lasting = budgets.iter().filter(|budget| budget.limits_drift());
    let Some(allows) = lasting.map(|budget| budget.allows(nodes.len())).min() else {
        return (nodes.len(), None);
    };
    let unready = nodes
        .iter()
        .filter(|node| node.is_down() && !is_leaving(node))
        .count();
    let hold = Hold::Budget {
        pool: pool.clone(),
        allows,
        unready,
        nodes: nodes.len(),
    };
    (
        allows.saturating_sub(unready),
        (allows <= unready).then_some(hold),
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
