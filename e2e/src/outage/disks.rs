//! A disk driver that makes each volume in the zone of the node that the scheduler chose.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Shared, watch};
use crate::api::text;
use crate::{Api, ZONE};

/// The class that the driver serves.
pub const STORAGE_CLASS: &str = "gp3";
const DRIVER: &str = "ebs.csi.aws.com";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

pub(super) fn storage_class() -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": STORAGE_CLASS},
        "provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer",
    })
}

pub(super) fn csi_node(node: &str) -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": node},
        "spec": {"drivers": [{"name": DRIVER, "nodeID": node, "topologyKeys": [ZONE]}]},
    })
}

pub(super) async fn play(api: Api, shared: Arc<Shared>) {
    watch::each_change(&api, &shared, "PersistentVolumeClaim", |claim| {
        provision(&api, claim)
    })
    .await;
}

async fn provision(api: &Api, claim: Value) -> Result<()> {
    let metadata = &claim["metadata"];
    let Some(node) = metadata["annotations"][SELECTED_NODE].as_str() else {
        return Ok(());
    };
    if claim["spec"]["volumeName"].is_string() {
        return Ok(());
    }
    let labels = api.labels(node).await?;
    let in_zone =
        json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [labels.get(ZONE)]}]});
    let name = format!("pvc-{}", text(&metadata["uid"]));
    let volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
        "spec": {
            "accessModes": claim["spec"]["accessModes"],
            "capacity": claim["spec"]["resources"]["requests"],
            "storageClassName": STORAGE_CLASS,
            "csi": {"driver": DRIVER, "volumeHandle": name},
            "claimRef": {"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [in_zone]}},
        },
    });
    api.create(&volume).await.map(drop)
}
