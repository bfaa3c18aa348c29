//! The zones and nodes that a scenario names.

use std::rc::Rc;

use itertools::Itertools;
use zonewise_model::keys::{ZONE, ZONE_ID};
use zonewise_model::matcher::Selector;
use zonewise_model::{Str, text};

use super::{Event, Replacement, Scale, Scenario, ScenarioError};
use crate::state::{ByNode, NodeId, Nodes, State};

/// A zone as a place: nodes of other accounts may know it by other names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct PhysicalZone {
    /// Its name, in the account of its first node.
    pub name: Option<Str>,
    pub id: Option<Str>,
}

impl PhysicalZone {
    /// Its name or, with none, its ID.
    pub fn short(&self) -> &str {
        self.name
            .as_ref()
            .or(self.id.as_ref())
            .map_or("no zone", Str::as_str)
    }
}

impl std::fmt::Display for PhysicalZone {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.name, &self.id) {
            (Some(name), Some(id)) => write!(f, "{name} ({id})"),
            (Some(only), None) | (None, Some(only)) => f.write_str(only),
            (None, None) => f.write_str("no zone"),
        }
    }
}

/// The zones that have nodes.
pub struct PhysicalZones {
    pub all: Vec<PhysicalZone>,
    /// A position in `all`, for each node that was read.
    pub of_node: ByNode<usize>,
}

impl PhysicalZones {
    pub fn new(state: &State<'_>) -> Self {
        let zones = &state.zones;
        let place_of = |node: NodeId| {
            let name = zones.of_node[node].clone();
            let only_id = || zones.ids(name.as_ref()?).into_iter().exactly_one().ok();
            let id = zones.id_of_node[node].clone().or_else(only_id);
            PhysicalZone {
                name: name.filter(|name| Some(name) != id.as_ref()),
                id,
            }
        };
        let of_node: Vec<PhysicalZone> = zones.of_node.indices().map(place_of).collect();
        let is_same = |a: &PhysicalZone, b: &PhysicalZone| a == b || (a.id.is_some() && a.id == b.id);
        let mut all: Vec<PhysicalZone> = Vec::new();
        for place in &of_node {
            if !all.iter().any(|known| is_same(known, place)) {
                all.push(place.clone());
            }
        }
        all.sort();
        let position = |place: &PhysicalZone| {
            all.iter()
                .position(|known| is_same(known, place))
                .expect("each place is listed")
        };
        Self {
            of_node: of_node.iter().map(position).collect(),
            all,
        }
    }

    /// The node's position in `all`. One that was added may be in a zone that had none.
    pub fn position(&self, state: &State<'_>, node: NodeId) -> Option<usize> {
        let is_there = |zone: &PhysicalZone| {
            [ZONE_ID, ZONE]
                .into_iter()
                .find_map(|key| state.label(node, key))
                .is_some_and(|own| [&zone.id, &zone.name].contains(&&Some(own.clone())))
        };
        self.of_node
            .get(node)
            .copied()
            .or_else(|| self.all.iter().position(is_there))
    }

    /// The place that a name or an ID means, and its nodes.
    fn find(&self, state: &State<'_>, zone: &Str) -> Result<(PhysicalZone, Nodes), ScenarioError> {
        let is_there = |node: &NodeId| {
            self.all[self.of_node[*node]].id.as_ref() == Some(zone)
                || state.zones.of_node[*node].as_ref() == Some(zone)
        };
        let there = self.of_node.indices().filter(is_there);
        let positions: Vec<usize> = there.map(|node| self.of_node[node]).sorted().dedup().collect();
        let nodes = state.nodes(
            self.of_node
                .indices()
                .filter(|node| positions.contains(&self.of_node[*node])),
        );
        let zone = zone.clone();
        let listed = state
            .zones
            .table
            .iter()
            .find(|known| known.name == zone || known.id == zone);
        match (&positions[..], listed) {
            ([position], _) => Ok((self.all[*position].clone(), nodes)),
            ([], Some(listed)) => {
                let (name, id) = (Some(listed.name.clone()), Some(listed.id.clone()));
                Ok((PhysicalZone { name, id }, nodes))
            }
            ([], None) => {
                let known = text::and(&self.all);
                Err(ScenarioError::UnknownZone { zone, known })
            }
            _ => {
                let ids = text::and(positions.iter().flat_map(|position| &self.all[*position].id));
                Err(ScenarioError::AmbiguousZone { zone, ids })
            }
        }
    }
}

