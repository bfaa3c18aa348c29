use std::collections::BTreeMap;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::nomad::Nomad;
use super::shared::Shared;
use super::*;
use crate::state::{self, State, StateError};
use crate::{Str, Style};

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

/// Everything that was read, each list sorted by namespace and name.
///
/// It deserializes from one saved document: an object, a list or a snapshot. To read several,
/// feed a [`Decoder`] and then call [`Cluster::sort`].
#[derive(Debug, Default)]
pub struct Cluster {
    pub nodes: Vec<Node>,
    pub pods: Vec<Pod>,
    pub volumes: Vec<Volume>,
    pub claims: Vec<Claim>,
    pub classes: Vec<StorageClass>,
    pub csi_nodes: Vec<CsiNode>,
    pub csi_drivers: Vec<CsiDriver>,
    pub workloads: BTreeMap<Kind, Vec<Workload>>,
    pub services: Vec<Service>,
    pub slices: Vec<EndpointSlice>,
    /// Only those with the name of the controller's state.
    pub config_maps: Vec<ConfigMap>,
    pub named: BTreeMap<Kind, Vec<Named>>,
    pub nomad: Nomad,
    pub coverage: BTreeMap<Kind, Coverage>,
    /// How many lists and objects the input had, those of unknown kinds included.
    pub recognised: usize,
    shared: Shared,
}

fn key(metadata: &Meta) -> (&str, &str) {
    (&metadata.namespace, &metadata.name)
}

/// Sorts by name. Of an object that was read twice, the later copy stays.
fn sort<T>(objects: &mut Vec<T>, key: impl Fn(&T) -> (&str, &str)) {
    // A stable sort takes scratch space in proportion, and the API server's lists are nearly in order.
    if !objects.is_sorted_by(|a, b| key(a) < key(b)) {
        objects.reverse();
        objects.sort_by(|a, b| key(a).cmp(&key(b)));
        objects.dedup_by(|a, b| key(a) == key(b));
    }
}

fn find<'a, T>(objects: &'a [T], wanted: (&str, &str), metadata: impl Fn(&T) -> &Meta) -> Option<&'a T> {
    objects.binary_search_by(|object| key(metadata(object)).cmp(&wanted)).ok().map(|index| &objects[index])
}

impl Cluster {
    /// Adds an object, less the fields that no decision reads.
    pub fn add(&mut self, mut object: Object) {
        let kind = object.kind();
        self.cover(kind, Coverage::Some);
        if let Some(metadata) = object.metadata_mut() {
            if !kind.is_namespaced() {
                metadata.namespace = Str::default();
            } else if metadata.namespace.is_empty() {
                metadata.namespace = "default".into();
            }
            if !matches!(kind, Kind::Pod | Kind::PersistentVolumeClaim) {
                metadata.uid = Str::default();
            }
            if !matches!(kind, Kind::Pod | Kind::PersistentVolume | Kind::Namespace | Kind::EndpointSlice) {
                metadata.labels = Labels::default();
            }
            self.shared.labels(&mut metadata.labels);
            self.shared.owners(&mut metadata.owner_references);
        }
        match object {
            Object::Node(mut node) => {
                node.trim();
                (node.metadata.uid, node.metadata.resource_version) = Default::default();
                self.shared.labels(&mut node.metadata.labels);
                self.nodes.push(node);
            }
            Object::Pod(mut pod) => {
                self.shared.spec(&mut pod.spec);
                pod.node = self.shared.text(&pod.node);
                self.pods.push(pod);
            }
            Object::Workload(kind, mut workload) => {
                workload.trim();
                self.shared.labels(&mut workload.template_mut().metadata.labels);
                self.shared.spec(&mut workload.template_mut().spec);
                self.workloads.entry(kind).or_default().push(workload);
            }
            Object::Slice(mut slice) => {
                slice.trim();
                self.slices.push(slice);
            }
            Object::ConfigMap(mut map) => {
                map.data.retain(|key, _| state::KEYS.contains(&key.as_str()));
                // Another program's ConfigMap may have the same name.
                if map.metadata.name == state::NAME && !map.data.is_empty() {
                    self.config_maps.push(map);
                }
            }
            Object::Volume(volume) => self.volumes.push(volume),
            Object::Claim(claim) => self.claims.push(claim),
            Object::Class(class) => self.classes.push(class),
            Object::CsiNode(node) => self.csi_nodes.push(node),
            Object::CsiDriver(driver) => self.csi_drivers.push(driver),
            Object::Service(service) => self.services.push(service),
            Object::Named(kind, named) => self.named.entry(kind).or_default().push(named),
        }
    }

