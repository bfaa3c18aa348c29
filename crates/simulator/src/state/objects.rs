//! Storage, quotas, pools and what is out of use: changes laid over what was read. A trial restores them all.

use std::collections::BTreeMap;
use std::rc::Rc;

use zonewise_model::{Claim, Kind, Meta, NodeClass, NodePool, ResourceQuota, StorageClass, Str, Volume};

use super::{Nodes, SpareVolume, State};

/// By namespace and name.
type Changed<T> = BTreeMap<(Str, Str), Rc<T>>;

#[derive(Clone, Default)]
pub struct Objects {
    claims: Changed<Claim>,
    volumes: Changed<Volume>,
    classes: Changed<StorageClass>,
    quotas: Changed<ResourceQuota>,
    node_pools: Changed<NodePool>,
    /// By kind, in place of the namespace.
    node_classes: Changed<NodeClass>,
    /// Nodes that a scenario has failed or cordoned. Causes and cures leave them aside.
    out_of_use: Nodes,
    /// A zone where no node can be added, as it has failed.
    closed_zone: Option<Str>,
    /// Webhooks by name, each with a namespace that it now passes over.
    exemptions: Vec<(Str, Str)>,
    pub(super) added_spares: Vec<Rc<SpareVolume>>,
}

fn key(metadata: &Meta) -> (Str, Str) {
    (metadata.namespace.clone(), metadata.name.clone())
}

fn find<'a, T>(changed: &'a Changed<T>, namespace: &str, name: &str) -> Option<&'a T> {
    if changed.is_empty() {
        return None;
    }
    changed.get(&(namespace.into(), name.into())).map(Rc::as_ref)
}

impl State<'_> {
    fn changed(&mut self) -> &mut Objects {
        Rc::make_mut(&mut self.objects)
    }

    pub fn out_of_use(&self) -> &Nodes {
        &self.objects.out_of_use
    }

    pub fn take_out_of_use(&mut self, nodes: &Nodes) {
        self.changed().out_of_use.union_with(nodes);
    }

    pub fn closed_zone(&self) -> Option<&Str> {
        self.objects.closed_zone.as_ref()
    }

    /// Whether no node can be added there, in a scenario or in the cluster as it is.
    pub fn is_closed(&self, zone: &Str) -> bool {
        self.closed_zone() == Some(zone) || self.outage_in(zone).is_some()
    }

    pub fn close_zone(&mut self, zone: Str) {
        self.changed().closed_zone = Some(zone);
    }

    pub fn claim(&self, namespace: &str, name: &str) -> Option<&Claim> {
        find(&self.objects.claims, namespace, name).or_else(|| self.cluster.claim(namespace, name))
    }

    /// The claims of `namespace` that were made here, and not read.
    pub fn added_claims(&self, namespace: &Str) -> impl Iterator<Item = &Claim> {
        let is_added = move |claim: &&Claim| {
            claim.metadata.namespace == *namespace
                && self.cluster.claim(namespace, &claim.metadata.name).is_none()
        };
        self.objects.claims.values().map(Rc::as_ref).filter(is_added)
    }

    pub fn volume(&self, name: &str) -> Option<&Volume> {
        find(&self.objects.volumes, "", name).or_else(|| self.cluster.volume(name))
    }

    pub fn class(&self, name: &str) -> Option<&StorageClass> {
        find(&self.objects.classes, "", name).or_else(|| self.cluster.class(name))
    }

    pub fn quotas(&self, namespace: &Str) -> impl Iterator<Item = &ResourceQuota> {
        let read = self
            .cluster
            .quotas
            .iter()
            .filter(move |quota| quota.metadata.namespace == *namespace);
        read.map(|quota| find(&self.objects.quotas, namespace, &quota.metadata.name).unwrap_or(quota))
    }

    pub fn node_pools(&self) -> impl Iterator<Item = &NodePool> {
        let read = self.cluster.node_pools.iter();
        read.map(|pool| find(&self.objects.node_pools, "", &pool.metadata.name).unwrap_or(pool))
    }

    pub fn node_pool(&self, name: &str) -> Option<&NodePool> {
        self.node_pools().find(|pool| pool.metadata.name == name)
    }

    pub fn node_class(&self, kind: Kind, name: &str) -> Option<&NodeClass> {
        find(&self.objects.node_classes, kind.name(), name).or_else(|| self.cluster.node_class(kind, name))
    }

    pub fn exempt(&mut self, webhook: &Str, namespace: &Str) {
        self.changed()
            .exemptions
            .push((webhook.clone(), namespace.clone()));
    }

    pub fn is_exempt(&self, webhook: &Str, namespace: &Str) -> bool {
        let mut exemptions = self.objects.exemptions.iter();
        exemptions.any(|exempt| exempt.0 == *webhook && exempt.1 == *namespace)
    }

    pub fn put_node_pool(&mut self, pool: NodePool) {
        self.changed()
            .node_pools
            .insert(key(&pool.metadata), Rc::new(pool));
    }

    pub fn put_node_class(&mut self, kind: Kind, class: NodeClass) {
        let key = (kind.name().into(), class.metadata.name.clone());
        self.changed().node_classes.insert(key, Rc::new(class));
    }

    pub fn put_claim(&mut self, claim: Claim) {
        self.changed().claims.insert(key(&claim.metadata), Rc::new(claim));
    }

    pub fn put_volume(&mut self, volume: Volume) {
        let objects = self.changed();
        if volume.spec.claim_ref.is_none() {
            objects
                .added_spares
                .push(Rc::new(SpareVolume::new(volume.clone())));
        }
        objects.volumes.insert(key(&volume.metadata), Rc::new(volume));
    }

    pub fn put_class(&mut self, class: StorageClass) {
        self.changed()
            .classes
            .insert(key(&class.metadata), Rc::new(class));
    }

    pub fn put_quota(&mut self, quota: ResourceQuota) {
        self.changed().quotas.insert(key(&quota.metadata), Rc::new(quota));
    }

    /// Whether a pod that was placed here has taken the volume.
    pub fn has_taken(&self, volume: &Volume) -> bool {
        find(&self.objects.volumes, "", &volume.metadata.name).is_some_and(|now| now.status.phase == "Bound")
    }
}
