//! Leader election.

use std::time::Duration;

use anyhow::Result;
use zonewise_e2e::drill::{Drill, Replica};
use zonewise_e2e::{Node, Rig, Signal, ZONE, eventually};

use crate::show;

fn assert_wrote_in_turn(first: &Replica, second: &Replica) {
    let last_of_first = first.patch_times().pop().expect("the first replica wrote");
    let first_of_second = *second.patch_times().first().expect("the second replica wrote");
    assert!(last_of_first < first_of_second, "both wrote for {:?}", last_of_first - first_of_second);
}

#[tokio::test]
async fn a_standby_is_ready_but_silent_until_the_leader_is_killed() -> Result<()> {
    let mut drill = Drill::start().await?;
    let (mut leader, standby) = drill.start_pair().await?;

    assert!(!standby.controller.is_leader().await?);
    assert_eq!(standby.controller.status("/healthz").await?, 200);
    let writes = standby.proxy.seen(|seen| !seen.method.is_safe() && !seen.uri.path().contains("/leases"));
    assert!(writes.is_empty(), "{writes:?}");

    show(&drill.lose_leader(&mut leader, Signal::KILL).await?);

    assert!(standby.controller.is_leader().await?);
    assert_wrote_in_turn(&leader, &standby);
    Ok(())
}

#[tokio::test]
async fn a_leader_hands_the_lease_over_on_sigterm() -> Result<()> {
    let mut drill = Drill::start().await?;
    let (mut leader, standby) = drill.start_pair().await?;
    let api = drill.rig.api.clone();
    let holder = async || {
        let mut lease = api.get("/apis/coordination.k8s.io/v1/namespaces/zonewise/leases/zonewise").await?;
        anyhow::Ok(lease["spec"]["holderIdentity"].take())
    };
    let old_holder = holder().await?;

    // A stopped standby cannot take the Lease, so only the leader can have changed it.
    standby.controller.process.signal(Signal::STOP)?;
    assert_eq!(leader.controller.terminate().await?, Some(0));
    assert_ne!(holder().await?, old_holder);
    standby.controller.process.signal(Signal::CONT)?;
    standby.wait_until_leader().await?;
    assert_ne!(holder().await?, old_holder, "two processes on one host have their own identities");

    let (mut leader, _standby) = (standby, drill.start_replica(&[]).await?);
    show(&drill.lose_leader(&mut leader, Signal::TERM).await?);
    Ok(())
}

#[tokio::test]
async fn a_leader_that_cannot_renew_stops_writing_before_another_starts_and_becomes_a_standby() -> Result<()>
{
    let mut drill = Drill::start().await?;
    let (old, mut new) = drill.start_pair().await?;

    // Only the Lease is out of reach, so nothing but its own clock keeps the old leader from writing.
    old.proxy.hold_leases();
    eventually("the standby to write", async || {
        drill.join_next().await?;
        tokio::time::sleep(Duration::from_millis(100)).await;
        Ok(new.patch_times().len() > 30)
    })
    .await?;
    assert!(!old.controller.is_leader().await?);

    old.proxy.restore();
    drill.join_next().await?;
    drill.wait_until_right().await?;
    assert_wrote_in_turn(&old, &new);
    assert_eq!(old.controller.status("/readyz").await?, 200);

    drill.lose_leader(&mut new, Signal::TERM).await?;
    assert!(old.controller.is_leader().await?);
    Ok(())
}

#[tokio::test]
async fn a_leader_that_was_frozen_past_its_lease_writes_nothing_when_it_wakes() -> Result<()> {
    let mut drill = Drill::start().await?;
    let (old, new) = drill.start_pair().await?;

    old.controller.process.signal(Signal::STOP)?;
    // The new leader's patch is held, so the old one wakes to a node that still needs labels.
    new.proxy.hold_node_patches();
    drill.join_next().await?;
    new.wait_until_leader().await?;
    old.controller.process.signal(Signal::CONT)?;
    eventually("the old leader to step down", async || Ok(!old.controller.is_leader().await?)).await?;
    old.controller.wait_for_metric("zonewise_nodes", &[], 2).await?;
    new.proxy.restore();

    drill.wait_until_right().await?;
    assert_wrote_in_turn(&old, &new);
    Ok(())
}

#[tokio::test]
async fn a_rolling_update_that_changes_the_flag_never_has_two_writers() -> Result<()> {
    let drill = Drill::on(Rig::start_with_switch(Some(true)).await?).await?;
    let nodes: Vec<Node> = (0..60).map(Node::numbered).collect();
    let (early, late) = nodes.split_at(10);
    let mut old = drill.start_replica(&["--zone-id-in-standard-key=false"]).await?;
    old.wait_until_leader().await?;
    let new = drill.start_replica(&["--zone-id-in-standard-key=true"]).await?;
    drill.rig.join(early).await?;
    drill.rig.wait_until_labelled(early).await?;

    // The old leader is told to stop while its patches are in flight.
    old.proxy.delay_node_patches(Duration::from_millis(700));
    drill.rig.join(late).await?;
    eventually("patches in flight", async || Ok(old.patch_times().len() > early.len())).await?;
    assert_eq!(old.controller.terminate().await?, Some(0));

    for node in &nodes {
        drill.rig.api.wait_for_label(node.name(), ZONE, node.zone_id()).await?;
    }
    drill.recorder.catch_up().await?;
    assert_wrote_in_turn(&old, &new);
    for node in &nodes {
        let values = drill.recorder.values(node.name(), ZONE);
        assert!(
            values == [node.zone(), node.zone_id()] || values == [node.zone_id()],
            "{}: {values:?}",
            node.name()
        );
    }
    Ok(())
}
