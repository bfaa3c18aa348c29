//! A cluster in which workloads run, zones fail and nodes drain.
//!
//! The scheduler and the controllers are real. The harness plays the kubelets and the disk driver.

mod contents;
mod disks;
mod drain;
mod kubelets;
mod pod;
mod settle;
mod watch;
mod zone;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use http::Request;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use zonewise_builders::keys::ZONE;
use zonewise_builders::read::items;
use zonewise_builders::read::text;
use zonewise_builders::{EBS, csi_node, storage_class};

use crate::{Api, ControlPlane, Process};
pub use contents::Counts;
pub use disks::STORAGE_CLASS;
pub use kubelets::NEVER;
pub use zone::UNREACHABLE;

const API_SERVER_FLAGS: [&str; 2] = [
    "--default-unreachable-toleration-seconds=1",
    "--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection",
];

const CONTROLLERS: [&str; 11] = [
    "daemonset-controller",
    "deployment-controller",
    "disruption-controller",
    "ephemeral-volume-controller",
    "garbage-collector-controller",
    "job-controller",
    "node-lifecycle-controller",
    "persistentvolume-binder-controller",
    "replicaset-controller",
    "statefulset-controller",
    "taint-eviction-controller",
];

const MANAGER_FLAGS: [&str; 4] = [
    // No heartbeats are sent: on a loaded machine a late one would fail a healthy node.
    "--node-monitor-grace-period=24h",
    "--node-monitor-period=200ms",
    // Fast, but still one node after another.
    "--node-eviction-rate=5",
    "--pvclaimbinder-sync-period=1s",
];

/// A control plane whose pods start, stop and get volumes.
pub struct Cluster {
    // Fields drop in order, and the control plane must go last.
    _players: JoinSet<()>,
    scheduler: Process,
    _manager: Process,
    shared: Arc<Shared>,
    pub api: Api,
    pub plane: ControlPlane,
}

impl Cluster {
    pub async fn start() -> Result<Self> {
        let plane = ControlPlane::start_with(&API_SERVER_FLAGS).await?;
        let api = plane.api.clone();
        api.create(&storage_class(STORAGE_CLASS, EBS)).await?;

        let shared = Arc::new(Shared {
            dead_nodes: Mutex::default(),
            last_change: Mutex::new(Instant::now()),
        });
        let mut players = JoinSet::new();
        players.spawn(kubelets::play(api.clone(), shared.clone()));
        players.spawn(disks::play(api.clone(), shared.clone()));
        Ok(Self {
            _players: players,
            scheduler: start_scheduler(&plane).await?,
            _manager: plane
                .start_controller_manager_with(&CONTROLLERS, &MANAGER_FLAGS)
                .await?,
            shared,
            api,
            plane,
        })
    }

    /// Registers nodes, each with the disk driver.
    pub async fn join(&self, nodes: &[Value]) -> Result<()> {
        self.api
            .create_all(nodes.iter().map(|node| csi_node(name_of(node), EBS, &[ZONE])))
            .await?;
        self.api.create_all(nodes.iter().cloned()).await
    }
}

/// What the cluster shares with the tasks that play the kubelets and the disk driver.
struct Shared {
    dead_nodes: Mutex<BTreeSet<String>>,
    last_change: Mutex<Instant>,
}

impl Shared {
    fn kill(&self, node: &str) {
        self.dead_nodes
            .lock()
            .expect("no holder panics")
            .insert(node.to_owned());
    }

    fn revive_all(&self) {
        self.dead_nodes.lock().expect("no holder panics").clear();
    }

    fn is_dead(&self, node: &str) -> bool {
        self.dead_nodes.lock().expect("no holder panics").contains(node)
    }

    fn note_change(&self) {
        *self.last_change.lock().expect("no holder panics") = Instant::now();
    }

    /// How long no pod or claim has changed.
    fn quiet_for(&self) -> Duration {
        self.last_change.lock().expect("no holder panics").elapsed()
    }
}

async fn start_scheduler(plane: &ControlPlane) -> Result<Process> {
    plane
        .start_scheduler(json!({"podInitialBackoffSeconds": 1, "podMaxBackoffSeconds": 1}))
        .await
}

/// Deletes this very pod at once, and never a StatefulSet's next pod of the same name.
async fn remove_pod(api: &Api, pod: &Value) -> Result<()> {
    let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}});
    let request = Request::delete(pod::path(pod)).header(CONTENT_TYPE, "application/json");
    match api.send(request, Some(&options)).await {
        Err(error) if is_outdated(&error) => Ok(()),
        result => result.map(drop),
    }
}

/// Whether a write failed because its object has since changed or gone.
fn is_outdated(error: &anyhow::Error) -> bool {
    matches!(status_code(error), Some(404 | 409))
}

fn status_code(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(status.code),
        _ => None,
    }
}

fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}
