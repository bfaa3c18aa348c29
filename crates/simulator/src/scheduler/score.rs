//! Which of the nodes that fit the scheduler's default scoring tends to.

use foldhash::HashMap;
use itertools::Itertools;
use zonewise_model::keys::ZONE;
use zonewise_model::matcher::Selector;
use zonewise_model::{NodeSelector, Str};

use crate::candidate::Candidate;
use crate::state::{Namespaces, NodeId, Nodes, PodId, State};

/// The most that a plugin of weight 1 gives a node.
pub const FULL_MARKS: i64 = 1000;
/// In a large cluster, the scheduler too scores only some of the nodes that fit.
const MOST_SCORED: usize = 128;

/// The other pods of the candidate's workload, over which the scheduler spreads a pod that brings no rule for that.
pub struct Siblings<F> {
    pub includes: F,
    /// The nodes that they are on. It may be left empty where there are so many that chance spreads them over zones.
    pub nodes: Vec<NodeId>,
    /// The node of each pod whose required affinity selects them, with the key of that term.
    pub followers: Vec<(NodeId, Str)>,
}

/// The score of each of `nodes`.
pub fn all(
    state: &State<'_>,
    candidate: &Candidate,
    nodes: &[NodeId],
    siblings: &Siblings<impl Fn(PodId) -> bool>,
) -> Vec<i64> {
    let mut scores = room(state, candidate, nodes);
    let weighted = [
        (2, spread(state, candidate, nodes, siblings)),
        (2, node_affinity(state, candidate, nodes)),
        (2, pod_affinity(state, candidate, nodes, &siblings.followers)),
    ];
    for (weight, marks) in weighted {
        scores
            .iter_mut()
            .zip(marks)
            .for_each(|(score, marks)| *score += weight * marks);
    }
    for (score, node) in scores.iter_mut().zip(nodes) {
        let mut taints = state.node(*node).spec.taints.iter();
        let is_shunned =
            taints.any(|taint| taint.effect == "PreferNoSchedule" && !candidate.spec().tolerates(taint));
        *score -= 3 * FULL_MARKS * i64::from(is_shunned);
    }
    scores
}

/// For a pod whose siblings are those with its labels. Of equals, the first.
pub fn best(state: &State<'_>, candidate: &Candidate, nodes: &Nodes) -> Option<NodeId> {
    let own = &candidate.pod.metadata;
    let includes = |other| {
        let other = &state.pod(other).metadata;
        other.namespace == own.namespace && other.labels == own.labels
    };
    let step = nodes.count().div_ceil(MOST_SCORED).max(1);
    let nodes = Vec::from_iter(nodes.ones().rev().step_by(step));
    let scores = all(
        state,
        candidate,
        &nodes,
        &Siblings {
            includes,
            nodes: Vec::new(),
            followers: Vec::new(),
        },
    );
    scores.iter().position_max().map(|position| nodes[position])
}

fn room(state: &State<'_>, candidate: &Candidate, nodes: &[NodeId]) -> Vec<i64> {
    let mut scores = vec![0; nodes.len()];
    for resource in ["cpu", "memory"] {
        let (free, request) = (state.free(&resource.into()), candidate.spec().request(resource));
        for (score, node) in scores.iter_mut().zip(nodes) {
            *score += (free[*node] - request).per_mille_of(state.allocatable(*node, resource)) / 2;
        }
    }
    scores
}

/// For each of `nodes`, how many of `placed` share its domain. `placed` gives numbers of pods by node.
fn in_domain(
    state: &State<'_>,
    key: &Str,
    nodes: &[NodeId],
    placed: impl FnOnce(&mut dyn FnMut(NodeId, i64)),
) -> Vec<i64> {
    let domains = state.domains(key);
    let mut counts = HashMap::from_iter(nodes.iter().map(|node| (domains.position_of(*node), 0)));
    placed(&mut |node, count| {
        let domain = domains.position_of(node);
        if let Some(sum) = counts.get_mut(&domain).filter(|_| domains.key(domain).is_some()) {
            *sum += count;
        }
    });
    nodes
        .iter()
        .map(|node| counts[&domains.position_of(*node)])
        .collect()
}

fn selected_in_domain(
    state: &State<'_>,
    key: &Str,
    nodes: &[NodeId],
    selector: &Selector,
    namespaces: &Namespaces,
) -> Vec<i64> {
    let pods = state.selected(selector, namespaces);
    in_domain(state, key, nodes, |add| {
        state.count_by_node(selector, namespaces, &pods, add)
    })
}

