//! The arithmetic of a rollout.

use std::cmp::Reverse;

use foldhash::HashMap;
use zonewise_model::{CountOrShare, Kind, Workload};

use crate::state::{PodId, State};

/// How far a rollout may stray from the number of replicas.
#[derive(Clone, Copy, Default)]
pub struct RollingUpdate {
    pub max_surge: usize,
    pub max_unavailable: usize,
}

impl RollingUpdate {
    /// For the workloads that have an `updateStrategy`.
    pub(super) fn in_place(kind: Kind, workload: &Workload, pods: usize) -> Option<Self> {
        let max_unavailable = workload.stopped_at_once(kind, pods)?.max(1);
        Some(Self {
            max_surge: 0,
            max_unavailable,
        })
    }

    /// For a DaemonSet with a pod on each of `nodes`.
    pub fn of_daemon_set(workload: &Workload, nodes: usize) -> Self {
        let limits = workload
            .spec
            .update_strategy
            .as_deref()
            .cloned()
            .unwrap_or_default()
            .rolling_update;
        let share =
            |limit: Option<CountOrShare>, usual| limit.map_or(usual, |limit| limit.rounded_up_of(nodes));
        Self {
            max_surge: share(limits.max_surge, 0),
            max_unavailable: share(limits.max_unavailable, 1).max(1),
        }
    }

    /// How many old pods may go now. `available` counts all old pods, and the new ones that run.
    pub fn may_stop(self, replicas: usize, available: usize) -> usize {
        (available + self.max_unavailable).saturating_sub(replicas)
    }

    pub fn may_create(self, replicas: usize, existing: usize) -> usize {
        (replicas + self.max_surge).saturating_sub(existing)
    }

    /// A ReplicaSet gives up first the pods that share a node with most of `all`.
    pub fn order_of_stopping<'s>(
        state: &'s State<'s>,
        all: &[PodId],
    ) -> impl Fn(&PodId) -> Reverse<usize> + use<'s> {
        let mut crowding = HashMap::<_, usize>::default();
        for pod in all {
            *crowding.entry(state.node_of(*pod)).or_default() += 1;
        }
        move |pod| Reverse(crowding[&state.node_of(*pod)])
    }
}
