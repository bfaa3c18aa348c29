//! `zonewise nodes` on a live cluster.

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_e2e::{HOME, Node, Rig, ZONE};

use crate::run_once;

/// The report's exit code, and each node's name, zone name, zone ID and state.
async fn rows(rig: &Rig, flags: &[&str]) -> Result<(Option<i32>, Value)> {
    let output = rig
        .admin()
        .output(&[&["nodes", "-o", "json"], flags].concat())
        .await?;
    let report = output.json()?;
    let row = |node: &Value| json!([node["name"], node["zoneName"], node["zoneId"], node["state"]]);
    Ok((
        output.code,
        report["nodes"]
            .as_array()
            .into_iter()
            .flatten()
            .map(row)
            .collect(),
    ))
}

#[tokio::test]
async fn the_report_follows_the_controller_and_never_calls_aws() -> Result<()> {
    let rig = Rig::start().await?;
    rig.join(&[
        Node::ec2("a", "us-east-1a"),
        Node::bare("gce").provider_id("gce://project/zone/gce"),
    ])
    .await?;
    let skipped = json!(["gce", null, null, "skipped"]);

    let before = rows(&rig, &["--zone-map", &rig.zone_map_file(HOME)?]).await?;
    assert_eq!(
        before,
        (
            Some(1),
            json!([["a", "us-east-1a", "use1-az6", "outdated"], skipped])
        )
    );
    assert_eq!(rig.ec2.total_calls(), 0);

    run_once(&rig, &[], 0).await?;
    let calls = rig.ec2.total_calls();
    let labelled = json!(["a", "us-east-1a", "use1-az6", "ok"]);
    assert_eq!(rows(&rig, &[]).await?, (Some(0), json!([labelled, skipped])));

    // No node shows the IDs of these two zones: they come from the controller's ConfigMap.
    rig.join(&[
        Node::ec2("b", "us-east-1b"),
        Node::ec2("c", "us-east-1c").label(ZONE, "us-east-1a"),
    ])
    .await?;
    let news = [
        json!(["b", "us-east-1b", "use1-az1", "outdated"]),
        json!(["c", "us-east-1c", "use1-az2", "conflict"]),
    ];
    assert_eq!(
        rows(&rig, &[]).await?,
        (Some(1), json!([labelled, news[0], news[1], skipped]))
    );

    let admin = rig.admin();
    let as_json = admin.output(&["nodes", "-o", "json"]).await?.json()?;
    let as_yaml: Value = serde_saphyr::from_str(&admin.output(&["nodes", "-o", "yaml"]).await?.stdout)?;
    assert_eq!(as_yaml, as_json);
    assert_eq!(as_json["zones"].as_array().map(Vec::len), Some(6));
    let table = admin.output(&["nodes"]).await?.stdout;
    assert!(
        table
            .lines()
            .any(|line| line.contains("use1-az2") && line.contains("conflict")),
        "{table}"
    );
    assert_eq!(rig.ec2.total_calls(), calls);
    Ok(())
}
