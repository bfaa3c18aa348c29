//! A disk driver that makes each volume in the zone of the node that the scheduler chose.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;
use zonewise_builders::{EBS, in_class, provisioned, reachable_from};

use super::{Shared, watch};
use crate::{Api, ZONE};

/// The class that the driver serves.
pub const STORAGE_CLASS: &str = "gp3";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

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
    let zone = labels.get(ZONE).context("the node has no zone")?;
    let volume = provisioned(&claim, EBS, &reachable_from(ZONE, &[zone]));
    api.create(&in_class(volume, STORAGE_CLASS)).await.map(drop)
}
