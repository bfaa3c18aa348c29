//! Why an allocation finds no node, in one sentence and a few more.

use std::cmp::Reverse;

use itertools::Itertools;
use zonewise_diagnosis::{Cause, Reason};
use zonewise_model::nomad::resources;
use zonewise_model::text;
use zonewise_simulator::filters::Findings;
use zonewise_simulator::state::{NodeId, Nodes};

use crate::filter::Filter;
use crate::fleet::Fleet;

const MOST_VALUES: usize = 3;

pub fn describe(state: &Fleet<'_>, findings: &Findings<Filter>) -> Cause {
    let positions = findings.smallest_cause();
    let Some((last, leading)) = positions.split_last() else {
        return Reason::NoNodes.into();
    };
    let left = findings.passing_all(leading.iter().copied());
    let filters = || positions.iter().map(|position| &findings.filters[*position]);
    let mut clauses: Vec<String> = filters().map(|filter| filter.demand(state)).collect();
    if let [_, .., last] = &mut clauses[..] {
        last.insert_str(0, "and ");
    }
    let found = tally(state, &findings.filters[*last], &left, !leading.is_empty());
    let rules = filters().map(|filter| filter.rule().into()).collect();

    let mut details = Vec::new();
    if let Some(&node) = nearest(state, findings, &left).first() {
        let name = &state.index.names[node.index()];
        let others: Vec<String> = findings
            .failing_on(node)
            .filter(|position| position != last)
            .map(|position| findings.filters[position].demand(state))
            .collect();
        details.extend(holders(state, &findings.filters[*last], node));
        if !others.is_empty() {
            details.push(format!(
                "The nearest node, {name}, also falls short in this: {}.",
                others.join("; ")
            ));
        }
    }
    let clause = clauses.join(", ") + &found;
    Cause {
        details,
        ..Reason::Constraints { rules, clause }.into()
    }
}

/// For each set of filters that some of `nodes` fail, the node with most room. The nearest come first.
pub fn nearest(state: &Fleet<'_>, findings: &Findings<Filter>, nodes: &Nodes) -> Vec<NodeId> {
    findings.nearest_by(nodes, |filter, node| match filter {
        Filter::Resource(resource, asked) => {
            1000 - state.free(node, *resource).unwrap_or(0).clamp(0, *asked) * 1000 / asked
        }
        _ => 1000,
    })
}

/// `; 3 nodes have none`.
fn tally(state: &Fleet<'_>, filter: &Filter, nodes: &Nodes, is_narrowed: bool) -> String {
    let count = nodes.count();
    let left = if is_narrowed { " left" } else { "" };
    if let (Filter::Resource(resource, _), 2..) = (filter, count) {
        let roomiest = nodes
            .ones()
            .max_by_key(|node| (state.free(*node, *resource), Reverse(*node)))
            .expect("there are several");
        let name = &state.index.names[roomiest.index()];
        return format!(
            "; of the {count} nodes{left}, {name} has the most: {}",
            filter.found(state, roomiest)
        );
    }
    let counts = nodes.ones().counts_by(|node| filter.found(state, node));
    let by_found: Vec<(String, usize)> = counts
        .into_iter()
        .sorted()
        .sorted_by_key(|(_, count)| Reverse(*count))
        .collect();
    match (&by_found[..], nodes.ones().next()) {
        ([(found, _)], _) if found.is_empty() => String::new(),
        ([(found, 1)], Some(node)) => {
            format!(
                "; the only node{left}, {}, has {found}",
                state.index.names[node.index()]
            )
        }
        ([(found, _)], _) if is_narrowed => format!("; the {count} nodes left have {found}"),
        ([(found, _)], _) => format!("; {count} nodes have {found}"),
        _ => {
            let have = |count: usize, what: &str| {
                format!("{count} {} {what}", if count == 1 { "has" } else { "have" })
            };
            let (shown, rest) = by_found.split_at(if by_found.len() > MOST_VALUES + 1 {
                MOST_VALUES
            } else {
                by_found.len()
            });
            let rest = Some(rest.iter().map(|(_, count)| count).sum()).filter(|count| *count > 0);
            let parts = shown
                .iter()
                .map(|(found, count)| have(*count, found))
                .chain(rest.map(|count| have(count, "something else")));
            format!("; of the {count} nodes{left}, {}", text::and(parts))
        }
    }
}

fn holders(state: &Fleet<'_>, filter: &Filter, node: NodeId) -> Option<String> {
    let Filter::Resource(resource, _) = filter else {
        return None;
    };
    let held = |allocation| {
        Some((
            resources::held_by(allocation)?[*resource as usize],
            allocation.title(),
        ))
    };
    let mut holders: Vec<(i64, &str)> = state
        .residents(node)
        .filter_map(held)
        .filter(|(amount, _)| *amount > 0)
        .collect();
    holders.sort_by_key(|(amount, title)| (Reverse(*amount), *title));
    let shares = holders
        .iter()
        .map(|(amount, title)| format!("{title} holds {}", resource.spell(*amount)));
    (!holders.is_empty()).then(|| {
        format!(
            "On {}, {}.",
            state.index.names[node.index()],
            text::list(shares, 3)
        )
    })
}
