//! The controller: labelling a whole cluster, a restart, and nodes that join one at a time.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::json;
use zonewise_e2e::{LabelRecorder, Node, REGION, Rig, ZONE, ZONE_ID, eventually_some};

use crate::measure::{Cost, median};
use crate::patching::{self, EC2_DELAY};
use crate::table::{self, Unit};

const JOINS: usize = 21;
const REST: Duration = Duration::from_secs(5);

pub async fn measure(size: usize, runs: usize) -> Result<()> {
    let (rig, nodes) = patching::cluster(size, None).await?;
    let unlabel = async || {
        patching::patch_all(
            &rig.api,
            &nodes,
            |_| json!({ZONE: null, ZONE_ID: null, REGION: null}),
        )
        .await
    };
    let labels = |node: &Node| json!({ZONE: node.zone(), ZONE_ID: node.zone_id(), REGION: "us-east-1"});

    let (mut floors, mut costs, mut traffic) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..runs {
        unlabel().await?;
        floors.push(patching::floor(&rig, &nodes, labels).await?);
        unlabel().await?;

        let before = Traffic::so_far(&rig)?;
        let started = Instant::now();
        let controller = rig.zonewise.spawn(&[])?;
        let finished = patching::patches(&controller, size).await?.end;
        costs.push(Cost::new(finished - started, controller.process.usage()?));
        rig.wait_until_labelled(&nodes).await?;
        traffic.push(before.since(&rig)?);
    }

    let (floor, cost) = (median(floors), Cost::median(&costs));
    let at = |wanted: usize, limit: f64| (size == wanted).then_some(limit);
    table::heading(&format!(
        "The controller: {size} nodes, EC2 answering in {EC2_DELAY:?}"
    ));
    table::figure(
        "Floor: one bare patch a node, 16 at a time",
        floor,
        Unit::Seconds,
        None,
    );
    table::figure(
        "Labelling all, from process start",
        cost.wall,
        Unit::Seconds,
        None,
    );
    table::figure(
        "↳ time",
        cost.wall / floor,
        Unit::Times("floor"),
        at(1000, 1.25).or(at(5000, 1.25)),
    );
    table::figure("↳ CPU", cost.cpu, Unit::Seconds, at(1000, 0.6));
    table::figure(
        "↳ peak memory",
        cost.peak_memory,
        Unit::Mebibytes,
        at(1000, 28.0).or(at(5000, 40.0)),
    );
    let most = |count: fn(&Traffic) -> usize| traffic.iter().map(count).max().unwrap_or(0) as f64;
    table::figure("↳ EC2 calls", most(|t| t.ec2_calls), Unit::Count, at(1000, 12.0));
    table::figure(
        "↳ writes to each node",
        most(|t| t.node_writes) / size as f64,
        Unit::Count,
        Some(1.0),
    );
    table::figure("↳ other API writes", most(|t| t.other_writes), Unit::Count, None);

    restart_then_join(&rig, size).await
}

async fn restart_then_join(rig: &Rig, size: usize) -> Result<()> {
    let before = Traffic::so_far(rig)?;
    let controller = rig.zonewise.start(&[]).await?;
    controller
        .wait_for_metric("zonewise_nodes", &[("state", "ok")], size as f64)
        .await?;
    tokio::time::sleep(REST).await;
    let restart = before.since(rig)?;
    table::figure("A restart: API writes", restart.writes(), Unit::Count, Some(0.0));
    table::figure("↳ EC2 calls", restart.ec2_calls as f64, Unit::Count, None);

    let before = Traffic::so_far(rig)?;
    tokio::time::sleep(REST).await;
    let rest = before.since(rig)?;
    let what = format!("{REST:?} at rest: API writes and EC2 calls");
    table::figure(
        &what,
        rest.writes() + rest.ec2_calls as f64,
        Unit::Count,
        Some(0.0),
    );

    let recorder = LabelRecorder::start(&rig.api).await?;
    let mut waits = Vec::new();
    for index in 0..JOINS {
        waits.push(join(rig, &recorder, index).await?);
    }
    let limit = EC2_DELAY + Duration::from_millis(20);
    table::figure(
        "One node joining, median",
        median(waits),
        Unit::Seconds,
        Some(limit.as_secs_f64()),
    );
    Ok(())
}

/// Adds a node, and returns the seconds between a watch showing it and showing its zone ID.
pub async fn join(rig: &Rig, recorder: &LabelRecorder, index: usize) -> Result<f64> {
    let node = Node::ec2(&format!("joiner-{index}"), "us-east-1a").realistic();
    rig.join(std::slice::from_ref(&node)).await?;
    // Polling now would compete with the controller for the processor.
    tokio::time::sleep(4 * EC2_DELAY).await;
    eventually_some("a new node to be labelled", async || {
        let mut history = recorder.history();
        history.retain(|sighting| sighting.node == node.name());
        let joined = history.first().context("the watch has not shown it")?.at;
        let labelled = history
            .iter()
            .find(|sighting| sighting.labels.contains_key(ZONE_ID));
        Ok(labelled.map(|sighting| (sighting.at - joined).as_secs_f64()))
    })
    .await
}

/// What the controller's account has asked of the API server and of EC2.
struct Traffic {
    node_writes: usize,
    other_writes: usize,
    ec2_calls: usize,
}

impl Traffic {
    fn so_far(rig: &Rig) -> Result<Self> {
        let writes = rig.writes()?.into_iter();
        let (nodes, others): (Vec<_>, Vec<_>) = writes.partition(|request| request.resource == "nodes");
        Ok(Self {
            node_writes: nodes.len(),
            other_writes: others.len(),
            ec2_calls: rig.ec2.total_calls(),
        })
    }

    fn since(&self, rig: &Rig) -> Result<Self> {
        let now = Self::so_far(rig)?;
        Ok(Self {
            node_writes: now.node_writes - self.node_writes,
            other_writes: now.other_writes - self.other_writes,
            ec2_calls: now.ec2_calls - self.ec2_calls,
        })
    }

    fn writes(&self) -> f64 {
        (self.node_writes + self.other_writes) as f64
    }
}
