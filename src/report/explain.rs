use serde::Serialize;
use zonewise_topology::ZoneTable;
use zonewise_topology::placement::{Explanation, Grid, GridCell, GridRow};

use super::Report;
use super::page::{Page, Span, Tone, group_by_verdict};

/// The report of `zonewise explain`.
#[derive(Serialize)]
pub struct Explained {
    pub pods: Vec<Explanation>,
    /// Where pods were looked for, unless everywhere.
    #[serde(skip)]
    pub namespace: Option<String>,
}

impl Report for Explained {
    const COMMAND: &str = "explain";

    fn draw(&self, page: &mut Page, zones: &ZoneTable) {
        let titles: Vec<String> = self.pods.iter().map(title).collect();
        let mut groups = group_by_verdict(
            titles.iter().zip(&self.pods).map(|(title, pod)| (title.as_str(), &*pod.verdict)),
        );
        groups.sort_by_key(|(_, verdict)| !verdict.fits.is_empty());
        let stuck = self.pods.iter().filter(|pod| pod.verdict.fits.is_empty()).count();
        match (groups.len(), &self.namespace) {
            (0, Some(namespace)) => page.conclusion(
                Tone::Good,
                format!("No unscheduled pod in the namespace {namespace} (-A looks in all)"),
            ),
            (0, None) => page.conclusion(Tone::Good, "No unscheduled pod"),
            (1, _) => {}
            _ => page.conclusion(
                if stuck > 0 { Tone::Bad } else { Tone::Good },
                format!("Pods that fit nowhere: {stuck} of {}", self.pods.len()),
            ),
        }
        for (pods, verdict) in groups {
            page.verdict(&pods, &verdict.fits);
            grid(page, &verdict.grid);
            page.rejections(&verdict.rejected);
            page.bullets("Advice", &verdict.advice);
            page.bullets("Not judged", &verdict.not_judged);
        }
        page.zones_for_reference(zones);
    }
}

fn title(pod: &Explanation) -> String {
    match &pod.node {
        Some(node) => format!("A replacement for {} (now on {node})", pod.pod),
        None => pod.pod.clone(),
    }
}

fn grid(page: &mut Page, grid: &Grid) {
    if grid.constraints.is_empty() {
        return;
    }
    // A region can have dozens of Local Zones. Empty ones are worth a row only where they stand out.
    let is_empty = |row: &&GridRow| row.nodes == 0;
    let is_crowded = grid.rows.iter().filter(is_empty).count() > 4;
    let usual = |row: &GridRow| {
        grid.rows.iter().filter(is_empty).filter(|other| other.cells == row.cells).count() > 3
    };
    let shown: Vec<&GridRow> = grid
        .rows
        .iter()
        .filter(|row| row.nodes > 0 || !is_crowded || !usual(row))
        .take(page.most(12))
        .collect();

    let row = |row: &&GridRow| {
        let zone = match (&row.zone, &row.ids[..]) {
            (None, _) => "(no zone)".to_owned(),
            (Some(zone), []) => zone.to_string(),
            (Some(zone), ids) => format!("{zone} ({})", ids.join(", ")),
        };
        let cell = |cell: &GridCell| match (cell.passing, row.nodes) {
            (_, 0) => verdict(cell.new_node),
            (passing, nodes) if passing == 0 || passing == nodes => verdict(passing > 0),
            (passing, nodes) => Span::new(Tone::Warning, format!("{passing} of {nodes}")),
        };
        let fitting = if row.nodes == 0 { Span::new(Tone::Quiet, "-") } else { cell(&row.all) };
        let new_node =
            if row.zone.is_some() { verdict(row.all.new_node) } else { Span::new(Tone::Quiet, "-") };
        let start = [Span::plain(zone), Span::plain(row.nodes.to_string())];
        start.into_iter().chain(row.cells.iter().map(cell)).chain([fitting, new_node]).collect()
    };
    let header = ["ZONE", "NODES"]
        .into_iter()
        .chain(grid.constraints.iter().map(String::as_str))
        .chain(["FITS", "A NEW NODE"]);
    page.table(header, shown.iter().map(row).collect());
    page.overflow(grid.rows.len(), shown.len(), "zones");
}

fn verdict(passes: bool) -> Span {
    if passes { Span::new(Tone::Good, "yes") } else { Span::new(Tone::Bad, "no") }
}
