mod evidence;
mod jobs;
mod name;
mod quick_look;
pub mod read;

use anyhow::{Result, bail, ensure};
use zonewise_diagnosis::what_if::ScenarioError;
use zonewise_diagnosis::{Accepted, Explainer, Subject};
use zonewise_model::matcher::Selector;
use zonewise_model::{Cluster, Coverage, Kind, Meta, Pod, text};
use zonewise_nomad as nomad;
use zonewise_simulator::controllers::MOST_ORDINALS;

use super::ExitStatus;
use super::source::{self, Input, NomadFlag, ReportArgs};
use crate::cluster::access::Access;
use crate::cluster::live::one_pod::Narrowed;
use crate::report::{self, Explained};
pub use name::Name;

/// Say why a pod or a Nomad job is stuck, and what would help
#[derive(clap::Args)]
#[command(
    after_help = "Exits 1 when a pod is stuck, a workload cannot reach its replicas, or the answer is unknown. For a running pod, \
or a workload that has all its replicas, it asks whether a replacement could start.

Examples:
  zonewise explain -A
  zonewise explain -n shop pod db-0
  zonewise explain -n shop -l app=web
  zonewise explain -n shop statefulset/db -o html > db.html
  zonewise explain --nomad web
  nomad job run -output web.nomad.hcl | zonewise explain --nomad -f -"
)]
pub struct Args {
    /// Pods, workloads or Nomad jobs [default: pods that are unscheduled, or stuck starting or terminating, and every job]
    #[arg(value_name = "POD | KIND/NAME | JOB")]
    names: Vec<String>,
    /// Explain only those of the default pods that have these labels
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<Selector>,
    /// Show every reason against every node, and read every pod to find them
    #[arg(long)]
    all_reasons: bool,
    /// Judge as if gaps with this code were not there (repeatable)
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = super::gap_code(), hide_possible_values = true)]
    accept: Vec<String>,
    #[command(flatten)]
    pub report: ReportArgs,
    #[command(flatten)]
    nomad: NomadFlag,
}

/// What to explain.
struct Query {
    names: Vec<Name>,
    selector: Option<Selector>,
    /// `None` is all of them.
    namespace: Option<String>,
    /// Whether -A was given.
    is_for_all: bool,
}

impl Args {
    pub async fn execute(self, access: &Access) -> Result<ExitStatus> {
        let source = &self.report.source;
        ensure!(
            self.names.is_empty() || self.selector.is_none(),
            "give names or -l, and not both"
        );
        let zone_map = self.report.zone_map()?;
        let accepted = Accepted(self.accept.clone());
        let mut query = Query {
            names: Vec::new(),
            selector: self.selector.clone(),
            namespace: source.namespace.clone().filter(|_| !source.all_namespaces),
            is_for_all: source.all_namespaces,
        };
        let read = if self.nomad.is_live {
            ensure!(
                self.selector.is_none(),
                "-l selects pods, and cannot be used with --nomad"
            );
            Narrowed::whole(jobs::read_live(source, &self.names).await?)
        } else {
            match source.open_with_any_rights(access)? {
                Input::Saved(cluster) => Narrowed::whole(*cluster),
                Input::Live(live) => {
                    query.names = name::parse_all(&self.names)?;
                    if !source.all_namespaces {
                        query.namespace.get_or_insert_with(|| live.namespace.clone());
                    }
                    let mut read = read::live(&live.reader, &query, &accepted, self.all_reasons).await?;
                    source.choose_state(&mut read.cluster, Some(&live.namespace));
                    read
                }
            }
        };
        let cluster = source::never_freed(read.cluster);
        let mut explained = Explained::default();
        explained.all_reasons = self.all_reasons;
        let mut zones = zone_map.clone();

        let is_only_nomad = self.nomad.is_live || (cluster.coverage.is_empty() && !cluster.nomad.is_empty());
        let (groups, other_names) = jobs::choose(
            &cluster.nomad,
            &self.names,
            query.namespace.as_deref(),
            is_only_nomad,
        )?;
        if is_only_nomad {
            explained.if_none = "No Nomad job is pending or running (-A looks in all namespaces)".into();
        } else if self.names.is_empty() || !other_names.is_empty() {
            query.names = name::parse_all(&other_names)?;
            query.narrow_to_what_was_read(cluster)?;
            let mut subjects = query.subjects(cluster)?;
            let mut explainer =
                Explainer::new(cluster, &source::known_zones(cluster, &zone_map)).accepting(accepted.clone());
            if let Some(nodes) = read.nodes {
                explainer = explainer.with_pods_only_of(&nodes);
            }
            if query.names.is_empty() {
                subjects
                    .retain(|subject| matches!(subject, Subject::Pod(pod) if explainer.needs_attention(pod)));
                explained.remarks = query.other_trouble(cluster);
            }
            zones = explainer.zones().clone();
            explained.add_pods(explainer, subjects);
            explained.if_none = query.nothing_found();
        }
        if !groups.is_empty() {
            explained.add_task_groups(
                Box::leak(Box::new(
                    nomad::Explainer::new(&cluster.nomad, zone_map).accepting(accepted),
                )),
                groups,
            );
        }
        report::print(self.report.output, &explained, &zones)?;
        Ok(ExitStatus::faults_if(!explained.all_pass()))
    }
}

