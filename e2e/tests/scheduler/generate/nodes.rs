//! Nodes and their CSINodes.

use fastrand::Rng;
use serde_json::{Value, json};

use super::draft::*;

pub fn plain(index: usize, world: World, rng: Rng) -> Draft {
    let name = format!("node-{index}");
    let mut d = Draft::new(Value::Null, world, rng);
    let (zone_name, zone_id) = d.pick(&ZONES);
    let zone = if world.holds_ids { zone_id } else { zone_name };
    let mut room = json!({
        "cpu": d.pick(&["2", "3920m", "4", "8"]), "memory": d.pick(&["4Gi", "7901184Ki", "8Gi", "16G"]),
        "ephemeral-storage": d.pick(&["20Gi", "76224326324"]), "pods": "110",
    });
    if d.rng.bool() {
        merge(
            &mut room,
            json!({"example.com/gpu": d.pick(&["1", "2"]), "hugepages-2Mi": d.pick(&["0", "1Gi"])}),
        );
    }
    d.object = json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {
            HOSTNAME: name, ZONE: zone, ZONE_ID: zone_id, EBS_KEY: zone_name, REGION: "us-east-1",
            "pool": d.pool(), "generation": d.pick(&["5", "6", "7", "10"]),
        }},
        "spec": {"providerID": format!("aws:///{zone_name}/i-{index:017x}")},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    });
    if d.rng.bool() {
        merge(labels(&mut d), json!({BETA: zone, BETA_REGION: "us-east-1"}));
    }
    if d.rng.bool() {
        labels(&mut d)["disk"] = d.pick(&["ssd", "hdd", ""]).into();
    }
    let limit = d.pick(&[1, 1, 2, 3]);
    d.companions.push(json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "CSINode",
        "metadata": {"name": name, "annotations": {
            "storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs,kubernetes.io/gce-pd",
        }},
        "spec": {"drivers": [
            {"name": EBS, "nodeID": name, "topologyKeys": [EBS_KEY]},
            {"name": TRACKED_DRIVER, "nodeID": name},
            {"name": SCARCE_DRIVER, "nodeID": name, "allocatable": {"count": limit}},
        ]},
    }));
    d
}

pub const FEATURES: &[Feature] = &[
    ("node: cordoned", |d| d.spec(|_| json!({"unschedulable": true}))),
    ("node: cordoned, with the taint", |d| {
        let taint = json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"});
        d.spec(|_| json!({"unschedulable": true, "taints": [taint]}));
    }),
    ("node: NoSchedule taint", |d| taint(d, "NoSchedule")),
    ("node: NoExecute taint", |d| taint(d, "NoExecute")),
    ("node: PreferNoSchedule taint", |d| taint(d, "PreferNoSchedule")),
    ("node: two taints", |d| {
        taint(d, "NoSchedule");
        d.spec(|_| json!({"taints": [{"key": "spot", "effect": "NoSchedule"}]}));
    }),
    ("node: not ready, yet untainted", |d| {
        d.object["status"]["conditions"][0]["status"] = "False".into()
    }),
    ("node: few pod slots", |d| {
        d.object["status"]["allocatable"]["pods"] = d.pick(&["2", "3", "4"]).into()
    }),
    ("node: no pod slot", |d| {
        d.object["status"]["allocatable"]["pods"] = "0".into()
    }),
    ("node: less allocatable than capacity", |d| {
        d.object["status"]["allocatable"]["cpu"] = "500m".into()
    }),
    ("node: no topology labels", |d| {
        unlabel(d, &[ZONE, ZONE_ID, BETA, REGION, BETA_REGION, EBS_KEY])
    }),
    ("node: a region but no zone", |d| unlabel(d, &[ZONE, BETA])),
    ("node: only the beta zone label", |d| {
        labels(d)[BETA] = labels(d)[ZONE].clone();
        unlabel(d, &[ZONE, REGION]);
    }),
    ("node: zone in the other style", |d| {
        let source = if d.world.holds_ids { EBS_KEY } else { ZONE_ID };
        labels(d)[ZONE] = labels(d)[source].clone();
    }),
    ("node: empty zone value", |d| labels(d)[ZONE] = "".into()),
    ("node: hostname label unlike its name", |d| {
        labels(d)[HOSTNAME] = d.node().into()
    }),
    ("node: a label that is no number", |d| {
        labels(d)["generation"] = d.pick(&["new", "6.5", "007"]).into()
    }),
    ("node: declares features", |d| {
        d.object["status"]["declaredFeatures"] = json!(["RestartAllContainersOnContainerExits"])
    }),
    ("node: no CSINode", |d| d.companions.clear()),
    ("node: no driver registered", |d| {
        d.companions[0]["spec"]["drivers"] = json!([]);
        unlabel(d, &[EBS_KEY]);
    }),
    ("node: in-tree EBS not migrated", |d| {
        d.companions[0]["metadata"]["annotations"] = json!({})
    }),
    ("node: few EBS attachments", limit_ebs),
    ("node: few EBS attachments, in-tree EBS not migrated", |d| {
        limit_ebs(d);
        d.companions[0]["metadata"]["annotations"] = json!({});
    }),
];

fn limit_ebs(d: &mut Draft) {
    d.companions[0]["spec"]["drivers"][0]["allocatable"] = json!({"count": d.pick(&[0, 1, 2])});
}

fn labels(d: &mut Draft) -> &mut Value {
    &mut d.object["metadata"]["labels"]
}

fn unlabel(d: &mut Draft, keys: &[&str]) {
    labels(d)
        .as_object_mut()
        .expect("labels")
        .retain(|key, _| !keys.contains(&key.as_str()));
}

fn taint(d: &mut Draft, effect: &str) {
    d.spec(|d| json!({"taints": [{"key": "dedicated", "value": d.pool(), "effect": effect}]}));
}
