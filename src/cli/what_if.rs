use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use zonewise_diagnosis::what_if::{Gate, Scale, Scenario, Severity};
use zonewise_diagnosis::{Accepted, Answer, Explainer, Gap, Subject};
use zonewise_model::matcher::Selector;
use zonewise_model::{Kind, Owner, Str};

use super::ExitStatus;
use super::explain::{Name, read};
use super::source::{self, Input, ReportArgs};
use crate::cluster::access::Access;
use crate::cluster::saved;
use crate::report::{self, WhatIf};

/// Say what keeps serving when a zone fails, nodes are drained or replaced, or manifests are applied
#[derive(clap::Args)]
#[command(
    after_help = "It never writes to the cluster. Manifests and scaling settle first, and then the disruption comes. \
With no change given, each zone fails in turn.

Exits 1 when a workload stops serving or ends short, or may; when a drain or an upgrade may not finish; or when \
the answer is unknown. With -n or -l, only those workloads decide. With --apply or --scale, only those that are changed or made \
worse do, and -n is their default namespace.

Examples:
  zonewise what-if
  zonewise what-if --zone-fails=use1-az4 -o html > outage.html
  zonewise what-if --replace=karpenter.sh/nodepool=general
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
    /// Replace the nodes with these labels, as an upgrade of their node group or pool does
    #[arg(long, value_name = "LABELS")]
    replace: Option<Selector>,
    /// With --replace: how many nodes at a time [default: 1, or the NodePool's budget]
    #[arg(long, value_name = "N", requires = "replace")]
    max_unavailable: Option<NonZeroUsize>,
    /// Set a workload's replicas (repeatable)
    #[arg(long, value_name = "KIND/NAME=N")]
    scale: Vec<String>,
    /// Lay these manifests over the cluster: a file, a folder or `-` (repeatable)
    #[arg(long, value_name = "PATH")]
    apply: Vec<PathBuf>,
    /// Exit 1 for this severity or worse
    #[arg(long, value_name = "SEVERITY", default_value = "at-risk", value_parser = severity())]
    fail_on: Severity,
    /// A workload that is reported and fails nothing, or the code of a gap to judge without (repeatable)
    #[arg(long, value_name = "KIND/NAMESPACE/NAME|CODE", value_delimiter = ',', value_parser = acceptable)]
    accept: Vec<String>,
    /// Only workloads with these labels decide the exit code
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<Selector>,
    /// Show every workload, cause and command
    #[arg(long)]
    all_reasons: bool,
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
        let drains = !self.drain.is_empty() || !self.drain_selector.is_empty() || self.replace.is_some();
        let is_unchanged =
            self.zone_shift.is_none() && !drains && self.scale.is_empty() && self.apply.is_empty();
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
            .then(|| saved::read_manifests(&self.apply))
            .transpose()?;

        let mut namespace = source.namespace.clone();
        let mut cluster = match source.open_with_any_rights(access)? {
            Input::Saved(cluster) => *cluster,
            Input::Live(live) => {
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
        let mut scenario = Scenario {
            has_manifests: manifests.is_some(),
            nodes_deleted: self.nodes_deleted,
            zone_shift: self.zone_shift.map(Into::into),
            drain: self
                .drain
                .iter()
                .map(|node| node.strip_prefix("node/").unwrap_or(node).into())
                .collect(),
            drain_selectors: self.drain_selector,
            replace: self.replace,
            max_unavailable: self.max_unavailable,
            ..Scenario::default()
        };
        let has_changes = manifests.is_some() || !scales.is_empty();
        let baseline = has_changes
            .then(|| {
                let mut explainer = Explainer::new(&cluster, &source::known_zones(&cluster, &zone_map));
                let zones = failing_zones(&explainer, zone_fails)?;
                anyhow::Ok(explainer.baseline(&scenario, &zones)?)
            })
            .transpose()?;
        if let Some(manifests) = manifests {
            scenario.applied = cluster.apply(manifests, namespace.as_deref().unwrap_or("default"));
        }
        let cluster = source::never_freed(cluster);
        let scale = |(name, replicas): &(Name, usize)| match name.find(cluster, namespace.as_deref())? {
            Subject::Workload(kind, workload) => Ok(Scale {
                workload: Owner::new(kind, &workload.metadata),
                replicas: *replicas,
            }),
            Subject::Pod(_) => unreachable!("only workloads are scaled"),
        };
        scenario.scales = scales.iter().map(scale).collect::<Result<_>>()?;

        let (workloads, codes) = self.accept.into_iter().partition(|name| name.contains('/'));
        let gate = Gate {
            fail_on: self.fail_on,
            accepted: workloads,
            namespace: source
                .namespace
                .as_deref()
                .filter(|_| !has_changes && !source.all_namespaces)
                .map(Into::into),
            selector: self.selector,
            baseline,
        };
        let mut explainer =
            Explainer::new(cluster, &source::known_zones(cluster, &zone_map)).accepting(Accepted(codes));
        let assessment = explainer.assess(&scenario, &failing_zones(&explainer, zone_fails)?, &gate)?;
        let status = ExitStatus::faults_if(assessment.verdict != Answer::Pass);
        report::print(
            self.report.output,
            &WhatIf {
                assessment,
                all_reasons: self.all_reasons,
            },
            explainer.zones(),
        )?;
        Ok(status)
    }
}

fn failing_zones(explainer: &Explainer<'_>, asked: Option<&str>) -> Result<Vec<Option<Str>>> {
    let zones = match asked {
        Some(EACH_ZONE) => explainer.occupied_zones().into_iter().map(Some).collect(),
        zone => vec![zone.map(Into::into)],
    };
    ensure!(
        !zones.is_empty(),
        "no node shows its zone, so none can be made to fail; `zonewise nodes` says why"
    );
    Ok(zones)
}

fn severity() -> impl TypedValueParser<Value = Severity> {
    PossibleValuesParser::new(Severity::FAILING.map(<&str>::from)).try_map(|name| name.parse::<Severity>())
}

/// A workload as reports name it, or the code of a gap.
fn acceptable(text: &str) -> Result<String> {
    match text.split('/').collect::<Vec<_>>()[..] {
        [code] if Gap::CODES.contains(&code) => Ok(code.into()),
        [kind, namespace, name] if [kind, namespace, name].iter().all(|part| !part.is_empty()) => {
            // An operator's kind has no short name here.
            let kind = Name::parse(text).map_or(kind, |known| known.kind.name());
            Ok(format!("{kind}/{namespace}/{name}"))
        }
        _ => bail!("use KIND/NAMESPACE/NAME, or the code that the report gives for a gap"),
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
