//! Asks `what-if` about played cases, and keeps the score.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use tempfile::NamedTempFile;
use zonewise_e2e::{Output, Zonewise, run_with_input};

use crate::case::{Case, Outcome};
use zonewise_e2e::outage::Counts;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Prediction {
    verdict: String,
    drained: Option<bool>,
    always_drained: Option<bool>,
    pub workloads: Vec<Answer>,
    pub blocked_by: Vec<Value>,
}

#[derive(Deserialize)]
pub struct Answer {
    pub workload: String,
    wanted: u64,
    pub after: u64,
    pub certain: bool,
    severity: String,
    decides: bool,
    changed: bool,
    pub cures: Vec<Value>,
}

#[derive(Default)]
pub struct Tally {
    outcomes: usize,
    drains: usize,
    exact_drains: usize,
    /// The drains that really finished, and those of them that were foretold to.
    pub finished: usize,
    pub foretold_to_finish: usize,
    pub harmless: usize,
    pub harmless_passed: usize,
    /// Workloads that a report lists, or that really changed.
    pub touched: usize,
    pub exact: usize,
    pub certain: usize,
    /// Differences where the report owned up to chance.
    missed: Vec<String>,
    /// Differences where it did not.
    pub wrong: Vec<String>,
}

impl Tally {
    pub async fn compare(&mut self, case: &Case) -> Result<()> {
        let dump = NamedTempFile::with_suffix(".json")?;
        std::fs::write(&dump, case.cluster.to_string())?;
        let wrong_so_far = self.wrong.len();
        for outcome in &case.outcomes {
            let label = format!("seed {} {}", case.seed, outcome.flags.join(" "));
            let prediction = predict(dump.path(), outcome)
                .await
                .with_context(|| label.clone())?;
            self.outcomes += 1;
            self.compare_workloads(&label, case, outcome, &prediction);
            self.compare_drain(&label, outcome, &prediction);
            self.compare_verdict(&label, case, outcome, &prediction);
        }
        if self.wrong.len() > wrong_so_far {
            // Playing the seed again would place its pods otherwise.
            println!(
                "seed {} is kept for replay in {}",
                case.seed,
                keep(case)?.display()
            );
        }
        Ok(())
    }

    pub fn percent(&self, count: usize) -> f64 {
        100.0 * count as f64 / self.touched as f64
    }

    fn compare_workloads(&mut self, label: &str, case: &Case, outcome: &Outcome, prediction: &Prediction) {
        let listed = prediction.workloads.iter().map(|answer| &answer.workload);
        for workload in outcome.after.keys().chain(listed).collect::<BTreeSet<_>>() {
            let before = case.before.get(workload).copied().unwrap_or(0);
            let Some(&real) = outcome.after.get(workload) else {
                self.wrong
                    .push(format!("{label}: {workload} is listed, but does not exist"));
                continue;
            };
            let (predicted, certain, how) = match prediction
                .workloads
                .iter()
                .find(|answer| answer.workload == *workload)
            {
                Some(answer) => (answer.after, answer.certain, "predicted"),
                None if real == before => continue,
                // To leave a workload out is to promise that it stays as it is.
                None => (before, true, "not listed, so"),
            };
            self.touched += 1;
            self.certain += usize::from(certain);
            if predicted == real {
                self.exact += 1;
            } else {
                self.differ(
                    certain,
                    format!("{label}: {workload} had {before}, really {real}, {how} {predicted}"),
                );
            }
        }
    }

    fn compare_drain(&mut self, label: &str, outcome: &Outcome, prediction: &Prediction) {
        let Some(real) = outcome.drained else { return };
        self.drains += 1;
        self.finished += usize::from(real);
        self.foretold_to_finish += usize::from(real && prediction.drained == Some(true));
        if prediction.drained == Some(real) {
            self.exact_drains += 1;
        } else {
            self.differ(
                prediction.always_drained == Some(true),
                format!("{label}: drained is really {real}"),
            );
        }
    }

