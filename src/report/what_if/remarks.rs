//! What everyone depends on, and what else there is to know.

use itertools::Itertools;
use zonewise_diagnosis::what_if::{Forecast, Severity, WorkloadOutcome};
use zonewise_model::text;
use zonewise_simulator::words::amount;

use super::matrix::Matrix;
use super::words;
use crate::report::page::{Block, Page, Span, Tone};

const MOST_ESSENTIALS: usize = 5;
const MOST_NAMES: usize = 3;

/// These are shown whatever the scope.
pub fn essentials(page: &mut Page, matrix: &Matrix<'_>) {
    let rows = matrix.rows.iter().filter_map(|row| {
        let stopping = row
            .cells
            .iter()
            .zip(matrix.scenarios)
            .filter_map(|(cell, forecast)| Some((cell.filter(|cell| cell.stops_others())?, forecast)));
        Some(stopping.sorted_by_key(|(cell, _)| cell.severity).collect_vec())
            .filter(|stopping| !stopping.is_empty())
    });
    let rows = rows.collect_vec();
    if !rows.is_empty() {
        page.heading("What everyone depends on");
    }
    let line = |stopping: &Vec<(&WorkloadOutcome, &Forecast)>| {
        let workload = stopping[0].0;
        let zones = text::or(stopping.iter().map(|(_, forecast)| words::zone(forecast)));
        let place = if matrix.scenarios.len() > 1 {
            format!(" without {zones}")
        } else {
            String::new()
        };
        let why = workload
            .cause
            .iter()
            .map(|cause| format!(": {}", cause.reason))
            .join("");
        let subject = format!("{} ({})", workload.provides[0], words::short(&workload.workload));
        Span::new(
            Tone::Bad,
            text::sentence(&format!("{subject} {}{place}{why}", words::fate(workload))),
        )
    };
    let shown = page.most(MOST_ESSENTIALS);
    page.blocks
        .extend((!rows.is_empty()).then(|| Block::Bullets(rows.iter().take(shown).map(line).collect())));
    page.overflow(rows.len(), shown, "of those");
}

pub fn of_all(scenarios: &[Forecast], is_whole: bool) -> Vec<String> {
    let most = if is_whole { usize::MAX } else { MOST_NAMES };
    let own = || {
        scenarios
            .iter()
            .flat_map(|forecast| &forecast.workloads)
            .filter(|workload| workload.decides || workload.accepted)
    };
    let busiest =
        own().filter_map(|workload| Some((words::short(&workload.workload), workload.utilization?)));
    let busiest = busiest
        .sorted_by_key(|(name, load)| (usize::MAX - load.survivors, *name))
        .unique_by(|(name, _)| *name);
    let loads = text::list(
        busiest.map(|(name, load)| format!("{name} {}% (now {}%)", load.survivors, load.before)),
        most,
    );
    let quorums = own().filter_map(|workload| {
        Some(format!(
            "{} ({})",
            words::short(&workload.workload),
            workload.quorum?
        ))
    });
    let quorums = text::list(quorums.unique(), most);

    let mut remarks = Vec::new();
    if !loads.is_empty() {
        remarks.push(format!(
            "The survivors would use, of their CPU request: {loads}. An HPA adds nothing for lost pods."
        ));
    }
    if !quorums.is_empty() {
        remarks.push(format!(
            "Taken to need a majority, unless zonewise/min-available says otherwise: {quorums}."
        ));
    }
    match scenarios {
        [only] => remarks.extend(of_one(only, is_whole)),
        _ if own().any(|workload| workload.severity == Severity::NeedsNodes) => {
            let worst = scenarios.iter().max_by_key(|forecast| forecast.lacks.get("cpu"));
            remarks.extend(worst.and_then(|forecast| {
                Some(format!(
                    "Without {}, {}.",
                    words::zone(forecast),
                    lack_of_room(forecast)?
                ))
            }));
        }
        _ => {}
    }
    remarks
}

/// A clause.
fn lack_of_room(forecast: &Forecast) -> Option<String> {
    let pods = text::count(forecast.lacks.get("pods")?.whole() as usize, "pod");
    let amounts = forecast.lacks.iter().filter(|(resource, _)| *resource != "pods");
    let amounts = text::and(amounts.map(|(resource, sum)| amount(resource, sum.readable())));
    Some(format!(
        "today's nodes lack room for {pods}{}",
        if amounts.is_empty() {
            amounts
        } else {
            format!(": {amounts} in all")
        }
    ))
}

pub fn of_one(forecast: &Forecast, is_whole: bool) -> Vec<String> {
    let most = if is_whole { usize::MAX } else { MOST_NAMES };
    let mut remarks = Vec::from_iter(lack_of_room(forecast).map(|clause| text::sentence(&clause)));
    for (recovers, fate) in [
        (false, "Services left with no endpoint"),
        (true, "Services with no endpoint until a replacement is ready"),
    ] {
        let services = forecast
            .services
            .iter()
            .filter(|service| service.recovers == recovers && (is_whole || !recovers));
        let services = text::list(services.map(|service| &service.service), most);
        remarks.extend((!services.is_empty()).then(|| format!("{fate}: {services}.")));
    }
    let gain = |workload: &WorkloadOutcome| {
        let count = workload
            .after_nodes_deleted
            .filter(|count| *count > workload.after_new_nodes)?;
        Some(format!("{} to {count}", words::short(&workload.workload)))
    };
    let gains = text::list(forecast.workloads.iter().filter_map(gain), most);
    remarks.extend((!gains.is_empty()).then(|| format!("Deleting the dead Nodes would bring {gains}.")));
    remarks.extend(forecast.notes.iter().cloned());
    remarks
}