    /// Adds all that `other` holds.
    pub fn merge(&mut self, other: Self) {
        if self.recognised == 0 && self.coverage.is_empty() {
            *self = other;
            return;
        }
        let by_kind =
            |(kind, all): (Kind, Vec<Workload>)| all.into_iter().map(move |one| Object::Workload(kind, one));
        let shareable =
            other.pods.into_iter().map(Object::Pod).chain(other.workloads.into_iter().flat_map(by_kind));
        shareable.chain(other.nodes.into_iter().map(Object::Node)).for_each(|object| self.add(object));
        self.volumes.extend(other.volumes);
        self.claims.extend(other.claims);
        self.classes.extend(other.classes);
        self.csi_nodes.extend(other.csi_nodes);
        self.csi_drivers.extend(other.csi_drivers);
        self.services.extend(other.services);
        self.slices.extend(other.slices);
        self.config_maps.extend(other.config_maps);
        other.named.into_iter().for_each(|(kind, named)| self.named.entry(kind).or_default().extend(named));
        other.coverage.into_iter().for_each(|(kind, coverage)| self.cover(kind, coverage));
        self.nomad.merge(other.nomad);
        self.recognised += other.recognised;
    }

    /// Puts the lists in order, which look-ups rely on.
    pub fn sort(&mut self) {
        self.shared = Shared::default();
        sort(&mut self.nodes, |node| ("", node.name()));
        sort(&mut self.pods, |object| key(&object.metadata));
        sort(&mut self.volumes, |object| key(&object.metadata));
        sort(&mut self.claims, |object| key(&object.metadata));
        sort(&mut self.classes, |object| key(&object.metadata));
        sort(&mut self.csi_nodes, |object| key(&object.metadata));
        sort(&mut self.csi_drivers, |object| key(&object.metadata));
        sort(&mut self.services, |object| key(&object.metadata));
        sort(&mut self.slices, |object| key(&object.metadata));
        sort(&mut self.config_maps, |object| key(&object.metadata));
        self.workloads.values_mut().for_each(|objects| sort(objects, |object| key(&object.metadata)));
        self.named.values_mut().for_each(|objects| sort(objects, |object| key(&object.metadata)));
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

    pub fn node_index(&self, name: &str) -> Option<usize> {
        self.nodes.binary_search_by(|node| node.name().as_str().cmp(name)).ok()
    }

    pub fn pod(&self, namespace: &str, name: &str) -> Option<&Pod> {
        find(&self.pods, (namespace, name), |object| &object.metadata)
    }

    pub fn claim(&self, namespace: &str, name: &str) -> Option<&Claim> {
        find(&self.claims, (namespace, name), |object| &object.metadata)
    }

    pub fn volume(&self, name: &str) -> Option<&Volume> {
        find(&self.volumes, ("", name), |object| &object.metadata)
    }

    pub fn class(&self, name: &str) -> Option<&StorageClass> {
        find(&self.classes, ("", name), |object| &object.metadata)
    }

    pub fn csi_node(&self, name: &str) -> Option<&CsiNode> {
        find(&self.csi_nodes, ("", name), |object| &object.metadata)
    }

    pub fn csi_driver(&self, name: &str) -> Option<&CsiDriver> {
        find(&self.csi_drivers, ("", name), |object| &object.metadata)
    }

    pub fn workloads_of(&self, kind: Kind) -> &[Workload] {
        self.workloads.get(&kind).map_or(&[], Vec::as_slice)
    }

    pub fn workload(&self, kind: Kind, namespace: &str, name: &str) -> Option<&Workload> {
        find(self.workloads_of(kind), (namespace, name), |object| &object.metadata)
    }

    pub fn named_of(&self, kind: Kind) -> &[Named] {
        self.named.get(&kind).map_or(&[], Vec::as_slice)
    }

    pub fn named(&self, kind: Kind, name: &str) -> Option<&Named> {
        find(self.named_of(kind), ("", name), |object| &object.metadata)
    }

    /// The controller's state from every namespace, with each ConfigMap that could not be used.
    /// Recorded styles that disagree count as none.
    pub fn state(&self) -> (State, Vec<(String, StateError)>) {
        let (mut merged, mut unusable, mut styles) =
            (State::default(), Vec::new(), HashSet::<Style>::default());
        for map in &self.config_maps {
            match State::decode(&map.data) {
                Ok(state) => {
                    merged.zones.extend(state.zones.iter().cloned());
                    styles.extend(state.style);
                }
                Err(error) => unusable.push((map.metadata.path(), error)),
            }
        }
        merged.style = styles.iter().next().copied().filter(|_| styles.len() == 1);
        (merged, unusable)
    }
}
