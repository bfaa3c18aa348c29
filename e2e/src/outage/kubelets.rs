//! Kubelets that start and stop pods at once, until their node dies.

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{Shared, pod, remove_pod, watch};
use crate::Api;

/// A pod with this label never `starts`, or never gets `ready`.
pub const NEVER: &str = "never";

pub(super) async fn play(api: Api, shared: Arc<Shared>) {
    watch::each_change(&api, &shared, "Pod", |pod| tend(&api, &shared, pod)).await;
}

/// Whether a live kubelet has nothing left to do for it.
pub(super) fn is_done_with(pod: &Value) -> bool {
    !pod::is_terminating(pod)
        && (pod["status"]["phase"] != "Pending" || pod["metadata"]["labels"][NEVER] == "starts")
}

async fn tend(api: &Api, shared: &Shared, pod: Value) -> Result<()> {
    if pod::node(&pod).is_none_or(|node| shared.is_dead(node)) || is_done_with(&pod) {
        return Ok(());
    } else if pod::is_terminating(&pod) {
        return stop(api, &pod).await;
    }
    let now = Time(Timestamp::now());
    let ready = if pod["metadata"]["labels"][NEVER].is_string() {
        "False"
    } else {
        "True"
    };
    let conditions = [("PodScheduled", "True"), ("Ready", ready)]
        .map(|(kind, status)| json!({"type": kind, "status": status, "lastTransitionTime": now}));
    let started = json!({
        "metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]},
        "status": {"phase": "Running", "startTime": now, "conditions": conditions},
    });
    api.patch(&format!("{}/status", pod::path(&pod)), &started)
        .await
        .map(drop)
}

/// A Job goes by the phase in which its pod ends.
pub(super) async fn stop(api: &Api, pod: &Value) -> Result<()> {
    if pod::is_owned_by(pod, "Job") && pod["status"]["phase"] != "Failed" {
        api.patch(
            &format!("{}/status", pod::path(pod)),
            &json!({"status": {"phase": "Failed"}}),
        )
        .await?;
    }
    remove_pod(api, pod).await
}
