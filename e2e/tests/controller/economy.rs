//! The calls that the controller does not make.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use zonewise_e2e::{Node, Operation, Rig, ZONE_ID, eventually, fleet};

#[tokio::test]
async fn nothing_is_written_at_rest_or_on_a_restart() -> Result<()> {
    let rig = Rig::start().await?;
    let nodes = fleet(30);
    rig.join(&nodes).await?;
    let mut controller = rig.zonewise.start(&[]).await?;
    controller.wait_for_nodes("ok", 30).await?;
    let has_state = async || Ok(rig.writes()?.iter().any(|write| write.resource == "configmaps"));
    eventually("the zone table to be published", has_state).await?;
    let ec2_calls = rig.ec2.total_calls();

    for node in &nodes {
        let heartbeat = json!({"status": {"nodeInfo": {"bootID": "rebooted"}}});
        rig.api
            .patch(&format!("/api/v1/nodes/{}/status", node.name()), &heartbeat)
            .await?;
        rig.api.set_labels(node.name(), json!({"team": "shop"})).await?;
    }
    // Events arrive in order: once this node is counted, all of the above was seen.
    rig.join(&[Node::bare("marker").provider_id("gce://project/zone/marker")])
        .await?;
    controller.wait_for_nodes("skipped", 1).await?;
    assert_eq!(rig.ec2.total_calls(), ec2_calls);
    assert_eq!(controller.terminate().await?, Some(0));
    assert_eq!(rig.node_patches()?.len(), nodes.len());

    let writes = rig.writes()?.len();
    let mut controller = rig.zonewise.start(&[]).await?;
    controller.wait_for_nodes("ok", 30).await?;
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(controller.terminate().await?, Some(0));

    let new_writes = rig.writes()?.split_off(writes);
    assert!(new_writes.is_empty(), "{new_writes:?}");
    assert!(
        rig.ec2.total_calls() <= ec2_calls + 2,
        "a restart asks once for the table and once for the instances"
    );
    let requests = rig.plane.requests()?;
    assert!(
        !requests
            .iter()
            .any(|request| request.resource == "nodes" && request.verb == "get")
    );
    assert!(
        !requests.iter().any(|request| request.code == 403),
        "the chart's rights suffice: {requests:?}"
    );
    Ok(())
}

#[tokio::test]
async fn instances_are_confirmed_once_in_batches_and_unlabelled_ones_first() -> Result<()> {
    let rig = Rig::start().await?;
    // The unlabelled ones come last in the list of nodes.
    let mut nodes: Vec<Node> = (0..410).map(|index| Node::numbered(index).labelled()).collect();
    let unlabelled: Vec<Node> = (410..450).map(Node::numbered).collect();
    nodes.extend(unlabelled.clone());
    rig.join(&nodes).await?;
    rig.ec2.set_page_size(150);
    rig.ec2.set_lag(Duration::from_millis(50));

    let controller = rig.zonewise.start(&[]).await?;
    rig.wait_until_labelled(&unlabelled).await?;
    eventually("every instance to be confirmed", async || {
        Ok(rig.ec2.asked_about().len() >= nodes.len())
    })
    .await?;
    rig.api.set_labels("node-00000", json!({ZONE_ID: null})).await?;
    rig.wait_until_labelled(&nodes).await?;
    controller.wait_for_nodes("ok", 450).await?;

    let asked = rig.ec2.asked_about();
    assert_eq!(asked.len(), nodes.len());
    assert_eq!(asked.iter().collect::<BTreeSet<_>>().len(), nodes.len());
    let calls = rig.ec2.calls(Operation::DescribeInstances);
    assert!(calls <= 6, "{calls} calls for three batches of at most two pages");
    assert_eq!(
        controller
            .metric("zonewise_ec2_calls_total", &[("result", "error")])
            .await?,
        0.0
    );
    // Batches that are sent together arrive in any order, so only the last one is certain to be later.
    let position = |node: &Node| {
        asked
            .iter()
            .position(|id| Some(id) == node.instance().map(|instance| &instance.id))
    };
    assert!(unlabelled.iter().all(|node| position(node) < Some(400)));
    Ok(())
}
