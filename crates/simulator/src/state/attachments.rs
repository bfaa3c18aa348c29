//! The volumes that count against a node's attach limit.

use zonewise_model::{Claim, Str};

use super::{NodeId, PodId, State};

/// One volume, as the scheduler counts it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Attachment {
    pub driver: Str,
    /// The volume's name or, until it has one, its claim's path.
    pub volume: Str,
}

impl State<'_> {
    /// An in-tree EBS volume counts for the CSI driver, whatever a node says that it has migrated.
    pub fn attachment_for(&self, claim: &Claim) -> Option<Attachment> {
        if let Some(volume) = self.volume(&claim.spec.volume_name) {
            let driver = volume.driver()?.into();
            return Some(Attachment {
                driver,
                volume: volume.metadata.name.clone(),
            });
        }
        let class = self.class(claim.class()?)?;
        let driver = class.driver()?;
        Some(Attachment {
            driver: driver.into(),
            volume: claim.metadata.path().into(),
        })
    }

    pub fn attachments_of(&self, pod: PodId) -> impl Iterator<Item = Attachment> {
        let pod = self.pod(pod);
        pod.claim_names()
            .filter_map(|name| self.attachment_for(self.claim(&pod.metadata.namespace, &name)?))
    }

    pub fn attach_limit(&self, node: NodeId, driver: &str) -> Option<i64> {
        self.csi_node(node)?.driver(driver)?.allocatable.count
    }

    pub(super) fn count_free_attachments(&self, node: NodeId, driver: &str) -> i64 {
        let Some(limit) = self.attach_limit(node, driver) else {
            return i64::MAX;
        };
        let used = self
            .pods_on(node)
            .iter()
            .flat_map(|pod| self.attachments_of(*pod));
        let used = used.filter(|attachment| attachment.driver == driver);
        let mut volumes: Vec<Str> = used.map(|attachment| attachment.volume).collect();
        volumes.extend(self.left_attached(node, driver));
        volumes.sort_unstable();
        volumes.dedup();
        limit - volumes.len() as i64
    }

    /// Volumes that are attached with no pod to use them. Those of a pod that is evicted here come off with it.
    pub fn left_attached(&self, node: NodeId, driver: &str) -> Vec<Str> {
        let by_node = self.lingering.get_or_init(|| {
            let mut by_node = index_vec::index_vec![Vec::new(); self.names.len()];
            for attachment in &self.cluster.attachments {
                let volume = self
                    .cluster
                    .volume(&attachment.spec.source.persistent_volume_name);
                let Some(volume) = volume.filter(|volume| volume.spec.csi.is_some()) else {
                    continue;
                };
                let Some(node) = self
                    .cluster
                    .node_index(&attachment.spec.node_name)
                    .map(NodeId::new)
                else {
                    continue;
                };
                let claim = volume.spec.claim_ref.as_ref();
                let users = claim
                    .map(|claim| self.users_of_claim(&claim.namespace, &claim.name))
                    .unwrap_or_default();
                let is_here = |pod: &PodId| {
                    self.pod(*pod).node == attachment.spec.node_name && !self.pod(*pod).finished
                };
                if !users.iter().any(is_here) {
                    by_node[node].push((attachment.spec.attacher.clone(), volume.metadata.name.clone()));
                }
            }
            by_node
        });
        let here = by_node.get(node).into_iter().flatten();
        here.filter(|(attacher, _)| attacher == driver)
            .map(|(_, volume)| volume.clone())
            .collect()
    }
}
