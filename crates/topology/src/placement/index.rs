//! The cluster, arranged for the questions that filters ask. Most of it is built on first use.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::new_nodes::ZoneFacts;
use crate::hints::Hints;
use crate::labelling::Survey;
use crate::matcher::{Operator, Selector};
use crate::model::{Cluster, CsiNode, Kind, Labels, Pod, PodAffinityTerm, Port, Quantity};
use crate::{NodeSet, Str};

/// A pod that holds a place on a node.
#[derive(Clone, Copy)]
pub(super) struct Placed<'a> {
    pub pod: &'a Pod,
    pub node: usize,
}

/// Pods of one namespace with equal labels: a selector takes all of them or none.
pub(super) struct Peers<'a> {
    pub namespace: &'a Str,
    labels: &'a Labels,
    pub pods: Vec<Placed<'a>>,
}

/// Pods that carry one required anti-affinity term.
pub(super) struct Repellers<'a> {
    pub namespace: &'a Str,
    pub term: &'a PodAffinityTerm,
    pub selector: Selector,
    pub pods: Vec<Placed<'a>>,
}

type PeersByValue<'a> = HashMap<&'a str, Vec<usize>>;

pub(super) struct Index<'a> {
    pub cluster: &'a Cluster,
    pub names: Arc<[Str]>,
    pub csi_nodes: Vec<Option<&'a CsiNode>>,
    pub zones: ZoneFacts<'a>,
    pub hints: Hints<'a>,
    /// The nodes whose every pod is known.
    pub fully_read: NodeSet,
    pub placed: Vec<Placed<'a>>,
    /// How many pods are bound to nodes that the cluster does not have.
    pub strays: usize,
    /// Waiting pods, each with the node that preemption is clearing for it.
    pub nominated: Vec<Placed<'a>>,
    peers: OnceCell<Vec<Peers<'a>>>,
    peers_by_key: RefCell<HashMap<Str, PeersByValue<'a>>>,
    repellers: OnceCell<Vec<Repellers<'a>>>,
    ports: OnceCell<HashMap<u16, Vec<(&'a Port, Placed<'a>)>>>,
    free: RefCell<HashMap<Str, Rc<[Quantity]>>>,
}

impl<'a> Index<'a> {
    pub fn new(cluster: &'a Cluster, survey: &'a Survey<'a>) -> Self {
        let names: Arc<[Str]> = cluster.nodes.iter().map(|node| node.name().clone()).collect();
        let positions: HashMap<&Str, usize> = names.iter().zip(0..).collect();
        let place = |pod: &'a Pod, node: &Str| Some(Placed { pod, node: *positions.get(node)? });
        let unfinished = || cluster.pods.iter().filter(|pod| !pod.finished);
        Self {
            placed: unfinished().filter_map(|pod| place(pod, &pod.node)).collect(),
            nominated: unfinished()
                .filter(|pod| !pod.is_bound())
                .filter_map(|pod| place(pod, &pod.nominated_node))
                .collect(),
            strays: unfinished().filter(|pod| pod.is_bound() && !positions.contains_key(&pod.node)).count(),
            csi_nodes: names.iter().map(|name| cluster.csi_node(name)).collect(),
            zones: ZoneFacts::new(survey),
            hints: Hints::new(&cluster.nodes, &survey.table),
            fully_read: NodeSet::new(&names, 0..names.len()),
            names: names.clone(),
            cluster,
            peers: OnceCell::new(),
            peers_by_key: RefCell::default(),
            repellers: OnceCell::new(),
            ports: OnceCell::new(),
            free: RefCell::default(),
        }
    }

