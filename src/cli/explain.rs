use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use zonewise_topology::model::{Cluster, Kind, Meta};
use zonewise_topology::placement::{Explainer, Subject};
use zonewise_topology::{Str, text};

use super::Outcome;
use super::source::{self, Input, ReportArgs};
use crate::cluster::access::Access;
use crate::cluster::live::{self, List, Reader};
use crate::cluster::one_pod::{self, Narrowed};
use crate::report::{self, Explained};

/// Say where a pod can run, and why not elsewhere
#[derive(clap::Args)]
#[command(
    after_help = "Exits 1 when a pod fits nowhere. For a running pod, it says where its replacement could go.

Examples:
  zonewise explain -A
  zonewise explain -n shop db-0
  zonewise explain -n shop statefulset/db -o html > db.html"
)]
pub struct Args {
    /// Pods, or workloads whose next pod to judge [default: every unscheduled pod]
    #[arg(value_name = "POD | KIND/NAME")]
    names: Vec<Name>,
    /// Read every pod, even where fewer settle the verdict for one pod in a large cluster
    #[arg(long)]
    all_reasons: bool,
    #[command(flatten)]
    report: ReportArgs,
}

/// `name`, `kind/name`, or as reports print them: `namespace/name` and `Kind/namespace/name`.
#[derive(Clone)]
struct Name {
    kind: Kind,
    namespace: Option<String>,
    name: String,
}

fn kind_called(word: &str) -> Option<Kind> {
    const SHORT: [(&str, Kind); 6] = [
        ("po", Kind::Pod),
        ("deploy", Kind::Deployment),
        ("sts", Kind::StatefulSet),
        ("ds", Kind::DaemonSet),
        ("rs", Kind::ReplicaSet),
        ("cj", Kind::CronJob),
    ];
    let word = word.split('.').next()?.to_lowercase();
    let in_full = Kind::WORKLOADS
        .into_iter()
        .chain([Kind::Pod])
        .find(|kind| kind.plural() == word || kind.name().eq_ignore_ascii_case(&word));
    in_full.or_else(|| Some(SHORT.iter().find(|(short, _)| *short == word)?.1))
}

impl FromStr for Name {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORMS: &str = "use POD or KIND/NAME, where KIND is pod, deployment, statefulset, daemonset, replicaset, job or cronjob";
        let (kind, namespace, name) = match text.split('/').collect::<Vec<_>>()[..] {
            [name] => (Kind::Pod, None, name),
            [first, name] => {
                kind_called(first).map_or((Kind::Pod, Some(first), name), |kind| (kind, None, name))
            }
            [kind, namespace, name] => (kind_called(kind).ok_or(FORMS)?, Some(namespace), name),
            _ => return Err(FORMS),
        };
        let namespace = namespace.map(super::namespace).transpose().map_err(|_| FORMS)?;
        if name.is_empty() { Err(FORMS) } else { Ok(Self { kind, namespace, name: name.to_owned() }) }
    }
}

const BASICS: [Kind; 3] = [Kind::Node, Kind::ConfigMap, Kind::Namespace];
const DRIVERS: [Kind; 2] = [Kind::CSINode, Kind::CSIDriver];
const STORAGE: [Kind; 3] = [Kind::PersistentVolumeClaim, Kind::PersistentVolume, Kind::StorageClass];

impl Args {
    pub async fn execute(self, access: &Access) -> Result<Outcome> {
        let (zone_map, source) = (self.report.zone_map()?, &self.report.source);
        let given = source.namespace.clone().filter(|_| !source.all_namespaces);
        let (cluster, only_read, namespace) = match source.open(access).await? {
            Input::Saved(cluster) => (*cluster, None, given),
            Input::Live(live) => {
                let namespace = given.or_else(|| (!source.all_namespaces).then(|| live.namespace.clone()));
                let Narrowed { mut cluster, nodes } = self.read(&live.reader, namespace.as_deref()).await?;
                source.choose_state(&mut cluster, Some(&live.namespace));
                (cluster, nodes, namespace)
            }
        };
        let (cluster, survey) = source::survey(cluster, zone_map);
        let subjects = self.subjects(cluster, namespace.as_deref())?;
        let mut explainer = Explainer::new(cluster, &survey);
        if let Some(nodes) = only_read {
            explainer = explainer.with_pods_only_of(&nodes);
        }
        let explained = Explained {
            pods: subjects.iter().map(|subject| explainer.explain(subject)).collect(),
            namespace,
        };
        report::print(self.report.output, &explained, &survey.table)?;
        Ok(Outcome::faults_if(explained.pods.iter().any(|pod| pod.verdict.fits.is_empty())))
    }

