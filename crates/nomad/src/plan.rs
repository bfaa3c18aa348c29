//! Places all the allocations that a job lacks, group by group.

use std::collections::BTreeSet;

use zonewise_model::nomad::{Allocation, Unavailable, resources};
use zonewise_simulator::state::{NodeId, Nodes};

use crate::demand::Demand;
use crate::filter::{Filter, NodeFilter};
use crate::fleet::Fleet;

/// How far one group gets.
pub struct Placed<'a> {
    pub wanted: usize,
    /// Its allocations that can stay as they are.
    pub running: usize,
    /// Those that have to be replaced.
    pub outdated: usize,
    /// Set where it has them all, and the question is whether this one could be replaced.
    pub replaces: Option<&'a Allocation>,
    /// The indexes of the allocations to place.
    indexes: Vec<usize>,
    pub placed: usize,
    /// What the first allocation that found no node met, and its index.
    pub stuck: Option<(Fleet<'a>, usize)>,
}

impl Placed<'_> {
    pub fn missing(&self) -> usize {
        self.indexes.len() - self.placed
    }

    pub fn first_index(&self) -> usize {
        self.indexes.first().copied().unwrap_or(0)
    }
}

pub struct Plan<'a> {
    /// The state that the first new allocation meets.
    pub start: Fleet<'a>,
    /// One for each of the demands.
    pub outcomes: Vec<Placed<'a>>,
}

/// `demands` are those of one job's groups.
pub fn plan<'a>(mut state: Fleet<'a>, demands: &[Demand<'a>]) -> Plan<'a> {
    for filter in demands.iter().flat_map(|demand| &demand.filters) {
        if let Filter::DistinctProperty { target, .. } = filter {
            state.properties.insert(target.clone());
        }
    }
    let (mut outcomes, kept): (Vec<Placed<'a>>, Vec<Vec<NodeId>>) = demands
        .iter()
        .map(|demand| take_stock(&mut state, demand))
        .unzip();
    for (demand, nodes) in demands.iter().zip(kept) {
        for node in nodes {
            state.count(&demand.group.name, node);
        }
    }
    let start = state.clone();

    // Groups with the fewest nodes go first, and each prefers the nodes that the others cannot use.
    let suitable: Vec<Nodes> = demands
        .iter()
        .map(|demand| state.suitable(&demand.filters_for(&state, 0)))
        .collect();
    let mut nodes: Vec<NodeId> = state.all_nodes().ones().collect();
    nodes.sort_by_cached_key(|node| suitable.iter().filter(|suits| suits.contains(*node)).count());
    let mut order: Vec<usize> = (0..demands.len()).collect();
    order.sort_by_key(|group| suitable[*group].count());
    for group in order {
        match demands[group].job.is_system() {
            true => place_on_each_node(&mut state, &demands[group], &mut outcomes[group]),
            false => place(&mut state, &demands[group], &nodes, &mut outcomes[group]),
        }
    }
    Plan { start, outcomes }
}

/// Stops the group's allocations that cannot stay, and returns the nodes of the others.
fn take_stock<'a>(state: &mut Fleet<'a>, demand: &Demand<'a>) -> (Placed<'a>, Vec<NodeId>) {
    let Demand {
        job, group, count, ..
    } = *demand;
    let index = state.index;
    let all = index
        .allocations_of(&(job.namespace().into(), job.id.clone()))
        .iter()
        .copied();
    let (ended, live): (Vec<&Allocation>, Vec<&Allocation>) = all
        .filter(|allocation| allocation.task_group == group.name)
        .partition(|allocation| allocation.has_ended());
    let is_done = |allocation: &&Allocation| {
        job.kind == "batch" && allocation.client_status == "complete" && allocation.is_meant_to_run()
    };
    let done: Vec<&Allocation> = ended.into_iter().filter(is_done).collect();

    let suitable = state.suitable(
        demand
            .filters
            .iter()
            .filter(|filter| **filter != Filter::Node(NodeFilter::Available)),
    );
    let can_stay = |allocation: &&Allocation| {
        let is_at_home = |node| {
            suitable.contains(node)
                && matches!(
                    state.node(node).unavailable(),
                    None | Some(Unavailable::Ineligible)
                )
        };
        let has_enough = |held: resources::Amounts| {
            demand.filters.iter().all(|filter| !matches!(filter, Filter::Resource(resource, asked) if *asked > held[*resource as usize] && held[*resource as usize] > 0))
        };
        let has_its_ports = demand.filters.iter().all(|filter| match filter {
            Filter::StaticPort { port, .. } => allocation.ports().iter().any(|own| own.value == *port),
            _ => true,
        });
        !job.is_system()
            && allocation.is_meant_to_run()
            && index.node_of(allocation).is_none_or(is_at_home)
            && resources::held_by(allocation).is_none_or(|held| has_enough(held) && has_its_ports)
    };
    let (mut kept, mut outdated): (Vec<&Allocation>, Vec<&Allocation>) = live.into_iter().partition(can_stay);
    kept.sort_by_key(|allocation| allocation.index());
    outdated.extend(take_out_crowded(state, demand, &mut kept));
    let surplus = kept.split_off(kept.len().min(count));
    let running = (kept.len() + done.len()).min(count);
    // A batch job that has completed is judged by whether it could run again.
    let replaces = if running == count {
        kept.pop().or(done.last().copied())
    } else {
        None
    };
    for allocation in outdated.iter().chain(&surplus).chain(&replaces) {
        state.stop(allocation);
    }

    let taken: BTreeSet<usize> = kept
        .iter()
        .chain(&done)
        .filter_map(|allocation| allocation.index())
        .collect();
    let mut indexes: Vec<usize> = (0..count)
        .rev()
        .filter(|index| !taken.contains(index))
        .take(count - running)
        .collect();
    indexes.reverse();
    indexes.extend(replaces.map(|allocation| allocation.index().unwrap_or(0)));
    let outdated = outdated
        .iter()
        .filter(|allocation| allocation.is_meant_to_run() && !job.is_system())
        .count();
    let nodes = kept
        .iter()
        .filter_map(|allocation| index.node_of(allocation))
        .collect();
    (
        Placed {
            wanted: count,
            running,
            outdated,
            replaces,
            indexes,
            placed: 0,
            stuck: None,
        },
        nodes,
    )
}

/// Those of `kept` that a `distinct_` constraint does not allow beside the ones before them.
fn take_out_crowded<'a>(
    state: &Fleet<'a>,
    demand: &Demand<'a>,
    kept: &mut Vec<&'a Allocation>,
) -> Vec<&'a Allocation> {
    let is_distinct = |filter: &&Filter| {
        matches!(
            filter,
            Filter::DistinctHosts { .. } | Filter::DistinctProperty { .. }
        )
    };
    let filters = Vec::from_iter(demand.filters.iter().filter(is_distinct));
    if filters.is_empty() {
        return Vec::new();
    }
    let mut counted = state.clone();
    let is_crowded = |allocation: &mut &Allocation| {
        let Some(node) = state.index.node_of(allocation) else {
            return false;
        };
        let fits = filters.iter().all(|filter| counted.accepts(filter, node));
        if fits {
            counted.count(&demand.group.name, node);
        }
        !fits
    };
    kept.extract_if(.., is_crowded).collect()
}