    fn compare_verdict(&mut self, label: &str, case: &Case, outcome: &Outcome, prediction: &Prediction) {
        let answer = |name: &str| prediction.workloads.iter().find(|answer| answer.workload == name);
        let is_short = |name: &&String| {
            let had = |counts: &Counts| counts.get(*name).copied().unwrap_or(0);
            let was_down =
                case.before.get(*name) == Some(&0) && answer(name).is_none_or(|answer| !answer.changed);
            let lacks_pods = outcome.after[*name]
                < had(&case.before).min(answer(name).map_or(u64::MAX, |answer| answer.wanted));
            (lacks_pods && !name.starts_with("DaemonSet/"))
                || (outcome.waiting[*name] > had(&case.waiting) && !was_down)
        };
        let short = Vec::from_iter(outcome.after.keys().filter(is_short));
        let is_reduced = |name: &&String| {
            outcome.after[*name] > 0
                && answer(name)
                    .is_some_and(|answer| ["reduced", "daemon"].contains(&answer.severity.as_str()))
        };
        // With a change, harm that the others would come to anyway is reported, and fails nothing.
        let is_not_the_changes_fault =
            |name: &&String| answer(name).is_some_and(|answer| !answer.decides && answer.severity != "fine");
        let is_interrupted =
            outcome.drained.is_none() && !outcome.exposed.iter().all(|name| is_not_the_changes_fault(&name));
        let (passes, is_blocked) = (prediction.verdict == "pass", outcome.drained == Some(false));
        if passes
            && (is_blocked
                || is_interrupted
                || !short
                    .iter()
                    .all(|name| is_reduced(name) || is_not_the_changes_fault(name)))
        {
            self.wrong.push(format!(
                "{label}: exit 0 is false: {short:?} end short, and {:?} stop",
                outcome.exposed
            ));
        } else if short.is_empty() && outcome.exposed.is_empty() && !is_blocked {
            self.harmless += 1;
            self.harmless_passed += usize::from(passes);
            self.missed
                .extend((!passes).then(|| format!("{label}: it is harmless, and does not pass")));
        }
    }

    fn differ(&mut self, certain: bool, difference: String) {
        let list = if certain {
            &mut self.wrong
        } else {
            &mut self.missed
        };
        list.push(difference);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "{} outcomes, {} touched workloads",
            self.outcomes, self.touched
        )?;
        writeln!(f, "  exact: {} ({:.1}%)", self.exact, self.percent(self.exact))?;
        writeln!(
            f,
            "  certain: {} ({:.1}%)",
            self.certain,
            self.percent(self.certain)
        )?;
        writeln!(f, "  certain and wrong, or falsely clear: {}", self.wrong.len())?;
        writeln!(
            f,
            "  harmless, and passed: {} of {}",
            self.harmless_passed, self.harmless
        )?;
        writeln!(
            f,
            "  drains judged rightly: {} of {}",
            self.exact_drains, self.drains
        )?;
        writeln!(
            f,
            "  finished, and foretold to: {} of {}",
            self.foretold_to_finish, self.finished
        )?;
        for difference in &self.missed {
            writeln!(f, "uncertain: {difference}")?;
        }
        Ok(())
    }
}

pub async fn predict(dump: &Path, outcome: &Outcome) -> Result<Prediction> {
    let mut report = what_if(dump, outcome).await?.json()?;
    let [prediction]: [Prediction; 1] =
        serde_json::from_value(report["scenarios"].take()).context("expected one scenario")?;
    Ok(prediction)
}

async fn what_if(dump: &Path, outcome: &Outcome) -> Result<Output> {
    let mut command =
        Zonewise::offline().command(&["what-if", "--output=json", "--accept=one-namespace", "-f"])?;
    command.arg(dump).args(&outcome.flags);
    let manifests = outcome
        .manifests
        .as_ref()
        .map(Value::to_string)
        .unwrap_or_default();
    let output = run_with_input(&mut command, &manifests).await?;
    ensure!(
        matches!(output.code, Some(0 | 1)),
        "what-if failed: {}",
        output.stderr
    );
    Ok(output)
}

fn keep(case: &Case) -> Result<PathBuf> {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("what-if-seed-{}.jsonl", case.seed));
    std::fs::write(&path, serde_json::to_string(case)? + "\n")?;
    Ok(path)
}
