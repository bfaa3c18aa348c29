//! Draws how each zone fares under each constraint.

use zonewise_diagnosis::{Grid, GridCell, GridRow};

use super::page::{Block, Page, Room, Span, Tone};

/// As many as fit 80 columns.
const MOST_COLUMNS: usize = 8;
const MOST_ROWS: usize = 12;

pub fn draw(page: &mut Page, grid: &Grid) {
    let columns: Vec<usize> = match page.room {
        Room::Tight => grid.decisive.iter().copied().take(MOST_COLUMNS).collect(),
        Room::Ample => (0..grid.constraints.len()).collect(),
    };
    let is_same_everywhere = columns.len() == 1
        && grid
            .rows
            .iter()
            .all(|row| row.all.passing == 0 && !row.all.new_node);
    if columns.is_empty() || (is_same_everywhere && page.room == Room::Tight) {
        return;
    }
    let letters: Vec<String> = (0..columns.len()).map(letter).collect();
    let rows_are = grid.rows_are.to_uppercase();
    let header = [&rows_are, "NODES"]
        .into_iter()
        .chain(letters.iter().map(String::as_str))
        .chain(["ALL", "NEW NODE"]);
    let rows: Vec<Vec<Span>> = grid
        .rows
        .iter()
        .take(page.most(MOST_ROWS))
        .map(|row| cells(row, &columns))
        .collect();
    let shown = rows.len();
    page.heading("Nodes that pass each constraint");
    page.table(header, rows);
    page.overflow(grid.rows.len(), shown, &format!("{}s", grid.rows_are));
    let key = |(letter, column): (&String, &usize)| (Span::plain(letter), Span::plain(&grid.legend[*column]));
    page.blocks
        .push(Block::Legend(letters.iter().zip(&columns).map(key).collect()));
    if columns.len() < grid.constraints.len() {
        page.aside(format!(
            "--all-reasons shows {} more.",
            grid.constraints.len() - columns.len()
        ));
    }
}

fn letter(column: usize) -> String {
    ('A'..='Z')
        .nth(column)
        .map_or_else(|| (column + 1).to_string(), String::from)
}

fn cells(row: &GridRow, columns: &[usize]) -> Vec<Span> {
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
    let shown = || columns.iter().map(|column| &row.cells[*column]);
    let new_node = match (&row.zone, row.all.new_node) {
        (None, _) => Span::new(Tone::Quiet, "-"),
        _ if row.is_closed => Span::new(Tone::Bad, "zone is out"),
        (_, true) => Span::new(Tone::Good, "would fit"),
        (_, false) => {
            let failed = shown().enumerate().filter(|(_, cell)| !cell.new_node);
            let letters: Vec<String> = failed.map(|(column, _)| letter(column)).take(3).collect();
            Span::new(Tone::Bad, format!("fails {}", letters.join(",")))
        }
    };
    let counts = shown().chain([&row.all]).map(passing);
    [Span::plain(zone), Span::plain(row.nodes.to_string())]
        .into_iter()
        .chain(counts)
        .chain([new_node])
        .collect()
}
