//! Carries out a cure's changes, as a user would who follows its words.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use zonewise_builders::{ZONES, annotated, api_version, manifest};
use zonewise_e2e::{Api, ControlPlane, EBS_KEY, ZONE, path_of};

use super::binding::{claim_name, evict, schedule};
use crate::generate::{EBS, HOSTNAME, PendingPod, Scenario, with};
use crate::objects::{claim_path, items, place, pod_path, remove, text};
use crate::provisioner;

/// Moved pods have a scheduler of their own, so that they are placed before the stuck pod is tried.
const MOVER: &str = "mover";
const CORDON: &str = "node.kubernetes.io/unschedulable";

pub struct Treatment<'a> {
    plane: &'a ControlPlane,
    api: &'a Api,
    scenario: &'a Scenario,
    pod: &'a PendingPod,
    /// What the pod is created again from, if it has to be.
    spec: Value,
    needs_new_pod: bool,
    new_nodes: usize,
    /// Each moved pod's path, and the node that is said to have room for it.
    moves: Vec<(String, String)>,
}

impl<'a> Treatment<'a> {
    pub async fn new(plane: &'a ControlPlane, scenario: &'a Scenario, pod: &'a PendingPod) -> Result<Self> {
        let mut spec = plane.api.get(&path_of(&pod.object)).await?["spec"].take();
        // Admission adds `matchLabelKeys` to the selectors, and works out the priority. It refuses a new pod that has them already.
        for field in ["affinity", "topologySpreadConstraints", "priority"] {
            spec[field] = pod.object["spec"][field].clone();
        }
        let api = &plane.api;
        Ok(Self {
            plane,
            api,
            scenario,
            pod,
            spec,
            needs_new_pod: false,
            new_nodes: 0,
            moves: Vec::new(),
        })
    }

    pub async fn apply(&mut self, change: &Value) -> Result<()> {
        match text(&change["change"]) {
            "add-node" => self.add_node(change).await,
            "uncordon" => self.uncordon(text(&change["node"])).await,
            "label-node" => {
                self.api
                    .set_labels(text(&change["node"]), change["labels"].clone())
                    .await
            }
            "install-driver" => self.install_driver(text(&change["driver"])).await,
            "patch-pod" => self.patch_pod(&change["patch"]),
            "raise-priority" => self.raise_priority(&change["priority"]).await,
            "delete-pod" => evict(self.api, &path_of_named(&change["pod"])).await,
            "move-pod" => {
                self.move_pod(path_of_named(&change["pod"]), text(&change["to"]))
                    .await
            }
            "put-claim" => self.put_claim(&change["claim"]).await,
            "put-class" => self.replace(typed(&change["class"], "StorageClass")).await,
            "create-volume" => self.create_volume(&change["volume"]).await,
            "copy-volume" => {
                self.copy_volume(text(&change["volume"]), &change["nodeAffinity"])
                    .await
            }
            other => bail!("{other} is no change for a pod that has no workload"),
        }
    }

    /// Fails unless the moved pods, and then the stuck one, are bound.
    pub async fn finish(self) -> Result<()> {
        if self.needs_new_pod {
            let mut pod = self.pod.object.clone();
            pod["spec"] = self.spec.clone();
            self.replace(pod).await?;
            for volume in self.ephemeral_volumes() {
                self.make_ephemeral_claim(volume).await?;
            }
        }
        if !self.moves.is_empty() {
            let (paths, homes): (Vec<_>, Vec<_>) = self.moves.iter().cloned().unzip();
            let nodes = schedule(self.plane, MOVER, &paths).await?;
            ensure!(nodes == homes, "{paths:?} went to {nodes:?}, not to {homes:?}");
        }
        schedule(self.plane, "default-scheduler", &[path_of(&self.pod.object)])
            .await
            .map(drop)
    }

    async fn replace(&self, object: Value) -> Result<()> {
        remove(self.api, &path_of(&object)).await?;
        place(self.api, object).await
    }

