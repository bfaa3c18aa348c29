//! A Nomad cluster, with changes laid over it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use zonewise_model::Str;
use zonewise_model::nomad::constraint::resolve;
use zonewise_model::nomad::resources::{self, Amounts, Resource};
use zonewise_model::nomad::{Address, Allocation, Attachment, Key, Node, Nomad};
use zonewise_simulator::filters::Findings;
use zonewise_simulator::state::{ByNode, NodeId, Nodes};

use crate::filter::{Filter, NodeFilter};

/// The cluster as it was read, with its nodes numbered.
pub struct Index<'c> {
    pub nomad: &'c Nomad,
    pub names: Arc<[Str]>,
    pub nodes: ByNode<&'c Node>,
    positions: HashMap<&'c str, NodeId>,
    /// By node: those that have not ended.
    allocations: ByNode<Vec<&'c Allocation>>,
    by_job: HashMap<Key, Vec<&'c Allocation>>,
    attachments: HashMap<&'c str, Vec<Attachment<'c>>>,
    usage: ByNode<Usage>,
    passing: RefCell<HashMap<NodeFilter, Nodes>>,
}

/// What a node's allocations take.
#[derive(Clone, Default)]
pub struct Usage {
    held: Amounts,
    ports: Vec<HeldPort>,
    /// By plugin and ID. The value is whether the job in question has only just mounted it.
    volumes: BTreeMap<(Str, Str), bool>,
    /// The group of each allocation of the job in question.
    pub groups: Vec<Str>,
}

#[derive(Clone)]
struct HeldPort {
    port: u16,
    /// Empty where it is not known.
    address: Str,
    holder: Str,
}

impl Usage {
    /// An allocation that has this port, at any address.
    pub fn holder_of(&self, port: u16) -> Option<&Str> {
        self.ports
            .iter()
            .find(|held| held.port == port)
            .map(|held| &held.holder)
    }

    /// The first address of the host network at which the port is free. It is empty where none is known.
    pub fn address_for(&self, port: u16, host_network: &str, node: &Node) -> Option<Str> {
        let unknown = Address::default();
        let mut addresses: Vec<&Address> = node
            .addresses(resolve(host_network, node).unwrap_or_default())
            .collect();
        if addresses.is_empty() {
            addresses.push(&unknown);
        }
        let is_free = |at: &&Address| {
            let is_there = |held: &HeldPort| {
                held.address.is_empty() || at.address.is_empty() || held.address == at.address
            };
            !node.reserves(port, at) && !self.ports.iter().any(|held| held.port == port && is_there(held))
        };
        addresses
            .into_iter()
            .find(is_free)
            .map(|free| free.address.clone())
    }

    /// How many of a plugin's volumes count when `volume` is to be mounted. Nomad counts that one too, if it was there.
    pub fn volumes_against(&self, volume: &str, plugin: &str) -> usize {
        self.volumes
            .iter()
            .filter(|((of, id), is_new)| of == plugin && !(**is_new && id == volume))
            .count()
    }

    fn add(&mut self, amounts: Amounts) {
        for (held, amount) in self.held.iter_mut().zip(amounts) {
            *held = held.saturating_add(amount);
        }
    }
}

impl<'c> Index<'c> {
    pub fn new(nomad: &'c Nomad) -> Self {
        let (names, nodes): (Vec<Str>, ByNode<&Node>) = nomad.named_nodes().into_iter().unzip();
        let mut index = Self {
            nomad,
            names: names.into(),
            positions: nodes
                .iter()
                .map(|node| node.id.as_str())
                .zip(nodes.indices())
                .collect(),
            allocations: nodes.iter().map(|_| Vec::new()).collect(),
            by_job: HashMap::default(),
            attachments: nomad.attachments(),
            usage: ByNode::new(),
            passing: RefCell::default(),
            nodes,
        };
        for allocation in nomad.allocations.values() {
            let job = (allocation.namespace().into(), allocation.job_id.clone());
            index.by_job.entry(job).or_default().push(allocation);
            if let Some(node) = index.node_of(allocation).filter(|_| !allocation.has_ended()) {
                index.allocations[node].push(allocation);
            }
        }
        index.usage = index
            .nodes
            .indices()
            .map(|node| index.usage_without(node, &BTreeSet::new()))
            .collect();
        index
    }

    pub fn node_of(&self, allocation: &Allocation) -> Option<NodeId> {
        self.positions.get(allocation.node_id.as_str()).copied()
    }

