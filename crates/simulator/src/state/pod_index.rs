//! The pods, arranged for the questions that filters ask. Each part is built on first use.
//!
//! It lists pods wherever they are, those that have gone included, so it only grows. [`State::place`]
//! says where each is now.

use std::cell::{Cell, RefCell, RefMut};
use std::hash::Hash;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use zonewise_model::matcher::{Operator, Requirement, Selector};
use zonewise_model::{Kind, LabelSelector, Labels, Owner, Pod, PodAffinityTerm, Str};

use super::{NodeId, Place, PodId, State};

/// The namespaces that a rule looks at.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Namespaces {
    listed: Vec<Str>,
    selected: Selector,
}

impl Namespaces {
    pub fn only(namespace: &Str) -> Self {
        Self {
            listed: vec![namespace.clone()],
            selected: Selector::nothing(),
        }
    }

    pub fn matching(selected: Selector) -> Self {
        Self {
            listed: Vec::new(),
            selected,
        }
    }

    /// Those of `term`, in a pod of the namespace `home`.
    pub fn of(term: &PodAffinityTerm, home: &Str) -> Self {
        match &term.namespace_selector {
            None if term.namespaces.is_empty() => Self::only(home),
            selector => Self {
                listed: term.namespaces.clone(),
                selected: selector
                    .as_ref()
                    .map_or_else(Selector::nothing, LabelSelector::selector),
            },
        }
    }
}

/// A required anti-affinity term, as it reads in the pods that carry it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Repeller {
    pub topology_key: Str,
    pub selector: Selector,
    pub namespaces: Namespaces,
}

struct PodsBy<K> {
    /// How many pods it has looked at.
    seen: usize,
    pods: HashMap<K, Vec<PodId>>,
}

impl<K> Default for PodsBy<K> {
    fn default() -> Self {
        Self {
            seen: 0,
            pods: HashMap::default(),
        }
    }
}

impl<K: Eq + Hash> PodsBy<K> {
    fn update<'s, I: IntoIterator<Item = K>>(
        &mut self,
        state: &'s State<'_>,
        keys: impl Fn(&'s Pod) -> I,
    ) -> &Self {
        for id in state.ids_from(&mut self.seen) {
            for key in keys(state.pod(id)) {
                self.pods.entry(key).or_default().push(id);
            }
        }
        self
    }

    fn get(&self, key: &K) -> &[PodId] {
        self.pods.get(key).map_or(&[], Vec::as_slice)
    }
}

struct Selection {
    seen: usize,
    pods: Rc<Vec<PodId>>,
}

#[derive(Default)]
struct Repellers {
    seen: usize,
    carriers: HashMap<Rc<Repeller>, Vec<PodId>>,
    /// By a label that a pod must have to be repelled. `None` has those that need none.
    by_label: HashMap<Option<(Str, Str)>, Vec<Rc<Repeller>>>,
    keys: HashSet<Str>,
}

#[derive(Default)]
pub struct PodIndex {
    by_label: RefCell<HashMap<Str, PodsBy<Str>>>,
    by_namespace: RefCell<PodsBy<Str>>,
    by_owner: RefCell<PodsBy<Owner>>,
    by_port: RefCell<PodsBy<u16>>,
    by_claim: RefCell<PodsBy<(Str, Str)>>,
    selections: RefCell<HashMap<(Selector, Namespaces), Selection>>,
    repellers: RefCell<Repellers>,
    /// How many pods it has looked at, and the lowest priority among them.
    lowest_priority: Cell<(usize, Option<i64>)>,
}

/// The requirements that list the only values which a selector takes under their key.
fn narrowing(selector: &Selector) -> impl Iterator<Item = &Requirement> {
    let term = if let [term] = &selector.terms[..] {
        &term[..]
    } else {
        &[]
    };
    term.iter()
        .filter(|requirement| requirement.operator == Operator::In)
}

