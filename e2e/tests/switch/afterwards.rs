//! Life after a switch to IDs.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use zonewise_builders::manifest;
use zonewise_e2e::{BETA, LabelRecorder, Node, ZONE, eventually};

use crate::cluster::{Cluster, Style, TO_IDS, workload};
use crate::pods::Pods;

#[tokio::test]
async fn a_new_node_waits_for_the_cloud_controller_and_then_has_its_name_corrected() -> Result<()> {
    let mut cluster = Cluster::start().await?;
    let api = cluster.rig.api.clone();
    let controller = cluster.controller(&[TO_IDS]).await?;
    cluster.wait_until_uniform(Style::Ids).await?;
    let recorder = LabelRecorder::start(&api).await?;
    let node = Node::ec2("new", "us-east-1d");

    cluster
        .join([node.clone().no_provider_id().uninitialized()])
        .await?;
    controller.wait_for_nodes("waiting", 1).await?;
    let initialised = json!({
        "metadata": {"labels": {ZONE: node.zone(), BETA: node.zone()}},
        "spec": {"providerID": node.json()["spec"]["providerID"], "taints": null},
    });
    api.patch("/api/v1/nodes/new", &initialised).await?;

    cluster.wait_until_uniform(Style::Ids).await?;
    recorder.catch_up().await?;
    assert_eq!(recorder.values("new", ZONE), [node.zone(), node.zone_id()]);
    Ok(())
}

#[tokio::test]
async fn a_later_blocker_raises_an_alert_and_never_leaves_the_cluster_mixed() -> Result<()> {
    let mut cluster = Cluster::start().await?;
    let controller = cluster.controller(&[TO_IDS]).await?;
    cluster.wait_until_uniform(Style::Ids).await?;

    let blocker = cluster.add_blocker("us-east-1a").await?;

    let event = cluster.rig.api.wait_for_event("SwitchUnsafe", "zonewise").await?;
    assert_eq!(event["type"], "Warning");
    controller
        .wait_for_metric("zonewise_switch_blockers", &[("rule", "node-selector")], 1)
        .await?;
    assert_eq!(controller.metric("zonewise_switch_held", &[]).await?, 0.0);

    // One node arrives with a name, and on another a restarted kubelet puts the name back.
    cluster
        .join([Style::Names.label(Node::ec2("d", "us-east-1d"))])
        .await?;
    cluster
        .rig
        .api
        .set_labels("a", json!({ZONE: "us-east-1a"}))
        .await?;
    cluster.wait_until_uniform(Style::Ids).await?;

    cluster.rig.api.delete(&blocker).await?;
    controller
        .wait_for_metric("zonewise_switch_blockers", &[], 0)
        .await
}

#[tokio::test]
async fn losing_the_flag_and_its_rights_keeps_ids() -> Result<()> {
    let mut cluster = Cluster::start().await?;
    cluster.run_once(&[TO_IDS], 0).await?;
    cluster.rig.plane.install_chart(None).await?;
    let recorder = LabelRecorder::start(&cluster.rig.api).await?;

    let _controller = cluster.controller(&[]).await?;
    cluster
        .join([
            Node::ec2("d", "us-east-1d"),
            Style::Names.label(Node::ec2("named", "us-east-1a")),
        ])
        .await?;

    cluster.wait_until_uniform(Style::Ids).await?;
    assert_eq!(cluster.recorded_style().await?, "id");
    recorder.catch_up().await?;
    for node in cluster.nodes.iter().filter(|node| node.name() != "named") {
        assert_eq!(recorder.values(node.name(), ZONE), [node.zone_id()]);
    }
    Ok(())
}

#[tokio::test]
async fn endpoint_slices_get_the_new_zones() -> Result<()> {
    let cluster = Cluster::labelled().await?;
    let (api, pods) = (&cluster.rig.api, Pods::start(&cluster).await?);
    let spec =
        json!({"selector": {"app": "near"}, "ports": [{"port": 80}], "trafficDistribution": "PreferClose"});
    let service = manifest("Service", "default/near", spec);
    api.create_all([service, workload("DaemonSet", "near", json!({}))])
        .await?;
    pods.wait_until_on("near", &["a", "b", "c"]).await?;
    wait_for_endpoints(&cluster, Style::Names).await?;

    let _controller = cluster.controller(&[TO_IDS]).await?;

    wait_for_endpoints(&cluster, Style::Ids).await
}

async fn wait_for_endpoints(cluster: &Cluster, style: Style) -> Result<()> {
    let path = "/apis/discovery.k8s.io/v1/endpointslices?labelSelector=kubernetes.io/service-name%3Dnear";
    eventually("the endpoints to show each node's zone", async || {
        let slices = cluster.rig.api.list(path).await?;
        let endpoints: Vec<&Value> = slices
            .iter()
            .filter_map(|slice| slice["endpoints"].as_array())
            .flatten()
            .collect();
        for node in &cluster.nodes {
            let is_right = |endpoint: &&Value| {
                endpoint["nodeName"] == node.name()
                    && endpoint["zone"] == style.of(node)
                    && endpoint["hints"]["forZones"][0]["name"] == style.of(node)
            };
            ensure!(endpoints.iter().any(is_right), "{endpoints:?}");
        }
        Ok(true)
    })
    .await
}
