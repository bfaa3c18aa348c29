//! Makes pods happen: the real scheduler and controllers, and a stand-in for the kubelets.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use zonewise_builders::read::text;
use zonewise_e2e::{Api, Process, ZONE, eventually};

use crate::cluster::{Cluster, Style, TO_IDS, workload};

const PODS: &str = "/api/v1/namespaces/default/pods";
const CONTROLLERS: &[&str] = &[
    "daemonset-controller",
    "deployment-controller",
    "endpointslice-controller",
    "ephemeral-volume-controller",
    "garbage-collector-controller",
    "job-controller",
    "persistentvolume-binder-controller",
    "persistentvolume-protection-controller",
    "persistentvolumeclaim-protection-controller",
    "replicaset-controller",
    "statefulset-controller",
];

/// The pods of the namespace `default`, by their `app` label.
pub struct Pods {
    api: Api,
    _programs: [Process; 2],
    _kubelets: JoinSet<()>,
}

impl Pods {
    pub async fn start(cluster: &Cluster) -> Result<Self> {
        let plane = &cluster.rig.plane;
        let programs = [
            plane.start_scheduler(json!({})).await?,
            plane.start_controller_manager(CONTROLLERS).await?,
        ];
        let mut kubelets = JoinSet::new();
        kubelets.spawn(act_as_kubelets(plane.api.clone()));
        Ok(Self {
            api: plane.api.clone(),
            _programs: programs,
            _kubelets: kubelets,
        })
    }

    /// Switches to IDs, and waits until the scheduler and the DaemonSet controller have noticed.
    pub async fn switch(&self, cluster: &Cluster, accepted_rules: &[&str]) -> Result<()> {
        let flags = accepted_rules
            .iter()
            .flat_map(|rule| ["--accept", rule])
            .chain([TO_IDS]);
        cluster.run_once(&flags.collect::<Vec<_>>(), 0).await?;
        cluster.is_uniform(Style::Ids).await?;
        for node in &cluster.nodes {
            let witness = format!("witness-{}", node.name());
            self.api
                .create(&workload(
                    "DaemonSet",
                    &witness,
                    json!({"nodeSelector": {ZONE: node.zone_id()}}),
                ))
                .await?;
            self.wait_until_on(&witness, &[node.name()]).await?;
        }
        Ok(())
    }

    /// Waits until the app's pods run on exactly these nodes.
    pub async fn wait_until_on(&self, app: &str, nodes: &[&str]) -> Result<()> {
        eventually(&format!("{app} to run on {nodes:?}"), async || {
            let pods = self.of(app).await?;
            let mut found: Vec<_> = pods
                .iter()
                .map(|pod| pod["spec"]["nodeName"].as_str().unwrap_or("none"))
                .collect();
            found.sort_unstable();
            ensure!(found == nodes, "it is on {found:?}");
            Ok(pods.iter().all(|pod| pod["status"]["phase"] == "Running"))
        })
        .await
    }

    /// Waits until the scheduler has refused all the app's pods with these words.
    pub async fn wait_until_stuck(&self, app: &str, words: &str) -> Result<()> {
        eventually(&format!("{app} to be stuck with {words:?}"), async || {
            let pods = self.of(app).await?;
            for status in pods.iter().map(|pod| &pod["status"]) {
                ensure!(
                    text(&status["conditions"][0]["message"]).contains(words),
                    "a pod has {status}"
                );
            }
            Ok(!pods.is_empty())
        })
        .await
    }

    /// The uids of the pods that are not the switch's witnesses, nor on their way out.
    pub async fn uids(&self) -> Result<BTreeSet<String>> {
        let mut pods = self.api.list(PODS).await?;
        pods.retain(|pod| {
            pod["metadata"]["deletionTimestamp"].is_null()
                && !text(&pod["metadata"]["name"]).starts_with("witness")
        });
        Ok(pods
            .iter()
            .map(|pod| text(&pod["metadata"]["uid"]).to_owned())
            .collect())
    }

    /// Deletes the app's pods, as a drain would.
    pub async fn evict(&self, app: &str) -> Result<()> {
        self.api
            .delete(&format!("{PODS}?labelSelector=app%3D{app}"))
            .await
    }

    async fn of(&self, app: &str) -> Result<Vec<Value>> {
        self.api.list(&format!("{PODS}?labelSelector=app%3D{app}")).await
    }
}

/// Starts each pod that is given a node, and ends each that is deleted.
async fn act_as_kubelets(api: Api) {
    for round in 0..u32::MAX {
        let pods = api
            .list(&format!("{PODS}?fieldSelector=spec.nodeName!%3D"))
            .await
            .unwrap_or_default();
        for (index, pod) in pods.iter().enumerate() {
            let path = format!("{PODS}/{}", text(&pod["metadata"]["name"]));
            let same_pod = json!({"uid": pod["metadata"]["uid"]});
            // A failure means that the pod has changed, and the next round sees how.
            if pod["metadata"]["deletionTimestamp"].is_string() {
                let _ = api.delete(&path).await;
            } else if pod["status"]["phase"] == "Pending" {
                let address = format!("10.1.{}.{}", round % 256, index + 1);
                let status = json!({
                    "phase": "Running", "podIP": address, "podIPs": [{"ip": address}],
                    "conditions": [{"type": "Ready", "status": "True"}],
                });
                let _ = api
                    .patch(
                        &format!("{path}/status"),
                        &json!({"metadata": same_pod, "status": status}),
                    )
                    .await;
            }
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
