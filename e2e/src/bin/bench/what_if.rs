//! `what-if`, beside `plan` on the same file.

use std::path::Path;

use anyhow::Result;
use serde_json::json;
use zonewise_builders::{spread_over, with, with_spec, workload};
use zonewise_e2e::{ZONE, Zonewise};

use crate::cluster::{Cluster, PODS_PER_NODE};
use crate::dump::{self, Format};
use crate::measure::{self, Cost, REPORT_CODES};
use crate::table::{self, Unit};

const ZONE_FAILS: &str = "what-if --zone-fails=us-east-1a";
const NODES_FOR_PLACING: usize = 1000;
const PODS_TO_PLACE: usize = 20_000;

pub async fn measure(nodes: usize, runs: usize) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let dump = |nodes| dump::write(folder.path(), &Cluster::new(nodes), Format::Json);
    table::heading(&format!(
        "A third fails: {nodes} nodes, {} pods",
        nodes * PODS_PER_NODE
    ));
    let tenth = report(ZONE_FAILS, &dump(nodes.div_ceil(10))?, runs).await?;
    let file = dump(nodes)?;
    let plan = report("plan", &file, runs).await?;
    let whole = report(ZONE_FAILS, &file, runs).await?;
    table::cost("A tenth of the cluster", tenth);
    table::cost("`plan`", plan);
    table::cost(&format!("`{ZONE_FAILS}`"), whole);
    table::figure("↳ time", whole.wall / plan.wall, Unit::Times("plan"), Some(4.0));
    table::figure("↳ peak memory", whole.peak_memory, Unit::Mebibytes, Some(300.0));
    table::figure(
        "↳ growth of time",
        whole.wall / tenth.wall,
        Unit::Times("a tenth of the size"),
        Some(20.0),
    );

    beside_plan("what-if", &file, plan, 6.0).await?;

    table::heading("The same cluster, with a budget for each workload");
    let file = dump::write(
        folder.path(),
        &Cluster {
            has_budgets: true,
            ..Cluster::new(nodes)
        },
        Format::Json,
    )?;
    let plan = report("plan", &file, runs).await?;
    table::cost("`plan`", plan);
    beside_plan("what-if --replace=pool", &file, plan, 10.0).await?;

    table::heading(&format!(
        "{PODS_TO_PLACE} new replicas, spread over the zones of {NODES_FOR_PLACING} nodes"
    ));
    let apply = report(
        &apply_spread(folder.path(), PODS_TO_PLACE)?,
        &dump(NODES_FOR_PLACING)?,
        runs,
    )
    .await?;
    table::cost("The whole command", apply);
    table::figure(
        "↳ time for 10,000 pods",
        apply.wall * 10_000.0 / PODS_TO_PLACE as f64,
        Unit::Seconds,
        Some(1.0),
    );
    Ok(())
}

async fn beside_plan(arguments: &str, file: &Path, plan: Cost, most: f64) -> Result<()> {
    let cost = report(arguments, file, 1).await?;
    table::cost(&format!("`{arguments}`"), cost);
    table::figure("↳ time", cost.wall / plan.wall, Unit::Times("plan"), Some(most));
    table::figure("↳ peak memory", cost.peak_memory, Unit::Mebibytes, Some(300.0));
    Ok(())
}

/// The arguments that apply a Deployment with a spread over zones, which is saved in `folder`.
pub fn apply_spread(folder: &Path, replicas: usize) -> Result<String> {
    let container = json!({"name": "main", "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}}});
    let pods = with(spread_over("fleet", ZONE), json!({"containers": [container]}));
    let spec = json!({"replicas": replicas, "template": {"metadata": {"labels": {"app": "fleet"}}}});
    let manifest = folder.join("manifest.json");
    std::fs::write(
        &manifest,
        with_spec(workload("Deployment", "fleet", pods), spec).to_string(),
    )?;
    Ok(format!("what-if --apply={}", manifest.display()))
}

pub async fn report(arguments: &str, file: &Path, runs: usize) -> Result<Cost> {
    let mut command = measure::report(&Zonewise::offline(), arguments)?;
    measure::command(command.arg("-f").arg(file), REPORT_CODES, runs).await
}
