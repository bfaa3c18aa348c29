//! A Deployment's old pods, which leave only as new ones start.

use foldhash::HashMap;
use zonewise_model::keys::TEMPLATE_HASH;
use zonewise_model::{Kind, Pod, Str, Workload};

use super::owners::Owner;
use crate::state::{PodId, State};

#[derive(Clone, Debug)]
pub struct Rollout {
    /// In the order in which they go. The controller starts where they are most crowded.
    pub old: Vec<PodId>,
    /// How many may go before the next new pod has started.
    pub may_go: usize,
    /// How many pods the Deployment is short of once those have.
    pub unavailable: usize,
}

impl Rollout {
    /// `running` holds the Deployment's pods that have a node, old and new.
    pub fn new(
        state: &State<'_>,
        deployment: Option<&Workload>,
        running: &[PodId],
        hash: &Str,
    ) -> Option<Self> {
        let is_old = |pod: &PodId| {
            state
                .pod(*pod)
                .metadata
                .labels
                .get(TEMPLATE_HASH)
                .is_some_and(|own| own != hash)
        };
        let mut old: Vec<PodId> = running.iter().copied().filter(is_old).collect();
        let mut crowding = HashMap::<_, usize>::default();
        for pod in running {
            *crowding.entry(state.node_of(*pod)).or_default() += 1;
        }
        old.sort_by_key(|pod| std::cmp::Reverse(crowding[&state.node_of(*pod)]));
        let replicas = deployment.map_or(running.len(), Workload::replicas);
        let may_go =
            (running.len() + deployment.map_or(0, Workload::max_unavailable)).saturating_sub(replicas);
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
        let owner = Owner::of(state.cluster, pod).filter(|owner| owner.kind == Kind::Deployment)?;
        let newest = owner.replica_sets(state.cluster).max_by_key(|set| set.revision());
        if newest.is_some_and(|set| set.revision().is_some() && set.template_hash() != Some(hash)) {
            return None;
        }
        let mut running = owner.pods(state);
        running.retain(|pod| state.pod(*pod).is_running());
        let rollout = Self::new(state, owner.workload(state.cluster), &running, hash)?;
        Some(Self {
            may_go: 0,
            unavailable: rollout.unavailable.saturating_sub(rollout.may_go),
            ..rollout
        })
    }
}
