//! Parts of a pod's spec, to be joined by [`with`](crate::with).

use serde_json::{Value, json};

use crate::keys::HOSTNAME;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub fn requirement(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}

/// A node selector term with one requirement.
pub fn term(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"matchExpressions": [requirement(key, operator, values)]})
}

pub fn selector(app: &str) -> Value {
    json!({"matchLabels": {"app": app}})
}

/// A pod affinity term, or the start of a spread constraint.
pub fn pod_term(app: &str, key: &str) -> Value {
    json!({"topologyKey": key, "labelSelector": selector(app)})
}

pub fn node_affinity(terms: Value) -> Value {
    json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}})
}

pub fn pod_affinity(term: Value) -> Value {
    json!({"affinity": {"podAffinity": {REQUIRED: [term]}}})
}

pub fn pod_anti_affinity(term: Value) -> Value {
    json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}})
}

/// Keeps apart the pods that have the label of [`pod`](crate::pod).
pub fn one_a_node() -> Value {
    pod_anti_affinity(pod_term("db", HOSTNAME))
}

/// A spread constraint that an API server accepts.
pub fn hard_spread(app: &str, key: &str, max_skew: u32) -> Value {
    json!({"topologyKey": key, "maxSkew": max_skew, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector(app)})
}

pub fn spread_over(app: &str, key: &str) -> Value {
    json!({"topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": key, "labelSelector": selector(app)}]})
}

pub fn asking(cpu: &str) -> Value {
    json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]})
}

pub fn using(claim: &str) -> Value {
    json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]})
}

/// A volume of the [`class`](crate::class).
pub fn ephemeral() -> Value {
    json!({"volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": "fast"}}}}]})
}
