//! The reports on a live cluster, beside kubectl reading all its pods once.

use std::time::Instant;

use anyhow::Result;
use zonewise_e2e::Rig;

use crate::cluster::{Cluster, NARROWED, PODS_PER_NODE};
use crate::etcd;
use crate::link::{self, Link};
use crate::measure::{self, Cost, REPORT_CODES, REPORTS};
use crate::table::{self, Unit};

const SIZE_WITH_TARGETS: usize = 1000;

/// Loads the cluster, and times kubectl on it.
async fn start(cluster: &Cluster, title: &str, runs: usize) -> Result<(Rig, Cost)> {
    let nodes = cluster.nodes.len();
    let mut rig = Rig::start().await?;
    etcd::load(&mut rig, cluster).await?;
    etcd::convert_pods(&rig).await?;
    table::heading(&format!("{title}: {nodes} nodes, {} pods", nodes * PODS_PER_NODE));

    let mut read_pods = rig.plane.kubectl_command().await?;
    read_pods.args(["get", "--raw", "/api/v1/pods"]);
    // The first read of a fresh API server is slower, which would flatter the reports.
    measure::command(&mut read_pods, &[0], 1).await?;
    let kubectl = measure::command(&mut read_pods, &[0], runs).await?;
    table::cost("`kubectl get --raw /api/v1/pods`", kubectl);
    Ok((rig, kubectl))
}

pub async fn measure(nodes: usize, runs: usize) -> Result<()> {
    let (rig, kubectl) = start(&Cluster::new(nodes), "Live", runs).await?;
    let target = |limit| (nodes == SIZE_WITH_TARGETS).then_some(limit);
    for (encoding, accept) in [
        ("JSON", "application/json"),
        ("protobuf", "application/vnd.kubernetes.protobuf"),
    ] {
        let what = format!("The API server alone: all pods as {encoding}, not decoded");
        let started = Instant::now();
        let bytes = download_pods(&rig, accept).await?;
        table::figure(&what, started.elapsed().as_secs_f64(), Unit::Seconds, None);
        table::figure("↳ MB, uncompressed", bytes as f64 / 1e6, Unit::Count, None);
    }

    let report = async |args: &str, note: &str| -> Result<Cost> {
        let cost = measure::command(&mut measure::report(&rig.admin(), args)?, REPORT_CODES, runs).await?;
        table::cost(&format!("`{args}`{note}"), cost);
        Ok(cost)
    };
    let beside_kubectl = |cost: Cost, limit| {
        table::figure(
            "↳ time",
            cost.wall / kubectl.wall,
            Unit::Times("kubectl"),
            target(limit),
        )
    };

    for args in REPORTS.into_iter().chain([
        "snapshot",
        "zones",
        "what-if --zone-fails=us-east-1a",
        "explain -n kube-system",
    ]) {
        let cost = report(args, "").await?;
        if args == "explain -A" {
            beside_kubectl(cost, 0.5);
            table::figure("↳ peak memory", cost.peak_memory, Unit::Mebibytes, target(60.0));
        }
    }
    for (index, note) in NARROWED.iter().enumerate() {
        let args = format!("explain -n team-{index} pending-{index}");
        beside_kubectl(report(&args, &format!(" ({note})")).await?, 0.5);
    }
    if nodes <= SIZE_WITH_TARGETS {
        over_a_slow_link(&rig, target(1.1)).await?;
    }
    Ok(())
}

/// `explain -A`, where no pod is stuck.
pub async fn measure_healthy(nodes: usize, runs: usize) -> Result<()> {
    let (rig, kubectl) = start(
        &Cluster {
            pending: 0,
            ..Cluster::new(nodes)
        },
        "No pod is stuck",
        runs,
    )
    .await?;
    let healthy = measure::command(&mut measure::report(&rig.admin(), "explain -A")?, &[0], runs).await?;
    table::cost("`explain -A`", healthy);
    let target = (nodes == SIZE_WITH_TARGETS).then_some(0.1);
    table::figure(
        "↳ time",
        healthy.wall / kubectl.wall,
        Unit::Times("kubectl"),
        target,
    );
    Ok(())
}

async fn download_pods(rig: &Rig, accept: &str) -> Result<u64> {
    let request = http::Request::get("/api/v1/pods")
        .header(http::header::ACCEPT, accept)
        .body(Vec::new())?;
    let body = rig.api.client().request_stream(request).await?;
    Ok(futures::io::copy_buf(body, &mut futures::io::sink()).await?)
}

async fn over_a_slow_link(rig: &Rig, target: Option<f64>) -> Result<()> {
    let link = Link::start(rig.plane.url().trim_start_matches("https://").parse()?).await?;
    table::heading(&format!(
        "The same at {} Mbit/s and {:?}",
        link::BITS_A_SECOND / 1e6,
        link::ROUND_TRIP
    ));
    let mut read_pods = rig.plane.kubectl_command().await?;
    read_pods.args([&link.flag(), "get", "--raw", "/api/v1/pods"]);
    table::cost(
        "`kubectl get --raw /api/v1/pods`",
        measure::command(&mut read_pods, &[0], 1).await?,
    );
    let kubectl = link.take_megabytes();
    table::figure("↳ MB", kubectl, Unit::Count, None);
    for args in [
        "explain -A",
        "explain -n team-1 pending-1",
        "explain -n team-3 pending-3",
        "explain -n kube-system",
        "nodes",
    ] {
        let mut command = measure::report(&rig.admin(), &format!("{args} {}", link.flag()))?;
        table::cost(
            &format!("`{args}`"),
            measure::command(&mut command, REPORT_CODES, 1).await?,
        );
        table::figure(
            "↳ bytes",
            link.take_megabytes() / kubectl,
            Unit::Times("kubectl"),
            target,
        );
    }
    Ok(())
}
