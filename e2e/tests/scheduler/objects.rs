//! Reads and writes objects in the API's JSON shape.

use anyhow::{Context, Result};
use serde_json::{Value, json};
pub use zonewise_builders::read::{items, name, namespace, text};
use zonewise_e2e::{Api, path_of};

pub const STORAGE: &str = "storage.k8s.io/v1";

pub fn node_of(pod: &Value) -> Option<&str> {
    pod["spec"]["nodeName"].as_str()
}

pub fn is_being_deleted(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// What the scheduler wrote on a pod for which it found no node.
pub fn why_unschedulable(pod: &Value) -> Option<&str> {
    let refusal =
        items(&pod["status"]["conditions"]).find(|condition| condition["reason"] == "Unschedulable")?;
    refusal["message"].as_str()
}

pub fn pod_path(namespace: &str, name: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/pods/{name}")
}

pub fn claim_path(namespace: &str, name: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}")
}

/// Creates an object, with what a create alone cannot set: its owner's uid, its status and its deletion.
pub async fn place(api: &Api, mut object: Value) -> Result<()> {
    let path = path_of(&object);
    let namespace = namespace(&object).to_owned();
    if let Some(owner) = object.pointer_mut("/metadata/ownerReferences/0") {
        owner["uid"] = api.get(&pod_path(&namespace, text(&owner["name"]))).await?["metadata"]["uid"].take();
    }
    if is_being_deleted(&object) {
        object["metadata"]["finalizers"] = json!(["example.com/linger"]);
    }
    api.create(&object)
        .await
        .with_context(|| format!("creating {object}"))?;
    if object["kind"] != "Node" && object["status"].is_object() {
        api.patch(&format!("{path}/status"), &json!({"status": object["status"]}))
            .await?;
    }
    if is_being_deleted(&object) {
        api.delete(&path).await?;
    }
    Ok(())
}

/// Sees to it that nothing is at `path`, whatever finalizers hold it there.
pub async fn remove(api: &Api, path: &str) -> Result<()> {
    if api.find(path).await?.is_some() {
        api.patch(path, &json!({"metadata": {"finalizers": null}}))
            .await?;
    }
    if api.find(path).await?.is_some() {
        api.delete(path).await?;
    }
    Ok(())
}
