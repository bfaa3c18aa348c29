//! Workloads against scenarios. The harmless ones are counted, and not listed.

use itertools::Itertools;
use zonewise_diagnosis::what_if::{Forecast, Severity, WorkloadOutcome};
use zonewise_model::text;

use super::words;
use crate::report::page::{Block, Page, Room, Span, Tone};

const MOST_ROWS: usize = 12;
/// A table that is no longer lists the lone pods too and, for one scenario, the harmless.
const SHORT_TABLE: usize = 8;
const LEGEND: [(&str, &str); 6] = [
    ("DOWN", "does not serve until a person acts or the zone returns"),
    ("stops", "does not serve until its pods are replaced"),
    ("6 of 9", "serves, and stays short"),
    ("at risk", "one of those, in some orders of events"),
    (
        "needs nodes",
        "serves, and is whole once the autoscaler has acted",
    ),
    (
        "ok, 2 of 3",
        "serves, and lacks only pods that are tied to what was lost",
    ),
];

pub struct Row<'a> {
    /// One for each scenario. `None` where that leaves it alone.
    pub cells: Vec<Option<&'a WorkloadOutcome>>,
    /// Where it fares worst.
    pub worst: &'a WorkloadOutcome,
    pub scenario: &'a Forecast,
}

pub struct Matrix<'a> {
    pub scenarios: &'a [Forecast],
    /// The most urgent first.
    pub rows: Vec<Row<'a>>,
    shows_all: bool,
}

impl Row<'_> {
    fn any(&self, holds: impl Fn(&WorkloadOutcome) -> bool) -> bool {
        self.cells.iter().flatten().any(|cell| holds(cell))
    }

    fn is_in_scope(&self) -> bool {
        self.any(|cell| cell.decides || cell.accepted)
    }

    fn is_troubled(&self) -> bool {
        self.any(|cell| cell.fails || (cell.severity.is_harm() && (cell.decides || cell.accepted)))
    }

    fn name(&self) -> Span {
        let is_accepted = self.worst.accepted && self.worst.severity < Severity::Fine;
        Span::plain(format!(
            "{}{}",
            self.worst.workload,
            if is_accepted { " (accepted)" } else { "" }
        ))
    }
}

impl<'a> Matrix<'a> {
    pub fn new(scenarios: &'a [Forecast], shows_all: bool) -> Self {
        let all = scenarios
            .iter()
            .enumerate()
            .flat_map(|(column, forecast)| forecast.workloads.iter().map(move |cell| (column, cell)));
        let row = |own: Vec<(usize, &'a WorkloadOutcome)>| {
            let (column, worst) = *own.iter().min_by_key(|(_, cell)| (!cell.fails, cell.urgency()))?;
            let cells = (0..scenarios.len())
                .map(|column| Some(own.iter().find(|(other, _)| *other == column)?.1))
                .collect();
            worst.is_news().then(|| Row {
                cells,
                worst,
                scenario: &scenarios[column],
            })
        };
        let rows = all
            .into_group_map_by(|(_, cell)| &cell.workload)
            .into_values()
            .filter_map(row);
        let rows = rows
            .sorted_by_key(|row| (!row.is_in_scope(), row.worst.urgency(), &row.worst.workload))
            .collect();
        Self {
            scenarios,
            rows,
            shows_all,
        }
    }

    pub fn troubled(&self) -> impl Iterator<Item = &Row<'a>> {
        self.rows.iter().filter(|row| row.is_troubled())
    }

    pub fn draw(&self, page: &mut Page) {
        let in_scope = self.rows.iter().filter(|row| row.is_in_scope()).count();
        let troubled = self.troubled().count();
        let is_listed = |row: &&Row<'_>| match row.is_troubled() {
            _ if self.shows_all => true,
            true => {
                !(row.worst.is_lone_pod() || row.worst.stops_others())
                    || row.worst.accepted
                    || troubled <= SHORT_TABLE
            }
            false => {
                row.is_in_scope()
                    && in_scope <= SHORT_TABLE
                    && (self.scenarios.len() == 1 || row.worst.changed || row.worst.severity < Severity::Fine)
            }
        };
        let (listed, counted): (Vec<_>, Vec<_>) = self.rows.iter().partition(is_listed);
        let shown = &listed[..if self.shows_all {
            listed.len()
        } else {
            listed.len().min(page.most(MOST_ROWS))
        }];
        match self.scenarios {
            [_] => counts(page, shown),
            _ => self.by_zone(page, shown),
        }
        page.overflow(listed.len(), shown.len(), "workloads");
        let sentences = the_rest(&counted);
        page.paragraphs(&sentences);
        if page.room == Room::Ample && self.scenarios.len() > 1 && !shown.is_empty() {
            page.blocks.push(Block::Legend(
                LEGEND
                    .map(|(key, meaning)| (Span::plain(key), Span::plain(meaning)))
                    .into(),
            ));
        }
    }

    fn by_zone(&self, page: &mut Page, rows: &[&Row<'_>]) {
        let cell = |cell: &Option<&WorkloadOutcome>| {
            let Some(cell) = cell else {
                return Span::new(Tone::Good, "ok");
            };
            let count = format!("{} of {}", cell.after_new_nodes, cell.wanted);
            Span::new(
                words::tone(cell),
                match cell.severity {
                    Severity::Degraded if cell.changed && cell.outdated > 0 => "rollout stuck".into(),
                    Severity::Degraded => count,
                    Severity::Reduced => format!("ok, {count}"),
                    _ => words::word(cell),
                },
            )
        };
        let line = |row: &&Row<'_>| {
            [row.name()]
                .into_iter()
                .chain(row.cells.iter().map(cell))
                .collect()
        };
        page.table(
            ["IF THIS FAILS:"]
                .into_iter()
                .chain(self.scenarios.iter().map(words::zone)),
            rows.iter().map(line).collect(),
        );
    }
}

