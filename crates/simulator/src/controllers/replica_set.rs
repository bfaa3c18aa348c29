//! Keeps a number of like pods.

use zonewise_model::{Str, Workload};

use super::{Controller, Editing, PodMaker, Replaces, Revision, RollingUpdate, Wants};

pub struct ReplicaSet;

impl Controller for ReplicaSet {
    fn wants(&self, workload: &Workload) -> Wants {
        Wants::Replicas(workload.replicas())
    }

    fn replaces(&self, _: Option<&Workload>) -> Replaces {
        Replaces::AtOnce
    }

    fn rolling_update(&self, _: &Workload) -> Option<RollingUpdate> {
        None
    }

    fn editing(&self) -> Editing {
        Editing::KeepsWaitingPods
    }

    fn labels(&self, _: &PodMaker<'_>, _: Revision) -> Vec<(&'static str, Str)> {
        Vec::new()
    }
}
