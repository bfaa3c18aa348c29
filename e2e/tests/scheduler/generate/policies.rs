//! What admission does to a workload's pods: LimitRanges, quotas, RuntimeClasses and PriorityClasses.

use serde_json::{Value, json};
use zonewise_builders::{allowed_topologies, annotated, manifest, object, storage_class};

use super::draft::*;
use super::resources::requests;
use super::storage::with;
use super::workloads::DAEMON_SET;

pub const OLDER_DEFAULT: &str = "an-older-default";

pub const FEATURES: &[Feature] = &[
    ("no policy", cpu),
    ("LimitRange: a default request", |d| {
        let request = d.pick(&["1", "1500m", "3"]);
        limit_range(
            d,
            json!({"type": "Container", "defaultRequest": {"cpu": request}}),
        );
    }),
    ("LimitRange: a default limit, which becomes the request", |d| {
        limit_range(d, json!({"type": "Container", "default": {"cpu": "2"}}));
    }),
    ("LimitRange: a maximum, which becomes the request", |d| {
        limit_range(d, json!({"type": "Container", "max": {"cpu": "1500m"}}));
    }),
    ("LimitRange: a default request, but the pod has a limit", |d| {
        d.container(|_| json!({"resources": {"limits": {"cpu": "2"}}}));
        limit_range(d, json!({"type": "Container", "defaultRequest": {"cpu": "100m"}}));
    }),
    ("LimitRange: a default for an init container", |d| {
        d.container(|_| requests(json!({"cpu": "100m"})));
        d.spec(|_| json!({"initContainers": [{"name": "setup", "image": "app"}]}));
        limit_range(d, json!({"type": "Container", "defaultRequest": {"cpu": "2"}}));
    }),
    ("LimitRange: a request above the default limit", |d| {
        cpu(d);
        limit_range(d, json!({"type": "Container", "default": {"cpu": "250m"}}));
    }),
    ("LimitRange: a minimum", |d| {
        cpu(d);
        limit_range(d, json!({"type": "Container", "min": {"cpu": "1500m"}}));
    }),
    ("LimitRange: a ratio", |d| {
        d.container(
            |d| json!({"resources": {"requests": {"cpu": "1"}, "limits": {"cpu": d.pick(&["2", "2001m"])}}}),
        );
        limit_range(
            d,
            json!({"type": "Container", "maxLimitRequestRatio": {"cpu": "2"}}),
        );
    }),
    ("LimitRange: a maximum for the pod", |d| {
        let limits = json!({"limits": {"cpu": d.pick(&["1", "1500m"])}});
        d.container(|_| json!({"resources": limits}));
        d.spec(|_| json!({"containers": [{"name": "second", "image": "app", "resources": limits}]}));
        limit_range(d, json!({"type": "Pod", "max": {"cpu": "2"}}));
    }),
    ("LimitRange: a maximum for the pod, with overhead", |d| {
        d.container(|_| json!({"resources": {"limits": {"cpu": "1500m"}}}));
        runtime_class(d, "sandboxed");
        limit_range(d, json!({"type": "Pod", "max": {"cpu": "2"}}));
    }),
    ("LimitRange: a maximum for claims", |d| {
        limit_range(
            d,
            json!({"type": "PersistentVolumeClaim", "max": {"storage": "5Gi"}}),
        );
    }),
    ("quota: pods", |d| counted(d, "pods", 1, json!({}))),
    ("quota: count/pods", |d| counted(d, "count/pods", 1, json!({}))),
    ("quota: requests", |d| {
        d.container(|_| requests(json!({"cpu": "1"})));
        let resource = d.pick(&["cpu", "requests.cpu"]);
        counted(d, resource, 1, json!({}));
    }),
    ("quota: limits, from a LimitRange", |d| {
        limit_range(
            d,
            json!({"type": "Container", "default": {"cpu": "2"}, "defaultRequest": {"cpu": "500m"}}),
        );
        counted(d, "limits.cpu", 2, json!({}));
    }),
    ("quota: requests, with overhead", |d| {
        d.container(|_| requests(json!({"cpu": "1"})));
        runtime_class(d, "sandboxed");
        counted(d, "requests.cpu", 2, json!({}));
    }),
    ("quota: on what the pod does not set", |d| {
        cpu(d);
        quota(d, json!({"hard": {"limits.memory": "1Ti"}}));
    }),
    ("quota: claims", |d| {
        counted(d, "persistentvolumeclaims", 1, json!({}))
    }),
    ("quota: storage of the default class", |d| {
        quota(
            d,
            json!({"hard": {"newer-default.storageclass.storage.k8s.io/requests.storage": "25Gi"}}),
        );
    }),
    ("quota: scoped by quality of service", |d| {
        if d.rng.bool() {
            cpu(d);
        }
        let scope = d.pick(&["BestEffort", "NotBestEffort"]);
        counted(d, "pods", 1, json!({"scopes": [scope]}));
    }),
    ("quota: scoped by deadline", |d| {
        let scope = d.pick(&["Terminating", "NotTerminating"]);
        counted(d, "pods", 1, json!({"scopes": [scope]}));
    }),
    ("quota: scoped to a PriorityClass", |d| {
        d.spec(|_| json!({"priorityClassName": "urgent"}));
        let class = d.pick(&["urgent", "usual"]);
        counted(d, "pods", 1, of_priority(class));
    }),
    ("quota: scoped to the default PriorityClass", |d| {
        counted(d, "pods", 1, of_priority("usual"))
    }),
    ("RuntimeClass: overhead", |d| {
        cpu(d);
        runtime_class(d, "sandboxed");
    }),
    ("RuntimeClass: a selector and a toleration", |d| {
        runtime_class(d, "batch")
    }),
    ("RuntimeClass: a selector against the pod's", |d| {
        d.spec(|_| json!({"nodeSelector": {"pool": "general"}}));
        runtime_class(d, "batch");
    }),
    ("RuntimeClass: missing", |d| runtime_class(d, "gone")),
    ("PriorityClass: missing", |d| {
        d.spec(|_| json!({"priorityClassName": "gone"}))
    }),
];

