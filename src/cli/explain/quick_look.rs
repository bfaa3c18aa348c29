//! Finds out with little reading that no pod needs explaining, as on most days.

use anyhow::Result;
use zonewise_diagnosis::{Accepted, Explainer, Subject};
use zonewise_model::state::ControllerState;
use zonewise_model::{Cluster, Kind};

use super::{Query, evidence};
use crate::cluster::live::{self, List, Reader};

/// With pods coming and going on more nodes than this, all pods are read at once.
const MOST_NODES: usize = 50;

/// `None` where a pod needs explaining, or may.
pub async fn if_all_is_well(reader: &Reader, query: &Query, accepted: &Accepted) -> Result<Option<Cluster>> {
    let scoped = |list: List| match &query.namespace {
        Some(namespace) => list.in_namespace(namespace),
        None => list,
    };
    let has_unscheduled = |cluster: &Cluster| {
        cluster
            .pods
            .iter()
            .any(|pod| pod.is_unscheduled() && query.selects(pod))
    };
    // The cache answers at once, but may lag. Only a fresh list, which can take a scan of etcd, proves "none".
    let unscheduled = scoped(List::all(Kind::Pod).with_field("spec.nodeName", "")).cached();
    let cached = reader.read(Cluster::default(), [unscheduled]).await?;
    live::require(&cached, &[Kind::Pod])?;
    if has_unscheduled(&cached) {
        return Ok(None);
    }
    let not_running = scoped(List::all(Kind::Pod).without_field("status.phase", "Running"));
    let namespaces = query.namespace.as_ref().map(|_| List::all(Kind::Namespace));
    let (cluster, mut nodes) = futures::try_join!(
        reader.read(Cluster::default(), [not_running].into_iter().chain(namespaces)),
        reader.nodes_with_terminating_pods(query.namespace.as_deref()),
    )?;
    if has_unscheduled(&cluster) || nodes.len() > MOST_NODES {
        return Ok(None);
    }
    let on_node = |node| scoped(List::all(Kind::Pod).with_field("spec.nodeName", node)).cached();
    let cluster = reader
        .read(cluster, nodes.iter().map(|node| on_node(node)))
        .await?;
    let in_transit = Vec::from_iter(cluster.pods.iter().filter(|pod| query.selects(pod)));
    nodes.extend(
        in_transit
            .iter()
            .filter(|pod| pod.is_bound())
            .map(|pod| pod.node.clone()),
    );
    if nodes.len() > MOST_NODES {
        return Ok(None);
    }
    let subjects = Vec::from_iter(in_transit.into_iter().map(Subject::Pod));
    let events = evidence::events(&cluster, &subjects);
    let their_nodes = nodes
        .iter()
        .map(|node| List::all(Kind::Node).with_field("metadata.name", node));
    let cluster = reader.read(cluster, their_nodes.chain(events)).await?;
    let explainer = Explainer::new(&cluster, &ControllerState::default()).accepting(accepted.clone());
    // A few nodes cannot tell of a whole zone, so one that is down calls for the full look too.
    let is_well = explainer.outages().is_empty()
        && !cluster
            .pods
            .iter()
            .any(|pod| query.selects(pod) && explainer.needs_attention(pod));
    Ok(is_well.then_some(cluster))
}
