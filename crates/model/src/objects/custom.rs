//! Custom resources, of which only the selectors on the standard zone key are kept.

use std::collections::BTreeMap;
use std::fmt;

use crate::keys::OWN_GROUP;
use serde::de::{Error as _, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::kind::{group_of, is_built_in};
use super::search;
use crate::input::buffered::UpTo;
use crate::matcher::{Requirement, Selector};
use crate::wire::wire;
use crate::{Coverage, Effect, Kind, Str};

/// These compute their answers, and store nothing that could hold a selector.
const METRICS_GROUPS: [&str; 4] = [
    "metrics.k8s.io",
    "custom.metrics.k8s.io",
    "external.metrics.k8s.io",
    "metrics.eks.amazonaws.com",
];

wire! {
    pub struct CustomResource {
        pub group: Str,
        pub kind: Str,
        pub namespace: Str,
        pub name: Str,
        pub selectors: Vec<FoundSelector>,
        /// Worked out only for files, which may be manifests.
        #[serde(skip)]
        pub effect: Effect,
    }

    pub struct FoundSelector {
        /// Where it is in the object, such as `spec.template.spec.nodeSelector`.
        pub path: Str,
        pub terms: Vec<Vec<Requirement>>,
    }
}

impl FoundSelector {
    pub fn selector(&self) -> Selector {
        Selector {
            terms: self.terms.clone(),
        }
    }
}

/// How the search of one API group went, the worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GroupCoverage {
    /// Its API server or conversion webhook did not answer.
    Unavailable,
    Refused,
    Read,
}

/// The result of searching a cluster's custom resources.
#[derive(Clone, Debug, Default)]
pub struct CustomResources {
    /// Whether the API server was asked which groups it serves. A dump cannot say.
    pub discovery: Option<Coverage>,
    /// Every served group that is searched.
    pub groups: BTreeMap<Str, GroupCoverage>,
    /// By group, kind, namespace and name.
    objects: BTreeMap<[Str; 4], CustomResource>,
}

impl CustomResources {
    /// A later copy replaces an earlier one, also where it no longer has a selector.
    pub fn add(&mut self, object: CustomResource) {
        let namespace = if object.namespace.is_empty() {
            "default".into()
        } else {
            object.namespace.clone()
        };
        let key = [
            object.group.clone(),
            object.kind.clone(),
            namespace,
            object.name.clone(),
        ];
        match self.objects.get_mut(&key) {
            // Manifests that use `generateName` are not copies of each other.
            Some(known) if object.name.is_empty() => known.selectors.extend(object.selectors),
            _ => drop(self.objects.insert(key, object)),
        }
    }

    /// Those that select on the standard key.
    pub fn iter(&self) -> impl Iterator<Item = &CustomResource> {
        self.objects
            .values()
            .filter(|object| !object.selectors.is_empty())
    }

    pub(super) fn len(&self) -> usize {
        self.objects.len()
    }

    pub(super) fn into_all(self) -> impl Iterator<Item = CustomResource> {
        self.objects.into_values()
    }

    /// Adds another reading of the same cluster. The fuller account of each group stays.
    pub fn merge(&mut self, other: Self) {
        self.discovery = self.discovery.max(other.discovery);
        for (group, coverage) in other.groups {
            let known = self.groups.entry(group).or_insert(coverage);
            *known = coverage.max(*known);
        }
        for object in other.objects.into_values() {
            self.add(object);
        }
    }
}

/// An API server takes no object of more than 3 MiB.
const MOST_FIELD_BYTES: usize = 4 << 20;

/// A kind that the model has no type for, and that is searched for selectors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CustomKind {
    group: Str,
    kind: Str,
    reads_effect: bool,
}

impl CustomKind {
    /// `None` for what has rules of its own, or holds no selectors. Secrets are built in, so never searched.
    pub fn searched(api_version: &str, kind: &str) -> Option<Self> {
        let group = group_of(api_version);
        let is_searched = Self::searches_group(group) && Kind::identify(Some(api_version), kind).is_none();
        is_searched.then(|| Self {
            group: group.into(),
            kind: kind.into(),
            reads_effect: false,
        })
    }

    pub(crate) fn with_effect(self) -> Self {
        Self {
            reads_effect: true,
            ..self
        }
    }

    pub fn searches_group(group: &str) -> bool {
        // Karpenter's requirements are about EC2's offerings, which go by name whatever the label holds.
        let is_known = [Kind::NodePool.group(), OWN_GROUP].contains(&group);
        !is_built_in(group) && !METRICS_GROUPS.contains(&group) && !is_known
    }

    pub fn group(&self) -> &Str {
        &self.group
    }

    /// Reads and searches the body of one object.
    pub fn decode<'de, D: Deserializer<'de>>(&self, body: D) -> Result<CustomResource, D::Error> {
        body.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for &CustomKind {
    type Value = CustomResource;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<CustomResource, A::Error> {
        #[derive(Default, Serialize, Deserialize)]
        #[serde(default)]
        struct Identity {
            name: Value,
            namespace: Value,
            labels: Value,
            annotations: Value,
        }
        let mut object = CustomResource {
            group: self.group.clone(),
            kind: self.kind.clone(),
            ..Default::default()
        };
        let (mut identity, mut spec) = (Identity::default(), Value::Null);
        while let Some(key) = map.next_key::<Str>()? {
            match key.as_str() {
                "metadata" => {
                    identity = map.next_value::<Option<Identity>>()?.unwrap_or_default();
                    object.name = identity.name.as_str().unwrap_or_default().into();
                    object.namespace = identity.namespace.as_str().unwrap_or_default().into();
                }
                // It reports, and asks for nothing.
                "status" => drop(map.next_value::<IgnoredAny>()?),
                _ => {
                    let value = map
                        .next_value_seed(UpTo(MOST_FIELD_BYTES))?
                        .parse()
                        .map_err(A::Error::custom)?;
                    object.selectors.extend(search::selectors(&key, &value));
                    if key == "spec" {
                        spec = value;
                    }
                }
            }
        }
        if self.reads_effect {
            object.effect = Effect::of_custom(&self.group, &self.kind, &serde_json::json!(identity), &spec);
        }
        Ok(object)
    }
}