    pub fn allocations_of(&self, job: &Key) -> &[&'c Allocation] {
        self.by_job.get(job).map_or(&[], Vec::as_slice)
    }

    fn usage_without(&self, node: NodeId, stopped: &BTreeSet<Str>) -> Usage {
        let mut usage = Usage::default();
        for allocation in self.allocations[node]
            .iter()
            .filter(|allocation| !stopped.contains(&allocation.id))
        {
            usage.add(resources::held_by(allocation).unwrap_or([0, 0, 0, 0, 1]));
            for port in allocation
                .ports()
                .into_iter()
                .filter(|port| !port.ignore_collision)
            {
                usage.ports.push(HeldPort {
                    port: port.value,
                    address: port.host_ip.clone(),
                    holder: allocation.title().into(),
                });
            }
        }
        for Attachment { volume, allocation } in self
            .attachments
            .get(self.nodes[node].id.as_str())
            .into_iter()
            .flatten()
        {
            if !stopped.contains(&allocation.id) {
                usage
                    .volumes
                    .insert((volume.plugin.clone(), volume.id.clone()), false);
            }
        }
        usage
    }

    fn passing(&self, filter: &NodeFilter) -> Nodes {
        if let Some(known) = self.passing.borrow().get(filter) {
            return known.clone();
        }
        let accepts = filter.matcher();
        let mut passing = Nodes::none_of(self.nodes.len());
        passing.extend(self.nodes.indices().filter(|node| accepts(self.nodes[*node])));
        self.passing
            .borrow_mut()
            .entry(filter.clone())
            .or_insert(passing)
            .clone()
    }
}

/// It holds only what differs from the index, so it is cheap to copy.
#[derive(Clone)]
pub struct Fleet<'a> {
    pub index: &'a Index<'a>,
    /// Nodes that were changed or added.
    nodes: BTreeMap<NodeId, Node>,
    usage: HashMap<NodeId, Usage>,
    /// Allocations, by ID.
    pub stopped: BTreeSet<Str>,
    /// The volumes whose stale claims are gone.
    pub released: BTreeSet<Str>,
    /// The targets of the job's `distinct_property` constraints.
    pub properties: BTreeSet<Str>,
    /// The job's allocations, by target, value and group. `None` is all groups.
    by_property: HashMap<(Str, Str, Option<Str>), usize>,
}

impl<'a> Fleet<'a> {
    pub fn new(index: &'a Index<'a>) -> Self {
        Self {
            index,
            nodes: BTreeMap::new(),
            usage: HashMap::default(),
            stopped: BTreeSet::new(),
            released: BTreeSet::new(),
            properties: BTreeSet::new(),
            by_property: HashMap::default(),
        }
    }

    pub fn node_count(&self) -> usize {
        let last = self.nodes.keys().next_back();
        last.map_or(0, |last| last.index() + 1)
            .max(self.index.nodes.len())
    }

    pub fn all_nodes(&self) -> Nodes {
        let mut all = Nodes::none_of(self.node_count());
        all.insert_range(..);
        all
    }

    pub fn node(&self, node: NodeId) -> &Node {
        self.nodes.get(&node).unwrap_or_else(|| self.index.nodes[node])
    }

    pub fn edit_node(&mut self, node: NodeId) -> &mut Node {
        self.nodes
            .entry(node)
            .or_insert_with(|| self.index.nodes[node].clone())
    }

    pub fn add_node(&mut self, node: Node) {
        let position = NodeId::new(self.node_count());
        self.usage.insert(position, Usage::default());
        self.nodes.insert(position, node);
    }

    pub fn usage(&self, node: NodeId) -> &Usage {
        self.usage.get(&node).unwrap_or_else(|| &self.index.usage[node])
    }

    fn usage_mut(&mut self, node: NodeId) -> &mut Usage {
        self.usage
            .entry(node)
            .or_insert_with(|| self.index.usage[node].clone())
    }

    pub fn free(&self, node: NodeId, resource: Resource) -> Option<i64> {
        Some(
            resource
                .capacity(self.node(node))?
                .saturating_sub(self.usage(node).held[resource as usize]),
        )
    }

