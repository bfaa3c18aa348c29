//! Kubernetes Events. They queue, so that a slow Events API never holds up a label.

use std::convert::Infallible;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, PostParams};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use tracing::{info, warn};
use zonewise_topology::model::Node;
use zonewise_topology::state::NAME;

use super::gate::WriteError;
use super::outage::Outage;
use super::{Context, lease};
use crate::report::printable;

/// Past this, Events are dropped. The log has each of them.
const QUEUE: usize = 1024;
const LONGEST_NOTE: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    LabelRepaired,
    SwitchStarted,
    SwitchFinished,
    ZoneConflict,
    InstanceNotFound,
    ZoneUnresolved,
    LabelContested,
    SwitchHeld,
    SwitchUnsafe,
    StateDamaged,
}

impl Reason {
    fn is_warning(self) -> bool {
        !matches!(self, Self::LabelRepaired | Self::SwitchStarted | Self::SwitchFinished)
    }
}

pub enum Queued {
    Event(Box<ObjectReference>, Reason, String),
    Flush(oneshot::Sender<()>),
}

pub struct Events(mpsc::Sender<Queued>);

impl Events {
    pub fn new() -> (Self, mpsc::Receiver<Queued>) {
        let (sender, receiver) = mpsc::channel(QUEUE);
        (Self(sender), receiver)
    }

    pub fn about_node(&self, node: &Node, reason: Reason, note: String) {
        let regarding =
            ObjectReference { uid: Some(node.metadata.uid.to_string()), ..reference("Node", node.name()) };
        self.record(regarding, reason, note);
    }

    pub fn about_state(&self, namespace: &str, reason: Reason, note: String) {
        self.record(
            ObjectReference { namespace: Some(namespace.to_owned()), ..reference("ConfigMap", NAME) },
            reason,
            note,
        );
    }

    fn record(&self, regarding: ObjectReference, reason: Reason, note: String) {
        let (node, note) = (
            regarding.name.as_deref().filter(|_| regarding.namespace.is_none()),
            printable(&note).into_owned(),
        );
        if reason.is_warning() {
            warn!(node, ?reason, "{note}")
        } else {
            info!(node, ?reason, "{note}")
        }
        let _ = self.0.try_send(Queued::Event(Box::new(regarding), reason, note));
    }

    /// Returns once all Events so far have been tried.
    pub async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        let _ = self.0.send(Queued::Flush(done)).await;
        let _ = flushed.await;
    }
}

fn reference(kind: &str, name: &str) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some(kind.into()),
        name: Some(name.into()),
        ..Default::default()
    }
}

pub async fn publish(context: &Context, mut queue: mpsc::Receiver<Queued>) -> Infallible {
    let (instance, mut outage) = (lease::identity(), Outage::default());
    while let Some(queued) = queue.recv().await {
        let (regarding, reason, mut note) = match queued {
            Queued::Event(..) if context.settings.dry_run => continue,
            Queued::Event(regarding, reason, note) => (*regarding, reason, note),
            Queued::Flush(done) => {
                let _ = done.send(());
                continue;
            }
        };
        note.truncate(note.floor_char_boundary(LONGEST_NOTE));
        // Kubernetes keeps the Events of nodes in the default namespace.
        let api = Api::namespaced(
            context.clients.brisk.clone(),
            regarding.namespace.as_deref().unwrap_or("default"),
        );
        let event = Event {
            metadata: ObjectMeta { generate_name: Some(format!("{NAME}-")), ..Default::default() },
            type_: Some(if reason.is_warning() { "Warning" } else { "Normal" }.into()),
            reason: Some(format!("{reason:?}")),
            action: Some("Label".into()),
            note: Some(note),
            regarding: Some(regarding),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some(NAME.into()),
            reporting_instance: Some(instance.clone()),
            ..Default::default()
        };
        match context.gate.write(api.create(&PostParams::default(), &event)).await {
            Ok(_) | Err(WriteError::Closed) => drop(outage.end()),
            Err(error) if outage.fail(Instant::now()) => warn!("cannot record Events: {error}"),
            Err(_) => {}
        }
    }
    std::future::pending().await
}
