//! The Events that say why something does not run.

use smol_str::format_smolstr;

use super::table::Metadata;
use crate::wire::wire;
use crate::{Cluster, Kind, Meta, Pod, Str, Time, redact};

/// Events of the type Normal that tell of an obstacle, or of its end.
const TELLING: [&str; 7] = [
    "BackOff",
    "ExternalProvisioning",
    "FailedBinding",
    "Nominated",
    "NotTriggerScaleUp",
    "SuccessfulAttachVolume",
    "TriggeredScaleUp",
];

/// Reasons whose messages are known to be about nodes, volumes, networks and admission. Another program's
/// message could hold anything, so it is never saved.
const VETTED: [&str; 18] = [
    "ClaimLost",
    "Failed",
    "FailedAttachVolume",
    "FailedCreate",
    "FailedCreatePodSandBox",
    "FailedKillPod",
    "FailedMapVolume",
    "FailedMount",
    "FailedScaleUp",
    "FailedScheduling",
    "InspectFailed",
    "InsufficientCapacityError",
    "NetworkNotReady",
    "NoCompatibleInstanceTypes",
    "NodeClassNotReady",
    "NodeNotReady",
    "ProvisioningFailed",
    "Unhealthy",
];

wire! {
    #[serde(from = "SavedEvent", into = "SavedEvent")]
    pub struct Event {
        /// Its name starts with its object's, so that the Events of one object lie together.
        pub metadata: Meta,
        pub object: ObjectReference,
        pub is_warning: bool,
        pub reason: Str,
        pub message: Str,
        /// The program that wrote it.
        pub source: Str,
        pub last_seen: Time,
    }

    pub struct ObjectReference {
        pub kind: Str,
        pub namespace: Str,
        pub name: Str,
        pub uid: Str,
    }

    /// The aliases are the names in the group events.k8s.io.
    struct SavedEvent {
        metadata: Meta,
        #[serde(alias = "regarding")]
        involved_object: ObjectReference,
        r#type: Str,
        reason: Str,
        #[serde(alias = "note")]
        message: Str,
        #[serde(alias = "reportingController")]
        reporting_component: Str,
        #[serde(alias = "deprecatedSource")]
        source: Source,
        #[serde(alias = "deprecatedLastTimestamp")]
        last_timestamp: Time,
        event_time: Time,
        series: Series,
    }

    struct Source {
        component: Str,
    }

    struct Series {
        last_observed_time: Time,
    }
}

/// Probes, hooks and runtimes repeat a container's output, command or environment.
fn without_containers_words<'m>(reason: &str, message: &'m str) -> &'m str {
    match reason {
        "Unhealthy" | "ProbeWarning" => match message.split_once(": ") {
            Some((_, rest)) if is_status_code(rest) => message,
            Some((probe, _)) if probe.contains(" probe ") => probe,
            _ => "",
        },
        "FailedPostStartHook" | "FailedPreStopHook" => "",
        "Failed" if !message.starts_with("Failed to pull image") => "",
        _ => message,
    }
}

fn is_status_code(text: &str) -> bool {
    let code = text.strip_prefix("HTTP probe failed with statuscode: ");
    code.is_some_and(|code| code.parse::<u16>().is_ok())
}

impl From<SavedEvent> for Event {
    fn from(saved: SavedEvent) -> Self {
        let SavedEvent {
            metadata,
            involved_object: mut object,
            reason,
            ..
        } = saved;
        let name = match metadata.name.strip_prefix(object.name.as_str()) {
            Some(rest) if rest.starts_with('.') => metadata.name.clone(),
            _ => format_smolstr!("{}.{}{reason}", object.name, metadata.name),
        };
        if object.namespace.is_empty() {
            object.namespace = metadata.namespace.clone();
        }
        let seen = saved
            .last_timestamp
            .max(saved.event_time)
            .max(saved.series.last_observed_time);
        Self {
            metadata: Meta::named(&object.namespace, &name),
            is_warning: saved.r#type == "Warning",
            message: redact::message(without_containers_words(&reason, &saved.message)),
            source: match saved.reporting_component.is_empty() {
                true => saved.source.component,
                false => saved.reporting_component,
            },
            last_seen: seen.max(Time::parse(&metadata.creation_timestamp)),
            object,
            reason,
        }
    }
}

impl From<Event> for SavedEvent {
    fn from(event: Event) -> Self {
        let is_vetted = TELLING.iter().chain(&VETTED).any(|known| *known == event.reason);
        Self {
            metadata: event.metadata,
            involved_object: event.object,
            r#type: if event.is_warning { "Warning" } else { "Normal" }.into(),
            reason: event.reason,
            message: if is_vetted { event.message } else { Str::default() },
            reporting_component: event.source,
            last_timestamp: event.last_seen,
            ..Self::default()
        }
    }
}

impl Event {
    pub(crate) fn is_read(&self) -> bool {
        let is_of_a_read_kind = Kind::identify(None, &self.object.kind).is_some();
        is_of_a_read_kind && (self.is_warning || TELLING.contains(&self.reason.as_str()))
    }

    /// EKS Auto Mode runs Karpenter under a name of its own.
    pub fn is_karpenters(&self) -> bool {
        self.source.contains("karpenter") || self.source.starts_with("eks-auto-mode")
    }
}

impl Cluster {
    /// Drops the Events of pods that run or have gone, and of claims that have their volume.
    pub fn drop_spent_events(&mut self) {
        let mut events = std::mem::take(&mut self.events);
        events.retain(|Event { object, .. }| match Kind::identify(None, &object.kind) {
            Some(Kind::Pod) => self
                .pod(&object.namespace, &object.name)
                .is_some_and(Pod::is_in_question),
            Some(Kind::PersistentVolumeClaim) => self
                .claim(&object.namespace, &object.name)
                .is_some_and(|claim| !claim.is_bound()),
            kind => kind.is_some_and(|kind| {
                Kind::WORKLOADS.contains(&kind) || [Kind::NodeClaim, Kind::NodePool].contains(&kind)
            }),
        });
        self.events = events;
    }

    /// The newest first. Those of an earlier object of the same name are left out.
    pub fn events_of(&self, kind: Kind, object: &Meta) -> Vec<&Event> {
        if self.events.is_empty() {
            return Vec::new();
        }
        let namespace = if kind.is_namespaced() {
            &object.namespace
        } else {
            "default"
        };
        let prefix = format!("{}.", object.name);
        let first = self
            .events
            .partition_point(|event| event.metadata.key() < (namespace, &prefix));
        let is_its = |event: &&Event| {
            let about = &event.object;
            let is_another = !about.uid.is_empty() && !object.uid.is_empty() && about.uid != object.uid;
            about.kind == kind.name() && about.name == object.name && !is_another
        };
        let mut events: Vec<&Event> = self.events[first..]
            .iter()
            .take_while(|event| {
                event.metadata.namespace == namespace && event.metadata.name.starts_with(&prefix)
            })
            .filter(is_its)
            .collect();
        events.sort_by_key(|event| std::cmp::Reverse(event.last_seen));
        events
    }
}
