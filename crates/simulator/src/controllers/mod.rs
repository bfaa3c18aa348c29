//! The controllers that make pods, one to a file. `explain` and `what-if` both go by these.

mod cron_job;
mod daemon_set;
mod deployment;
mod job;
pub mod operators;
mod pod_maker;
mod replica_set;
mod retries;
mod rolling_update;
mod stateful_set;

use zonewise_model::{Kind, PodSpec, Str, Workload};

use crate::candidate::Candidate;
use crate::state::PodId;
pub use pod_maker::{PodMaker, REVISION_HASH, Revision};
pub use retries::Retries;
pub use rolling_update::RollingUpdate;

/// Twice what Kubernetes supports, so further replicas change no verdict.
pub const MOST_PODS: usize = 300_000;

/// Each pod of a StatefulSet has a spec and claims of its own, and so takes far more memory.
pub const MOST_ORDINALS: usize = 50_000;

pub fn of(kind: Kind) -> &'static dyn Controller {
    match kind {
        Kind::Deployment => &deployment::Deployment,
        Kind::StatefulSet => &stateful_set::StatefulSet,
        Kind::DaemonSet => &daemon_set::DaemonSet,
        Kind::Job => &job::Job,
        Kind::CronJob => &cron_job::CronJob,
        // A ReplicationController is its forerunner.
        _ => &replica_set::ReplicaSet,
    }
}

pub trait Controller {
    fn wants(&self, workload: &Workload) -> Wants;

    fn runs_to_completion(&self) -> bool {
        matches!(self.wants(&Workload::default()), Wants::Tasks(_))
    }

    /// `workload` is `None` where it was not read.
    fn replaces(&self, workload: Option<&Workload>) -> Replaces;

    /// How a changed template replaces the pods that run. `None` where it leaves them.
    fn rolling_update(&self, workload: &Workload) -> Option<RollingUpdate>;

    fn editing(&self) -> Editing;

    /// The labels that it adds to the template's, which `matchLabelKeys` can read.
    fn labels(&self, maker: &PodMaker<'_>, revision: Revision) -> Vec<(&'static str, Str)>;

    /// Changes a spec that has been through admission.
    fn adapt(&self, _template: &PodSpec, _spec: &mut PodSpec) {}

    /// `None` where its pods are interchangeable.
    fn slots(&self, _maker: &PodMaker<'_>) -> Option<Vec<Slot>> {
        None
    }

    fn pod_for(&self, maker: &PodMaker<'_>, _slot: Slot) -> Candidate {
        maker.next_pod()
    }
}

/// How many pods a controller runs at once.
#[derive(Clone, Copy, PartialEq)]
pub enum Wants {
    Replicas(usize),
    /// Pods that run to completion, and lose their work if they are ended.
    Tasks(usize),
    OnePerNode,
}

impl Wants {
    pub fn count(self) -> Option<usize> {
        match self {
            Self::Replicas(count) | Self::Tasks(count) => Some(count),
            Self::OnePerNode => None,
        }
    }
}

/// When a pod that is deleted is replaced.
#[derive(Clone, Copy, PartialEq)]
pub enum Replaces {
    AtOnce,
    /// Under the same name, and so only once it is gone. `in_order`: and once all before it are ready.
    WhenGone {
        in_order: bool,
    },
    /// On the same node, and so not once that is lost.
    OnItsNode,
    /// The pod has no controller.
    Never,
}

/// What comes of editing a workload's template.
#[derive(Clone, Copy, PartialEq)]
pub enum Editing {
    ReplacesWaitingPods,
    /// A pod that waits has to be deleted.
    KeepsWaitingPods,
    /// The template is inside that of a Job, and counts from the next one on.
    FromNextRun,
    Immutable,
}

/// The place of one pod that is not interchangeable.
#[derive(Clone, Copy)]
pub struct Slot {
    /// An ordinal, or a node's ID.
    pub number: usize,
    pub pod: Option<PodId>,
}
