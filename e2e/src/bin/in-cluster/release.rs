//! The chart as a Helm release on the one-node cluster.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use zonewise_e2e::ec2::REGION_NAME;
use zonewise_e2e::{ControlPlane, Ec2, eventually, eventually_some};

use crate::image;

const PODS: &str = "/api/v1/namespaces/zonewise/pods";

pub struct Release<'a> {
    plane: &'a ControlPlane,
    values: Value,
}

impl<'a> Release<'a> {
    pub fn new(plane: &'a ControlPlane, ec2: &Ec2) -> Self {
        let values = json!({
            "image": {"repository": image::ZONEWISE, "tag": "latest", "pullPolicy": "Never"},
            // The sandbox has no pod network, and its one node has the port only once.
            "hostNetwork": true,
            "replicas": 1,
            "aws": {"region": REGION_NAME, "instanceMetadata": false},
            "env": [
                {"name": "AWS_ENDPOINT_URL", "value": ec2.url()},
                {"name": "AWS_ACCESS_KEY_ID", "value": "dummy"},
                {"name": "AWS_SECRET_ACCESS_KEY", "value": "dummy"},
            ],
        });
        Self { plane, values }
    }

    /// Installs or upgrades with these further arguments, and waits until only the new pod is left.
    pub async fn deploy(&self, args: &[&str]) -> Result<Value> {
        let upgrade = [
            "upgrade",
            "--install",
            "zonewise",
            "manifests/chart",
            "--create-namespace",
            "--values=-",
        ];
        self.helm(&[&upgrade, args].concat()).await?;
        self.plane
            .kubectl(&[
                "rollout",
                "status",
                "deployment/zonewise",
                "--namespace=zonewise",
                "--timeout=2m",
            ])
            .await?;
        let only_pod = async || Ok(<[Value; 1]>::try_from(self.plane.api.list(PODS).await?).ok());
        let [pod] = eventually_some("the old pod to end", only_pod).await?;
        let container = &pod["status"]["containerStatuses"][0];
        ensure!(
            container["ready"] == true && container["restartCount"] == 0,
            "unwell: {container}"
        );
        Ok(pod)
    }

    pub async fn uninstall(&self) -> Result<()> {
        self.helm(&["uninstall", "zonewise"]).await?;
        eventually("the pod to end", async || {
            Ok(self.plane.api.list(PODS).await?.is_empty())
        })
        .await
    }

    pub async fn metrics(&self, pod: &Value) -> Result<String> {
        let name = pod["metadata"]["name"].as_str().context("a pod has a name")?;
        self.plane
            .kubectl(&["get", "--raw", &format!("{PODS}/{name}:8080/proxy/metrics")])
            .await
    }

    async fn helm(&self, args: &[&str]) -> Result<()> {
        self.plane.helm(args, &self.values).await
    }
}
