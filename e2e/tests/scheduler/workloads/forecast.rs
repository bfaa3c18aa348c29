//! What `explain` said of a workload before its controller acted.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::progress::{Progress, REFUSALS};
use crate::generate::Case;
use crate::objects::{items, name, namespace, text};
use crate::stage::Stage;

pub struct Forecast {
    label: String,
    entry: Value,
    code: Option<i32>,
}

impl Forecast {
    pub async fn ask(stage: &Stage, case: &Case) -> Result<Self> {
        let workload = &case.workload;
        let target = format!("{}/{}", text(&workload["kind"]).to_lowercase(), name(workload));
        let args = ["explain", "-n", namespace(workload), &target, "-o", "json"];
        let output = stage.zonewise.output(&args).await?;
        Ok(Self {
            label: format!("{} {:?}\n  {workload}", namespace(workload), case.features),
            entry: output.json()?["pods"][0].take(),
            code: output.code,
        })
    }

    /// The rule of admission that is given as the cause.
    fn refusal(&self) -> Option<&str> {
        let mut rules = items(&self.entry["cause"]["rules"]).map(text);
        rules.find(|rule| REFUSALS.iter().any(|(known, _)| known == rule))
    }

    pub fn check_nodes(&self, feasible: &BTreeSet<&str>) -> Result<()> {
        let fits: BTreeSet<&str> = items(&self.entry["fits"]).map(text).collect();
        ensure!(
            fits == *feasible,
            "it fits {fits:?}, but the scheduler accepts {feasible:?}"
        );
        Ok(())
    }

    /// Whether there is nothing more to wait for: the foretold pods run, and what holds the rest shows.
    pub fn is_reached_by(&self, progress: &Progress) -> bool {
        let is_held = match self.refusal() {
            Some(_) => progress.refusal().is_some(),
            None => progress.has_unschedulable_pod(),
        };
        let reachable = self.entry["replicas"]["reachable"].as_u64().unwrap_or_default();
        progress.running() >= reachable && (progress.running() == progress.wanted || is_held)
    }

    pub fn check_outcome(&self, progress: &Progress) -> Result<()> {
        let (running, wanted) = (progress.running(), progress.wanted);
        let replicas = &self.entry["replicas"];
        ensure!(
            replicas["wanted"] == wanted && replicas["reachable"] == running,
            "{running} of {wanted} run"
        );
        // A DaemonSet that suits no node is stuck, though its controller tries no pod and meets no refusal.
        if wanted == 0 {
            ensure!(self.code == Some(1), "the exit code is {:?}", self.code);
            return Ok(());
        }
        ensure!(
            self.code == Some(i32::from(running < wanted)),
            "the exit code is {:?}",
            self.code
        );
        // Pods that find no node use up a quota too, so a refusal may only follow from the cause.
        if self.refusal().is_some() || (running < wanted && !progress.has_unschedulable_pod()) {
            ensure!(
                self.refusal() == progress.refusal(),
                "the controller met {:?}",
                progress.failures
            );
        }
        Ok(())
    }
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}\n  zonewise: {} {}",
            self.label, self.entry["replicas"], self.entry["cause"]
        )
    }
}
