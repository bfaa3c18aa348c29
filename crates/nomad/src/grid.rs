//! The rows of the grid: zones where nodes show them, and else datacenters.

use std::collections::BTreeMap;

use zonewise_diagnosis::explain::grid::{Grid, Zone};
use zonewise_model::nomad::constraint::DATACENTER;
use zonewise_model::nomad::{ZONE_ATTRIBUTE, is_zone_key};
use zonewise_model::{Str, Style, ZoneTable};
use zonewise_simulator::filters::Findings;
use zonewise_simulator::state::Nodes;

use crate::filter::{Filter, NodeFilter};
use crate::fleet::Fleet;

pub fn draw(state: &Fleet<'_>, findings: &Findings<Filter>, table: &ZoneTable) -> Grid {
    let nodes = &state.index.nodes;
    let by_zone = nodes.iter().any(|node| node.zone().is_some());
    let no_nodes = || Nodes::none_of(nodes.len());
    let mut rows = BTreeMap::<Option<&Str>, Nodes>::new();
    for (position, node) in nodes.iter_enumerated() {
        let name = if by_zone {
            node.zone()
        } else {
            Some(&node.datacenter).filter(|name| !name.is_empty())
        };
        rows.entry(name).or_insert_with(no_nodes).insert(position);
    }
    for zone in findings
        .filters
        .iter()
        .flat_map(zones_of_volume)
        .filter(|_| by_zone)
    {
        rows.entry(Some(zone)).or_insert_with(no_nodes);
    }
    let row = |(name, nodes): (Option<&Str>, Nodes)| {
        let admits = |(filter, passing): (&Filter, &Nodes)| {
            // What goes by the node's place passes only where it passes now.
            let passes_there = || !passing.is_disjoint(&nodes);
            match filter {
                Filter::Volume { .. } => false,
                Filter::Node(NodeFilter::Topology { .. })
                    if by_zone && zones_of_volume(filter).next().is_some() =>
                {
                    zones_of_volume(filter).any(|zone| Some(zone) == name)
                }
                Filter::Node(NodeFilter::Topology { .. }) => passes_there(),
                Filter::Node(NodeFilter::Datacenters(_)) => by_zone || passes_there(),
                Filter::Node(NodeFilter::Constraint(constraint, _)) if constraint.fault().is_some() => false,
                Filter::Node(NodeFilter::Constraint(constraint, _)) => {
                    !is_the_rows(&constraint.left, by_zone) || passes_there()
                }
                Filter::DistinctProperty { target, .. } => {
                    !is_the_rows(target, by_zone) || nodes.is_clear() || passes_there()
                }
                _ => true,
            }
        };
        let new_node = name.map(|_| {
            findings
                .filters
                .iter()
                .zip(&findings.passing)
                .map(admits)
                .collect()
        });
        let ids = name
            .iter()
            .flat_map(|name| table.named(Style::Name, name))
            .map(|zone| zone.id.clone())
            .collect();
        Zone {
            name: name.cloned(),
            ids,
            nodes,
            new_node,
        }
    };
    let mut zones: Vec<Zone> = rows.into_iter().map(row).collect();
    zones.sort_by_key(|zone| zone.name.is_none());
    let grid = Grid::of(findings, &zones, |filter| (filter.title(), filter.demand(state)));
    Grid {
        rows_are: if by_zone { "zone" } else { "datacenter" },
        ..grid
    }
}

fn is_the_rows(target: &str, by_zone: bool) -> bool {
    if by_zone {
        target.contains(ZONE_ATTRIBUTE)
    } else {
        target == DATACENTER
    }
}

fn zones_of_volume(filter: &Filter) -> impl Iterator<Item = &Str> {
    let reach = match filter {
        Filter::Node(NodeFilter::Topology { reach, .. }) => Some(reach),
        _ => None,
    };
    let requirements = reach.into_iter().flat_map(|reach| reach.requirements());
    requirements
        .filter(|wanted| is_zone_key(&wanted.key))
        .flat_map(|wanted| &wanted.values)
}
