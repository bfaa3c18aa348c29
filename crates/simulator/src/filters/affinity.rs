//! Required pod affinity and anti-affinity: the pod's own, and that of pods already placed.

use std::collections::{BTreeMap, BTreeSet};

use zonewise_model::keys::HOSTNAME;
use zonewise_model::matcher::{Operator, Requirement, Selector};

use zonewise_model::{PodAffinityTerm, Rejection, Str, text};

use super::{Basis, Claims, Constraint, Need, Rule};
use crate::candidate::Candidate;
use crate::state::{Namespaces, NodeId, Nodes, PodId, State};
use crate::words;

/// Some pods, and the domains of one key that they are in.
struct Occupied {
    key: Str,
    pods: Vec<(PodId, NodeId)>,
}

impl Occupied {
    fn new(state: &State<'_>, key: &Str, pods: &[PodId]) -> Self {
        let domains = state.domains(key);
        let has_domain = |(_, node): &(PodId, NodeId)| domains.key(domains.position_of(*node)).is_some();
        Self {
            key: key.clone(),
            pods: state.placed(pods).filter(has_domain).collect(),
        }
    }

    /// Every node of those domains.
    fn nodes(&self, state: &State<'_>) -> Nodes {
        let domains = state.domains(&self.key);
        let mut nodes = state.no_nodes();
        for (_, node) in &self.pods {
            if !nodes.contains(*node) {
                nodes.extend(domains.members_at(domains.position_of(*node)).iter().copied());
            }
        }
        nodes
    }

    fn values<'s>(&self, state: &'s State<'_>) -> BTreeSet<&'s Str> {
        self.pods
            .iter()
            .filter_map(|(_, node)| state.label(*node, &self.key))
            .collect()
    }

    /// The pods that share a domain with one of `nodes`.
    fn beside(&self, state: &State<'_>, nodes: &Nodes) -> Vec<PodId> {
        let domains = state.domains(&self.key);
        let wanted: BTreeSet<usize> = nodes.ones().map(|node| domains.position_of(node)).collect();
        let beside = self
            .pods
            .iter()
            .filter(|(_, node)| wanted.contains(&domains.position_of(*node)));
        beside.map(|(pod, _)| *pod).collect()
    }

    fn noun(&self) -> &str {
        words::domain_noun(&self.key)
    }

    fn requirement(&self, state: &State<'_>, operator: Operator) -> Selector {
        Selector::all_of([Requirement::new(
            self.key.clone(),
            operator,
            self.values(state).into_iter().cloned(),
        )])
    }
}

/// Anti-affinity.
pub struct Repulsion {
    /// The position and the selector of the pod's own term. `None` where other pods carry the rule.
    pub own_term: Option<(usize, Selector)>,
    occupied: Occupied,
}

impl Repulsion {
    pub fn topology_key(&self) -> &Str {
        &self.occupied.key
    }
}

impl Constraint for Repulsion {
    fn all(state: &State<'_>, candidate: &Candidate, _: &Claims<'_>) -> Vec<Self> {
        let labels = &candidate.pod.metadata.labels;
        let mut filters = Vec::new();

        for (position, term) in candidate.spec().required_anti_affinity().iter().enumerate() {
            let selector = term.selector(labels);
            let pods = state.selected(&selector, &Namespaces::of(term, candidate.namespace()));
            let occupied = Occupied::new(state, &term.topology_key, &pods);
            filters.push(Repulsion {
                own_term: Some((position, selector)),
                occupied,
            });
        }
        let mut by_key = BTreeMap::<Str, Vec<PodId>>::new();
        for (term, carriers) in state.repellers_of(candidate.namespace(), labels) {
            by_key
                .entry(term.topology_key.clone())
                .or_default()
                .extend(carriers);
        }
        for (key, mut carriers) in by_key {
            carriers.sort_unstable();
            carriers.dedup();
            filters.push(Repulsion {
                own_term: None,
                occupied: Occupied::new(state, &key, &carriers),
            });
        }
        filters
    }

    fn rule(&self) -> Rule {
        if self.own_term.is_some() {
            Rule::PodAntiAffinity
        } else {
            Rule::ExistingAntiAffinity
        }
    }

    fn basis(&self) -> Basis {
        Basis::OtherPods
    }

    fn retain(&self, state: &State<'_>, nodes: &mut Nodes) {
        nodes.difference_with(&self.occupied.nodes(state));
    }

    fn title(&self) -> String {
        if self.own_term.is_some() {
            "anti-affinity"
        } else {
            "others' anti-affinity"
        }
        .into()
    }

    fn demand(&self, state: &State<'_>) -> String {
        let noun = self.occupied.noun();
        let pods = words::pod_names(state, self.occupied.pods.iter().map(|(pod, _)| *pod), 2);
        match &self.own_term {
            Some((_, selector)) => {
                format!("its anti-affinity rules out each {noun} with a pod that has {selector} ({pods})")
            }
            None => format!("the anti-affinity of {pods} keeps it out of their {noun}"),
        }
    }

    fn fault(&self, state: &State<'_>, nodes: &Nodes) -> String {
        let pods = words::pod_names(state, self.occupied.beside(state, nodes), 3);
        let has = match self.occupied.key.as_str() {
            HOSTNAME => "already runs".to_owned(),
            _ => format!("is in a {} that already has", self.occupied.noun()),
        };
        match &self.own_term {
            Some((_, selector)) => {
                format!("{has} a pod with {selector} ({pods}), which its anti-affinity forbids")
            }
            None => format!("{has} a pod whose anti-affinity keeps this one away ({pods})"),
        }
    }

