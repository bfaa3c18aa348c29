//! The verdict, in a sentence or two.

use itertools::Itertools;
use zonewise_diagnosis::Answer;
use zonewise_diagnosis::what_if::{Assessment, Contents, Forecast, Severity, WorkloadOutcome};
use zonewise_model::text;

use super::words;
use crate::report::page::{Block, Page, Span, Tone};

pub fn draw(page: &mut Page, assessment: &Assessment) {
    let mut asides = Vec::new();
    match &assessment.scenarios[..] {
        [only] => {
            page.blocks.push(Block::Conclusion(of_one(only)));
            asides.extend(only.contents.map(|Contents { nodes, pods, volumes }| {
                let what = [
                    text::count(nodes, "node"),
                    text::count(pods, "pod"),
                    text::count(volumes, "volume"),
                ];
                format!("That hits {}.", text::and(what))
            }));
        }
        _ => page.conclusion(tone(assessment.verdict), of_each_zone(assessment)),
    }
    asides.extend(
        assessment
            .scope
            .iter()
            .map(|scope| format!("Only workloads that are {scope} count.")),
    );
    if !asides.is_empty() {
        page.aside(asides.join(" "));
    }
    page.blocks.extend(
        assessment.scenarios[0]
            .hint
            .iter()
            .map(|hint| Block::Text(Span::new(Tone::Warning, hint))),
    );
}

fn tone(verdict: Answer) -> Tone {
    match verdict {
        Answer::Fail => Tone::Bad,
        Answer::Unknown => Tone::Warning,
        Answer::Pass => Tone::Good,
    }
}

/// What the loss of a zone comes to, for the workloads that decide. The worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Stops,
    Short,
    Unknown,
    Tolerated,
    Weaker,
    Whole,
}

fn fate(forecast: &Forecast) -> Fate {
    let worst = |counts: fn(&&WorkloadOutcome) -> bool| {
        forecast
            .workloads
            .iter()
            .filter(counts)
            .map(|workload| workload.severity)
            .min()
    };
    match forecast.verdict {
        Answer::Fail
            if worst(|workload| workload.fails).is_some_and(|worst| worst <= Severity::Interrupted) =>
        {
            Fate::Stops
        }
        Answer::Fail => Fate::Short,
        Answer::Unknown => Fate::Unknown,
        Answer::Pass => match worst(|workload| workload.decides || workload.accepted) {
            Some(worst) if worst.is_harm() => Fate::Tolerated,
            Some(worst) if worst < Severity::Fine => Fate::Weaker,
            _ => Fate::Whole,
        },
    }
}

fn of_each_zone(assessment: &Assessment) -> String {
    let by_fate = assessment
        .scenarios
        .iter()
        .sorted_by_key(|forecast| fate(forecast))
        .chunk_by(|forecast| fate(forecast));
    let sentences = by_fate
        .into_iter()
        .enumerate()
        .map(|(position, (fate, forecasts))| {
            let who = match (&assessment.scope, position) {
                (None, _) => "You",
                (_, 0) => "These workloads",
                _ => "They",
            };
            let forecasts = forecasts.collect_vec();
            let zones = forecasts.iter().copied().map(words::zone).collect_vec();
            let loss = match zones.len() == assessment.scenarios.len() {
                true => format!("the loss of any one of the {} zones", zones.len()),
                false => format!("the loss of {}", text::or(zones)),
            };
            match fate {
                Fate::Stops => format!(
                    "{who} would not survive {loss}{}.",
                    worst_of(&forecasts).map_or(String::new(), |worst| format!(": {worst}"))
                ),
                Fate::Short => format!("{who} may be left short by {loss}."),
                Fate::Unknown => {
                    format!("What {loss} does is unknown, though nothing fails as far as it was judged.")
                }
                Fate::Tolerated => {
                    format!("{who} would survive {loss}, but for the risks that were accepted.")
                }
                Fate::Weaker => format!("{who} would survive {loss}, at lower capacity."),
                Fate::Whole => format!("{who} would survive {loss}."),
            }
        });
    sentences.collect_vec().join(" ")
}

