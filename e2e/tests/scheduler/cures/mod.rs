//! A stuck pod binds once its cure is carried out.
//!
//! `ZONEWISE_ORACLE_STUCK` sets how many pods get their first cure.

mod baseline;
mod binding;
mod treatment;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::generate::{PendingPod, Scenario};
use crate::objects::{items, text};
use crate::oracle::verdicts;
use crate::stage::Stage;
use baseline::Baseline;
use treatment::Treatment;
use zonewise_e2e::setting;

const DEFAULT_STUCK: u64 = 24;
/// Some changes are seldom the best. A later cure is tried too, while its change has had fewer than one
/// trial for this many pods.
const PODS_PER_TRIAL: usize = 20;

#[tokio::test]
async fn a_stuck_pod_binds_after_its_first_cure() -> Result<()> {
    let wanted = usize::try_from(setting("ZONEWISE_ORACLE_STUCK", DEFAULT_STUCK)?)?;
    let mut stage = Stage::endless().await?;
    let mut tally = Tally::default();
    while tally.first_cures < wanted {
        let scenario = stage.next().await?.context("another cluster")?;
        let before = tally.first_cures;
        cure_each(&stage, &scenario, &mut tally).await?;
        assert!(tally.first_cures > before, "no pod of a whole cluster got a cure");
    }
    println!("{tally}");
    assert!(tally.failures.is_empty(), "{}", tally.failures.join("\n"));
    Ok(())
}

async fn cure_each(stage: &Stage, scenario: &Scenario, tally: &mut Tally) -> Result<()> {
    let verdicts = verdicts(&stage.plane).await?;
    let report = stage.report(&["explain", "-A"]).await?;
    let dump = stage.save("cures").await?;
    let failures_before = tally.failures.len();
    let mut baseline = Baseline::without_pending_pods(&stage.plane.api, scenario).await?;

    for pod in &scenario.pending {
        let entry = pod.entry_in(&report);
        // The scheduler does not ask whether a volume can be made.
        let lacks_driver = items(&entry["cause"]["rules"]).any(|rule| rule == "driver-missing");
        if !verdicts[&pod.id()].fits.is_empty() && !lacks_driver {
            continue;
        }
        // One that is not proven rests on what this cluster lacks, such as EC2.
        let proven = || items(&entry["cures"]).filter(|cure| cure["proven"] == true);
        if proven().next().is_none() {
            tally.without_cure.push(format!(
                "{:?}: {}",
                pod.features,
                text(&entry["cause"]["message"])
            ));
        }
        for (rank, cure) in proven().enumerate() {
            if rank > 0 && !tally.has_a_rare_change(cure) {
                continue;
            }
            tally.count(rank, cure);
            baseline.add(pod).await?;
            if let Err(error) = try_cure(stage, scenario, pod, cure).await {
                tally.failures.push(format!(
                    "{} in {}\n  features: {:?}\n  cure {}: {}\n  {error:#}",
                    pod.id(),
                    dump.display(),
                    pod.features,
                    rank + 1,
                    cure["message"]
                ));
            }
            baseline.restore().await?;
        }
    }
    if tally.failures.len() == failures_before {
        std::fs::remove_file(dump)?;
    }
    Ok(())
}

async fn try_cure(stage: &Stage, scenario: &Scenario, pod: &PendingPod, cure: &Value) -> Result<()> {
    let mut treatment = Treatment::new(&stage.plane, scenario, pod).await?;
    for change in items(&cure["changes"]) {
        treatment
            .apply(change)
            .await
            .with_context(|| format!("applying {change}"))?;
    }
    treatment.finish().await
}

#[derive(Default)]
struct Tally {
    first_cures: usize,
    later_cures: usize,
    /// How many cures had each kind of change.
    changes: BTreeMap<String, usize>,
    without_cure: Vec<String>,
    failures: Vec<String>,
}

impl Tally {
    fn count(&mut self, rank: usize, cure: &Value) {
        *(if rank == 0 {
            &mut self.first_cures
        } else {
            &mut self.later_cures
        }) += 1;
        for kind in kinds_of_change(cure) {
            *self.changes.entry(kind.to_owned()).or_default() += 1;
        }
    }

    fn has_a_rare_change(&self, cure: &Value) -> bool {
        let trials = |kind: &str| self.changes.get(kind).copied().unwrap_or_default();
        kinds_of_change(cure)
            .into_iter()
            .any(|kind| trials(kind) * PODS_PER_TRIAL < self.first_cures)
    }
}

fn kinds_of_change(cure: &Value) -> BTreeSet<&str> {
    items(&cure["changes"])
        .map(|change| text(&change["change"]))
        .collect()
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (kind, count) in &self.changes {
            writeln!(f, "{count:>6}  {kind}")?;
        }
        for pod in &self.without_cure {
            writeln!(f, "no cure: {pod}")?;
        }
        write!(
            f,
            "{} stuck pods, {} with no cure; {} first and {} later cures tried, {} failed",
            self.first_cures + self.without_cure.len(),
            self.without_cure.len(),
            self.first_cures,
            self.later_cures,
            self.failures.len()
        )
    }
}
