use serde::{Deserialize, Serialize};

use super::shared::Shared;
use super::table::{Kept, Metadata};
use crate::state::{self, ControllerState, StateError};
use crate::*;

/// How much of one kind a [`Cluster`] holds. A kind with no entry was not in the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Coverage {
    /// A dump had the kind, though perhaps not every object.
    Some,
    /// The API server refused to list it.
    Refused,
    /// It was listed in full, so what is not here does not exist.
    All,
}

/// Why an object is not in a [`Cluster`]. Its words follow the object's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Absence {
    #[strum(to_string = "does not exist")]
    DoesNotExist,
    #[strum(to_string = "is not in the input")]
    NotInInput,
}

fn find<'a, T>(objects: &'a [T], wanted: (&str, &str), metadata: impl Fn(&T) -> &Meta) -> Option<&'a T> {
    objects
        .binary_search_by(|object| metadata(object).key().cmp(&wanted))
        .ok()
        .map(|index| &objects[index])
}

impl Cluster {
    /// Adds an object, less the fields that no decision reads.
    pub fn add(&mut self, mut object: Object) {
        let kind = object.kind();
        self.cover(kind, Coverage::Some);
        if let Some(metadata) = object.metadata_mut() {
            self.clock = self.clock.max(metadata.last_change());
            if !metadata.is_terminating() {
                (metadata.deletion_grace_period_seconds, metadata.finalizers) = Default::default();
            }
            if !kind.is_namespaced() {
                metadata.namespace = Str::default();
            } else if metadata.namespace.is_empty() {
                metadata.namespace = "default".into();
                self.without_namespace.insert((kind, metadata.name.clone()));
            }
            let keeps = |field| kind.kept().contains(&field);
            if !keeps(Kept::Labels) {
                metadata.labels = Labels::default();
            }
            if !keeps(Kept::Uid) {
                metadata.uid = Str::default();
            }
            if !keeps(Kept::CreationTime) {
                metadata.creation_timestamp = Str::default();
            }
            if !keeps(Kept::Generation) {
                metadata.generation = 0;
            }
            self.shared.labels(&mut metadata.labels);
            self.shared.owners(&mut metadata.owner_references);
        }
        match &mut object {
            Object::Node(node) => {
                self.clock = self.clock.max(node.last_change());
                node.trim();
                node.metadata.resource_version = Str::default();
                self.shared.labels(&mut node.metadata.labels);
            }
            Object::Pod(pod) => {
                self.shared.spec(&mut pod.spec);
                self.clock = self.clock.max(std::mem::take(&mut pod.last_change));
                if let Some(refusal) = &mut pod.unschedulable {
                    self.shared.refusal(refusal);
                }
                pod.node = self.shared.text(&pod.node);
            }
            Object::Workload(_, workload) => {
                self.clock = self
                    .clock
                    .max(Condition::last_change(&workload.status.conditions));
                workload.trim();
                self.shared.labels(&mut workload.template_mut().metadata.labels);
                self.shared.spec(&mut workload.template_mut().spec);
            }
            Object::EndpointSlice(slice) => slice.trim(),
            Object::NetworkPolicy(policy) => policy.trim(),
            Object::APIService(api) if api.spec.service.is_none() => return,
            Object::NodeClaim(claim) if claim.has_reached("Initialized") => claim.trim(),
            Object::NodeClaim(claim) => {
                self.clock = self.clock.max(Condition::last_change(&claim.status.conditions));
                claim.status.conditions.iter_mut().for_each(Condition::redact);
            }
            Object::NodePool(pool) => pool.status.conditions.iter_mut().for_each(Condition::redact),
            Object::NodeClass(_, class) => class.status.conditions.iter_mut().for_each(Condition::redact),
            Object::Event(event) => {
                self.clock = self.clock.max(event.last_seen);
                if !event.is_read() {
                    return;
                }
            }
            Object::VolumeAttachment(attachment) => {
                let status = &mut attachment.status;
                for error in status.attach_error.iter_mut().chain(&mut status.detach_error) {
                    self.clock = self.clock.max(error.time);
                    error.message = crate::redact::message(&error.message);
                }
            }
            Object::ConfigMap(map) if map.metadata.name == AUTOSCALER_STATUS => {
                map.data.retain(|key, _| key == super::autoscaler::KEY);
            }
            Object::ConfigMap(map) => {
                map.data.retain(|key, _| state::KEYS.contains(&key.as_str()));
                // Another program's ConfigMap may have the same name.
                if map.metadata.name != state::NAME || map.data.is_empty() {
                    return;
                }
            }
            // Their types hold only what decisions read.
            Object::PersistentVolume(_)
            | Object::PersistentVolumeClaim(_)
            | Object::StorageClass(_)
            | Object::CSINode(_)
            | Object::CSIDriver(_)
            | Object::Service(_)
            | Object::PodDisruptionBudget(_)
            | Object::HorizontalPodAutoscaler(_)
            | Object::APIService(_)
            | Object::RuntimeClass(_)
            | Object::PriorityClass(_)
            | Object::LimitRange(_)
            | Object::ResourceQuota(_)
            | Object::CSIStorageCapacity(_)
            | Object::DeviceClass(_)
            | Object::WebhookConfiguration(..)
            | Object::Named(..) => {}
        }
        self.push(object);
    }

