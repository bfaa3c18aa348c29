//! What other pods leave free: resources and host ports.

use std::collections::{BTreeMap, BTreeSet};

use zonewise_model::{Quantity, Rejection, Str, Version, text};

use super::{Basis, Claims, Constraint, Need, Rule};
use crate::candidate::Candidate;
use crate::state::{NodeId, Nodes, PodId, State};
use crate::words;

pub struct Resource {
    pub name: Str,
    pub request: Quantity,
    /// What the scheduler keeps for nominated pods.
    promised: BTreeMap<NodeId, Quantity>,
    /// The scheduler then leaves a node that lists none of it to dynamic resource allocation, which is not modelled.
    pub has_device_class: bool,
}

const DEVICE_CLASSES_SINCE: Version = Version(1, 36);

impl Resource {
    pub fn free_on(&self, state: &State<'_>, node: NodeId) -> Quantity {
        state.free(&self.name)[node] - self.promised.get(&node).copied().unwrap_or_default()
    }

    pub fn is_too_small(&self, state: &State<'_>, node: NodeId) -> bool {
        state.allocatable(node, &self.name) < self.request
    }

    fn noun(&self) -> &str {
        if self.name == "cpu" { "CPU" } else { &self.name }
    }
}

impl Constraint for Resource {
    fn all(state: &State<'_>, candidate: &Candidate, _: &Claims<'_>) -> Vec<Self> {
        let spec = candidate.spec();
        let nominated = state.nominated(spec.priority, candidate.id);
        let names: BTreeSet<Str> = spec.resource_names().cloned().chain(["pods".into()]).collect();
        let filter = |name: Str| {
            let request = Some(spec.request(&name)).filter(|request| *request > Quantity::ZERO)?;
            let mut promised = BTreeMap::<NodeId, Quantity>::new();
            for (pod, node) in &nominated {
                let sum = promised.entry(*node).or_default();
                *sum = *sum + state.pod(*pod).spec.request(&name);
            }
            let mut classes = state.cluster.device_classes.iter();
            let has_device_class =
                state.version >= DEVICE_CLASSES_SINCE && classes.any(|class| class.serves(&name));
            Some(Resource {
                name,
                request,
                promised,
                has_device_class,
            })
        };
        names.into_iter().filter_map(filter).collect()
    }

    fn rule(&self) -> Rule {
        Rule::Resources
    }

    fn basis(&self) -> Basis {
        Basis::Room
    }

    fn retain(&self, state: &State<'_>, nodes: &mut Nodes) {
        let free = state.free(&self.name);
        // Of a node whose pods were not all read, only the size is known.
        nodes.retain(|node| {
            free[node] >= self.request
                || (state.partly_read.contains(node) && !self.is_too_small(state, node))
                || (self.has_device_class && state.allocatable(node, &self.name) == Quantity::ZERO)
        });
        for node in self.promised.keys() {
            if self.free_on(state, *node) < self.request && !state.partly_read.contains(*node) {
                nodes.remove(*node);
            }
        }
    }

    fn title(&self) -> String {
        self.name.to_string()
    }

    fn demand(&self, _: &State<'_>) -> String {
        let free = if self.name == "pods" { "" } else { " free" };
        format!("it needs {}{free}", words::amount(&self.name, self.request))
    }

    fn fault(&self, state: &State<'_>, nodes: &Nodes) -> String {
        let request = words::amount(&self.name, self.request);
        if self.name == "pods" {
            "runs as many pods as it may".into()
        } else if nodes
            .ones()
            .all(|node| state.allocatable(node, &self.name) == Quantity::ZERO)
        {
            format!("has no {} at all", self.noun())
        } else if nodes.ones().all(|node| self.is_too_small(state, node)) {
            let largest = nodes
                .ones()
                .map(|node| state.allocatable(node, &self.name))
                .max()
                .unwrap_or_default();
            format!(
                "is too small for {request} (the largest has {})",
                words::number(&self.name, largest.readable())
            )
        } else {
            format!(
                "is short of {} (the pod needs {})",
                self.noun(),
                words::number(&self.name, self.request)
            )
        }
    }

