//! Spread, affinity and anti-affinity, as Karpenter applies them to a new node.
//!
//! Its spread is not the scheduler's. The domains are those of all pools, with or without a node, and it
//! tries only an emptiest one.

use std::collections::BTreeMap;

use zonewise_model::keys::{HOSTNAME, ZONE, ZONE_ID};
use zonewise_model::matcher::Requirement;
use zonewise_model::{Str, text};

use super::pool::{standard, standard_key};
use super::wants::Wants;
use super::{Fault, Offering, Pool, PoolRejection, PoolRule};
use crate::autoscalers::requirements::Requirements;
use crate::candidate::Candidate;
use crate::filters::{Filter, TopologySpread};
use crate::state::State;

pub struct Topology<'a> {
    state: &'a State<'a>,
    spreads: Vec<Spread<'a>>,
    /// Affinity and anti-affinity, each with what it asks of a new node.
    peers: Vec<(&'a Filter, Requirement)>,
}

struct Spread<'a> {
    filter: &'a TopologySpread,
    key: Str,
    counts: BTreeMap<Str, i64>,
    fewest: i64,
    /// How many domains the minimum was taken from.
    eligible: usize,
    /// The domains that have no node and that no pool can launch in, each with a pool that lists it.
    phantoms: Vec<(Str, Str)>,
    /// A preference can narrow the choice first, and then any domain within the skew will do.
    takes_only_the_emptiest: bool,
}

impl<'a> Topology<'a> {
    pub fn new(
        state: &'a State<'_>,
        pod: &Candidate,
        wants: &Wants,
        filters: &'a [Filter],
        pools: &[Pool<'_>],
    ) -> Self {
        let mut topology = Self {
            state,
            spreads: Vec::new(),
            peers: Vec::new(),
        };
        for filter in filters {
            match filter {
                // A new node is an empty host.
                Filter::TopologySpread(spread) if spread.spread.topology_key != HOSTNAME => {
                    topology
                        .spreads
                        .push(Spread::new(state, pod, wants, spread, pools));
                }
                Filter::Attraction(_) | Filter::Repulsion(_) => {
                    let wanted = filter.new_node_labels(state);
                    topology
                        .peers
                        .extend(wanted.requirements().map(|wanted| (filter, standard(wanted))));
                }
                _ => {}
            }
        }
        topology
    }

    /// Keeps the labels and the offerings that every rule allows, and returns the rules that leave none.
    pub fn narrow(
        &self,
        pool: &Pool<'_>,
        labels: &mut Requirements,
        offerings: &mut Vec<Offering>,
    ) -> Vec<PoolRejection> {
        // Each spread chooses without regard to the other rules.
        let before = labels.clone();
        let offered = offerings.clone();
        let mut apply = |wanted: &Requirement| {
            let Some(narrowed) = labels.intersect(std::slice::from_ref(wanted)) else {
                return false;
            };
            let mut left = offerings.clone();
            left.retain(|offering| {
                offering
                    .under(&wanted.key)
                    .is_none_or(|value| wanted.accepts(Some(value)))
            });
            if left.is_empty() && !offered.is_empty() {
                return false;
            }
            *labels = narrowed;
            *offerings = left;
            true
        };
        let mut rejected = Vec::new();
        for spread in &self.spreads {
            if !pool.can_set(&Requirement::exists(spread.key.clone())) {
                let message = format!(
                    "the pod spreads over {}, and the pool does not declare that label",
                    spread.key
                );
                rejected.push(PoolRejection::new(
                    PoolRule::UndeclaredLabel,
                    message,
                    spread.fault(),
                ));
            } else if spread.knows_domains(pool) {
                let choice = spread.choice(&before);
                if !apply(&Requirement::one_of(spread.key.clone(), choice.iter().cloned())) {
                    rejected.push(spread.rejection(self.state, &choice, &offered));
                }
            }
        }
        for (filter, wanted) in &self.peers {
            // The first of several pods that attract each other may have a host to itself.
            let is_met_by_any_host = wanted.key == HOSTNAME && wanted.accepts(Some(""));
            let is_met = is_met_by_any_host || (pool.can_set(wanted) && apply(wanted));
            if !is_met {
                let rule = if matches!(filter, Filter::Attraction(_)) {
                    PoolRule::Affinity
                } else {
                    PoolRule::AntiAffinity
                };
                let message = format!(
                    "{}, and no node that the pool would launch meets that",
                    filter.demand(self.state)
                );
                rejected.push(PoolRejection::new(rule, message, Fault::Other));
            }
        }
        rejected
    }
}

impl<'a> Spread<'a> {
    fn new(
        state: &State<'_>,
        pod: &Candidate,
        wants: &Wants,
        filter: &'a TopologySpread,
        pools: &[Pool<'_>],
    ) -> Self {
        let key = standard_key(&filter.spread.topology_key);
        let honours_taints = filter.spread.node_taints_policy == "Honor";
        let mut nodes = match filter.spread.node_affinity_policy.as_str() {
            "Ignore" => state.all_nodes(),
            _ => state.matching(&wants.counted_nodes),
        };
        if honours_taints {
            nodes.difference_with(&state.repelling(pod.spec()));
        }
        let mut counts = BTreeMap::new();
        for (domain, members) in state.domains(&key).iter() {
            counts.extend(
                domain
                    .clone()
                    .filter(|_| members.iter().any(|node| nodes.contains(*node)))
                    .map(|domain| (domain, 0)),
            );
        }
        for (_, node) in filter
            .selected_pods(state)
            .filter(|(_, node)| nodes.contains(*node))
        {
            if let Some(count) = state.label(node, &key).and_then(|domain| counts.get_mut(domain)) {
                *count += 1;
            }
        }

        let is_tolerated = |pool: &Pool<'_>| {
            pod.spec()
                .repelled_by(&pool.object.spec.template.spec.taints)
                .next()
                .is_none()
        };
        let pools = || {
            pools
                .iter()
                .filter(|pool| pool.why_unready().is_none() && (!honours_taints || is_tolerated(pool)))
        };
        for pool in pools() {
            let subnets = pool.subnets(&pool.labels);
            for domain in subnets
                .iter()
                .filter_map(|subnet| subnet.under(&key))
                .filter(|domain| pool.labels.accepts(&key, domain))
            {
                counts.entry(domain.clone()).or_insert(0);
            }
        }
        let listed = pools().flat_map(|pool| {
            pool.listed(&key)
                .map(|domain| (domain.clone(), pool.name().clone()))
        });
        let mut phantoms: Vec<(Str, Str)> = listed
            .filter(|(domain, _)| !counts.contains_key(domain))
            .collect();
        counts.extend(phantoms.iter().map(|(domain, _)| (domain.clone(), 0)));
        phantoms.retain(|(domain, _)| {
            [ZONE, ZONE_ID].contains(&key.as_str()) && wants.spread_labels.accepts(&key, domain)
        });

        let eligible: Vec<i64> = counts
            .iter()
            .filter(|(domain, _)| wants.spread_labels.accepts(&key, domain))
            .map(|(_, count)| *count)
            .collect();
        let has_enough = eligible.len() as i64 >= filter.spread.min_domains.unwrap_or(0);
        Self {
            fewest: eligible.iter().copied().min().filter(|_| has_enough).unwrap_or(0),
            eligible: eligible.len(),
            takes_only_the_emptiest: pod.spec().preferred_nodes().is_empty(),
            filter,
            key,
            counts,
            phantoms,
        }
    }

