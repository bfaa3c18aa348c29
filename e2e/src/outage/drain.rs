//! A drain through the Eviction API, which enforces the disruption budgets.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Cluster, is_outdated, name_of, pod, status_code};
use crate::{Api, eventually};
use zonewise_builders::keys::HOSTNAME;
use zonewise_builders::with;

/// The Eviction API's answers where a budget allows no disruption, and where two cover the pod.
const REFUSALS: [u16; 2] = [429, 500];

impl Cluster {
    /// Cordons the nodes and evicts their pods, except those of DaemonSets. Returns whether they are empty in the end.
    pub async fn drain(&mut self, nodes: &[String]) -> Result<bool> {
        self.cordon(nodes).await?;
        self.empty(nodes).await
    }

    /// Cordons `nodes`. Then, for each in turn, one like it joins, and it is drained and deleted. Returns whether all were.
    pub async fn replace(&mut self, nodes: &[Value]) -> Result<bool> {
        let names = Vec::from_iter(nodes.iter().map(|node| name_of(node).to_owned()));
        self.cordon(&names).await?;
        for (node, name) in nodes.iter().zip(names) {
            let twin = format!("{name}-new");
            self.join(&[with(
                node.clone(),
                json!({"metadata": {"name": twin, "labels": {HOSTNAME: twin}}}),
            )])
            .await?;
            let is_open = async || {
                Ok(self.api.get(&format!("/api/v1/nodes/{twin}")).await?["spec"]["taints"].is_null())
            };
            eventually("the new node to lose its taint", is_open).await?;
            self.pause().await?;
            if !self.empty(std::slice::from_ref(&name)).await? {
                return Ok(false);
            }
            self.shared.kill(&name);
            self.remove_dead_nodes().await?;
        }
        self.settle().await?;
        Ok(true)
    }

    async fn cordon(&self, nodes: &[String]) -> Result<()> {
        for node in nodes {
            self.api
                .patch(
                    &format!("/api/v1/nodes/{node}"),
                    &json!({"spec": {"unschedulable": true}}),
                )
                .await?;
        }
        // The scheduler must hear of the cordon before it sees a replacement.
        self.pause().await
    }

    /// The pods on `nodes`, except those of DaemonSets.
    pub async fn pods_to_evict(&self, nodes: &[String]) -> Result<Vec<Value>> {
        let mut pods = self.api.list(pod::ALL).await?;
        pods.retain(|pod| {
            nodes.iter().any(|node| pod::node(pod) == Some(node)) && !pod::is_owned_by(pod, "DaemonSet")
        });
        Ok(pods)
    }

    async fn empty(&mut self, nodes: &[String]) -> Result<bool> {
        let mut left = self.pods_to_evict(nodes).await?;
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
                return Ok(self.pods_to_evict(nodes).await?.is_empty());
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
                Err(error) if status_code(&error).is_some_and(|code| REFUSALS.contains(&code)) => {
                    kept.push(pod)
                }
                Err(error) if !is_outdated(&error) => return Err(error),
                _ => {}
            }
        }
        Ok(kept)
    }
}
