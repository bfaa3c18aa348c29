//! Puts a generated cluster straight into etcd.
//!
//! Through the API, 150,000 pods and their statuses take longer than all benchmarks together. The API
//! server reads JSON from etcd too, though more slowly than the protobuf that it would have written.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use http::Request;
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use zonewise_builders::read::name;
use zonewise_e2e::{Rig, eventually_within, path_of};

use crate::cluster::Cluster;

/// etcd's default limit on the operations of one transaction.
const BATCH: usize = 128;

pub async fn load(rig: &mut Rig, cluster: &Cluster) -> Result<()> {
    for instance in cluster.nodes.iter().filter_map(|node| node.instance()) {
        rig.ec2.launch(instance.clone());
    }
    // Filling its cache in one read costs the API server less than following each write.
    rig.plane.kill_apiserver().await?;

    let etcd = kube::Client::try_from(kube::Config::new(rig.plane.etcd_url().parse()?))?;
    let (mut batch, mut last) = (Vec::new(), Value::Null);
    tokio::task::block_in_place(|| {
        cluster.generate(|object| {
            batch.push(put(&object)?);
            if object["kind"] == "Pod" {
                last = object;
            }
            if batch.len() == BATCH {
                Handle::current().block_on(commit(&etcd, std::mem::take(&mut batch)))?;
            }
            Ok(())
        })
    })?;
    commit(&etcd, batch).await?;

    rig.plane.start_apiserver().await?;
    // Unlike a get, a list with no limit waits for the cache.
    let last_pod = format!(
        "/api/v1/pods?resourceVersion=0&fieldSelector=metadata.name%3D{}",
        name(&last)
    );
    let is_cached = async || Ok(rig.api.list(&last_pod).await?.len() == 1);
    eventually_within(
        Duration::from_secs(300),
        "the API server to cache the pods",
        is_cached,
    )
    .await
}

/// Has the API server write each pod again, as protobuf, so that reading them costs what it does in a real cluster.
pub async fn convert_pods(rig: &Rig) -> Result<()> {
    let pods = rig
        .plane
        .kubectl(&["get", "pods", "--all-namespaces", "--no-headers"])
        .await?;
    let rewrite = async |line: &str| {
        let mut words = line.split_whitespace();
        let (namespace, name) = words.next().zip(words.next()).context("a line names a pod")?;
        rig.api
            .patch(&format!("/api/v1/namespaces/{namespace}/pods/{name}"), &json!({}))
            .await
            .map(drop)
    };
    stream::iter(pods.lines())
        .map(rewrite)
        .buffer_unordered(16)
        .try_collect()
        .await
}

fn put(object: &Value) -> Result<Value> {
    let path = path_of(object);
    let folder = match path.rsplit('/').nth(1).context("a path names its resource")? {
        "nodes" => "minions",
        "services" => "services/specs",
        resource => resource,
    };
    let key = match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/registry/{folder}/{namespace}/{}", name(object)),
        None => format!("/registry/{folder}/{}", name(object)),
    };
    Ok(
        json!({"request_put": {"key": ByteString(key.into()), "value": ByteString(serde_json::to_vec(object)?)}}),
    )
}

async fn commit(etcd: &kube::Client, puts: Vec<Value>) -> Result<()> {
    let request = Request::post("/v3/kv/txn").body(serde_json::to_vec(&json!({"success": puts}))?)?;
    let reply: Value = etcd.request(request).await?;
    ensure!(reply["succeeded"] == true, "etcd refused a batch: {reply}");
    Ok(())
}
