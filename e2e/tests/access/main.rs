//! Reaching a real API server: every way that kubectl can, and with few rights.

mod certificates;
mod connecting;
mod credentials;
mod gateway;
mod oidc;
mod rights;
mod secrets;

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_builders::runnable_pod;
use zonewise_e2e::{ControlPlane, Node};

/// Two labelled nodes, and in `shop` a pod that fits neither.
async fn cluster() -> Result<ControlPlane> {
    let plane = ControlPlane::start().await?;
    let nodes = [Node::ec2("a", "us-east-1a"), Node::ec2("b", "us-east-1b")];
    plane
        .api
        .create_all(nodes.map(|node| node.labelled().json()))
        .await?;
    plane.kubectl(&["create", "namespace", "shop"]).await?;
    plane
        .api
        .create(&pod("stuck", json!({"nodeSelector": {"pool": "none"}})))
        .await?;
    Ok(plane)
}

fn pod(name: &str, spec: Value) -> Value {
    runnable_pod(&format!("shop/{name}"), spec)
}
