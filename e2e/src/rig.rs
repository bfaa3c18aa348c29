//! The usual set-up: a cluster with the chart installed, an EC2, and the binary pointed at both.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::{Api, ApiRequest, ControlPlane, Ec2, Node, Zonewise, ec2, eventually};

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
        Self::with_account(plane, kubeconfig).await
    }

    pub(crate) async fn with_account(plane: ControlPlane, kubeconfig: PathBuf) -> Result<Self> {
        let ec2 = Ec2::start().await?;
        let zonewise = Zonewise::new(&kubeconfig, ec2.url());
        Ok(Self {
            api: plane.api.clone(),
            plane,
            ec2,
            kubeconfig,
            zonewise,
        })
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

    /// Writes an account's table to a file for `--zone-map`, and returns its path.
    pub fn zone_map_file(&self, account: &str) -> Result<String> {
        let file = self.plane.dir().join(format!("zones-{account}.json"));
        std::fs::write(&file, ec2::zone_map(account).to_string())?;
        Ok(file.display().to_string())
    }

    /// Every write that a service account has asked for.
    pub fn writes(&self) -> Result<Vec<ApiRequest>> {
        Ok(self
            .plane
            .requests()?
            .into_iter()
            .filter(ApiRequest::is_write)
            .collect())
    }

    /// The node's name for each of those writes that was to a node.
    pub fn node_patches(&self) -> Result<Vec<String>> {
        let to_nodes = self
            .writes()?
            .into_iter()
            .filter(|write| write.resource == "nodes");
        Ok(to_nodes.map(|write| write.name).collect())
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
