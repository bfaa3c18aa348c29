use anyhow::{Result, ensure};
use zonewise_model::{GroupCoverage, Kind, Snapshot};

use super::ExitStatus;
use super::source::{Input, Source};
use crate::cluster::access::Access;
use crate::cluster::live::List;
use crate::report;

/// Print one List with all that the reports read, and nothing else
#[derive(clap::Args)]
#[command(
    after_help = "It leaves out environment values, arguments, containers' output and the annotations that no report needs.

Examples:
  zonewise snapshot > snapshot.json
  zonewise explain -A -f snapshot.json"
)]
pub struct Args {
    /// How to print the snapshot
    #[arg(short, long, default_value = "json", value_parser = ["json", "yaml"], value_name = "FORMAT")]
    output: String,
    #[command(flatten)]
    pub source: Source,
}

impl Args {
    pub async fn execute(self, access: &Access) -> Result<ExitStatus> {
        let input = self.source.open_with_any_rights(access)?;
        let reader = match &input {
            Input::Live(live) => Some(live.reader.clone()),
            Input::Saved(_) => None,
        };
        let kinds = Kind::ALL.iter().copied().filter(|kind| *kind != Kind::Event);
        let lists = kinds.map(List::all).chain([List::autoscaler_status()]);
        let mut cluster = self.source.read_with_custom_resources(input, lists).await?;
        if let Some(reader) = reader {
            cluster.server_version = reader.version().await.server_version;
            let events = cluster
                .only_namespace
                .iter()
                .fold(List::telling_events(), |list, only| list.in_namespace(only));
            cluster = reader.read(cluster, [events]).await?;
        }
        cluster.drop_spent_events();
        ensure!(
            cluster.nomad.is_empty(),
            "a snapshot holds only Kubernetes objects; leave Nomad's files out"
        );
        let note = |gap: String| report::note(&format!("{gap}; the snapshot records that"));
        if let Some(namespace) = &cluster.only_namespace {
            note(format!("some kinds could be listed only in {namespace}"));
        }
        for kind in Kind::ALL.iter().filter(|kind| cluster.was_refused(**kind)) {
            note(format!("the API server refused to list {}", kind.plural()));
        }
        for (group, coverage) in &cluster.custom.groups {
            if *coverage != GroupCoverage::Read {
                note(format!("custom resources of {group} could not be listed"));
            }
        }
        if self.output == "yaml" {
            report::print_yaml(&Snapshot(&cluster))?
        } else {
            report::print_json(&Snapshot(&cluster))?
        }
        Ok(ExitStatus::Fine)
    }
}
