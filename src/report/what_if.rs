//! `what-if` for people: what goes down, what is degraded, and the room that is lacking.

use itertools::Itertools;
use serde::Serialize;
use zonewise_diagnosis::Answer;
use zonewise_diagnosis::what_if::{Contents, Forecast, Severity, WorkloadOutcome};
use zonewise_model::{ZoneTable, text};

use super::page::{Block, Page, Room, Span, Tone};
use super::{Report, picture};

const MOST_ROWS: usize = 25;
const MOST_EXPLAINED: usize = 8;

/// The report of `zonewise what-if`.
#[derive(Serialize)]
pub struct WhatIf {
    pub scenarios: Vec<Forecast>,
}

impl Report for WhatIf {
    const COMMAND: &str = "what-if";
    const WRAPS: bool = true;

    fn draw(&self, page: &mut Page, zones: &ZoneTable) {
        let is_one_of_several = self.scenarios.len() > 1;
        if is_one_of_several {
            let fine = self
                .scenarios
                .iter()
                .filter(|outcome| outcome.verdict == Answer::Pass)
                .count();
            let has_failure = self
                .scenarios
                .iter()
                .any(|outcome| outcome.verdict == Answer::Fail);
            let tone = if fine == self.scenarios.len() {
                Tone::Good
            } else {
                Tone::Bad
            };
            page.conclusion(
                tone,
                match (fine, self.scenarios.len()) {
                    (fine, all) if fine < all && !has_failure => {
                        "Whether everything comes back is unknown.".to_owned()
                    }
                    (0, all) => format!("Whichever of the {all} zones fails, something does not come back."),
                    (fine, all) => format!("Everything comes back from the loss of {fine} of {all} zones."),
                },
            );
            let headlines = self.scenarios.iter().map(headline);
            page.blocks.push(match page.room {
                Room::Tight => Block::Bullets(headlines.collect()),
                Room::Ample => Block::Contents(headlines.enumerate().collect()),
            });
        }
        for (anchor, outcome) in self.scenarios.iter().enumerate() {
            page.blocks.push(Block::Anchor(anchor));
            scenario(page, outcome, is_one_of_several);
        }
        let gaps = self.scenarios.iter().flat_map(|outcome| &outcome.gaps);
        let gaps: Vec<String> = gaps.map(super::gap_line).unique().collect();
        page.bullets("Not judged", gaps.iter().take(page.most(10)));
        page.overflow(gaps.len(), page.most(10), "that were not judged");
        page.zones_for_reference(zones);
    }
}

fn count(outcome: &Forecast, severity: Severity) -> usize {
    outcome
        .workloads
        .iter()
        .filter(|workload| workload.severity == severity)
        .count()
}

fn headline(outcome: &Forecast) -> Span {
    let mut harms = Vec::new();
    match outcome.drained {
        Some(false) => harms.push("the drain does not finish".to_owned()),
        Some(true) if outcome.always_drained == Some(false) => harms.push("the drain may not finish".into()),
        _ => {}
    }
    for (severity, one, several) in [
        (Severity::Down, "is down", "are down"),
        (Severity::Interrupted, "is interrupted", "are interrupted"),
        (Severity::Degraded, "is degraded", "are degraded"),
        (Severity::AtRisk, "may end short", "may end short"),
    ] {
        match count(outcome, severity) {
            0 => {}
            1 => harms.push(format!("1 workload {one}")),
            count => harms.push(format!("{count} workloads {several}")),
        }
    }
    let capped = outcome
        .workloads
        .iter()
        .filter(|workload| workload.can_add.is_some() && workload.cause.is_some())
        .count();
    let (tone, ending) = match (harms.is_empty(), outcome.drained) {
        (false, _) => (Tone::Bad, text::and(harms)),
        _ if outcome.verdict == Answer::Unknown => (
            Tone::Warning,
            "the outcome is unknown: nothing fails as far as that was judged".into(),
        ),
        _ if capped > 0 => (
            Tone::Warning,
            format!(
                "no pod stops, but {} cannot scale up to make up for it",
                text::count(capped, "workload")
            ),
        ),
        (_, Some(_)) => (
            Tone::Good,
            "the drain finishes, and every workload is whole".into(),
        ),
        _ => (Tone::Good, "every workload ends up whole".into()),
    };
    Span::new(tone, format!("If {}, {ending}.", outcome.title))
}

fn scenario(page: &mut Page, outcome: &Forecast, is_one_of_several: bool) {
    page.blocks.push(Block::Conclusion(headline(outcome)));
    if let Some(Contents { nodes, pods, volumes }) = outcome.contents {
        let what = [
            text::count(nodes, "node"),
            text::count(pods, "pod"),
            text::count(volumes, "volume"),
        ];
        page.aside(format!("That hits {}.", text::and(what)));
    }
    match page.room {
        Room::Tight => table(page, outcome),
        Room::Ample => picture::draw(page, outcome),
    }
    let troubled: Vec<&WorkloadOutcome> = outcome
        .workloads
        .iter()
        .filter(|workload| workload.cause.is_some())
        .collect();
    let shown = page.most(if is_one_of_several {
        MOST_EXPLAINED / 2
    } else {
        MOST_EXPLAINED
    });
    for workload in troubled.iter().take(shown) {
        explain(page, workload, if is_one_of_several { 1 } else { 2 });
    }
    page.overflow(troubled.len(), shown, "workloads with a cause");
    page.bullets("Also", remarks(page, outcome));
}

