//! Where every node is, judged without EC2: the common ground of all reports.

use std::collections::BTreeMap;

use serde::Serialize;
use zonewise_model::state::ControllerState;
use zonewise_model::{Labels, Node, Str, Style, Zone, ZoneTable, keys, text};

use super::locate::{labelled, locate};
use super::{Census, Evidence, Location, NodeState, Policy, Problem, Provider, assess, named_zone};

/// The zones of a cluster, and each node's place among them.
#[derive(Clone, Debug)]
pub struct Survey<'a> {
    /// Every known pair.
    pub table: ZoneTable,
    /// Whether the table came from EC2 or a zone map, and so also has the zones with no node.
    pub table_is_complete: bool,
    /// The policy in force.
    pub policy: Policy,
    /// The nodes, in the order given.
    pub nodes: Vec<(&'a Node, Location)>,
}

/// The pair that a labelled node vouches for.
fn vouched_zone(node: &Node, given: &ZoneTable) -> Option<Zone> {
    let named = named_zone(node, given)?;
    let own_id = node
        .label(keys::ZONE_ID)
        .map(Str::as_str)
        .filter(|id| given.style_of(id) == Some(Style::Id));
    let (name, id) = match given.style_of(named) {
        Some(Style::Id) => (labelled(node, given, Style::Name)?, named),
        _ => (named, own_id.or_else(|| labelled(node, given, Style::Id))?),
    };
    Some(Zone::new(name, id))
}

/// How many nodes hold each pair that no table speaks for.
#[derive(Default)]
struct Votes(BTreeMap<Zone, usize>);

impl Votes {
    /// A node's word alone cannot show a second account, so only a zone's commonest ID goes unchallenged.
    fn dispute(&self, held: &Zone) -> Option<Location> {
        let own = self.0.get(held)?;
        let rivals = self
            .0
            .iter()
            .filter(|(zone, _)| zone.name == held.name && zone.id != held.id);
        let (rival, count) = rivals
            .max_by_key(|(_, count)| **count)
            .filter(|(_, count)| *count >= own)?;
        let verb = if *count == 1 { "has" } else { "have" };
        let peers = format!(
            "{} in {} {verb} {}",
            text::count(*count, "other node"),
            held.name,
            rival.id
        );
        let problem = Problem::Disputed {
            found: held.id.clone(),
            peers,
        };
        Some(Location {
            name: Some(held.name.clone()),
            problem: Some(problem),
            ..Location::default()
        })
    }
}

impl<'a> Survey<'a> {
    /// Takes names and IDs from `known`, and from labelled nodes where it has none.
    pub fn new(nodes: &'a [Node], known: &ControllerState) -> Self {
        let unlisted = |node| vouched_zone(node, &known.zones).filter(|zone| !known.zones.knows(&zone.name));
        let held: Vec<Option<Zone>> = nodes.iter().map(unlisted).collect();
        let mut votes = Votes::default();
        for zone in held.iter().flatten() {
            *votes.0.entry(zone.clone()).or_default() += 1;
        }
        // Disputed pairs stay in the table: a plan has to hold for whichever is true.
        let mut table = known.zones.clone();
        table.extend(votes.0.keys().cloned());
        let place = |(node, held): (&'a Node, Option<Zone>)| {
            let disputed = held.and_then(|zone| votes.dispute(&zone));
            (
                node,
                disputed.unwrap_or_else(|| locate(node, &table, &Evidence::Table)),
            )
        };
        Self {
            nodes: nodes.iter().zip(held).map(place).collect(),
            policy: Census::of(nodes, &table).policy(known.style),
            table_is_complete: !known.zones.is_empty(),
            table,
        }
    }

    /// The same, with the pairs that nodes hold against the table: they may be another account's.
    pub(crate) fn with_contested_pairs(&self) -> Self {
        let contested = self
            .nodes
            .iter()
            .filter_map(|(_, location)| match &location.problem {
                Some(Problem::Contradiction { found, .. }) => {
                    Some(Zone::new(location.name.clone()?, found.clone()))
                }
                _ => None,
            });
        Self {
            table: self.table.iter().cloned().chain(contested).collect(),
            ..self.clone()
        }
    }

