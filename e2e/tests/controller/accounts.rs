//! Clusters that span accounts, where one zone name has several IDs.

use anyhow::Result;
use zonewise_e2e::ec2::role_arn;
use zonewise_e2e::{Fault, LabelRecorder, Node, OTHER, Operation, REGION, Rig, ZONE, ZONE_ID};

use crate::{assert_zone, run_once, warning};

#[tokio::test]
async fn a_node_of_an_unknown_account_gets_its_zone_name_only_and_keeps_its_id() -> Result<()> {
    let rig = Rig::start().await?;
    let foreign = |name| Node::ec2(name, "us-east-1a").account(OTHER);
    rig.join(&[
        foreign("plain"),
        foreign("with-id").label(ZONE_ID, "use1-az1"),
        Node::ec2("ours", "us-east-1a"),
    ])
    .await?;

    let _controller = rig.zonewise.start(&[]).await?;

    assert!(
        warning(&rig, "InstanceNotFound", "plain")
            .await?
            .contains("--assume-role")
    );
    for (node, id) in [
        ("plain", None),
        ("with-id", Some("use1-az1")),
        ("ours", Some("use1-az6")),
    ] {
        rig.api.wait_for_label(node, ZONE, "us-east-1a").await?;
        assert_zone(&rig, node, Some("us-east-1a"), id).await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_instance_that_ec2_shows_late_is_asked_about_again() -> Result<()> {
    let rig = Rig::start().await?;
    let node = Node::ec2("early", "us-east-1b");
    rig.api.create(&node.json()).await?;
    let _controller = rig.zonewise.start(&[]).await?;
    rig.api.wait_for_label("early", ZONE, "us-east-1b").await?;
    warning(&rig, "InstanceNotFound", "early").await?;
    assert_zone(&rig, "early", Some("us-east-1b"), None).await?;

    rig.ec2.launch(node.instance().expect("an EC2 node").clone());

    rig.wait_until_labelled(&[node]).await?;
    let calls = rig.ec2.calls(Operation::DescribeInstances);
    assert!(calls <= 15, "{calls} calls is no backoff");
    Ok(())
}

#[tokio::test]
async fn with_a_role_each_node_uses_its_own_accounts_table() -> Result<()> {
    let rig = Rig::start().await?;
    let nodes = [
        Node::ec2("ours", "us-east-1a"),
        Node::ec2("theirs", "us-east-1a").account(OTHER),
        Node::ec2("theirs-without-zone", "us-east-1b")
            .account(OTHER)
            .provider_id("aws:///{instance}"),
        Node::ec2("theirs-with-our-id", "us-east-1c")
            .account(OTHER)
            .label(ZONE_ID, "use1-az2"),
    ];
    rig.join(&nodes).await?;
    let recorder = LabelRecorder::start(&rig.api).await?;

    run_once(&rig, &["--assume-role", &role_arn(OTHER)], 0).await?;

    rig.wait_until_labelled(&nodes).await?;
    recorder.catch_up().await?;
    assert_eq!(recorder.values("theirs", ZONE_ID), ["use1-az1"]);
    assert_eq!(rig.ec2.calls(Operation::AssumeRole), 1);
    Ok(())
}

#[tokio::test]
async fn a_role_that_cannot_be_assumed_holds_up_no_node_of_our_own_account() -> Result<()> {
    let rig = Rig::start().await?;
    let nodes = [
        Node::ec2("ours", "us-east-1a"),
        Node::ec2("theirs", "us-east-1a").account(OTHER),
    ];
    rig.join(&nodes).await?;
    let recorder = LabelRecorder::start(&rig.api).await?;
    rig.ec2.fail(Operation::AssumeRole, Fault::Deny);

    let controller = rig.zonewise.start(&["--assume-role", &role_arn(OTHER)]).await?;
    rig.wait_until_labelled(&nodes[..1]).await?;
    controller.wait_for_log(OTHER).await?;
    rig.ec2.recover();

    rig.wait_until_labelled(&nodes).await?;
    recorder.catch_up().await?;
    assert_eq!(recorder.values("theirs", ZONE_ID), ["use1-az1"]);
    Ok(())
}

#[tokio::test]
async fn without_describe_instances_the_table_is_trusted_until_a_node_contradicts_it() -> Result<()> {
    let rig = Rig::start().await?;
    rig.ec2.fail(Operation::DescribeInstances, Fault::Deny);
    let controller = rig.zonewise.start(&["--log-format", "json"]).await?;
    for index in 0..3 {
        let node = [Node::numbered(index)];
        rig.join(&node).await?;
        rig.wait_until_labelled(&node).await?;
    }
    let log = controller.log();
    assert_eq!(
        log.lines()
            .filter(|line| line.contains("DescribeInstances"))
            .count(),
        1,
        "said once"
    );
    let denied = [("operation", "DescribeInstances"), ("result", "denied")];
    assert!(controller.metric("zonewise_ec2_calls_total", &denied).await? >= 1.0);

    rig.join(&[Node::ec2("contradicts", "us-east-1a").account(OTHER).labelled()])
        .await?;
    warning(&rig, "ZoneConflict", "contradicts").await?;
    rig.join(&[Node::ec2("later", "us-east-1b").account(OTHER)])
        .await?;
    rig.api.wait_for_label("later", ZONE, "us-east-1b").await?;

    assert_zone(&rig, "contradicts", Some("us-east-1a"), Some("use1-az1")).await?;
    assert_zone(&rig, "later", Some("us-east-1b"), None).await?;

    // A contradiction that is there from the start counts before the first write.
    drop(controller);
    rig.join(&[Node::ec2("a-first-in-the-list", "us-east-1c").account(OTHER)])
        .await?;
    run_once(&rig, &[], 1).await?;
    assert_zone(&rig, "a-first-in-the-list", Some("us-east-1c"), None).await
}

#[tokio::test]
async fn a_role_that_cannot_be_assumed_is_named_and_fargate_nodes_get_their_zones_name() -> Result<()> {
    let rig = Rig::start().await?;
    rig.join(&[Node::bare("fargate").provider_id("aws:///us-east-1d/x/fargate-ip-10-0-0-1")])
        .await?;
    rig.ec2.require_external_id("agreed");
    let role = role_arn(OTHER);

    let controller = rig.zonewise.start(&["--assume-role", &role]).await?;

    rig.api.wait_for_label("fargate", ZONE, "us-east-1d").await?;
    controller
        .wait_for_log(&format!("cannot assume the role {role}"))
        .await?;
    let log = controller.log();
    assert!(
        log.contains("sts:TagSession") && !log.contains("working AWS credentials"),
        "{log}"
    );

    drop(controller);
    run_once(&rig, &["--assume-role", &role, "--external-id", "agreed"], 0).await?;
    assert_zone(&rig, "fargate", Some("us-east-1d"), Some("use1-az4")).await
}

#[tokio::test]
async fn the_warning_about_a_node_of_another_region_names_both_regions() -> Result<()> {
    let rig = Rig::start().await?;
    let far = Node::bare("far")
        .provider_id("aws:///eu-west-1a/i-0far")
        .label(REGION, "eu-west-1");
    rig.join(&[far]).await?;

    let _controller = rig.zonewise.start(&[]).await?;

    let note = warning(&rig, "ZoneUnresolved", "far").await?;
    assert!(
        note.contains("the region eu-west-1") && note.contains("us-east-1"),
        "{note}"
    );
    assert_zone(&rig, "far", None, None).await
}