    async fn read(&self, reader: &Reader, namespace: Option<&str>) -> Result<Narrowed> {
        let mut kinds = [&BASICS[..], &DRIVERS, &STORAGE].concat();
        let mut cluster = Cluster::default();
        if let [Name { kind: Kind::Pod, namespace: own, name }] = &self.names[..]
            && let Some(namespace) = own.as_deref().or(namespace).filter(|_| !self.all_reasons)
        {
            let pod = List::all(Kind::Pod).in_namespace(namespace).with_field("metadata.name", name);
            cluster = reader.read(cluster, [pod]).await?;
            live::require(&cluster, &[Kind::Pod])?;
            self.subjects(&cluster, Some(namespace))?;
            if cluster.pods.iter().all(|pod| pod.claim_names().next().is_none()) {
                kinds = BASICS.to_vec();
            }
            let list = |kind| {
                if kind == Kind::PersistentVolumeClaim {
                    List::all(kind).in_namespace(namespace)
                } else {
                    List::all(kind)
                }
            };
            cluster = reader.read(cluster, kinds.drain(..).map(list)).await?;
            let narrowed = one_pod::narrow(reader, cluster).await?;
            if narrowed.nodes.is_some() {
                live::require(&narrowed.cluster, &[&[Kind::Node, Kind::Pod][..], &STORAGE].concat())?;
                return Ok(narrowed);
            }
            cluster = narrowed.cluster;
        }
        let mut needed: Vec<Kind> = self.names.iter().map(|name| name.kind).chain([Kind::Pod]).collect();
        needed.extend(needed.contains(&Kind::Deployment).then_some(Kind::ReplicaSet));
        needed.sort();
        needed.dedup();
        let cluster = reader.read(cluster, needed.iter().chain(&kinds).copied().map(List::all)).await?;
        live::require(&cluster, &[&needed[..], &[Kind::Node], &STORAGE].concat())?;
        Ok(Narrowed { cluster, nodes: None })
    }

    /// `namespace` is `None` for all of them.
    fn subjects<'a>(&self, cluster: &'a Cluster, namespace: Option<&str>) -> Result<Vec<Subject<'a>>> {
        if self.names.is_empty() {
            ensure!(
                cluster.has_read(Kind::Pod),
                "the input has no Pods; add them, or name a workload, as in `explain deployment/web`"
            );
            let waiting = cluster.pods.iter().filter(|pod| {
                pod.is_unscheduled() && namespace.is_none_or(|wanted| pod.metadata.namespace == wanted)
            });
            let mut subjects: Vec<_> = waiting.map(Subject::pod).collect();
            subjects.sort_by(|a, b| a.title().cmp(b.title()));
            return Ok(subjects);
        }
        let mut subjects =
            self.names.iter().map(|name| name.find(cluster, namespace)).collect::<Result<Vec<_>>>()?;
        subjects.sort_by(|a, b| a.title().cmp(b.title()));
        subjects.dedup_by(|a, b| a.title() == b.title());
        Ok(subjects)
    }
}

impl Name {
    fn find<'a>(&self, cluster: &'a Cluster, namespace: Option<&str>) -> Result<Subject<'a>> {
        let (kind, name, namespace) = (self.kind, &self.name, self.namespace.as_deref().or(namespace));
        let is_it = |metadata: &Meta| {
            metadata.name == name && namespace.is_none_or(|wanted| metadata.namespace == wanted)
        };
        let pods = cluster
            .pods
            .iter()
            .filter(|pod| kind == Kind::Pod && is_it(&pod.metadata))
            .map(|pod| (&pod.metadata.namespace, Subject::pod(pod)));
        let workloads = cluster.workloads_of(kind).iter().filter(|workload| is_it(&workload.metadata));
        let mut found: Vec<(&Str, _)> = pods
            .chain(workloads.map(|one| (&one.metadata.namespace, Subject::template(cluster, kind, one))))
            .collect();
        if found.len() > 1 {
            let namespaces = text::list(found.iter().map(|(namespace, _)| namespace), 5);
            found.retain(|(namespace, _)| *namespace == "default");
            ensure!(!found.is_empty(), "there is a {kind} {name} in each of {namespaces}; choose with -n");
        }
        match (found.pop(), namespace) {
            (Some((_, subject)), _) => Ok(subject),
            (None, Some(namespace)) => bail!(
                "{kind} {name} not found in the namespace {namespace}; check the name, or choose another with -n"
            ),
            (None, None) => bail!("{kind} {name} not found in any namespace; check the name"),
        }
    }
}