fn place<'a>(state: &mut Fleet<'a>, demand: &Demand<'a>, nodes: &[NodeId], outcome: &mut Placed<'a>) {
    let mut filters = Vec::new();
    // A node that has refused one allocation refuses the next, so with equal filters it is not asked again.
    let mut candidates: Vec<NodeId> = Vec::new();
    for &index in &outcome.indexes {
        if filters.is_empty() || demand.has_volumes() {
            let own = demand.filters_for(state, index);
            if own != filters {
                let suitable = state.suitable(&own);
                candidates = nodes
                    .iter()
                    .rev()
                    .copied()
                    .filter(|node| suitable.contains(*node))
                    .collect();
                filters = own;
            }
        }
        while candidates
            .pop_if(|node| !filters.iter().all(|filter| state.accepts(filter, *node)))
            .is_some()
        {}
        match candidates.last() {
            Some(node) => {
                state.place(&demand.group.name, &filters, *node);
                outcome.placed += 1;
            }
            None if outcome.stuck.is_none() => outcome.stuck = Some((state.clone(), index)),
            None => {}
        }
    }
}

/// A system job passes over the nodes that do not suit it, but fails on one that has no room.
fn place_on_each_node<'a>(state: &mut Fleet<'a>, demand: &Demand<'a>, outcome: &mut Placed<'a>) {
    let filters = demand.filters_for(state, 0);
    let (on_room, others): (Vec<&Filter>, Vec<&Filter>) =
        filters.iter().partition(|filter| filter.is_about_room());
    let mut wanted = 0;
    for node in state.suitable(&filters).ones() {
        if others.iter().all(|filter| state.accepts(filter, node)) {
            wanted += 1;
            if on_room.iter().all(|filter| state.accepts(filter, node)) {
                state.place(&demand.group.name, &filters, node);
                outcome.placed += 1;
            }
        }
    }
    outcome.wanted = wanted.max(1);
    outcome.indexes = vec![0; outcome.wanted];
    if outcome.missing() > 0 {
        outcome.stuck = Some((state.clone(), 0));
    }
}
