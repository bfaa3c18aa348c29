//! Finds the AWS region. Instance metadata comes last, as pods often cannot reach it.

use anyhow::{Context as _, Result};
use zonewise_topology::keys;
use zonewise_topology::labelling::{self, Provider};
use zonewise_topology::model::Node;

use super::Context;
use super::fleet::Fleet;
use crate::aws;

fn nodes(fleet: &Fleet) -> impl Iterator<Item = &Node> {
    fleet.tracked().map(|tracked| &*tracked.node)
}

pub async fn find(context: &Context) -> Result<String> {
    if let Some(region) = context.settings.region.clone() {
        return Ok(region);
    }
    if let Some(region) = aws::configured_region().await {
        return Ok(region);
    }
    // In a new cluster, the cloud-controller-manager may be about to write the label.
    let has_work = |fleet: &Fleet| {
        context.settings.once
            || nodes(fleet).any(|node| Provider::of(node) != Provider::Foreign && !node.is_uninitialized())
    };
    context.until(|fleet| fleet.is_listed() && has_work(fleet)).await;
    let shown = labelling::region_of(nodes(&context.fleet())).map(ToString::to_string);
    let region = if shown.is_some() { shown } else { aws::metadata_region().await };
    region.with_context(|| {
        format!(
            "no AWS region: no node has {}; pass --region, set AWS_REGION, or use --zone-map",
            keys::REGION
        )
    })
}
