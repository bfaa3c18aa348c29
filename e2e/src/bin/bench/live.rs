//! The reports on a live cluster, beside kubectl reading all its pods once.

use std::time::Instant;

use anyhow::Result;
use zonewise_builders::read;
use zonewise_e2e::Rig;

use crate::cluster::{Cluster, NARROWED, PODS_PER_NODE};
use crate::link::{self, Link};
use crate::measure::{self, Cost, REPORT_CODES, REPORTS};
use crate::table::{self, Unit};
use crate::{etcd, what_if};

const SIZE_WITH_TARGETS: usize = 1000;
const REPLICAS_PER_NODE: usize = 5;

pub async fn measure(nodes: usize, runs: usize) -> Result<()> {
    let mut rig = Rig::start().await?;
    etcd::load(&mut rig, &Cluster::new(nodes)).await?;
    etcd::convert_pods(&rig).await?;
    table::heading(&format!("Live: {nodes} nodes, {} pods", nodes * PODS_PER_NODE));

    let mut read_pods = rig.plane.kubectl_command().await?;
    read_pods.args(["get", "--raw", "/api/v1/pods"]);
    // The first read of a fresh API server is slower, which would flatter the reports.
    measure::command(&mut read_pods, &[0], 1).await?;
    let kubectl = measure::command(&mut read_pods, &[0], runs).await?;
    table::cost("`kubectl get --raw /api/v1/pods`", kubectl);

    let target = |limit| (nodes == SIZE_WITH_TARGETS).then_some(limit);
    let server = server_alone(&rig, "JSON", "application/json").await?;
    server_alone(&rig, "protobuf", "application/vnd.kubernetes.protobuf").await?;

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
        "what-if --replace=pool",
        "explain -n kube-system",
    ]) {
        let cost = report(args, "").await?;
        if args == "explain -A" {
            beside_kubectl(cost, 0.5);
            table::figure(
                "↳ time",
                cost.wall / server,
                Unit::Times("the API server alone"),
                target(1.1),
            );
            table::figure("↳ peak memory", cost.peak_memory, Unit::Mebibytes, target(60.0));
        }
    }
    for (index, note) in NARROWED.iter().enumerate() {
        let args = format!("explain -n team-{index} pending-{index}");
        beside_kubectl(report(&args, &format!(" ({note})")).await?, 0.5);
    }
    let folder = tempfile::tempdir()?;
    let replicas = REPLICAS_PER_NODE * nodes;
    let mut apply = measure::report(&rig.admin(), &what_if::apply_spread(folder.path(), replicas)?)?;
    let apply = measure::command(&mut apply, REPORT_CODES, runs).await?;
    table::cost(&format!("`what-if --apply` of {replicas} spread replicas"), apply);
    table::figure(
        "↳ time",
        apply.wall / server,
        Unit::Times("the API server alone"),
        None,
    );

    if nodes <= SIZE_WITH_TARGETS {
        over_a_slow_link(&rig, target(1.1)).await?;
    }

    table::heading("The same, once no pod is stuck");
    for pod in rig
        .api
        .list("/api/v1/pods?fieldSelector=status.phase%3DPending")
        .await?
    {
        rig.api
            .delete(&format!(
                "/api/v1/namespaces/{}/pods/{}",
                read::namespace(&pod),
                read::name(&pod)
            ))
            .await?;
    }
    let healthy = measure::command(&mut measure::report(&rig.admin(), "explain -A")?, &[0], runs).await?;
    table::cost("`explain -A`", healthy);
    beside_kubectl(healthy, 0.1);
    Ok(())
}

/// Returns the seconds that it takes to send all pods, gzipped.
async fn server_alone(rig: &Rig, encoding: &str, accept: &str) -> Result<f64> {
    let started = Instant::now();
    let bytes = download_pods(rig, accept).await?;
    let seconds = started.elapsed().as_secs_f64();
    table::figure(
        &format!("The API server alone: all pods as {encoding}, not decoded"),
        seconds,
        Unit::Seconds,
        None,
    );
    table::figure("↳ MB, uncompressed", bytes as f64 / 1e6, Unit::Count, None);
    Ok(seconds)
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
