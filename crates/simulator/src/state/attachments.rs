//! The volumes that count against a node's attach limit.

use zonewise_model::{Claim, Pod, Str, VolumeAttachment};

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
        let (driver, volume) = match self.volume(&claim.spec.volume_name) {
            Some(volume) => (volume.driver()?.into(), volume.metadata.name.clone()),
            None => (
                self.class(claim.class()?)?.driver()?.into(),
                claim.metadata.path().into(),
            ),
        };
        Some(Attachment { driver, volume })
    }

    pub fn attachments_of(&self, pod: PodId) -> impl Iterator<Item = Attachment> {
        let pod = self.pod(pod);
        pod.claim_names()
            .filter_map(|name| self.attachment_for(self.claim(&pod.metadata.namespace, &name)?))
    }

    /// The claims whose volumes only one node at a time can have.
    pub fn exclusive_claims<'s>(&'s self, pod: &'s Pod) -> impl Iterator<Item = &'s Claim> {
        let sources = pod
            .spec
            .volumes
            .iter()
            .filter_map(|volume| volume.persistent_volume_claim.as_ref());
        sources
            .filter_map(|source| self.claim(&pod.metadata.namespace, &source.claim_name))
            .filter(|claim| {
                let modes = self
                    .volume(&claim.spec.volume_name)
                    .map(|volume| &volume.spec.access_modes);
                let modes = modes
                    .filter(|modes| !modes.is_empty())
                    .unwrap_or(&claim.spec.access_modes);
                let is_attached = |driver: &str| {
                    self.cluster
                        .csi_driver(driver)
                        .is_none_or(|known| known.spec.attach_required != Some(false))
                };
                !modes.is_empty()
                    && modes.iter().all(|mode| mode == "ReadWriteOnce")
                    && self
                        .attachment_for(claim)
                        .is_some_and(|attachment| is_attached(&attachment.driver))
            })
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

    fn if_unused(&self, attachment: &VolumeAttachment) -> Option<(NodeId, Str)> {
        let spec = &attachment.spec;
        let volume = self.cluster.volume(&spec.source.persistent_volume_name)?;
        let node = NodeId::new(self.cluster.node_index(&spec.node_name)?);
        let claims = volume.spec.claim_ref.iter();
        let mut users = claims.flat_map(|claim| self.users_of_claim(&claim.namespace, &claim.name));
        let is_used = users.any(|pod| self.pod(pod).node == spec.node_name && !self.pod(pod).finished);
        (volume.spec.csi.is_some() && !is_used).then(|| (node, volume.metadata.name.clone()))
    }

    /// Volumes that are attached with no pod to use them. Those of a pod that is evicted here come off with it.
    pub fn left_attached(&self, node: NodeId, driver: &str) -> Vec<Str> {
        let by_node = self.lingering.get_or_init(|| {
            let mut by_node = index_vec::index_vec![Vec::new(); self.names.len()];
            for attachment in &self.cluster.attachments {
                if let Some((node, volume)) = self.if_unused(attachment) {
                    by_node[node].push((attachment.spec.attacher.clone(), volume));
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
