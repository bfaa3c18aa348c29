//! `explain` where very many pods are pending.

use anyhow::Result;
use zonewise_e2e::Zonewise;

use crate::cluster::{Cluster, PODS_PER_NODE};
use crate::dump::{self, Format};
use crate::measure::{self, Cost, REPORT_CODES};
use crate::table::{self, Unit};

/// With few running pods, the time that it takes to read them cannot hide that of the verdicts.
const FEW_PODS_PER_NODE: usize = 4;
const TWINS: usize = 1000;

pub async fn measure(nodes: usize, runs: usize) -> Result<()> {
    for pods_per_node in [FEW_PODS_PER_NODE, PODS_PER_NODE] {
        table::heading(&format!(
            "A backlog: {nodes} nodes, with {pods_per_node} pods each"
        ));
        let backlog = |nodes| Cluster {
            pending: nodes,
            pods_per_node,
            ..Cluster::new(nodes)
        };
        let tenth = explain(&backlog(nodes.div_ceil(10)), "table", runs).await?;
        let whole = explain(&backlog(nodes), "table", runs).await?;
        table::cost("A tenth of the nodes and pods", tenth);
        table::cost(&format!("{nodes} different pending pods"), whole);
        table::figure(
            "↳ growth of CPU",
            whole.cpu / tenth.cpu,
            Unit::Times("a tenth of the size"),
            Some(20.0),
        );
        table::figure("↳ peak memory", whole.peak_memory, Unit::Mebibytes, Some(200.0));
        let twins = Cluster {
            pending: 0,
            twins: TWINS,
            ..backlog(nodes)
        };
        table::cost(
            &format!("{TWINS} pods that differ only in a label"),
            explain(&twins, "table", runs).await?,
        );
        let some = Cluster {
            pending: nodes.div_ceil(10),
            ..backlog(nodes)
        };
        table::cost(
            &format!("{} different pods, as JSON", some.pending),
            explain(&some, "json", runs).await?,
        );
    }
    Ok(())
}

async fn explain(cluster: &Cluster, output: &str, runs: usize) -> Result<Cost> {
    let folder = tempfile::tempdir()?;
    let file = dump::write(folder.path(), cluster, Format::Json)?;
    let mut command = measure::report(&Zonewise::offline(), &format!("explain -A -o {output}"))?;
    measure::command(command.arg("-f").arg(&file), REPORT_CODES, runs).await
}
