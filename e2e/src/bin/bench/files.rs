//! The reports on saved clusters, beside Python reading the same file.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use zonewise_e2e::{Command, Zonewise, run};

use crate::cluster::{Cluster, PODS_PER_NODE};
use crate::dump::{self, Format};
use crate::measure::{self, Cost, REPORT_CODES, REPORTS, median};
use crate::table::{self, Unit};

pub const SMALL: usize = 5;
const LARGEST: usize = 5000;
/// Writing more as YAML takes minutes.
const LARGEST_IN_YAML: usize = 500;
const REPORTS_WITH_TARGETS: [&str; 2] = ["plan", "explain -A"];

/// Times the load alone, without the interpreter's start or the freeing of the result.
const JSON_LOAD: &str = "
import gc, json, os, sys, time
gc.disable()
started = time.perf_counter()
loaded = json.load(open(sys.argv[1]))
print(time.perf_counter() - started, flush=True)
os._exit(0)
";

/// Remembers the smaller sizes, to show how costs grow.
#[derive(Default)]
pub struct Files {
    json_costs: BTreeMap<(usize, &'static str), Cost>,
}

impl Files {
    pub async fn measure(&mut self, nodes: usize, runs: usize) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let formats = [Format::Json, Format::Yaml].into_iter();
        for format in formats.filter(|format| *format == Format::Json || nodes <= LARGEST_IN_YAML) {
            let file = dump::write(folder.path(), &Cluster::new(nodes), format)?;
            let (kind, megabytes) = (
                format.extension().to_uppercase(),
                file.metadata()?.len() as f64 / 1e6,
            );
            table::heading(&format!(
                "From {kind}: {nodes} nodes, {} pods, {megabytes:.1} MB",
                nodes * PODS_PER_NODE
            ));

            let python = if format == Format::Json {
                Some(python_load(&file, runs).await?)
            } else {
                None
            };
            for report in REPORTS.into_iter().chain(["zones", "snapshot"]) {
                let mut command = measure::report(&Zonewise::offline(), report)?;
                let cost = measure::command(command.arg("-f").arg(&file), REPORT_CODES, runs).await?;
                if nodes == SMALL {
                    table::figure(&format!("`{report}`"), cost.wall, Unit::Seconds, Some(0.020));
                    continue;
                }
                table::cost(&format!("`{report}`"), cost);
                if let Some(python) = python.filter(|_| REPORTS_WITH_TARGETS.contains(&report)) {
                    self.compare(nodes, report, cost, python);
                }
            }
        }
        Ok(())
    }

    fn compare(&mut self, nodes: usize, report: &'static str, cost: Cost, python: f64) {
        self.json_costs.insert((nodes, report), cost);
        let target = |limit| (nodes == LARGEST).then_some(limit);
        table::figure("↳ time", cost.wall / python, Unit::Times("Python"), target(0.75));
        if nodes == LARGEST {
            table::figure("↳ peak memory", cost.peak_memory, Unit::Mebibytes, Some(200.0));
        }
        if let Some(tenth) = self.json_costs.get(&(nodes / 10, report)) {
            let unit = Unit::Times("a tenth of the size");
            table::figure("↳ growth of time", cost.wall / tenth.wall, unit, target(10.0));
            table::figure(
                "↳ growth of memory",
                cost.peak_memory / tenth.peak_memory,
                unit,
                target(10.0),
            );
        }
    }
}

async fn python_load(file: &Path, runs: usize) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..runs {
        let output = run(Command::new("python3").args(["-c", JSON_LOAD]).arg(file)).await;
        times.push(
            output
                .context("the baseline needs python3")?
                .success()?
                .trim()
                .parse()?,
        );
    }
    let time = median(times);
    table::figure("Python's `json.load`, collector off", time, Unit::Seconds, None);
    Ok(time)
}
