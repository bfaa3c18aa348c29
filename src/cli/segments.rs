use anyhow::{Result, ensure};
use zonewise_topology::model::Kind;
use zonewise_topology::segments;

use super::Outcome;
use super::source::ReportArgs;
use crate::cluster::access::Access;
use crate::report;

/// Check each CSI volume's topology against the nodes' segments, on Kubernetes or Nomad
#[derive(clap::Args)]
#[command(after_help = "Exits 1 when a volume fits no node.

Examples:
  zonewise segments
  (nomad plugin status -json aws-ebs0; nomad volume status -json) | zonewise segments -f -")]
pub struct Args {
    #[command(flatten)]
    report: ReportArgs,
}

impl Args {
    pub async fn execute(self, access: &Access) -> Result<Outcome> {
        let (cluster, survey) = self
            .report
            .read(access, &[Kind::Node, Kind::PersistentVolume, Kind::CSINode], &[Kind::ConfigMap])
            .await?;
        ensure!(
            cluster.has_read(Kind::Node) || (cluster.volumes.is_empty() && !cluster.nomad.is_empty()),
            "the input has no Nodes; add the output of `kubectl get nodes,csinodes -o json`",
        );
        let volumes = segments::report(cluster, &survey)?;
        report::print(self.report.output, &volumes, &survey.table)?;
        Ok(Outcome::faults_if(volumes.volumes.iter().any(|volume| volume.fit.fits.is_empty())))
    }
}
