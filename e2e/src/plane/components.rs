//! The parts of a control plane that only some tests need.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{ControlPlane, flag};
use crate::{Process, Tool};

/// High enough that no test waits for a client-side rate limit.
const QPS: u32 = 1000;

impl ControlPlane {
    /// Starts kube-scheduler. `settings` holds top-level fields of a `KubeSchedulerConfiguration`.
    pub async fn start_scheduler(&self, settings: Value) -> Result<Process> {
        let mut config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": self.kubeconfig(), "qps": QPS, "burst": QPS},
            "leaderElection": {"leaderElect": false},
        });
        for (field, value) in settings
            .as_object()
            .context("the scheduler's settings are an object")?
        {
            config[field] = value.clone();
        }
        let file = self.dir().join("scheduler.json");
        std::fs::write(&file, config.to_string())?;
        Process::spawn(
            Tool::KubeScheduler
                .command()
                .await?
                .arg(flag("config", &file))
                .arg("--secure-port=0"),
        )
    }

    /// Starts kube-controller-manager with only these controllers, such as `daemonset-controller`.
    pub async fn start_controller_manager(&self, controllers: &[&str]) -> Result<Process> {
        self.start_controller_manager_with(controllers, &[]).await
    }

    /// Like [`ControlPlane::start_controller_manager`], with more flags.
    pub async fn start_controller_manager_with(
        &self,
        controllers: &[&str],
        flags: &[&str],
    ) -> Result<Process> {
        let mut command = Tool::KubeControllerManager.command().await?;
        command.args(["--leader-elect=false", "--secure-port=0"]).args([
            format!("--controllers={}", controllers.join(",")),
            format!("--kube-api-qps={QPS}"),
            format!("--kube-api-burst={QPS}"),
            flag("kubeconfig", self.kubeconfig()),
            flag("root-ca-file", &self.ca_file()),
            flag("service-account-private-key-file", &self.service_account_key()),
            // The default is a folder of the host's, which it would create.
            flag("flex-volume-plugin-dir", &self.dir().join("flex-volumes")),
        ]);
        Process::spawn(command.args(flags))
    }
}
