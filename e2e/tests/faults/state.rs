//! The controller's ConfigMap is deleted or damaged.

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_builders::controller_state;
use zonewise_e2e::drill::Drill;
use zonewise_e2e::{Api, LabelRecorder, Node, Rig, ZONE, eventually_some};

const STATE: &str = "/api/v1/namespaces/zonewise/configmaps/zonewise";

/// The ConfigMap's data, once it has a zone table that parses.
async fn sound_state(api: &Api) -> Result<Value> {
    eventually_some("a sound ConfigMap", async || {
        let data = api.get(STATE).await?["data"].take();
        let zones: Vec<Value> = serde_json::from_str(data["zones"].as_str().unwrap_or_default())?;
        Ok((!zones.is_empty()).then_some(data))
    })
    .await
}

#[tokio::test]
async fn a_deleted_or_damaged_config_map_is_written_again() -> Result<()> {
    let mut drill = Drill::start().await?;
    let _controller = drill.start_controller(&[]).await?;
    let api = drill.rig.api.clone();
    let original = sound_state(&api).await?;

    api.delete(STATE).await?;
    drill.join_next().await?;
    assert_eq!(sound_state(&api).await?, original);

    api.patch(
        STATE,
        &json!({"data": {"zones": "[{\"name\": ", "style": "sideways"}}),
    )
    .await?;
    drill.join_next().await?;
    assert_eq!(
        api.wait_for_event("StateDamaged", "zonewise").await?["type"],
        "Warning"
    );
    let described = drill
        .rig
        .plane
        .kubectl(&["describe", "configmap", "zonewise", "-n", "zonewise"])
        .await?;
    assert!(described.contains("StateDamaged"), "{described}");
    assert_eq!(sound_state(&api).await?, original);

    drill.wait_until_right().await
}

#[tokio::test]
async fn a_wrong_table_in_the_config_map_never_reaches_a_node() -> Result<()> {
    let mut drill = Drill::start().await?;
    let zones = json!([{"name": "us-east-1a", "id": "use1-az4", "region": "us-east-1"}]);
    let state = controller_state("zonewise", None, &zones.to_string());
    drill.rig.api.create(&state).await?;
    drill.join(Node::ec2("early", "us-east-1a")).await?;

    let _controller = drill.start_controller(&[]).await?;

    drill.wait_until_right().await
}

#[tokio::test]
async fn losing_the_config_map_after_a_switch_does_not_bring_names_back() -> Result<()> {
    let rig = Rig::start_with_switch(Some(true)).await?;
    let nodes: Vec<Node> = (0..4).map(Node::numbered).collect();
    let join_and_get_id = async |node: &Node| {
        rig.join(std::slice::from_ref(node)).await?;
        rig.api.wait_for_label(node.name(), ZONE, node.zone_id()).await
    };
    let mut controller = rig.zonewise.start(&["--zone-id-in-standard-key"]).await?;
    join_and_get_id(&nodes[0].clone().labelled()).await?;
    let recorder = LabelRecorder::start(&rig.api).await?;

    rig.api.delete(STATE).await?;
    join_and_get_id(&nodes[1]).await?;
    assert_eq!(sound_state(&rig.api).await?["style"], "id");

    // The worst case: the record and the flag are lost together.
    controller.terminate().await?;
    rig.api
        .patch(STATE, &json!({"data": {"style": "sideways"}}))
        .await?;
    controller = rig.zonewise.start(&[]).await?;
    join_and_get_id(&nodes[2]).await?;

    controller.terminate().await?;
    rig.api.delete(STATE).await?;
    let _controller = rig.zonewise.start(&[]).await?;
    join_and_get_id(&nodes[3]).await?;

    recorder.catch_up().await?;
    for node in &nodes {
        assert_eq!(recorder.values(node.name(), ZONE), [node.zone_id()]);
    }
    Ok(())
}
