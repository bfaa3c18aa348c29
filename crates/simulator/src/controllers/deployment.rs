//! Keeps a number of like pods, in a ReplicaSet for each template.

use zonewise_model::keys::TEMPLATE_HASH;
use zonewise_model::{Str, Workload};

use super::pod_maker::NEW;
use super::{Controller, Editing, PodMaker, Replaces, Revision, RollingUpdate, Wants};

pub struct Deployment;

impl Controller for Deployment {
    fn wants(&self, workload: &Workload) -> Wants {
        Wants::Replicas(workload.replicas())
    }

    fn replaces(&self, _: Option<&Workload>) -> Replaces {
        Replaces::AtOnce
    }

    fn rolling_update(&self, workload: &Workload) -> Option<RollingUpdate> {
        let (max_surge, max_unavailable) = workload.surge_and_unavailable();
        Some(RollingUpdate {
            max_surge,
            max_unavailable,
        })
    }

    fn editing(&self) -> Editing {
        Editing::ReplacesWaitingPods
    }

    fn labels(&self, maker: &PodMaker<'_>, revision: Revision) -> Vec<(&'static str, Str)> {
        let current = (revision == Revision::Current)
            .then(|| template_hash(maker))
            .flatten();
        vec![(TEMPLATE_HASH, current.cloned().unwrap_or(NEW.into()))]
    }
}

/// `None` where no ReplicaSet has the template yet.
fn template_hash<'m>(maker: &'m PodMaker<'_>) -> Option<&'m Str> {
    let deployment = maker.workload;
    let sets: Vec<&Workload> = maker.owner.replica_sets(maker.state.cluster).collect();
    if sets.is_empty() {
        return maker.newest_label(TEMPLATE_HASH);
    }
    let current = sets
        .into_iter()
        .filter(|set| deployment.spec.paused || set.template().is_like(deployment.template()));
    current.max_by_key(|set| set.revision())?.template_hash()
}