    /// The instance types that a pool has, for one, are not in the cluster.
    fn knows_domains(&self, pool: &Pool<'_>) -> bool {
        match self.key.as_str() {
            ZONE | ZONE_ID => pool.knows_subnets() || !self.counts.is_empty(),
            key => !pool.is_well_known(key) || pool.listed(key).next().is_some(),
        }
    }

    fn within_skew(&self) -> impl Iterator<Item = (&Str, i64)> {
        let most = self.fewest + self.filter.spread.max_skew - self.filter.itself;
        self.counts
            .iter()
            .map(|(domain, count)| (domain, *count))
            .filter(move |(_, count)| *count <= most)
    }

    /// The domains that Karpenter may pick for a node with these labels. It leaves a tie to chance.
    fn choice(&self, labels: &Requirements) -> Vec<Str> {
        let allowed = || {
            self.within_skew()
                .filter(|(domain, _)| labels.accepts(&self.key, domain))
        };
        let least = allowed().map(|(_, count)| count).min();
        allowed()
            .filter(|(_, count)| Some(*count) == least || !self.takes_only_the_emptiest)
            .map(|(domain, _)| domain.clone())
            .collect()
    }

    fn fault(&self) -> Fault {
        Fault::Spread {
            position: self.filter.position,
            phantoms: self.phantoms.clone(),
        }
    }

    fn rejection(&self, state: &State<'_>, choice: &[Str], offered: &[Offering]) -> PoolRejection {
        let spread = self.filter.describe();
        let open = text::list(self.within_skew().map(|(domain, _)| domain), 4);
        let mut message = match choice {
            [] if open.is_empty() => format!("{spread} allows no {}", self.filter.noun()),
            [] => format!("{spread} allows only {open}, which the pool, the pod or its volume rules out"),
            _ => format!(
                "for {spread} Karpenter tries only the emptiest, {}, where the pool cannot launch it",
                text::or(choice)
            ),
        };
        if let Some(wanted) = self
            .filter
            .spread
            .min_domains
            .filter(|wanted| *wanted > self.eligible as i64)
        {
            message += &format!(
                ". Karpenter counts {} of the {wanted} domains that minDomains asks for",
                self.eligible
            );
        }
        for (domain, pool) in self.phantoms.iter().take(3) {
            message +=
                &format!(". {domain} is a phantom domain: the pool {pool} lists it, and it has no subnet");
        }
        let suits_scheduler = |domain: &&Str| {
            self.filter.admits_new_node_in(state, domain)
                && self.within_skew().all(|(open, _)| open != *domain)
        };
        let for_the_scheduler = text::or(
            offered
                .iter()
                .filter_map(|offering| offering.under(&self.key))
                .filter(suits_scheduler),
        );
        if !for_the_scheduler.is_empty() {
            message +=
                &format!(". The scheduler counts otherwise, and would take a node in {for_the_scheduler}");
        }
        PoolRejection::new(PoolRule::Spread, message, self.fault())
    }
}
