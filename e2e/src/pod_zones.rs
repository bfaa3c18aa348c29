//! A cluster on which the chart's `podZoneId` is installed.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use zonewise_builders::runnable_pod;

use crate::chart::RELEASE;
use crate::{Api, ControlPlane, Rig, ZONE_ID, eventually};

pub const PUBLISH: &str = "--publish-zone-ids";
pub const TABLE: &str = "/apis/zonewise.internal/v1/zoneidtables/zonewise";
pub const PODS: &str = "/api/v1/namespaces/default/pods";

/// The API server's flags for what Kubernetes 1.36 has by default.
pub const GATES: [&str; 2] = [
    "--feature-gates=MutatingAdmissionPolicy=true,PodTopologyLabelsAdmission=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
];

/// Installs the chart with Helm itself, which asks the cluster what it serves.
pub async fn install(plane: ControlPlane, values: &Value) -> Result<Rig> {
    deploy(&plane, "manifests/chart", true, values).await?;
    wait_for_policies(&plane.api).await?;
    rig(plane).await
}

/// Installs or upgrades the release, with `podZoneId` on or off.
pub async fn deploy(plane: &ControlPlane, chart: &str, is_on: bool, values: &Value) -> Result<()> {
    let setting = format!("--set=podZoneId={is_on}");
    let upgrade = [
        "upgrade",
        "--install",
        RELEASE,
        chart,
        "--create-namespace",
        &setting,
        "--values=-",
    ];
    plane.helm(&upgrade, values).await
}

/// For a cluster on which the chart is installed.
pub async fn rig(plane: ControlPlane) -> Result<Rig> {
    let kubeconfig = plane.kubeconfig_for(RELEASE, RELEASE).await?;
    Rig::with_account(plane, kubeconfig).await
}

/// The API server compiles policies in the background.
async fn wait_for_policies(api: &Api) -> Result<()> {
    let table = json!({
        "apiVersion": "zonewise.internal/v1", "kind": "ZoneIdTable", "metadata": {"name": RELEASE},
        "spec": {"nodes": {"policy-probe": {"id": "use1-az9"}}},
    });
    eventually("the table's kind to be served", async || {
        api.apply(&table).await.map(|_| true)
    })
    .await?;
    wait_for_id(api, "policy-probe", Some("use1-az9")).await?;
    let mut with_an_id = pod("probe", None);
    with_an_id["metadata"]["annotations"] = json!({ZONE_ID: "use1-az9"});
    eventually("a template's ID to be removed", async || {
        Ok(id_of(&api.post(&format!("{PODS}?dryRun=All"), &with_an_id).await?).is_none())
    })
    .await?;
    api.delete(TABLE).await?;
    wait_for_id(api, "policy-probe", None).await
}

/// A pod in `default`. With no `node`, it waits for the scheduler.
pub fn pod(name: &str, node: Option<&str>) -> Value {
    runnable_pod(&format!("default/{name}"), json!({"nodeName": node}))
}

/// The zone ID in a pod's annotations.
pub fn id_of(pod: &Value) -> Option<&str> {
    pod["metadata"]["annotations"][ZONE_ID].as_str()
}

/// The ID that a pod would get if it were created on `node` now.
pub async fn id_on(api: &Api, node: &str) -> Result<Option<String>> {
    let pod = api
        .post(&format!("{PODS}?dryRun=All"), &pod("probe", Some(node)))
        .await?;
    Ok(id_of(&pod).map(str::to_owned))
}

pub async fn wait_for_id(api: &Api, node: &str, id: Option<&str>) -> Result<()> {
    eventually(&format!("pods on {node} to get {id:?}"), async || {
        Ok(id_on(api, node).await?.as_deref() == id)
    })
    .await
}

/// Binds a pod of `default` as the scheduler does.
pub async fn bind(api: &Api, pod: &str, node: &str) -> Result<()> {
    let binding = json!({"metadata": {"name": pod}, "target": {"kind": "Node", "name": node}});
    api.post(&format!("{PODS}/{pod}/binding"), &binding)
        .await
        .map(drop)
        .context("binding a pod")
}
