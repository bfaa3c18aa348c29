//! Pods, what makes them and what guards them.

use std::fmt::Display;

use serde_json::{Value, json};

use crate::{asking, labelled, manifest, object, selector, with, with_spec, with_status};

/// A pod of the app `db`.
pub fn pod(name: &str, spec: Value) -> Value {
    labelled(manifest("Pod", name, spec), json!({"app": "db"}))
}

pub fn bound_pod(name: &str, node: &str, spec: Value) -> Value {
    with_spec(running(name, node), spec)
}

pub fn running(name: &str, node: &str) -> Value {
    pod(name, json!({"nodeName": node}))
}

/// A pod of another app, which holds `cpu` on `node`.
pub fn hog(name: &str, node: &str, cpu: &str) -> Value {
    labelled(bound_pod(name, node, asking(cpu)), json!({"app": "hog"}))
}

pub fn unready(pod: Value) -> Value {
    with_status(pod, json!({"conditions": [{"type": "Ready", "status": "False"}]}))
}

/// A workload with nothing but its pods' spec.
pub fn workload(kind: impl Display, name: &str, pod_spec: Value) -> Value {
    let spec = json!({"template": {"spec": pod_spec}});
    match kind.to_string().as_str() {
        "CronJob" => manifest(kind, name, json!({"jobTemplate": {"spec": spec}})),
        _ => manifest(kind, name, spec),
    }
}

pub fn scaled(workload: Value, replicas: usize) -> Value {
    with_spec(workload, json!({"replicas": replicas}))
}

/// The workload `it`, whose pods have the label of [`pod`].
pub fn replicas(kind: impl Display, count: usize, pod_spec: Value) -> Value {
    let spec = json!({"replicas": count, "template": {"metadata": {"labels": {"app": "db"}}}});
    with_spec(workload(kind, "it", pod_spec), spec)
}

fn with_container(pod_spec: Value) -> Value {
    with(
        json!({"containers": [{"name": "main", "image": "app"}]}),
        pod_spec,
    )
}

/// A pod that an API server accepts.
pub fn runnable_pod(name: &str, spec: Value) -> Value {
    manifest("Pod", name, with_container(spec))
}

/// A workload that an API server accepts. Its pods have its name as their `app`.
pub fn app(kind: &str, namespace: &str, name: &str, pod_spec: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": with_container(pod_spec)});
    let spec = json!({"selector": selector(name), "template": template});
    manifest(kind, &format!("{namespace}/{name}"), spec)
}

pub fn budget(name: &str, spec: Value) -> Value {
    manifest("PodDisruptionBudget", name, spec)
}

pub fn quota(hard: Value) -> Value {
    manifest("ResourceQuota", "team", json!({"hard": hard}))
}

pub fn priority_class(name: &str, value: i32) -> Value {
    object("PriorityClass", name, json!({"value": value}))
}
