//! The nodes, arranged for the questions that filters ask. Each part is built on first use.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;
use zonewise_model::matcher::{Operator, Requirement, Selector};
use zonewise_model::{CsiNode, Node, PodSpec, Quantity, Str, Taint, Toleration, ZoneLabels};

use super::groups::Groups;
use super::{ByNode, NodeId, Nodes, PodId, State};

/// Nodes by their value under one key.
pub type Domains = Groups<Option<Str>>;

#[derive(Default)]
pub struct NodeIndex {
    domains: RefCell<HashMap<Str, Rc<Domains>>>,
    matches: RefCell<HashMap<Selector, Nodes>>,
    repelling: RefCell<HashMap<Vec<Toleration>, Nodes>>,
    cordoned: OnceCell<Nodes>,
    taints: OnceCell<Groups<Taints>>,
    volume_views: OnceCell<Groups<VolumeView>>,
    free: RefCell<HashMap<Str, Rc<ByNode<Quantity>>>>,
    free_attachments: RefCell<HashMap<Str, Rc<ByNode<i64>>>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Taints {
    is_cordoned: bool,
    taints: Vec<Taint>,
}

/// What decides how a volume's affinity and zone labels read on a node.
#[derive(Clone, PartialEq, Eq, Hash)]
struct VolumeView {
    migrates_ebs: bool,
    has_zone_keys: [bool; 4],
}

/// The pods of one workload ask the same questions. Starting afresh when it is full bounds the memory.
fn remembered<K: Clone + Eq + std::hash::Hash>(
    memory: &RefCell<HashMap<K, Nodes>>,
    key: &K,
    work_out: impl FnOnce() -> Nodes,
) -> Nodes {
    const MOST_ENTRIES: usize = 4096;
    if let Some(nodes) = memory.borrow().get(key) {
        return nodes.clone();
    }
    let nodes = work_out();
    let mut memory = memory.borrow_mut();
    if memory.len() == MOST_ENTRIES {
        memory.clear();
    }
    memory.insert(key.clone(), nodes.clone());
    nodes
}

fn built_once<T>(memory: &RefCell<HashMap<Str, Rc<T>>>, key: &Str, build: impl FnOnce() -> T) -> Rc<T> {
    let mut memory = memory.borrow_mut();
    memory
        .entry(key.clone())
        .or_insert_with(|| Rc::new(build()))
        .clone()
}

fn value_of(node: &Node, key: &str) -> Option<Str> {
    node.target().get(key).map(Str::from)
}

impl State<'_> {
    pub fn domains(&self, key: &Str) -> Rc<Domains> {
        let values = self.nodes.iter().map(|entry| value_of(&entry.node, key));
        built_once(&self.node_index.domains, key, || Groups::new(values))
    }

    pub fn matching(&self, selector: &Selector) -> Nodes {
        remembered(&self.node_index.matches, selector, || self.match_afresh(selector))
    }

    fn match_afresh(&self, selector: &Selector) -> Nodes {
        let mut matching = self.no_nodes();
        for term in &selector.terms {
            let mut nodes = self.all_nodes();
            for requirement in term {
                nodes.intersect_with(&self.meeting(requirement));
            }
            matching.union_with(&nodes);
        }
        matching
    }

    fn meeting(&self, requirement: &Requirement) -> Nodes {
        let domains = self.domains(&requirement.key);
        let mut nodes = if requirement.accepts(None) {
            self.all_nodes()
        } else {
            self.no_nodes()
        };
        let mut judge = |value: &Option<Str>, members: &[NodeId]| {
            let is_met = requirement.accepts(value.as_deref());
            for node in members {
                nodes.set(*node, is_met);
            }
        };
        // Under these two, a value that is not listed fares as a missing one does.
        if matches!(requirement.operator, Operator::In | Operator::NotIn) {
            for value in requirement.values.iter().cloned().map(Some) {
                judge(&value, domains.members(&value));
            }
        } else {
            for (value, members) in domains.iter() {
                judge(value, members);
            }
        }
        nodes
    }

