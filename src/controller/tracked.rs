//! What the controller remembers about one node.

use std::sync::Arc;

use tokio::time::Instant;
use zonewise_topology::keys::{ZONE, ZONE_ID};
use zonewise_topology::labelling::NodeState;
use zonewise_topology::model::Node;

use super::contest::Contest;
use super::lookup::Lookup;
use super::outage::Outage;

/// One node, for as long as it keeps its uid.
pub struct Tracked {
    pub node: Arc<Node>,
    /// When it last changed in a way that matters.
    pub changed_at: Instant,
    /// As of its last reconcile.
    pub state: NodeState,
    /// Whether a reconcile has found nothing more to do for now.
    pub settled: bool,
    pub last_warning: Option<String>,
    pub contest: Contest,
    pub patch_outage: Outage,
    pub lookup: Option<Lookup>,
    has_had_zone: bool,
    has_had_id: bool,
}

impl Tracked {
    pub fn new(node: Arc<Node>) -> Self {
        Self {
            node,
            changed_at: Instant::now(),
            state: NodeState::Waiting,
            settled: false,
            last_warning: None,
            contest: Contest::default(),
            patch_outage: Outage::default(),
            lookup: None,
            has_had_zone: false,
            has_had_id: false,
        }
    }

    pub fn update(&mut self, node: Arc<Node>) {
        self.has_had_zone |= node.label(ZONE).is_some();
        self.has_had_id |= node.label(ZONE_ID).is_some();
        self.node = node;
    }

    /// Whether `node` is an earlier version than the one held.
    pub fn is_ahead_of(&self, node: &Node) -> bool {
        let version = |node: &Node| node.metadata.resource_version.parse::<u64>().ok();
        version(node) < version(&self.node)
    }

    /// Whether writing `key` mends a wrong ID or restores a deleted label, and so is more than routine.
    pub fn is_repair(&self, key: &str) -> bool {
        match key {
            ZONE_ID => self.has_had_id,
            ZONE => self.has_had_zone && self.node.label(ZONE).is_none(),
            _ => false,
        }
    }
}