    fn fault_in_detail(&self, state: &State<'_>, node: NodeId) -> String {
        let name = &self.name;
        let allocatable = state.allocatable(node, name);
        let needs = words::number(name, self.request);
        if allocatable == Quantity::ZERO {
            return self.fault(state, &state.only(node));
        } else if name == "pods" {
            return format!("already runs its most of {allocatable} pods");
        } else if self.is_too_small(state, node) {
            return format!(
                "has {} in all, and the pod needs {needs}",
                words::amount(name, allocatable.readable())
            );
        }
        let mut largest = self.holders(state, node);
        largest.sort_by_key(|pod| std::cmp::Reverse(state.pod(*pod).spec.request(name)));
        let shortfall = self.request - self.free_on(state, node);
        let is_one_enough = largest
            .first()
            .is_some_and(|pod| state.pod(*pod).spec.request(name) >= shortfall);
        let share = |pod: &PodId| {
            format!(
                "{} holds {}",
                words::pod_names(state, [*pod], 1),
                words::number(name, state.pod(*pod).spec.request(name))
            )
        };
        let mut shares: Vec<String> = largest
            .iter()
            .take(if is_one_enough { 1 } else { 2 })
            .map(share)
            .collect();
        shares.extend(
            self.promised
                .get(&node)
                .map(|kept| format!("{} is kept for nominated pods", words::number(name, *kept))),
        );
        let free = words::amount(name, self.free_on(state, node).max(Quantity::ZERO).readable());
        format!(
            "has {free} free, and the pod needs {needs} ({})",
            text::list(shares, 3)
        )
    }

    fn rejections(&self, state: &State<'_>, nodes: &Nodes) -> Vec<Rejection> {
        let name = &self.name;
        let need = match name.as_str() {
            "pods" => "the pod needs 1 of the node's pods".to_owned(),
            _ => format!("the pod requests {} of {name}", self.request),
        };
        let miss = |node| {
            let free = self.free_on(state, node).max(Quantity::ZERO).readable();
            (free, state.node(node).status.allocatable.get(name).copied())
        };
        self.rule().rejects(state, nodes, miss, |(free, allocatable)| {
            let found = match allocatable {
                Some(allocatable) => format!("{free} free of {}", allocatable.readable()),
                None => format!("no allocatable {name}"),
            };
            (need.clone(), found)
        })
    }

    /// The smallest pod that frees enough comes first, and after those that do, the largest.
    fn holders(&self, state: &State<'_>, node: NodeId) -> Vec<PodId> {
        let shortfall = self.request - self.free_on(state, node);
        let held = |pod: &PodId| state.pod(*pod).spec.request(&self.name);
        let mut holders: Vec<PodId> = state
            .pods_on(node)
            .iter()
            .copied()
            .filter(|pod| held(pod) > Quantity::ZERO)
            .collect();
        holders.sort_by_cached_key(|pod| match held(pod) {
            held if held >= shortfall => (false, held),
            held => (true, Quantity::ZERO - held),
        });
        holders
    }

    fn new_node_needs(&self, _: &State<'_>) -> Need {
        Need::Room(self.name.clone(), self.request)
    }
}

pub struct HostPort {
    title: String,
    holders: BTreeMap<NodeId, PodId>,
}

impl Constraint for HostPort {
    fn all(state: &State<'_>, candidate: &Candidate, _: &Claims<'_>) -> Vec<Self> {
        let mut filters = Vec::new();
        for port in candidate.spec().host_ports() {
            let users = state.users_of_port(port.host_port);
            let mut holders = BTreeMap::new();
            for (pod, node) in state
                .placed(&users)
                .chain(state.nominated(candidate.spec().priority, candidate.id))
            {
                if state
                    .pod(pod)
                    .spec
                    .host_ports()
                    .any(|held| held.clashes_with(port))
                {
                    holders.entry(node).or_insert(pod);
                }
            }
            filters.push(HostPort {
                title: format!("port {}/{}", port.host_port, port.protocol()),
                holders,
            });
        }
        filters
    }

    fn rule(&self) -> Rule {
        Rule::HostPort
    }

    fn basis(&self) -> Basis {
        Basis::Room
    }

    fn retain(&self, _: &State<'_>, nodes: &mut Nodes) {
        for node in self.holders.keys() {
            nodes.remove(*node);
        }
    }

    fn title(&self) -> String {
        self.title.clone()
    }

    fn demand(&self, _: &State<'_>) -> String {
        format!("it needs the host {}", self.title)
    }

    fn fault(&self, state: &State<'_>, nodes: &Nodes) -> String {
        let holders = nodes.ones().filter_map(|node| self.holders.get(&node).copied());
        format!(
            "has its host {} taken (by {})",
            self.title,
            words::pod_names(state, holders, 2)
        )
    }

    fn rejections(&self, state: &State<'_>, nodes: &Nodes) -> Vec<Rejection> {
        let need = format!("the pod needs host {}", self.title);
        let words = |pod: &PodId| {
            (
                need.clone(),
                format!("it taken by {}", state.pod(*pod).metadata.path()),
            )
        };
        self.rule()
            .rejects(state, nodes, |node| self.holders[&node], words)
    }

    fn holders(&self, _: &State<'_>, node: NodeId) -> Vec<PodId> {
        self.holders.get(&node).copied().into_iter().collect()
    }

    fn new_node_needs(&self, _: &State<'_>) -> Need {
        Need::Nothing
    }
}
