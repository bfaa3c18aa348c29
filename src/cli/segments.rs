use anyhow::{Result, ensure};
use zonewise_model::{Cluster, Kind};
use zonewise_topology::segments;

use super::ExitStatus;
use super::source::{self, NomadFlag, ReportArgs};
use crate::cluster::access::Access;
use crate::cluster::nomad;
use crate::report;

/// Check each CSI volume's topology against the nodes' segments, on Kubernetes or Nomad
#[derive(clap::Args)]
#[command(after_help = "Exits 1 when a volume fits no node.

Examples:
  zonewise segments
  zonewise segments --nomad
  (nomad plugin status -json aws-ebs0; nomad volume status -json) | zonewise segments -f -")]
pub struct Args {
    #[command(flatten)]
    pub report: ReportArgs,
    #[command(flatten)]
    nomad: NomadFlag,
}

impl Args {
    pub async fn execute(self, access: &Access) -> Result<ExitStatus> {
        let (cluster, survey) = if self.nomad.is_live {
            let input = &self.report.source;
            ensure!(input.files.is_empty(), "give -f or --nomad, and not both");
            let zone_map = self.report.zone_map()?;
            let reader = nomad::Reader::connect(input.namespace.as_deref(), input.all_namespaces)?;
            let mut cluster = Cluster::default();
            cluster.nomad = reader.nodes_and_volumes().await?;
            source::survey(cluster, zone_map)
        } else {
            let needed = [Kind::Node, Kind::PersistentVolume, Kind::CSINode];
            self.report.read(access, &needed, &[Kind::ConfigMap]).await?
        };
        ensure!(
            self.nomad.is_live
                || cluster.has_read(Kind::Node)
                || (cluster.volumes.is_empty() && !cluster.nomad.is_empty()),
            "the input has no Nodes; add the output of `kubectl get nodes,csinodes -o json`",
        );
        let volumes = segments::report(cluster, &survey)?;
        report::print(self.report.output, &volumes, &survey.table)?;
        Ok(ExitStatus::faults_if(
            volumes.volumes.iter().any(|volume| volume.fit.fits.is_empty()),
        ))
    }
}
