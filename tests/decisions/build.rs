//! Builds objects in the API's own shape.

use serde_json::{Value, json};
use zonewise_model::keys::{HOSTNAME, ZONE, ZONE_ID};
use zonewise_model::state::ControllerState;
use zonewise_model::{Cluster, Coverage, CustomKind, Kind, Object, Zone, ZoneTable};
use zonewise_topology::switch::{Request, Sieve};

pub const A: &str = "us-east-1a";
pub const B: &str = "us-east-1b";
pub const C: &str = "us-east-1c";
pub const ZONES: [(&str, &str); 3] = [(A, "use1-az6"), (B, "use1-az1"), (C, "use1-az2")];

pub fn id(name: &str) -> &'static str {
    ZONES.iter().find(|(known, _)| *known == name).unwrap().1
}

pub fn table() -> ZoneTable {
    ZONES.iter().map(|(name, id)| Zone::new(*name, *id)).collect()
}

pub fn known() -> ControllerState {
    ControllerState {
        zones: table(),
        style: None,
    }
}

pub fn cluster(objects: impl IntoIterator<Item = Value>) -> Cluster {
    serde_json::from_value(Value::from_iter(objects)).unwrap()
}

/// What the guard keeps of `objects`, once it has listed every kind.
pub fn sifted(request: &Request, objects: impl IntoIterator<Item = Value>) -> Cluster {
    let mut sieve = Sieve::new(&table(), request);
    for object in objects {
        let (api_version, kind) = (
            object["apiVersion"].as_str().unwrap(),
            object["kind"].as_str().unwrap(),
        );
        match Kind::identify(Some(api_version), kind) {
            Some(kind) => sieve.add(Object::decode(kind, &object).unwrap()),
            None => sieve.add_custom(
                CustomKind::searched(api_version, kind)
                    .unwrap()
                    .decode(&object)
                    .unwrap(),
            ),
        }
    }
    let mut cluster = sieve.finish();
    for kind in Kind::ALL {
        cluster.cover(*kind, Coverage::All);
    }
    cluster
}

/// `base`, with `patch` merged in.
pub fn with(mut base: Value, patch: Value) -> Value {
    let Value::Object(fields) = patch else {
        return patch;
    };
    if !base.is_object() {
        base = json!({});
    }
    for (key, value) in fields {
        let old = base.as_object_mut().unwrap().remove(&key).unwrap_or_default();
        if !value.is_null() {
            base[&key] = with(old, value);
        }
    }
    base
}

pub fn object(kind: Kind, name: &str, rest: Value) -> Value {
    with(
        json!({"apiVersion": kind.api_version(), "kind": kind, "metadata": {"name": name}}),
        rest,
    )
}

pub fn labelled(object: Value, labels: Value) -> Value {
    with(object, json!({"metadata": {"labels": labels}}))
}

pub fn owned(object: Value, kind: Kind, name: &str) -> Value {
    let owner = json!({"apiVersion": kind.api_version(), "kind": kind, "name": name, "controller": true});
    with(object, json!({"metadata": {"ownerReferences": [owner]}}))
}

/// `object`, as an operator's.
pub fn operated(object: Value) -> Value {
    let owner =
        json!({"apiVersion": "example.com/v1", "kind": "Database", "name": "main", "controller": true});
    with(object, json!({"metadata": {"ownerReferences": [owner]}}))
}

pub fn node(name: &str, zone: &str) -> Value {
    let rest = json!({
        "spec": {"providerID": format!("aws:///{zone}/i-0{name}")},
        "status": {"allocatable": {"cpu": "4", "memory": "8Gi", "pods": "110"}},
    });
    labelled(
        object(Kind::Node, name, rest),
        json!({HOSTNAME: name, ZONE: zone, ZONE_ID: id(zone)}),
    )
}

pub fn pod(name: &str, spec: Value) -> Value {
    labelled(
        object(Kind::Pod, name, json!({"spec": spec})),
        json!({"app": "db"}),
    )
}

pub fn running(name: &str, node: &str) -> Value {
    pod(name, json!({"nodeName": node}))
}

pub fn workload(kind: Kind, name: &str, spec: Value) -> Value {
    let template = json!({"spec": {"template": {"spec": spec}}});
    object(
        kind,
        name,
        if kind == Kind::CronJob {
            json!({"spec": {"jobTemplate": template}})
        } else {
            template
        },
    )
}

pub fn term(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
}

pub fn node_affinity(terms: Value) -> Value {
    json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}})
}

pub fn volume(name: &str, key: &str, zones: &[&str]) -> Value {
    let affinity = json!({"required": {"nodeSelectorTerms": [term(key, "In", zones)]}});
    object(
        Kind::PersistentVolume,
        name,
        json!({"spec": {"nodeAffinity": affinity}}),
    )
}

pub fn bound_claim(name: &str, volume: &str) -> Value {
    object(
        Kind::PersistentVolumeClaim,
        name,
        json!({"spec": {"volumeName": volume}, "status": {"phase": "Bound"}}),
    )
}

pub fn using(claim: &str) -> Value {
    json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]})
}

pub fn ephemeral() -> Value {
    json!({"volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": "fast"}}}}]})
}

pub fn class(mode: &str, zones: &[&str]) -> Value {
    let allowed = json!([{"matchLabelExpressions": [{"key": ZONE, "values": zones}]}]);
    object(
        Kind::StorageClass,
        "fast",
        json!({"provisioner": "disk.example.com", "volumeBindingMode": mode, "allowedTopologies": allowed}),
    )
}

pub fn csi_node(node: &str, driver: &str, keys: &[&str]) -> Value {
    object(
        Kind::CSINode,
        node,
        json!({"spec": {"drivers": [{"name": driver, "topologyKeys": keys}]}}),
    )
}

pub fn node_pool(name: &str, spec: Value) -> Value {
    let spec = with(
        json!({"nodeClassRef": {"kind": "EC2NodeClass", "name": "main"}}),
        spec,
    );
    object(
        Kind::NodePool,
        name,
        json!({"spec": {"template": {"spec": spec}}}),
    )
}

pub fn node_class(zones: &[&str]) -> Value {
    let subnets: Value = zones
        .iter()
        .map(|zone| json!({"zone": zone, "zoneID": id(zone)}))
        .collect();
    object(
        Kind::EC2NodeClass,
        "main",
        json!({"status": {"subnets": subnets}}),
    )
}
