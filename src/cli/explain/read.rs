//! Which lists `explain` and `what-if` ask a live cluster for.

use std::collections::BTreeSet;

use anyhow::Result;
use zonewise_diagnosis::{Accepted, Subject};
use zonewise_model::{APP_NAME, Cluster, Kind, NodePool, Str};

use super::name::Name;
use super::{Query, evidence, quick_look};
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
            | Kind::CSIStorageCapacity
            | Kind::DeviceClass
            | Kind::PriorityClass
            | Kind::NodePool
            | Kind::PodDisruptionBudget => Some(Self::Pod),
            Kind::ResourceQuota
            | Kind::LimitRange
            | Kind::RuntimeClass
            | Kind::MutatingWebhookConfiguration
            | Kind::ValidatingWebhookConfiguration => Some(Self::Workload),
            // `explain` lists only as many pods and owners as it has to.
            Kind::Pod
            | Kind::Deployment
            | Kind::StatefulSet
            | Kind::DaemonSet
            | Kind::ReplicaSet
            | Kind::Job
            | Kind::CronJob
            | Kind::ReplicationController
            | Kind::HorizontalPodAutoscaler
            | Kind::APIService
            | Kind::Service => Some(Self::WhatIf),
            // Only where there is a NodePool: see `autoscalers`.
            Kind::NodeClaim | Kind::EC2NodeClass | Kind::NodeClass => None,
            // Only for the pods in question: see `evidence`.
            Kind::Event => None,
            Kind::EndpointSlice | Kind::NetworkPolicy | Kind::ENIConfig => None,
        }
    }

    fn lists(self) -> impl Iterator<Item = List> {
        let is_needed = move |kind: &Kind| Self::needing(*kind).is_some_and(|first| first <= self);
        Kind::ALL.iter().copied().filter(is_needed).map(List::all)
    }
}

/// Past this many, one list for all namespaces is quicker than one for each.
const MOST_NAMESPACES: usize = 8;

pub(super) async fn live(
    reader: &Reader,
    query: &Query,
    accepted: &Accepted,
    reads_every_pod: bool,
) -> Result<Narrowed> {
    if query.names.is_empty()
        && let Some(cluster) = quick_look::if_all_is_well(reader, query, accepted).await?
    {
        return Ok(Narrowed::whole(cluster));
    }
    let mut read = Narrowed::whole(reader.version().await);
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
    let (cluster, subjects) = (&read.cluster, query.subjects(&read.cluster)?);
    let lists = [
        owners(&subjects, &needed),
        autoscalers(cluster),
        evidence::events(cluster, &subjects),
        evidence::addons(cluster, &subjects),
        webhook_services(cluster),
    ]
    .concat();
    read.cluster = reader.read(read.cluster, lists).await?;
    if let Some(nodes) = &read.nodes {
        let siblings = one_pod::siblings_of_victims(&read.cluster, nodes, &query.subjects(&read.cluster)?);
        read.cluster = reader.read(read.cluster, siblings).await?;
    }
    Ok(read)
}

/// All that `what-if` reads. `also_needed` has the further kinds that it cannot do without.
pub async fn for_scenario(reader: &Reader, also_needed: &[Kind]) -> Result<Cluster> {
    let cluster = reader
        .read(reader.version().await, Question::WhatIf.lists())
        .await?;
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

/// They show whether a webhook that fails closed has an endpoint.
fn webhook_services(cluster: &Cluster) -> Vec<List> {
    let webhooks = cluster
        .webhook_configurations
        .values()
        .flatten()
        .flat_map(|one| &one.webhooks);
    let services = webhooks
        .filter(|webhook| webhook.fails_closed())
        .filter_map(|webhook| webhook.client_config.service.as_ref());
    let namespaces = BTreeSet::from_iter(services.map(|service| &service.namespace));
    namespaces
        .into_iter()
        .map(|namespace| List::all(Kind::Service).in_namespace(namespace))
        .collect()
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
