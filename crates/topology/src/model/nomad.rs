//! What `nomad node status`, `plugin status` and `volume status` print with `-json`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::Labels;
use crate::Str;

/// Nomad's nodes and CSI volumes.
#[derive(Debug, Default)]
pub struct Nomad {
    /// By node ID.
    pub nodes: BTreeMap<Str, Node>,
    /// By name, with the namespace in front unless it is the default one.
    pub volumes: BTreeMap<String, Volume>,
    /// The plugins whose every node is known.
    pub plugins: BTreeSet<Str>,
}

#[derive(Debug, Default)]
pub struct Node {
    pub name: Option<Str>,
    /// By plugin ID.
    pub plugins: BTreeMap<Str, NodePlugin>,
    /// Whether `plugins` is the node's full list.
    pub described: bool,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct NodePlugin {
    healthy: Option<bool>,
    node_info: Option<NodeInfo>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct NodeInfo {
    accessible_topology: Option<Topology>,
}

#[derive(Debug, Deserialize)]
pub struct Topology {
    #[serde(rename = "Segments", default, deserialize_with = "super::or_default")]
    pub segments: Labels,
}

#[derive(Debug, Deserialize)]
pub struct Volume {
    #[serde(rename = "PluginID")]
    pub plugin: Str,
    /// Nomad prints `null` entries, which match nothing.
    #[serde(rename = "Topologies", default, deserialize_with = "super::or_default")]
    pub topologies: Vec<Option<Topology>>,
}

impl NodePlugin {
    pub fn is_healthy(&self) -> bool {
        self.healthy != Some(false)
    }

    pub fn segments(&self) -> Option<&Labels> {
        Some(&self.node_info.as_ref()?.accessible_topology.as_ref()?.segments)
    }
}

impl Nomad {
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty() && self.volumes.is_empty() && self.plugins.is_empty()
    }

    /// Adds a document, and says whether it was one of Nomad's. They have no kind, so fields decide.
    pub(super) fn add(&mut self, document: Value) -> Result<bool, String> {
        let Some(id) = document["ID"].as_str() else { return Ok(false) };
        let has = |field: &str| document.get(field).is_some();
        let invalid = |error: serde_json::Error| format!("Nomad object {id}: {error}");
        let plugins = |field: &str| {
            super::or_default::<_, BTreeMap<Str, NodePlugin>>(&document[field]).map_err(invalid)
        };
        if has("PluginID") && !has("HostPath") && !has("NodeID") {
            let name = match document["Namespace"].as_str() {
                None | Some("" | "default") => id.to_owned(),
                Some(namespace) => format!("{namespace}/{id}"),
            };
            self.volumes.insert(name, Volume::deserialize(&document).map_err(invalid)?);
        } else if has("Nodes") {
            self.plugins.insert(id.into());
            for (node, plugin) in plugins("Nodes")? {
                self.nodes.entry(node).or_default().plugins.insert(id.into(), plugin);
            }
        } else if has("CSINodePlugins") || has("SchedulingEligibility") || has("Datacenter") {
            let name = document["Name"].as_str().filter(|name| !name.is_empty()).map(Str::from);
            let node = Node { name, plugins: plugins("CSINodePlugins")?, described: has("CSINodePlugins") };
            self.add_node(id.into(), node);
        } else {
            return Ok(has("NodesExpected"));
        }
        Ok(true)
    }

    fn add_node(&mut self, id: Str, node: Node) {
        let known = self.nodes.entry(id).or_default();
        known.name = node.name.or(known.name.take());
        known.plugins.extend(node.plugins);
        known.described |= node.described;
    }

    pub(super) fn merge(&mut self, other: Self) {
        other.nodes.into_iter().for_each(|(id, node)| self.add_node(id, node));
        self.volumes.extend(other.volumes);
        self.plugins.extend(other.plugins);
    }
}