impl Query {
    fn subjects<'c>(&self, cluster: &'c Cluster) -> Result<Vec<Subject<'c>>> {
        let namespace = self.namespace.as_deref();
        let mut subjects = self
            .names
            .iter()
            .map(|name| match self.is_for_all {
                true => name.find_only(cluster, namespace),
                false => name.find(cluster, namespace),
            })
            .collect::<Result<Vec<_>>>()?;
        let is_huge = |subject: &Subject<'_>| matches!(subject, Subject::Workload(Kind::StatefulSet, set) if set.replicas() > MOST_ORDINALS);
        ensure!(!subjects.iter().any(is_huge), ScenarioError::TooManyOrdinals);
        if self.names.is_empty() {
            ensure!(
                cluster.has_read(Kind::Pod),
                "the input has no Pods; add them, or name a workload, as in `explain deployment/web`"
            );
            namespace
                .map(|namespace| require_namespace(cluster, namespace))
                .transpose()?;
            subjects.extend(
                cluster
                    .pods
                    .iter()
                    .filter(|pod| self.selects(pod))
                    .map(Subject::Pod),
            );
        }
        subjects.sort_by_cached_key(Subject::title);
        subjects.dedup_by_key(|subject| subject.title());
        Ok(subjects)
    }

    /// A snapshot of one namespace must not pass for a cluster in which nothing is stuck.
    fn narrow_to_what_was_read(&mut self, cluster: &Cluster) -> Result<()> {
        if let (None, Some(namespace)) = (&self.namespace, cluster.only_namespace_of(Kind::Pod)) {
            ensure!(
                !self.is_for_all,
                "the input has only the pods of the namespace {namespace}; leave -A out"
            );
            self.namespace = Some(namespace.to_string());
        }
        Ok(())
    }

    fn nothing_found(&self) -> String {
        let labelled = if self.selector.is_some() {
            " with those labels"
        } else {
            ""
        };
        let fares = "is unscheduled, or stuck starting or terminating";
        match &self.namespace {
            Some(namespace) => {
                format!("No pod{labelled} in the namespace {namespace} {fares} (-A looks in all)")
            }
            None => format!("No pod{labelled} {fares}"),
        }
    }

    fn selects(&self, pod: &Pod) -> bool {
        pod.is_in_transit() && self.takes_in(&pod.metadata)
    }

    fn takes_in(&self, pod: &Meta) -> bool {
        self.namespace
            .as_ref()
            .is_none_or(|wanted| pod.namespace == *wanted)
            && self
                .selector
                .as_ref()
                .is_none_or(|selector| selector.matches_labels(&pod.labels))
    }

    /// What only a name brings into the report, where the input happens to show it.
    fn other_trouble(&self, cluster: &Cluster) -> Vec<String> {
        let unready = cluster.pods.iter().filter(|pod| {
            pod.is_running() && !pod.is_ready() && !pod.is_starting && self.takes_in(&pod.metadata)
        });
        let refused = cluster
            .workloads_of(Kind::Deployment)
            .iter()
            .filter(|one| one.replica_failure().is_some() && self.takes_in(&one.pod_metadata()));
        let lists = [
            (
                "Started, and not ready",
                text::list(unready.map(|pod| pod.metadata.path()), 3),
            ),
            (
                "Unable to create pods",
                text::list(
                    refused.map(|one| format!("Deployment/{}", one.metadata.path())),
                    3,
                ),
            ),
        ];
        let found = lists.into_iter().filter(|(_, names)| !names.is_empty());
        found
            .map(|(fault, names)| format!("{fault}: {names}. Name one to see why."))
            .collect()
    }
}

/// A misspelt namespace has no stuck pod either, and must not pass for a healthy one.
fn require_namespace(cluster: &Cluster, namespace: &str) -> Result<()> {
    let mut workloads = cluster.workloads.values().flatten();
    let exists = namespace == "default"
        || cluster.named(Kind::Namespace, namespace).is_some()
        || cluster.pods.iter().any(|pod| pod.metadata.namespace == namespace)
        || workloads.any(|workload| workload.metadata.namespace == namespace);
    match cluster.coverage.get(&Kind::Namespace) {
        Some(Coverage::All) if !exists => {
            bail!("the namespace {namespace} does not exist; check the name, or use -A")
        }
        _ if let Some(only) = cluster
            .only_namespace_of(Kind::Pod)
            .filter(|only| *only != namespace) =>
        {
            bail!("the input has only the pods of the namespace {only}")
        }
        _ if exists => Ok(()),
        Some(Coverage::Refused) => {
            report::note(&format!(
                "namespaces could not be listed, so check that {namespace} is spelt right"
            ));
            Ok(())
        }
        _ => bail!("the input has nothing of the namespace {namespace}; check the name, or use -A"),
    }
}