    /// The nodes that the selector matches which `on` gives for them, for a volume. `None` matches.
    pub fn matching_volume<'s>(&self, on: impl Fn(NodeId) -> Option<&'s Selector>) -> Nodes {
        let views = self
            .node_index
            .volume_views
            .get_or_init(|| self.group(Self::volume_view));
        let mut matching = self.no_nodes();
        for (_, members) in views.iter() {
            let matched = on(members[0]).map_or_else(|| self.all_nodes(), |selector| self.matching(selector));
            matching.extend(members.iter().copied().filter(|node| matched.contains(*node)));
        }
        matching
    }

    pub fn cordoned(&self) -> Nodes {
        self.node_index
            .cordoned
            .get_or_init(|| self.with_taints(|taints| taints.is_cordoned))
            .clone()
    }

    /// The nodes with a taint that keeps such a pod away.
    pub fn repelling(&self, spec: &PodSpec) -> Nodes {
        let repelling = || self.with_taints(|taints| spec.repelled_by(&taints.taints).next().is_some());
        remembered(&self.node_index.repelling, &spec.tolerations, repelling)
    }

    fn with_taints(&self, is_wanted: impl Fn(&Taints) -> bool) -> Nodes {
        let groups = self.node_index.taints.get_or_init(|| self.group(Self::taints));
        let mut nodes = self.no_nodes();
        for (_, members) in groups.iter().filter(|(taints, _)| is_wanted(taints)) {
            nodes.extend(members.iter().copied());
        }
        nodes
    }

    /// What each node has left of `resource`.
    pub fn free(&self, resource: &Str) -> Rc<ByNode<Quantity>> {
        let counts = self.node_ids().map(|node| self.count_free(node, resource));
        built_once(&self.node_index.free, resource, || counts.collect())
    }

    /// How many more volumes of `driver` each node can attach.
    pub fn free_attachments(&self, driver: &Str) -> Rc<ByNode<i64>> {
        let counts = self
            .node_ids()
            .map(|node| self.count_free_attachments(node, driver));
        built_once(&self.node_index.free_attachments, driver, || counts.collect())
    }

    pub fn allocatable(&self, node: NodeId, resource: &str) -> Quantity {
        self.node(node)
            .status
            .allocatable
            .amount(resource)
            .as_counted(resource)
    }

    fn count_free(&self, node: NodeId, resource: &str) -> Quantity {
        let requests = self
            .pods_on(node)
            .iter()
            .map(|pod| self.pod(*pod).spec.request(resource));
        requests.fold(self.allocatable(node, resource), |free, request| free - request)
    }

    fn group<K: Clone + Eq + std::hash::Hash>(&self, key: fn(&Self, NodeId) -> K) -> Groups<K> {
        Groups::new(self.node_ids().map(|node| key(self, node)))
    }

    fn taints(&self, node: NodeId) -> Taints {
        let spec = &self.node(node).spec;
        Taints {
            is_cordoned: spec.unschedulable,
            taints: spec.taints.clone(),
        }
    }

    fn volume_view(&self, node: NodeId) -> VolumeView {
        VolumeView {
            migrates_ebs: self.csi_node(node).is_some_and(CsiNode::migrates_ebs),
            has_zone_keys: ZoneLabels::KEYS.map(|key| self.label(node, key).is_some()),
        }
    }

    /// Brings the counts of `node` up to date, now that `pod` has come or gone.
    pub(super) fn count_pod(&self, pod: PodId, node: NodeId, change: fn(Quantity, Quantity) -> Quantity) {
        let spec = &self.pod(pod).spec;
        for (resource, free) in self.node_index.free.borrow_mut().iter_mut() {
            let free = Rc::make_mut(free);
            free[node] = change(free[node], spec.request(resource));
        }
        if !spec.volumes.is_empty() {
            self.recount_attachments(node);
        }
    }

    fn recount(&self, node: NodeId) {
        for (resource, free) in self.node_index.free.borrow_mut().iter_mut() {
            let free = Rc::make_mut(free);
            free.resize(self.node_count(), Quantity::ZERO);
            free[node] = self.count_free(node, resource);
        }
        self.recount_attachments(node);
    }

    fn recount_attachments(&self, node: NodeId) {
        for (driver, free) in self.node_index.free_attachments.borrow_mut().iter_mut() {
            let free = Rc::make_mut(free);
            free.resize(self.node_count(), 0);
            free[node] = self.count_free_attachments(node, driver);
        }
    }

    pub(super) fn index_new_node(&mut self, node: NodeId) {
        for (key, domains) in self.node_index.domains.get_mut() {
            Rc::make_mut(domains).push(value_of(&self.nodes[node].node, key));
        }
        let taints = self.taints(node);
        let view = self.volume_view(node);
        if let Some(groups) = self.node_index.taints.get_mut() {
            groups.push(taints);
        }
        if let Some(groups) = self.node_index.volume_views.get_mut() {
            groups.push(view);
        }
        self.recount(node);
        let (count, target) = (self.nodes.len(), self.nodes[node].node.target());
        for (selector, nodes) in self.node_index.matches.get_mut() {
            nodes.grow(count);
            nodes.set(node, selector.matches(target));
        }
        self.index_taints(node);
    }

    /// Thousands of nodes may come, be tainted and go in turn, so what is known is kept up to date.
    pub(super) fn index_taints(&mut self, node: NodeId) {
        let (count, spec) = (self.nodes.len(), &self.nodes[node].node.spec);
        for (tolerations, nodes) in self.node_index.repelling.get_mut() {
            nodes.grow(count);
            nodes.set(node, spec.taints.iter().any(|taint| taint.repels(tolerations)));
        }
        if let Some(nodes) = self.node_index.cordoned.get_mut() {
            nodes.grow(count);
            nodes.set(node, spec.unschedulable);
        }
    }

    pub(super) fn index_new_taints(&mut self, node: NodeId) {
        self.node_index.taints.take();
        self.index_taints(node);
    }

    pub(super) fn unindex_deleted(&mut self, node: NodeId) {
        for nodes in self.node_index.matches.get_mut().values_mut() {
            nodes.remove(node);
        }
    }

    pub(super) fn forget_matches(&mut self) {
        self.node_index.matches.get_mut().clear();
        self.node_index.repelling.get_mut().clear();
        self.node_index.cordoned.take();
    }

    /// Its counts can stay: nothing reads past the last node, and a new one overwrites them.
    pub(super) fn unindex_last_node(&mut self) {
        self.forget_matches();
        for domains in self.node_index.domains.get_mut().values_mut() {
            Rc::make_mut(domains).pop();
        }
        if let Some(groups) = self.node_index.taints.get_mut() {
            groups.pop();
        }
        if let Some(groups) = self.node_index.volume_views.get_mut() {
            groups.pop();
        }
    }

    /// After an edit, which changes labels, taints or drivers, but neither room nor pods.
    pub(super) fn forget_node_index(&mut self) {
        let old = std::mem::take(&mut self.node_index);
        self.node_index.free = old.free;
        self.node_index.free_attachments = old.free_attachments;
    }
}
