use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use zonewise_model::Style;
use zonewise_topology::switch::{self, Request, Rule, Stake, Verdict};

use super::ExitStatus;
use super::source::{self, ReportArgs};
use crate::cluster::access::Access;
use crate::cluster::live::List;
use crate::report;

/// Show what would break if topology.kubernetes.io/zone held IDs, or names again
#[derive(clap::Args)]
#[command(after_help = "Exits 1 unless the verdict is `safe`. It changes nothing.

Examples:
  zonewise plan
  zonewise plan --to name
  zonewise plan -f snapshot.json -o html > plan.html")]
pub struct Args {
    /// The style to switch to
    #[arg(long, default_value = "id", value_name = "STYLE",
          value_parser = PossibleValuesParser::new(["id", "name"]).map(|style| if style == "id" { Style::Id } else { Style::Name }))]
    to: Style,
    /// This rule's blockers do not hold the switch (repeatable)
    #[arg(long, value_name = "RULE", value_delimiter = ',', value_parser = super::blocker_rule())]
    accept: Vec<Rule>,
    #[command(flatten)]
    pub report: ReportArgs,
}

impl Args {
    pub async fn execute(self, access: &Access) -> Result<ExitStatus> {
        let lists = switch::kinds(Stake::Survey).map(List::all);
        let zone_map = self.report.zone_map()?;
        let source = &self.report.source;
        let cluster = source
            .read_with_custom_resources(source.open(access)?, lists)
            .await?;
        let (cluster, survey) = source::survey(cluster, zone_map);
        ensure!(
            !cluster.coverage.is_empty() || cluster.nomad.is_empty(),
            "the input has only Nomad's objects, which are for `zonewise explain` and `zonewise segments`"
        );
        let request = Request {
            accepted: self.accept,
            ..Request::to(self.to)
        };
        let plan = switch::plan(cluster, &survey, &request);
        report::print(self.report.output, &plan, &survey.table)?;
        Ok(ExitStatus::faults_if(plan.verdict != Verdict::Safe))
    }
}
