//! Finds the AWS region. Instance metadata comes last, as pods often cannot reach it.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use zonewise_topology::labelling::Provider;
use zonewise_topology::model::Node;
use zonewise_topology::{Str, keys};

use super::Context;
use super::fleet::Fleet;
use crate::aws;

fn aws_nodes(fleet: &Fleet) -> impl Iterator<Item = &Node> {
    fleet.tracked().map(|tracked| &*tracked.node).filter(|node| Provider::of(node) != Provider::Foreign)
}

fn most_common(fleet: &Fleet) -> Option<String> {
    let mut counts = BTreeMap::<&Str, usize>::new();
    aws_nodes(fleet).filter_map(Node::region).for_each(|region| *counts.entry(region).or_default() += 1);
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(region, _)| region.to_string())
}

pub async fn find(context: &Context) -> Result<String> {
    if let Some(region) = context.settings.region.clone() {
        return Ok(region);
    }
    if let Some(region) = aws::configured_region().await {
        return Ok(region);
    }
    // In a new cluster, the cloud-controller-manager may be about to write the label.
    let has_work =
        |fleet: &Fleet| context.settings.once || aws_nodes(fleet).any(|node| !node.is_uninitialized());
    context.until(|fleet| fleet.is_listed() && has_work(fleet)).await;
    let shown = most_common(&context.fleet());
    let region = if shown.is_some() { shown } else { aws::metadata_region().await };
    region.with_context(|| {
        format!(
            "no AWS region: no node has {}; pass --region, set AWS_REGION, or use --zone-map",
            keys::REGION
        )
    })
}
