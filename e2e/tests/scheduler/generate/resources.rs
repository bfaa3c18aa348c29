//! Host ports and resource requests.

use serde_json::{Value, json};

use super::draft::*;

pub const PORTS: &[Feature] = &[
    ("host port", host_port),
    ("host port: one address", host_port_on_address),
    ("host port: another protocol", |d| {
        d.container(|d| json!({"ports": [{"containerPort": 53, "hostPort": 8080, "protocol": d.pick(&["UDP", "SCTP"])}]}));
    }),
    ("host port: implied by hostNetwork", |d| {
        container_port(d);
        d.spec(|_| json!({"hostNetwork": true}));
    }),
    ("host port: none, only a container port", container_port),
    ("host port: of a sidecar", |d| init_port(d, Some("Always"))),
    ("host port: of an init container", |d| init_port(d, None)),
];

pub const REQUESTS: &[Feature] = &[
    ("requests: cpu", |d| d.container(cpu)),
    ("requests: memory", |d| {
        d.container(|d| {
            requests(json!({"memory": d.pick(&["3Gi", "3.5Gi", "7G", "6e9", "7168Mi", "4294967296"])}))
        });
    }),
    ("requests: ephemeral storage", |d| {
        d.container(|d| requests(json!({"ephemeral-storage": d.pick(&["20Gi", "21Gi"])})));
    }),
    ("requests: zero", |d| {
        d.container(|_| requests(json!({"cpu": "0", "memory": "0"})))
    }),
    ("requests: below one unit", |d| {
        d.container(|_| requests(json!({"cpu": "100u", "memory": "100m"})))
    }),
    ("requests: implied by limits", |d| {
        d.container(|_| json!({"resources": {"limits": {"cpu": "3"}}}))
    }),
    ("requests: lower than limits", |d| {
        d.container(|_| json!({"resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "64"}}}));
    }),
    ("requests: several containers", |d| {
        d.container(cpu);
        d.spec(|d| json!({"containers": [container(d, "second", None)]}));
    }),
    ("requests: init containers", |d| {
        d.container(cpu);
        d.spec(|d| json!({"initContainers": [container(d, "fetch", None), container(d, "unpack", None)]}));
    }),
    ("requests: sidecars among init containers", |d| {
        d.container(|_| requests(json!({"cpu": "500m"})));
        init_and_sidecars(d);
    }),
    ("requests: overhead", |d| {
        d.container(cpu);
        overhead(d);
    }),
    ("requests: pod-level", |d| {
        d.container(|_| requests(json!({"cpu": "500m", "memory": "3Gi"})));
        d.spec(cpu);
    }),
    ("requests: pod-level, with overhead", |d| {
        d.spec(cpu);
        overhead(d);
    }),
    ("requests: implied by pod-level limits", |d| {
        d.container(|_| requests(json!({"memory": "1Gi"})));
        d.spec(|_| json!({"resources": {"limits": {"cpu": "3", "memory": "12Gi"}}}));
    }),
    ("requests: extended resource", gpu),
    ("a feature that nodes have to declare", |d| {
        let rule = json!({"action": "RestartAllContainers", "exitCodes": {"operator": "In", "values": [1]}});
        d.container(|_| json!({"restartPolicy": "Never", "restartPolicyRules": [rule]}));
    }),
    ("requests: huge pages", |d| {
        d.container(|_| json!({"resources": {"limits": {"hugepages-2Mi": "512Mi", "memory": "128Mi"}}}));
    }),
];

pub fn requests(amounts: Value) -> Value {
    json!({"resources": {"requests": amounts}})
}

pub fn host_port(d: &mut Draft) {
    d.container(|_| json!({"ports": [{"containerPort": 80, "hostPort": 8080}]}));
}

pub fn host_port_on_address(d: &mut Draft) {
    let address = d.pick(&["10.0.0.1", "10.0.0.2", "0.0.0.0", "::"]);
    d.container(|_| json!({"ports": [{"containerPort": 80, "hostPort": 8080, "hostIP": address}]}));
}

pub fn init_port(d: &mut Draft, restart_policy: Option<&str>) {
    d.spec(|_| {
        json!({"initContainers": [{
            "name": "listener", "image": "app", "restartPolicy": restart_policy,
            "ports": [{"containerPort": 80, "hostPort": 8080}],
        }]})
    });
}

/// An init container runs beside the sidecars that precede it, so the order matters.
pub fn init_and_sidecars(d: &mut Draft) {
    let mut containers = [container(d, "setup", None), container(d, "proxy", Some("Always"))];
    d.rng.shuffle(&mut containers);
    d.spec(|_| json!({"initContainers": containers}));
}

pub fn overhead(d: &mut Draft) {
    d.spec(|_| json!({"runtimeClassName": "sandboxed"}));
}

pub fn gpu(d: &mut Draft) {
    d.container(|d| json!({"resources": {"limits": {"example.com/gpu": d.pick(&["1", "1", "2"])}}}));
}

fn container_port(d: &mut Draft) {
    d.container(|_| json!({"ports": [{"containerPort": 8080}]}));
}

/// Mostly multiples of what residents use, so that many pods fit exactly.
fn cpu(d: &mut Draft) -> Value {
    requests(json!({"cpu": d.pick(&["0.5", "1", "1500m", "1501m", "2", "3"])}))
}

fn container(d: &mut Draft, name: &str, restart_policy: Option<&str>) -> Value {
    json!({"name": name, "image": "app", "restartPolicy": restart_policy, "resources": cpu(d)["resources"]})
}
