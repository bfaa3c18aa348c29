//! Nomad's objects as its API and its `-json` output have them, cut down to the fields that decisions use.
//!
//! A task's environment, configuration and templates are not among those, so no report can show them.

mod allocation;
pub mod constraint;
mod job;
mod node;
pub mod resources;
pub mod version;
mod volume;

use std::collections::{BTreeMap, BTreeSet};

pub use allocation::*;
pub use job::*;
pub use node::*;
pub use volume::*;

use crate::Str;
use crate::input::buffered::Buffered;

/// Declares structs that treat `null` as absent, as Go does.
macro_rules! api {
    ($($(#[$attribute:meta])* pub struct $name:ident {
        $($(#[$field_attribute:meta])* $field_visibility:vis $field:ident: $type:ty,)*
    })*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
        #[serde(rename_all = "PascalCase", expecting = "an object")]
        $(#[$attribute])*
        pub struct $name {$(
            $(#[$field_attribute])*
            #[serde(default, deserialize_with = "crate::wire::or_default")]
            $field_visibility $field: $type,
        )*}
    )*};
}
use api;

/// Fields that show a document to be Nomad's, before all of it is read.
pub(super) const TELLING_FIELDS: [&str; 6] = [
    "Job",
    "TaskGroups",
    "TaskGroup",
    "PluginID",
    "CSINodePlugins",
    "NodeResources",
];

/// The namespace and the node pool of whatever names none.
pub const DEFAULT: &str = "default";

fn or_default_name(name: &str) -> &str {
    if name.is_empty() { DEFAULT } else { name }
}

/// A namespace, and an ID within it.
pub type Key = (Str, Str);

/// One Nomad cluster.
#[derive(Debug, Default)]
pub struct Nomad {
    /// By ID.
    pub nodes: BTreeMap<Str, Node>,
    pub jobs: BTreeMap<Key, Job>,
    /// By ID.
    pub allocations: BTreeMap<Str, Allocation>,
    pub volumes: BTreeMap<Key, Volume>,
    /// The CSI plugins whose every node is known.
    pub plugins: BTreeSet<Str>,
    /// Set where the cluster itself was asked. What a list lacks then does not exist.
    pub is_live: bool,
    /// What a live cluster would not show, in words.
    pub withheld: Vec<String>,
}

impl Nomad {
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
            && self.jobs.is_empty()
            && self.allocations.is_empty()
            && self.volumes.is_empty()
            && self.plugins.is_empty()
    }

    /// Adds a document, and says whether it was one of Nomad's. They have no kind, so fields decide.
    pub(super) fn add(&mut self, fields: &[(Str, Buffered)]) -> Result<bool, String> {
        let field = |name: &str| fields.iter().find(|(key, _)| key == name).map(|(_, value)| value);
        let has = |name: &str| field(name).is_some();
        let text = |name: &str| field(name)?.parse::<Str>().ok();
        let Some(id) = text("ID").or_else(|| text("Name").filter(|_| has("TaskGroups"))) else {
            return Ok(false);
        };
        let id = id.as_str();
        let document = Buffered::object(fields.iter().map(|(key, value)| (key.as_str(), value)));
        let invalid = |error: String| format!("Nomad object {id}: {error}");
        if field("TaskGroups").is_some_and(|groups| groups.starts_with(b'[')) {
            let mut job: Job = document.parse().map_err(invalid)?;
            job.id = id.into();
            job.validate()
                .map_err(|fault| format!("the Nomad job {id} {fault}"))?;
            self.add_job(job);
        } else if has("JobID") && has("TaskGroup") {
            self.add_allocation(document.parse::<Allocation>().map_err(invalid)?);
        } else if has("PluginID") && !has("HostPath") && !has("NodeID") {
            self.add_volume(document.parse::<Volume>().map_err(invalid)?);
        } else if let Some(nodes) = field("Nodes") {
            self.plugins.insert(id.into());
            let nodes: Option<BTreeMap<Str, NodePlugin>> = nodes.parse().map_err(invalid)?;
            for (node, plugin) in nodes.into_iter().flatten() {
                let known = self.nodes.entry(node.clone()).or_insert_with(|| Node {
                    id: node,
                    ..Node::default()
                });
                known.plugins.insert(id.into(), plugin);
            }
        } else if has("CSINodePlugins") || has("SchedulingEligibility") || has("Datacenter") {
            let node = document.parse::<Node>().map_err(invalid)?;
            // The list of nodes has drivers too, and with `os=true` one attribute.
            let is_described = has("Meta") || (has("Attributes") && !has("Version"));
            self.add_node(Node {
                is_described,
                has_all_plugins: is_described || has("CSINodePlugins"),
                ..node
            });
        } else {
            return Ok(has("NodesExpected") || has("JobSummary"));
        }
        Ok(true)
    }

    /// Of two accounts of a node, the fuller one stays, and of equal ones the later.
    pub fn add_node(&mut self, mut node: Node) {
        if let Some(mut other) = self.nodes.remove(&node.id) {
            let fullness = |node: &Node| (node.is_described, !node.name.is_empty());
            if fullness(&other) > fullness(&node) {
                std::mem::swap(&mut node, &mut other);
            }
            node.has_all_plugins |= other.has_all_plugins;
            other.plugins.append(&mut node.plugins);
            node.plugins = other.plugins;
        }
        self.nodes.insert(node.id.clone(), node);
    }

    pub fn add_job(&mut self, job: Job) {
        self.jobs.insert((job.namespace().into(), job.id.clone()), job);
    }

    /// An account with resources is never replaced by one without.
    pub fn add_allocation(&mut self, allocation: Allocation) {
        let is_fuller = |known: &Allocation| known.resources.is_some() && allocation.resources.is_none();
        if !self.allocations.get(&allocation.id).is_some_and(is_fuller) {
            self.allocations.insert(allocation.id.clone(), allocation);
        }
    }

    /// An account with claims is never replaced by a line of the list.
    pub fn add_volume(&mut self, volume: Volume) {
        let key = (volume.namespace().into(), volume.id.clone());
        if volume.has_claims() || !self.volumes.get(&key).is_some_and(Volume::has_claims) {
            self.volumes.insert(key, volume);
        }
    }

    /// Adds all that `other` holds.
    pub fn merge(&mut self, other: Self) {
        for node in other.nodes.into_values() {
            self.add_node(node);
        }
        for allocation in other.allocations.into_values() {
            self.add_allocation(allocation);
        }
        for volume in other.volumes.into_values() {
            self.add_volume(volume);
        }
        self.jobs.extend(other.jobs);
        self.plugins.extend(other.plugins);
    }

    /// The nodes in the order of reports, each under its name. Nomad lets two nodes share one.
    pub fn named_nodes(&self) -> Vec<(Str, &Node)> {
        let mut nodes: Vec<&Node> = self.nodes.values().collect();
        nodes.sort_by_key(|node| node.title());
        let namesakes = nodes.chunk_by(|a, b| a.title() == b.title());
        let name = |node: &Node, is_shared: bool| match is_shared {
            true => format!("{} ({})", node.title(), short_id(&node.id)).into(),
            false => node.title().clone(),
        };
        namesakes
            .flat_map(|same| same.iter().map(|node| (name(node, same.len() > 1), *node)))
            .collect()
    }
}

/// An ID as Nomad's own output shortens it.
pub fn short_id(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}