/// A heading, and how to get a row's count under it.
type Column = (&'static str, fn(&WorkloadOutcome) -> Option<usize>);

fn counts(page: &mut Page, rows: &[&Row<'_>]) {
    let some = |holds: fn(&WorkloadOutcome) -> bool| rows.iter().any(|row| holds(row.worst));
    let columns: [(bool, Column); 4] = [
        (some(|one| one.needs > 1), ("NEEDS", |one| Some(one.needs))),
        (
            some(|one| one.wanted != one.before),
            ("WANTED", |one| Some(one.wanted)),
        ),
        (
            some(|one| one.after_new_nodes != one.after),
            ("NEW NODES", |one| Some(one.after_new_nodes)),
        ),
        (some(|one| one.can_add.is_some()), ("CAN ADD", |one| one.can_add)),
    ];
    let columns = columns
        .into_iter()
        .filter_map(|(is_needed, column)| is_needed.then_some(column))
        .collect_vec();
    let line = |row: &&Row<'_>| {
        let (workload, number) = (row.worst, |count: Option<usize>| {
            Span::plain(count.map_or("-".into(), |count| count.to_string()))
        });
        let lowest = if workload.can_add.is_some() {
            workload.survivors
        } else {
            workload.lowest
        };
        let after = Span::plain(format!(
            "{}{}",
            workload.after,
            if workload.certain { "" } else { "?" }
        ));
        let cells = [
            row.name(),
            Span::new(words::tone(workload), words::word(workload)),
            number(Some(workload.before)),
            number(Some(lowest)),
            after,
        ];
        cells
            .into_iter()
            .chain(columns.iter().map(|(_, count)| number(count(workload))))
            .collect()
    };
    let header = ["WORKLOAD", "OUTCOME", "BEFORE", "LOWEST", "AFTER"]
        .into_iter()
        .chain(columns.iter().map(|(title, _)| *title));
    page.table(header, rows.iter().map(line).collect());
    if rows.iter().any(|row| !row.worst.certain) {
        page.aside("? Order, chance or what was not judged could change this count.");
    }
}

/// Sentences on the rows that are not listed.
fn the_rest(rows: &[&Row<'_>]) -> Vec<String> {
    let (own, others): (Vec<&Row<'_>>, Vec<_>) = rows.iter().partition(|row| row.is_in_scope());
    let with = |severity| {
        own.iter()
            .filter(move |row| row.worst.severity == severity)
            .map(|row| row.worst)
            .collect_vec()
    };
    let mut lone = with(Severity::Interrupted);
    lone.retain(|one| one.is_lone_pod());
    let mut sentences = Vec::from_iter(lone.first().map(|first| {
        let names = words::names(lone.iter().map(|one| &one.workload), 2);
        format!(
            "With one replica, {}{} {}: {names}.",
            if lone.len() > 1 { "each of " } else { "" },
            text::count(lone.len(), "workload"),
            words::fate(first)
        )
    }));
    let restarting = own
        .iter()
        .filter(|row| row.worst.restarts())
        .map(|row| &row.worst.workload)
        .collect_vec();
    sentences.extend((!restarting.is_empty()).then(|| {
        format!(
            "Only restarting, with a short gap: {}.",
            words::names(restarting, 4)
        )
    }));
    let harmless = [
        (Severity::NeedsNodes, "whole with new nodes"),
        (Severity::Reduced, "reduced as designed"),
        (Severity::Fine, "whole"),
    ];
    let harmless = harmless.map(|(severity, fate)| (with(severity).len(), fate));
    let clauses = harmless
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, fate)| format!("{count} {fate}"))
        .collect_vec();
    sentences.extend((!clauses.is_empty()).then(|| format!("Unharmed: {}.", clauses.join(", "))));
    let harmed = others.iter().filter(|row| row.worst.severity.is_harm()).count();
    sentences.extend(
        (harmed > 0).then(|| format!("Harmed, and out of scope: {}.", text::count(harmed, "workload"))),
    );
    sentences
}