    /// Adds all that `other` holds.
    pub fn merge(&mut self, mut other: Self) {
        if self.objects_seen() == 0 && self.coverage.is_empty() {
            *self = other;
            return;
        }
        other.drain(|object| self.add(object));
        for (kind, coverage) in other.coverage {
            self.cover(kind, coverage);
        }
        self.controller_namespace = other.controller_namespace.or(self.controller_namespace.take());
        self.only_namespace = other.only_namespace.or(self.only_namespace.take());
        self.oldest_format = self.oldest_format.into_iter().chain(other.oldest_format).min();
        self.clock = self.clock.max(other.clock);
        self.server_version = self.server_version.max(other.server_version);
        self.without_namespace.extend(other.without_namespace);
        self.custom.merge(other.custom);
        self.passed_over.extend(other.passed_over);
        self.nomad.merge(other.nomad);
        self.recognised += other.recognised;
    }

    /// Puts the lists in order, which look-ups rely on.
    pub fn sort(&mut self) {
        self.shared = Shared::default();
        self.sort_lists();
    }

    /// Records how much of `kind` was read. The fuller account stays.
    pub fn cover(&mut self, kind: Kind, coverage: Coverage) {
        let known = self.coverage.entry(kind).or_insert(coverage);
        *known = coverage.max(*known);
    }

    /// Whether the input has anything to say about `kind`, be it that there are none.
    pub fn has_read(&self, kind: Kind) -> bool {
        matches!(self.coverage.get(&kind), Some(Coverage::Some | Coverage::All))
    }

    /// The one namespace in which `kind` was listed, where no more was allowed.
    pub fn only_namespace_of(&self, kind: Kind) -> Option<&Str> {
        let is_partial = kind.is_namespaced() && self.coverage.get(&kind) == Some(&Coverage::Some);
        self.only_namespace.as_ref().filter(|_| is_partial)
    }

    /// Whether the API server refused to list `kind`.
    pub fn was_refused(&self, kind: Kind) -> bool {
        self.coverage.get(&kind) == Some(&Coverage::Refused)
    }

    /// Whether `kind` was listed in full.
    pub fn has_all(&self, kind: Kind) -> bool {
        self.coverage.get(&kind) == Some(&Coverage::All)
    }

    /// The seconds from `time` to the cluster's clock, where both are known.
    pub fn seconds_since(&self, time: Time) -> Option<i64> {
        self.clock.seconds_since(time)
    }

    /// What can be said of an object of `kind` that is not here.
    pub fn absence_of(&self, kind: Kind) -> Absence {
        if self.has_all(kind) || self.only_namespace_of(kind).is_some() {
            Absence::DoesNotExist
        } else {
            Absence::NotInInput
        }
    }

    pub fn node_index(&self, name: &str) -> Option<usize> {
        self.nodes
            .binary_search_by(|node| node.name().as_str().cmp(name))
            .ok()
    }

    pub fn pod(&self, namespace: &str, name: &str) -> Option<&Pod> {
        find(&self.pods, (namespace, name), |object| &object.metadata)
    }