/// A heading, and how to get a row's count under it.
type Column = (&'static str, fn(&WorkloadOutcome) -> Option<usize>);

fn table(page: &mut Page, outcome: &Forecast) {
    let workloads = picture::worth_showing(outcome);
    let some = |holds: fn(&WorkloadOutcome) -> bool| workloads.iter().copied().any(holds);
    let mut columns: Vec<Column> = Vec::new();
    if some(|workload| workload.wanted != workload.before) {
        columns.push(("WANTED", |workload| Some(workload.wanted)));
    }
    if some(|workload| workload.after_new_nodes != workload.after) {
        columns.push(("NEW NODES", |workload| Some(workload.after_new_nodes)));
    }
    if some(|workload| workload.can_add.is_some()) {
        columns.push(("CAN ADD", |workload| workload.can_add));
    }
    let row = |workload: &&WorkloadOutcome| {
        let number = |count: Option<usize>| Span::plain(count.map_or("-".into(), |count| count.to_string()));
        let after = format!("{}{}", workload.after, if workload.certain { "" } else { "?" });
        let counts = [
            number(Some(workload.before)),
            number(Some(workload.survivors)),
            Span::new(picture::tone(workload), after),
        ];
        [Span::plain(&workload.workload)]
            .into_iter()
            .chain(counts)
            .chain(columns.iter().map(|(_, count)| number(count(workload))))
            .collect()
    };
    let shown = &workloads[..workloads.len().min(MOST_ROWS)];
    let header = ["WORKLOAD", "BEFORE", "SURVIVE", "AFTER"]
        .into_iter()
        .chain(columns.iter().map(|(title, _)| *title));
    page.table(header, shown.iter().map(row).collect());
    page.overflow(workloads.len(), shown.len(), "workloads");
    if shown.iter().any(|workload| !workload.certain) {
        page.aside("? Order, chance or what was not judged could change this count.");
    }
}

fn explain(page: &mut Page, workload: &WorkloadOutcome, most_cures: usize) {
    let Some(cause) = &workload.cause else { return };
    let WorkloadOutcome {
        workload: name,
        after,
        wanted,
        outdated,
        ..
    } = workload;
    let state = match (workload.severity, workload.can_add) {
        (Severity::Down, _) => "is down".to_owned(),
        (Severity::Degraded, _) if *outdated > 0 => {
            format!("rolls out only {} of {wanted}", after - outdated)
        }
        (Severity::Interrupted, _) => "is interrupted".to_owned(),
        (Severity::AtRisk, _) => "is at risk".to_owned(),
        (Severity::NeedsNodes, _) => "needs new nodes".to_owned(),
        (Severity::Degraded | Severity::Reduced | Severity::Daemon, _) => {
            format!("stays at {after} of {wanted}")
        }
        (_, Some(added)) => format!("can add only {added}"),
        _ => "stops the drain".into(),
    };
    page.blocks.push(Block::Heading(Span::new(
        picture::tone(workload),
        format!("{name} {state}: {}.", cause.reason),
    )));
    page.paragraphs(&cause.details);
    page.cures(&workload.cures[..workload.cures.len().min(page.most(most_cures))]);
}

fn remarks(page: &Page, outcome: &Forecast) -> Vec<String> {
    let mut remarks = Vec::new();
    if let Some(pods) = outcome.lacks.get("pods") {
        let amounts = outcome
            .lacks
            .iter()
            .filter(|(resource, _)| *resource != "pods")
            .map(|(resource, amount)| zonewise_simulator::words::amount(resource, amount.readable()));
        let amounts = text::and(amounts);
        let total = if amounts.is_empty() {
            amounts
        } else {
            format!(": {amounts} in all")
        };
        remarks.push(format!(
            "The nodes that are left lack room for {}{total}.",
            text::count(pods.whole() as usize, "pod")
        ));
    }
    for (recovers, fate) in [
        (false, "Services left with no endpoint"),
        (true, "Services with no endpoint until a replacement is ready"),
    ] {
        let services = outcome
            .services
            .iter()
            .filter(|service| service.recovers == recovers);
        let services = text::list(services.map(|service| &service.service), page.most(6));
        remarks.extend((!services.is_empty()).then(|| format!("{fate}: {services}.")));
    }
    if outcome
        .workloads
        .iter()
        .any(|workload| workload.after_nodes_deleted.is_some() && workload.severity < Severity::AtRisk)
    {
        let change = |workload: &WorkloadOutcome| {
            let count = workload
                .after_nodes_deleted
                .filter(|count| *count != workload.after)?;
            Some(format!("{} to {count}", workload.workload))
        };
        let changes = text::list(outcome.workloads.iter().filter_map(change), page.most(4));
        remarks.push(format!(
            "Deleting the dead Nodes would {}.",
            if changes.is_empty() {
                "change nothing".into()
            } else {
                format!("bring {changes}")
            }
        ));
    }
    remarks.extend(outcome.notes.iter().cloned());
    remarks
}
