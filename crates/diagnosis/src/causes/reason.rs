use zonewise_model::Str;
use zonewise_simulator::admission::Refusal;
use zonewise_simulator::scenario::Essential;

use crate::Symptom;
use crate::what_if::BelowNeed;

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
    #[error("its {kind} does not replace {pods} until someone deletes the dead Nodes")]
    TerminatingOnDeadNodes { kind: Str, pods: String },
    #[error(
        "with podReplacementPolicy Failed, a Job does not replace {0} until someone deletes the dead Nodes"
    )]
    JobWaits(String),
    #[error("the pods that it loses fail the Job, {}", .backoff_limit.map_or("by its policy on failures".into(), |limit| format!("as its backoffLimit is {limit}")))]
    JobFails { backoff_limit: Option<u32> },
    #[error(
        "every node is down, and Kubernetes then evicts nothing, so no pod is replaced and no node is launched"
    )]
    AllNodesDown,
    #[error("its pods wait for {0}, which is down")]
    WaitsFor(Essential),
    #[error("the volume of the claim {claim} is ReadWriteOnce, and {holder} has it on another node")]
    VolumeHeld { claim: Str, holder: Str },
    #[error("its pods that are not ready today are taken to stay so")]
    NotReady,
    #[error("{0}")]
    BelowNeed(BelowNeed),
    #[error("that is fewer than its disruption budget asks for")]
    BelowBudget,
    #[error("an OrderedReady StatefulSet creates no pod while one before it is not ready")]
    OrderedReady,
    #[error(
        "its pods tolerate an unreachable node for ever, so nothing replaces {0} while the dead Nodes exist"
    )]
    ToleratesUnreachable(String),
    #[error("it has no controller, so nothing replaces it")]
    NoController,
    #[error("{clause}")]
    Undrainable { rule: &'static str, clause: String },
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
            Self::TerminatingOnDeadNodes { .. } | Self::OrderedReady => "stateful-set",
            Self::JobWaits(_) | Self::JobFails { .. } => "job",
            Self::AllNodesDown => "all-nodes-down",
            Self::WaitsFor(Essential::Webhook(_)) => "webhook",
            Self::WaitsFor(Essential::CsiController(_)) => "driver-down",
            Self::WaitsFor(_) => "operator-down",
            Self::VolumeHeld { .. } => "volume-held",
            Self::BelowBudget => "disruption-budget",
            Self::NotReady => "not-ready",
            Self::BelowNeed(below) if below.is_quorum => "quorum",
            Self::BelowNeed(_) => "below-need",
            Self::ToleratesUnreachable(_) => "tolerates-unreachable",
            Self::NoController => "no-controller",
            Self::Undrainable { rule, .. } => rule,
        }]
    }
}
