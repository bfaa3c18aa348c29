//! The nodes that a scenario's autoscalers can add.

use foldhash::HashMap;
use itertools::Itertools;
use zonewise_model::Str;
use zonewise_model::keys::{INSTANCE_TYPE, KARPENTER_POOL};

use super::karpenter;
use super::node_groups::{self, Group};
use crate::candidate::Candidate;
use crate::state::{ByNode, NodeId, PodId, State};

/// As many as Kubernetes supports in all.
const MOST_NEW_NODES: usize = 5000;
const MOST_SHAPES: usize = 8;

/// For each node that was read, the pods that DaemonSets would put on one like it.
pub type Daemons = ByNode<Vec<PodId>>;

#[derive(Default)]
pub struct Fleet {
    /// By pool: a node of each shape that it has, the commonest first.
    pub(super) shapes: HashMap<Str, Vec<NodeId>>,
    groups: Vec<Group>,
    /// The Cluster Autoscaler's groups whose nodes cannot be told.
    pub unmapped_groups: Vec<Str>,
    pub(super) daemons: Daemons,
    has_pools: bool,
}

pub struct Launched {
    pub node: NodeId,
    /// Set where no node shows that there is such a type of instance.
    pub is_guess: bool,
}

/// Why no node comes, where the verdicts of Karpenter's pools do not say. Its words are a sentence.
#[derive(Debug, thiserror::Error)]
pub enum Hindrance {
    #[error("No pool launches a node for it.")]
    NoPool,
    #[error(
        "The limits of the pool {0} leave no room for another node like its own. Dead nodes still count."
    )]
    PoolFull(Str),
    #[error("The pool {0} is held to the instance types that it has, and none of those takes the pod.")]
    PoolTooSmall(Str),
    #[error("The Cluster Autoscaler is down too, so it adds no node.")]
    AutoscalerDown,
    #[error("The Cluster Autoscaler halts, as over 45% of the nodes are not ready.")]
    AutoscalerHalted,
    #[error("The Cluster Autoscaler passes over the group {0}, as over 45% of its nodes are not ready.")]
    GroupUnhealthy(Str),
    #[error("The node group {0} is at its maximum size of {1}. Dead nodes still count.")]
    GroupFull(Str, usize),
    #[error("No node group's nodes would take it.")]
    NoGroup,
    #[error("It would take more than {MOST_NEW_NODES} new nodes.")]
    TooManyNodes,
}

impl Fleet {
    pub fn new(state: &State<'_>, daemons: Daemons) -> Self {
        let mut alike = HashMap::<_, (usize, NodeId)>::default();
        for node in daemons.indices() {
            if let Some(pool) = state.label(node, KARPENTER_POOL) {
                let kind = [INSTANCE_TYPE, "kubernetes.io/arch", "karpenter.sh/capacity-type"]
                    .map(|key| state.label(node, key));
                alike
                    .entry((pool, kind, state.allocatable(node, "cpu")))
                    .or_insert((0, node))
                    .0 += 1;
            }
        }
        let mut shapes = HashMap::<Str, Vec<NodeId>>::default();
        for ((pool, ..), (_, node)) in alike
            .into_iter()
            .sorted_by_key(|(_, (count, node))| (usize::MAX - count, *node))
        {
            let known = shapes.entry(pool.clone()).or_default();
            known.extend((known.len() < MOST_SHAPES).then_some(node));
        }
        let (groups, unmapped_groups) = node_groups::read(state);
        Self {
            shapes,
            groups,
            unmapped_groups,
            daemons,
            has_pools: !karpenter::Pool::all(state).is_empty(),
        }
    }

    pub fn can_grow(&self) -> bool {
        self.has_pools || !self.groups.is_empty()
    }

    /// Adds a node that takes `pod`, of which `copies` wait.
    pub fn launch(
        &self,
        state: &mut State<'_>,
        pod: &Candidate,
        copies: usize,
    ) -> Result<Launched, Hindrance> {
        if state.node_count() - state.names.len() >= MOST_NEW_NODES {
            return Err(Hindrance::TooManyNodes);
        }
        match karpenter::launch_like_its_own(state, self, pod, copies) {
            Err(of_pools) if !self.groups.is_empty() && !pod.is_daemon() => {
                let node = node_groups::scale_up(state, &self.groups, pod, &self.daemons);
                node.map(|node| Launched {
                    node,
                    is_guess: false,
                })
                .map_err(|of_groups| match of_pools {
                    Hindrance::NoPool => of_groups,
                    _ => of_pools,
                })
            }
            outcome => outcome,
        }
    }
}
