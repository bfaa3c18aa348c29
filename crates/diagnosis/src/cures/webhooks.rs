//! Cures for a webhook that fails closed, and has no endpoint.

use serde_json::{Value, json};
use zonewise_simulator::admission::webhooks::Hook;
use zonewise_topology::kubectl::{Editable, OffLimits};

use super::{Change, Cure, Remedy, Step};

/// Admission never asks a webhook about its own configuration, so this works while it is down.
fn patch(hook: Hook<'_>, field: &str, value: Value) -> Result<String, OffLimits> {
    let path = |field| format!("/webhooks/{}/{field}", hook.position);
    let patch = json!([
        {"op": "test", "path": path("name"), "value": hook.webhook.name},
        {"op": "add", "path": path(field), "value": value},
    ]);
    Editable::new(hook.kind, &hook.configuration.metadata)
        .map(|configuration| configuration.json_patch(&patch))
}

pub fn exempt_own_namespace(hook: Hook<'_>) -> Step {
    let (webhook, namespace) = (hook.webhook.name.clone(), hook.service.namespace.clone());
    let mut selector = json!(hook.webhook.namespace_selector);
    let mut expressions = selector["matchExpressions"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    expressions
        .push(json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [namespace]}));
    selector["matchExpressions"] = expressions.into();
    let message = format!(
        "exempt the namespace {namespace} from the webhook {webhook}, in the {} {}",
        hook.kind, hook.configuration.metadata.name
    );
    let warning = format!("It then checks nothing in {namespace}.");
    Step::new(
        Remedy::ExemptNamespace,
        message,
        [Change::ExemptNamespace { webhook, namespace }],
    )
    .warning(warning)
    .edit(patch(hook, "namespaceSelector", selector))
}

pub fn fail_open(hook: Hook<'_>) -> Cure {
    let message = format!(
        "until its pods run, set failurePolicy: Ignore on the webhook {}, or save and delete the {} {}",
        hook.webhook.name, hook.kind, hook.configuration.metadata.name
    );
    Cure::unproven(message)
        .warning("Until you put it back, requests pass without its checks or changes.".to_owned())
        .command(patch(hook, "failurePolicy", json!("Ignore")).ok())
}
