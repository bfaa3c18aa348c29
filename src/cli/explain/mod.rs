mod name;
pub mod read;

use anyhow::{Result, bail, ensure};
use zonewise_topology::matcher::Selector;
use zonewise_topology::model::{Cluster, Coverage, Kind, Pod};
use zonewise_topology::placement::{Explainer, Subject};

use super::Outcome;
use super::source::{self, Input, ReportArgs};
use crate::cluster::access::Access;
use crate::cluster::one_pod::Narrowed;
use crate::report::{self, Explained};
pub use name::Name;

/// Say why a pod is stuck, and what would help
#[derive(clap::Args)]
#[command(
    after_help = "Exits 1 when a pod will not start, or a workload cannot reach its replicas. For a running pod, \
or a workload that has all its replicas, it asks whether a replacement could start.

Examples:
  zonewise explain -A
  zonewise explain -n shop pod db-0
  zonewise explain -n shop -l app=web
  zonewise explain -n shop statefulset/db -o html > db.html"
)]
pub struct Args {
    /// Pods or workloads [default: every unscheduled pod]
    #[arg(value_name = "POD | KIND/NAME")]
    names: Vec<String>,
    /// Explain the unscheduled pods with these labels
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<Selector>,
    /// Show every reason against every node, and read every pod to find them
    #[arg(long)]
    all_reasons: bool,
    #[command(flatten)]
    report: ReportArgs,
}

/// What to explain.
struct Query {
    names: Vec<Name>,
    selector: Option<Selector>,
    /// `None` is all of them.
    namespace: Option<String>,
}

impl Args {
    pub async fn execute(self, access: &Access) -> Result<Outcome> {
        let source = &self.report.source;
        let mut query = Query {
            names: name::parse_all(&self.names)?,
            selector: self.selector,
            namespace: source.namespace.clone().filter(|_| !source.all_namespaces),
        };
        ensure!(query.names.is_empty() || query.selector.is_none(), "give names or -l, and not both");
        let zone_map = self.report.zone_map()?;
        let read = match source.open(access).await? {
            Input::Saved(cluster) => Narrowed { cluster: *cluster, nodes: None },
            Input::Live(live) => {
                if !source.all_namespaces {
                    query.namespace.get_or_insert_with(|| live.namespace.clone());
                }
                let mut read = read::live(&live.reader, &query, self.all_reasons).await?;
                source.choose_state(&mut read.cluster, Some(&live.namespace));
                read
            }
        };
        // The program ends with its report, and freeing 150,000 pods takes a while.
        let cluster: &Cluster = Box::leak(Box::new(read.cluster));
        let subjects = query.subjects(cluster)?;
        let mut explainer = Explainer::new(cluster, &source::known_zones(cluster, &zone_map));
        if let Some(nodes) = read.nodes {
            explainer = explainer.with_pods_only_of(&nodes);
        }
        let zones = explainer.zones().clone();
        let mut explained = Explained::new(explainer, subjects);
        explained.namespace = query.namespace;
        explained.is_filtered = query.selector.is_some();
        explained.all_reasons = self.all_reasons;
        report::print(self.report.output, &explained, &zones)?;
        Ok(Outcome::faults_if(explained.stuck() > 0))
    }
}

impl Query {
    fn subjects<'c>(&self, cluster: &'c Cluster) -> Result<Vec<Subject<'c>>> {
        let namespace = self.namespace.as_deref();
        let mut subjects =
            self.names.iter().map(|name| name.find(cluster, namespace)).collect::<Result<Vec<_>>>()?;
        if self.names.is_empty() {
            ensure!(
                cluster.has_read(Kind::Pod),
                "the input has no Pods; add them, or name a workload, as in `explain deployment/web`"
            );
            namespace.map(|namespace| require_namespace(cluster, namespace)).transpose()?;
            subjects.extend(cluster.pods.iter().filter(|pod| self.selects(pod)).map(Subject::Pod));
        }
        subjects.sort_by_cached_key(Subject::title);
        subjects.dedup_by_key(|subject| subject.title());
        Ok(subjects)
    }

    fn selects(&self, pod: &Pod) -> bool {
        pod.is_unscheduled()
            && self.namespace.as_ref().is_none_or(|wanted| pod.metadata.namespace == *wanted)
            && self.selector.as_ref().is_none_or(|selector| selector.matches_labels(&pod.metadata.labels))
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
        _ if exists => Ok(()),
        Some(Coverage::All) => bail!("the namespace {namespace} does not exist; check the name, or use -A"),
        Some(Coverage::Refused) => {
            report::note(&format!(
                "{namespace} has no pod, and namespaces could not be listed: check that it exists"
            ));
            Ok(())
        }
        _ => bail!("the input has nothing of the namespace {namespace}; check the name, or use -A"),
    }
}