/// What happens to nodes.
#[derive(Clone)]
pub struct Disruption {
    pub failed_zone: Option<PhysicalZone>,
    pub shifted_zone: Option<PhysicalZone>,
    pub dead: Nodes,
    pub deletes_dead: bool,
    pub shifted: Nodes,
    pub drained: Nodes,
    pub replacement: Rc<Replacement>,
}

impl Disruption {
    pub fn new(
        state: &mut State<'_>,
        places: &PhysicalZones,
        scenario: &Scenario,
    ) -> Result<Self, ScenarioError> {
        let find = |zone: &Option<Str>| match zone {
            Some(zone) => places
                .find(state, zone)
                .map(|(place, nodes)| (Some(place), nodes)),
            None => Ok((None, state.no_nodes())),
        };
        let (failed_zone, dead) = find(&scenario.zone_fails)?;
        let (shifted_zone, shifted) = find(&scenario.zone_shift)?;
        let named = |name: &Str| {
            state
                .node_named(name)
                .ok_or(ScenarioError::UnknownNode(name.clone()))
        };
        let mut drained = scenario
            .drain
            .iter()
            .map(named)
            .process_results(|nodes| state.nodes(nodes))?;
        for selector in &scenario.drain_selectors {
            let nodes = selected(state, selector)?;
            drained.union_with(&nodes);
        }
        let replaced = scenario
            .replace
            .as_ref()
            .map_or(Ok(state.no_nodes()), |selector| selected(state, selector))?;
        Ok(Self {
            failed_zone,
            shifted_zone,
            dead,
            deletes_dead: scenario.nodes_deleted,
            shifted,
            drained,
            replacement: Rc::new(Replacement::new(state, replaced, scenario.max_unavailable)),
        })
    }

    /// Changes to workloads settle first.
    pub fn events(&self) -> Vec<Event> {
        let lost_zone = self.failed_zone.as_ref().or(self.shifted_zone.as_ref());
        let events = [
            Some(Event::ApplyChanges),
            lost_zone
                .and_then(|zone| zone.name.clone().or(zone.id.clone()))
                .map(Event::CloseZone),
            Some(Event::Cordon(&self.drained | &self.shifted)),
            self.failed_zone.is_some().then(|| Event::Fail(self.dead.clone())),
            Some(Event::Settle),
            self.deletes_dead.then_some(Event::DeleteDeadNodes),
            Some(Event::Drain(self.drained.clone())),
            (!self.replacement.nodes.is_clear()).then(|| Event::Replace(self.replacement.clone())),
        ];
        events.into_iter().flatten().collect()
    }

    pub fn hits(&self, node: NodeId) -> bool {
        self.empties(node) || self.shifted.contains(node)
    }

    /// A shift leaves the pods where they are.
    pub fn empties(&self, node: NodeId) -> bool {
        self.dead.contains(node) || self.drained.contains(node) || self.replacement.nodes.contains(node)
    }

    pub fn moves_pods(&self) -> bool {
        !self.drained.is_clear() || !self.replacement.nodes.is_clear()
    }

    pub fn is_none(&self) -> bool {
        self.failed_zone.is_none() && self.shifted_zone.is_none() && !self.moves_pods()
    }

    pub fn title(&self, state: &State<'_>, scenario: &Scenario) -> String {
        let mut parts = Vec::from_iter(
            scenario
                .has_manifests
                .then(|| "the manifests are applied".to_owned()),
        );
        for Scale { workload, replicas } in &scenario.scales {
            parts.push(format!("{workload} is scaled to {replicas}"));
        }
        parts.extend(
            self.shifted_zone
                .iter()
                .map(|zone| format!("traffic is shifted away from {zone}")),
        );
        parts.extend(self.failed_zone.iter().map(|zone| format!("{zone} fails")));
        parts.extend(self.deletes_dead.then(|| "its Nodes are deleted".to_owned()));
        match self.drained.count() {
            0 => {}
            1 => parts.push(format!(
                "{} is drained",
                crate::words::node_names(state, &self.drained, 1)
            )),
            count => parts.push(format!("{count} nodes are drained")),
        }
        match self.replacement.nodes.count() {
            0 => {}
            1 => parts.push(format!(
                "{} is replaced",
                crate::words::node_names(state, &self.replacement.nodes, 1)
            )),
            count => parts.push(format!("{count} nodes are replaced")),
        }
        text::and(parts)
    }
}

fn selected(state: &State<'_>, selector: &Selector) -> Result<Nodes, ScenarioError> {
    Some(state.matching(selector))
        .filter(|nodes| !nodes.is_clear())
        .ok_or_else(|| ScenarioError::NoNodeMatches(selector.to_string()))
}
