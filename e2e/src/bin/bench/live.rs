//! The reports on a live cluster, beside kubectl reading all its pods once.

use anyhow::Result;
use zonewise_e2e::Rig;

use crate::cluster::{Cluster, NARROWED, PODS_PER_NODE};
use crate::etcd;
use crate::measure::{self, Cost, REPORT_CODES, REPORTS};
use crate::table::{self, Unit};

const SIZE_WITH_TARGETS: usize = 1000;

pub async fn measure(nodes: usize, runs: usize) -> Result<()> {
    let mut rig = Rig::start().await?;
    etcd::load(&mut rig, &Cluster::new(nodes)).await?;
    let target = |limit| (nodes == SIZE_WITH_TARGETS).then_some(limit);
    table::heading(&format!("Live: {nodes} nodes, {} pods", nodes * PODS_PER_NODE));

    let mut read_pods = rig.plane.kubectl_command().await?;
    read_pods.args(["get", "--raw", "/api/v1/pods"]);
    // The first read of a fresh API server is slower, which would flatter the reports.
    measure::command(&mut read_pods, &[0], 1).await?;
    let kubectl = measure::command(&mut read_pods, &[0], runs).await?;
    table::cost("`kubectl get --raw /api/v1/pods`", kubectl);

    let report = async |args: &str, note: &str| -> Result<Cost> {
        let cost = measure::command(&mut measure::report(&rig.admin(), args)?, REPORT_CODES, runs).await?;
        table::cost(&format!("`{args}`{note}"), cost);
        Ok(cost)
    };
    let beside_kubectl = |cost: Cost, limit| {
        table::figure("↳ time", cost.wall / kubectl.wall, Unit::Times("kubectl"), target(limit))
    };

    for args in REPORTS.into_iter().chain(["snapshot"]) {
        let cost = report(args, "").await?;
        if args == "explain -A" {
            beside_kubectl(cost, 1.3);
            table::figure("↳ peak memory", cost.peak_memory, Unit::Mebibytes, target(60.0));
        }
    }
    for (index, note) in NARROWED.iter().enumerate() {
        let args = format!("explain -n team-{index} pending-{index}");
        beside_kubectl(report(&args, &format!(" ({note})")).await?, 0.35);
    }
    Ok(())
}
