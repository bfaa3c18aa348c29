//! Tells whether saved inputs are plainly of different clusters, which must not be merged.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::decode::Decoder;
use crate::{Cluster, Coverage, Kind, Provider, Str, text};

/// Why some input cannot be of one cluster.
#[derive(Debug, thiserror::Error)]
#[error("the input is of two clusters: {0}. Give one cluster at a time; if it is one, save it afresh")]
pub struct TwoClusters(String);

/// One saved document, with the signs of where it came from.
pub struct Document {
    /// Not yet sorted.
    pub cluster: Cluster,
    pub origin: Origin,
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut cluster = Cluster::default();
        Decoder::read(&mut cluster, deserializer)?;
        let origin = Origin::of(&cluster).map_err(D::Error::custom)?;
        Ok(Self { cluster, origin })
    }
}

/// A field that never changes, of an object that is seldom made again under its name.
#[derive(PartialEq, Eq, Hash)]
struct Mark {
    kind: Kind,
    name: Str,
    field: &'static str,
}

const UID: &str = "uid";

/// What some input shows of its cluster.
#[derive(Default)]
pub struct Origin {
    marks: HashMap<Mark, Str>,
    nodes: HashSet<Str>,
    regions: BTreeSet<Str>,
    /// The nodes that its pods are bound to.
    hosts: HashSet<Str>,
    /// By kind, namespace and name: objects that the parts of one dump would not repeat.
    objects: HashSet<(Kind, Str, Str)>,
    /// A snapshot says that it has every node.
    has_all_nodes: bool,
    /// It has what only an API server writes, so it is no manifest.
    is_dump: bool,
    size: usize,
}

impl Origin {
    fn of(cluster: &Cluster) -> Result<Self, TwoClusters> {
        let mut origin = Self {
            has_all_nodes: cluster.coverage.get(&Kind::Node) == Some(&Coverage::All),
            is_dump: cluster.has_read(Kind::Pod) || cluster.has_read(Kind::CSINode),
            size: cluster.recognised,
            ..Self::default()
        };
        let namespaces = cluster.named_of(Kind::Namespace).iter();
        let namespaces = namespaces.map(|one| (Kind::Namespace, &one.metadata));
        let volumes = cluster.volumes.iter();
        let volumes = volumes.map(|one| (Kind::PersistentVolume, &one.metadata));
        for (kind, metadata) in namespaces.chain(volumes.clone()) {
            origin.mark(kind, &metadata.name, UID, &metadata.uid)?;
        }
        for node in &cluster.nodes {
            origin.mark(Kind::Node, node.name(), UID, &node.metadata.uid)?;
            origin.mark(Kind::Node, node.name(), "provider ID", &node.spec.provider_id)?;
            origin.nodes.insert(node.name().clone());
            origin.regions.extend(
                node.region()
                    .filter(|_| Provider::of(node) != Provider::Foreign)
                    .cloned(),
            );
            origin.is_dump |= !node.metadata.uid.is_empty();
        }
        origin.hosts.extend(
            cluster
                .pods
                .iter()
                .filter(|pod| pod.is_bound())
                .map(|pod| pod.node.clone()),
        );
        let workloads = cluster
            .workloads
            .iter()
            .flat_map(|(kind, all)| all.iter().map(|one| (*kind, &one.metadata)));
        let named = cluster
            .named
            .iter()
            .flat_map(|(kind, all)| all.iter().map(|one| (*kind, &one.metadata)));
        let classes = cluster
            .classes
            .iter()
            .map(|class| (Kind::StorageClass, &class.metadata));
        for (kind, metadata) in workloads.chain(named).chain(classes).chain(volumes) {
            origin
                .objects
                .insert((kind, metadata.namespace.clone(), metadata.name.clone()));
        }
        Ok(origin)
    }

    /// A manifest has no uid, and so agrees with any dump.
    fn mark(&mut self, kind: Kind, name: &Str, field: &'static str, value: &Str) -> Result<(), TwoClusters> {
        if value.is_empty() {
            return Ok(());
        }
        let mark = Mark {
            kind,
            name: name.clone(),
            field,
        };
        match self.marks.insert(mark, value.clone()) {
            Some(known) if known != *value => Err(TwoClusters(format!(
                "the {kind} {name} has the {field} {known}, and also {value}"
            ))),
            _ => Ok(()),
        }
    }

    fn absorb(&mut self, other: &Self) -> Result<(), TwoClusters> {
        // In order, so that the same input always gets the same message.
        let mut marks: Vec<_> = other.marks.iter().collect();
        marks.sort_unstable_by_key(|(mark, _)| (mark.kind, &mark.name, mark.field != UID));
        for (mark, value) in marks {
            self.mark(mark.kind, &mark.name, mark.field, value)?;
        }
        self.nodes.extend(other.nodes.iter().cloned());
        self.regions.extend(other.regions.iter().cloned());
        self.hosts.extend(other.hosts.iter().cloned());
        self.objects.extend(other.objects.iter().cloned());
        self.has_all_nodes |= other.has_all_nodes;
        self.is_dump |= other.is_dump;
        self.size += other.size;
        Ok(())
    }

    /// Fails where each has nodes of its own, and they cannot be parts of one dump.
    fn check_against(&self, other: &Self) -> Result<(), TwoClusters> {
        if !self.nodes.is_disjoint(&other.nodes) {
            return Ok(());
        }
        if !self.regions.is_empty() && !other.regions.is_empty() && self.regions.is_disjoint(&other.regions) {
            let [ours, theirs] = [self, other].map(|origin| text::list(&origin.regions, 3));
            return Err(TwoClusters(format!(
                "it has a list of nodes in {ours}, and another in {theirs}"
            )));
        }
        // Every node may have been replaced between two dumps.
        let shares_a_uid = self
            .marks
            .keys()
            .any(|mark| mark.field == UID && other.marks.contains_key(mark));
        let refers_across = !self.hosts.is_disjoint(&other.nodes) || !other.hosts.is_disjoint(&self.nodes);
        let is_whole = |origin: &Self| origin.has_all_nodes || !origin.hosts.is_disjoint(&origin.nodes);
        let repeats_objects = self.is_dump && other.is_dump && !self.objects.is_disjoint(&other.objects);
        if !shares_a_uid && !refers_across && (repeats_objects || (is_whole(self) && is_whole(other))) {
            let [ours, theirs] =
                [self, other].map(|origin| origin.nodes.iter().min().cloned().unwrap_or_default());
            return Err(TwoClusters(format!(
                "the dump with the node {ours} and the dump with the node {theirs} have no node in common"
            )));
        }
        Ok(())
    }
}

/// Inputs that lie side by side: the documents of a file, the files of a folder, or the paths given.
#[derive(Default)]
pub struct Origins {
    whole: Origin,
    with_nodes: Vec<Origin>,
}

impl Origins {
    pub fn add(&mut self, part: Origin) -> Result<(), TwoClusters> {
        self.whole.absorb(&part)?;
        // A lone Node is no account of a cluster.
        if !part.nodes.is_empty() && part.size > 1 {
            for earlier in &self.with_nodes {
                earlier.check_against(&part)?;
            }
            self.with_nodes.push(part);
        }
        Ok(())
    }

    pub fn into_whole(self) -> Origin {
        self.whole
    }
}
