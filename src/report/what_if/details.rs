//! Causes and cures, in brief or in full.

use itertools::Itertools;
use zonewise_diagnosis::Cure;
use zonewise_diagnosis::what_if::{Forecast, Severity, WorkloadOutcome};
use zonewise_model::text;

use super::matrix::Matrix;
use super::{headline, picture, remarks, words};
use crate::report::page::{Block, Html, Page, Room, Span, Tone};

const MOST_CAUSES: usize = 4;
const MOST_CURES: usize = 2;
const MOST_HEADINGS: usize = 10;

fn is_blocking(forecast: &Forecast, workload: &WorkloadOutcome) -> bool {
    forecast
        .blocked_by
        .iter()
        .any(|blocked| blocked.workload == workload.workload)
}

/// Each with its node and its cures.
pub fn blockers(page: &mut Page, scenarios: &[Forecast], is_whole: bool) {
    let all = scenarios
        .iter()
        .flat_map(|forecast| forecast.blocked_by.iter().map(move |blocked| (forecast, blocked)));
    let all = all
        .unique_by(|(_, blocked)| (&blocked.workload, blocked.rule))
        .collect_vec();
    let shown = if is_whole { all.len() } else { MOST_HEADINGS };
    for (forecast, blocked) in all.iter().take(shown) {
        let (tone, verb) = match (blocked.for_good, blocked.typical) {
            (_, false) => (Tone::Warning, "may block"),
            (true, _) => (Tone::Bad, "blocks"),
            (false, _) => (Tone::Warning, "holds up"),
        };
        let heading = format!(
            "{} {verb} {}: {}.",
            blocked.workload,
            text::list(&blocked.nodes, 2),
            blocked.message
        );
        page.blocks.push(Block::Heading(Span::new(tone, heading)));
        if let Some(workload) = forecast
            .workloads
            .iter()
            .find(|workload| workload.workload == blocked.workload)
        {
            let behind = workload
                .cause
                .iter()
                .map(|cause| cause.reason.to_string())
                .filter(|reason| *reason != blocked.message);
            page.paragraphs(
                &behind
                    .map(|reason| format!("It {}: {reason}.", words::fate(workload)))
                    .collect_vec(),
            );
        }
        let most = if is_whole {
            usize::MAX
        } else if all.len() > super::FEW {
            1
        } else {
            MOST_CURES
        };
        page.cures(blocked.cures.iter().take(most));
    }
    page.overflow(all.len(), shown, "blockers");
}

/// Returns the cures that it has shown.
pub fn workloads<'a>(page: &mut Page, forecast: &'a Forecast, is_whole: bool) -> Vec<&'a Cure> {
    let matters = |workload: &&WorkloadOutcome| {
        let is_trouble = workload.fails || workload.severity.is_harm() || workload.severity == Severity::Fine;
        !is_blocking(forecast, workload)
            && (is_whole || (is_trouble && (workload.decides || workload.accepted)))
    };
    let mut shown = Vec::new();
    for workload in forecast
        .workloads
        .iter()
        .filter(matters)
        .sorted_by_key(|workload| workload.urgency())
        .take(if is_whole { usize::MAX } else { MOST_HEADINGS })
    {
        let Some(cause) = &workload.cause else { continue };
        let heading = format!(
            "{} {}: {}.",
            workload.workload,
            words::fate(workload),
            cause.reason
        );
        page.blocks
            .push(Block::Heading(Span::new(words::tone(workload), heading)));
        page.paragraphs(&cause.details);
        // One change can cure several workloads.
        let is_new = |cure: &&Cure| cure.command.is_none() || !shown.contains(cure);
        let cures = workload
            .cures
            .iter()
            .take(if is_whole { usize::MAX } else { MOST_CURES })
            .filter(is_new)
            .collect_vec();
        page.cures(cures.iter().copied());
        shown.extend(cures);
    }
    shown
}

/// Workloads that are held back by the same rules share a line.
pub fn causes_in_brief(page: &mut Page, matrix: &Matrix<'_>) {
    let mut groups: Vec<(&WorkloadOutcome, &Forecast, Vec<&String>)> = Vec::new();
    for row in matrix
        .troubled()
        .filter(|row| !row.worst.stops_others() && !is_blocking(row.scenario, row.worst))
    {
        let likeness = |workload: &WorkloadOutcome| {
            workload
                .cause
                .as_ref()
                .map(|cause| cause.rules().first().copied())
        };
        match groups
            .iter_mut()
            .find(|(first, ..)| likeness(first) == likeness(row.worst))
        {
            _ if row.worst.cause.is_none()
                || (row.worst.is_lone_pod() && matrix.troubled().count() > super::FEW) => {}
            Some((.., alike)) => alike.push(&row.worst.workload),
            None => groups.push((row.worst, row.scenario, Vec::new())),
        }
    }
    let line = |(workload, forecast, alike): &(&WorkloadOutcome, &Forecast, Vec<&String>)| {
        let place = if matrix.scenarios.len() > 1 {
            format!(" without {}", words::zone(forecast))
        } else {
            String::new()
        };
        let likewise = if alike.is_empty() {
            String::new()
        } else {
            format!(" Likewise {}.", words::names(alike.iter().copied(), 3))
        };
        Some(format!(
            "{} {}{place}: {}.{likewise}",
            words::short(&workload.workload),
            words::fate(workload),
            workload.cause.as_ref()?.reason
        ))
    };
    page.bullets("Why", groups.iter().take(MOST_CAUSES).filter_map(line));
}

/// All that there is on one scenario.
pub fn scenario(page: &mut Page, forecast: &Forecast, is_one_of_several: bool) {
    let is_folded = is_one_of_several && page.room == Room::Ample;
    match headline::of_one(forecast) {
        headline if is_folded => page.blocks.push(Block::Html(Html::Fold(headline))),
        headline if is_one_of_several => page.blocks.push(Block::Conclusion(headline)),
        _ => {}
    }
    if page.room == Room::Ample {
        picture::draw(page, forecast);
    }
    workloads(page, forecast, true);
    if is_one_of_several {
        page.bullets("Also", remarks::of_one(forecast, true));
    }
    page.blocks
        .extend(is_folded.then_some(Block::Html(Html::EndOfFold)));
}
