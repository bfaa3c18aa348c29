//! A scenario as a picture: a row for each workload, a column for each zone, and a mark for each pod.

use zonewise_diagnosis::what_if::{Forecast, Severity, WorkloadOutcome, ZoneCount};

use crate::report::page::{Block, Html, Marks, Page, Picture, PictureRow, Span, Tone};

use super::words::{tone, word};

/// More pods than this are given as a number.
pub const MOST_MARKS: usize = 12;

pub fn worth_showing(outcome: &Forecast) -> Vec<&WorkloadOutcome> {
    outcome
        .workloads
        .iter()
        .filter(|workload| workload.is_news())
        .collect()
}

pub fn draw(page: &mut Page, outcome: &Forecast) {
    let workloads = worth_showing(outcome);
    let is_hit = |zone| outcome.zone.as_ref() == Some(zone);
    let zones = outcome.zones.iter().map(|zone| {
        Span::new(
            if is_hit(zone) { Tone::Bad } else { Tone::Plain },
            zone.to_string(),
        )
    });
    let rows: Vec<PictureRow> = workloads.iter().copied().take(page.most(25)).map(row).collect();
    let shown = rows.len();
    if shown > 0 {
        page.blocks.push(Block::Html(Html::Picture(Picture {
            zones: zones.collect(),
            rows,
        })));
    }
    page.overflow(workloads.len(), shown, "workloads");
}

fn row(workload: &WorkloadOutcome) -> PictureRow {
    let marks = |fates: &[(&'static str, usize)]| {
        fates
            .iter()
            .filter(|(_, count)| *count > 0)
            .map(|&(fate, count)| Marks { fate, count })
            .collect()
    };
    let in_zone = |&ZoneCount { before, after }: &ZoneCount| {
        marks(&[
            ("stays", before.min(after)),
            ("lost", before.saturating_sub(after)),
            ("new", after.saturating_sub(before)),
        ])
    };
    let missing = if workload.severity < Severity::AtRisk || workload.severity == Severity::Reduced {
        (workload.wanted + workload.outdated).saturating_sub(workload.after)
    } else {
        0
    };
    let word = word(workload);
    let mut verdict = format!(
        "{word}: {}{} of {}",
        if workload.certain { "" } else { "about " },
        if workload.changed {
            workload.after.saturating_sub(workload.outdated)
        } else {
            workload.after
        },
        workload.wanted
    );
    if workload.after_new_nodes > workload.after {
        verdict += &format!(" ({} with new nodes)", workload.after_new_nodes);
    }
    PictureRow {
        workload: Span::plain(&workload.workload),
        verdict: Span::new(tone(workload), verdict),
        cells: workload
            .zones
            .iter()
            .map(in_zone)
            .chain([marks(&[("missing", missing)])])
            .collect(),
    }
}
