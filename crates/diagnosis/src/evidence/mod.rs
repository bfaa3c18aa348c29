//! What Kubernetes itself says: statuses, conditions and Events. It outranks the model.

mod signs;

use serde::Serialize;
use zonewise_model::{Claim, Cluster, Condition, Event, Kind, Meta, Pod, Str};

pub(crate) use signs::{Sign, quoted_after, word_after};

/// A pod that has been starting, unready or overdue in terminating for this long is stuck.
pub(crate) const PATIENCE_SECONDS: i64 = 300;

/// One line that Kubernetes or an add-on has recorded.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Evidence {
    /// `Kind/namespace/name`, or `Kind/name`.
    pub object: String,
    pub reason: Str,
    pub message: Str,
}

impl Evidence {
    pub(crate) fn new(kind: Kind, object: &Meta, reason: &str, message: &str) -> Self {
        Self {
            object: format!("{kind}/{}", object.path()),
            reason: reason.into(),
            message: message.into(),
        }
    }

    pub(crate) fn of_condition(kind: Kind, object: &Meta, condition: &Condition) -> Self {
        let reason = if condition.reason.is_empty() {
            &condition.r#type
        } else {
            &condition.reason
        };
        Self::new(kind, object, reason, &condition.message)
    }

    pub(crate) fn of_event(event: &Event) -> Self {
        let about = &event.object;
        let kind = Kind::identify(None, &about.kind).unwrap_or(Kind::Event);
        let namespace = if kind.is_namespaced() {
            about.namespace.as_str()
        } else {
            ""
        };
        Self::new(
            kind,
            &Meta::named(namespace, &about.name),
            &event.reason,
            &event.message,
        )
    }

    pub(crate) fn shows(&self, sign: Sign) -> bool {
        sign.is_in(&self.message)
    }

    /// The first of `signs` that it shows.
    pub(crate) fn first_of(&self, signs: &[Sign]) -> Option<Sign> {
        signs.iter().copied().find(|sign| self.shows(*sign))
    }

    /// Its reason and its message.
    pub fn line(&self) -> String {
        match self.message.is_empty() {
            true => self.reason.to_string(),
            false => format!("{}: {}", self.reason, self.message),
        }
    }

    /// The same, without what the scheduler goes on to say of preemption.
    pub fn short_line(&self) -> String {
        let line = self.line();
        let first = line.split(" preemption: ").next().unwrap_or(&line);
        first.trim_end_matches(" no new claims to deallocate,").to_owned()
    }
}

/// The newest Event of `object` that has one of `reasons`.
pub(crate) fn newest<'c>(
    cluster: &'c Cluster,
    kind: Kind,
    object: &Meta,
    reasons: &[&str],
) -> Option<&'c Event> {
    let mut events = cluster.events_of(kind, object).into_iter();
    events.find(|event| reasons.contains(&event.reason.as_str()))
}

/// Why the scheduler has refused a pod that has no node.
pub(crate) fn scheduler_on(cluster: &Cluster, pod: &Pod) -> Option<Evidence> {
    let of_condition = pod
        .unschedulable
        .as_ref()
        .map(|refusal| Evidence::of_condition(Kind::Pod, &pod.metadata, refusal));
    of_condition.or_else(|| {
        let mut events = cluster.events_of(Kind::Pod, &pod.metadata).into_iter();
        events
            .find(|event| event.reason == "FailedScheduling" && !event.is_karpenters())
            .map(Evidence::of_event)
    })
}

/// The last word of Karpenter or of the Cluster Autoscaler.
pub(crate) fn autoscaler_on<'c>(cluster: &'c Cluster, pod: &Pod) -> Option<&'c Event> {
    cluster
        .events_of(Kind::Pod, &pod.metadata)
        .into_iter()
        .find(|event| match event.reason.as_str() {
            "FailedScheduling" => event.is_karpenters(),
            reason => ["Nominated", "NotTriggerScaleUp", "TriggeredScaleUp"].contains(&reason),
        })
}

pub(crate) fn unbound_claims<'c>(cluster: &'c Cluster, pod: &'c Pod) -> impl Iterator<Item = &'c Claim> {
    let claims = pod
        .claim_names()
        .filter_map(|name| cluster.claim(&pod.metadata.namespace, &name));
    claims.filter(|claim| !claim.is_bound())
}

/// A failure says more than the notice that a provisioner has been asked, which is repeated meanwhile.
pub(crate) fn provisioner_on<'c>(cluster: &'c Cluster, claim: &Claim) -> Option<&'c Event> {
    let newest = |reasons| newest(cluster, Kind::PersistentVolumeClaim, &claim.metadata, reasons);
    newest(&["ProvisioningFailed"]).or_else(|| newest(&["ExternalProvisioning", "FailedBinding"]))
}

/// All that bears on a pod that has no node.
pub(crate) fn of_unscheduled(cluster: &Cluster, pod: &Pod) -> Vec<Evidence> {
    let of_claims = unbound_claims(cluster, pod).filter_map(|claim| provisioner_on(cluster, claim));
    let events = of_claims
        .chain(autoscaler_on(cluster, pod))
        .map(Evidence::of_event);
    events.chain(scheduler_on(cluster, pod)).collect()
}
