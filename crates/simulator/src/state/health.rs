//! Whether the pods that others depend on are up. Only evidence counts against them.

use zonewise_model::{Addon, Kind, Owner, Workload};

use super::{Place, PodId, State};

impl<'c> State<'c> {
    /// Whether the pod answers now. One that was made here is taken to have become ready.
    pub fn is_up(&self, id: PodId) -> bool {
        let pod = self.pod(id);
        let has_live_node = match self.place(id) {
            Place::On(node) => !self.node(node).is_unreachable(),
            Place::OnUnknownNode => true,
            Place::Waiting | Place::Gone => false,
        };
        has_live_node && !pod.metadata.is_terminating() && !pod.is_unready && !pod.is_starting
    }

    /// Whether the input shows that no pod of `workload` is up.
    pub fn is_down(&self, kind: Kind, workload: &Workload) -> bool {
        let owner = Owner::new(kind, &workload.metadata);
        if self.pods_of(&owner).into_iter().any(|pod| self.is_up(pod)) {
            return false;
        }
        let has_its_pods = self.partly_read.is_clear() && self.real_pods_of(&owner).next().is_some();
        let status = &workload.status;
        let says_so = status.replicas > 0 || workload.replicas() == 0 || workload.replica_failure().is_some();
        has_its_pods || (status.ready_replicas == 0 && says_so)
    }

    pub fn are_all_nodes_down(&self) -> bool {
        self.all_nodes().ones().all(|node| self.node(node).is_down())
    }

    /// The workload of `addon`, where that is down.
    pub fn stopped(&self, addon: Addon<'_>) -> Option<&'c Workload> {
        let workload = match addon {
            // Each launch asks.
            Addon::Karpenter => self.karpenter,
            _ => self.cluster.addon(addon),
        };
        workload.filter(|workload| self.is_down(addon.kind(), workload))
    }
}
