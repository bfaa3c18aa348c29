//! A drain through the Eviction API, which enforces the disruption budgets.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Cluster, is_outdated, items, pod, status_code};
use crate::Api;

/// The Eviction API's answer where a budget allows no disruption.
const TOO_MANY_REQUESTS: u16 = 429;

impl Cluster {
    /// Cordons the nodes and evicts their pods, except those of DaemonSets. Returns whether all went.
    pub async fn drain(&mut self, nodes: &[String]) -> Result<bool> {
        for node in nodes {
            self.api
                .patch(
                    &format!("/api/v1/nodes/{node}"),
                    &json!({"spec": {"unschedulable": true}}),
                )
                .await?;
        }
        // The scheduler must hear of the cordon before it sees a replacement.
        self.pause().await?;

        let mut left = self.api.list(pod::ALL).await?;
        left.retain(|pod| nodes.iter().any(|node| pod::node(pod) == Some(node)) && !is_daemon(pod));
        let mut is_settled = false;
        loop {
            let tried = left.len();
            // A pod may have been preempted, and its name given to a new pod elsewhere.
            let present = self.api.list(pod::ALL).await?;
            left.retain(|pod| {
                present
                    .iter()
                    .any(|other| other["metadata"]["uid"] == pod["metadata"]["uid"])
            });
            left = self.evict_all(left).await?;
            if left.len() < tried {
                self.pause().await?;
                is_settled = false;
            } else if is_settled {
                return Ok(left.is_empty());
            } else {
                // A budget may yet open, once the replacements have started.
                self.settle().await?;
                is_settled = true;
            }
        }
    }

    /// Returns the pods that a budget kept.
    async fn evict_all(&self, pods: Vec<Value>) -> Result<Vec<Value>> {
        let api = Api::connect_without_retries(self.plane.kubeconfig()).await?;
        let mut kept = Vec::new();
        for pod in pods {
            let metadata = &pod["metadata"];
            let eviction = json!({
                "apiVersion": "policy/v1", "kind": "Eviction",
                "metadata": {"name": metadata["name"], "namespace": metadata["namespace"]},
                "deleteOptions": {"preconditions": {"uid": metadata["uid"]}},
            });
            match api
                .post(&format!("{}/eviction", pod::path(&pod)), &eviction)
                .await
            {
                Err(error) if status_code(&error) == Some(TOO_MANY_REQUESTS) => kept.push(pod),
                Err(error) if !is_outdated(&error) => return Err(error),
                _ => {}
            }
        }
        Ok(kept)
    }
}

fn is_daemon(pod: &Value) -> bool {
    items(&pod["metadata"]["ownerReferences"]).any(|owner| owner["kind"] == "DaemonSet")
}