impl State<'_> {
    /// The pods that an index has yet to look at.
    fn ids_from(&self, seen: &mut usize) -> impl Iterator<Item = PodId> + use<> {
        (std::mem::replace(seen, self.places.len())..self.places.len()).map(PodId::new)
    }

    /// Those of `pods` that are on a node, each with that node.
    pub fn placed<'s>(&'s self, pods: &'s [PodId]) -> impl Iterator<Item = (PodId, NodeId)> + 's {
        pods.iter().filter_map(|pod| Some((*pod, self.node_of(*pod)?)))
    }

    pub fn covers(&self, namespaces: &Namespaces, namespace: &Str) -> bool {
        let is_selected = || {
            let known = self.cluster.named(Kind::Namespace, namespace);
            let labels = known
                .map(|known| known.metadata.labels.clone())
                .unwrap_or_default();
            namespaces
                .selected
                .matches_labels(&labels.with([("kubernetes.io/metadata.name", namespace.clone())]))
        };
        namespaces.listed.contains(namespace)
            || namespaces.selected.is_anything()
            || (!namespaces.selected.terms.is_empty() && is_selected())
    }

    pub fn selected(&self, selector: &Selector, namespaces: &Namespaces) -> Rc<Vec<PodId>> {
        let is_selected = |id: &PodId| {
            let metadata = &self.pod(*id).metadata;
            self.covers(namespaces, &metadata.namespace) && selector.matches_labels(&metadata.labels)
        };
        let mut selections = self.pod_index.selections.borrow_mut();
        let key = (selector.clone(), namespaces.clone());
        // Looking the pods up again is quicker than going through many new ones.
        if selections
            .get(&key)
            .is_some_and(|known| self.places.len() - known.seen > known.pods.len() + 256)
        {
            selections.remove(&key);
        }
        let selection =
            selections
                .entry(key)
                .or_insert_with(|| match self.possible_matches(selector, namespaces) {
                    Some(pods) => Selection {
                        seen: self.places.len(),
                        pods: Rc::new(pods.into_iter().filter(is_selected).collect()),
                    },
                    None => Selection {
                        seen: 0,
                        pods: Rc::default(),
                    },
                });
        for id in self.ids_from(&mut selection.seen).filter(is_selected) {
            Rc::make_mut(&mut selection.pods).push(id);
        }
        selection.pods.clone()
    }

    /// The shortest list that an index has of the pods which may match. `None` where any may.
    fn possible_matches(&self, selector: &Selector, namespaces: &Namespaces) -> Option<Vec<PodId>> {
        let mut by_label = self.pod_index.by_label.borrow_mut();
        for Requirement { key, .. } in narrowing(selector) {
            by_label
                .entry(key.clone())
                .or_default()
                .update(self, |pod| pod.metadata.labels.get(key).cloned());
        }
        let mut by_namespace = self.pod_index.by_namespace.borrow_mut();
        let by_namespace = by_namespace.update(self, |pod| [pod.metadata.namespace.clone()]);
        let labelled = narrowing(selector).map(|wanted| (&by_label[&wanted.key], &wanted.values));
        let in_namespaces = namespaces
            .selected
            .terms
            .is_empty()
            .then_some((by_namespace, &namespaces.listed));
        let (index, values) = labelled
            .chain(in_namespaces)
            .min_by_key(|(index, values)| values.iter().map(|value| index.get(value).len()).sum::<usize>())?;
        let pods = values.iter().flat_map(|value| index.get(value)).copied();
        Some(pods.sorted_unstable().dedup().collect())
    }

    pub fn lowest_priority(&self) -> i64 {
        let (mut seen, lowest) = self.pod_index.lowest_priority.get();
        let lowest = self
            .ids_from(&mut seen)
            .map(|pod| self.pod(pod).spec.priority)
            .chain(lowest)
            .min();
        self.pod_index.lowest_priority.set((seen, lowest));
        lowest.unwrap_or(0)
    }

    pub fn pods_in(&self, namespace: &Str) -> Rc<Vec<PodId>> {
        self.selected(&Selector::anything(), &Namespaces::only(namespace))
    }

    /// Every pod that `owner` has had.
    fn ever_owned_by(&self, owner: &Owner) -> Vec<PodId> {
        let owners = |pod: &Pod| {
            let direct = Owner::controller_of(&pod.metadata);
            let top = Owner::of(self.cluster, pod).filter(|top| Some(top) != direct.as_ref());
            direct.into_iter().chain(top)
        };
        let mut by_owner = self.pod_index.by_owner.borrow_mut();
        by_owner.update(self, owners).get(owner).to_vec()
    }

    /// Its pods that have not finished.
    pub fn pods_of(&self, owner: &Owner) -> Vec<PodId> {
        let mut pods = self.ever_owned_by(owner);
        pods.retain(|pod| self.place(*pod) != Place::Gone);
        pods
    }

    /// The pods that it has in the real cluster, whatever has become of them here.
    pub fn real_pods_of(&self, owner: &Owner) -> impl Iterator<Item = PodId> + use<'_> {
        let pods = self.ever_owned_by(owner).into_iter();
        pods.filter(|pod| self.is_real(*pod) && !self.pod(*pod).finished)
    }

    /// The pods that ask for a host port with this number.
    pub fn users_of_port(&self, port: u16) -> Vec<PodId> {
        let mut by_port = self.pod_index.by_port.borrow_mut();
        by_port
            .update(self, |pod| pod.spec.host_ports().map(|port| port.host_port))
            .get(&port)
            .to_vec()
    }

    pub fn users_of_claim(&self, namespace: &Str, claim: &Str) -> Vec<PodId> {
        let mut by_claim = self.pod_index.by_claim.borrow_mut();
        by_claim.update(self, |pod| {
            pod.claim_names()
                .map(|claim| (pod.metadata.namespace.clone(), claim))
        });
        by_claim.get(&(namespace.clone(), claim.clone())).to_vec()
    }

    fn repellers(&self) -> RefMut<'_, Repellers> {
        let mut repellers = self.pod_index.repellers.borrow_mut();
        for id in self.ids_from(&mut repellers.seen) {
            repellers.add(id, self.pod(id));
        }
        repellers
    }

    /// Whether some pod's anti-affinity reads this label of others.
    pub fn repels_by(&self, key: &str) -> bool {
        self.repellers().keys.contains(key)
    }

    /// The anti-affinity terms that match a pod with these `labels`, each with the pods that carry it.
    pub fn repellers_of(&self, namespace: &Str, labels: &Labels) -> Vec<(Rc<Repeller>, Vec<PodId>)> {
        let repellers = self.repellers();
        let pairs = labels
            .iter()
            .map(|(key, value)| Some((key.clone(), value.clone())));
        let possible = pairs
            .chain([None])
            .filter_map(|label| repellers.by_label.get(&label))
            .flatten();
        possible
            .filter(|term| term.selector.matches_labels(labels) && self.covers(&term.namespaces, namespace))
            .map(|term| (term.clone(), repellers.carriers[term].clone()))
            .collect()
    }
}

impl Repellers {
    fn add(&mut self, id: PodId, pod: &Pod) {
        for term in pod.spec.required_anti_affinity() {
            let repeller = Rc::new(Repeller {
                topology_key: term.topology_key.clone(),
                selector: term.selector(&pod.metadata.labels),
                namespaces: Namespaces::of(term, &pod.metadata.namespace),
            });
            let carriers = self.carriers.entry(repeller.clone()).or_default();
            carriers.push(id);
            if carriers.len() > 1 {
                continue;
            }
            self.keys
                .extend(repeller.selector.requirements().map(|wanted| wanted.key.clone()));
            let labels = match narrowing(&repeller.selector).next() {
                Some(wanted) => wanted
                    .values
                    .iter()
                    .map(|value| Some((wanted.key.clone(), value.clone())))
                    .collect(),
                None => vec![None],
            };
            for label in labels {
                self.by_label.entry(label).or_default().push(repeller.clone());
            }
        }
    }
}
