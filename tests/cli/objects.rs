//! Small objects in the API's own shape.

use serde_json::{Value, json};

pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const ZONE_ID: &str = "topology.k8s.aws/zone-id";

/// A node in us-east-1a.
pub fn node(name: &str, zone_id: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {ZONE: "us-east-1a", ZONE_ID: zone_id}},
        "spec": {"providerID": format!("aws:///us-east-1a/i-0{name}")},
    })
}

/// The controller's ConfigMap.
pub fn state(namespace: &str, style: &str, ids_of_zone_a: &[&str]) -> Value {
    let zones: Value = ids_of_zone_a
        .iter()
        .map(|id| json!({"name": "us-east-1a", "id": id}))
        .collect();
    json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "zonewise", "namespace": namespace},
        "data": {"version": "1", "style": style, "zones": zones.to_string()},
    })
}

/// `items`, with the kinds that a plan cannot do without.
pub fn dump(items: impl IntoIterator<Item = Value>) -> String {
    let empty = [("v1", "PodList"), ("storage.k8s.io/v1", "CSINodeList")]
        .map(|(version, kind)| json!({"apiVersion": version, "kind": kind, "items": []}));
    Value::from_iter(items.into_iter().chain(empty)).to_string()
}
