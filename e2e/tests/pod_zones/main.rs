//! Zone IDs on pods: the chart's policies on a real API server and scheduler, under the chart's account.

mod chart;
mod neighbour;
mod pods;
mod publishing;
mod upgrade;

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_e2e::pod_zones::{self, GATES, PODS};
use zonewise_e2e::{Api, ControlPlane, Rig};

async fn rig() -> Result<Rig> {
    pod_zones::install(ControlPlane::start_with(&GATES).await?, &json!({})).await
}

/// Creates a pod and binds it, and returns it as it is then.
async fn bound(api: &Api, pod: Value, node: &str) -> Result<Value> {
    let name = api.create(&pod).await?["metadata"]["name"]
        .as_str()
        .unwrap_or_default()
        .to_owned();
    pod_zones::bind(api, &name, node).await?;
    let pod = api.get(&format!("{PODS}/{name}")).await?;
    assert_eq!(pod["spec"]["nodeName"], node);
    Ok(pod)
}
