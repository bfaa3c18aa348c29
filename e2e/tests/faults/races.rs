//! A node changes under a reconcile that is under way.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use zonewise_e2e::drill::Drill;
use zonewise_e2e::{Node, Operation, Proxy, Rig, Seen, ZONE, ZONE_ID, eventually};

fn is_patch_of(node: &'static str) -> impl Fn(&Seen) -> bool {
    move |seen| seen.is_node_patch() && seen.uri.path().ends_with(node)
}

#[tokio::test]
async fn a_patch_in_flight_neither_revives_a_deleted_node_nor_lands_on_its_namesake() -> Result<()> {
    let mut drill = Drill::start().await?;
    let controller = drill.start_controller(&[]).await?;

    drill.proxy.hold_node_patches();
    for name in ["deleted", "reborn"] {
        drill.join(Node::ec2(name, "us-east-1a")).await?;
        drill.proxy.wait_for(is_patch_of(name)).await?;
    }
    drill.leave("deleted").await?;
    drill.leave("reborn").await?;
    drill.join(Node::ec2("reborn", "us-east-1c")).await?;
    drill.proxy.restore();

    controller
        .wait_for_metric("zonewise_node_patches_total", &[("result", "stale")], 2)
        .await?;
    drill.wait_until_right().await?;
    assert_eq!(
        controller
            .metric("zonewise_node_patches_total", &[("result", "error")])
            .await?,
        0.0
    );
    controller.wait_for_metric("zonewise_nodes", &[], 2).await
}

#[tokio::test]
async fn a_slow_answer_about_an_old_instance_is_not_used_for_its_namesake() -> Result<()> {
    let mut drill = Drill::start().await?;
    let _controller = drill.start_controller(&[]).await?;
    // With no zone in the provider ID, only EC2's answer says where the node is.
    let in_zone = |zone| Node::ec2("reborn", zone).provider_id("aws:///{instance}");

    drill.rig.ec2.set_lag(Duration::from_secs(1));
    let calls_before = drill.rig.ec2.calls(Operation::DescribeInstances);
    drill.join(in_zone("us-east-1a")).await?;
    let is_asking = async || Ok(drill.rig.ec2.calls(Operation::DescribeInstances) > calls_before);
    eventually("the controller to ask EC2", is_asking).await?;
    drill.leave("reborn").await?;
    drill.join(in_zone("us-east-1b")).await?;

    drill.wait_until_right().await
}

#[tokio::test]
async fn a_zone_that_another_writer_sets_while_our_patch_is_in_flight_stays() -> Result<()> {
    let rig = Rig::start().await?;
    let proxy = Proxy::start(&rig.kubeconfig).await?;
    proxy.hold_node_patches();
    let labelled = Node::ec2("labelled", "us-east-1a");
    let blank = Node::ec2("blank", "us-east-1a");
    rig.join(&[labelled, blank]).await?;
    rig.api
        .patch("/api/v1/nodes/blank", &json!({"metadata": {"labels": null}}))
        .await?;
    let _controller = proxy.front(&rig.zonewise).start(&[]).await?;

    for name in ["labelled", "blank"] {
        proxy.wait_for(is_patch_of(name)).await?;
        rig.api.set_labels(name, json!({ZONE: "rack-7"})).await?;
    }
    proxy.restore();

    for name in ["labelled", "blank"] {
        rig.api.wait_for_label(name, ZONE_ID, "use1-az6").await?;
        assert_eq!(rig.api.labels(name).await?[ZONE], "rack-7");
    }
    rig.api
        .patch("/api/v1/nodes/blank", &json!({"metadata": {"labels": null}}))
        .await?;
    rig.api.wait_for_label("blank", ZONE_ID, "use1-az6").await
}
