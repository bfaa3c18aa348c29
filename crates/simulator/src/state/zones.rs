//! What the table and the nodes show about the cluster's zones, and how they are labelled.

use std::collections::{BTreeMap, BTreeSet};

use zonewise_model::keys::{BETA, BETA_REGION, KARPENTER_POOL, REGION, ZONAL, ZONE, ZONE_ID};
use zonewise_model::{Str, Style, ZoneTable};
use zonewise_topology::labelling::Survey;

use super::{ByNode, NodeId, State};

pub struct Zones {
    pub table: ZoneTable,
    /// Whether the table also has the zones with no node.
    pub table_is_complete: bool,
    /// What the standard key holds.
    pub style: Style,
    /// Each node's zone, by name where that is known.
    pub of_node: ByNode<Option<Str>>,
    pub id_of_node: ByNode<Option<Str>>,
    /// Every zone of the table and of the nodes, with its region where that is known.
    pub regions: BTreeMap<Str, Option<Str>>,
    pub occupied: BTreeSet<Str>,
    /// Other keys that repeat the zone's name on every node, as CSI drivers' own keys do.
    pub aliases: Vec<Str>,
    /// The deprecated keys that Karpenter's nodes lack or, where it has none, all nodes do.
    pub retired_keys: Vec<&'static str>,
}

impl Zones {
    pub fn new(survey: &Survey<'_>) -> Self {
        let of_node: ByNode<Option<Str>> = survey
            .nodes
            .iter()
            .map(|(node, location)| survey.zone_of(node, location).map(Str::from))
            .collect();
        let mut regions: BTreeMap<Str, Option<Str>> = survey
            .table
            .iter()
            .map(|zone| (zone.name.clone(), zone.region.clone()))
            .collect();
        let mut repeats_name = BTreeMap::new();
        for ((node, _), zone) in survey.nodes.iter().zip(&of_node) {
            let Some(zone) = zone else { continue };
            let region = regions.entry(zone.clone()).or_default();
            *region = region.take().or_else(|| node.region().cloned());
            for (key, value) in node.metadata.labels.iter() {
                if key.ends_with("zone") && !ZONAL.contains(&key.as_str()) {
                    *repeats_name.entry(key).or_insert(true) &= value == zone;
                }
            }
        }
        Self {
            table: survey.table.clone(),
            retired_keys: retired_keys(survey),
            table_is_complete: survey.table_is_complete,
            style: survey.policy.style().unwrap_or(Style::Name),
            occupied: of_node.iter().flatten().cloned().collect(),
            aliases: repeats_name
                .into_iter()
                .filter(|(_, always)| *always)
                .map(|(key, _)| key.clone())
                .collect(),
            id_of_node: survey
                .nodes
                .iter()
                .map(|(node, location)| location.id.as_ref().or(node.label(ZONE_ID)).cloned())
                .collect(),
            of_node,
            regions,
        }
    }

    /// Whether a label under this key says where a node is.
    pub fn is_place_key(&self, key: &str) -> bool {
        self.is_zone_key(key) || [REGION, BETA_REGION].contains(&key)
    }

    pub fn is_zone_key(&self, key: &str) -> bool {
        ZONAL.contains(&key) || self.aliases.iter().any(|alias| alias == key)
    }

    pub fn ids(&self, name: &str) -> Vec<Str> {
        self.table
            .named(Style::Name, name)
            .map(|zone| zone.id.clone())
            .collect()
    }

    /// `us-east-1a (use1-az6)`, from either.
    pub fn spell(&self, zone: &str) -> String {
        let counterparts: Vec<&str> = self.table.counterparts(zone).map(Str::as_str).collect();
        if counterparts.is_empty() {
            zone.to_owned()
        } else {
            format!("{zone} ({})", counterparts.join(" or "))
        }
    }

    /// Whether a zone that neither the table nor a node has lies outside the cluster's region.
    pub fn is_in_another_region(&self, zone: &str) -> bool {
        let Some(style) = Style::by_shape(zone).filter(|_| !self.table.knows(zone)) else {
            return false;
        };
        let ids = self.table.iter().map(|known| &known.id);
        let mut peers = self
            .regions
            .keys()
            .chain(ids)
            .filter(|known| Style::by_shape(known) == Some(style))
            .peekable();
        peers.peek().is_some() && peers.all(|known| split(known, style).0 != split(zone, style).0)
    }

    /// Whether it is a Local or a Wavelength zone.
    pub fn is_at_the_edge(zone: &str) -> bool {
        Style::by_shape(zone).is_some_and(|style| split(zone, style).1.contains('-'))
    }
}

fn retired_keys(survey: &Survey<'_>) -> Vec<&'static str> {
    let (of_pools, others): (Vec<_>, Vec<_>) = survey
        .nodes
        .iter()
        .map(|(node, _)| *node)
        .partition(|node| node.label(KARPENTER_POOL).is_some());
    let nodes = if of_pools.is_empty() { others } else { of_pools };
    let is_retired = |key: &&str| !nodes.is_empty() && nodes.iter().all(|node| node.label(key).is_none());
    [BETA, BETA_REGION].into_iter().filter(is_retired).collect()
}

impl State<'_> {
    /// What a key that says where a node is would hold on this one. `None` where the input does not show that.
    pub fn true_label(&self, node: NodeId, key: &str) -> Option<Str> {
        let name = || {
            self.zones
                .of_node
                .get(node)?
                .clone()
                .filter(|zone| Style::by_shape(zone) != Some(Style::Id))
        };
        let id = || self.zones.id_of_node.get(node)?.clone();
        let standard = || {
            if self.zones.style == Style::Id {
                id()
            } else {
                name()
            }
        };
        match key {
            REGION | BETA_REGION => self.node(node).region().cloned(),
            ZONE_ID => id(),
            ZONE | BETA => self.node(node).label(ZONE).cloned().or_else(standard),
            _ => name(),
        }
    }
}

/// The part that a region's zones have in common, and the rest. It sorts zones, and never becomes a label.
fn split(zone: &str, style: Style) -> (&str, &str) {
    match style {
        Style::Id => zone.split_once('-').unwrap_or((zone, "")),
        Style::Name => {
            let number = zone.find(|c: char| c.is_ascii_digit()).unwrap_or(0);
            let digits = zone[number..].find(|c: char| !c.is_ascii_digit()).unwrap_or(0);
            zone.split_at(number + digits)
        }
    }
}
