//! The zone IDs that the chart's admission policy copies to pods, and the format of their ConfigMap.

use std::collections::BTreeMap;

use crate::labelling::Location;
use crate::model::Node;
use crate::{Str, Style, keys};

/// The name of the ConfigMap.
pub const NAME: &str = "zonewise-zone-ids";
const VERSION_KEY: &str = "version";
const VERSION: u32 = 1;
/// Leaves room under the API server's 1 MiB. That is about 20,000 nodes with EC2's own names.
const MOST_BYTES: usize = 900 << 10;

/// Each node's zone ID. A table of zone names would be wrong for a node of another account.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeZoneIds(BTreeMap<Str, Str>);

/// A later release wrote the ConfigMap, so it must not be overwritten.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it has format version {0}, and this release writes version {VERSION}: upgrade zonewise")]
pub struct NewerFormat(pub u32);

/// What is known of a node when its ID is published.
#[derive(Clone, Copy, Debug)]
pub enum Standing<'a> {
    /// EC2 is about to answer.
    AwaitingEc2,
    /// EC2 has answered, is down, or cannot be asked.
    Located(&'a Location),
    /// It is outside the controller's selector.
    Unmanaged,
}

impl NodeZoneIds {
    /// The ID of the node with this name.
    pub fn get(&self, node: &str) -> Option<&Str> {
        self.0.get(node)
    }

    /// The ID that pods on `node` should get next, where these are the IDs that they get now.
    pub fn next_for(&self, node: &Node, standing: Standing<'_>) -> Option<Str> {
        let label = node
            .label(keys::ZONE_ID)
            .filter(|id| Style::by_shape(id) == Some(Style::Id));
        let id = match standing {
            // The label may prove wrong, but a restart must not take away what was published before it.
            Standing::AwaitingEc2 => label.filter(|id| self.get(node.name()) == Some(id)),
            Standing::Located(location) => location.id.as_ref().or(label),
            Standing::Unmanaged => label,
        };
        id.cloned()
    }

    /// Leaves out the nodes that a ConfigMap has no room for, and says how many those are.
    pub fn truncate(&mut self) -> usize {
        let before = self.0.len();
        let mut bytes = 0;
        self.0.retain(|name, _| {
            bytes += name.len() + 1;
            bytes <= MOST_BYTES
        });
        before - self.0.len()
    }

    /// Reads a ConfigMap's `data`. With no known version it counts as empty.
    pub fn decode(data: &BTreeMap<String, String>) -> Result<Self, NewerFormat> {
        match data.get(VERSION_KEY).and_then(|version| version.parse().ok()) {
            Some(VERSION) => {}
            Some(version) if version > VERSION => return Err(NewerFormat(version)),
            _ => return Ok(Self::default()),
        }
        let zones = data.iter().filter(|(key, _)| *key != VERSION_KEY);
        let pairs = zones.flat_map(|(id, names)| names.split_whitespace().map(move |name| (name, id)));
        Ok(pairs.map(|(name, id)| (name.into(), id.into())).collect())
    }

    /// Writes a ConfigMap's `data`: a key for each ID, whose value has a newline on both sides of each name.
    ///
    /// The API server copies every key for each pod that it binds, so there is no key for each node.
    pub fn encode(&self) -> BTreeMap<String, String> {
        let mut data = BTreeMap::from([(VERSION_KEY.to_owned(), VERSION.to_string())]);
        for (name, id) in &self.0 {
            let names = data.entry(id.to_string()).or_insert_with(|| "\n".to_owned());
            names.push_str(name);
            names.push('\n');
        }
        data
    }
}

impl FromIterator<(Str, Str)> for NodeZoneIds {
    fn from_iter<I: IntoIterator<Item = (Str, Str)>>(names_and_ids: I) -> Self {
        Self(names_and_ids.into_iter().collect())
    }
}
