//! After a switch, makes Kubernetes write the EndpointSlices that still carry the old zones.

use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kube::Client;
use serde_json::json;
use tracing::info;
use zonewise_model::{Cluster, Kind, Style, ZoneTable, keys};
use zonewise_topology::switch;

use crate::cluster::live::{self, List, Reader};
use crate::controller::leader::{Gate, Write, WriteError};

/// The EndpointSlice controller may see the Service change before the nodes', so the result is checked.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(3)];
const PATCHES_AT_ONCE: usize = 4;

pub async fn refresh(client: &Client, gate: &Gate, table: &ZoneTable, style: Style) -> Result<()> {
    let reader = Reader::new(client.clone(), None);
    for pause in PAUSES {
        tokio::time::sleep(pause).await;
        let cluster = reader
            .read(Cluster::default(), [List::all(Kind::EndpointSlice)])
            .await?;
        live::require(&cluster, &[Kind::EndpointSlice])?;
        let stale = switch::stale_services(&cluster.slices, table, style);
        if stale.is_empty() {
            break;
        }
        info!(
            services = stale.len(),
            "refreshing Services whose EndpointSlices carry the old zones"
        );
        stream::iter(stale)
            .map(Ok)
            .try_for_each_concurrent(PATCHES_AT_ONCE, |(namespace, name)| {
                annotate(gate, namespace, name)
            })
            .await?;
    }
    Ok(())
}

async fn annotate(gate: &Gate, namespace: &str, name: &str) -> Result<(), WriteError> {
    // The name is a label's value, which whoever made the slice chose. It goes into a URL.
    if !zonewise_model::labels::is_valid_value(name) {
        return Ok(());
    }
    let patch = json!({"metadata": {"annotations": {keys::REFRESHED_AT: Timestamp::now().to_string()}}});
    let services = format!("/api/v1/namespaces/{namespace}/services");
    gate.write_unless_gone(Write::merge_patch(&services, name, &patch))
        .await
}
