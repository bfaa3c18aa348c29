//! Volumes, claims, classes and CSI drivers.

use serde_json::{Value, json};

use crate::keys::ZONE;
use crate::read::text;
use crate::{manifest, object, term, with, with_spec, with_status};

pub const EBS: &str = "ebs.csi.aws.com";

/// A volume's node affinity.
pub fn reachable_from(key: &str, values: &[&str]) -> Value {
    json!({"required": {"nodeSelectorTerms": [term(key, "In", values)]}})
}

/// A volume with nothing but its node affinity.
pub fn volume(name: &str, key: &str, values: &[&str]) -> Value {
    let affinity = reachable_from(key, values);
    manifest("PersistentVolume", name, json!({"nodeAffinity": affinity}))
}

/// A volume that an API server accepts.
pub fn csi_volume(name: &str, driver: &str, size: &str) -> Value {
    let csi = json!({"driver": driver, "volumeHandle": name});
    let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}, "csi": csi});
    manifest("PersistentVolume", name, spec)
}

/// The volume that `driver` makes for a claim that an API server has stored.
pub fn provisioned(claim: &Value, driver: &str, node_affinity: &Value) -> Value {
    let (metadata, uid) = (&claim["metadata"], text(&claim["metadata"]["uid"]));
    let spec = json!({
        "accessModes": claim["spec"]["accessModes"], "capacity": claim["spec"]["resources"]["requests"],
        "csi": {"driver": driver, "volumeHandle": uid},
        "claimRef": {"namespace": metadata["namespace"], "name": metadata["name"], "uid": uid},
        "nodeAffinity": node_affinity,
    });
    manifest("PersistentVolume", &format!("pvc-{uid}"), spec)
}

pub fn claim_spec(size: &str) -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}})
}

/// A claim that an API server accepts.
pub fn sized_claim(name: &str, size: &str) -> Value {
    manifest("PersistentVolumeClaim", name, claim_spec(size))
}

pub fn unbound_claim(name: &str, class: &str) -> Value {
    manifest("PersistentVolumeClaim", name, json!({"storageClassName": class}))
}

pub fn bound_claim(name: &str, volume: &str) -> Value {
    let claim = manifest("PersistentVolumeClaim", name, json!({"volumeName": volume}));
    with_status(claim, json!({"phase": "Bound"}))
}

pub fn in_class(claim: Value, class: &str) -> Value {
    with_spec(claim, json!({"storageClassName": class}))
}

/// A class that waits for the first consumer.
pub fn storage_class(name: &str, provisioner: &str) -> Value {
    let rest = json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"});
    object("StorageClass", name, rest)
}

/// A patch for a class.
pub fn allowed_topologies(key: &str, values: &[&str]) -> Value {
    json!({"allowedTopologies": [{"matchLabelExpressions": [{"key": key, "values": values}]}]})
}

/// The class `fast`.
pub fn class(mode: &str, zones: &[&str]) -> Value {
    let class = with(
        storage_class("fast", "disk.example.com"),
        allowed_topologies(ZONE, zones),
    );
    with(class, json!({"volumeBindingMode": mode}))
}

pub fn csi_node(node: &str, driver: &str, keys: &[&str]) -> Value {
    let driver = json!({"name": driver, "nodeID": node, "topologyKeys": keys});
    manifest("CSINode", node, json!({"drivers": [driver]}))
}

pub fn attachment(name: &str, driver: &str, volume: &str, node: &str) -> Value {
    let spec = json!({"attacher": driver, "nodeName": node, "source": {"persistentVolumeName": volume}});
    manifest("VolumeAttachment", name, spec)
}
