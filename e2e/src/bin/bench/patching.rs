//! The floor for any labeller, and the controller's progress against it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use zonewise_e2e::{Api, Controller, Node, Rig, fleet};

pub const EC2_DELAY: Duration = Duration::from_millis(50);
const CONCURRENCY: usize = 16;
const POLL: Duration = Duration::from_millis(20);
const DEADLINE: Duration = Duration::from_secs(300);

/// A cluster of unlabelled nodes, with a slow EC2.
pub async fn cluster(nodes: usize, switch: Option<bool>) -> Result<(Rig, Vec<Node>)> {
    let (rig, nodes) = (Rig::start_with_switch(switch).await?, fleet(nodes));
    rig.ec2.set_lag(EC2_DELAY);
    rig.join(&nodes).await?;
    Ok((rig, nodes))
}

/// Seconds for one bare patch a node, as the controller's own account, so that it meets the same admission policy.
pub async fn floor(rig: &Rig, nodes: &[Node], labels: impl Fn(&Node) -> Value) -> Result<f64> {
    let api = Api::connect(&rig.kubeconfig).await?;
    let started = Instant::now();
    patch_all(&api, nodes, labels).await?;
    Ok(started.elapsed().as_secs_f64())
}

/// Asks for metadata only and parses nothing: no patch is cheaper.
pub async fn patch_all(api: &Api, nodes: &[Node], labels: impl Fn(&Node) -> Value) -> Result<()> {
    let (client, requests) = (api.client(), kube::core::Request::new("/api/v1/nodes"));
    let params = PatchParams {
        field_manager: Some("bench".into()),
        ..PatchParams::default()
    };
    let patch = async |node: &Node| {
        let body = Patch::Merge(json!({"metadata": {"labels": labels(node)}}));
        client
            .request_text(requests.patch_metadata(node.name(), &params, &body)?)
            .await?;
        anyhow::Ok(())
    };
    stream::iter(nodes)
        .map(patch)
        .buffer_unordered(CONCURRENCY)
        .try_collect()
        .await
}

/// Waits for the controller to patch this many nodes, and returns a span that holds all those patches.
///
/// It follows the controller's own counter, because a second watch would load the API server in a way
/// that the floor does not. The caller checks the labels afterwards.
pub async fn patches(controller: &Controller, nodes: usize) -> Result<std::ops::Range<Instant>> {
    let started = Instant::now();
    let mut none_yet = started;
    loop {
        let asked = Instant::now();
        let done = controller
            .metric("zonewise_node_patches_total", &[("result", "ok")])
            .await
            .unwrap_or(0.0);
        if done >= nodes as f64 {
            return Ok(none_yet..Instant::now());
        } else if done == 0.0 {
            none_yet = asked;
        }
        ensure!(
            started.elapsed() < DEADLINE,
            "only {done} nodes were patched:\n{}",
            controller.process.log_tail()
        );
        // Polling takes the processor from the API server, so it is close only near the start and the end.
        let remaining = Duration::from_micros(500).mul_f64(nodes as f64 - done);
        tokio::time::sleep(if done == 0.0 { POLL } else { remaining.max(POLL) }).await;
    }
}
