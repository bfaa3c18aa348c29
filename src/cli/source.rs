//! The flags that all reports share, and the input that they name.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish};
use zonewise_topology::ZoneTable;
use zonewise_topology::labelling::Survey;
use zonewise_topology::model::{Cluster, Kind};

use crate::cluster::access::{self, Access};
use crate::cluster::live::{self, List, Reader};
use crate::cluster::{files, zone_map};
use crate::report::{self, Format};

#[derive(clap::Args)]
#[command(next_help_heading = "Input")]
pub struct Source {
    /// Read this file, folder or `-` in place of a live cluster (repeatable)
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// The namespace of the pods to explain; other reports always cover the whole cluster
    #[arg(short, long, value_name = "NS", value_parser = super::namespace)]
    pub namespace: Option<String>,
    /// Explain pods of every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
}

#[derive(clap::Args)]
pub struct ReportArgs {
    /// How to print the report
    #[arg(short, long, value_enum, default_value_t = Format::Table, value_name = "FORMAT")]
    pub output: Format,
    #[command(flatten)]
    pub source: Source,
    /// Names and IDs: `aws ec2 describe-availability-zones` output, or a `name: id` map
    #[arg(long, value_name = "FILE")]
    zone_map: Option<PathBuf>,
}

/// A live cluster, ready to be read.
pub struct Live {
    pub reader: Reader,
    /// The context's namespace.
    pub namespace: String,
}

pub enum Input {
    Saved(Box<Cluster>),
    Live(Live),
}

impl Source {
    pub async fn open(&self, access: &Access) -> Result<Input> {
        if !self.files.is_empty() {
            return Ok(Input::Saved(Box::new(files::read(&self.files)?)));
        }
        let config = access.config().await?;
        let namespace = config.default_namespace.clone();
        let progress = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        let reader =
            Reader::new(access::client(config, Duration::from_secs(30))?, |_| true).showing(progress);
        Ok(Input::Live(Live { reader, namespace }))
    }

    /// Reads the files, or else lists `needed` and as many of `wanted` as are allowed.
    pub async fn read(&self, access: &Access, needed: &[Kind], wanted: &[Kind]) -> Result<Cluster> {
        match self.open(access).await? {
            Input::Saved(cluster) => Ok(*cluster),
            Input::Live(Live { reader, .. }) => {
                let cluster = reader
                    .read(Cluster::default(), needed.iter().chain(wanted).copied().map(List::all))
                    .await?;
                live::require(&cluster, needed)?;
                Ok(cluster)
            }
        }
    }
}

impl ReportArgs {
    pub fn zone_map(&self) -> Result<ZoneTable> {
        self.zone_map.as_deref().map(zone_map::read).transpose().map(Option::unwrap_or_default)
    }

    pub async fn read(
        &self,
        access: &Access,
        needed: &[Kind],
        wanted: &[Kind],
    ) -> Result<(&'static Cluster, Survey<'static>)> {
        let zone_map = self.zone_map()?;
        Ok(survey(self.source.read(access, needed, wanted).await?, zone_map))
    }
}

/// The cluster is never freed: the program ends with its report, and freeing 150,000 pods takes a while.
pub fn survey(cluster: Cluster, zone_map: ZoneTable) -> (&'static Cluster, Survey<'static>) {
    let cluster: &Cluster = Box::leak(Box::new(cluster));
    let (mut known, unusable) = cluster.state();
    for (path, error) in &unusable {
        report::note(&format!("passing over the ConfigMap {path}: {error}"));
    }
    known.zones.extend(zone_map.iter().cloned());
    (cluster, Survey::new(&cluster.nodes, &known))
}
