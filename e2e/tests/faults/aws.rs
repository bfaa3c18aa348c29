//! EC2 fails.

use std::time::Duration;

use anyhow::Result;
use zonewise_e2e::drill::{Drill, Outage};
use zonewise_e2e::ec2::role_arn;
use zonewise_e2e::{Fault, Node, OTHER, Operation, Rig, ZONE, ZONE_ID, eventually};

use crate::show;

const LENGTH: Duration = Duration::from_secs(3);
const CALLS: &str = "zonewise_ec2_calls_total";

/// The node is of the second account, so a guess from the first one's table would be a wrong value.
async fn nothing_is_guessed_during(faults: &[(Fault, &str)]) -> Result<()> {
    let mut drill = Drill::start().await?;
    for &(fault, result) in faults {
        let controller = drill
            .start_controller(&["--assume-role", &role_arn(OTHER)])
            .await?;
        let calls_before = drill.rig.ec2.total_calls();

        show(
            &drill
                .suffer(Outage::Ec2(fault), LENGTH, drill.next_node().account(OTHER))
                .await?,
        );

        let calls = drill.rig.ec2.total_calls() - calls_before;
        assert!(calls <= 40, "{calls} calls during {fault:?} is no backoff");
        assert!(
            controller.metric(CALLS, &[("result", result)]).await? >= 1.0,
            "{}",
            controller.metrics().await?
        );
    }
    Ok(())
}

#[tokio::test]
async fn nothing_is_guessed_while_ec2_throttles_or_hangs() -> Result<()> {
    nothing_is_guessed_during(&[(Fault::Throttle, "throttled"), (Fault::Hang, "error")]).await
}

#[tokio::test]
async fn junk_and_expired_credentials_are_not_taken_for_answers() -> Result<()> {
    nothing_is_guessed_during(&[(Fault::Junk, "error"), (Fault::ExpiredCredentials, "error")]).await
}

#[tokio::test]
async fn a_controller_that_starts_without_ec2_removes_nothing_and_catches_up() -> Result<()> {
    let mut drill = Drill::start().await?;
    drill.join(drill.next_node().labelled()).await?;

    for fault in [Fault::Deny, Fault::Throttle, Fault::Junk] {
        let newcomer = drill.next_node();
        drill.join(newcomer.clone()).await?;
        drill.rig.ec2.fail_all(fault);
        let controller = drill.rig.zonewise.start(&[]).await?;
        let has_failed = async || Ok(controller.metric(CALLS, &[]).await? >= 1.0);
        eventually("a call to EC2 to fail", has_failed).await?;

        assert_eq!(controller.status("/healthz").await?, 200, "{fault:?}");
        assert_eq!(
            drill.rig.api.labels(newcomer.name()).await?.get(ZONE_ID),
            None,
            "{fault:?}"
        );
        drill.rig.ec2.recover();
        drill.wait_until_right().await?;
    }

    assert!(!drill.rig.node_patches()?.contains(&"node-00000".to_owned()));
    Ok(())
}

#[tokio::test]
async fn a_node_that_joined_while_ec2_denied_is_asked_about_again() -> Result<()> {
    let mut drill = Drill::start().await?;
    // With two tables its zone name has two IDs, so only a later answer can label the node.
    let _controller = drill
        .start_controller(&["--assume-role", &role_arn(OTHER)])
        .await?;

    show(
        &drill
            .suffer(Outage::Ec2(Fault::Deny), LENGTH, drill.next_node().account(OTHER))
            .await?,
    );
    Ok(())
}

#[tokio::test]
async fn the_table_stands_in_while_ec2_denies_but_no_longer() -> Result<()> {
    let mut drill = Drill::start().await?;
    let controller = drill.start_controller(&[]).await?;
    let recovery = drill
        .suffer(Outage::Ec2(Fault::Deny), LENGTH, drill.next_node())
        .await?;
    assert!(controller.metric(CALLS, &[("result", "denied")]).await? >= 1.0);
    tokio::time::sleep(recovery.target).await;

    drill
        .rig
        .join(&[Node::ec2("foreign", "us-east-1a").account(OTHER)])
        .await?;

    drill
        .rig
        .api
        .wait_for_label("foreign", ZONE, "us-east-1a")
        .await?;
    assert_eq!(
        drill.rig.api.labels("foreign").await?.get(ZONE_ID),
        None,
        "our own table is wrong for it"
    );
    Ok(())
}

