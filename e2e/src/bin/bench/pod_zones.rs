//! What zone IDs on pods cost: a bind, the data, and the writes.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use zonewise_e2e::pod_zones::{self, GATES, PODS, PUBLISH, PUBLISHED_IDS};
use zonewise_e2e::{ControlPlane, Node, Rig, ZONE_ID, eventually_within};

use crate::measure::median;
use crate::patching::EC2_DELAY;
use crate::table::{self, Unit};

const BINDS: usize = 300;
const BURST: usize = 1000;
const SINGLE_JOINS: usize = 20;
const POLL: Duration = Duration::from_millis(5);

/// A node with a name as long as EC2's longest.
fn node(index: usize) -> Node {
    let name = format!(
        "ip-172-131-{}-{}.ap-southeast-2.compute.internal",
        100 + index / 100,
        100 + index % 100
    );
    Node::ec2(&name, ["us-east-1a", "us-east-1b", "us-east-1c"][index % 3])
}

pub async fn measure(size: usize) -> Result<()> {
    let rig = pod_zones::install(ControlPlane::start_with(&GATES).await?, &json!({})).await?;
    rig.ec2.set_lag(EC2_DELAY);
    let nodes: Vec<Node> = (0..size).map(|index| node(index).labelled()).collect();
    let (first, burst) = nodes.split_at(size.saturating_sub(BURST));
    rig.join(first).await?;
    let mut controller = rig.zonewise.start(&[PUBLISH]).await?;
    published_bytes(&rig, first.len()).await?;

    let writes = || {
        anyhow::Ok(
            rig.writes()?
                .iter()
                .filter(|write| write.name == "zonewise-zone-ids")
                .count(),
        )
    };
    let before = writes()?;
    rig.join(burst).await?;
    let bytes = published_bytes(&rig, size).await?;
    let burst_writes = writes()? - before;

    let mut slowest: f64 = 0.0;
    for index in size..size + SINGLE_JOINS {
        slowest = slowest.max(seconds_from_label_to_pods(&rig, node(index)).await?);
    }
    controller.terminate().await?;

    let with = bind(&rig, "with", &nodes, true).await?;
    rig.plane.helm(&["uninstall", "zonewise"], &json!({})).await?;
    // The API server drops a policy within a second.
    tokio::time::sleep(Duration::from_secs(2)).await;
    let without = bind(&rig, "without", &nodes, false).await?;

    table::heading(&format!("Zone IDs on pods: {size} nodes"));
    table::figure(
        "A bind without the policies, median, in ms",
        without * 1e3,
        Unit::Count,
        None,
    );
    table::figure(
        "↳ more with them, in ms",
        (with - without) * 1e3,
        Unit::Count,
        Some(5.0),
    );
    table::figure(
        "The ConfigMap, in KiB",
        (bytes / 1024) as f64,
        Unit::Count,
        Some(512.0),
    );
    table::figure(
        &format!("Its writes while {} nodes join", burst.len()),
        burst_writes as f64,
        Unit::Count,
        None,
    );
    table::figure(
        "From a node's label to its pods' ID, at worst",
        slowest,
        Unit::Seconds,
        Some(1.0),
    );
    Ok(())
}

/// Waits until this many nodes are published, and returns the size of the ConfigMap.
async fn published_bytes(rig: &Rig, nodes: usize) -> Result<usize> {
    let size = async || anyhow::Ok(rig.api.get(PUBLISHED_IDS).await?.to_string());
    let has_all = async || Ok(size().await?.matches(".internal").count() == nodes);
    eventually_within(Duration::from_secs(120), "every node to be published", has_all).await?;
    Ok(size().await?.len())
}

/// Joins follow each other at once, so each meets the pause after a write.
async fn seconds_from_label_to_pods(rig: &Rig, node: Node) -> Result<f64> {
    rig.join(std::slice::from_ref(&node)).await?;
    while !rig.api.labels(node.name()).await?.contains_key(ZONE_ID) {
        tokio::time::sleep(POLL).await;
    }
    let labelled = Instant::now();
    while pod_zones::id_on(&rig.api, node.name()).await?.is_none() {
        tokio::time::sleep(POLL).await;
    }
    Ok(labelled.elapsed().as_secs_f64())
}

/// The median seconds for one bind, on nodes from all over the list.
async fn bind(rig: &Rig, prefix: &str, nodes: &[Node], gets_id: bool) -> Result<f64> {
    let name = |index| format!("{prefix}-{index}");
    rig.api
        .create_all((0..BINDS).map(|index| pod_zones::pod(&name(index), None)))
        .await?;
    let mut seconds = Vec::new();
    for index in 0..BINDS {
        let node = &nodes[index * nodes.len() / BINDS];
        let started = Instant::now();
        pod_zones::bind(&rig.api, &name(index), node.name()).await?;
        seconds.push(started.elapsed().as_secs_f64());
        let pod = rig.api.get(&format!("{PODS}/{}", name(index))).await?;
        ensure!(
            pod_zones::id_of(&pod) == gets_id.then(|| node.zone_id()),
            "{} has a wrong ID",
            name(index)
        );
    }
    Ok(median(seconds))
}
