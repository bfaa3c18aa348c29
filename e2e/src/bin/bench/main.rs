//! Measures the `zonewise` binary against its targets, and prints Markdown tables.

mod backlog;
mod cluster;
mod controller;
mod drains;
mod dump;
mod etcd;
mod files;
mod guard;
mod link;
mod live;
mod measure;
mod nomad;
mod patching;
mod pod_pages;
mod pod_zones;
mod switch;
mod table;
mod what_if;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand};

use cluster::Cluster;
use dump::Format;

/// Measures zonewise against its targets. With no command, runs every benchmark.
#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    benchmark: Option<Benchmark>,
    /// Cluster sizes, in place of each benchmark's own
    #[arg(long, global = true, value_delimiter = ',', value_name = "N,...")]
    nodes: Vec<NonZeroUsize>,
    /// Each figure is the median of this many runs; work that takes long runs once
    #[arg(long, global = true, default_value = "3")]
    runs: NonZeroUsize,
}

#[derive(Subcommand)]
enum Benchmark {
    /// Labelling a cluster, a node joining, and a restart
    Controller,
    /// How long zone styles are mixed during a switch
    Switch,
    /// What zone IDs on pods cost
    PodZones,
    /// Every report, from JSON and YAML dumps
    Files,
    /// `explain`, with as many different pending pods as there are nodes
    Backlog,
    /// Zones that fail, an upgrade of every node, and a large scale-up
    WhatIf,
    /// How a drain and an upgrade grow with replicas and with budgets
    Drains,
    /// `explain`, on Nomad's JSON
    Nomad,
    /// Every report, from the API server
    Live,
    /// The controller's check before a switch
    Guard,
    /// Only write the dumps that `files` reads, for profiling
    Dump {
        folder: PathBuf,
        #[arg(long, value_delimiter = ',', default_value = "json,yaml")]
        format: Vec<Format>,
    },
}

impl Benchmark {
    const ALL: [Self; 10] = [
        Self::Controller,
        Self::Switch,
        Self::PodZones,
        Self::Files,
        Self::Backlog,
        Self::WhatIf,
        Self::Nomad,
        Self::Live,
        Self::Drains,
        Self::Guard,
    ];

    fn usual_sizes(&self) -> &'static [usize] {
        match self {
            Self::Controller => &[1000, 5000],
            Self::Switch => &[1000],
            Self::Files | Self::Dump { .. } => &[files::SMALL, 50, 500, 5000],
            Self::Live => &[50, 1000],
            Self::Drains => &[300],
            Self::PodZones | Self::Backlog | Self::WhatIf | Self::Nomad | Self::Guard => &[5000],
        }
    }

    async fn run(&self, sizes: &[usize], runs: usize) -> Result<()> {
        let mut files = files::Files::default();
        for &nodes in if sizes.is_empty() {
            self.usual_sizes()
        } else {
            sizes
        } {
            match self {
                Self::Controller => controller::measure(nodes, runs).await?,
                Self::Switch => switch::measure(nodes, runs).await?,
                Self::PodZones => pod_zones::measure(nodes).await?,
                Self::Files => files.measure(nodes, runs).await?,
                Self::Backlog => backlog::measure(nodes, runs).await?,
                Self::WhatIf => what_if::measure(nodes, runs).await?,
                Self::Nomad => nomad::measure(nodes, runs).await?,
                Self::Live => live::measure(nodes, runs).await?,
                Self::Drains => drains::measure(nodes, runs).await?,
                Self::Guard => {
                    guard::measure(nodes).await?;
                    guard::measure_large_pods(nodes).await?;
                }
                Self::Dump { folder, format } => {
                    std::fs::create_dir_all(folder)?;
                    for &format in format {
                        println!("{}", dump::write(folder, &Cluster::new(nodes), format)?.display());
                    }
                }
            }
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let cli = Cli::parse();
    let sizes: Vec<usize> = cli.nodes.iter().map(|nodes| nodes.get()).collect();
    for benchmark in cli.benchmark.map_or(Benchmark::ALL.into(), |one| vec![one]) {
        benchmark.run(&sizes, cli.runs.get()).await?;
    }
    Ok(())
}
