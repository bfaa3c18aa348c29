//! A scenario as a picture: a row for each workload, a column for each zone, and a mark for each pod.

use zonewise_diagnosis::what_if::{Forecast, Severity, WorkloadOutcome, ZoneCount};

use super::page::{Block, Marks, Page, Picture, PictureRow, Span, Tone};

/// More pods than this are given as a number.
pub const MOST_MARKS: usize = 12;

pub fn tone(workload: &WorkloadOutcome) -> Tone {
    match workload.severity {
        Severity::Down | Severity::Interrupted => Tone::Bad,
        Severity::Degraded | Severity::AtRisk | Severity::NeedsNodes | Severity::Reduced => Tone::Warning,
        Severity::Fine if workload.cause.is_some() => Tone::Warning,
        Severity::Fine => Tone::Good,
        Severity::Daemon => Tone::Quiet,
    }
}

/// That a DaemonSet loses the pods of lost nodes is no news.
pub fn worth_showing(outcome: &Forecast) -> Vec<&WorkloadOutcome> {
    outcome
        .workloads
        .iter()
        .filter(|workload| workload.severity != Severity::Daemon || workload.cause.is_some())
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
        page.blocks.push(Block::Picture(Picture {
            zones: zones.collect(),
            rows,
        }));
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
    let missing = if workload.severity < Severity::AtRisk {
        (workload.wanted + workload.outdated).saturating_sub(workload.after)
    } else {
        0
    };
    let word = match workload.severity {
        Severity::Down => "Down",
        Severity::Degraded => "Degraded",
        Severity::Interrupted => "Interrupted",
        Severity::NeedsNodes => "Needs nodes",
        Severity::Reduced => "Reduced",
        Severity::AtRisk => "At risk",
        Severity::Fine => "Whole",
        Severity::Daemon => "One a node",
    };
    let mut verdict = format!(
        "{word}: {}{} of {}",
        if workload.certain { "" } else { "about " },
        workload.after - workload.outdated,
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
