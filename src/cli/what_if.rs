use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use zonewise_diagnosis::what_if::{Scale, Scenario};
use zonewise_diagnosis::{Accepted, Answer, Explainer, Subject};
use zonewise_model::matcher::Selector;
use zonewise_model::{Kind, Owner};

use super::ExitStatus;
use super::explain::{Name, read};
use super::source::{self, Input, ReportArgs};
use crate::cluster::access::Access;
use crate::cluster::saved;
use crate::report::{self, WhatIf};

/// Say what comes back when a zone fails, a node drains, or manifests are applied
#[derive(clap::Args)]
#[command(
    after_help = "It never writes to the cluster. Manifests and scaling settle first, and then the disruption comes. \
With no change given, each zone fails in turn.

Exits 1 when a workload other than a DaemonSet may end with fewer running pods than it had or than the change asks \
for, or when a drain may not finish.

Examples:
  zonewise what-if
  zonewise what-if --zone-fails=use1-az4 -o html > outage.html
  zonewise what-if --drain-selector=karpenter.sh/nodepool=general
  helm template shop ./chart | zonewise what-if --apply - -n shop --zone-fails"
)]
pub struct Args {
    /// The zone's nodes become unreachable; by name or ID [with no value: each zone in turn]
    #[arg(long, value_name = "ZONE", num_args = 0..=1, default_missing_value = EACH_ZONE)]
    zone_fails: Option<String>,
    /// The failed zone's Nodes are then deleted
    #[arg(long)]
    nodes_deleted: bool,
    /// An ARC zonal shift away from this zone
    #[arg(long, value_name = "ZONE")]
    zone_shift: Option<String>,
    /// Cordon this node, and evict its pods within their budgets (repeatable)
    #[arg(long, value_name = "NODE")]
    drain: Vec<String>,
    /// Drain the nodes with these labels (repeatable)
    #[arg(long, value_name = "LABELS")]
    drain_selector: Vec<Selector>,
    /// Set a workload's replicas (repeatable)
    #[arg(long, value_name = "KIND/NAME=N")]
    scale: Vec<String>,
    /// Lay these manifests over the cluster: a file, a folder or `-` (repeatable)
    #[arg(long, value_name = "PATH")]
    apply: Vec<PathBuf>,
    /// Judge as if gaps with this code were not there (repeatable)
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = super::gap_code(), hide_possible_values = true)]
    accept: Vec<String>,
    #[command(flatten)]
    pub report: ReportArgs,
}

/// No zone can have this name.
const EACH_ZONE: &str = "<each>";

impl Args {
    pub async fn execute(self, access: &Access) -> Result<ExitStatus> {
        let source = &self.report.source;
        let reads_stdin = |paths: &[PathBuf]| paths.iter().any(|path| path == Path::new("-"));
        ensure!(
            !(reads_stdin(&self.apply) && reads_stdin(&source.files)),
            "-f and --apply cannot both read standard input"
        );
        let is_unchanged = self.zone_shift.is_none()
            && self.drain.is_empty()
            && self.drain_selector.is_empty()
            && self.scale.is_empty()
            && self.apply.is_empty();
        let zone_fails = self.zone_fails.as_deref().or(is_unchanged.then_some(EACH_ZONE));
        ensure!(
            zone_fails.is_some() || !self.nodes_deleted,
            "--nodes-deleted needs --zone-fails"
        );
        let scales = self
            .scale
            .iter()
            .map(|text| parse_scale(text))
            .collect::<Result<Vec<_>>>()?;
        let zone_map = self.report.zone_map()?;
        let manifests = (!self.apply.is_empty())
            .then(|| saved::read(&self.apply))
            .transpose()?;

        let mut namespace = source.namespace.clone();
        let mut cluster = match source.open_with_any_rights(access)? {
            Input::Saved(cluster) => *cluster,
            Input::Live(live) => {
                let drains = !self.drain.is_empty() || !self.drain_selector.is_empty();
                let needed: Vec<Kind> = scales
                    .iter()
                    .map(|(name, _)| name.kind)
                    .chain(drains.then_some(Kind::PodDisruptionBudget))
                    .collect();
                let mut cluster = read::for_scenario(&live.reader, &needed).await?;
                source.choose_state(&mut cluster, Some(&live.namespace));
                namespace.get_or_insert(live.namespace);
                cluster
            }
        };
        for kind in [Kind::Node, Kind::Pod] {
            ensure!(
                cluster.has_read(kind),
                "the input has no {kind}s; `zonewise snapshot` saves all that what-if reads"
            );
        }
        let applied =
            manifests.map(|manifests| cluster.apply(manifests, namespace.as_deref().unwrap_or("default")));
        let cluster = source::never_freed(cluster);
        let scale = |(name, replicas): &(Name, usize)| match name.find(cluster, namespace.as_deref())? {
            Subject::Workload(kind, workload) => Ok(Scale {
                workload: Owner::new(kind, &workload.metadata),
                replicas: *replicas,
            }),
            Subject::Pod(_) => unreachable!("only workloads are scaled"),
        };
        let mut scenario = Scenario {
            applied: applied.unwrap_or_default(),
            scales: scales.iter().map(scale).collect::<Result<_>>()?,
            zone_fails: None,
            nodes_deleted: self.nodes_deleted,
            zone_shift: self.zone_shift.map(Into::into),
            drain: self
                .drain
                .iter()
                .map(|node| node.strip_prefix("node/").unwrap_or(node).into())
                .collect(),
            drain_selectors: self.drain_selector,
            namespace: namespace.map(Into::into),
        };

        let mut explainer = Explainer::new(cluster, &source::known_zones(cluster, &zone_map))
            .accepting(Accepted(self.accept));
        let zones = match zone_fails {
            Some(EACH_ZONE) => explainer.occupied_zones().into_iter().map(Some).collect(),
            zone => vec![zone.map(Into::into)],
        };
        ensure!(
            !zones.is_empty(),
            "no node shows its zone, so none can be made to fail; `zonewise nodes` says why"
        );
        let mut scenarios = Vec::new();
        for zone in zones {
            scenario.zone_fails = zone;
            scenarios.push(explainer.what_if(&scenario)?);
        }
        let is_fine = scenarios.iter().all(|outcome| outcome.verdict == Answer::Pass);
        report::print(self.report.output, &WhatIf { scenarios }, explainer.zones())?;
        Ok(ExitStatus::faults_if(!is_fine))
    }
}

fn parse_scale(text: &str) -> Result<(Name, usize)> {
    let parse = || {
        let (name, replicas) = text.rsplit_once('=')?;
        let name = Name::parse(name)
            .ok()
            .filter(|name| matches!(name.kind, Kind::Deployment | Kind::StatefulSet | Kind::ReplicaSet))?;
        Some((name, replicas.parse().ok()?))
    };
    parse().with_context(|| {
        format!("cannot scale {text:?}: use KIND/NAME=N, where KIND is deployment, statefulset or replicaset")
    })
}
