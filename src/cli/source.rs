//! The flags that all reports share, and the input that they name.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use zonewise_model::state::ControllerState;
use zonewise_model::{Cluster, Kind, ZoneTable, text};
use zonewise_topology::labelling::Survey;

use crate::cluster::access::{self, Access};
use crate::cluster::live::{self, List, Reader};
use crate::cluster::saved::{self, zone_map};
use crate::report::{self, Format};

const LONGEST_SILENCE: Duration = Duration::from_secs(30);

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Input")]
pub struct Source {
    /// Read this file, folder or `-` in place of a live cluster (repeatable)
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    pub files: Vec<PathBuf>,
    /// The namespace of the pods to explain, or of what-if's manifests and workloads
    #[arg(short, long, value_name = "NS", value_parser = super::namespace)]
    pub namespace: Option<String>,
    /// Explain pods of every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Believe the controller's ConfigMap in this namespace only [default: zonewise, kube-system, else the context's]
    #[arg(long, env = "ZONEWISE_NAMESPACE", value_name = "NS", value_parser = super::namespace)]
    controller_namespace: Option<String>,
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

#[derive(clap::Args)]
#[command(next_help_heading = "Input")]
pub struct NomadFlag {
    /// Read a live Nomad cluster, found by NOMAD_ADDR, NOMAD_TOKEN and Nomad's other variables
    #[arg(long = "nomad", id = "nomad")]
    pub is_live: bool,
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
    /// The same flags, with only these files.
    pub fn with_files(&self, files: &[PathBuf]) -> Self {
        Self {
            files: files.to_vec(),
            ..self.clone()
        }
    }

    /// Like [`Self::open`]. What may not be listed across the cluster is then listed in one namespace.
    pub fn open_with_any_rights(&self, access: &Access) -> Result<Input> {
        let mut input = self.open(access)?;
        if let (Input::Live(live), false) = (&mut input, self.all_namespaces) {
            live.reader.own_namespace = Some(self.namespace.as_ref().unwrap_or(&live.namespace).clone());
        }
        Ok(input)
    }

    pub fn open(&self, access: &Access) -> Result<Input> {
        if !self.files.is_empty() {
            let mut cluster = saved::read(&self.files)?;
            self.choose_state(&mut cluster, None);
            return Ok(Input::Saved(Box::new(cluster)));
        }
        let config = access.report_config()?;
        let namespace = config.default_namespace.clone();
        let timeout = access.request_timeout();
        let reader = Reader::new(
            access::client(config, timeout.unwrap_or(LONGEST_SILENCE))?,
            timeout,
        );
        Ok(Input::Live(Live { reader, namespace }))
    }

    /// Reads the files, or else lists `needed` and as many of `wanted` as are allowed.
    pub async fn read(&self, access: &Access, needed: &[Kind], wanted: &[Kind]) -> Result<Cluster> {
        match self.open(access)? {
            Input::Saved(cluster) => Ok(*cluster),
            Input::Live(Live { reader, namespace }) => {
                let lists = needed.iter().chain(wanted).copied().map(List::all);
                let mut cluster = reader.read(Cluster::default(), lists).await?;
                live::require(&cluster, needed)?;
                self.choose_state(&mut cluster, Some(&namespace));
                Ok(cluster)
            }
        }
    }

    /// Reads the files, or else as many of `lists` and of the custom resources as are allowed.
    pub async fn read_with_custom_resources(
        &self,
        input: Input,
        lists: impl Iterator<Item = List>,
    ) -> Result<Cluster> {
        match input {
            Input::Saved(cluster) => Ok(*cluster),
            Input::Live(Live { reader, namespace }) => {
                let mut cluster = reader.read(Cluster::default(), lists).await?;
                self.choose_state(&mut cluster, Some(&namespace));
                reader.search_custom_resources(cluster).await
            }
        }
    }

    /// Settles which ConfigMap is the controller's, and names the others. `run` keeps its own in the
    /// context's namespace by default, so that is the last resort.
    pub fn choose_state(&self, cluster: &mut Cluster, context_namespace: Option<&str>) {
        if let Some(namespace) = &self.controller_namespace {
            cluster.controller_namespace = Some(namespace.into());
        } else if let Some(namespace) = context_namespace
            && cluster.state_map().is_none()
            && cluster
                .state_maps()
                .any(|map| map.metadata.namespace == namespace)
        {
            cluster.controller_namespace = Some(namespace.into());
        }
        let believed = cluster.state_map();
        for map in cluster.state_maps().filter(|map| Some(*map) != believed) {
            report::note(&format!(
                "passing over the ConfigMap {}; if it is the controller's, pass --controller-namespace {}",
                map.metadata.path(),
                text::shell_word(&map.metadata.namespace),
            ));
        }
    }
}

impl ReportArgs {
    pub fn zone_map(&self) -> Result<ZoneTable> {
        let read = self.zone_map.as_deref().map(zone_map::read);
        Ok(read.transpose()?.unwrap_or_default())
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

/// The program ends with its report, and freeing 150,000 pods takes a while.
pub fn never_freed(cluster: Cluster) -> &'static Cluster {
    Box::leak(Box::new(cluster))
}

pub fn survey(cluster: Cluster, zone_map: ZoneTable) -> (&'static Cluster, Survey<'static>) {
    let cluster = never_freed(cluster);
    let known = known_zones(cluster, &zone_map);
    (cluster, Survey::new(&cluster.nodes, &known))
}

/// The controller's state, with the zones of `--zone-map` added.
pub fn known_zones(cluster: &Cluster, zone_map: &ZoneTable) -> ControllerState {
    let mut known = cluster.state().unwrap_or_else(|error| {
        let path = cluster
            .state_map()
            .map(|map| map.metadata.path())
            .unwrap_or_default();
        report::note(&format!("passing over the ConfigMap {path}: {error}"));
        ControllerState::default()
    });
    known.zones.extend(zone_map.iter().cloned());
    known
}
