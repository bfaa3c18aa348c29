use zonewise_model::{Kind, ZoneTable, text};
use zonewise_topology::inventory::{AmbiguousName, Inventory, Unplaced, ZoneRow};

use super::Report;
use super::page::{Page, Span, Tone};

impl Report for Inventory {
    const COMMAND: &str = "zones";
    const WRAPS: bool = true;

    fn draw(&self, page: &mut Page, _: &ZoneTable) {
        let (tone, conclusion) = conclusion(self);
        page.conclusion(tone, conclusion);
        match &self.clusters[..] {
            [cluster] => page.table(
                ["ZONE ID", "NAME", "NODES", "PODS", "VOLUMES"],
                self.zones
                    .iter()
                    .map(|row| row_of_one(self, row, cluster))
                    .collect(),
            ),
            clusters => {
                page.table(
                    ["ZONE ID"].into_iter().chain(clusters.iter().map(String::as_str)),
                    self.zones.iter().map(|row| row_of_several(self, row)).collect(),
                );
                if !self.zones.is_empty() {
                    page.aside("After each name: nodes / pods / volumes.");
                }
            }
        }
        let names: Vec<String> = self
            .ambiguous_names()
            .iter()
            .map(|name| describe_name(self, name))
            .collect();
        page.bullets("Names that mean different places", &names);
        let left_out = self
            .clusters
            .iter()
            .flat_map(|cluster| left_out(cluster, &self.unplaced[cluster]));
        page.bullets("Not counted", left_out);
    }
}

fn conclusion(inventory: &Inventory) -> (Tone, String) {
    let zones = text::count(inventory.zones.len(), "zone");
    let only_in = |row: &ZoneRow| format!("only {} in {}", occupants(inventory, row), row.id);
    let differences: Vec<String> = inventory.partly_occupied().map(only_in).collect();
    let unknown: usize = inventory
        .unplaced
        .values()
        .map(|unplaced| unplaced.nodes_without_id.len())
        .sum();
    let clusters = text::and(&inventory.clusters);
    match inventory.clusters.len() {
        1 if unknown > 0 => (
            Tone::Warning,
            format!(
                "The cluster {clusters} has nodes in {zones}, and {} with no ID",
                text::count(unknown, "node")
            ),
        ),
        1 => (Tone::Good, format!("The cluster {clusters} has nodes in {zones}")),
        _ if unknown > 0 => (
            Tone::Warning,
            format!(
                "{clusters} cannot be compared in full: the zone ID of {} is unknown",
                text::count(unknown, "node")
            ),
        ),
        _ if inventory.zones.is_empty() => (
            Tone::Warning,
            format!("{clusters} cannot be compared: none has a node in an AWS zone"),
        ),
        _ if differences.is_empty() => (Tone::Good, format!("{clusters} occupy the same {zones}")),
        _ => (
            Tone::Bad,
            format!("The clusters occupy different zones: {}", differences.join("; ")),
        ),
    }
}

/// `prod is`, `prod and data are`.
fn occupants(inventory: &Inventory, row: &ZoneRow) -> String {
    let names = inventory
        .clusters
        .iter()
        .filter(|cluster| row.clusters.contains_key(*cluster));
    format!(
        "{} {}",
        text::and(names),
        if row.clusters.len() == 1 { "is" } else { "are" }
    )
}

/// A cluster's names for the zone, then its nodes, pods and volumes there.
fn figures(inventory: &Inventory, row: &ZoneRow, cluster: &str) -> Option<[String; 4]> {
    let presence = row.clusters.get(cluster)?;
    let if_read = |kind, count: usize| {
        if inventory.unplaced[cluster].not_read.contains(&kind) {
            "?".to_owned()
        } else {
            count.to_string()
        }
    };
    Some([
        if presence.names.is_empty() {
            "?".to_owned()
        } else {
            text::list(&presence.names, usize::MAX)
        },
        presence.nodes.to_string(),
        if_read(Kind::Pod, presence.pods),
        if_read(Kind::PersistentVolume, presence.volumes),
    ])
}

fn row_of_one(inventory: &Inventory, row: &ZoneRow, cluster: &str) -> Vec<Span> {
    let cells = figures(inventory, row, cluster)
        .into_iter()
        .flatten()
        .map(Span::plain);
    [Span::plain(&row.id)].into_iter().chain(cells).collect()
}

fn row_of_several(inventory: &Inventory, row: &ZoneRow) -> Vec<Span> {
    let cell = |cluster: &String| match figures(inventory, row, cluster) {
        Some([names, counts @ ..]) => Span::plain(format!("{names}  {}", counts.join(" / "))),
        None => Span::new(Tone::Bad, "no nodes"),
    };
    [Span::plain(&row.id)]
        .into_iter()
        .chain(inventory.clusters.iter().map(cell))
        .collect()
}

fn describe_name(inventory: &Inventory, AmbiguousName { name, meanings }: &AmbiguousName<'_>) -> String {
    if inventory.clusters.len() == 1 {
        return format!(
            "{name} is both {}, as the nodes are in several accounts",
            text::and(meanings.keys())
        );
    }
    let meanings = meanings
        .iter()
        .map(|(id, clusters)| format!("{id} in {}", text::and(clusters)));
    format!("{name} is {}", meanings.collect::<Vec<_>>().join(", but "))
}

fn left_out(cluster: &str, unplaced: &Unplaced) -> Vec<String> {
    let mut lines = Vec::new();
    if !unplaced.nodes_without_id.is_empty() {
        lines.push(format!(
            "{} with no zone ID ({}); `zonewise nodes` says why, and `zonewise run` adds it",
            text::count(unplaced.nodes_without_id.len(), "node"),
            text::list(&unplaced.nodes_without_id, 3),
        ));
    }
    if unplaced.other_nodes > 0 {
        lines.push(format!(
            "{} with no sign of being on AWS",
            text::count(unplaced.other_nodes, "node")
        ));
    }
    if unplaced.volumes > 0 {
        let volumes = text::count(unplaced.volumes, "volume");
        lines.push(format!(
            "{volumes} tied to a place where it has no node, or to a name with several IDs"
        ));
    }
    if !unplaced.not_read.is_empty() {
        lines.push(format!(
            "{}, which were not read",
            text::and(unplaced.not_read.iter().map(|kind| kind.plural()))
        ));
    }
    lines
        .into_iter()
        .map(|line| format!("{cluster}: {line}"))
        .collect()
}
