//! Which lists `explain` and `what-if` ask a live cluster for.

use std::collections::BTreeSet;

use anyhow::Result;
use zonewise_diagnosis::Subject;
use zonewise_model::{APP_NAME, Cluster, Kind, NodePool, Str};

use super::Query;
use super::name::Name;
use crate::cluster::live::one_pod::{self, Narrowed};
use crate::cluster::live::{self, List, Reader};

/// The narrowest question for which a kind is listed in full. Where a list is refused, the verdict
/// says what that leaves open.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Question {
    Pod,
    /// A workload, whose new pods go through admission.
    Workload,
    WhatIf,
}

impl Question {
    fn needing(kind: Kind) -> Option<Self> {
        match kind {
            Kind::Node
            | Kind::ConfigMap
            | Kind::Namespace
            | Kind::PersistentVolumeClaim
            | Kind::PersistentVolume
            | Kind::StorageClass
            | Kind::CSINode
            | Kind::CSIDriver
            | Kind::VolumeAttachment
            | Kind::PriorityClass
            | Kind::NodePool
            | Kind::PodDisruptionBudget => Some(Self::Pod),
            Kind::ResourceQuota | Kind::LimitRange | Kind::RuntimeClass => Some(Self::Workload),
            // `explain` lists only as many pods and owners as it has to.
            Kind::Pod
            | Kind::Deployment
            | Kind::StatefulSet
            | Kind::DaemonSet
            | Kind::ReplicaSet
            | Kind::Job
            | Kind::CronJob
            | Kind::Service => Some(Self::WhatIf),
            // Only where there is a NodePool: see `autoscalers`.
            Kind::NodeClaim | Kind::EC2NodeClass | Kind::NodeClass => None,
            Kind::EndpointSlice | Kind::NetworkPolicy | Kind::ReplicationController | Kind::ENIConfig => None,
        }
    }

    fn lists(self) -> impl Iterator<Item = List> {
        let is_needed = move |kind: &Kind| Self::needing(*kind).is_some_and(|first| first <= self);
        Kind::ALL.iter().copied().filter(is_needed).map(List::all)
    }
}

/// Past this many, one list for all namespaces is quicker than one for each.
const MOST_NAMESPACES: usize = 8;

pub(super) async fn live(reader: &Reader, query: &Query, reads_every_pod: bool) -> Result<Narrowed> {
    if query.names.is_empty()
        && let Some(cluster) = if_none_is_unscheduled(reader, query).await?
    {
        return Ok(Narrowed::whole(cluster));
    }
    let mut read = Narrowed::whole(Cluster::default());
    let mut needed: BTreeSet<Kind> = query
        .names
        .iter()
        .map(|name| name.kind)
        .chain([Kind::Pod])
        .collect();
    needed.extend(needed.contains(&Kind::Deployment).then_some(Kind::ReplicaSet));
    let question = if needed.len() > 1 {
        Question::Workload
    } else {
        Question::Pod
    };
    let mut wanted: Vec<List> = question.lists().collect();
    if let [
        Name {
            kind: Kind::Pod,
            namespace,
            name,
        },
    ] = &query.names[..]
        && let Some(namespace) = namespace
            .as_ref()
            .or(query.namespace.as_ref())
            .filter(|_| !reads_every_pod)
    {
        let cluster = reader
            .read(read.cluster, [List::one_pod(namespace, name)])
            .await?;
        live::require(&cluster, &[Kind::Pod])?;
        query.subjects(&cluster)?;
        let cluster = reader.read(cluster, wanted.drain(..)).await?;
        read = one_pod::narrow(reader, cluster).await?;
    }
    if read.nodes.is_none() {
        read.cluster = reader
            .read(read.cluster, needed.iter().copied().map(List::all).chain(wanted))
            .await?;
    }
    live::require(&read.cluster, &needed.iter().copied().collect::<Vec<_>>())?;
    let owners = owners(&query.subjects(&read.cluster)?, &needed);
    let lists = [owners, autoscalers(&read.cluster)].concat();
    read.cluster = reader.read(read.cluster, lists).await?;
    if let Some(nodes) = &read.nodes {
        let siblings = one_pod::siblings_of_victims(&read.cluster, nodes, &query.subjects(&read.cluster)?);
        read.cluster = reader.read(read.cluster, siblings).await?;
    }
    Ok(read)
}

/// Where no pod waits, as on most days, there is no need to read the others.
async fn if_none_is_unscheduled(reader: &Reader, query: &Query) -> Result<Option<Cluster>> {
    let mut unscheduled = List::all(Kind::Pod).with_field("spec.nodeName", "");
    let mut namespaces = None;
    if let Some(namespace) = &query.namespace {
        unscheduled = unscheduled.in_namespace(namespace);
        namespaces = Some(List::all(Kind::Namespace));
    }
    let read_if_none = async |lists: Vec<List>| {
        let cluster = reader.read(Cluster::default(), lists).await?;
        live::require(&cluster, &[Kind::Pod])?;
        anyhow::Ok((!cluster.pods.iter().any(|pod| query.selects(pod))).then_some(cluster))
    };
    // The cache answers at once, but may lag. Only a fresh list, which can take a scan of etcd, proves "none".
    if read_if_none(vec![unscheduled.clone().cached()]).await?.is_none() {
        return Ok(None);
    }
    read_if_none([unscheduled].into_iter().chain(namespaces).collect()).await
}

/// All that `what-if` reads. `also_needed` has the further kinds that it cannot do without.
pub async fn for_scenario(reader: &Reader, also_needed: &[Kind]) -> Result<Cluster> {
    let cluster = reader.read(Cluster::default(), Question::WhatIf.lists()).await?;
    live::require(&cluster, &[&[Kind::Node, Kind::Pod], also_needed].concat())?;
    let lists = autoscalers(&cluster);
    reader.read(cluster, lists).await
}

/// What shows whether a node is coming.
fn autoscalers(cluster: &Cluster) -> Vec<List> {
    let mut lists = vec![List::autoscaler_status()];
    if !cluster.node_pools.is_empty() {
        let classes: BTreeSet<Kind> = cluster.node_pools.iter().map(NodePool::class_kind).collect();
        lists.extend(classes.into_iter().chain([Kind::NodeClaim]).map(List::all));
        lists.push(List::all(Kind::Deployment).with_labels(&format!("{APP_NAME}=karpenter")));
    }
    lists
}

/// The workloads behind the pods: a cure edits their templates, and a rollout follows their strategy.
fn owners(subjects: &[Subject<'_>], already_read: &BTreeSet<Kind>) -> Vec<List> {
    let mut owners = BTreeSet::<(Kind, &Str)>::new();
    for subject in subjects {
        let Subject::Pod(pod) = subject else { continue };
        let own = pod.metadata.controller().and_then(|owner| owner.workload_kind());
        let kinds = std::iter::successors(own, |kind| kind.parent());
        owners.extend(kinds.map(|kind| (kind, &pod.metadata.namespace)));
    }
    let owners: Vec<_> = owners
        .into_iter()
        .filter(|(kind, _)| !already_read.contains(kind))
        .collect();
    let lists = |of_kind: &[(Kind, &Str)]| match of_kind.len() {
        ..=MOST_NAMESPACES => of_kind
            .iter()
            .map(|(kind, namespace)| List::all(*kind).in_namespace(namespace))
            .collect(),
        _ => vec![List::all(of_kind[0].0)],
    };
    owners.chunk_by(|a, b| a.0 == b.0).flat_map(lists).collect()
}