    fn rejections(&self, state: &State<'_>, nodes: &Nodes) -> Vec<Rejection> {
        let key = &self.occupied.key;
        let need = match &self.own_term {
            Some((_, selector)) => format!("pod anti-affinity needs a {key} with no pod that has {selector}"),
            None => format!("the anti-affinity of other pods keeps this one out of their {key}"),
        };
        let mut first_in = BTreeMap::new();
        for (pod, node) in &self.occupied.pods {
            first_in.entry(state.label(*node, key)).or_insert(*pod);
        }
        let words = |domain: &Option<&Str>| {
            let pod = state.pod(first_in[domain]).metadata.path();
            match domain.filter(|_| key != HOSTNAME) {
                Some(domain) => (need.clone(), format!("{pod} in {domain}")),
                None => (need.clone(), pod),
            }
        };
        self.rule()
            .rejects(state, nodes, |node| state.label(node, key), words)
    }

    fn holders(&self, state: &State<'_>, node: NodeId) -> Vec<PodId> {
        self.occupied.beside(state, &state.only(node))
    }

    fn new_node_needs(&self, state: &State<'_>) -> Need {
        Need::Labels(match self.occupied.key.as_str() {
            HOSTNAME => Selector::anything(),
            _ => self.occupied.requirement(state, Operator::NotIn),
        })
    }
}

/// One term of the pod's affinity.
pub struct Attraction {
    /// What one pod has to have, to meet every term.
    wanted: String,
    partners: Occupied,
    /// The first of a set of pods that attract each other may go anywhere.
    is_first: bool,
}

impl Attraction {
    pub fn topology_key(&self) -> &Str {
        &self.partners.key
    }

    fn has_key(&self) -> Selector {
        Selector::all_of([Requirement::exists(self.partners.key.clone())])
    }
}

impl Constraint for Attraction {
    fn all(state: &State<'_>, candidate: &Candidate, _: &Claims<'_>) -> Vec<Self> {
        let terms = candidate.spec().required_affinity();
        let metadata = &candidate.pod.metadata;
        let rule = |term: &PodAffinityTerm| {
            (
                term.selector(&metadata.labels),
                Namespaces::of(term, &metadata.namespace),
            )
        };
        let rules: Vec<(Selector, Namespaces)> = terms.iter().map(rule).collect();
        let Some((first_selector, first_namespaces)) = rules.first() else {
            return Vec::new();
        };
        // One pod has to meet every term: two pods that meet one each do not count.
        let meets_all = |pod: &zonewise_model::Meta| {
            rules.iter().all(|(selector, within)| {
                selector.matches_labels(&pod.labels) && state.covers(within, &pod.namespace)
            })
        };
        let mut partners = state.selected(first_selector, first_namespaces).to_vec();
        partners.retain(|pod| rules.len() == 1 || meets_all(&state.pod(*pod).metadata));
        let occupied: Vec<Occupied> = terms
            .iter()
            .map(|term| Occupied::new(state, &term.topology_key, &partners))
            .collect();
        let is_first = occupied.iter().all(|occupied| occupied.pods.is_empty()) && meets_all(metadata);
        let wanted = text::and(rules.iter().map(|(selector, _)| selector));
        let filter = |partners| Attraction {
            wanted: wanted.clone(),
            partners,
            is_first,
        };
        occupied.into_iter().map(filter).collect()
    }

    fn rule(&self) -> Rule {
        Rule::PodAffinity
    }

    fn basis(&self) -> Basis {
        Basis::Fixed
    }

    fn retain(&self, state: &State<'_>, nodes: &mut Nodes) {
        let allowed = if self.is_first {
            state.matching(&self.has_key())
        } else {
            self.partners.nodes(state)
        };
        nodes.intersect_with(&allowed);
    }

    fn title(&self) -> String {
        "pod affinity".into()
    }

    fn demand(&self, state: &State<'_>) -> String {
        if self.is_first {
            return format!("its pod affinity needs the label {}", self.partners.key);
        }
        let whereabouts = match &self.partners.pods[..] {
            [] => "none runs".to_owned(),
            pods => format!(
                "{}, {} {}",
                words::pod_names(state, pods.iter().map(|(pod, _)| *pod), 2),
                words::preposition(&self.partners.key),
                text::list(self.partners.values(state), 3),
            ),
        };
        format!(
            "it must share a {} with a pod that has {} ({whereabouts})",
            self.partners.noun(),
            self.wanted
        )
    }

    fn fault(&self, _: &State<'_>, _: &Nodes) -> String {
        match self.partners.key.as_str() {
            key if self.is_first => format!("lacks the label {key}"),
            HOSTNAME => format!("runs no pod with {}", self.wanted),
            _ => format!(
                "is in no {} with a pod that has {}",
                self.partners.noun(),
                self.wanted
            ),
        }
    }

    fn rejections(&self, state: &State<'_>, nodes: &Nodes) -> Vec<Rejection> {
        let key = &self.partners.key;
        let need = format!("pod affinity needs a {key} with a pod that has {}", self.wanted);
        let miss = |node| {
            state
                .label(node, key)
                .map(|domain| (key != HOSTNAME).then_some(domain))
        };
        self.rule().rejects(state, nodes, miss, |domain| {
            let found = match domain {
                None => format!("no label {key}"),
                Some(None) => "no such pod".to_owned(),
                Some(Some(domain)) => format!("no such pod in {domain}"),
            };
            (need.clone(), found)
        })
    }

    fn new_node_needs(&self, state: &State<'_>) -> Need {
        Need::Labels(if self.is_first {
            self.has_key()
        } else {
            self.partners.requirement(state, Operator::In)
        })
    }

    fn holders(&self, _: &State<'_>, _: NodeId) -> Vec<PodId> {
        Vec::new()
    }
}
