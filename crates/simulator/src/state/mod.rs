//! A cluster that can change: pods come and go, and nodes are added or edited.
//!
//! The [`Cluster`] that was read stays as it is. [`State::trial`] takes changes back at a cost in
//! proportion to their number, so trying a cure never copies the cluster.

mod attachments;
mod census;
mod groups;
mod health;
mod ids;
mod node_index;
mod objects;
mod outages;
mod pod_index;
mod spare_volumes;
mod zones;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::{Add, Sub};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use index_vec::IndexVec;
use zonewise_model::{
    Addon, Cluster, CsiNode, Node, NodeSpec, Pod, Quantity, StorageClass, Str, Version, Workload,
};
use zonewise_topology::labelling::Survey;

pub use attachments::Attachment;
pub use ids::{ByNode, NodeId, Nodes, PodId};
use node_index::NodeIndex;
use objects::Objects;
pub use outages::{Outage, OutageKind};
pub use pod_index::Namespaces;
use pod_index::PodIndex;
pub use spare_volumes::{SpareVolume, SpareVolumes};
pub use zones::Zones;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Waiting,
    On(NodeId),
    /// Bound to a node that the input lacks.
    OnUnknownNode,
    /// Finished or deleted.
    Gone,
}

struct NodeEntry<'c> {
    node: Cow<'c, Node>,
    csi_node: Option<Cow<'c, CsiNode>>,
    pods: Vec<PodId>,
}

enum Undo<'c> {
    Move(PodId, Place),
    AddNode,
    DeleteNode(NodeId),
    EditNode(NodeId, Box<(Cow<'c, Node>, Option<Cow<'c, CsiNode>>)>),
}

pub struct State<'c> {
    pub cluster: &'c Cluster,
    pub zones: Zones,
    /// The names of the nodes that were read.
    pub names: Arc<[Str]>,
    /// Nodes of which only some pods were read.
    pub partly_read: Nodes,
    pub version: Version,
    pub karpenter_version: Option<Version>,
    pub outages: Vec<Outage>,
    karpenter: Option<&'c Workload>,
    /// Waiting pods, each with the node that preemption is clearing for it.
    nominated: Vec<(PodId, NodeId)>,
    nodes: ByNode<NodeEntry<'c>>,
    deleted: Nodes,
    /// Pods are never taken out again, so that indexes over them only ever grow.
    added_pods: Vec<Pod>,
    places: IndexVec<PodId, Place>,
    objects: Rc<Objects>,
    journal: Vec<Undo<'c>>,
    node_index: NodeIndex,
    pod_index: PodIndex,
    censuses: census::Censuses,
    spare_volumes: spare_volumes::ByClass,
    implied_classes: OnceCell<Vec<StorageClass>>,
    /// For each node, the driver and name of the volumes that are attached with no pod.
    lingering: OnceCell<ByNode<Vec<(Str, Str)>>>,
}

