//! Lays manifests over a cluster, as `kubectl apply` would.

use crate::{Cluster, Meta, Object, Owner, Str, Workload};

/// What [`Cluster::apply`] has changed.
#[derive(Clone, Debug, Default)]
pub struct Applied {
    /// Each with whether its template is new.
    pub workloads: Vec<(Owner, bool)>,
    /// By namespace and name: the pods and claims that are new.
    pub pods: Vec<(Str, Str)>,
    pub claims: Vec<(Str, Str)>,
}

fn key(metadata: &Meta) -> (Str, Str) {
    (metadata.namespace.clone(), metadata.name.clone())
}

impl Cluster {
    /// `namespace` is for the objects that name none. What only a cluster knows, such as a claim's volume, stays.
    pub fn apply(&mut self, mut manifests: Self, namespace: &str) -> Applied {
        let unplaced = std::mem::take(&mut manifests.without_namespace);
        let mut applied = Applied::default();
        let mut objects = Vec::new();
        manifests.drain(|mut object| {
            let kind = object.kind();
            if let Some(metadata) = object.metadata_mut()
                && metadata.namespace == "default"
                && unplaced.contains(&(kind, metadata.name.clone()))
            {
                metadata.namespace = namespace.into();
            }
            if self.reconcile(&mut object, &mut applied) {
                objects.push(object);
            }
        });
        // A chart's one quota does not show that the cluster has no other.
        let coverage = self.coverage.clone();
        for object in objects {
            self.add(object);
        }
        self.coverage = coverage;
        self.sort();
        let default_class = self.default_class().map(|class| class.metadata.name.clone());
        for claim in self
            .claims
            .iter_mut()
            .filter(|claim| claim.class().is_none() && applied.claims.contains(&key(&claim.metadata)))
        {
            claim.spec.storage_class_name.clone_from(&default_class);
        }
        applied
    }

    /// Completes `object` from the one that it replaces. `false` where that one stays as it is.
    fn reconcile(&self, object: &mut Object, applied: &mut Applied) -> bool {
        match object {
            Object::Workload(kind, workload) => {
                let (namespace, name) = key(&workload.metadata);
                let old = self.workload(*kind, &namespace, &name);
                let has_new_template = old
                    .is_none_or(|old| !workload.spec.paused && !workload.is_known_to_make_the_pods_of(old));
                if let Some(old) = old {
                    // A chart leaves `replicas` out where an autoscaler sets them.
                    workload.spec.replicas = workload.spec.replicas.or(old.spec.replicas);
                    workload.status.update_revision = old.status.update_revision.clone();
                }
                applied
                    .workloads
                    .push((Owner::new(*kind, &workload.metadata), has_new_template));
            }
            Object::Pod(pod) if self.pod(&pod.metadata.namespace, &pod.metadata.name).is_some() => {
                return false;
            }
            Object::Pod(pod) => {
                std::sync::Arc::make_mut(&mut pod.spec).node_name = std::mem::take(&mut pod.node);
                applied.pods.push(key(&pod.metadata));
            }
            Object::PersistentVolumeClaim(claim)
                if self
                    .claim(&claim.metadata.namespace, &claim.metadata.name)
                    .is_some() =>
            {
                return false;
            }
            Object::PersistentVolumeClaim(claim) => applied.claims.push(key(&claim.metadata)),
            Object::PersistentVolume(volume) => return self.volume(&volume.metadata.name).is_none(),
            Object::StorageClass(class) if self.class(&class.metadata.name).is_none() => {
                // It will be newer than any that exists.
                class.metadata.creation_timestamp = "9999".into();
            }
            Object::ResourceQuota(quota) => {
                let old = self
                    .quotas
                    .iter()
                    .find(|old| key(&old.metadata) == key(&quota.metadata));
                quota.status = old.map(|old| old.status.clone()).unwrap_or_default();
            }
            Object::NodePool(pool) => {
                let old = self
                    .node_pools
                    .iter()
                    .find(|old| old.metadata.name == pool.metadata.name);
                pool.status = old.map(|old| old.status.clone()).unwrap_or_default();
            }
            Object::NodeClass(kind, class) => return self.node_class(*kind, &class.metadata.name).is_none(),
            _ => {}
        }
        true
    }
}

impl Workload {
    /// A snapshot has no images, so against one every template counts as changed.
    fn is_known_to_make_the_pods_of(&self, old: &Self) -> bool {
        self.has_template_of(old) && self.fingerprint.is_some() == old.fingerprint.is_some()
    }
}
