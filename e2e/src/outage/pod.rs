//! Questions about a pod's JSON.

use serde_json::Value;
use zonewise_builders::read::text;

use super::{items, name_of};

pub(super) const ALL: &str = "/api/v1/pods";

/// The items of a list have no kind, which [`crate::path_of`] needs.
pub(super) fn path(pod: &Value) -> String {
    format!(
        "/api/v1/namespaces/{}/pods/{}",
        text(&pod["metadata"]["namespace"]),
        name_of(pod)
    )
}

pub(super) fn node(pod: &Value) -> Option<&str> {
    pod["spec"]["nodeName"].as_str()
}

pub(super) fn is_terminating(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_string()
}

pub(super) fn is_ready(pod: &Value) -> bool {
    has_condition(pod, "Ready", "True")
}

pub(super) fn is_owned_by(pod: &Value, kind: &str) -> bool {
    items(&pod["metadata"]["ownerReferences"]).any(|owner| owner["kind"] == kind)
}

/// Whether the scheduler has tried the pod and found no node.
pub(super) fn is_refused(pod: &Value) -> bool {
    has_condition(pod, "PodScheduled", "False")
}

/// Whether a workload's selector, which may only have `matchLabels`, takes the pod.
pub(super) fn belongs_to(pod: &Value, workload: &Value) -> bool {
    let mut wanted = workload["spec"]["selector"]["matchLabels"]
        .as_object()
        .into_iter()
        .flatten();
    pod["metadata"]["namespace"] == workload["metadata"]["namespace"]
        && wanted.all(|(key, value)| pod["metadata"]["labels"][key] == *value)
}

pub(super) fn has_condition(pod: &Value, kind: &str, status: &str) -> bool {
    items(&pod["status"]["conditions"]).any(|found| found["type"] == kind && found["status"] == status)
}
