//! Counting, dumping and clearing what is in the cluster.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;
use zonewise_builders::list;
use zonewise_builders::read::text;

use super::{Cluster, items, name_of, pod};
use crate::eventually;

/// Running pods by workload, named like `Deployment/default/web`.
pub type Counts = BTreeMap<String, u64>;

/// What a scenario makes. Owners come before what they own, so that nothing deleted is made again.
const SCENARIO: [&str; 11] = [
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

impl Cluster {
    /// Each workload's pods that are bound to a live node and not terminating.
    pub async fn running(&self) -> Result<Counts> {
        let mut pods = self.api.list(pod::ALL).await?;
        pods.retain(|pod| {
            pod::node(pod).is_some_and(|node| !self.shared.is_dead(node)) && !pod::is_terminating(pod)
        });

        let mut counts = Counts::new();
        for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
            for workload in self
                .api
                .list(&format!("/apis/apps/v1/{}s", kind.to_lowercase()))
                .await?
            {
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
