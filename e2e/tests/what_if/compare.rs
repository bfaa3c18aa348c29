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

#[derive(Deserialize)]
struct Prediction {
    drained: Option<bool>,
    workloads: Vec<Answer>,
}

#[derive(Deserialize)]
struct Answer {
    workload: String,
    after: u64,
    certain: bool,
}

#[derive(Default)]
pub struct Tally {
    outcomes: usize,
    drains: usize,
    exact_drains: usize,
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
            self.compare_drain(&label, dump.path(), outcome, &prediction)
                .await?;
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

    async fn compare_drain(
        &mut self,
        label: &str,
        dump: &Path,
        outcome: &Outcome,
        prediction: &Prediction,
    ) -> Result<()> {
        let Some(real) = outcome.drained else {
            return Ok(());
        };
        let predicted = prediction
            .drained
            .with_context(|| format!("{label}: `drained` is null"))?;
        self.drains += 1;
        if predicted == real {
            self.exact_drains += 1;
            return Ok(());
        }
        // `drained` has no field for chance. An uncertain workload owns up to it, and so does the headline.
        let text = what_if(dump, outcome, &[]).await?.stdout;
        let certain = prediction.workloads.iter().all(|answer| answer.certain)
            && !text.contains("the drain may not finish");
        self.differ(
            certain,
            format!("{label}: drained is really {real}, predicted {predicted}"),
        );
        Ok(())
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
        writeln!(f, "  certain and wrong: {}", self.wrong.len())?;
        writeln!(
            f,
            "  drains judged rightly: {} of {}",
            self.exact_drains, self.drains
        )?;
        for difference in &self.missed {
            writeln!(f, "uncertain: {difference}")?;
        }
        Ok(())
    }
}

async fn predict(dump: &Path, outcome: &Outcome) -> Result<Prediction> {
    let mut report = what_if(dump, outcome, &["-o", "json"]).await?.json()?;
    let [prediction]: [Prediction; 1] =
        serde_json::from_value(report["scenarios"].take()).context("expected one scenario")?;
    Ok(prediction)
}

async fn what_if(dump: &Path, outcome: &Outcome, format: &[&str]) -> Result<Output> {
    let mut command = Zonewise::offline().command(&["what-if", "--accept=one-namespace", "-f"])?;
    command.arg(dump).args(&outcome.flags).args(format);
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
