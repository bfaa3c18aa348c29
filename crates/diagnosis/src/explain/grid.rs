//! How each zone fares under each constraint.

use serde::Serialize;
use zonewise_model::Str;
use zonewise_simulator::autoscalers::new_node::{self, TemplateZone};
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::filters::Findings;
use zonewise_simulator::state::{Nodes, State};

/// How each zone fares under each constraint that rejects anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Grid {
    /// The columns.
    pub constraints: Vec<String>,
    /// What each of them asks for, as a clause.
    pub legend: Vec<String>,
    /// The columns that decide the verdict. The others reject only what these do too.
    #[serde(skip)]
    pub decisive: Vec<usize>,
    /// `zone`, or on Nomad `datacenter` where no node shows a zone.
    #[serde(skip)]
    pub rows_are: &'static str,
    /// One row a zone.
    pub rows: Vec<GridRow>,
}

/// One zone of a [`Grid`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct GridRow {
    /// The zone's name. `None` gathers the nodes that are in no known zone.
    pub zone: Option<Str>,
    /// The zone's IDs: more than one where accounts differ.
    pub ids: Vec<Str>,
    pub nodes: usize,
    /// One cell a constraint.
    pub cells: Vec<GridCell>,
    /// All constraints together.
    pub all: GridCell,
    /// Whether no node can be added there.
    #[serde(skip)]
    pub is_closed: bool,
}

/// One zone under one constraint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GridCell {
    /// How many of the zone's nodes pass.
    pub passing: usize,
    /// Whether a new node there would.
    pub new_node: bool,
}

pub struct Zone {
    pub name: Option<Str>,
    pub ids: Vec<Str>,
    pub nodes: Nodes,
    /// For each filter, whether a new node passes it. `None` where none can be added.
    pub new_node: Option<Vec<bool>>,
}

impl Grid {
    pub(super) fn new(state: &mut State<'_>, pod: &Candidate, findings: &Findings) -> Self {
        let mut zones = Vec::new();
        for template in new_node::templates(state, &findings.filters) {
            if let TemplateZone::Named(name) = &template.zone {
                let new_node = template.narrow(state, &findings.filters).0.results(state, pod);
                zones.push(Zone {
                    name: Some(name.clone()),
                    ids: state.zones.ids(name),
                    nodes: state.no_nodes(),
                    new_node: (!state.is_closed(name)).then_some(new_node),
                });
            }
        }
        let mut elsewhere = Zone {
            name: None,
            ids: Vec::new(),
            nodes: state.no_nodes(),
            new_node: None,
        };
        for (node, zone) in state.zones.of_node.iter_enumerated() {
            let row = zones.binary_search_by(|row| row.name.cmp(zone)).ok();
            row.map_or(&mut elsewhere, |row| &mut zones[row])
                .nodes
                .insert(node);
        }
        zones.extend((!elsewhere.nodes.is_clear()).then_some(elsewhere));
        Self::of(findings, &zones, |filter| (filter.title(), filter.demand(state)))
    }

    /// `words` gives a filter's title, and what it asks for.
    pub fn of<F>(findings: &Findings<F>, zones: &[Zone], words: impl Fn(&F) -> (String, String)) -> Self {
        let rejects_anything = |position: &usize| {
            findings.rejects_any(*position)
                || zones
                    .iter()
                    .flat_map(|zone| &zone.new_node)
                    .any(|results| !results[*position])
        };
        let columns: Vec<usize> = (0..findings.filters.len()).filter(rejects_anything).collect();
        let row = |zone: &Zone| {
            let cell = |positions: &[usize]| GridCell {
                passing: zone
                    .nodes
                    .intersection_count(&findings.passing_all(positions.iter().copied())),
                new_node: zone
                    .new_node
                    .as_ref()
                    .is_some_and(|results| positions.iter().all(|position| results[*position])),
            };
            GridRow {
                zone: zone.name.clone(),
                ids: zone.ids.clone(),
                nodes: zone.nodes.count(),
                cells: columns.iter().map(|position| cell(&[*position])).collect(),
                all: cell(&columns),
                is_closed: zone.name.is_some() && zone.new_node.is_none(),
            }
        };
        let (constraints, legend) = columns
            .iter()
            .map(|position| words(&findings.filters[*position]))
            .unzip();
        Self {
            constraints,
            legend,
            decisive: decisive(findings, &columns, zones),
            rows_are: "zone",
            rows: zones.iter().map(row).collect(),
        }
    }

    /// The zones where a new and otherwise suitable node would let the pod run.
    pub fn open_zones(&self) -> Vec<Str> {
        self.rows
            .iter()
            .filter(|row| row.all.new_node)
            .filter_map(|row| row.zone.clone())
            .collect()
    }
}

/// The cause, and each column that rules out a node, or a zone for a new one, that those before it leave.
fn decisive<F>(findings: &Findings<F>, columns: &[usize], zones: &[Zone]) -> Vec<usize> {
    let mut nodes = findings.passing_all([]);
    let mut new_nodes: Vec<&Vec<bool>> = zones.iter().flat_map(|zone| &zone.new_node).collect();
    let is_stuck = findings.passing_all(columns.iter().copied()).is_clear();
    let cause = if is_stuck {
        findings.smallest_cause()
    } else {
        Vec::new()
    };
    let mut decisive = Vec::new();
    for (column, position) in columns.iter().enumerate() {
        let before = nodes.count() + new_nodes.len();
        nodes.intersect_with(&findings.passing[*position]);
        new_nodes.retain(|results| results[*position]);
        if nodes.count() + new_nodes.len() < before || cause.contains(position) {
            decisive.push(column);
        }
    }
    decisive
}