fn spread(
    state: &State<'_>,
    candidate: &Candidate,
    nodes: &[NodeId],
    siblings: &Siblings<impl Fn(PodId) -> bool>,
) -> Vec<i64> {
    let mut crowding = vec![0.0; nodes.len()];
    let mut add = |counts: Vec<i64>, domains: usize, max_skew: i64| {
        let weight = (domains as f64 + 2.0).ln();
        for (sum, count) in crowding.iter_mut().zip(counts) {
            *sum += count as f64 * weight + (max_skew - 1) as f64;
        }
    };
    let domains_of = |key: &Str| {
        let domains = state.domains(key);
        nodes
            .iter()
            .map(|node| domains.position_of(*node))
            .sorted_unstable()
            .dedup()
            .count()
    };
    let own = &candidate.spec().topology_spread_constraints;
    if own.is_empty() {
        let on = |node: &NodeId| {
            state
                .pods_on(*node)
                .iter()
                .filter(|pod| (siblings.includes)(**pod))
                .count() as i64
        };
        add(nodes.iter().map(on).collect(), nodes.len(), 3);
        let zone = Str::new_static(ZONE);
        let counts = in_domain(state, &zone, nodes, |add| {
            siblings.nodes.iter().for_each(|node| add(*node, 1))
        });
        add(counts, domains_of(&zone), 5);
    }
    for wish in own.iter().filter(|spread| !spread.is_required()) {
        let (key, selector) = (&wish.topology_key, wish.selector(&candidate.pod.metadata.labels));
        let counts = selected_in_domain(
            state,
            key,
            nodes,
            &selector,
            &Namespaces::only(candidate.namespace()),
        );
        add(counts, domains_of(key), wish.max_skew);
    }
    let crowding = Vec::from_iter(crowding.into_iter().map(|sum| sum.round() as i64));
    let (least, most) = crowding
        .iter()
        .copied()
        .minmax()
        .into_option()
        .unwrap_or_default();
    crowding
        .iter()
        .map(|own| FULL_MARKS * (most + least - own) / most.max(1))
        .collect()
}

fn node_affinity(state: &State<'_>, candidate: &Candidate, nodes: &[NodeId]) -> Vec<i64> {
    let mut sums = Vec::new();
    for wish in candidate.spec().preferred_nodes() {
        let wanted = state.matching(
            &NodeSelector {
                node_selector_terms: vec![wish.preference.clone()],
            }
            .selector(),
        );
        sums.resize(nodes.len(), 0);
        for (sum, node) in sums.iter_mut().zip(nodes) {
            *sum += i64::from(wish.weight) * i64::from(wanted.contains(*node));
        }
    }
    let most = sums.iter().copied().max().unwrap_or(0).max(1);
    sums.iter().map(|sum| FULL_MARKS * sum / most).collect()
}

fn pod_affinity(
    state: &State<'_>,
    candidate: &Candidate,
    nodes: &[NodeId],
    followers: &[(NodeId, Str)],
) -> Vec<i64> {
    let near = |node: &NodeId| {
        followers
            .iter()
            .filter(|(other, key)| {
                state
                    .label(*node, key)
                    .is_some_and(|own| state.label(*other, key) == Some(own))
            })
            .count() as i64
    };
    let mut sums = Vec::from_iter(nodes.iter().map(near));
    let affinity = candidate.spec().affinity.iter();
    for (sign, terms) in affinity.flat_map(|all| [(1, &all.pod_affinity), (-1, &all.pod_anti_affinity)]) {
        for wish in &terms.preferred {
            let term = &wish.pod_affinity_term;
            let (selector, namespaces) = (
                term.selector(&candidate.pod.metadata.labels),
                Namespaces::of(term, candidate.namespace()),
            );
            let counts = selected_in_domain(state, &term.topology_key, nodes, &selector, &namespaces);
            for (sum, count) in sums.iter_mut().zip(counts) {
                // An old snapshot has no weights.
                *sum += sign * i64::from(wish.weight.max(1)) * count;
            }
        }
    }
    let (least, most) = sums.iter().copied().minmax().into_option().unwrap_or_default();
    sums.iter()
        .map(|sum| FULL_MARKS * (sum - least) / (most - least).max(1))
        .collect()
}
