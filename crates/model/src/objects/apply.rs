//! Lays manifests over a cluster, as `kubectl apply` would.

use std::collections::BTreeSet;

use super::effect;
use crate::{
    Cluster, CustomResource, Effect, Kind, Meta, Object, Owner, PodAutoscaler, ROLLOUT, Str, Workload,
};

/// What [`Cluster::apply`] has changed.
#[derive(Clone, Debug, Default)]
pub struct Applied {
    /// Each with whether its template is new.
    pub workloads: Vec<(Owner, bool)>,
    /// Those of them that are new.
    pub created: Vec<Owner>,
    /// By namespace and name: the pods and claims that are new.
    pub pods: Vec<(Str, Str)>,
    pub claims: Vec<(Str, Str)>,
    /// Argo Rollouts, each with whether its template is new.
    pub rollouts: Vec<(Workload, bool)>,
    /// Objects that are not modelled, and may make pods or stand in their way.
    pub unmodelled: Vec<String>,
    /// Custom resources that show no sign of that.
    pub inert: Vec<String>,
}

fn key(metadata: &Meta) -> (Str, Str) {
    (metadata.namespace.clone(), metadata.name.clone())
}

impl Cluster {
    /// It rises with each object that is read, whether or not the model has its kind.
    pub fn objects_seen(&self) -> usize {
        self.recognised + self.passed_over.len() + self.custom.len()
    }

    /// `namespace` is for the objects that name none. What only a cluster knows, such as a claim's volume, stays.
    pub fn apply(&mut self, mut manifests: Self, namespace: &str) -> Applied {
        let unplaced = std::mem::take(&mut manifests.without_namespace);
        let mut applied = Applied::default();
        let mut objects = Vec::new();
        for (api_version, kind) in BTreeSet::from_iter(&manifests.passed_over) {
            if !effect::is_inert(api_version, kind) {
                applied.unmodelled.push(format!(
                    "{kind} of {}",
                    if api_version.is_empty() {
                        "no apiVersion"
                    } else {
                        api_version
                    }
                ));
            }
        }
        let custom = std::mem::take(&mut manifests.custom).into_all();
        let mut autoscalers =
            Vec::from_iter(custom.filter_map(|object| self.apply_custom(object, namespace, &mut applied)));
        manifests.drain(|mut object| {
            let kind = object.kind();
            if let Some(metadata) = object.metadata_mut()
                && metadata.namespace == "default"
                && unplaced.contains(&(kind, metadata.name.clone()))
            {
                metadata.namespace = namespace.into();
            }
            if let Object::HorizontalPodAutoscaler(autoscaler) = &object {
                autoscalers.push(autoscaler.clone());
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
        self.autoscale(autoscalers, &mut applied);
        applied
    }

    /// Returns the autoscaler that it stands for.
    fn apply_custom(
        &self,
        object: CustomResource,
        default_namespace: &str,
        applied: &mut Applied,
    ) -> Option<PodAutoscaler> {
        let namespace = if object.namespace.is_empty() {
            default_namespace.into()
        } else {
            object.namespace
        };
        let title = format!("{}/{}", object.kind, object.name);
        match object.effect {
            Effect::None => applied.inert.push(title),
            Effect::MayMakePods => applied.unmodelled.push(title),
            Effect::Autoscaler(autoscaler) => {
                return Some(PodAutoscaler {
                    metadata: Meta::named(&namespace, &object.name),
                    ..*autoscaler
                });
            }
            Effect::Rollout(mut rollout) => {
                let old = self.rollout(&namespace, &object.name);
                let has_new_template = old
                    .as_ref()
                    .is_none_or(|old| !rollout.is_known_to_make_the_pods_of(old));
                rollout.spec.replicas = rollout.spec.replicas.or(old.and_then(|old| old.spec.replicas));
                rollout.metadata.namespace = namespace;
                applied.rollouts.push((*rollout, has_new_template));
            }
        }
        None
    }

    /// Brings replicas within the bounds of the `autoscalers` that were applied, and of those whose workloads were.
    fn autoscale(&mut self, mut autoscalers: Vec<PodAutoscaler>, applied: &mut Applied) {
        let workloads = applied
            .workloads
            .iter()
            .map(|(owner, _)| (owner.kind.name(), &owner.namespace, &owner.name));
        let rollouts = applied
            .rollouts
            .iter()
            .map(|(one, _)| (ROLLOUT, &one.metadata.namespace, &one.metadata.name));
        let theirs = workloads
            .chain(rollouts)
            .filter_map(|(kind, namespace, name)| self.pod_autoscaler_of(kind, namespace, name));
        autoscalers.splice(..0, theirs.cloned());
        for autoscaler in autoscalers {
            let target = &autoscaler.spec.scale_target_ref;
            if let Some(workload) = self.scaled(
                &target.kind,
                &autoscaler.metadata.namespace,
                &target.name,
                applied,
            ) {
                workload.spec.replicas = Some(autoscaler.bound(workload.replicas()) as i64);
            } else {
                applied.unmodelled.push(format!(
                    "the target {}/{} of the autoscaler {}",
                    target.kind, target.name, autoscaler.metadata.name
                ));
            }
        }
    }

    /// The workload, which from now on counts as changed.
    fn scaled<'a>(
        &'a mut self,
        kind: &str,
        namespace: &str,
        name: &str,
        applied: &'a mut Applied,
    ) -> Option<&'a mut Workload> {
        let is_it =
            |workload: &Workload| workload.metadata.namespace == namespace && workload.metadata.name == name;
        if kind == ROLLOUT {
            if !applied.rollouts.iter().any(|(rollout, _)| is_it(rollout)) {
                applied.rollouts.push((self.rollout(namespace, name)?, false));
            }
            return applied
                .rollouts
                .iter_mut()
                .map(|(rollout, _)| rollout)
                .find(|rollout| is_it(rollout));
        }
        let kind = Kind::identify(None, kind)?;
        let workload = self
            .workloads
            .get_mut(&kind)?
            .iter_mut()
            .find(|workload| is_it(workload))?;
        let owner = Owner::new(kind, &workload.metadata);
        if applied.workloads.iter().all(|(known, _)| *known != owner) {
            applied.workloads.push((owner, false));
        }
        Some(workload)
    }

    /// Completes `object` from the one that it replaces. `false` where that one stays as it is.
    fn reconcile(&self, object: &mut Object, applied: &mut Applied) -> bool {
        match object {
            Object::Workload(kind, workload) => {
                let (namespace, name) = key(&workload.metadata);
                let old = self.workload(*kind, &namespace, &name);
                let has_new_template = old
                    .is_none_or(|old| !workload.spec.paused && !workload.is_known_to_make_the_pods_of(old));
                applied
                    .created
                    .extend(old.is_none().then(|| Owner::new(*kind, &workload.metadata)));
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
            // The API server ignores a status in a manifest.
            Object::PodDisruptionBudget(budget) => budget.status = Default::default(),
            Object::HorizontalPodAutoscaler(autoscaler) => {
                let old = self
                    .pod_autoscalers
                    .iter()
                    .find(|old| key(&old.metadata) == key(&autoscaler.metadata));
                autoscaler.status = old.map(|old| old.status.clone()).unwrap_or_default();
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
    /// An old snapshot has no digests, so against one every template counts as changed.
    fn is_known_to_make_the_pods_of(&self, old: &Self) -> bool {
        let (new, old) = (self.template(), old.template());
        new.is_like(old) && new.digest.is_empty() == old.digest.is_empty()
    }
}
