//! The report of `zonewise explain`, for one pod or workload.

use serde::Serialize;
use zonewise_model::{NodeSet, Rejection, Str};
use zonewise_simulator::autoscalers::karpenter::PoolVerdict;

use crate::{Answer, Cause, Cure, Evidence, Gap, Grid};

/// Whether a pod starts, why not, and what would help.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    pub verdict: Answer,
    /// What Kubernetes itself has recorded, where that disagrees with this verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reported: Option<String>,
    /// `None` where nothing stops it.
    pub cause: Option<Cause>,
    /// Set where a workload's cause is that of one of its pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stuck_pod: Option<String>,
    /// What Kubernetes and its add-ons say, the most telling first. Like pods share a verdict, and each has its own of this.
    #[serde(skip)]
    pub evidence: Vec<Evidence>,
    /// The `cures` in words, and then the `notes`.
    pub advice: Vec<String>,
    /// The best first.
    pub cures: Vec<Cure>,
    /// Likely slips, and what can still go wrong once the pod has a node.
    #[serde(skip)]
    pub notes: Vec<String>,
    /// Set where the question is whether a running pod could be replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
    /// Set for a workload that lacks replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<Replicas>,
    /// What each NodePool would do for the pod, in the order in which Karpenter tries them.
    pub pools: Vec<PoolVerdict>,
    /// The nodes that the scheduler accepts for one pod.
    pub fits: NodeSet,
    /// Every reason against every other node. Empty unless asked for with [`crate::Detail::EveryReason`].
    pub rejected: Vec<Rejection>,
    /// The zones where a new and otherwise suitable node would let the pod run.
    pub zones: Vec<Str>,
    /// What the pod uses that this verdict does not cover.
    #[serde(flatten, serialize_with = "crate::gaps::serialize")]
    pub gaps: Vec<Gap>,
    /// The verdict by zone and constraint. For a workload, it is that of the first replica that is stuck.
    pub grid: Grid,
}

impl Verdict {
    pub fn advice_from(cures: &[Cure], notes: &[String]) -> Vec<String> {
        cures.iter().map(Cure::to_string).chain(notes.to_vec()).collect()
    }
}

/// How far a workload gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Replicas {
    pub wanted: usize,
    /// How many pods of its present template have a node.
    pub running: usize,
    /// How many would, once all that can start have.
    pub reachable: usize,
    /// How many pods of an earlier template have a node.
    pub outdated: usize,
}
