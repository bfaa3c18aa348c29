//! EBS as its CSI driver sets it up.

use serde_json::{Value, json};
use zonewise_builders::{EBS, reachable_from};
use zonewise_e2e::{EBS_KEY, ZONE};

use super::{Builder, ZONES};

pub fn classes_and_driver(out: &mut Builder) {
    out.emit(
        "CSIDriver",
        json!({"metadata": {"name": EBS}, "spec": {"attachRequired": true}}),
    );
    let two_zones = json!([{"matchLabelExpressions": [{"key": ZONE, "values": ZONES[..2]}]}]);
    for (name, topologies) in [("gp3", json!([])), ("io2", two_zones)] {
        let class = json!({
            "metadata": {"name": name}, "provisioner": EBS, "parameters": {"type": name},
            "volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": topologies,
        });
        out.emit("StorageClass", class);
    }
}

pub fn csi_node(out: &mut Builder, node: &str) {
    let id = format!("i-{:017x}", out.rng.u64(..));
    let driver = json!({"name": EBS, "nodeID": id, "topologyKeys": [EBS_KEY], "allocatable": {"count": 25}});
    out.emit(
        "CSINode",
        json!({"metadata": {"name": node}, "spec": {"drivers": [driver]}}),
    );
}

pub fn claim_spec(class: &str) -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "100Gi"}}, "storageClassName": class})
}

/// Emits a claim, bound to a volume if a zone is given, and returns the pod volume that mounts it.
pub fn claim(out: &mut Builder, namespace: &str, name: &str, zone: Option<&str>) -> Value {
    let mut claim = json!({
        "metadata": {"name": name, "namespace": namespace}, "spec": claim_spec("io2"), "status": {"phase": "Pending"},
    });
    if let Some(zone) = zone {
        let volume_name = format!("pvc-{}", out.uid());
        // Newer releases of the driver pin their volumes by the standard key.
        let key = if out.one_in(4) { ZONE } else { EBS_KEY };
        let volume = json!({
            "metadata": {"name": volume_name, "annotations": {"pv.kubernetes.io/provisioned-by": EBS}},
            "spec": {
                "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "100Gi"}, "storageClassName": "gp3",
                "claimRef": {"kind": "PersistentVolumeClaim", "namespace": namespace, "name": name},
                "csi": {"driver": EBS, "fsType": "ext4", "volumeHandle": format!("vol-{:017x}", out.rng.u64(..))},
                "nodeAffinity": reachable_from(key, &[zone]),
            },
            "status": {"phase": "Bound"},
        });
        out.emit("PersistentVolume", volume);
        claim["metadata"]["annotations"] = json!({"pv.kubernetes.io/bind-completed": "yes"});
        claim["spec"] = claim_spec("gp3");
        claim["spec"]["volumeName"] = volume_name.into();
        claim["status"]["phase"] = "Bound".into();
    }
    out.emit("PersistentVolumeClaim", claim);
    json!({"name": "data", "persistentVolumeClaim": {"claimName": name}})
}
