//! Topology spread constraints.
//!
//! Only node selectors and taints decide which domains count. A volume never does: it narrows
//! where the pod may go, while zones that it rules out still hold the minimum down.

use std::rc::Rc;

use zonewise_model::keys::HOSTNAME;
use zonewise_model::matcher::{Operator, Requirement, Selector};

use zonewise_model::{Rejection, Spread, Str, text};

use super::{Basis, Claims, Constraint, Need, Rule};
use crate::candidate::Candidate;
use crate::state::{Namespaces, NodeId, Nodes, PodId, State};
use crate::words;

pub struct TopologySpread {
    /// Its place among all of the pod's constraints.
    pub position: usize,
    pub spread: Spread,
    pub selector: Selector,
    selected: Rc<Vec<PodId>>,
    /// The nodes whose domains and pods count.
    counted_nodes: Nodes,
    /// Matching pods, by the domain's position. `None` where the domain does not count.
    counts: Vec<Option<i64>>,
    /// 1 if the pod matches its own selector.
    pub itself: i64,
    fewest: i64,
}

impl TopologySpread {
    fn new(state: &State<'_>, candidate: &Candidate, position: usize, counted_nodes: Nodes) -> Self {
        let spread = candidate.spec().topology_spread_constraints[position].clone();
        let labels = &candidate.pod.metadata.labels;
        let selector = spread.selector(labels);
        // The scheduler counts no pod for a selector that asks for nothing.
        let selected = match selector.is_anything() {
            true => Rc::default(),
            false => state.selected(&selector, &Namespaces::only(candidate.namespace())),
        };
        let domains = state.domains(&spread.topology_key);
        let counts_at_all = |members: &[NodeId]| members.iter().any(|node| counted_nodes.contains(*node));
        let mut counts: Vec<Option<i64>> = domains
            .iter()
            .map(|(_, members)| counts_at_all(members).then_some(0))
            .collect();
        let itself = selector.matches_labels(labels).into();
        let mut filter = Self {
            position,
            spread,
            selector,
            selected,
            counted_nodes,
            counts: Vec::new(),
            itself,
            fewest: 0,
        };
        state.count_by_node(
            &filter.selector,
            &Namespaces::only(candidate.namespace()),
            &filter.selected,
            |node, count| {
                if filter.counted_nodes.contains(node) {
                    *counts[domains.position_of(node)].get_or_insert(0) += count;
                }
            },
        );
        filter.counts = counts;
        if !filter.has_too_few_domains() {
            filter.fewest = filter.counts.iter().flatten().copied().min().unwrap_or(0);
        }
        filter
    }

    pub fn counted_pods<'s>(&'s self, state: &'s State<'_>) -> impl Iterator<Item = (PodId, NodeId)> + 's {
        self.selected_pods(state)
            .filter(|(_, node)| self.counted_nodes.contains(*node))
    }

    /// The pods that match and are there to stay, on whatever node.
    pub fn selected_pods<'s>(&'s self, state: &'s State<'_>) -> impl Iterator<Item = (PodId, NodeId)> + 's {
        state
            .placed(&self.selected)
            .filter(|(pod, _)| !state.pod(*pod).metadata.is_terminating())
    }

    pub fn admits_new_node_in(&self, state: &State<'_>, domain: &str) -> bool {
        let accepts = |wanted: &Requirement| wanted.accepts(Some(domain));
        matches!(self.new_node_needs(state), Need::Labels(labels) if labels.requirements().all(accepts))
    }

    pub fn domain_count(&self) -> usize {
        self.counts.iter().flatten().count()
    }

    /// With fewer than `minDomains`, the scheduler takes the minimum to be zero.
    pub fn has_too_few_domains(&self) -> bool {
        (self.domain_count() as i64) < self.spread.min_domains.unwrap_or(1)
    }

    fn skew_in(&self, domain: usize) -> i64 {
        self.counts[domain].unwrap_or(0) + self.itself - self.fewest
    }

    /// The skew with the pod on `node`. `None` where that lacks the key.
    pub fn skew_on(&self, state: &State<'_>, node: NodeId) -> Option<i64> {
        state.label(node, &self.spread.topology_key)?;
        Some(self.skew_in(state.domains(&self.spread.topology_key).position_of(node)))
    }

    /// The domains that hold the minimum down, each with its nodes that count.
    pub fn emptiest(&self, state: &State<'_>) -> Vec<(Str, Vec<NodeId>)> {
        let domains = state.domains(&self.spread.topology_key);
        let mut emptiest = Vec::new();
        for ((value, members), _) in domains
            .iter()
            .zip(&self.counts)
            .filter(|(_, count)| **count == Some(self.fewest))
        {
            let counted = members
                .iter()
                .copied()
                .filter(|node| self.counted_nodes.contains(*node));
            emptiest.extend(value.clone().map(|value| (value, counted.collect())));
        }
        emptiest.sort();
        emptiest
    }

    pub fn noun(&self) -> &str {
        words::domain_noun(&self.spread.topology_key)
    }

    /// What the skew is measured against.
    fn minimum(&self, state: &State<'_>) -> String {
        match self.spread.min_domains.filter(|_| self.has_too_few_domains()) {
            Some(wanted) => format!(
                "0, as minDomains is {wanted} and the scheduler counts {}",
                text::count(self.domain_count(), self.noun())
            ),
            None => {
                let emptiest = text::list(self.emptiest(state).iter().map(|(value, _)| value), 3);
                format!(
                    "{} {} {emptiest}",
                    self.fewest,
                    words::preposition(&self.spread.topology_key)
                )
            }
        }
    }

    pub fn describe(&self) -> String {
        format!(
            "its spread of {} over {}s (maxSkew {})",
            self.selector,
            self.noun(),
            self.spread.max_skew
        )
    }
}

