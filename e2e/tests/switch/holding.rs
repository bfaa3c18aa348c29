//! When the controller must not switch.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_e2e::ec2::role_arn;
use zonewise_e2e::{Fault, LabelRecorder, Node, OTHER, Operation, Proxy, Seen, ZONE, ZONE_ID};

use crate::cluster::{Cluster, Style, TO_IDS, TO_NAMES, three_nodes, wait_until_held};

#[tokio::test]
async fn a_held_switch_says_why_keeps_labelling_and_goes_ahead_once_clear() -> Result<()> {
    let mut cluster = Cluster::start().await?;
    let api = cluster.rig.api.clone();
    let blocker = cluster.add_blocker("us-east-1a").await?;
    let recorder = LabelRecorder::start(&api).await?;

    let controller = cluster.controller(&[TO_IDS]).await?;

    wait_until_held(&controller).await?;
    controller
        .wait_for_metric("zonewise_switch_blockers", &[("rule", "node-selector")], 1)
        .await?;
    controller.wait_for_log("DaemonSet/default/blocker").await?;
    let event = api.wait_for_event("SwitchHeld", "zonewise").await?;
    assert_eq!(event["type"], "Warning");
    assert!(
        event["note"].to_string().contains("DaemonSet/default/blocker"),
        "{event}"
    );

    cluster.wait_until_uniform(Style::Names).await?;
    api.set_labels("a", json!({ZONE_ID: null})).await?;
    cluster.join([Node::ec2("d", "us-east-1d")]).await?;
    cluster.wait_until_uniform(Style::Names).await?;
    assert_eq!(cluster.recorded_style().await?, Value::Null);

    api.delete(&blocker).await?;

    cluster.wait_until_uniform(Style::Ids).await?;
    controller.wait_for_metric("zonewise_switch_held", &[], 0).await?;
    controller
        .wait_for_metric("zonewise_switch_blockers", &[], 0)
        .await?;
    cluster.each_switched_once(&recorder).await
}

#[tokio::test]
async fn accept_overrides_one_rule_and_no_other() -> Result<()> {
    let cluster = Cluster::labelled().await?;
    cluster.add_blocker("us-east-1a").await?;
    cluster
        .rig
        .api
        .set_labels("a", json!({"karpenter.sh/nodepool": "default"}))
        .await?;
    let (one, both) = (
        ["--accept", "karpenter"],
        ["--accept", "karpenter", "--accept", "node-selector"],
    );

    assert_eq!(cluster.plan(&one).await?.verdict, "blocked");
    cluster.run_once(&[&[TO_IDS], &one[..]].concat(), 1).await?;
    cluster.is_uniform(Style::Names).await?;

    assert_eq!(cluster.plan(&both).await?.verdict, "safe");
    cluster.run_once(&[&[TO_IDS], &both[..]].concat(), 0).await?;
    cluster.is_uniform(Style::Ids).await
}

#[tokio::test]
async fn a_refused_read_holds_the_switch_until_the_right_is_granted() -> Result<()> {
    let cluster = Cluster::with(None, three_nodes().map(|node| Style::Names.label(node))).await?;

    let controller = cluster.controller(&[TO_IDS]).await?;

    wait_until_held(&controller).await?;
    cluster.rig.api.wait_for_event("SwitchHeld", "zonewise").await?;
    cluster.wait_until_uniform(Style::Names).await?;
    let plan = cluster.rig.zonewise.output(&["plan", "-o", "json"]).await?;
    assert_eq!(
        (plan.code, plan.json()?["verdict"].as_str()),
        (Some(1), Some("incomplete"))
    );

    cluster.rig.plane.install_chart(Some(true)).await?;

    cluster.wait_until_uniform(Style::Ids).await
}

#[tokio::test]
async fn a_node_that_would_keep_its_zone_name_holds_the_switch() -> Result<()> {
    let cluster = Cluster::labelled().await?;
    let hybrid = Node::bare("hybrid")
        .provider_id("eks-hybrid:///us-east-1/prod/rack-1")
        .label(ZONE, "us-east-1a");
    cluster.rig.join(&[hybrid]).await?;

    assert_eq!(cluster.plan(&[]).await?.verdict, "incomplete");
    cluster.run_once(&[TO_IDS], 1).await?;
    cluster.is_uniform(Style::Names).await
}

#[tokio::test]
async fn neither_a_selector_nor_a_dry_run_switches_anything() -> Result<()> {
    let cluster = Cluster::start().await?;

    for direction in [TO_IDS, TO_NAMES] {
        cluster
            .run_once(&[direction, "--selector", "kubernetes.io/hostname=a"], 2)
            .await?;
    }
    let dry_run = cluster
        .rig
        .zonewise
        .output(&["run", "--once", "--dry-run", TO_IDS])
        .await?
        .success()?;

    assert!(dry_run.contains(&format!("{ZONE}=use1-az6")), "{dry_run}");
    let writes = cluster.rig.writes()?;
    assert!(writes.is_empty(), "{writes:?}");
    Ok(())
}

#[tokio::test]
async fn without_the_flag_a_first_install_keeps_ids_and_reads_no_pods_or_volumes() -> Result<()> {
    let mut cluster = Cluster::with(None, three_nodes().map(|node| Style::Ids.label(node))).await?;

    let controller = cluster.controller(&[]).await?;
    cluster.wait_until_uniform(Style::Ids).await?;
    cluster.join([Node::ec2("d", "us-east-1d")]).await?;

    cluster.wait_until_uniform(Style::Ids).await?;
    controller
        .wait_for_metric("zonewise_zone_style", &[("style", "id")], 1)
        .await?;
    assert_eq!(cluster.recorded_style().await?, Value::Null);
    for request in cluster.rig.plane.requests()? {
        assert!(
            ["nodes", "configmaps", "events"].contains(&request.resource.as_str()),
            "{request:?}"
        );
        assert_ne!(request.code, 403, "{request:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_missing_table_of_another_account_holds_the_switch() -> Result<()> {
    let cluster = Cluster::labelled().await?;
    cluster.rig.ec2.fail(Operation::AssumeRole, Fault::Deny);
    let role = role_arn(OTHER);

    let _controller = cluster.controller(&[TO_IDS, "--assume-role", &role]).await?;

    let event = cluster.rig.api.wait_for_event("SwitchHeld", "zonewise").await?;
    assert!(event["note"].to_string().contains(&role), "{event}");
    assert!(event["regarding"]["uid"].is_string(), "{event}");
    cluster.is_uniform(Style::Names).await?;
    cluster.rig.ec2.recover();
    cluster.wait_until_uniform(Style::Ids).await
}

#[tokio::test]
async fn a_daemon_set_that_comes_while_the_check_reads_pods_holds_the_switch() -> Result<()> {
    let cluster = Cluster::labelled().await?;
    let proxy = Proxy::start(&cluster.rig.kubeconfig).await?;
    proxy.hold_pod_lists();
    let mut run = proxy.front(&cluster.rig.zonewise).spawn(&["--once", TO_IDS])?;
    proxy.wait_for(Seen::is_pod_list).await?;
    // Time for any list that runs beside that of pods to end.
    tokio::time::sleep(Duration::from_secs(2)).await;

    cluster.add_blocker("us-east-1a").await?;
    proxy.restore();

    assert_eq!(run.process.wait().await?, Some(1));
    cluster.is_uniform(Style::Names).await
}