/// A clause on those that stay down, with the quorums first.
fn worst_of(forecasts: &[&Forecast]) -> Option<String> {
    let all = forecasts.iter().flat_map(|forecast| &forecast.workloads);
    let down =
        all.filter(|workload| workload.fails && workload.severity == Severity::Down && !workload.batch);
    let (voters, others): (Vec<_>, Vec<_>) = down
        .unique_by(|workload| &workload.workload)
        .partition(|workload| workload.quorum.is_some());
    let clause = |all: Vec<&WorkloadOutcome>, one: &str, several: &str| {
        let names = words::names(all.iter().map(|workload| &workload.workload), 2);
        (!all.is_empty()).then(|| format!("{names} {}", if all.len() == 1 { one } else { several }))
    };
    let clauses = [
        clause(voters, "loses its quorum", "lose their quorums"),
        clause(others, "goes down", "go down"),
    ];
    clauses
        .into_iter()
        .flatten()
        .reduce(|first, second| format!("{first}; {second}"))
}

pub fn of_one(forecast: &Forecast) -> Span {
    let task = if forecast.replaces {
        "the upgrade"
    } else {
        "the drain"
    };
    let typical = forecast
        .blocked_by
        .iter()
        .filter(|blocked| blocked.typical)
        .collect_vec();
    let mut harms = Vec::from_iter((forecast.always_drained == Some(false)).then(|| {
        match typical.iter().any(|blocked| blocked.for_good) {
            true => format!("{task} does not finish"),
            false if typical.is_empty() => format!("{task} may not finish"),
            false => format!("{task} has to wait"),
        }
    }));
    let count = |severity: Severity, counts: fn(&WorkloadOutcome) -> bool, is_first: bool| {
        let count = forecast
            .workloads
            .iter()
            .filter(|workload| workload.severity == severity && counts(workload))
            .count();
        let subject = if is_first {
            text::count(count, "workload")
        } else {
            count.to_string()
        };
        let verb = match (severity, count) {
            (_, 0) => return None,
            (Severity::NeedsNodes, 1) => "needs new nodes".into(),
            (Severity::NeedsNodes, _) => "need new nodes".into(),
            (Severity::AtRisk, _) => "may not serve in full".into(),
            (_, 1) => format!("is {severity}"),
            _ => format!("are {severity}"),
        };
        Some(format!("{subject} {verb}"))
    };
    let counts = |counts: fn(&WorkloadOutcome) -> bool| {
        Severity::FAILING
            .into_iter()
            .fold(Vec::new(), |mut clauses, severity| {
                clauses.extend(count(severity, counts, clauses.is_empty()));
                clauses
            })
    };
    harms.extend(counts(|workload| workload.fails));
    let capped = forecast
        .workloads
        .iter()
        .filter(|workload| workload.can_add.is_some() && workload.cause.is_some())
        .count();
    let are_all_down = forecast
        .workloads
        .iter()
        .all(|workload| !workload.fails || (workload.severity == Severity::Down && !workload.batch));
    let lesser = counts(|workload| workload.decides || workload.accepted);
    let finishes = if forecast.drained.is_some() {
        format!("{task} finishes, and ")
    } else {
        String::new()
    };
    let ending = match (forecast.verdict, fate(forecast)) {
        (Answer::Fail, _) => match worst_of(&[forecast]) {
            Some(worst) if forecast.always_drained != Some(false) && are_all_down => worst,
            Some(worst) if forecast.always_drained != Some(false) => {
                format!("{worst}. In all, {}", text::and(harms))
            }
            _ => text::and(harms),
        },
        (Answer::Unknown, _) => "the outcome is unknown: nothing fails as far as that was judged".into(),
        _ if capped > 0 => format!(
            "no pod stops, but {} cannot scale up to make up for it",
            text::count(capped, "workload")
        ),
        (_, Fate::Tolerated) => format!(
            "{finishes}only risks that were accepted remain: {}",
            text::and(lesser)
        ),
        (_, Fate::Weaker) => format!("{finishes}nothing stops serving, but {}", text::and(lesser)),
        _ => format!("{finishes}every workload ends up whole"),
    };
    Span::new(
        tone(forecast.verdict),
        format!("If {}, {ending}.", forecast.title),
    )
}
