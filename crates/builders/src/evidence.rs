//! What Kubernetes records of trouble.

use serde_json::{Value, json};

use crate::read::{name, namespace};
use crate::{object, with, with_spec, with_status};

/// A moment, some minutes after noon.
pub fn minute(minutes: u32) -> String {
    format!("2027-01-04T12:{minutes:02}:00Z")
}

/// A Warning about `subject`, last seen at 12:20.
pub fn warning(subject: &Value, reason: &str, message: &str) -> Value {
    let namespace = Some(namespace(subject))
        .filter(|name| !name.is_empty())
        .unwrap_or("default");
    let rest = json!({
        "involvedObject": {"kind": subject["kind"], "namespace": namespace, "name": name(subject)},
        "type": "Warning", "reason": reason, "message": message, "lastTimestamp": minute(20),
    });
    object("Event", &format!("{namespace}/{}.{reason}", name(subject)), rest)
}

pub fn written_by(event: Value, component: &str) -> Value {
    with(event, json!({"reportingComponent": component}))
}

/// A pod that got its node at `minutes` after noon, and whose container waits.
pub fn starting(pod: Value, minutes: u32, reason: &str) -> Value {
    let container = json!({"name": "main", "state": {"waiting": {"reason": reason}}});
    with_status(
        pod,
        json!({"phase": "Pending", "startTime": minute(minutes), "containerStatuses": [container]}),
    )
}

pub fn refused(pod: Value, message: &str) -> Value {
    let condition =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
    with_status(pod, json!({"conditions": [condition]}))
}

/// An object whose grace period ended at `minutes` after noon.
pub fn deleted(object: Value, minutes: u32) -> Value {
    with(
        object,
        json!({"metadata": {"deletionTimestamp": minute(minutes)}}),
    )
}

/// A node that has been silent since noon.
pub fn unreachable(node: Value) -> Value {
    let taints = ["NoSchedule", "NoExecute"]
        .map(|effect| json!({"key": "node.kubernetes.io/unreachable", "effect": effect}));
    let ready = json!({"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown", "lastTransitionTime": minute(0)});
    with_status(
        with_spec(node, json!({"taints": taints})),
        json!({"conditions": [ready]}),
    )
}

/// The configuration `gate`. Its webhook fails closed on the creation of any pod, and is served by `service`.
pub fn webhook(namespace: &str, service: &str) -> Value {
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let webhook = json!({
        "name": "check.gate.example", "rules": [rule], "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": namespace, "name": service}},
    });
    object(
        "ValidatingWebhookConfiguration",
        "gate",
        json!({"webhooks": [webhook]}),
    )
}
