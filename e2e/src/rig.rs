//! The usual set-up: a cluster with the chart installed, an EC2, and the binary pointed at both.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::{Api, ControlPlane, Ec2, Node, Zonewise, eventually};

pub struct Rig {
    pub plane: ControlPlane,
    /// An administrator's client.
    pub api: Api,
    pub ec2: Ec2,
    /// For the chart's service account.
    pub kubeconfig: PathBuf,
    /// Runs as the chart's service account.
    pub zonewise: Zonewise,
}

impl Rig {
    pub async fn start() -> Result<Self> {
        Self::start_with_switch(None).await
    }

    /// With the rights that the chart grants for this value of `zoneIdInStandardKey`.
    pub async fn start_with_switch(switch: Option<bool>) -> Result<Self> {
        Self::on(ControlPlane::start().await?, switch).await
    }

    pub async fn on(plane: ControlPlane, switch: Option<bool>) -> Result<Self> {
        let kubeconfig = plane.install_chart(switch).await?;
        let ec2 = Ec2::start().await?;
        let zonewise = Zonewise::new(&kubeconfig, ec2.url());
        Ok(Self { api: plane.api.clone(), plane, ec2, kubeconfig, zonewise })
    }

    /// The binary as an administrator runs it.
    pub fn admin(&self) -> Zonewise {
        Zonewise::new(self.plane.kubeconfig(), self.ec2.url())
    }

    /// Launches the nodes' instances, and then registers the nodes.
    pub async fn join(&self, nodes: &[Node]) -> Result<()> {
        for instance in nodes.iter().filter_map(Node::instance) {
            self.ec2.launch(instance.clone());
        }
        self.api.create_all(nodes.iter().map(Node::json)).await
    }

    /// Waits until each of these EC2 nodes has its zone's name and ID.
    pub async fn wait_until_labelled(&self, nodes: &[Node]) -> Result<()> {
        eventually("the nodes to be labelled", async || {
            let all = self.api.all_labels().await?;
            for node in nodes {
                let labels = all.get(node.name());
                ensure!(
                    labels.is_some_and(|labels| node.is_labelled_in(labels)),
                    "{} has {labels:?}",
                    node.name()
                );
            }
            Ok(true)
        })
        .await
    }
}
