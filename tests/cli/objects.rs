//! Small objects in the API's own shape.

use serde_json::{Value, json};
use zonewise_builders::keys::{ZONE, ZONE_ID};
use zonewise_builders::{A, controller_state, instance, labelled};

/// A node in us-east-1a.
pub fn node(name: &str, zone_id: &str) -> Value {
    labelled(instance(name, A), json!({ZONE: A, ZONE_ID: zone_id}))
}

/// The controller's ConfigMap.
pub fn state(namespace: &str, style: &str, ids_of_zone_a: &[&str]) -> Value {
    let zones: Value = ids_of_zone_a
        .iter()
        .map(|id| json!({"name": "us-east-1a", "id": id}))
        .collect();
    controller_state(namespace, Some(style), &zones.to_string())
}

/// `items`, with the kinds that a plan cannot do without.
pub fn dump(items: impl IntoIterator<Item = Value>) -> String {
    let empty = [("v1", "PodList"), ("storage.k8s.io/v1", "CSINodeList")]
        .map(|(version, kind)| json!({"apiVersion": version, "kind": kind, "items": []}));
    Value::from_iter(items.into_iter().chain(empty)).to_string()
}
