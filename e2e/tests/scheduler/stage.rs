//! A control plane that holds one generated cluster after another.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use zonewise_e2e::{ControlPlane, Ec2, Node, Zonewise, path_of, setting};

use crate::generate::{Generator, PENDING_PER_CLUSTER, PendingPod, Scenario, fixtures};
use crate::objects::{is_being_deleted, place};

/// Enough for each feature to lead a pod.
const DEFAULT_PODS: u64 = 200;
/// From this size on, `explain` reads only the pods on the nodes that are still in question.
const LARGE: usize = 200;
const NAMESPACES: [&str; 2] = ["shop", "lake"];
const KINDS: &str = "namespaces,nodes,pods,pv,pvc,storageclasses,csinodes,volumeattachments,runtimeclasses,deployments,csidrivers,csistoragecapacities";

pub struct Stage {
    pub plane: ControlPlane,
    pub zonewise: Zonewise,
    pub ec2: Ec2,
    generator: Generator,
    seed: u64,
    clusters: usize,
    shown: usize,
    being_deleted: Vec<String>,
}

impl Stage {
    pub async fn start() -> Result<Self> {
        Self::with_default_pods(DEFAULT_PODS).await
    }

    /// For a test that decides by itself when it has seen enough.
    pub async fn endless() -> Result<Self> {
        Ok(Self {
            clusters: usize::MAX,
            ..Self::start().await?
        })
    }

    pub async fn with_default_pods(default: u64) -> Result<Self> {
        let seed = seed()?;
        let pods = setting("ZONEWISE_ORACLE_PODS", default)?;
        // No controller manager runs here to lift the protection from deleted volumes.
        let flags = ["--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection"];
        let plane = ControlPlane::start_with(&flags).await?;
        plane.api.create_all(fixtures()).await?;
        let ec2 = Ec2::start().await?;
        Ok(Self {
            zonewise: Zonewise::new(plane.kubeconfig(), ec2.url()),
            generator: Generator::new(seed),
            clusters: usize::try_from(pods)?.div_ceil(PENDING_PER_CLUSTER),
            shown: 0,
            being_deleted: Vec::new(),
            plane,
            ec2,
            seed,
        })
    }

    /// Replaces the cluster with the next one, until enough pods were shown.
    pub async fn next(&mut self) -> Result<Option<Scenario>> {
        if self.shown == self.clusters {
            return Ok(None);
        }
        self.shown += 1;
        self.clear().await?;

        let scenario = self.generator.scenario();
        let api = &self.plane.api;
        // Claims come last: an ephemeral one needs its pod's uid.
        let (claims, others): (Vec<_>, Vec<_>) = scenario
            .objects
            .iter()
            .cloned()
            .partition(|object| object["kind"] == "PersistentVolumeClaim");
        for objects in [others, claims] {
            stream::iter(objects)
                .map(Ok)
                .try_for_each_concurrent(16, |object| place(api, object))
                .await?;
        }
        self.being_deleted = scenario
            .objects
            .iter()
            .filter(|object| is_being_deleted(object))
            .map(path_of)
            .collect();
        Ok(Some(scenario))
    }

    /// Makes the cluster large, with nodes that no pod tolerates. They are numbered from `first`.
    pub async fn add_reserved_nodes(&self, first: usize) -> Result<()> {
        let reserved = |index| {
            Node::numbered(index)
                .labelled()
                .taint("reserved", "NoSchedule")
                .json()
        };
        self.plane
            .api
            .create_all((first..first + LARGE).map(reserved))
            .await
    }

    /// Runs a report on the live cluster.
    pub async fn report(&self, args: &[&str]) -> Result<Value> {
        let output = self.zonewise.output(&[args, &["-o", "json"]].concat()).await?;
        ensure!(
            matches!(output.code, Some(0 | 1)),
            "zonewise {args:?} failed: {}",
            output.stderr
        );
        output.json()
    }

    /// Explains one pod or workload in the namespace of `pod`, and returns its entry.
    pub async fn explain(&self, pod: &PendingPod, target: &str) -> Result<Value> {
        Ok(self.report(&["explain", "-n", pod.namespace(), target]).await?["pods"][0].take())
    }

    /// Saves the cluster where `zonewise explain -f` can read it after the test.
    pub async fn save(&self, label: &str) -> Result<PathBuf> {
        let name = format!("oracle-seed-{}-cluster-{}-{label}.json", self.seed, self.shown);
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        std::fs::write(
            &path,
            self.plane.kubectl(&["get", KINDS, "-A", "-o", "json"]).await?,
        )?;
        Ok(path)
    }

    async fn clear(&mut self) -> Result<()> {
        let api = &self.plane.api;
        for path in self.being_deleted.drain(..) {
            api.patch(&path, &json!({"metadata": {"finalizers": null}}))
                .await?;
        }
        for namespace in NAMESPACES {
            api.delete(&format!("/api/v1/namespaces/{namespace}/pods"))
                .await?;
            api.delete(&format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims"))
                .await?;
            api.delete(&format!("/apis/apps/v1/namespaces/{namespace}/deployments"))
                .await?;
            api.delete(&format!(
                "/apis/storage.k8s.io/v1/namespaces/{namespace}/csistoragecapacities"
            ))
            .await?;
        }
        for path in ["nodes", "persistentvolumes"] {
            api.delete(&format!("/api/v1/{path}")).await?;
        }
        for path in ["storageclasses", "csinodes", "volumeattachments"] {
            api.delete(&format!("/apis/storage.k8s.io/v1/{path}")).await?;
        }
        Ok(())
    }
}

pub fn seed() -> Result<u64> {
    setting("ZONEWISE_ORACLE_SEED", 1)
}