#[tokio::test]
async fn while_a_zone_is_disrupted_the_others_are_labelled_and_its_nodes_get_their_name() -> Result<()> {
    let rig = Rig::start().await?;
    rig.ec2.disrupt("us-east-1a");
    let without_zone = |name, zone| Node::ec2(name, zone).provider_id("aws:///{instance}");
    let hit = [
        Node::ec2("hit", "us-east-1a"),
        without_zone("hit-without-zone", "us-east-1a"),
    ];
    let spared = [
        Node::ec2("spared-b", "us-east-1b"),
        Node::ec2("spared-c", "us-east-1c"),
        without_zone("spared-without-zone", "us-east-1c"),
    ];
    // An ID that EC2 does not know fails every call that names it.
    let unknown = Node::ec2("unknown", "us-east-1b").account(OTHER);
    rig.join(&[&hit[..], &spared, &[unknown]].concat()).await?;

    let _controller = rig.zonewise.start(&[]).await?;

    rig.wait_until_labelled(&spared).await?;
    rig.api.wait_for_label("hit", ZONE, "us-east-1a").await?;
    rig.api.wait_for_event("InstanceNotFound", "unknown").await?;
    assert_eq!(rig.api.labels("hit").await?.get(ZONE_ID), None);
    rig.ec2.recover();
    rig.wait_until_labelled(&hit).await
}

fn zoneless_fleet() -> Vec<Node> {
    let zoneless = |index| Node::numbered(index).provider_id("aws:///{instance}");
    (0..400).map(zoneless).collect()
}

#[tokio::test]
async fn a_passing_error_costs_a_few_calls_and_not_one_for_each_zoneless_node() -> Result<()> {
    let rig = Rig::start().await?;
    let nodes = zoneless_fleet();
    rig.join(&nodes).await?;
    rig.ec2.set_lag(Duration::from_millis(50));

    for (errors, most_calls) in [(1, 12), (3, 20)] {
        let before = rig.ec2.total_calls();
        rig.ec2.fail_next_lookups(errors, Fault::InternalError);

        rig.zonewise.output(&["run", "--once"]).await?.success()?;

        let calls = rig.ec2.total_calls() - before;
        eprintln!("{calls} calls with {errors} errors");
        assert!(calls <= most_calls, "{calls} calls with {errors} errors");
    }
    rig.wait_until_labelled(&nodes).await
}

#[tokio::test]
async fn once_labels_every_zoneless_node_outside_a_disrupted_zone() -> Result<()> {
    let rig = Rig::start().await?;
    let mut nodes = zoneless_fleet();
    rig.join(&nodes).await?;
    rig.ec2.disrupt("us-east-1a");
    nodes.retain(|node| node.zone() != "us-east-1a");

    let mut controller = rig.zonewise.spawn(&["--once"])?;

    rig.wait_until_labelled(&nodes).await?;
    eprintln!("{} calls", rig.ec2.total_calls());
    assert_eq!(controller.process.wait().await?, Some(1));
    assert_eq!(rig.node_patches()?.len(), nodes.len());
    Ok(())
}

#[tokio::test]
async fn with_ec2_down_from_the_start_a_node_gets_the_name_in_its_provider_id() -> Result<()> {
    let rig = Rig::start().await?;
    rig.ec2.fail_all(Fault::Hang);
    rig.join(&[Node::ec2("a", "us-east-1a")]).await?;

    let controller = rig.zonewise.start(&[]).await?;

    rig.api.wait_for_label("a", ZONE, "us-east-1a").await?;
    controller.wait_for_nodes("waiting", 1).await?;
    assert_eq!(rig.api.labels("a").await?.get(ZONE_ID), None);
    Ok(())
}

#[tokio::test]
async fn an_ec2_that_answers_after_the_timeout_is_still_heard() -> Result<()> {
    let mut drill = Drill::start().await?;
    drill.rig.ec2.set_lag(Duration::from_secs(5));
    drill.join_next().await?;

    drill.rig.zonewise.output(&["run", "--once"]).await?.success()?;

    drill.wait_until_right().await
}

#[tokio::test]
async fn doubt_in_the_table_ends_with_the_denial_that_caused_it() -> Result<()> {
    let rig = Rig::start().await?;
    rig.ec2.fail(Operation::DescribeInstances, Fault::Deny);
    let spoilt = [Node::ec2("spoilt", "us-east-1a").label(ZONE_ID, "use1-az4")];
    rig.join(&spoilt).await?;
    let controller = rig.zonewise.start(&[]).await?;
    controller.wait_for_log("no longer trusted").await?;

    rig.ec2.recover();
    rig.wait_until_labelled(&spoilt).await?;
    rig.join(&[Node::bare("fargate").provider_id("aws:///us-east-1b/x/fargate-ip-10-0-0-1")])
        .await?;

    rig.api.wait_for_label("fargate", ZONE_ID, "use1-az1").await
}
