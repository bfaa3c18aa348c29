use anyhow::Result;
use serde_json::json;
use zonewise_e2e::{LabelRecorder, Rig, ZONE, fleet};

#[tokio::test]
async fn realistic_nodes_are_about_7_kb_and_the_recorder_outlasts_a_restart() -> Result<()> {
    let mut rig = Rig::start().await?;
    let recorder = LabelRecorder::start(&rig.api).await?;
    rig.join(&fleet(1)).await?;
    let size = rig.api.get("/api/v1/nodes/node-00000").await?.to_string().len();
    assert!((6_500..7_800).contains(&size), "{size} bytes");

    rig.api.set_labels("node-00000", json!({ZONE: "before"})).await?;
    recorder.catch_up().await?;
    rig.plane.kill_apiserver().await?;
    rig.plane.start_apiserver().await?;
    rig.api.set_labels("node-00000", json!({ZONE: "after"})).await?;
    recorder.catch_up().await?;

    assert_eq!(recorder.values("node-00000", ZONE), ["before", "after"]);
    Ok(())
}
