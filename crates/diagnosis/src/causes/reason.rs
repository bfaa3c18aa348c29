use zonewise_simulator::admission::Refusal;
use zonewise_simulator::scenario::Blocker;

use crate::Symptom;

/// The heart of a cause. Its words are a clause, and pods are named in words too.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Reason {
    /// The fewest constraints that together leave no node. Each words its own part of `clause`.
    #[error("{clause}")]
    Constraints {
        rules: Vec<&'static str>,
        clause: String,
    },
    #[error(transparent)]
    Observed(#[from] Symptom),
    #[error("the cluster has no nodes")]
    NoNodes,
    #[error("the input has no Nodes")]
    NoNodesInInput,
    #[error("no node remains")]
    NoNodeRemains,
    #[error("the scheduler passes over it until its scheduling gate {0} is removed")]
    Gated(String),
    #[error(transparent)]
    Refused(Refusal),
    #[error("the API server refuses its pods, for a reason that is not modelled")]
    ReplicaFailure,
    #[error("you may not list nodes; ask for the RBAC verb `list` on them")]
    NodesRefused,
    #[error("the scheduler has refused it, and the reason may lie in what you may not list")]
    OutOfSight,
    #[error("a StatefulSet does not replace {0} until someone deletes the dead Nodes")]
    TerminatingOnDeadNodes(String),
    #[error("an OrderedReady StatefulSet creates no pod while one before it is not ready")]
    OrderedReady,
    #[error(
        "its pods tolerate an unreachable node for ever, so nothing replaces {0} while the dead Nodes exist"
    )]
    ToleratesUnreachable(String),
    #[error("it has no controller, so nothing replaces it")]
    NoController,
    #[error("its controller is not modelled, so only the pods that survive are counted")]
    UnknownController,
    #[error("{}", .blocker.describe(.pods))]
    Undrainable { blocker: Blocker, pods: String },
}

impl Reason {
    pub(super) fn rules(&self) -> Vec<&'static str> {
        vec![match self {
            Self::Constraints { rules, .. } => return rules.clone(),
            Self::NoNodes | Self::NoNodesInInput | Self::NoNodeRemains => "no-nodes",
            Self::Observed(symptom) => symptom.into(),
            Self::Gated(_) => "scheduling-gate",
            Self::Refused(refusal) => refusal.into(),
            Self::ReplicaFailure => "replica-failure",
            Self::NodesRefused | Self::OutOfSight => "not-judged",
            Self::TerminatingOnDeadNodes(_) | Self::OrderedReady => "stateful-set",
            Self::ToleratesUnreachable(_) => "tolerates-unreachable",
            Self::NoController | Self::UnknownController => "no-controller",
            Self::Undrainable { blocker, .. } => blocker.into(),
        }]
    }
}

impl serde::Serialize for Reason {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
