//! Objects of any kind, and edits to them.

use std::fmt::Display;

use serde_json::{Value, json};

pub fn api_version(kind: &str) -> &'static str {
    match kind {
        "ConfigMap"
        | "Event"
        | "LimitRange"
        | "Namespace"
        | "Node"
        | "PersistentVolume"
        | "PersistentVolumeClaim"
        | "Pod"
        | "ReplicationController"
        | "ResourceQuota"
        | "Service"
        | "ServiceAccount" => "v1",
        "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet" => "apps/v1",
        "CronJob" | "Job" => "batch/v1",
        "CSIDriver" | "CSINode" | "CSIStorageCapacity" | "StorageClass" | "VolumeAttachment" => {
            "storage.k8s.io/v1"
        }
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        "EndpointSlice" => "discovery.k8s.io/v1",
        "NetworkPolicy" => "networking.k8s.io/v1",
        "PodDisruptionBudget" => "policy/v1",
        "PriorityClass" => "scheduling.k8s.io/v1",
        "DeviceClass" => "resource.k8s.io/v1",
        "RuntimeClass" => "node.k8s.io/v1",
        "NodeClaim" | "NodePool" => "karpenter.sh/v1",
        "EC2NodeClass" => "karpenter.k8s.aws/v1",
        "NodeClass" => "eks.amazonaws.com/v1",
        "ENIConfig" => "crd.k8s.amazonaws.com/v1alpha1",
        "ValidatingWebhookConfiguration"
        | "ValidatingAdmissionPolicy"
        | "ValidatingAdmissionPolicyBinding" => "admissionregistration.k8s.io/v1",
        "ScaledJob" => "keda.sh/v1alpha1",
        _ => panic!("add the API version of {kind} here"),
    }
}

/// `base`, after a JSON merge patch: a list is replaced, and null removes a field.
pub fn with(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

pub fn object(kind: impl Display, name: &str, rest: Value) -> Value {
    let kind = kind.to_string();
    let metadata = match name.split_once('/') {
        Some((namespace, name)) => json!({"namespace": namespace, "name": name}),
        None => json!({"name": name}),
    };
    let head = json!({"apiVersion": api_version(&kind), "kind": kind, "metadata": metadata});
    with(head, rest)
}

/// An object that has only a spec.
pub fn manifest(kind: impl Display, name: &str, spec: Value) -> Value {
    object(kind, name, json!({"spec": spec}))
}

pub fn list(items: impl IntoIterator<Item = Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": Value::from_iter(items)})
}

pub fn namespace(name: &str) -> Value {
    object("Namespace", name, json!({}))
}

pub fn config_map(name: &str, data: Value) -> Value {
    object("ConfigMap", name, json!({"data": data}))
}

/// The controller's ConfigMap. With no `style`, it has recorded none.
pub fn controller_state(namespace: &str, style: Option<&str>, zones: &str) -> Value {
    let data = json!({"version": "1", "style": style, "zones": zones});
    config_map(&format!("{namespace}/zonewise"), data)
}

/// Defines a custom kind that has no schema.
pub fn definition(group: &str, version: &str, kind: &str, plural: &str, scope: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": group, "scope": scope, "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
    });
    manifest("CustomResourceDefinition", &format!("{plural}.{group}"), spec)
}

/// A kubeconfig with one context, named `test`.
pub fn kubeconfig(cluster: &Value, user: &Value, namespace: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
    })
}

pub fn with_spec(object: Value, spec: Value) -> Value {
    with(object, json!({"spec": spec}))
}

pub fn with_status(object: Value, status: Value) -> Value {
    with(object, json!({"status": status}))
}

pub fn labelled(object: Value, labels: Value) -> Value {
    with(object, json!({"metadata": {"labels": labels}}))
}

pub fn annotated(object: Value, key: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"annotations": {key: value}}}))
}

pub fn owned(object: Value, kind: impl Display, name: &str) -> Value {
    let kind = kind.to_string();
    controlled_by(object, api_version(&kind), &kind, name)
}

/// `object`, as an operator's.
pub fn operated(object: Value) -> Value {
    controlled_by(object, "example.com/v1", "Database", "main")
}

fn controlled_by(object: Value, api_version: &str, kind: &str, name: &str) -> Value {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "controller": true});
    with(object, json!({"metadata": {"ownerReferences": [owner]}}))
}
