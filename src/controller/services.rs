//! After a switch, makes Kubernetes write the EndpointSlices that still carry the old zones.

use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kube::api::Patch;
use serde_json::json;
use tracing::info;
use zonewise_topology::model::{Cluster, Kind};
use zonewise_topology::{Str, Style, keys, switch};

use super::Context;
use super::gate::WriteError;
use crate::cluster::live::{self, List, Reader};

/// The EndpointSlice controller may see the Service change before the nodes', so the result is checked.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(3)];

pub async fn refresh(context: &Context, style: Style) -> Result<()> {
    if context.settings.dry_run {
        return Ok(());
    }
    let reader = Reader::new(context.clients.patient.clone(), |_| true);
    for pause in PAUSES {
        tokio::time::sleep(pause).await;
        let cluster = reader.read(Cluster::default(), [List::all(Kind::EndpointSlice)]).await?;
        live::require(&cluster, &[Kind::EndpointSlice])?;
        let stale = switch::stale_services(&cluster.slices, &context.fleet().knowledge.table, style);
        if stale.is_empty() {
            break;
        }
        info!(services = stale.len(), "refreshing Services whose EndpointSlices carry the old zones");
        stream::iter(stale)
            .map(Ok)
            .try_for_each_concurrent(4, |(namespace, name)| touch(context, namespace, name))
            .await?;
    }
    Ok(())
}

async fn touch(context: &Context, namespace: &Str, name: &Str) -> Result<(), WriteError> {
    let patch = Patch::Merge(
        json!({"metadata": {"annotations": {keys::REFRESHED_AT: Timestamp::now().to_string()}}}),
    );
    let params = super::clients::merge_params();
    let call = async {
        let request = kube::core::Request::new(format!("/api/v1/namespaces/{namespace}/services"))
            .patch_metadata(name, &params, &patch);
        context.clients.patient.request_text(request.map_err(kube::Error::BuildRequest)?).await
    };
    match context.gate.write(call).await {
        Err(error) if error.status() != Some(404) => Err(error),
        _ => Ok(()),
    }
}
