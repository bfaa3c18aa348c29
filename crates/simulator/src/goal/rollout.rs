//! A Deployment's old pods, which leave only as new ones start.

use zonewise_model::keys::TEMPLATE_HASH;
use zonewise_model::{Owner, Pod, Str};

use crate::controllers::{self, RollingUpdate};
use crate::state::{PodId, State};

#[derive(Clone, Debug)]
pub struct Rollout {
    /// In the order in which they go.
    pub old: Vec<PodId>,
    /// How many may go before the next new pod has started.
    pub may_go: usize,
    /// How many pods the Deployment is short of once those have.
    pub unavailable: usize,
}

/// Whether `pod` is of another template than the one with this `hash`.
pub(super) fn is_outdated(pod: &Pod, hash: Option<&Str>) -> bool {
    let own = pod.metadata.labels.get(TEMPLATE_HASH);
    own.zip(hash).is_some_and(|(own, hash)| own != hash)
}

impl Rollout {
    /// `None` where no pod of `owner` that runs is of an earlier template.
    pub(super) fn to(state: &State<'_>, owner: &Owner, hash: Option<&Str>) -> Option<Self> {
        let mut running = state.pods_of(owner);
        running.retain(|pod| state.pod(*pod).is_running());
        let mut old = running.clone();
        old.retain(|pod| is_outdated(state.pod(*pod), hash));
        old.sort_by_key(RollingUpdate::order_of_stopping(state, &running));
        let (replicas, limits) = match owner.workload(state.cluster) {
            Some(workload) => (
                workload.replicas(),
                controllers::of(owner.kind).rolling_update(workload)?,
            ),
            None => (running.len(), RollingUpdate::default()),
        };
        let may_go = limits.may_stop(replicas, running.len());
        let unavailable = (replicas + may_go).saturating_sub(running.len());
        (!old.is_empty()).then_some(Self {
            old,
            may_go,
            unavailable,
        })
    }

    /// The rollout that a waiting pod is the next step of. Its controller has stopped what it may already.
    pub fn around(state: &State<'_>, pod: &Pod) -> Option<Self> {
        let hash = pod.metadata.labels.get(TEMPLATE_HASH)?;
        let owner = Owner::of(state.cluster, pod)?;
        let newest = owner.replica_sets(state.cluster).max_by_key(|set| set.revision());
        if newest.is_some_and(|set| set.revision().is_some() && set.template_hash() != Some(hash)) {
            return None;
        }
        let rollout = Self::to(state, &owner, Some(hash))?;
        Some(Self {
            may_go: 0,
            unavailable: rollout.unavailable.saturating_sub(rollout.may_go),
            ..rollout
        })
    }
}