impl Constraint for TopologySpread {
    fn all(state: &State<'_>, candidate: &Candidate, _: &Claims<'_>) -> Vec<Self> {
        let spec = candidate.spec();
        let required = || {
            spec.topology_spread_constraints
                .iter()
                .enumerate()
                .filter(|(_, spread)| spread.is_required())
        };
        let has_all_keys =
            Selector::all_of(required().map(|(_, spread)| Requirement::exists(spread.topology_key.clone())));
        let mut filters = Vec::new();
        for (position, spread) in required() {
            let mut counted_nodes = state.matching(&has_all_keys);
            if spread.node_affinity_policy != "Ignore" {
                counted_nodes.intersect_with(&state.matching(&spec.required_nodes()));
            }
            if spread.node_taints_policy == "Honor" {
                counted_nodes.difference_with(&state.repelling(spec));
            }
            filters.push(TopologySpread::new(state, candidate, position, counted_nodes));
        }
        filters
    }

    fn rule(&self) -> Rule {
        Rule::TopologySpread
    }

    fn basis(&self) -> Basis {
        Basis::OtherPods
    }

    fn retain(&self, state: &State<'_>, nodes: &mut Nodes) {
        let domains = state.domains(&self.spread.topology_key);
        nodes.retain(|node| {
            let domain = domains.position_of(node);
            domains.key(domain).is_some() && self.skew_in(domain) <= self.spread.max_skew
        });
    }

    fn title(&self) -> String {
        let key = &self.spread.topology_key;
        format!("spread by {}", key.rsplit('/').next().unwrap_or(key))
    }

    fn demand(&self, state: &State<'_>) -> String {
        let key = &self.spread.topology_key;
        let domains = state.domains(key);
        let is_open = |domain: &usize| self.skew_in(*domain) <= self.spread.max_skew;
        let mut open: Vec<&Str> = (0..domains.len())
            .filter(is_open)
            .filter_map(|domain| domains.key(domain).as_ref())
            .collect();
        open.sort();
        if domains.iter().all(|(value, _)| value.is_none()) {
            format!("its spread needs the label {key}")
        } else if open.is_empty() {
            format!("{} allows no {} that there is", self.describe(), self.noun())
        } else {
            format!("{} allows only {}", self.describe(), text::list(open, 3))
        }
    }

    fn fault(&self, state: &State<'_>, nodes: &Nodes) -> String {
        if nodes.ones().all(|node| self.skew_on(state, node).is_none()) {
            return format!(
                "lacks the label {}, which the pod spreads over",
                self.spread.topology_key
            );
        }
        format!(
            "would break {}, where the fewest is {}",
            self.describe(),
            self.minimum(state)
        )
    }

    fn fault_in_detail(&self, state: &State<'_>, node: NodeId) -> String {
        let Some(skew) = self.skew_on(state, node) else {
            return self.fault(state, &state.only(node));
        };
        let peers = self.holders(state, node);
        let has = if self.spread.topology_key == HOSTNAME {
            "runs".to_owned()
        } else {
            format!("is in a {} with", self.noun())
        };
        let count = text::count(peers.len(), "pod");
        format!(
            "{has} {count} that its spread counts ({}), so the skew would be {skew}",
            words::pod_names(state, peers, 2)
        )
    }

    fn rejections(&self, state: &State<'_>, nodes: &Nodes) -> Vec<Rejection> {
        let (key, max_skew) = (&self.spread.topology_key, self.spread.max_skew);
        let need = format!(
            "topology spread on {key} of pods with {} allows maxSkew {max_skew} above the fewest ({})",
            self.selector,
            self.minimum(state),
        );
        let domain = |node| state.label(node, key).filter(|_| key != HOSTNAME);
        let miss = |node| (self.skew_on(state, node), domain(node));
        self.rule().rejects(state, nodes, miss, |(skew, domain)| {
            let Some(skew) = skew else {
                let need = format!("topology spread on {key} needs that label");
                return (need, format!("no label {key}"));
            };
            let place = domain.map(|domain| format!(" in {domain}")).unwrap_or_default();
            let here = skew + self.fewest - self.itself;
            (
                need.clone(),
                format!("{here}{place}, so the skew would be {skew}"),
            )
        })
    }

    fn holders(&self, state: &State<'_>, node: NodeId) -> Vec<PodId> {
        let domains = state.domains(&self.spread.topology_key);
        let is_beside =
            |(_, other): &(PodId, NodeId)| domains.position_of(*other) == domains.position_of(node);
        self.counted_pods(state)
            .filter(is_beside)
            .map(|(pod, _)| pod)
            .collect()
    }

    fn new_node_needs(&self, state: &State<'_>) -> Need {
        let key = &self.spread.topology_key;
        let mut requirements = vec![Requirement::exists(key.clone())];
        if key != HOSTNAME {
            let domains = state.domains(key);
            let full = (0..domains.len()).filter(|domain| self.skew_in(*domain) > self.spread.max_skew);
            let values = full.filter_map(|domain| domains.key(domain).clone());
            requirements.push(Requirement::new(key.clone(), Operator::NotIn, values));
        }
        Need::Labels(Selector::all_of(requirements))
    }
}
