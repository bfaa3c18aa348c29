//! `--once`: the same loops, ended when nothing is left to do.

use std::time::Duration;

use anyhow::Result;
use tracing::warn;
use zonewise_topology::labelling::{NodeState, Provider};
use zonewise_topology::{keys, text};

use super::Context;
use super::fleet::Fleet;
use super::guard::Guard;
use super::outage::Outage;
use super::state::Keeper;
use super::tracked::Tracked;

/// A single run waits this long for something that keeps failing.
pub const PATIENCE: Duration = Duration::from_secs(15);

/// Says whether every EC2 node is labelled, and no switch is held.
pub async fn run(context: &Context, keeper: &Keeper<'_>) -> Result<bool> {
    let ec2_is_down = |fleet: &Fleet| fleet.ec2_outages.values().any(|outage| outage.age() > PATIENCE);
    let mut is_held = false;
    if let Some(mut guard) = Guard::new(context, keeper) {
        let was_recorded = guard.is_recorded();
        is_held = !was_recorded
            && tokio::select! {
                switched = guard.try_switch() => !switched,
                () = context.until(|fleet| ec2_is_down(fleet) && fleet.knowledge.table.is_empty()) => true,
            };
        if !is_held {
            guard.finish(!was_recorded).await;
        }
    }
    context
        .until(|fleet| {
            let is_beyond_us = |tracked: &Tracked| {
                tracked.patch_outage.age() > PATIENCE / 3
                    || (ec2_is_down(fleet) && tracked.state == NodeState::Waiting)
            };
            let is_done = fleet.tracked().all(|tracked| tracked.settled || is_beyond_us(tracked));
            fleet.is_listed() && is_done && (fleet.knowledge.is_complete() || ec2_is_down(fleet))
        })
        .await;
    if let Err(error) = keeper.sync(None, &Outage::default()).await {
        warn!("cannot store the zone table in the namespace {}: {error}", keeper.namespace);
    }
    let _ = tokio::time::timeout(PATIENCE, context.events.flush()).await;

    let fleet = context.fleet();
    let is_unlabelled = |tracked: &&Tracked| {
        let lacks = |key| tracked.node.label(key).is_none();
        let lacks_label = lacks(keys::ZONE_ID) || (lacks(keys::ZONE) && fleet.policy().style().is_some());
        let is_ours = Provider::of(&tracked.node).is_aws() && !tracked.node.is_uninitialized();
        tracked.state == NodeState::Outdated || (is_ours && lacks_label)
    };
    let unlabelled: Vec<_> =
        fleet.tracked().filter(is_unlabelled).map(|tracked| tracked.node.name()).collect();
    if !unlabelled.is_empty() {
        warn!("{} stayed unlabelled: {}", text::count(unlabelled.len(), "node"), text::list(&unlabelled, 10));
    }
    Ok(unlabelled.is_empty() && !is_held)
}
