//! The flags of `zonewise run`, and how it ends.

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_builders::{class, controller_state};
use zonewise_e2e::{Fault, Node, OTHER, Proxy, Rig, ZONE_ID, eventually, fleet};

use crate::{assert_zone, run_once};

#[tokio::test]
async fn once_exits_with_1_only_when_an_ec2_node_stays_unlabelled() -> Result<()> {
    let rig = Rig::start().await?;
    run_once(&rig, &[], 0).await?;

    rig.join(&[
        Node::ec2("ours", "us-east-1a"),
        Node::bare("gce").provider_id("gce://project/zone/gce"),
    ])
    .await?;
    run_once(&rig, &[], 0).await?;
    assert_zone(&rig, "ours", Some("us-east-1a"), Some("use1-az6")).await?;

    rig.join(&[
        Node::ec2("theirs", "us-east-1a").account(OTHER),
        Node::ec2("more", "us-east-1b"),
    ])
    .await?;
    run_once(&rig, &[], 1).await?;
    assert_zone(&rig, "more", Some("us-east-1b"), Some("use1-az1")).await
}

#[tokio::test]
async fn once_gives_up_when_ec2_or_the_cluster_is_out_of_reach() -> Result<()> {
    let rig = Rig::start().await?;
    rig.join(&fleet(1)).await?;
    rig.ec2.fail_all(Fault::Deny);
    let proxy = Proxy::start(&rig.kubeconfig).await?;
    proxy.cut();

    let mut without_ec2 = rig.zonewise.spawn(&["--once"])?;
    let mut without_cluster = proxy.front(&rig.zonewise).spawn(&["--once"])?;

    assert!(matches!(without_ec2.process.wait().await?, Some(1 | 2)));
    assert!(
        without_ec2.log().contains("DescribeAvailabilityZones"),
        "the log names the missing right"
    );
    assert_eq!(without_cluster.process.wait().await?, Some(2));
    assert_eq!(rig.api.labels("node-00000").await?.get(ZONE_ID), None);
    Ok(())
}

#[tokio::test]
async fn a_dry_run_prints_the_changes_and_writes_nothing() -> Result<()> {
    let rig = Rig::start().await?;
    rig.join(&[
        Node::ec2("plain", "us-east-1a"),
        Node::ec2("spoilt", "us-east-1b").label(ZONE_ID, "use1-az4"),
    ])
    .await?;

    let printed = rig
        .zonewise
        .output(&["run", "--once", "--dry-run"])
        .await?
        .success()?;
    for wanted in ["plain", "us-east-1a", "use1-az6", "spoilt", "use1-az1"] {
        assert!(printed.contains(wanted), "{wanted} is not in {printed:?}");
    }

    // Not even a Lease, or a Warning about a node that it cannot find.
    let mut controller = rig.zonewise.start(&["--dry-run", "--leader-elect"]).await?;
    rig.join(&[
        Node::ec2("theirs", "us-east-1d").account(OTHER),
        Node::ec2("late", "us-east-1c"),
    ])
    .await?;
    controller.wait_for_log("use1-az2").await?;
    assert_eq!(controller.terminate().await?, Some(0));

    let writes = rig.writes()?;
    assert!(writes.is_empty(), "{writes:?}");
    Ok(())
}

#[tokio::test]
async fn a_dry_run_logs_what_it_would_do_and_never_that_it_did() -> Result<()> {
    let rig = Rig::start_with_switch(Some(true)).await?;
    rig.join(&[Node::ec2("a", "us-east-1a").labelled()]).await?;
    rig.api.create(&controller_state("zonewise", None, "[")).await?;
    let flags = ["--dry-run", "--zone-id-in-standard-key", "--check-interval", "1"];

    let controller = rig.zonewise.start(&flags).await?;
    controller.wait_for_log("would label node a").await?;
    let class = class("Immediate", &["us-east-1a"]);
    rig.api.create(&class).await?;
    controller.wait_for_log("SwitchUnsafe").await?;

    let log = controller.log();
    for said in ["would switch", "nodes would hold", "would be written again"] {
        assert!(log.contains(said), "{said:?} is not in {log}");
    }
    for claim in ["now holds", "switching", "SwitchStarted", "SwitchFinished"] {
        assert!(!log.contains(claim), "{claim:?} is in {log}");
    }
    Ok(())
}

#[tokio::test]
async fn a_zone_map_in_any_of_its_forms_replaces_aws() -> Result<()> {
    let rig = Rig::start().await?;
    let zone = json!({"ZoneName": "us-east-1a", "ZoneId": "use1-az3", "RegionName": "us-east-1", "State": "available"});
    let forms = [
        (json!({"AvailabilityZones": [zone]}).to_string(), "use1-az3"),
        (
            "AvailabilityZones:\n- ZoneName: us-east-1a\n  ZoneId: use1-az4\n".to_owned(),
            "use1-az4",
        ),
        (json!({"us-east-1a": "use1-az5"}).to_string(), "use1-az5"),
        ("us-east-1a: use1-az2\n".to_owned(), "use1-az2"),
    ];
    let file = rig.plane.dir().join("zones").display().to_string();
    for (text, id) in forms {
        std::fs::write(&file, text)?;
        rig.join(&[Node::ec2("mapped", "us-east-1a")]).await?;

        run_once(&rig, &["--zone-map", &file], 0).await?;

        assert_zone(&rig, "mapped", Some("us-east-1a"), Some(id)).await?;
        rig.api.delete("/api/v1/nodes/mapped").await?;
    }
    assert_eq!(rig.ec2.total_calls(), 0);

    std::fs::write(&file, "{\"us-east-1a\": ")?;
    let refused = rig
        .zonewise
        .output(&["run", "--once", "--zone-map", &file])
        .await?;
    assert!(
        refused.code == Some(2) && refused.stderr.contains(&file),
        "{refused:?}"
    );
    Ok(())
}

#[tokio::test]
async fn a_selector_from_the_environment_limits_the_nodes_that_are_managed() -> Result<()> {
    let rig = Rig::start().await?;
    let nodes = [
        Node::ec2("inside", "us-east-1a").label("pool", "aws"),
        Node::ec2("outside", "us-east-1b"),
    ];
    rig.join(&nodes).await?;

    let controller = rig
        .zonewise
        .clone()
        .env("ZONEWISE_SELECTOR", "pool=aws")
        .start(&[])
        .await?;
    controller.wait_for_nodes("ok", 1).await?;
    assert_zone(&rig, "outside", None, None).await?;
    assert_eq!(rig.ec2.asked_about().len(), 1);

    rig.api.set_labels("outside", json!({"pool": "aws"})).await?;
    rig.wait_until_labelled(&nodes).await
}

#[tokio::test]
async fn sigterm_ends_it_with_0_even_while_ec2_hangs_and_json_logs_are_json() -> Result<()> {
    let rig = Rig::start().await?;
    rig.join(&fleet(1)).await?;
    rig.ec2.fail_all(Fault::Hang);
    let zonewise = rig.zonewise.clone().without_env("AWS_REGION");
    let mut controller = zonewise
        .start(&["--log-format", "json", "--region", "us-east-1"])
        .await?;
    eventually("a call to EC2", async || Ok(rig.ec2.total_calls() > 0)).await?;

    assert_eq!(controller.terminate().await?, Some(0));

    let lines: Vec<Value> = controller
        .log()
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()?;
    assert!(
        !lines.is_empty() && lines.iter().all(|line| line["level"].is_string()),
        "{lines:?}"
    );
    Ok(())
}
