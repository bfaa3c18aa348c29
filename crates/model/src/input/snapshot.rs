use std::collections::BTreeMap;

use serde::ser::{SerializeMap, SerializeSeq};
use serde::{Deserialize, Serialize, Serializer};

use crate::{Cluster, Coverage, CustomResource, CustomResources, GroupCoverage, Kind, Str, Time, Version};

/// The field of a `List` that marks it as a snapshot.
pub(crate) const HEADER_FIELD: &str = "zonewise";
pub(crate) const VERSION: u32 = 4;

/// Says which kinds were read, so that an empty kind counts as checked.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Header {
    version: u32,
    kinds: BTreeMap<Kind, Coverage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    controller_namespace: Option<Str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    only_namespace: Option<Str>,
    /// Set where this snapshot was made from an older one, and so lacks what that lacked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    from_version: Option<u32>,
    #[serde(default, skip_serializing_if = "crate::wire::is_default")]
    clock: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    server_version: Option<Version>,
    #[serde(default)]
    custom_resources: Searched,
}

/// They are not among the items, as nothing is left of them but their selectors.
#[derive(Default, Serialize, Deserialize)]
struct Searched {
    discovery: Option<Coverage>,
    groups: BTreeMap<Str, GroupCoverage>,
    found: Vec<CustomResource>,
}

impl Header {
    fn of(cluster: &Cluster) -> Self {
        Self {
            version: VERSION,
            kinds: cluster.coverage.clone(),
            controller_namespace: cluster.controller_namespace.clone(),
            only_namespace: cluster.only_namespace.clone(),
            from_version: cluster.oldest_format.filter(|format| *format < VERSION),
            clock: cluster.clock,
            server_version: cluster.server_version,
            custom_resources: Searched {
                discovery: cluster.custom.discovery,
                groups: cluster.custom.groups.clone(),
                found: cluster.custom.iter().cloned().collect(),
            },
        }
    }

    pub fn apply_to(self, cluster: &mut Cluster) {
        for (kind, coverage) in self.kinds {
            cluster.cover(kind, coverage);
        }
        cluster.controller_namespace = self.controller_namespace.or(cluster.controller_namespace.take());
        cluster.only_namespace = self.only_namespace.or(cluster.only_namespace.take());
        cluster.oldest_format = [cluster.oldest_format, self.from_version, Some(self.version)]
            .into_iter()
            .flatten()
            .min();
        cluster.clock = cluster.clock.max(self.clock);
        cluster.server_version = cluster.server_version.max(self.server_version);
        let mut custom = CustomResources::default();
        custom.discovery = self.custom_resources.discovery;
        custom.groups = self.custom_resources.groups;
        for object in self.custom_resources.found {
            custom.add(object);
        }
        cluster.custom.merge(custom);
    }
}

/// Serializes a [`Cluster`] as one `List`, which reads back as the same cluster.
pub struct Snapshot<'a>(pub &'a Cluster);

struct Items<'a>(&'a Cluster);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Item<'a, T> {
    api_version: &'static str,
    kind: Kind,
    #[serde(flatten)]
    object: &'a T,
}

impl Serialize for Snapshot<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_map(None)?;
        list.serialize_entry("apiVersion", "v1")?;
        list.serialize_entry("items", &Items(self.0))?;
        // These come last, so that YAML which was cut short cannot pass for a whole snapshot.
        list.serialize_entry("kind", "List")?;
        list.serialize_entry(HEADER_FIELD, &Header::of(self.0))?;
        list.end()
    }
}

impl Serialize for Items<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut items = serializer.serialize_seq(None)?;
        self.0.write_lists(&mut items)?;
        items.end()
    }
}

pub(crate) fn write<S: SerializeSeq>(
    items: &mut S,
    kind: Kind,
    objects: &[impl Serialize],
) -> Result<(), S::Error> {
    let api_version = kind.api_version();
    objects.iter().try_for_each(|object| {
        items.serialize_element(&Item {
            api_version,
            kind,
            object,
        })
    })
}
