//! What the controller writes.

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_e2e::pod_zones::{PUBLISH, TABLE, id_on, wait_for_id};
use zonewise_e2e::{Fault, Node, OTHER, Rig, ZONE, ZONE_ID, eventually, eventually_some};

use crate::rig;

async fn wait_for_table(rig: &Rig, what: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
    eventually_some(what, async || {
        Ok(Some(rig.api.get(TABLE).await?["spec"].take()).filter(&holds))
    })
    .await
}

fn writes(rig: &Rig) -> Result<usize> {
    let writes = rig.writes()?;
    Ok(writes
        .iter()
        .filter(|write| write.resource == "zoneidtables")
        .count())
}

#[tokio::test]
async fn a_node_of_an_unknown_account_withdraws_its_name_until_it_leaves() -> Result<()> {
    let rig = rig().await?;
    let _controller = rig.zonewise.start(&[PUBLISH]).await?;
    rig.join(&[Node::ec2("ours", "us-east-1a")]).await?;
    wait_for_id(&rig.api, "ours", Some("use1-az6")).await?;

    let stranger = |name| Node::ec2(name, "us-east-1a").account(OTHER);
    rig.join(&[
        stranger("labelled").labelled(),
        stranger("plain").label(ZONE, "us-east-1a"),
    ])
    .await?;
    wait_for_id(&rig.api, "labelled", Some("use1-az1")).await?;
    assert_eq!(id_on(&rig.api, "plain").await?, None);
    assert_eq!(id_on(&rig.api, "ours").await?.as_deref(), Some("use1-az6"));
    let zones = &rig.api.get(TABLE).await?["spec"]["zones"];
    assert_eq!(
        [&zones["us-east-1a"], &zones["us-east-1b"]],
        [&Value::Null, &json!("use1-az1")]
    );

    for node in ["labelled", "plain"] {
        rig.api.delete(&format!("/api/v1/nodes/{node}")).await?;
    }
    wait_for_table(&rig, "the name to serve again", |table| {
        table["zones"]["us-east-1a"] == "use1-az6" && table["nodes"].is_null()
    })
    .await
    .map(drop)
}

#[tokio::test]
async fn the_table_is_repaired() -> Result<()> {
    let rig = rig().await?;
    let _controller = rig.zonewise.start(&[PUBLISH]).await?;
    let right = wait_for_table(&rig, "a table", |table| table["zones"].is_object()).await?;
    let damage =
        json!({"spec": {"zones": {"us-east-1a": "use1-az9"}, "nodes": {"junk": {"id": "use1-az9"}}}});
    rig.api.patch(TABLE, &damage).await?;
    wait_for_table(&rig, "an edit to be undone", |table| *table == right).await?;
    rig.api.delete(TABLE).await?;
    wait_for_table(&rig, "a new table", |table| *table == right)
        .await
        .map(drop)
}

#[tokio::test]
async fn a_restart_while_ec2_throttles_keeps_every_id_and_believes_no_label() -> Result<()> {
    let rig = rig().await?;
    rig.join(&[
        Node::ec2("ours", "us-east-1a"),
        Node::ec2("contested", "us-east-1b"),
        Node::ec2("stranger", "us-east-1a").account(OTHER).labelled(),
    ])
    .await?;
    rig.zonewise
        .output(&["run", "--once", PUBLISH])
        .await?
        .success()?;
    let mut expected = rig.api.get(TABLE).await?["spec"].take();

    for node in ["ours", "contested"] {
        rig.api.set_labels(node, json!({ZONE_ID: "use1-az4"})).await?;
    }
    rig.ec2.fail_all(Fault::Throttle);
    let _controller = rig.zonewise.start(&[PUBLISH]).await?;
    wait_for_id(&rig.api, "contested", None).await?;
    let uid = &rig.api.get("/api/v1/nodes/contested").await?["metadata"]["uid"];
    expected["nodes"]["contested"] = json!({"uid": uid, "zone": "us-east-1b"});
    assert_eq!(rig.api.get(TABLE).await?["spec"], expected);
    assert_eq!(id_on(&rig.api, "ours").await?.as_deref(), Some("use1-az6"));

    rig.ec2.recover();
    wait_for_id(&rig.api, "contested", Some("use1-az1")).await
}

#[tokio::test]
async fn neither_a_dry_run_nor_nodes_that_agree_cost_a_write() -> Result<()> {
    let rig = rig().await?;
    rig.zonewise
        .output(&["run", "--once", "--dry-run", PUBLISH])
        .await?
        .success()?;
    assert_eq!(rig.api.find(TABLE).await?, None);

    let mut controller = rig.zonewise.start(&[PUBLISH]).await?;
    eventually("the first write", async || Ok(writes(&rig)? == 1)).await?;
    let nodes: Vec<Node> = (0..30).map(Node::numbered).collect();
    rig.join(&nodes).await?;
    rig.wait_until_labelled(&nodes).await?;
    controller.terminate().await?;
    assert_eq!(writes(&rig)?, 1);
    Ok(())
}
