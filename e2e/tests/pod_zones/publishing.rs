//! What the controller writes.

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_e2e::pod_zones::{PUBLISH, PUBLISHED_IDS, wait_for_id};
use zonewise_e2e::{Fault, Node, OTHER, Rig, eventually};

use crate::rig;

async fn wait_for_data(rig: &Rig, data: &Value) -> Result<()> {
    let has_it = async || Ok(rig.api.get(PUBLISHED_IDS).await?["data"] == *data);
    eventually(&format!("the ConfigMap to hold {data}"), has_it).await
}

fn writes(rig: &Rig) -> Result<usize> {
    Ok(rig
        .writes()?
        .iter()
        .filter(|write| write.name == "zonewise-zone-ids")
        .count())
}

#[tokio::test]
async fn the_data_follows_the_nodes_and_is_repaired() -> Result<()> {
    let rig = rig().await?;
    // No role is given for the other account, so only that node's own label speaks for it.
    let stranger = Node::ec2("stranger", "us-east-1a").account(OTHER).labelled();
    rig.join(&[
        Node::ec2("a", "us-east-1a"),
        Node::ec2("d", "us-east-1d"),
        stranger,
    ])
    .await?;
    let _controller = rig.zonewise.start(&[PUBLISH]).await?;
    wait_for_id(&rig.api, "d", Some("use1-az4")).await?;

    rig.api.delete("/api/v1/nodes/d").await?;
    let data = json!({"version": "1", "use1-az6": "\na\n", "use1-az1": "\nstranger\n"});
    wait_for_data(&rig, &data).await?;
    rig.api
        .patch(
            PUBLISHED_IDS,
            &json!({"data": {"use1-az6": null, "junk": "\na\n"}}),
        )
        .await?;
    wait_for_data(&rig, &data).await?;
    rig.api.delete(PUBLISHED_IDS).await?;
    wait_for_data(&rig, &data).await
}

#[tokio::test]
async fn a_restart_while_ec2_is_down_keeps_every_id_and_writes_nothing() -> Result<()> {
    let rig = rig().await?;
    rig.join(&[Node::ec2("old", "us-east-1a")]).await?;
    rig.zonewise
        .output(&["run", "--once", PUBLISH])
        .await?
        .success()?;
    assert_eq!(writes(&rig)?, 1);

    rig.ec2.fail_all(Fault::Hang);
    let _controller = rig.zonewise.start(&[PUBLISH]).await?;
    rig.join(&[Node::ec2("new", "us-east-1b").labelled()]).await?;
    wait_for_data(
        &rig,
        &json!({"version": "1", "use1-az6": "\nold\n", "use1-az1": "\nnew\n"}),
    )
    .await?;
    eventually(
        "one more write, for the new node",
        async || Ok(writes(&rig)? == 2),
    )
    .await
}

#[tokio::test]
async fn a_dry_run_and_a_newer_format_get_no_write() -> Result<()> {
    let rig = rig().await?;
    rig.join(&[Node::ec2("n1", "us-east-1a").labelled()]).await?;
    rig.zonewise
        .output(&["run", "--once", "--dry-run", PUBLISH])
        .await?
        .success()?;
    rig.api
        .patch(PUBLISHED_IDS, &json!({"data": {"version": "2"}}))
        .await?;
    let output = rig.zonewise.output(&["run", "--once", PUBLISH]).await?;
    assert_eq!((output.code, writes(&rig)?), (Some(1), 0));
    assert!(output.stderr.contains("upgrade zonewise"), "{}", output.stderr);
    Ok(())
}
