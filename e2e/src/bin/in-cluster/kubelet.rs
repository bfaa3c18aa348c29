//! One real node: containerd, a kubelet, and the way from its pods to the API server.

use std::fs;

use anyhow::{Context, Result};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use zonewise_e2e::{Command, ControlPlane, Node, Process, Tool, eventually};

use crate::sandbox::{API_SERVICE_ADDRESS, NODE_ADDRESS, SCRATCH};
use crate::{exec, image};

pub struct Kubelet {
    process: Process,
    containerd: Process,
}

impl Kubelet {
    /// Starts the node with these image archives loaded. It registers without any zone label.
    pub async fn start(plane: &ControlPlane, node: &Node, images: &[String]) -> Result<Self> {
        forward_api_service(plane).await?;
        let containerd = start_containerd(images).await?;
        let config = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "providerID": node.json()["spec"]["providerID"],
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "enableServer": false,
            "healthzPort": 0,
            "failSwapOn": false,
            // All that follows keeps the kubelet's hands off the machine.
            "cgroupsPerQOS": false,
            "enforceNodeAllocatable": [],
            "evictionHard": {},
            "makeIPTablesUtilChains": false,
            "oomScoreAdj": 0,
            "volumePluginDir": format!("{SCRATCH}/volume-plugins"),
        });
        let file = format!("{SCRATCH}/kubelet.json");
        fs::write(&file, config.to_string())?;
        let mut kubelet = Tool::Kubelet.command().await?;
        kubelet.args([
            "--config",
            &file,
            "--node-ip",
            NODE_ADDRESS,
            "--hostname-override",
            node.name(),
        ]);
        let process = Process::spawn(kubelet.arg("--kubeconfig").arg(plane.kubeconfig()))?;
        Ok(Self { process, containerd })
    }

    /// The ends of the node's logs and its containers', to show beside a failure.
    pub async fn logs(&self) -> String {
        let tail = [
            "/var/log/pods",
            "-name",
            "*.log",
            "-exec",
            "tail",
            "--verbose",
            "--lines=40",
            "{}",
            "+",
        ];
        let containers = exec("find", &tail).await.unwrap_or_default();
        let (containerd, kubelet) = (self.containerd.log_tail(), self.process.log_tail());
        format!("==> containerd <==\n{containerd}\n==> kubelet <==\n{kubelet}\n{containers}")
    }
}

async fn start_containerd(images: &[String]) -> Result<Process> {
    let network = json!({"cniVersion": "0.4.0", "name": "loopback", "type": "loopback"});
    fs::create_dir(format!("{SCRATCH}/cni"))?;
    fs::write(format!("{SCRATCH}/cni/loopback.conf"), network.to_string())?;
    let config = format!(
        r#"version = 2
        [plugins."io.containerd.internal.v1.opt"]
        path = "{SCRATCH}/containerd-opt"
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        containerd.snapshotter = "native"
        cni.bin_dir = "/usr/lib/cni"
        cni.conf_dir = "{SCRATCH}/cni"
        "#,
        image::PAUSE
    );
    let file = format!("{SCRATCH}/containerd.toml");
    fs::write(&file, config)?;
    let containerd = Process::spawn(Command::new("containerd").args(["--config", &file]))?;

    let answers = async || exec("ctr", &["version"]).await.map(|_| true);
    eventually("containerd to answer", answers)
        .await
        .with_context(|| containerd.log_tail())?;
    for image in images {
        exec(
            "ctr",
            &[
                "--namespace=k8s.io",
                "images",
                "import",
                "--snapshotter=native",
                image,
            ],
        )
        .await?;
    }
    Ok(containerd)
}

/// Does kube-proxy's job for the one Service that in-cluster clients use.
async fn forward_api_service(plane: &ControlPlane) -> Result<()> {
    let listener = TcpListener::bind((API_SERVICE_ADDRESS, 443)).await?;
    let apiserver = plane.url().replace("https://", "");
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let server = TcpStream::connect(apiserver.clone());
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server.await?).await });
        }
    });
    Ok(())
}
