//! A cluster on which the chart's `podZoneId` is installed.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::chart::RELEASE;
use crate::{Api, ControlPlane, Node, Rig, ZONE_ID, eventually, path_of};

pub const PUBLISH: &str = "--publish-zone-ids";
pub const PUBLISHED_IDS: &str = "/api/v1/namespaces/zonewise/configmaps/zonewise-zone-ids";
pub const PODS: &str = "/api/v1/namespaces/default/pods";

/// The API server's flags for what Kubernetes 1.36 has by default.
pub const GATES: [&str; 2] = [
    "--feature-gates=MutatingAdmissionPolicy=true,PodTopologyLabelsAdmission=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
];

/// Installs the chart with Helm itself, which asks the cluster what it serves.
pub async fn install(plane: ControlPlane, values: &Value) -> Result<Rig> {
    let install = [
        "install",
        RELEASE,
        "manifests/chart",
        "--create-namespace",
        "--set=podZoneId=true",
        "--values=-",
    ];
    plane.helm(&install, values).await?;
    wait_for_policies(&plane.api).await?;
    let kubeconfig = plane.kubeconfig_for(RELEASE, RELEASE).await?;
    Rig::with_account(plane, kubeconfig).await
}

/// The API server compiles policies in the background. Helm creates the one that this probes for last.
async fn wait_for_policies(api: &Api) -> Result<()> {
    let probe = Node::bare("policy-probe")
        .label(ZONE_ID, "use1-az9")
        .label("zonewise/stale-zone-id", "true");
    let node = path_of(&api.create(&probe.json()).await?);
    eventually("the policies to take effect", async || {
        Ok(id_on(api, probe.name()).await?.is_some())
    })
    .await?;
    api.delete(&node).await
}

/// A pod in `default`. With no `node`, it waits for the scheduler.
pub fn pod(name: &str, node: Option<&str>) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default"},
        "spec": {"nodeName": node, "containers": [{"name": "main", "image": "none"}]},
    })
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