    pub fn pod_index(&self, namespace: &str, name: &str) -> Option<usize> {
        self.pods
            .binary_search_by(|pod| pod.metadata.key().cmp(&(namespace, name)))
            .ok()
    }

    /// The budgets that select `pod`, each with its position among the cluster's.
    pub fn budgets_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = (usize, &'a DisruptionBudget)> {
        let Meta {
            namespace, labels, ..
        } = &pod.metadata;
        let first = self
            .budgets
            .partition_point(|budget| budget.metadata.namespace < *namespace);
        (first..)
            .zip(&self.budgets[first..])
            .take_while(move |(_, budget)| budget.metadata.namespace == *namespace)
            .filter(|(_, budget)| {
                let selector = budget.spec.selector.as_ref();
                selector.is_some_and(|selector| selector.selector().matches_labels(labels))
            })
    }

    pub fn claim(&self, namespace: &str, name: &str) -> Option<&Claim> {
        find(&self.claims, (namespace, name), |object| &object.metadata)
    }

    pub fn service(&self, namespace: &str, name: &str) -> Option<&Service> {
        find(&self.services, (namespace, name), |object| &object.metadata)
    }

    pub fn volume(&self, name: &str) -> Option<&Volume> {
        find(&self.volumes, ("", name), |object| &object.metadata)
    }

    pub fn class(&self, name: &str) -> Option<&StorageClass> {
        find(&self.classes, ("", name), |object| &object.metadata)
    }

    /// The class that a new claim gets. Of several defaults, the newest wins, and then the first by name.
    pub fn default_class(&self) -> Option<&StorageClass> {
        let defaults = self.classes.iter().filter(|class| class.is_default());
        defaults.min_by_key(|class| std::cmp::Reverse(class.metadata.creation_timestamp.as_str()))
    }

    pub fn csi_node(&self, name: &str) -> Option<&CsiNode> {
        find(&self.csi_nodes, ("", name), |object| &object.metadata)
    }

    pub fn csi_driver(&self, name: &str) -> Option<&CsiDriver> {
        find(&self.csi_drivers, ("", name), |object| &object.metadata)
    }

    pub fn runtime_class(&self, name: &str) -> Option<&RuntimeClass> {
        find(&self.runtime_classes, ("", name), |object| &object.metadata)
    }

    pub fn workloads_of(&self, kind: Kind) -> &[Workload] {
        self.workloads.get(&kind).map_or(&[], Vec::as_slice)
    }

    pub fn workloads_in(&self, kind: Kind, namespace: &str) -> &[Workload] {
        let all = self.workloads_of(kind);
        let from_it = &all[all.partition_point(|one| one.metadata.namespace.as_str() < namespace)..];
        &from_it[..from_it.partition_point(|one| one.metadata.namespace == namespace)]
    }

    pub fn workload(&self, kind: Kind, namespace: &str, name: &str) -> Option<&Workload> {
        find(self.workloads_of(kind), (namespace, name), |object| {
            &object.metadata
        })
    }

    pub fn named_of(&self, kind: Kind) -> &[Named] {
        self.named.get(&kind).map_or(&[], Vec::as_slice)
    }

    pub fn named(&self, kind: Kind, name: &str) -> Option<&Named> {
        find(self.named_of(kind), ("", name), |object| &object.metadata)
    }

    /// The ConfigMaps that have the name of the controller's.
    pub fn state_maps(&self) -> impl Iterator<Item = &ConfigMap> {
        self.config_maps
            .iter()
            .filter(|map| map.metadata.name == state::NAME)
    }

    /// The one ConfigMap that is believed. Anyone with a namespace can make another of the same name.
    pub fn state_map(&self) -> Option<&ConfigMap> {
        let in_namespace =
            |namespace: &str| find(&self.config_maps, (namespace, state::NAME), |map| &map.metadata);
        match &self.controller_namespace {
            Some(namespace) => in_namespace(namespace),
            None => state::USUAL_NAMESPACES.into_iter().find_map(in_namespace),
        }
    }

    /// The controller's state, which is empty where no ConfigMap is believed.
    pub fn state(&self) -> Result<ControllerState, StateError> {
        self.state_map().map_or_else(
            || Ok(ControllerState::default()),
            |map| ControllerState::decode(&map.data),
        )
    }
}
