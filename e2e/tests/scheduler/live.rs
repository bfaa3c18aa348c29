//! The real controllers and scheduler, with stand-ins for what runs on nodes.

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_e2e::{Api, ControlPlane, Process, eventually};

use crate::objects::{is_being_deleted, name, namespace, node_of, pod_path};
use crate::provisioner;

const CONTROLLERS: &[&str] = &[
    "deployment-controller",
    "replicaset-controller",
    "statefulset-controller",
    "daemonset-controller",
    "job-controller",
    "resourcequota-controller",
    "disruption-controller",
];

pub async fn start_controllers(plane: &ControlPlane) -> Result<Process> {
    plane.start_controller_manager(CONTROLLERS).await
}

/// Workloads run until this is dropped.
pub struct Live {
    api: Api,
    _programs: [Process; 2],
}

impl Live {
    pub async fn start(plane: &ControlPlane) -> Result<Self> {
        let programs = [
            start_controllers(plane).await?,
            plane.start_scheduler(json!({})).await?,
        ];
        Ok(Self {
            api: plane.api.clone(),
            _programs: programs,
        })
    }

    /// Plays the kubelets and the provisioners until `check` passes. It is shown all pods.
    pub async fn until(
        &self,
        what: &str,
        mut check: impl AsyncFnMut(&[Value]) -> Result<bool>,
    ) -> Result<()> {
        eventually(what, async || {
            let pods = self.api.list("/api/v1/pods").await?;
            for pod in pods.iter().filter(|pod| node_of(pod).is_some()) {
                self.act_as_kubelet(pod).await?;
            }
            provisioner::serve(&self.api, &self.api.list("/api/v1/persistentvolumeclaims").await?).await?;
            check(&pods).await
        })
        .await
    }

    /// Admission goes by a quota's status, so until then it has no effect.
    pub async fn until_quotas_are_counted(&self) -> Result<()> {
        let size = |resources: &Value| resources.as_object().map(|resources| resources.len());
        eventually("the quotas to be counted", async || {
            let quotas = self.api.list("/api/v1/resourcequotas").await?;
            Ok(quotas
                .iter()
                .all(|quota| size(&quota["status"]["used"]) == size(&quota["spec"]["hard"])))
        })
        .await
    }

    async fn act_as_kubelet(&self, pod: &Value) -> Result<()> {
        let path = pod_path(namespace(pod), name(pod));
        if is_being_deleted(pod) {
            self.api.delete(&path).await?;
        } else if !is_running(pod) {
            let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
            self.api
                .patch(&format!("{path}/status"), &json!({"status": status}))
                .await?;
        }
        Ok(())
    }
}

pub fn is_running(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running" && !is_being_deleted(pod)
}
