use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use zonewise_model::{Cluster, Kind, ZoneTable};
use zonewise_topology::inventory::Inventory;

use super::ExitStatus;
use super::source::{ReportArgs, Source, survey};
use crate::cluster::access::Access;
use crate::report;

/// Show what each cluster has in each zone ID, and where their zone names disagree
#[derive(clap::Args)]
#[command(
    after_help = "Each --context and each -f is one cluster. Exits 1 unless they all occupy the same zone IDs.

Examples:
  zonewise zones
  zonewise zones --context prod --context data
  zonewise zones -f prod.json -f data.json"
)]
pub struct Args {
    #[command(flatten)]
    pub report: ReportArgs,
}

/// One of the clusters to compare.
struct Member {
    name: String,
    source: Source,
    access: Access,
}

impl Args {
    pub async fn execute(self, access: &Access) -> Result<ExitStatus> {
        let members = self.members(access)?;
        let mut zone_map = self.report.zone_map()?;
        if members.len() > 1 && !zone_map.is_empty() {
            report::note(
                "passing over --zone-map: it describes one account, and these clusters may be in several",
            );
            zone_map = ZoneTable::default();
        }
        let clusters = try_join_all(members.iter().map(Member::read)).await?;
        let mut inventory = Inventory::default();
        for (member, cluster) in members.iter().zip(clusters) {
            let (cluster, survey) = survey(cluster, zone_map.clone());
            inventory.add(&member.name, cluster, &survey);
        }
        report::print(self.report.output, &inventory, &ZoneTable::default())?;
        Ok(ExitStatus::faults_if(!inventory.is_aligned()))
    }

    fn members(&self, access: &Access) -> Result<Vec<Member>> {
        let source = &self.report.source;
        let live = |name: &str, access| Member {
            name: name.to_owned(),
            source: source.with_files(&[]),
            access,
        };
        let mut members: Vec<Member> = access
            .each_context()
            .map(|(name, access)| live(name, access))
            .collect();
        let contexts: Vec<String> = members.iter().map(|member| member.name.clone()).collect();
        for (file, name) in source.files.iter().zip(names_of(&source.files, &contexts)) {
            members.push(Member {
                name,
                source: source.with_files(std::slice::from_ref(file)),
                access: access.clone(),
            });
        }
        if members.is_empty() {
            members.push(live(
                access.current_context().as_deref().unwrap_or("cluster"),
                access.clone(),
            ));
        }
        let mut seen = BTreeSet::new();
        for Member { name, .. } in &members {
            ensure!(seen.insert(name), "the cluster {name} is given twice");
        }
        Ok(members)
    }
}

/// `prod` for `dumps/prod.json`, unless that would give two clusters one name.
fn names_of(files: &[PathBuf], contexts: &[String]) -> Vec<String> {
    let stem = |file: &PathBuf| match file.file_stem() {
        Some(stem) if stem == "-" => "stdin".to_owned(),
        stem => stem.map_or(file.as_path(), Path::new).display().to_string(),
    };
    let stems: Vec<String> = files.iter().map(stem).collect();
    if stems.iter().chain(contexts).collect::<BTreeSet<_>>().len() == files.len() + contexts.len() {
        stems
    } else {
        files.iter().map(|file| file.display().to_string()).collect()
    }
}

impl Member {
    async fn read(&self) -> Result<Cluster> {
        let read = async {
            let wanted = [Kind::ConfigMap, Kind::Pod, Kind::PersistentVolume];
            let cluster = self.source.read(&self.access, &[Kind::Node], &wanted).await?;
            ensure!(
                cluster.has_read(Kind::Node),
                "the input has no Nodes; each -f must be a whole cluster"
            );
            Ok(cluster)
        };
        read.await
            .with_context(|| format!("cannot read the cluster {}", self.name))
    }
}
