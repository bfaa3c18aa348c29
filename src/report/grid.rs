//! Draws how each zone fares under each constraint.

use zonewise_topology::placement::{Grid, GridCell, GridRow};

use super::page::{Block, Page, Room, Span, Tone};

/// As many as fit 80 columns.
const MOST_COLUMNS: usize = 8;
const MOST_ROWS: usize = 12;

pub fn draw(page: &mut Page, grid: &Grid) {
    let is_same_everywhere =
        grid.constraints.len() == 1 && grid.rows.iter().all(|row| row.all.passing == 0 && !row.all.new_node);
    if grid.constraints.is_empty() || (is_same_everywhere && page.room == Room::Tight) {
        return;
    }
    let columns = grid.constraints.len().min(page.most(MOST_COLUMNS));
    let letters: Vec<String> = (0..columns).map(letter).collect();
    let header =
        ["ZONE", "NODES"].into_iter().chain(letters.iter().map(String::as_str)).chain(["ALL", "NEW NODE"]);
    let rows: Vec<Vec<Span>> =
        grid.rows.iter().take(page.most(MOST_ROWS)).map(|row| cells(row, columns)).collect();
    let shown = rows.len();
    page.heading("Nodes that pass each constraint");
    page.table(header, rows);
    page.overflow(grid.rows.len(), shown, "zones");
    let legend =
        letters.iter().zip(&grid.legend).map(|(letter, meaning)| (Span::plain(letter), Span::plain(meaning)));
    page.blocks.push(Block::Legend(legend.collect()));
    page.overflow(grid.constraints.len(), columns, "constraints");
}

fn letter(column: usize) -> String {
    ('A'..='Z').nth(column).map_or_else(|| (column + 1).to_string(), String::from)
}

fn cells(row: &GridRow, columns: usize) -> Vec<Span> {
    let zone = match (&row.zone, &row.ids[..]) {
        (None, _) => "(no zone)".to_owned(),
        (Some(zone), []) => zone.to_string(),
        (Some(zone), ids) => format!("{zone} ({})", ids.join(", ")),
    };
    let passing = |cell: &GridCell| match cell.passing {
        _ if row.nodes == 0 => Span::new(Tone::Quiet, "-"),
        0 => Span::new(Tone::Bad, "0"),
        all if all == row.nodes => Span::new(Tone::Good, all.to_string()),
        some => Span::new(Tone::Warning, some.to_string()),
    };
    let new_node = match (&row.zone, row.all.new_node) {
        (None, _) => Span::new(Tone::Quiet, "-"),
        (_, true) => Span::new(Tone::Good, "would fit"),
        (_, false) => {
            let failed = row.cells.iter().enumerate().filter(|(_, cell)| !cell.new_node);
            let letters: Vec<String> = failed.map(|(column, _)| letter(column)).take(3).collect();
            Span::new(Tone::Bad, format!("fails {}", letters.join(",")))
        }
    };
    let counts = row.cells[..columns].iter().chain([&row.all]).map(passing);
    [Span::plain(zone), Span::plain(row.nodes.to_string())]
        .into_iter()
        .chain(counts)
        .chain([new_node])
        .collect()
}
