use std::collections::BTreeMap;
use std::sync::Arc;

use crate::wire::wire;
use crate::{Labels, Str, Time};

/// The annotations that decisions read. All others are dropped on reading.
pub mod annotation {
    pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
    pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
    pub const STORAGE_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
    pub const DEFAULT_CLASS: [&str; 2] = [
        "storageclass.kubernetes.io/is-default-class",
        "storageclass.beta.kubernetes.io/is-default-class",
    ];
    pub const MIGRATED_PLUGINS: &str = "storage.alpha.kubernetes.io/migrated-plugins";
    pub const NODE_SELECTOR: &str = "scheduler.alpha.kubernetes.io/node-selector";
    pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
    pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    pub const MIN_AVAILABLE: &str = "zonewise/min-available";
    pub const ACCEPT: &str = "zonewise/accept";
    pub const REVISIONS: [&str; 2] = [
        "deployment.kubernetes.io/revision",
        "rollout.argoproj.io/revision",
    ];
    pub const TOPOLOGY_MODES: [&str; 2] = [
        "service.kubernetes.io/topology-mode",
        "service.kubernetes.io/topology-aware-hints",
    ];

    pub fn is_read(key: &str) -> bool {
        [
            BIND_COMPLETED,
            SELECTED_NODE,
            STORAGE_CLASS,
            MIGRATED_PLUGINS,
            NODE_SELECTOR,
            DO_NOT_DISRUPT,
            SAFE_TO_EVICT,
            MIN_AVAILABLE,
            ACCEPT,
        ]
        .contains(&key)
            || DEFAULT_CLASS.contains(&key)
            || REVISIONS.contains(&key)
            || TOPOLOGY_MODES.contains(&key)
    }
}

wire! {
    pub struct Meta {
        pub name: Str,
        pub namespace: Str,
        pub uid: Str,
        /// Kept for disruption budgets only.
        pub generation: i64,
        pub labels: Labels,
        pub annotations: Annotations,
        pub owner_references: Arc<[OwnerReference]>,
        /// Kept for storage classes and NodeClaims only.
        pub creation_timestamp: Str,
        /// When its grace period ends.
pub deletion_timestamp: Str,
/// Kept, as are the finalizers, only for an object that is being deleted.
pub deletion_grace_period_seconds: i64,
pub finalizers: Box<[Str]>,
    }

    pub struct OwnerReference {
        pub api_version: Str,
        pub kind: Str,
        pub name: Str,
        pub uid: Str,
        pub controller: bool,
    }

    /// An object of which only the metadata matters.
    pub struct Named {
        pub metadata: Meta,
    }

    pub struct Condition {
        pub r#type: Str,
        pub status: Str,
        pub reason: Str,
        pub message: Str,
pub last_transition_time: Time,
#[serde(alias = "lastUpdateTime", skip_serializing)]
pub last_heartbeat_time: Time,
    }

    /// The controller's ConfigMap: see [`crate::state`].
    pub struct ConfigMap {
        pub metadata: Meta,
        pub data: BTreeMap<String, String>,
    }
}

impl OwnerReference {
    pub fn group(&self) -> &str {
        super::kind::group_of(&self.api_version)
    }
}

impl Condition {
    pub(crate) fn redact(&mut self) {
        self.message = crate::redact::message(&self.message);
    }

    pub fn find<'a>(conditions: &'a [Self], r#type: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.r#type == r#type)
    }

    pub(crate) fn last_change(conditions: &[Self]) -> Time {
        let times = conditions
            .iter()
            .map(|one| one.last_transition_time.max(one.last_heartbeat_time));
        times.max().unwrap_or_default()
    }

    /// A copy that objects with the same condition can share.
    pub(crate) fn timeless(&self) -> Self {
        Self {
            last_transition_time: Time::default(),
            last_heartbeat_time: Time::default(),
            ..self.clone()
        }
    }

    /// Its reason and message.
    pub fn explanation(&self) -> String {
        let parts = [&self.reason, &self.message]
            .into_iter()
            .filter(|part| !part.is_empty());
        let explanation = parts.map(Str::as_str).collect::<Vec<_>>().join(": ");
        if explanation.is_empty() {
            format!("its status is {}", self.status)
        } else {
            explanation
        }
    }
}

impl Meta {
    pub fn named(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
            ..Self::default()
        }
    }

    /// The owner that manages this object.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    /// Its controller, or else any owner: some operators do not mark themselves as the controller.
    pub fn owner(&self) -> Option<&OwnerReference> {
        self.controller().or(self.owner_references.first())
    }

    pub fn is_terminating(&self) -> bool {
        !self.deletion_timestamp.is_empty()
    }

    /// When it was created or, if later, deleted.
    pub(crate) fn last_change(&self) -> Time {
        let deleted = Time::parse(&self.deletion_timestamp).less(self.deletion_grace_period_seconds);
        deleted.max(Time::parse(&self.creation_timestamp))
    }

    /// `namespace/name`, or the name alone where there is no namespace.
    pub fn path(&self) -> String {
        if self.namespace.is_empty() {
            self.name.to_string()
        } else {
            format!("{}/{}", self.namespace, self.name)
        }
    }
}

/// Only the annotations that decisions read: others can hold whole manifests, secrets included.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize)]
pub struct Annotations(Labels);

impl Annotations {
    pub fn get(&self, key: &str) -> Option<&Str> {
        self.0.get(key)
    }

    pub fn remove(&mut self, key: &str) {
        self.0.retain(|other| other != key);
    }

    pub(crate) fn keep_only(&mut self, wanted: &[&str]) {
        if !self.0.is_empty() {
            self.0.retain(|key| wanted.contains(&key));
        }
    }
}

impl<'de> serde::Deserialize<'de> for Annotations {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Wanted;
        impl<'de> serde::de::Visitor<'de> for Wanted {
            type Value = Annotations;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a map")
            }

            fn visit_map<A: serde::de::MapAccess<'de>>(self, mut map: A) -> Result<Annotations, A::Error> {
                let mut kept: Vec<(Str, Str)> = Vec::new();
                while let Some(key) = map.next_key::<Str>()? {
                    if annotation::is_read(&key) {
                        kept.push((key, map.next_value::<Option<Str>>()?.unwrap_or_default()));
                    } else {
                        map.next_value::<serde::de::IgnoredAny>()?;
                    }
                }
                // Of a key that is given twice, the later counts.
                Ok(Annotations(kept.into_iter().rev().collect()))
            }
        }
        deserializer.deserialize_map(Wanted)
    }
}