impl<'c> State<'c> {
    pub fn new(cluster: &'c Cluster, survey: &Survey<'_>) -> Self {
        let names: Arc<[Str]> = cluster.nodes.iter().map(|node| node.name().clone()).collect();
        let ids: HashMap<&Str, NodeId> = names.iter().zip((0..).map(NodeId::new)).collect();
        let entry = |node: &'c Node| NodeEntry {
            node: Cow::Borrowed(node),
            csi_node: cluster.csi_node(node.name()).map(Cow::Borrowed),
            pods: Vec::new(),
        };
        let mut nodes: ByNode<NodeEntry<'c>> = cluster.nodes.iter().map(entry).collect();
        let mut places = IndexVec::with_capacity(cluster.pods.len());
        let mut nominated = Vec::new();
        for (id, pod) in (0..).map(PodId::new).zip(&cluster.pods) {
            places.push(match ids.get(&pod.node) {
                _ if pod.finished => Place::Gone,
                Some(node) => {
                    nodes[*node].pods.push(id);
                    Place::On(*node)
                }
                None if pod.is_bound() => Place::OnUnknownNode,
                None => {
                    nominated.extend(ids.get(&pod.nominated_node).map(|node| (id, *node)));
                    Place::Waiting
                }
            });
        }
        let mut state = Self {
            cluster,
            version: cluster.version(),
            outages: Vec::new(),
            karpenter: cluster.addon(Addon::Karpenter),
            zones: Zones::new(survey),
            partly_read: Nodes::default(),
            karpenter_version: cluster
                .node_pools
                .first()
                .and_then(|_| cluster.karpenter_version()),
            names: names.clone(),
            nominated,
            nodes,
            deleted: Nodes::none_of(names.len()),
            added_pods: Vec::new(),
            places,
            objects: Rc::default(),
            journal: Vec::new(),
            node_index: NodeIndex::default(),
            pod_index: PodIndex::default(),
            censuses: census::Censuses::default(),
            spare_volumes: OnceCell::new(),
            implied_classes: OnceCell::new(),
            lingering: OnceCell::new(),
        };
        state.outages = state.find_outages();
        state
    }

    /// Runs `attempt`, and then takes back all that it changed.
    pub fn trial<T>(&mut self, attempt: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.journal.len();
        let objects = self.objects.clone();
        let result = attempt(self);
        self.objects = objects;
        for undo in self.journal.split_off(mark).into_iter().rev() {
            match undo {
                Undo::Move(pod, place) => self.set_place(pod, place),
                Undo::DeleteNode(node) => {
                    self.deleted.remove(node);
                    self.forget_matches();
                }
                Undo::AddNode => {
                    self.nodes.pop();
                    self.unindex_last_node();
                }
                Undo::EditNode(id, before) => {
                    (self.nodes[id].node, self.nodes[id].csi_node) = *before;
                    self.forget_node_index();
                }
            }
        }
        result
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// Deleted nodes keep their IDs.
    pub fn node_ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.nodes.len()).map(NodeId::new)
    }

    pub fn all_nodes(&self) -> Nodes {
        let mut all = self.no_nodes();
        all.insert_range(..);
        all.difference_with(&self.deleted);
        all
    }

    pub fn nodes_in_use(&self) -> Nodes {
        let mut nodes = self.all_nodes();
        nodes.difference_with(self.out_of_use());
        nodes
    }

    pub fn no_nodes(&self) -> Nodes {
        Nodes::none_of(self.nodes.len())
    }

    pub fn nodes(&self, members: impl IntoIterator<Item = NodeId>) -> Nodes {
        let mut nodes = self.no_nodes();
        nodes.extend(members);
        nodes
    }

    pub fn only(&self, node: NodeId) -> Nodes {
        self.nodes([node])
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id].node
    }

    pub fn node_named(&self, name: &str) -> Option<NodeId> {
        let added = || {
            self.node_ids()
                .skip(self.names.len())
                .find(|id| self.node(*id).name() == name)
        };
        self.cluster.node_index(name).map(NodeId::new).or_else(added)
    }

    pub fn label(&self, node: NodeId, key: &str) -> Option<&Str> {
        self.node(node).metadata.labels.get(key)
    }

    pub fn csi_node(&self, id: NodeId) -> Option<&CsiNode> {
        self.nodes[id].csi_node.as_deref()
    }

    pub fn add_node(&mut self, node: Node, csi_node: Option<CsiNode>) -> NodeId {
        let id = self.nodes.push(NodeEntry {
            node: Cow::Owned(node),
            csi_node: csi_node.map(Cow::Owned),
            pods: Vec::new(),
        });
        self.journal.push(Undo::AddNode);
        self.index_new_node(id);
        id
    }

    /// Its pods are the caller's to evict.
    pub fn delete_node(&mut self, id: NodeId) {
        self.deleted.grow(self.nodes.len());
        self.deleted.insert(id);
        self.journal.push(Undo::DeleteNode(id));
        self.unindex_deleted(id);
    }

    pub fn is_deleted(&self, id: NodeId) -> bool {
        self.deleted.contains(id)
    }

    /// For its taints and its cordon.
    pub fn edit_node_spec(&mut self, id: NodeId, edit: impl FnOnce(&mut NodeSpec)) {
        let entry = &mut self.nodes[id];
        self.journal.push(Undo::EditNode(
            id,
            Box::new((entry.node.clone(), entry.csi_node.clone())),
        ));
        edit(&mut entry.node.to_mut().spec);
        self.index_new_taints(id);
    }

    pub fn edit_node(&mut self, id: NodeId, edit: impl FnOnce(&mut Node, &mut Option<CsiNode>)) {
        let entry = &mut self.nodes[id];
        let mut node = entry.node.clone().into_owned();
        let mut csi_node = entry.csi_node.clone().map(Cow::into_owned);
        edit(&mut node, &mut csi_node);
        let node = std::mem::replace(&mut entry.node, Cow::Owned(node));
        let csi_node = std::mem::replace(&mut entry.csi_node, csi_node.map(Cow::Owned));
        self.journal.push(Undo::EditNode(id, Box::new((node, csi_node))));
        self.forget_node_index();
    }

    pub fn pod(&self, id: PodId) -> &Pod {
        let read = &self.cluster.pods;
        read.get(id.index())
            .unwrap_or_else(|| &self.added_pods[id.index() - read.len()])
    }

    /// Among the pods that were read.
    pub fn pod_named(&self, namespace: &str, name: &str) -> Option<PodId> {
        self.cluster.pod_index(namespace, name).map(PodId::new)
    }

    /// Whether the pod was read, and not made here.
    pub fn is_real(&self, pod: PodId) -> bool {
        pod.index() < self.cluster.pods.len()
    }

    /// Whether the pod was ready when it was read, and has a node that is still in use.
    pub fn is_serving(&self, pod: PodId) -> bool {
        let has_node = match self.place(pod) {
            Place::On(node) => !self.out_of_use().contains(node),
            Place::OnUnknownNode => true,
            Place::Waiting | Place::Gone => false,
        };
        has_node && self.is_real(pod) && self.pod(pod).is_ready()
    }

    pub fn place(&self, pod: PodId) -> Place {
        self.places[pod]
    }

    pub fn node_of(&self, pod: PodId) -> Option<NodeId> {
        match self.place(pod) {
            Place::On(node) => Some(node),
            _ => None,
        }
    }

    pub fn pods_on(&self, node: NodeId) -> &[PodId] {
        &self.nodes[node].pods
    }

    pub fn pods_on_unknown_nodes(&self) -> usize {
        self.places
            .iter()
            .filter(|place| **place == Place::OnUnknownNode)
            .count()
    }

    /// Waiting pods that the scheduler keeps room for, ahead of one with this `priority`.
    pub fn nominated(&self, priority: i64, except: Option<PodId>) -> Vec<(PodId, NodeId)> {
        let is_ahead = |(pod, _): &(PodId, NodeId)| {
            Some(*pod) != except
                && self.place(*pod) == Place::Waiting
                && self.pod(*pod).spec.priority >= priority
        };
        self.nominated.iter().copied().filter(is_ahead).collect()
    }

    pub fn add_pod(&mut self, pod: Pod, node: NodeId) -> PodId {
        let id = self.introduce(pod);
        self.move_pod(id, Place::On(node));
        id
    }

    /// Gives an ID to a pod that is nowhere yet. No trial takes that back.
    pub fn introduce(&mut self, pod: Pod) -> PodId {
        self.added_pods.push(pod);
        self.places.push(Place::Gone)
    }

    /// The pods that were read.
    pub fn real_pods(&self) -> impl Iterator<Item = PodId> + use<> {
        (0..self.cluster.pods.len()).map(PodId::new)
    }

    pub fn evict(&mut self, pod: PodId) {
        self.move_pod(pod, Place::Gone);
    }

    pub fn move_pod(&mut self, pod: PodId, to: Place) {
        self.journal.push(Undo::Move(pod, self.place(pod)));
        self.set_place(pod, to);
    }

    fn set_place(&mut self, pod: PodId, to: Place) {
        self.censuses.note_move(pod);
        let from = std::mem::replace(&mut self.places[pod], to);
        if let Place::On(node) = from {
            self.nodes[node].pods.retain(|other| *other != pod);
            self.count_pod(pod, node, Quantity::add);
        }
        if let Place::On(node) = to {
            let pods = &mut self.nodes[node].pods;
            pods.insert(pods.partition_point(|other| *other < pod), pod);
            self.count_pod(pod, node, Quantity::sub);
        }
    }
}
