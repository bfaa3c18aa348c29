//! The failure of a zone, and the deletion of its Nodes.

use anyhow::{Result, ensure};
use http::Request;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};

use super::{Cluster, items, kubelets, name_of, pod};
use crate::{ZONE, eventually};

/// The taint of a node that has stopped answering.
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

impl Cluster {
    /// Stops the kubelets in the zone of this name, and waits until nothing moves.
    ///
    /// The harness writes the conditions that the node controller would after its grace period. The
    /// taints and the evictions are the real controllers' work.
    pub async fn fail_zone(&mut self, zone: &str) -> Result<()> {
        let in_zone = format!("/api/v1/nodes?labelSelector={ZONE}%3D{zone}");
        let nodes = self.api.list(&in_zone).await?;
        ensure!(!nodes.is_empty(), "{zone} has no nodes");

        let silent = json!({"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"});
        for node in nodes.iter().map(name_of) {
            self.shared.kill(node);
            let status = json!({"status": {"conditions": [silent]}});
            self.api
                .patch(&format!("/api/v1/nodes/{node}/status"), &status)
                .await?;
        }
        let all_tainted = async || Ok(self.api.list(&in_zone).await?.iter().all(is_tainted));
        eventually("the zone's nodes to be tainted", all_tainted).await?;

        for pod in self.pods_on_dead_nodes().await? {
            self.set_condition(&pod, "Ready", "False").await?;
        }
        self.settle().await
    }

    /// Deletes the Nodes of the zones that have failed, and waits until nothing moves.
    pub async fn delete_dead_nodes(&mut self) -> Result<()> {
        self.remove_dead_nodes().await?;
        self.settle().await
    }

    pub(super) async fn remove_dead_nodes(&self) -> Result<()> {
        for node in self
            .api
            .all_labels()
            .await?
            .keys()
            .filter(|node| self.shared.is_dead(node))
        {
            self.api.delete(&format!("/api/v1/nodes/{node}")).await?;
            self.api
                .delete(&format!("/apis/storage.k8s.io/v1/csinodes/{node}"))
                .await?;
        }
        // The pod garbage collector does this after about a minute, which no flag shortens.
        self.pause().await?;
        for pod in self.pods_on_dead_nodes().await? {
            self.set_condition(&pod, "DisruptionTarget", "True").await?;
            kubelets::stop(&self.api, &pod).await?;
        }
        Ok(())
    }

    /// Sets one condition and keeps the rest, which a Job's failure policy reads.
    async fn set_condition(&self, pod: &Value, kind: &str, status: &str) -> Result<()> {
        let request = Request::patch(format!("{}/status", pod::path(pod)))
            .header(CONTENT_TYPE, "application/strategic-merge-patch+json");
        let patch = json!({"status": {"conditions": [{"type": kind, "status": status}]}});
        self.api.send(request, Some(&patch)).await.map(drop)
    }

    async fn pods_on_dead_nodes(&self) -> Result<Vec<Value>> {
        let mut pods = self.api.list(pod::ALL).await?;
        pods.retain(|pod| pod::node(pod).is_some_and(|node| self.shared.is_dead(node)));
        Ok(pods)
    }
}

/// Whether a pod on an unreachable node has an eviction still to come.
pub(super) fn awaits_eviction(pod: &Value) -> bool {
    let runs_out =
        |toleration: &Value| toleration["key"] == UNREACHABLE && toleration["tolerationSeconds"].is_number();
    !pod::is_terminating(pod) && items(&pod["spec"]["tolerations"]).any(runs_out)
}

fn is_tainted(node: &Value) -> bool {
    items(&node["spec"]["taints"]).any(|taint| taint["key"] == UNREACHABLE && taint["effect"] == "NoSchedule")
}
