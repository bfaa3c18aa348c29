//! Starts a Job from time to time.

use smol_str::format_smolstr;
use zonewise_model::{Str, Workload};

use super::pod_maker::NEW;
use super::{Controller, Editing, PodMaker, Replaces, Revision, RollingUpdate, Wants, job};

pub struct CronJob;

impl Controller for CronJob {
    fn wants(&self, workload: &Workload) -> Wants {
        let job = workload.spec.job_template.as_ref();
        job::tasks(job.map_or(&workload.spec, |job| &job.spec), 0)
    }

    fn replaces(&self, _: Option<&Workload>) -> Replaces {
        Replaces::AtOnce
    }

    fn rolling_update(&self, _: &Workload) -> Option<RollingUpdate> {
        None
    }

    fn editing(&self) -> Editing {
        Editing::FromNextRun
    }

    fn labels(&self, maker: &PodMaker<'_>, _: Revision) -> Vec<(&'static str, Str)> {
        job::labels(maker, &format_smolstr!("{}-{NEW}", maker.owner.name))
    }
}
