//! Zones, nodes and Karpenter's pools.

use serde_json::{Value, json};

use crate::keys::{HOSTNAME, ZONE, ZONE_ID};
use crate::{labelled, manifest, object, with, with_spec};

pub const A: &str = "us-east-1a";
pub const B: &str = "us-east-1b";
pub const C: &str = "us-east-1c";
/// Each zone's name and ID.
pub const ZONES: [(&str, &str); 3] = [(A, "use1-az6"), (B, "use1-az1"), (C, "use1-az2")];

pub fn id(zone: &str) -> &'static str {
    ZONES
        .iter()
        .find(|(name, _)| *name == zone)
        .expect("one of ZONES")
        .1
}

/// A node with no labels and no room.
pub fn instance(name: &str, zone: &str) -> Value {
    let provider_id = format!("aws:///{zone}/i-0{name}");
    manifest("Node", name, json!({"providerID": provider_id}))
}

pub fn node(name: &str, zone: &str) -> Value {
    let labels = json!({HOSTNAME: name, ZONE: zone, ZONE_ID: id(zone)});
    let room = json!({"status": {"allocatable": {"cpu": "4", "memory": "8Gi", "pods": "110"}}});
    with(labelled(instance(name, zone), labels), room)
}

pub fn tainted(node: Value, key: &str) -> Value {
    with_spec(node, json!({"taints": [{"key": key, "effect": "NoSchedule"}]}))
}

/// A pool of the [`node_class`].
pub fn node_pool(name: &str, spec: Value) -> Value {
    let class = json!({"nodeClassRef": {"kind": "EC2NodeClass", "name": "main"}});
    manifest("NodePool", name, json!({"template": {"spec": with(class, spec)}}))
}

pub fn node_class(zones: &[&str]) -> Value {
    let subnets = Value::from_iter(zones.iter().map(|zone| json!({"zone": zone, "zoneID": id(zone)})));
    object("EC2NodeClass", "main", json!({"status": {"subnets": subnets}}))
}
