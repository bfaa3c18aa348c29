//! Stands in for the CSI provisioners, and for the controller that completes a binding.
//!
//! Like a real provisioner, it makes a volume only for a node that runs the class's driver.

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_builders::provisioned;
use zonewise_e2e::Api;

use crate::generate::EBS;
use crate::objects::{STORAGE, claim_path, items, name, namespace, text};

const VOLUMES: &str = "/api/v1/persistentvolumes";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const BETA_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

/// Binds each of the claims for which the scheduler has chosen a node or a volume.
pub async fn serve(api: &Api, claims: &[Value]) -> Result<()> {
    let unbound: Vec<_> = claims
        .iter()
        .filter(|claim| claim["spec"]["volumeName"].is_null())
        .collect();
    if unbound.is_empty() {
        return Ok(());
    }
    let volumes = api.list(VOLUMES).await?;
    for claim in unbound {
        let chosen = volumes
            .iter()
            .find(|volume| volume["spec"]["claimRef"]["uid"] == claim["metadata"]["uid"]);
        let volume = match chosen {
            Some(volume) => Some(volume.clone()),
            None => provision(api, claim).await?,
        };
        if let Some(volume) = volume {
            bind(api, claim, &volume).await?;
        }
    }
    Ok(())
}

pub async fn bind(api: &Api, claim: &Value, volume: &Value) -> Result<()> {
    let path = claim_path(namespace(claim), name(claim));
    let binding = json!({
        "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"volumeName": name(volume)},
    });
    let phase = json!({"status": {"phase": "Bound"}});
    api.patch(&path, &binding).await?;
    api.patch(&format!("{path}/status"), &phase).await?;
    api.patch(&format!("{VOLUMES}/{}/status", name(volume)), &phase)
        .await
        .map(drop)
}

/// Makes a volume that is kept for `claim`.
pub async fn create_volume(api: &Api, claim: &Value, driver: &str, affinity: &Value) -> Result<Value> {
    api.create(&provisioned(claim, driver, affinity)).await
}

async fn provision(api: &Api, claim: &Value) -> Result<Option<Value>> {
    let annotations = &claim["metadata"]["annotations"];
    let Some(node) = annotations[SELECTED_NODE].as_str() else {
        return Ok(None);
    };
    let class = annotations[BETA_CLASS]
        .as_str()
        .unwrap_or(text(&claim["spec"]["storageClassName"]));
    let class = api
        .get(&format!("/apis/{STORAGE}/storageclasses/{class}"))
        .await?;
    let driver = match text(&class["provisioner"]) {
        "kubernetes.io/aws-ebs" => EBS,
        driver => driver,
    };
    let csi_node = api
        .find(&format!("/apis/{STORAGE}/csinodes/{node}"))
        .await?
        .unwrap_or_default();
    let Some(registered) = items(&csi_node["spec"]["drivers"]).find(|known| known["name"] == driver) else {
        return Ok(None);
    };
    let labels = api.labels(node).await?;
    let here = |key: &Value| Some(json!({"key": key, "operator": "In", "values": [labels.get(text(key))?]}));
    let here: Vec<Value> = items(&registered["topologyKeys"]).filter_map(here).collect();
    let affinity = match here.is_empty() {
        true => Value::Null,
        false => json!({"required": {"nodeSelectorTerms": [{"matchExpressions": here}]}}),
    };
    create_volume(api, claim, driver, &affinity).await.map(Some)
}
