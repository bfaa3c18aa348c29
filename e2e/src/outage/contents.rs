//! Counting, dumping and clearing what is in the cluster.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;
use zonewise_builders::list;
use zonewise_builders::read::text;

use super::{Cluster, items, name_of, pod};
use crate::eventually;

/// Ready pods by workload, named like `Deployment/default/web`.
pub type Counts = BTreeMap<String, u64>;

/// What a scenario makes. Owners come before what they own, so that nothing deleted is made again.
const SCENARIO: [&str; 13] = [
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
    "/apis/batch/v1/namespaces/default/jobs",
    "/apis/apps/v1/namespaces/default/deployments",
    "/apis/apps/v1/namespaces/default/statefulsets",
    "/apis/apps/v1/namespaces/default/daemonsets",
    "/apis/apps/v1/namespaces/default/replicasets",
    "/apis/apps/v1/namespaces/default/controllerrevisions",
    "/apis/policy/v1/namespaces/default/poddisruptionbudgets",
    "/api/v1/namespaces/default/pods",
    "/api/v1/namespaces/default/persistentvolumeclaims",
    "/api/v1/persistentvolumes",
    "/api/v1/nodes",
    "/apis/storage.k8s.io/v1/csinodes",
];

/// What outlasts a scenario.
const FIXTURES: [&str; 3] = [
    "/api/v1/namespaces",
    "/apis/scheduling.k8s.io/v1/priorityclasses",
    "/apis/storage.k8s.io/v1/storageclasses",
];

pub(super) fn collection_of(kind: &str) -> String {
    format!(
        "/apis/{}/v1/{}s",
        if kind == "Job" { "batch" } else { "apps" },
        kind.to_lowercase()
    )
}

impl Cluster {
    /// Each workload's pods that are ready, on a live node, and not terminating.
    pub async fn running(&self) -> Result<Counts> {
        self.running_on(|_| true).await
    }

    pub async fn running_on(&self, counts: impl Fn(&str) -> bool) -> Result<Counts> {
        self.count(|pod| {
            pod::node(pod).is_some_and(|node| counts(node) && !self.shared.is_dead(node))
                && pod::is_ready(pod)
        })
        .await
    }

    /// Each workload's pods that have no node.
    pub async fn waiting(&self) -> Result<Counts> {
        self.count(|pod| pod::node(pod).is_none()).await
    }

    async fn count(&self, counts: impl Fn(&Value) -> bool) -> Result<Counts> {
        let mut pods = self.api.list(pod::ALL).await?;
        pods.retain(|pod| counts(pod) && !pod::is_terminating(pod));

        let mut counts = Counts::new();
        for kind in ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job"] {
            let mut workloads = self.api.list(&collection_of(kind)).await?;
            workloads.retain(|workload| workload["metadata"]["ownerReferences"].is_null());
            for workload in workloads {
                let namespace = text(&workload["metadata"]["namespace"]);
                let running = pods.iter().filter(|pod| pod::belongs_to(pod, &workload)).count();
                counts.insert(
                    format!("{kind}/{namespace}/{}", name_of(&workload)),
                    running as u64,
                );
            }
        }
        Ok(counts)
    }

    /// The default namespace and the cluster's own objects, as `kubectl get -o json` prints them.
    pub async fn dump(&self) -> Result<Value> {
        let mut objects = Vec::new();
        for path in SCENARIO.iter().chain(&FIXTURES) {
            let list = self.api.get(path).await?;
            for mut object in items(&list["items"]).cloned() {
                object["apiVersion"] = list["apiVersion"].clone();
                object["kind"] = text(&list["kind"]).trim_end_matches("List").into();
                if let Some(metadata) = object["metadata"].as_object_mut() {
                    metadata.remove("managedFields");
                }
                objects.push(object);
            }
        }
        Ok(list(objects))
    }

    /// Removes the nodes, the volumes and the default namespace's workloads.
    pub async fn clear(&self) -> Result<()> {
        eventually("the cluster to be empty", async || {
            let mut was_empty = true;
            for path in SCENARIO {
                if !self.api.list(&format!("{path}?limit=1")).await?.is_empty() {
                    was_empty = false;
                    self.api.delete(path).await?;
                }
            }
            Ok(was_empty)
        })
        .await?;
        self.shared.revive_all();
        Ok(())
    }
}
