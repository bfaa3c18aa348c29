//! Asks `explain` about the pod or workload called `it`.

use serde_json::Value;
use zonewise_builders::*;
use zonewise_diagnosis::{Cause, Cure, Detail, Explainer, Subject, Verdict};
use zonewise_model::state::ControllerState;
use zonewise_model::{Cluster, Coverage, Kind, Zone};

pub fn known() -> ControllerState {
    let zones = ZONES.iter().map(|(name, id)| Zone::new(*name, *id)).collect();
    ControllerState { zones, style: None }
}

pub fn cluster(objects: impl IntoIterator<Item = Value>) -> Cluster {
    serde_json::from_value(Value::from_iter(objects)).unwrap()
}

/// One node in each zone, and `others`, as a dump that may lack anything else.
pub fn dump(others: impl IntoIterator<Item = Value>) -> Cluster {
    cluster(
        [node("a", A), node("b", B), node("c", C)]
            .into_iter()
            .chain(others),
    )
}

/// The same, where what is not listed does not exist.
pub fn live(others: impl IntoIterator<Item = Value>) -> Cluster {
    let mut cluster = dump(others);
    for kind in Kind::ALL {
        cluster.cover(*kind, Coverage::All);
    }
    cluster
}

pub fn verdict(cluster: &Cluster) -> Verdict {
    let workload = |kind| Some(Subject::Workload(kind, cluster.workload(kind, "default", "it")?));
    let subject = Kind::WORKLOADS.into_iter().find_map(workload);
    let subject = subject.unwrap_or_else(|| Subject::Pod(cluster.pod("default", "it").unwrap()));
    let mut explainer = Explainer::new(cluster, &known());
    let verdict = explainer.explain(subject, Detail::EveryReason);
    assert_eq!(explainer.answer(subject), verdict.verdict);
    assert_eq!(
        explainer.explain(subject, Detail::EveryReason),
        verdict,
        "the first try left a trace"
    );
    verdict
}

pub fn explain(others: impl IntoIterator<Item = Value>) -> Verdict {
    verdict(&dump(others))
}

pub fn fits(verdict: &Verdict) -> Vec<&str> {
    verdict.fits.iter().map(|name| name.as_str()).collect()
}

/// Empty where nothing stops it.
pub fn rules(verdict: &Verdict) -> Vec<&'static str> {
    verdict.cause.as_ref().map(Cause::rules).unwrap_or_default()
}

pub fn not_judged(verdict: &Verdict) -> Vec<&str> {
    verdict.gaps.iter().map(|gap| gap.message.as_str()).collect()
}

#[track_caller]
pub fn assert_cause(verdict: &Verdict, words: &str) {
    let message = verdict.cause.as_ref().expect("nothing stops it").message();
    assert!(message.contains(words), "{words:?} is not in {message:?}");
}

#[track_caller]
pub fn assert_advises(verdict: &Verdict, words: &str) {
    assert!(
        verdict.advice.iter().any(|line| line.contains(words)),
        "{words:?} is not in {:#?}",
        verdict.advice
    );
}

/// The cure whose message starts with `words`.
#[track_caller]
pub fn cure(verdict: &Verdict, words: &str) -> Cure {
    match verdict.cures.iter().find(|cure| cure.message.starts_with(words)) {
        Some(cure) => cure.clone(),
        None => panic!("{words:?} is not in {:#?}", verdict.advice),
    }
}

#[track_caller]
pub fn assert_warns(cure: &Cure, words: &str) {
    let warning = cure.warning.as_deref().unwrap_or_default();
    assert!(warning.contains(words), "{words:?} is not in {cure}");
}

#[track_caller]
pub fn assert_last_resort(cure: &Cure, why: &str) {
    assert_warns(cure, "A last resort");
    assert_warns(cure, why);
    assert_eq!(cure.command, None);
}
