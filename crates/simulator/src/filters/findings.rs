//! Every filter's result on every node, for one pod: what causes, cures and the grid are drawn from.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::Filter;
use crate::candidate::Candidate;
use crate::filters;
use crate::state::{NodeId, Nodes, State};

/// Past this many constraints, a set is only made such that none can be dropped from it.
const MOST_FOR_EXACT_SEARCH: usize = 14;

pub struct Findings<F = Filter> {
    pub filters: Vec<F>,
    /// For each filter, the nodes that pass it.
    pub passing: Vec<Nodes>,
    all: Nodes,
}

impl<F> Findings<F> {
    /// `all` are the nodes in question.
    pub fn of(passing: Vec<Nodes>, filters: Vec<F>, all: Nodes) -> Self {
        Self {
            filters,
            passing,
            all,
        }
    }

    /// The nodes that pass each filter that `matters`.
    pub fn passing_each(&self, matters: impl Fn(&F) -> bool) -> Nodes {
        self.passing_all(self.filters.iter().positions(matters))
    }

    /// The nodes that pass the filters at `positions`.
    pub fn passing_all(&self, positions: impl IntoIterator<Item = usize>) -> Nodes {
        let mut nodes = self.all.clone();
        for position in positions {
            nodes.intersect_with(&self.passing[position]);
        }
        nodes
    }

    pub fn rejects_any(&self, position: usize) -> bool {
        !self.all.is_subset(&self.passing[position])
    }

    pub fn rejecting(&self) -> impl Iterator<Item = usize> {
        (0..self.filters.len()).filter(|position| self.rejects_any(*position))
    }

    pub fn rejected_by(&self, position: usize) -> Nodes {
        let mut rejected = self.all.clone();
        rejected.difference_with(&self.passing[position]);
        rejected
    }

    pub fn failing_on(&self, node: NodeId) -> impl Iterator<Item = usize> {
        (0..self.filters.len()).filter(move |position| !self.passing[*position].contains(node))
    }

    /// The fewest filters that together leave no node. Of equally few, those that come first.
    pub fn smallest_cause(&self) -> Vec<usize> {
        let rejecting: Vec<usize> = self.rejecting().collect();
        let mut needed = rejecting.clone();
        for position in rejecting.iter().rev() {
            if self
                .passing_all(needed.iter().copied().filter(|other| other != position))
                .is_clear()
            {
                needed.retain(|other| other != position);
            }
        }
        let sizes = 1..=if rejecting.len() <= MOST_FOR_EXACT_SEARCH {
            needed.len()
        } else {
            needed.len().min(2)
        };
        sizes
            .into_iter()
            .find_map(|size| self.cause_of_size(size, &rejecting, &self.all))
            .unwrap_or(needed)
    }

    fn cause_of_size(&self, size: usize, among: &[usize], left: &Nodes) -> Option<Vec<usize>> {
        if size == 0 {
            return left.is_clear().then(Vec::new);
        }
        among.iter().enumerate().find_map(|(index, position)| {
            let rest =
                self.cause_of_size(size - 1, &among[index + 1..], &(left & &self.passing[*position]))?;
            Some([*position].into_iter().chain(rest).collect())
        })
    }

    /// For each set of filters that some of `nodes` fail, the node that is least short of room. The nearest come first.
    pub fn nearest_by(&self, nodes: &Nodes, shortfall: impl Fn(&F, NodeId) -> i64) -> Vec<NodeId> {
        let mut by_failures = BTreeMap::<Vec<usize>, (i64, NodeId)>::new();
        for node in nodes.ones() {
            let failing: Vec<usize> = self.failing_on(node).collect();
            let shortfalls = failing
                .iter()
                .map(|position| shortfall(&self.filters[*position], node));
            let ranked = (shortfalls.sum(), node);
            let best = by_failures.entry(failing).or_insert(ranked);
            *best = ranked.min(*best);
        }
        let ranked = by_failures
            .into_iter()
            .map(|(failing, best)| (failing.len(), best));
        ranked.sorted().map(|(_, (_, node))| node).collect()
    }
}

impl Findings {
    pub fn new(state: &State<'_>, candidate: &Candidate) -> Self {
        let filters = filters::of(state, candidate);
        Self {
            passing: filters.iter().map(|filter| filter.passing(state)).collect(),
            filters,
            all: state.nodes_in_use(),
        }
    }

    pub fn schedulers_filters(&self) -> impl Iterator<Item = usize> {
        (0..self.filters.len()).filter(|position| self.filters[*position].is_the_schedulers())
    }

    /// The nodes that the scheduler accepts.
    pub fn fits(&self) -> Nodes {
        self.passing_all(self.schedulers_filters())
    }

    pub fn nearest(&self, state: &State<'_>, nodes: &Nodes) -> Vec<NodeId> {
        self.nearest_by(nodes, |filter, node| Self::shortfall(state, filter, node))
    }

    /// In thousandths of what the pod needs. A node that could never hold it counts double.
    fn shortfall(state: &State<'_>, filter: &Filter, node: NodeId) -> i64 {
        match filter {
            Filter::Resource(resource) => {
                let is_too_small = resource.is_too_small(state, node);
                (resource.request - resource.free_on(state, node)).per_mille_of(resource.request)
                    + 1000 * i64::from(is_too_small)
            }
            Filter::TopologySpread(spread) => 1000 + spread.skew_on(state, node).unwrap_or(1000),
            _ => 1000,
        }
    }
}
