//! Zones that are out of use in the cluster as it was read.

use std::collections::BTreeMap;

use zonewise_model::{Str, Taint, Time};

use super::{NodeId, Nodes, State};

/// Kubernetes takes a zone for unhealthy where more than two nodes, and this share of them, are down.
const UNHEALTHY_PERCENT: usize = 55;

#[derive(Clone, Debug, PartialEq)]
pub struct Outage {
    pub zone: Str,
    /// Set where accounts give that name to different places.
    pub id: Option<Str>,
    pub kind: OutageKind,
    /// All of the zone's.
    pub nodes: Nodes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OutageKind {
    /// This many nodes are unreachable, the last of them since then.
    Down { unreachable: usize, since: Time },
    /// A zonal shift is moving traffic away.
    Shifted,
}

impl State<'_> {
    pub(super) fn find_outages(&self) -> Vec<Outage> {
        // A name that two accounts give to different places is two zones.
        let mut by_zone = BTreeMap::<_, Vec<NodeId>>::new();
        for (node, zone) in self.zones.of_node.iter_enumerated() {
            if let Some(zone) = zone {
                let id = self.zones.id_of_node[node]
                    .as_ref()
                    .filter(|_| self.zones.ids(zone).len() > 1);
                by_zone.entry((zone, id)).or_default().push(node);
            }
        }
        let outage = |((zone, id), members): ((&Str, Option<&Str>), Vec<NodeId>)| {
            let nodes = || members.iter().map(|node| self.node(*node));
            let lost = || nodes().filter(|node| node.is_unreachable());
            let unreachable = lost().count();
            let is_mostly_down = unreachable > 2 && unreachable * 100 >= members.len() * UNHEALTHY_PERCENT;
            let kind = if unreachable == members.len() || is_mostly_down {
                let times = lost().filter_map(|node| Some(node.unreadiness()?.last_transition_time));
                OutageKind::Down {
                    unreachable,
                    since: times.max().unwrap_or_default(),
                }
            } else {
                nodes()
                    .any(|node| node.has_taint(Taint::ZONAL_SHIFT))
                    .then_some(OutageKind::Shifted)?
            };
            Some(Outage {
                zone: zone.clone(),
                id: id.cloned(),
                kind,
                nodes: self.nodes(members),
            })
        };
        by_zone.into_iter().filter_map(outage).collect()
    }

    pub fn outage_of(&self, node: NodeId) -> Option<&Outage> {
        self.outages.iter().find(|outage| outage.nodes.contains(node))
    }

    /// By the zone's name or ID.
    pub fn outage_in(&self, zone: &str) -> Option<&Outage> {
        let is_it = |outage: &&Outage| {
            let is_its_id = match &outage.id {
                Some(id) => id == zone,
                None => self
                    .zones
                    .table
                    .counterparts(zone)
                    .any(|name| *name == outage.zone),
            };
            outage.zone == zone || is_its_id
        };
        self.outages.iter().find(is_it)
    }

    /// Causes and cures then leave the nodes of those zones aside.
    pub fn heed_outages(&mut self) {
        for outage in self.outages.clone() {
            self.take_out_of_use(&outage.nodes);
        }
    }
}
