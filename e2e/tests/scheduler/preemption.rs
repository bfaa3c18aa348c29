//! What `explain` says that preemption could do, kube-scheduler does.

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_builders::{attachment, manifest, runnable_pod, sized_claim, using};
use zonewise_e2e::{Node, eventually_some};

use crate::generate::{EBS, with};
use crate::objects::{pod_path, text, why_unschedulable};
use crate::provisioner;
use crate::stage::Stage;

#[tokio::test]
async fn preemption_frees_no_attachment() -> Result<()> {
    let stage = Stage::start().await?;
    let api = &stage.plane.api;
    let driver = json!({"name": EBS, "nodeID": "only", "allocatable": {"count": 1}});
    let csi_node = manifest("CSINode", "only", json!({"drivers": [driver]}));
    api.create_all([Node::bare("only").json(), csi_node]).await?;
    let volume = create_with_volume(&stage, "low", json!({"nodeName": "only"})).await?;
    api.create(&attachment("low", EBS, text(&volume), "only")).await?;
    create_with_volume(
        &stage,
        "high",
        json!({"priorityClassName": "system-cluster-critical"}),
    )
    .await?;

    let report = stage.report(&["explain", "-n", "shop", "high"]).await?;
    let _scheduler = stage.plane.start_scheduler(json!({})).await?;
    let pod = eventually_some("the scheduler's refusal", async || {
        Ok(Some(api.get(&pod_path("shop", "high")).await?).filter(|pod| why_unschedulable(pod).is_some()))
    })
    .await?;

    assert!(
        pod["status"]["nominatedNodeName"].is_null(),
        "it preempts: {}",
        pod["status"]
    );
    assert!(why_unschedulable(&pod).is_some_and(|why| why.contains("exceed max volume count")));
    let cause = text(&report["pods"][0]["cause"]["message"]);
    assert!(
        cause.contains("attach limit") && !cause.contains("Preemption can make room"),
        "{cause}"
    );
    Ok(())
}

/// Creates a pod with a bound claim, and returns the name of the volume.
async fn create_with_volume(stage: &Stage, name: &str, spec: Value) -> Result<Value> {
    let api = &stage.plane.api;
    let path = format!("shop/{name}");
    let claim = api.create(&sized_claim(&path, "1Gi")).await?;
    let mut volume = provisioner::create_volume(api, &claim, EBS, &Value::Null).await?;
    provisioner::bind(api, &claim, &volume).await?;
    api.create(&runnable_pod(&path, with(using(name), spec))).await?;
    Ok(volume["metadata"]["name"].take())
}
