//! Leader election.

use std::time::Duration;

use anyhow::Result;
use zonewise_e2e::drill::{Drill, Replica};
use zonewise_e2e::{Node, Rig, Seen, Signal, ZONE, eventually};

use crate::show;

/// Every patch of `first` landed before `second` sent any.
fn assert_wrote_in_turn(first: &Replica, second: &Replica) {
    let landings = first
        .patches()
        .into_iter()
        .map(|patch| patch.landed().expect("a patch can still land"));
    let last_of_first = landings.max().expect("the first replica wrote");
    let first_of_second = second.patches().first().expect("the second replica wrote").at;
    assert!(
        last_of_first < first_of_second,
        "both wrote for {:?}",
        last_of_first - first_of_second
    );
}

#[tokio::test]
async fn a_standby_is_ready_but_silent_until_the_leader_is_killed() -> Result<()> {
    let mut drill = Drill::start().await?;
    let (mut leader, standby) = drill.start_pair().await?;

    assert!(!standby.controller.is_leader().await?);
    assert_eq!(standby.controller.status("/healthz").await?, 200);
    let writes = standby
        .proxy
        .seen(|seen| !seen.method.is_safe() && !seen.is_about_lease());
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
        let mut lease = api
            .get("/apis/coordination.k8s.io/v1/namespaces/zonewise/leases/zonewise")
            .await?;
        anyhow::Ok(lease["spec"]["holderIdentity"].take())
    };
    let old_holder = holder().await?;

    // A stopped standby cannot take the Lease, so only the leader can have changed it.
    standby.controller.process.signal(Signal::STOP)?;
    assert_eq!(leader.controller.terminate().await?, Some(0));
    assert_ne!(holder().await?, old_holder);
    standby.controller.process.signal(Signal::CONT)?;
    standby.wait_until_leader().await?;
    assert_ne!(
        holder().await?,
        old_holder,
        "two processes on one host have their own identities"
    );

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
        Ok(new.patches().len() > 30)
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
    eventually("the old leader to step down", async || {
        Ok(!old.controller.is_leader().await?)
    })
    .await?;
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
    eventually(
        "patches in flight",
        async || Ok(old.patches().len() > early.len()),
    )
    .await?;
    assert_eq!(old.controller.terminate().await?, Some(0));

    for node in &nodes {
        drill
            .rig
            .api
            .wait_for_label(node.name(), ZONE, node.zone_id())
            .await?;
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

#[tokio::test]
async fn on_sigterm_the_lease_is_kept_until_the_last_patch_has_landed() -> Result<()> {
    let mut drill = Drill::start().await?;
    let (mut old, new) = drill.start_pair().await?;
    old.proxy.delay_node_patches(Duration::from_secs(3));
    drill.join_next().await?;
    eventually("a patch in flight", async || Ok(old.patches().len() == 2)).await?;

    assert_eq!(old.controller.terminate().await?, Some(0));

    let release = old
        .proxy
        .seen(Seen::is_about_lease)
        .pop()
        .expect("the leader released the Lease");
    assert!(
        old.patches()[1]
            .landed()
            .is_some_and(|landed| landed < release.at)
    );
    drill.join_next().await?;
    drill.wait_until_right().await?;
    assert_wrote_in_turn(&old, &new);
    Ok(())
}

#[tokio::test]
async fn two_idle_replicas_make_few_requests_and_say_who_they_are() -> Result<()> {
    // One whole watch and ten renewals.
    const IDLE: Duration = Duration::from_secs(40);
    let mut drill = Drill::start().await?;
    let (leader, standby) = drill.start_pair().await?;
    tokio::time::sleep(Duration::from_secs(2)).await;
    let requests = || {
        [&leader, &standby]
            .map(|replica| replica.proxy.seen(|_| true))
            .concat()
    };
    let before = requests().len();

    tokio::time::sleep(IDLE).await;

    let per_hour = (requests().len() - before) as u64 * 3600 / IDLE.as_secs();
    eprintln!("two idle replicas make {per_hour} requests an hour");
    assert!(per_hour <= 2000, "{per_hour} requests an hour");
    let is_named = |seen: &Seen| {
        seen.user_agent
            .as_ref()
            .is_some_and(|agent| agent.starts_with("zonewise/"))
    };
    assert!(requests().iter().all(is_named));
    Ok(())
}
