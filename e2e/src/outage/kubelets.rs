//! Kubelets that start and stop pods at once, until their node dies.

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{Shared, pod, remove_pod, watch};
use crate::Api;

pub(super) async fn play(api: Api, shared: Arc<Shared>) {
    watch::each_change(&api, &shared, "Pod", |pod| tend(&api, &shared, pod)).await;
}

async fn tend(api: &Api, shared: &Shared, pod: Value) -> Result<()> {
    if pod::node(&pod).is_none_or(|node| shared.is_dead(node)) {
        return Ok(());
    }
    if pod::is_terminating(&pod) {
        return remove_pod(api, &pod).await;
    }
    if pod::is_ready(&pod) {
        return Ok(());
    }
    let now = Time(Timestamp::now());
    let conditions = ["PodScheduled", "Ready"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": now}));
    let started = json!({
        "metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]},
        "status": {"phase": "Running", "startTime": now, "conditions": conditions},
    });
    api.patch(&format!("{}/status", pod::path(&pod)), &started)
        .await
        .map(drop)
}
