//! Runs pods until enough have succeeded.

use zonewise_model::{Str, Workload, WorkloadSpec};

use super::pod_maker::NEW;
use super::{Controller, Editing, PodMaker, Replaces, Revision, RollingUpdate, Wants};

pub struct Job;

impl Controller for Job {
    fn wants(&self, workload: &Workload) -> Wants {
        tasks(&workload.spec, workload.status.succeeded)
    }

    fn replaces(&self, _: Option<&Workload>) -> Replaces {
        Replaces::AtOnce
    }

    fn rolling_update(&self, _: &Workload) -> Option<RollingUpdate> {
        None
    }

    fn editing(&self) -> Editing {
        Editing::Immutable
    }

    fn labels(&self, maker: &PodMaker<'_>, _: Revision) -> Vec<(&'static str, Str)> {
        labels(maker, &maker.owner.name)
    }
}

/// A Job starts no more pods than it has completions left.
pub(super) fn tasks(job: &WorkloadSpec, succeeded: i64) -> Wants {
    let left = job
        .completions
        .map_or(i64::MAX, |all| all.saturating_sub(succeeded));
    Wants::Tasks(job.parallelism.unwrap_or(1).min(left).max(0) as usize)
}

pub(super) fn labels(maker: &PodMaker<'_>, job: &Str) -> Vec<(&'static str, Str)> {
    let template = &maker.workload.template().metadata.labels;
    let unless_set = |key, value: &Str| (key, template.get(key).unwrap_or(value).clone());
    let names = ["job-name", "batch.kubernetes.io/job-name"].map(|key| unless_set(key, job));
    let uids =
        ["controller-uid", "batch.kubernetes.io/controller-uid"].map(|key| unless_set(key, &NEW.into()));
    [names, uids].concat()
}