    /// The value of a node's label, empty or not.
    pub fn label(&self, node: usize, key: &str) -> Option<&'a str> {
        self.cluster.nodes[node].metadata.labels.get(key).map(Str::as_str)
    }

    fn peers(&self) -> &[Peers<'a>] {
        self.peers.get_or_init(|| {
            let (mut all, mut positions) = (Vec::<Peers<'a>>::new(), HashMap::default());
            for placed in &self.placed {
                let (namespace, labels) = (&placed.pod.metadata.namespace, &placed.pod.metadata.labels);
                let position = *positions.entry((namespace, labels)).or_insert_with(|| {
                    all.push(Peers { namespace, labels, pods: Vec::new() });
                    all.len() - 1
                });
                all[position].pods.push(*placed);
            }
            all
        })
    }

    /// The placed pods, of any namespace, that `selector` matches.
    pub fn matching(&self, selector: &Selector) -> Vec<&Peers<'a>> {
        let peers = self.peers();
        let narrowing = match &selector.terms[..] {
            [] => return Vec::new(),
            [term] => term.iter().find(|requirement| requirement.operator == Operator::In),
            _ => None,
        };
        let Some(narrowing) = narrowing else {
            return peers.iter().filter(|peers| selector.matches_labels(peers.labels)).collect();
        };
        let mut by_key = self.peers_by_key.borrow_mut();
        let by_value = by_key.entry(narrowing.key.clone()).or_insert_with(|| {
            let mut by_value = PeersByValue::default();
            let values = peers
                .iter()
                .enumerate()
                .filter_map(|(position, peers)| Some((position, peers.labels.get(&narrowing.key)?)));
            values.for_each(|(position, value)| by_value.entry(value).or_default().push(position));
            by_value
        });
        let mut positions: Vec<usize> = narrowing
            .values
            .iter()
            .filter_map(|value| by_value.get(value.as_str()))
            .flatten()
            .copied()
            .collect();
        positions.sort_unstable();
        positions.dedup();
        positions
            .into_iter()
            .map(|position| &peers[position])
            .filter(|peers| selector.matches_labels(peers.labels))
            .collect()
    }

    pub fn repellers(&self) -> &[Repellers<'a>] {
        self.repellers.get_or_init(|| {
            let (mut all, mut positions) = (Vec::<Repellers<'a>>::new(), HashMap::default());
            for placed in &self.placed {
                let (namespace, labels) = (&placed.pod.metadata.namespace, &placed.pod.metadata.labels);
                for term in
                    placed.pod.spec.affinity.iter().flat_map(|affinity| &affinity.pod_anti_affinity.required)
                {
                    let reads_own_labels =
                        !term.match_label_keys.is_empty() || !term.mismatch_label_keys.is_empty();
                    let position = *positions
                        .entry((namespace, term, reads_own_labels.then_some(labels)))
                        .or_insert_with(|| {
                            all.push(Repellers {
                                namespace,
                                term,
                                selector: term.selector(labels),
                                pods: Vec::new(),
                            });
                            all.len() - 1
                        });
                    all[position].pods.push(*placed);
                }
            }
            all
        })
    }

    /// Whether `term`, in a pod of the namespace `home`, looks at pods in `namespace`.
    pub fn term_covers(&self, term: &PodAffinityTerm, home: &str, namespace: &Str) -> bool {
        match &term.namespace_selector {
            _ if term.namespaces.contains(namespace) => true,
            None => term.namespaces.is_empty() && home == namespace,
            Some(selector) => {
                let known =
                    self.cluster.named(Kind::Namespace, namespace).map(|known| known.metadata.labels.clone());
                selector.selector().matches_labels(
                    &known.unwrap_or_default().with([("kubernetes.io/metadata.name", namespace.clone())]),
                )
            }
        }
    }

    /// Who holds a host port with this number.
    pub fn holders_of(&self, port: u16) -> &[(&'a Port, Placed<'a>)] {
        let by_number = self.ports.get_or_init(|| {
            let mut by_number: HashMap<u16, Vec<_>> = HashMap::default();
            for placed in &self.placed {
                placed
                    .pod
                    .spec
                    .host_ports()
                    .for_each(|port| by_number.entry(port.host_port).or_default().push((port, *placed)));
            }
            by_number
        });
        by_number.get(&port).map_or(&[], Vec::as_slice)
    }

    /// What each node has left of `resource`.
    pub fn free(&self, resource: &Str) -> Rc<[Quantity]> {
        let measure = || {
            let allocatable = |node: &crate::model::Node| {
                node.status.allocatable.get(resource).copied().unwrap_or_default()
            };
            let counted = |amount: Quantity| amount.as_counted(resource);
            let mut free: Vec<Quantity> = self.cluster.nodes.iter().map(allocatable).map(counted).collect();
            self.placed
                .iter()
                .for_each(|placed| free[placed.node] = free[placed.node] - placed.pod.spec.request(resource));
            free.into()
        };
        self.free.borrow_mut().entry(resource.clone()).or_insert_with(measure).clone()
    }
}
