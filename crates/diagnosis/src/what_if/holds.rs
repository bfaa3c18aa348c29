//! The nodes that Karpenter does not start on, by pool or by cause.
//!
//! An upgrade is played as if nothing held them, so a cure is proven once it lifts its hold.

use std::mem::discriminant;

use itertools::Itertools;
use zonewise_model::Str;
use zonewise_simulator::scenario::{Hold, Replacement, Scenario};
use zonewise_simulator::state::{NodeId, State};

use super::BlockedBy;
use crate::cures::{self, Change, drift};

pub fn all(state: &mut State<'_>, scenario: &Scenario, replacement: &Replacement) -> Vec<BlockedBy> {
    let by_hold = replacement
        .holds
        .iter()
        .map(|(node, hold)| (hold, *node))
        .into_group_map();
    by_hold
        .into_iter()
        .sorted()
        .map(|(hold, held)| report(state, scenario, hold, &held))
        .collect()
}

fn report(state: &mut State<'_>, scenario: &Scenario, hold: &Hold, held: &[NodeId]) -> BlockedBy {
    let nodes: Vec<Str> = held.iter().map(|node| state.node(*node).name().clone()).collect();
    let mut cures = cures::choose(drift::proposals(state, hold, &nodes), 1, |changes| {
        state.trial(|state| Some(usize::from(still_holds(state, scenario, hold, held, changes)?)))
    });
    cures.extend(drift::untried(state, hold));
    BlockedBy {
        workload: match hold {
            Hold::ProtectedNode => format!("Node/{}", nodes[0]),
            Hold::Budget { pool, .. } | Hold::Limits(pool) => format!("NodePool/{pool}"),
            Hold::NotRunning => "Karpenter".to_owned(),
        },
        rule: hold.into(),
        node: nodes[0].clone(),
        nodes,
        for_good: true,
        typical: true,
        message: hold.to_string(),
        cures,
    }
}

/// `None` where a change cannot be made.
fn still_holds(
    state: &mut State<'_>,
    scenario: &Scenario,
    hold: &Hold,
    held: &[NodeId],
    changes: &[Change],
) -> Option<bool> {
    for change in changes {
        change.apply_to_cluster(state)?;
    }
    let nodes = state.nodes(held.iter().copied());
    let after = Replacement::new(state, nodes, scenario.max_unavailable);
    Some(
        after
            .holds
            .iter()
            .any(|(_, other)| discriminant(other) == discriminant(hold)),
    )
}
