//! Brings an old snapshot up to date as it is read. What cannot be made up for counts as not read.

use std::sync::Arc;

use crate::{Cluster, DEFAULT_TOLERATION_SECONDS, Kind, Owner, Taint};

/// What a later snapshot format added.
#[derive(Clone, Copy)]
pub enum Addition {
    /// Workloads' strategies and `podManagementPolicy`, `tolerationSeconds`, and Services' selectors.
    Strategies,
    /// Budgets' status, `safe-to-evict` and `emptyDir` volumes.
    EvictionRules,
    /// A Job's `completions`, and how many it has had.
    Completions,
    /// Events, and what the statuses of pods, nodes and VolumeAttachments show of trouble.
    Evidence,
}

impl Cluster {
    /// Whether some of the input is a snapshot from before `addition`.
    pub fn predates(&self, addition: Addition) -> bool {
        let since = match addition {
            Addition::Strategies => 2,
            Addition::EvictionRules | Addition::Completions => 3,
            Addition::Evidence => 4,
        };
        self.oldest_format.is_some_and(|format| format < since)
    }

    pub(super) fn migrate(&mut self) {
        if self.predates(Addition::Strategies) {
            self.sort();
            self.restore_toleration_seconds();
        }
    }

    /// Without its seconds, the toleration that admission gives every pod would pass for endless.
    fn restore_toleration_seconds(&mut self) {
        let unreachable = Taint::of(Taint::UNREACHABLE, "NoExecute");
        let mut pods = std::mem::take(&mut self.pods);
        for pod in &mut pods {
            let asks_for_it = Owner::of(self, pod).is_some_and(|owner| {
                let template = owner.workload(self).map(|workload| &workload.template().spec);
                owner.kind == Kind::DaemonSet || template.is_some_and(|spec| spec.tolerates(&unreachable))
            });
            if !asks_for_it && pod.spec.tolerates(&unreachable) {
                let tolerations = Arc::make_mut(&mut pod.spec).tolerations.iter_mut();
                for toleration in tolerations.filter(|toleration| toleration.tolerates(&unreachable)) {
                    toleration
                        .toleration_seconds
                        .get_or_insert(DEFAULT_TOLERATION_SECONDS);
                }
                self.shared.spec(&mut pod.spec);
            }
        }
        self.pods = pods;
    }
}
