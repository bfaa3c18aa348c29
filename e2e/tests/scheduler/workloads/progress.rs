//! How far a workload has really got.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde_json::Value;
use zonewise_e2e::Api;

use crate::generate::Case;
use crate::live::is_running;
use crate::objects::{name, namespace, node_of, text, why_unschedulable};
use crate::oracle::Verdict;

/// The rules of `explain` that are about admission, and the API server's words for each.
pub const REFUSALS: [(&str, &[&str]); 4] = [
    ("quota", &["exceeded quota", "failed quota"]),
    (
        "limit-range",
        &["usage per", "ratio per", "must be less than or equal to"],
    ),
    ("runtime-class", &["RuntimeClass", "runtimeClass"]),
    ("priority-class", &["no PriorityClass"]),
];

pub struct Progress<'a> {
    pub case: &'a Case,
    pub wanted: u64,
    /// What the controller recorded of the pods and claims that it could not create.
    pub failures: Vec<String>,
    /// Those of the present template.
    pods: Vec<Value>,
    /// A DaemonSet wants no pod both before its controller has looked, and where no node suits it.
    nodes_are_counted: bool,
}

impl<'a> Progress<'a> {
    pub async fn read_all(api: &Api, cases: &'a [Case]) -> Result<Vec<Self>> {
        let pods = api.list("/api/v1/pods").await?;
        let daemon_sets = api.list("/apis/apps/v1/daemonsets").await?;
        let events = api.events("FailedCreate").await?;
        let read = |case: &'a Case| {
            let spec = &case.workload["spec"];
            let is_its = |object: &&Value| namespace(object) == namespace(&case.workload);
            let is_current = |pod: &&Value| image(&pod["spec"]) == image(&spec["template"]["spec"]);
            let daemon_set = daemon_sets.iter().find(is_its);
            let wanted = match daemon_set {
                Some(set) => set["status"]["desiredNumberScheduled"]
                    .as_u64()
                    .unwrap_or_default(),
                None => spec["replicas"].as_u64().unwrap_or(1),
            };
            let failures = events
                .iter()
                .filter(is_its)
                .map(|event| text(&event["note"]).to_owned())
                .collect();
            Self {
                case,
                wanted,
                failures,
                pods: pods.iter().filter(is_its).filter(is_current).cloned().collect(),
                nodes_are_counted: daemon_set.is_some_and(|set| set["status"]["observedGeneration"].is_u64()),
            }
        };
        Ok(cases.iter().map(read).collect())
    }

    pub fn running(&self) -> u64 {
        self.pods.iter().filter(|pod| is_running(pod)).count() as u64
    }

    pub fn has_unschedulable_pod(&self) -> bool {
        self.pods.iter().any(|pod| why_unschedulable(pod).is_some())
    }

    pub fn refusal(&self) -> Option<&'static str> {
        let was_said = |words: &&str| self.failures.iter().any(|failure| failure.contains(words));
        REFUSALS
            .iter()
            .find(|(_, words)| words.iter().any(was_said))
            .map(|(rule, _)| *rule)
    }

    /// A DaemonSet's pods each stand for one node, so all of them are needed.
    pub fn has_begun(&self) -> bool {
        let has_pods = if self.case.workload["kind"] == "DaemonSet" {
            self.nodes_are_counted && self.pods.len() as u64 >= self.wanted
        } else {
            !self.pods.is_empty()
        };
        has_pods || self.refusal().is_some()
    }

    /// Where its new pods could go. `None` if it has none, or has by now stopped an old pod to make room.
    pub fn feasible_nodes<'v>(&self, verdicts: &'v BTreeMap<String, Verdict>) -> Option<BTreeSet<&'v str>> {
        let stops_old_pods = self.case.workload["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 1;
        let nodes = self
            .waiting()
            .flat_map(|pod| &verdicts[&pod].fits)
            .map(String::as_str);
        (!self.pods.is_empty() && !stops_old_pods).then(|| nodes.collect())
    }

    pub fn check_is_final(&self, verdicts: &BTreeMap<String, Verdict>) -> Result<()> {
        for pod in self.waiting() {
            ensure!(
                verdicts[&pod].fits.is_empty(),
                "{pod} could still go to {:?}",
                verdicts[&pod].fits
            );
        }
        Ok(())
    }

    fn waiting(&self) -> impl Iterator<Item = String> {
        let waiting = self.pods.iter().filter(|pod| node_of(pod).is_none());
        waiting.map(|pod| format!("{}/{}", namespace(pod), name(pod)))
    }
}

fn image(spec: &Value) -> &Value {
    &spec["containers"][0]["image"]
}
