//! Sends the index's patches, and tells it how each went.

use std::io::Write;

use serde_json::{Value, json};
use tracing::{info, instrument};
use zonewise_model::{Str, text};

use crate::controller::handle::IndexHandle;
use crate::controller::index::{Input, Patch, PatchOutcome};
use crate::controller::leader::{Gate, Write as ApiWrite, WriteError};
use crate::controller::telemetry::{Events, Metrics, Reason};
use crate::report::printable;

#[derive(Clone)]
pub struct Patcher {
    pub gate: Gate,
    pub index: IndexHandle,
    pub events: Events,
    pub metrics: Metrics,
    pub dry_run: bool,
}

impl Patcher {
    #[instrument(level = "debug", skip_all, fields(node = patch.node.name.as_str()))]
    pub async fn perform(self, patch: Patch) {
        let outcome = if self.dry_run {
            pretend(&patch)
        } else {
            self.send(&patch).await
        };
        self.index.apply(Input::Patched(patch, outcome));
    }

    async fn send(&self, patch: &Patch) -> PatchOutcome {
        let write = ApiWrite::json_patch("/api/v1/nodes", &patch.node.name, &operations(patch));
        let outcome = match self.gate.write(write).await {
            Ok(written) => PatchOutcome::Applied {
                version: written.resource_version.parse().unwrap_or(0),
            },
            Err(WriteError::NotLeader) => return PatchOutcome::NotSent,
            Err(error) if error.is_failed_test() || error.status() == Some(404) => PatchOutcome::Stale,
            Err(error) if matches!(error.status(), None | Some(401 | 429 | 502..=504)) => {
                PatchOutcome::Unavailable(error.to_string())
            }
            Err(error) => PatchOutcome::Refused(error.to_string()),
        };
        let result = match outcome {
            PatchOutcome::Applied { .. } => {
                self.announce(patch);
                "ok"
            }
            PatchOutcome::Stale => "stale",
            _ => "error",
        };
        self.metrics.patches(result).inc();
        outcome
    }

    fn announce(&self, patch: &Patch) {
        let note = format!("set {}", describe(patch));
        if patch.is_repair {
            self.events.about_node(&patch.node, Reason::LabelRepaired, &note);
        } else {
            info!(node = patch.node.name.as_str(), "{}", printable(&note));
        }
    }
}

fn pretend(patch: &Patch) -> PatchOutcome {
    let line = format!("would label node {}: {}", patch.node.name, describe(patch));
    let _ = writeln!(std::io::stdout(), "{}", printable(&line));
    // The watch never gets this far, so the index goes on seeing the labels as set.
    PatchOutcome::Applied { version: u64::MAX }
}

/// The tests make the patch fail on another node of the same name, and on labels that changed meanwhile.
/// A `resourceVersion` would do both, but goes stale with every status write.
fn operations(patch: &Patch) -> Value {
    let label = |key: &str| format!("/metadata/labels/{}", key.replace('/', "~1"));
    let mut operations = vec![json!({"op": "test", "path": "/metadata/uid", "value": patch.node.uid})];
    if patch.has_labels {
        for (key, value) in &patch.expected {
            operations.push(json!({"op": "test", "path": label(key), "value": value}));
        }
    } else {
        operations.push(json!({"op": "test", "path": "/metadata/labels", "value": null}));
        operations.push(json!({"op": "add", "path": "/metadata/labels", "value": {}}));
    }
    for (key, value) in &patch.changes {
        operations.push(json!({"op": "add", "path": label(key), "value": value}));
    }
    Value::Array(operations)
}

fn describe(patch: &Patch) -> String {
    let change = |(key, value): &(&str, Str)| match patch.expected.iter().find(|(read, _)| read == key) {
        Some((_, Some(old))) => format!("{key}={value} (was {old})"),
        _ => format!("{key}={value}"),
    };
    text::list(patch.changes.iter().map(change), usize::MAX)
}
