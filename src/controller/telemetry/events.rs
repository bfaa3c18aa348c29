//! Kubernetes Events. They queue, so that a slow Events API never holds up a label.

use std::time::Instant;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tracing::{info, warn};
use zonewise_model::Str;
use zonewise_model::state::NAME;

use crate::controller::backoff::Backoff;
use crate::controller::index::{NodeRef, Warning};
use crate::controller::leader::{Gate, Write, WriteError};
use crate::report::printable;
use crate::secret;

/// Past this, Events are dropped. The log has each of them.
const QUEUE: usize = 1024;
const LONGEST_NOTE: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Reason {
    LabelRepaired,
    SwitchStarted,
    SwitchFinished,
    #[strum(to_string = "{0:?}")]
    Node(Warning),
    SwitchHeld,
    SwitchUnsafe,
    StateDamaged,
}

impl Reason {
    fn is_warning(self) -> bool {
        !matches!(
            self,
            Self::LabelRepaired | Self::SwitchStarted | Self::SwitchFinished
        )
    }
}

enum Queued {
    Event(Box<Event>),
    Flush(oneshot::Sender<()>),
}

#[derive(Clone)]
pub struct Events {
    queue: mpsc::Sender<Queued>,
    identity: Str,
}

impl Events {
    /// Starts the task that publishes them. With no gate, as in a dry run, they are only logged.
    pub fn start(gate: Option<Gate>, identity: &str) -> Self {
        let (queue, queued) = mpsc::channel(QUEUE);
        if let Some(gate) = gate {
            tokio::spawn(publish(gate, queued));
        }
        Self {
            queue,
            identity: identity.into(),
        }
    }

    pub fn about_node(&self, node: &NodeRef, reason: Reason, note: &str) {
        self.record(reference("Node", &node.name, Some(&node.uid)), reason, note);
    }

    pub fn about_state(&self, namespace: &str, uid: Option<&Str>, reason: Reason, note: &str) {
        let regarding = ObjectReference {
            namespace: Some(namespace.into()),
            ..reference("ConfigMap", NAME, uid)
        };
        self.record(regarding, reason, note);
    }

    /// Returns once all Events so far have been tried.
    pub async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        let _ = self.queue.send(Queued::Flush(done)).await;
        let _ = flushed.await;
    }

    fn record(&self, regarding: ObjectReference, reason: Reason, note: &str) {
        let mut note = printable(&secret::redact(note)).into_owned();
        let node = regarding
            .name
            .as_deref()
            .filter(|_| regarding.namespace.is_none());
        if reason.is_warning() {
            warn!(node, %reason, "{note}");
        } else {
            info!(node, %reason, "{note}");
        }
        note.truncate(note.floor_char_boundary(LONGEST_NOTE));
        let event = Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{NAME}-")),
                // Kubernetes keeps the Events of nodes in the default namespace.
                namespace: regarding.namespace.clone().or_else(|| Some("default".into())),
                ..Default::default()
            },
            type_: Some(if reason.is_warning() { "Warning" } else { "Normal" }.into()),
            reason: Some(reason.to_string()),
            action: Some("Label".into()),
            note: Some(note),
            regarding: Some(regarding),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some(NAME.into()),
            reporting_instance: Some(self.identity.to_string()),
            ..Default::default()
        };
        let _ = self.queue.try_send(Queued::Event(Box::new(event)));
    }
}

fn reference(kind: &str, name: &str, uid: Option<&Str>) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some(kind.into()),
        name: Some(name.into()),
        uid: uid.map(ToString::to_string),
        ..Default::default()
    }
}

async fn publish(gate: Gate, mut queue: mpsc::Receiver<Queued>) {
    let mut failures = Backoff::default();
    while let Some(queued) = queue.recv().await {
        let event = match queued {
            Queued::Event(event) => event,
            Queued::Flush(done) => {
                let _ = done.send(());
                continue;
            }
        };
        let namespace = event.metadata.namespace.as_deref().unwrap_or_default();
        let collection = format!("/apis/events.k8s.io/v1/namespaces/{namespace}/events");
        match gate.write(Write::create(&collection, &json!(event))).await {
            Ok(_) | Err(WriteError::NotLeader) => failures = Backoff::default(),
            Err(error) if failures.fail(Instant::now(), Instant::now()) => {
                warn!("cannot record Events: {error}")
            }
            Err(_) => {}
        }
    }
}
