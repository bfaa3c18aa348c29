//! Waiting until nothing moves.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::contents::collection_of;
use super::{Cluster, is_outdated, kubelets, name_of, pod, start_scheduler, zone};
use crate::{eventually, eventually_within};

/// Longer than the second for which the scheduler sleeps before it binds a pod with a new volume.
const QUIET: Duration = Duration::from_millis(1200);
/// A Job may wait 40 s, more than once.
const PATIENCE: Duration = Duration::from_secs(180);
/// Enough for the controllers to react, as a rule.
const PAUSE: Duration = Duration::from_millis(250);

const WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

impl Cluster {
    /// Waits until the controllers have nothing left to do, and the scheduler refuses every pending pod.
    pub async fn settle(&mut self) -> Result<()> {
        self.shared.note_change();
        let mut pods = self.wait_for_rest(QUIET).await?;
        let has_webhook = !self.api.list(WEBHOOKS).await?.is_empty();
        loop {
            let has_pending = pods.iter().any(|pod| pod::node(pod).is_none());
            if has_pending {
                self.retry_pending(&pods).await?;
            } else if !has_webhook {
                break;
            }
            if has_webhook {
                self.end_backoffs().await?;
            }
            let retried = self.wait_for_rest(PAUSE).await?;
            if placements(&retried) == placements(&pods) {
                break;
            }
            pods = self.wait_for_rest(QUIET).await?;
        }
        Ok(())
    }

    /// Lets the cluster react to a change, with no promise that it has finished.
    pub(super) async fn pause(&self) -> Result<()> {
        self.shared.note_change();
        eventually("a pause in the changes", async || {
            Ok(self.shared.quiet_for() >= PAUSE)
        })
        .await
    }

    /// A controller that a webhook has refused waits ever longer, unless its object changes.
    async fn end_backoffs(&self) -> Result<()> {
        let touch = json!({"metadata": {"labels": {"touched": fastrand::u32(..).to_string()}}});
        for kind in ["ReplicaSet", "StatefulSet", "DaemonSet", "Job"] {
            for workload in self.api.list(&collection_of(kind)).await? {
                let path = collection_of(kind).replace("/v1/", "/v1/namespaces/default/");
                self.api
                    .patch(&format!("{path}/{}", name_of(&workload)), &touch)
                    .await?;
            }
        }
        self.shared.note_change();
        Ok(())
    }

    /// The scheduler may hold a pending pod back for five minutes, but a new one tries them all.
    async fn retry_pending(&mut self, pods: &[Value]) -> Result<()> {
        self.scheduler.kill().await?;
        // The refusal's return then shows that the pod was tried again.
        let untried = json!({"status": {"conditions": null}});
        for pod in pods.iter().filter(|pod| pod::node(pod).is_none()) {
            match self
                .api
                .patch(&format!("{}/status", pod::path(pod)), &untried)
                .await
            {
                Err(error) if !is_outdated(&error) => return Err(error),
                _ => {}
            }
        }
        self.scheduler = start_scheduler(&self.plane).await?;
        self.shared.note_change();
        Ok(())
    }

    /// Returns the pods. Silence alone proves little on a loaded machine, so statuses must agree too.
    async fn wait_for_rest(&self, quiet: Duration) -> Result<Vec<Value>> {
        let mut pods = Vec::new();
        eventually_within(PATIENCE, "the cluster to come to rest", async || {
            ensure!(self.shared.quiet_for() >= quiet, "pods or claims keep changing");
            pods = self.api.list(pod::ALL).await?;
            for pod in &pods {
                ensure!(
                    self.is_at_rest(pod),
                    "pod {} is on its way: {}",
                    name_of(pod),
                    pod["status"]
                );
            }
            self.check_controllers(&pods).await?;
            self.check_jobs(&pods).await?;
            Ok(self.shared.quiet_for() >= quiet)
        })
        .await?;
        Ok(pods)
    }

    fn is_at_rest(&self, pod: &Value) -> bool {
        match pod::node(pod) {
            None => pod::is_refused(pod) && !pod::is_terminating(pod),
            Some(node) if self.shared.is_dead(node) => !zone::awaits_eviction(pod),
            Some(_) => kubelets::is_done_with(pod),
        }
    }

    /// A Job replaces a pod 10 s after its first failure, and twice as late after each further one.
    async fn check_jobs(&self, pods: &[Value]) -> Result<()> {
        for job in self.api.list(&collection_of("Job")).await? {
            let (spec, status) = (&job["spec"], &job["status"]);
            let is_awaited =
                |pod: &&Value| !pod::is_terminating(pod) || spec["podReplacementPolicy"] == "Failed";
            let own = pods
                .iter()
                .filter(|pod| pod::belongs_to(pod, &job))
                .filter(is_awaited)
                .count() as u64;
            let wanted = spec["parallelism"]
                .as_u64()
                .into_iter()
                .chain(spec["completions"].as_u64())
                .min()
                .unwrap_or(1);
            let is_over = spec["suspend"] == true || pod::has_condition(&job, "FailureTarget", "True");
            let backoff =
                Duration::from_secs(10 << status["failed"].as_u64().unwrap_or(0).saturating_sub(1).min(2))
                    + 2 * QUIET;
            ensure!(
                is_over || own >= wanted || self.shared.quiet_for() > backoff,
                "the Job {} may yet make a pod",
                name_of(&job)
            );
        }
        Ok(())
    }

    /// Fails unless each controller has seen its latest spec, and its pods as they are.
    async fn check_controllers(&self, pods: &[Value]) -> Result<()> {
        for kind in ["deployments", "replicasets", "statefulsets", "daemonsets"] {
            for workload in self.api.list(&format!("/apis/apps/v1/{kind}")).await? {
                let name = name_of(&workload);
                let status = &workload["status"];
                let is_seen = status["observedGeneration"] == workload["metadata"]["generation"];
                ensure!(is_seen, "the controller has not seen {kind}/{name}");

                let own = pods
                    .iter()
                    .filter(|pod| pod::belongs_to(pod, &workload) && !pod::is_terminating(pod));
                if kind == "replicasets" && !pod::has_condition(&workload, "ReplicaFailure", "True") {
                    ensure!(
                        workload["spec"]["replicas"] == own.clone().count(),
                        "{kind}/{name} is scaling"
                    );
                }
                if kind != "daemonsets" {
                    let reported = status["readyReplicas"].as_u64().unwrap_or(0);
                    let ready = own.filter(|pod| pod::is_ready(pod)).count();
                    ensure!(
                        reported == ready as u64,
                        "{kind}/{name} reports {reported} of {ready} ready pods"
                    );
                    ensure!(
                        status["availableReplicas"].as_u64().unwrap_or(0) == reported,
                        "{kind}/{name} waits for minReadySeconds"
                    );
                }
            }
        }
        Ok(())
    }
}

fn placements(pods: &[Value]) -> Vec<(&Value, Option<&str>)> {
    pods.iter()
        .map(|pod| (&pod["metadata"]["uid"], pod::node(pod)))
        .collect()
}
