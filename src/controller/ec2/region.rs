//! Finds the AWS region. Instance metadata comes last, as pods often cannot reach it.

use anyhow::{Context, Result};
use zonewise_model::{Node, keys};
use zonewise_topology::labelling::{self, Provider};

use crate::aws;
use crate::controller::handle::IndexHandle;

/// What to do where no region is configured, and no node is ready to be labelled.
#[derive(Clone, Copy, PartialEq)]
pub enum NoRegion {
    /// In a new cluster, the cloud-controller-manager may be about to write the region label.
    WaitForNodes,
    GoOn,
}

pub async fn find(given: Option<String>, index: &IndexHandle, no_region: NoRegion) -> Result<String> {
    if let Some(region) = given {
        return Ok(region);
    }
    if let Some(region) = aws::configured_region().await {
        return Ok(region);
    }
    let is_ready = |node: &Node| Provider::of(node) != Provider::Foreign && !node.is_uninitialized();
    index
        .wait_until(|index| {
            index.is_listed() && (no_region == NoRegion::GoOn || index.managed_nodes().any(is_ready))
        })
        .await;
    if let Some(region) = index.read(|index| labelling::region_of(index.managed_nodes()).cloned()) {
        return Ok(region.into());
    }
    aws::metadata_region().await.with_context(|| {
        format!(
            "no AWS region: no node has {}; pass --region, set AWS_REGION, or use --zone-map",
            keys::REGION
        )
    })
}