    /// The zone that reports file a node under: by name where that is known.
    pub fn zone_of<'b>(&self, node: &'b Node, location: &'b Location) -> Option<&'b str> {
        let labelled = || {
            keys::ZONAL
                .iter()
                .find_map(|key| node.label(key))
                .map(Str::as_str)
        };
        location
            .name
            .as_deref()
            .or_else(|| named_zone(node, &self.table))
            .or_else(labelled)
    }

    /// The zone labels that nodes lack, and that `zonewise run` would add, by node.
    pub fn missing_zone_labels(&self) -> Vec<(Str, Labels)> {
        let missing = |(node, location): &(&Node, Location)| {
            let mut changes = assess(node, location, &self.table, self.policy).changes;
            // With no table here, the provider ID still names the zone, and EC2 would bear that out.
            if let Some(Problem::UnknownZone(name)) = &location.problem
                && !self.table_is_complete
                && self.policy.style() == Some(Style::Name)
                && Style::by_shape(name) == Some(Style::Name)
                && matches!(Provider::of(node), Provider::Instance { zone: Some(zone), .. } if zone == name)
            {
                changes.push((keys::ZONE, name.clone()));
            }
            changes.retain(|(key, _)| [keys::ZONE, keys::ZONE_ID].contains(key) && node.label(key).is_none());
            (!changes.is_empty()).then(|| (node.name().clone(), changes.into_iter().collect()))
        };
        self.nodes.iter().filter_map(missing).collect()
    }

    /// The report of `zonewise nodes`.
    pub fn report(&self) -> NodesReport {
        let zones = self.table.iter().map(|zone| Zone {
            region: None,
            ..zone.clone()
        });
        NodesReport {
            style: self.policy.style(),
            style_is_recorded: matches!(self.policy, Policy::Enforce(_)),
            zones: zones.collect(),
            nodes: self.nodes.iter().map(|(node, at)| self.row(node, at)).collect(),
        }
    }

    fn row(&self, node: &Node, location: &Location) -> NodeRow {
        let assessment = assess(node, location, &self.table, self.policy);
        let change = |(key, value): &(&str, Str)| match node.label(key) {
            Some(found) => format!("{key} is {found} and should be {value}"),
            None => format!("{key} is missing and should be {value}"),
        };
        let changes: Vec<String> = assessment.changes.iter().map(change).collect();
        let claimed = |style| match &location.problem {
            Some(Problem::UnknownZone(zone) | Problem::OtherRegion { zone, .. })
                if Style::by_shape(zone) == Some(style) =>
            {
                Some(zone.clone())
            }
            _ => None,
        };
        let own_id = || {
            node.label(keys::ZONE_ID)
                .filter(|_| Provider::of(node) != Provider::Foreign)
                .cloned()
        };
        NodeRow {
            name: node.name().clone(),
            zone_name: location.name.clone().or_else(|| claimed(Style::Name)),
            zone_id: location.id.clone().or_else(|| claimed(Style::Id)).or_else(own_id),
            state: assessment.state,
            message: assessment
                .message
                .or_else(|| (!changes.is_empty()).then(|| changes.join("; "))),
        }
    }
}

/// The name-to-ID table, and how each node's labels stand.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodesReport {
    /// What the standard key holds. `None` where nodes carry values of their own, such as racks.
    pub style: Option<Style>,
    /// Whether a switch recorded the style. Otherwise the nodes show it.
    pub style_is_recorded: bool,
    /// Every known pair.
    pub zones: Vec<Zone>,
    /// One row a node.
    pub nodes: Vec<NodeRow>,
}

/// One node of a [`NodesReport`].
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeRow {
    /// The node's name.
    pub name: Str,
    /// Its zone's name, where known.
    pub zone_name: Option<Str>,
    /// Its zone's ID, where known.
    pub zone_id: Option<Str>,
    /// How its labels stand.
    pub state: NodeState,
    /// Why, unless they are fine.
    pub message: Option<String>,
}
