//! How a workload's fate is named and coloured.

use zonewise_diagnosis::what_if::{Forecast, Severity, WorkloadOutcome};
use zonewise_model::text;

use crate::report::page::Tone;

pub fn tone(workload: &WorkloadOutcome) -> Tone {
    match workload.severity {
        Severity::Down | Severity::Interrupted => Tone::Bad,
        Severity::Degraded | Severity::AtRisk => Tone::Warning,
        Severity::Fine if workload.cause.is_some() => Tone::Warning,
        Severity::NeedsNodes | Severity::Reduced | Severity::Fine => Tone::Good,
        Severity::Daemon => Tone::Quiet,
    }
}

/// In capitals where it stops serving for good.
pub fn word(workload: &WorkloadOutcome) -> String {
    match (workload.severity, workload.stops_for_minutes) {
        (Severity::Down, _) if workload.quorum.is_some() => "QUORUM LOST",
        (Severity::Down, _) if workload.batch => "job fails",
        (Severity::Down, _) => "DOWN",
        (Severity::Interrupted, Some(minutes)) => return format!("stops {minutes} min"),
        (Severity::Interrupted, None) => "interrupted",
        (Severity::Degraded, _) => "degraded",
        (Severity::AtRisk, _) => "at risk",
        (Severity::NeedsNodes, _) => "needs nodes",
        (Severity::Reduced, _) => "reduced",
        (Severity::Fine, _) if workload.restarts() => "restarts",
        (Severity::Fine | Severity::Daemon, _) => "ok",
    }
    .to_owned()
}

/// To follow its name.
pub fn fate(workload: &WorkloadOutcome) -> String {
    let WorkloadOutcome {
        after_new_nodes: after,
        wanted,
        outdated,
        ..
    } = workload;
    match (workload.severity, workload.can_add) {
        (Severity::Down, _) if workload.quorum.is_some() => "loses its quorum".into(),
        (Severity::Down, _) => "is down".into(),
        (Severity::Interrupted, _) => match workload.stops_for_minutes {
            Some(minutes) => format!("stops for about {}", text::count(minutes as usize, "minute")),
            None => "stops for a while".into(),
        },
        (Severity::Degraded, _) if *outdated > 0 && workload.changed => {
            format!("rolls out only {} of {wanted}", after.saturating_sub(*outdated))
        }
        (Severity::Degraded | Severity::Reduced | Severity::Daemon, _) => {
            format!("stays at {after} of {wanted}")
        }
        (Severity::AtRisk, _) => "is at risk".into(),
        (Severity::NeedsNodes, _) => "needs new nodes".into(),
        (Severity::Fine, Some(added)) => format!("can add only {added}"),
        (Severity::Fine, None) => "stops the drain".into(),
    }
}

/// `namespace/name`.
pub fn short(workload: &str) -> &str {
    workload.split_once('/').map_or(workload, |(_, rest)| rest)
}

pub fn zone(forecast: &Forecast) -> &str {
    forecast.zone.as_ref().map_or("", |zone| zone.short())
}

/// Up to `most` of the workloads, in short.
pub fn names<'a>(workloads: impl IntoIterator<Item = &'a String>, most: usize) -> String {
    let names = Vec::from_iter(workloads.into_iter().map(|workload| short(workload)));
    if names.len() <= most {
        text::and(names)
    } else {
        text::list(names, most)
    }
}