    /// The allocations that were there, and still are.
    pub fn residents(&self, node: NodeId) -> impl Iterator<Item = &'a Allocation> {
        let all = self.index.allocations.get(node).into_iter().flatten().copied();
        all.filter(|allocation| !self.stopped.contains(&allocation.id))
    }

    /// Only before any allocation is counted or placed.
    pub fn stop(&mut self, allocation: &Allocation) {
        self.stopped.insert(allocation.id.clone());
        if let Some(node) = self.index.node_of(allocation) {
            self.usage
                .insert(node, self.index.usage_without(node, &self.stopped));
        }
    }

    /// Counts an allocation of the job in question towards its `distinct_` constraints.
    pub fn count(&mut self, group: &Str, node: NodeId) {
        self.usage_mut(node).groups.push(group.clone());
        let values = self
            .properties
            .iter()
            .filter_map(|target| Some((target.clone(), resolve(target, self.node(node))?.into())));
        for (target, value) in values.collect::<Vec<(Str, Str)>>() {
            for scope in [None, Some(group.clone())] {
                *self
                    .by_property
                    .entry((target.clone(), value.clone(), scope))
                    .or_default() += 1;
            }
        }
    }

    pub fn allocations_with(&self, target: &Str, value: &str, group: &Option<Str>) -> usize {
        self.by_property
            .get(&(target.clone(), value.into(), group.clone()))
            .copied()
            .unwrap_or(0)
    }

    /// Places a new allocation, which takes what its `filters` ask for.
    pub fn place(&mut self, group: &Str, filters: &[Filter], node: NodeId) {
        self.count(group, node);
        for filter in filters {
            match filter {
                Filter::Resource(resource, amount) => {
                    self.usage_mut(node)
                        .add(Resource::ALL.map(|each| if each == *resource { *amount } else { 0 }));
                }
                Filter::StaticPort { port, host_network } => {
                    let address = self.usage(node).address_for(*port, host_network, self.node(node));
                    let held = HeldPort {
                        port: *port,
                        address: address.unwrap_or_default(),
                        holder: format!("its group {group}").into(),
                    };
                    self.usage_mut(node).ports.push(held);
                }
                Filter::MaxVolumes { volume, plugin } => {
                    self.usage_mut(node)
                        .volumes
                        .entry((plugin.clone(), volume.clone()))
                        .or_insert(true);
                }
                _ => {}
            }
        }
    }

    fn passing(&self, filter: &NodeFilter) -> Nodes {
        let mut passing = self.index.passing(filter);
        if !self.nodes.is_empty() {
            passing.grow(self.node_count());
            let accepts = filter.matcher();
            for (position, node) in &self.nodes {
                passing.set(*position, accepts(node));
            }
        }
        passing
    }

    /// The nodes that pass those of `filters` that depend on the node alone.
    pub fn suitable<'f>(&self, filters: impl IntoIterator<Item = &'f Filter>) -> Nodes {
        let mut nodes = self.all_nodes();
        for filter in filters {
            if let Filter::Node(filter) = filter {
                nodes.intersect_with(&self.passing(filter));
            }
        }
        nodes
    }

    /// Judges what changes as allocations are placed. [`Self::suitable`] judges the rest.
    pub fn accepts(&self, filter: &Filter, index: NodeId) -> bool {
        let (node, usage) = (self.node(index), self.usage(index));
        match filter {
            Filter::Volume { .. } => false,
            Filter::Node(_) => true,
            _ if !node.is_described => true,
            Filter::MaxVolumes { volume, plugin } => !node
                .plugins
                .get(plugin)
                .is_some_and(|limit| limit.is_full_with(usage.volumes_against(volume, plugin))),
            Filter::DistinctHosts { group } => !usage
                .groups
                .iter()
                .any(|own| group.as_ref().is_none_or(|group| group == own)),
            Filter::DistinctProperty { target, most, group } => {
                resolve(target, node).is_some_and(|value| self.allocations_with(target, value, group) < *most)
            }
            Filter::StaticPort { port, host_network } => {
                usage.address_for(*port, host_network, node).is_some()
            }
            Filter::Resource(resource, amount) => {
                self.free(index, *resource).is_none_or(|free| free >= *amount)
            }
        }
    }

    pub fn findings(&self, filters: Vec<Filter>) -> Findings<Filter> {
        let passing = |filter: &Filter| {
            let mut nodes = self.suitable([filter]);
            nodes.retain(|node| self.accepts(filter, node));
            nodes
        };
        Findings::of(filters.iter().map(passing).collect(), filters, self.all_nodes())
    }
}
