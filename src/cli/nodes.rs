use anyhow::{Result, ensure};
use zonewise_model::Kind;

use super::ExitStatus;
use super::source::ReportArgs;
use crate::cluster::access::Access;
use crate::report;

/// Show each node's zone name, ID and state, and the name-to-ID table
#[derive(clap::Args)]
#[command(after_help = "Exits 1 when a label is missing or wrong.

Examples:
  zonewise nodes
  kubectl get nodes -o json | zonewise nodes -f - --zone-map zones.json")]
pub struct Args {
    #[command(flatten)]
    pub report: ReportArgs,
}

impl Args {
    pub async fn execute(self, access: &Access) -> Result<ExitStatus> {
        let (cluster, survey) = self
            .report
            .read(access, &[Kind::Node], &[Kind::ConfigMap])
            .await?;
        ensure!(
            cluster.has_read(Kind::Node),
            "the input has no Nodes; add the output of `kubectl get nodes -o json`"
        );
        let nodes = survey.report();
        report::print(self.report.output, &nodes, &survey.table)?;
        Ok(ExitStatus::faults_if(
            nodes.nodes.iter().any(|node| node.state.is_fault()),
        ))
    }
}
