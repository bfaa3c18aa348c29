//! What `explain` reads of a live cluster's trouble, and what it leaves unread.

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_builders::*;
use zonewise_e2e::{ControlPlane, Node, Zonewise, eventually};

use crate::live::{Live, is_running};
use crate::objects::{place, text};
use crate::stage::Stage;

const NODE: &str = "worker";

async fn stage() -> Result<Stage> {
    let stage = Stage::start().await?;
    stage
        .plane
        .api
        .create(&Node::ec2(NODE, A).labelled().json())
        .await?;
    Ok(stage)
}

fn on_the_node(name: &str) -> Value {
    runnable_pod(&format!("shop/{name}"), json!({"nodeName": NODE}))
}

fn healthy(name: &str) -> Value {
    with_status(
        on_the_node(name),
        json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}),
    )
}

/// The account `shop/on-call`, which may list `resources` everywhere.
async fn account(plane: &ControlPlane, resources: &str) -> Result<Zonewise> {
    for line in [
        "serviceaccount on-call -n shop",
        &format!("clusterrole on-call --verb=list --resource={resources}"),
        "clusterrolebinding on-call --clusterrole=on-call --serviceaccount=shop:on-call",
    ] {
        plane.shell(&format!("kubectl create {line}")).await?;
    }
    let question = "kubectl auth can-i list pods --as system:serviceaccount:shop:on-call";
    eventually("the right to take effect", async || {
        Ok(plane.shell(question).await.is_ok())
    })
    .await?;
    Ok(Zonewise::offline().env("KUBECONFIG", plane.kubeconfig_for("shop", "on-call").await?))
}

#[tokio::test]
async fn events_are_read_only_once_a_pod_is_in_question() -> Result<()> {
    let stage = stage().await?;
    let plane = &stage.plane;
    place(&plane.api, healthy("well")).await?;
    let zonewise = account(plane, "pods,nodes,events").await?;
    let lists_of_events = || -> Result<usize> {
        let requests = plane.requests()?.into_iter();
        Ok(requests.filter(|request| request.resource == "events").count())
    };
    assert_eq!(zonewise.output(&["explain", "-A"]).await?.code, Some(0));
    assert_eq!(lists_of_events()?, 0);

    let stuck = on_the_node("stuck");
    plane.api.create(&stuck).await?;
    let message = "MountVolume.SetUp failed for volume \"data\" : wrong fs type";
    plane
        .api
        .create(&with(
            warning(&stuck, "FailedMount", message),
            json!({"lastTimestamp": null}),
        ))
        .await?;
    let output = zonewise.output(&["explain", "-A", "-o", "json"]).await?;
    let report = output.json()?;
    assert_eq!(
        (output.code, &report["pods"][0]["pod"]),
        (Some(1), &json!("shop/stuck")),
        "{report:#}"
    );
    assert_eq!(report["pods"][0]["evidence"][0]["message"], message);
    assert!(lists_of_events()? > 0);
    Ok(())
}

#[tokio::test]
async fn without_the_right_to_read_events_the_answer_is_unknown() -> Result<()> {
    let stage = stage().await?;
    stage.plane.api.create(&on_the_node("new")).await?;
    let zonewise = account(&stage.plane, "pods,nodes").await?;
    let output = zonewise
        .output(&["explain", "-n", "shop", "new", "-o", "json"])
        .await?;
    let entry = &output.json()?["pods"][0];
    assert_eq!((output.code, &entry["verdict"]), (Some(1), &json!("unknown")));
    assert!(entry["gaps"].to_string().contains("events-refused"), "{entry:#}");
    Ok(())
}

#[tokio::test]
async fn a_running_pod_that_cannot_finish_terminating_is_found_without_its_name() -> Result<()> {
    let stage = stage().await?;
    let api = &stage.plane.api;
    place(api, healthy("db-0")).await?;
    stage
        .plane
        .kubectl(&["delete", "pod", "-n", "shop", "db-0", "--wait=false"])
        .await?;
    assert_eq!(stage.report(&["explain", "-A"]).await?["pods"], json!([]));

    let (dead, path) = (unreachable(json!({})), format!("/api/v1/nodes/{NODE}"));
    api.patch(&path, &dead).await?;
    api.patch(&format!("{path}/status"), &dead).await?;
    let report = stage.report(&["explain", "-A"]).await?;
    assert_eq!(
        report["pods"][0]["cause"]["rules"],
        json!(["zone-down", "terminating", "no-nodes"]),
        "{report:#}"
    );
    Ok(())
}

#[tokio::test]
async fn the_printed_command_frees_a_webhook_that_blocks_its_own_pods() -> Result<()> {
    let stage = stage().await?;
    let api = &stage.plane.api;
    let service = manifest(
        "Service",
        "shop/gate",
        json!({"selector": {"app": "gate"}, "ports": [{"port": 443}]}),
    );
    api.create_all([service, webhook("shop", "gate")]).await?;
    let probe = runnable_pod("shop/probe", json!({}));
    let is_refused = async || {
        Ok(api
            .post("/api/v1/namespaces/shop/pods?dryRun=All", &probe)
            .await
            .is_err_and(|error| format!("{error:#}").contains("webhook")))
    };
    eventually("the webhook to take effect", is_refused).await?;
    api.create(&app("Deployment", "shop", "gate", json!({}))).await?;

    let report = stage
        .report(&["explain", "-n", "shop", "deployment/gate"])
        .await?;
    let entry = &report["pods"][0];
    assert_eq!(entry["cause"]["rules"], json!(["webhook"]), "{entry:#}");
    stage.plane.shell(text(&entry["cures"][0]["command"])).await?;
    let live = Live::start(&stage.plane).await?;
    live.until("the webhook's pod to run", async |pods| {
        Ok(pods.iter().any(is_running))
    })
    .await
}