/// The classes that the features name.
pub fn classes() -> Vec<Value> {
    let priority = |name: &str, value: u32, is_default: bool| {
        object(
            "PriorityClass",
            name,
            json!({"value": value, "globalDefault": is_default}),
        )
    };
    let batch = json!({
        "handler": "runc",
        "scheduling": {"nodeSelector": {"pool": "batch"}, "tolerations": [{"key": "dedicated", "operator": "Exists"}]},
    });
    vec![
        priority("usual", 10, true),
        priority("urgent", 1000, false),
        object("RuntimeClass", "batch", batch),
    ]
}

/// The older first. Its name would win a tie.
pub fn default_storage_classes() -> [Value; 2] {
    [
        (OLDER_DEFAULT, [ZONES[1].0, ZONES[2].0]),
        ("newer-default", [ZONES[0].0, ZONES[1].0]),
    ]
    .map(|(name, zones)| {
        let class = with(storage_class(name, EBS), allowed_topologies(ZONE, &zones));
        annotated(class, "storageclass.kubernetes.io/is-default-class", "true")
    })
}

pub fn quota(d: &mut Draft, spec: Value) {
    policy(d, "ResourceQuota", spec);
}

/// A quota for a few pods that each use `each`. A DaemonSet's is for all or none, as its pods are not alike.
fn counted(d: &mut Draft, resource: &str, each: u32, mut spec: Value) {
    let pods = if d.features.contains(&DAEMON_SET) {
        d.pick(&[0, 9])
    } else {
        d.pick(&[0, 1, 2, 3])
    };
    spec["hard"] = json!({resource: (pods * each).to_string()});
    quota(d, spec);
}

fn of_priority(class: &str) -> Value {
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": [class]});
    json!({"scopeSelector": {"matchExpressions": [scope]}})
}

fn limit_range(d: &mut Draft, item: Value) {
    policy(d, "LimitRange", json!({"limits": [item]}));
}

fn policy(d: &mut Draft, kind: &str, spec: Value) {
    d.companions.push(manifest(kind, &d.beside("policy"), spec));
}

fn runtime_class(d: &mut Draft, name: &str) {
    d.spec(|_| json!({"runtimeClassName": name}));
}

fn cpu(d: &mut Draft) {
    d.container(|d| requests(json!({"cpu": d.pick(&["500m", "1", "2", "3"])})));
}