    /// The node has what the change states and no more, but for what every kubelet adds.
    async fn add_node(&mut self, change: &Value) -> Result<()> {
        self.new_nodes += 1;
        // Later changes of the cure know it by this name.
        let name = format!("new-node-{}", self.new_nodes);
        let node = json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": name, "labels": with(change["labels"].clone(), json!({HOSTNAME: name}))},
            "status": {"capacity": change["allocatable"], "allocatable": change["allocatable"], "declaredFeatures": change["features"]},
        });
        let drivers = items(&change["drivers"]).map(|driver| registration(text(driver), &name));
        let migrated = "storage.alpha.kubernetes.io/migrated-plugins";
        let csi_node = annotated(
            csi_node(&name, drivers.collect()),
            migrated,
            "kubernetes.io/aws-ebs",
        );
        self.api.create_all([node, csi_node]).await
    }

    /// The node controller lifts the taint.
    async fn uncordon(&self, node: &str) -> Result<()> {
        let path = format!("/api/v1/nodes/{node}");
        let node = self.api.get(&path).await?;
        let taints: Vec<_> = items(&node["spec"]["taints"])
            .filter(|taint| taint["key"] != CORDON)
            .collect();
        self.api
            .patch(
                &path,
                &json!({"spec": {"unschedulable": false, "taints": taints}}),
            )
            .await
            .map(drop)
    }

    async fn install_driver(&self, driver: &str) -> Result<()> {
        for (node, labels) in &self.api.all_labels().await? {
            // The kubelet adds the label under which the driver reports its zone.
            let zone = ZONES
                .iter()
                .find(|(name, id)| labels.get(ZONE).is_some_and(|zone| zone == name || zone == id));
            if let Some((zone, _)) = zone.filter(|_| driver == EBS) {
                self.api.set_labels(node, json!({EBS_KEY: zone})).await?;
            }
            let empty = csi_node(node, Vec::new());
            let path = path_of(&empty);
            let known = match self.api.find(&path).await? {
                Some(known) => known,
                None => self.api.create(&empty).await?,
            };
            let mut drivers: Vec<Value> = items(&known["spec"]["drivers"]).cloned().collect();
            if drivers.iter().all(|known| known["name"] != driver) {
                drivers.push(registration(driver, node));
                self.api
                    .patch(&path, &json!({"spec": {"drivers": drivers}}))
                    .await?;
            }
        }
        Ok(())
    }

    fn patch_pod(&mut self, patch: &Value) -> Result<()> {
        let patch: json_patch::Patch = serde_json::from_value(patch.clone())?;
        self.needs_new_pod = true;
        Ok(json_patch::patch(&mut self.spec, &patch)?)
    }

    /// The scheduler chooses the victims.
    async fn raise_priority(&mut self, priority: &Value) -> Result<()> {
        let class = json!({"metadata": {"name": "raised"}, "value": priority});
        self.spec["priorityClassName"] = "raised".into();
        self.needs_new_pod = true;
        self.replace(typed(&class, "PriorityClass")).await
    }

    /// The scheduler tries a nominated node first, with all of its filters.
    async fn move_pod(&mut self, path: String, to: &str) -> Result<()> {
        let old = self
            .scenario
            .objects
            .iter()
            .find(|object| path_of(object) == path)
            .context("no such pod")?;
        let changes = json!({
            "metadata": {"deletionTimestamp": null}, "spec": {"nodeName": null, "schedulerName": MOVER},
        });
        let mut new = with(old.clone(), changes);
        new["status"] = json!({"nominatedNodeName": to});
        evict(self.api, &path).await?;
        self.moves.push((path, to.to_owned()));
        place(self.api, new).await
    }

    fn ephemeral_volumes(&self) -> impl Iterator<Item = &Value> {
        items(&self.spec["volumes"]).filter(|volume| volume["ephemeral"].is_object())
    }

    /// As kube-controller-manager does, once the claim of the pod's predecessor has gone.
    async fn make_ephemeral_claim(&self, volume: &Value) -> Result<()> {
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": self.pod.name(), "controller": true});
        let name = claim_name(&self.pod.object, volume);
        let claim = json!({
            "metadata": {"name": name, "namespace": self.pod.namespace(), "ownerReferences": [owner]},
            "spec": volume["ephemeral"]["volumeClaimTemplate"]["spec"],
        });
        self.replace(typed(&claim, "PersistentVolumeClaim")).await
    }

    /// Nobody writes an ephemeral volume's claim by hand: it comes from the pod's template.
    async fn put_claim(&self, claim: &Value) -> Result<()> {
        let name = text(&claim["metadata"]["name"]);
        let is_its = |volume: &&Value| claim_name(&self.pod.object, volume).as_deref() == Some(name);
        match self.ephemeral_volumes().find(is_its) {
            Some(volume) => self.make_ephemeral_claim(volume).await,
            None => self.replace(typed(claim, "PersistentVolumeClaim")).await,
        }
    }

    async fn create_volume(&self, volume: &Value) -> Result<()> {
        let disk = json!({"spec": {"local": {"path": "/mnt/disk"}}, "status": {"phase": "Available"}});
        place(self.api, with(typed(volume, "PersistentVolume"), disk)).await
    }

    /// A snapshot is restored by the CSI driver, even that of an in-tree volume.
    async fn copy_volume(&self, volume: &str, affinity: &Value) -> Result<()> {
        let old = self
            .api
            .get(&format!("/api/v1/persistentvolumes/{volume}"))
            .await?;
        let path = claim_path(self.pod.namespace(), text(&old["spec"]["claimRef"]["name"]));
        let mut claim = self.api.get(&path).await?;
        claim["metadata"]["resourceVersion"].take();
        claim["spec"]["volumeName"].take();
        claim["status"].take();
        self.replace(claim).await?;

        let claim = self.api.get(&path).await?;
        let driver = old["spec"]["csi"]["driver"].as_str().unwrap_or(EBS);
        let copy = provisioner::create_volume(self.api, &claim, driver, affinity).await?;
        provisioner::bind(self.api, &claim, &copy).await
    }
}

fn path_of_named(pod: &Value) -> String {
    pod_path(text(&pod["namespace"]), text(&pod["name"]))
}

fn typed(object: &Value, kind: &str) -> Value {
    with(
        object.clone(),
        json!({"apiVersion": api_version(kind), "kind": kind}),
    )
}

fn csi_node(node: &str, drivers: Vec<Value>) -> Value {
    manifest("CSINode", node, json!({"drivers": drivers}))
}

fn registration(driver: &str, node: &str) -> Value {
    json!({"name": driver, "nodeID": node, "topologyKeys": [ZONE]})
}
