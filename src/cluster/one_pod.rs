//! Reads only what one stuck pod's verdict needs.
//!
//! More pods can only rule out more nodes. So once the pods that its own selectors ask about are
//! known, and those on the nodes still in question, "fits nowhere" is certain. "Fits" is not: any
//! pod anywhere may carry an anti-affinity, and then all must be read.

use anyhow::Result;
use zonewise_topology::labelling::Survey;
use zonewise_topology::matcher::{Operator, Selector};
use zonewise_topology::model::{Cluster, Kind};
use zonewise_topology::placement::{Explainer, Subject};
use zonewise_topology::{Str, state::State};

use super::live::{List, Reader};

/// Below this, reading every pod is quick, and gives every reason for every node.
const FEWEST_NODES: usize = 200;
/// One list a node stops paying off at about this share of the cluster.
const LARGEST_SHARE: f64 = 0.4;

/// A cluster that has all pods only for some nodes.
pub struct Narrowed {
    pub cluster: Cluster,
    /// `None` where the short cut does not settle the verdict, and all pods have yet to be read.
    pub nodes: Option<Vec<Str>>,
}

/// `cluster` has the pod, the nodes and the storage, and no other pod yet.
pub async fn narrow(reader: &Reader, cluster: Cluster) -> Result<Narrowed> {
    let unsettled = |cluster| Ok(Narrowed { cluster, nodes: None });
    let [pod] = &cluster.pods[..] else { return unsettled(cluster) };
    let pod = pod.clone();
    let queries: Option<Vec<String>> = Subject::pod(&pod).pod_selectors().iter().map(label_query).collect();
    let Some(queries) = queries.filter(|_| cluster.nodes.len() >= FEWEST_NODES && pod.is_unscheduled())
    else {
        return unsettled(cluster);
    };
    let fits = |cluster: &Cluster, read: &[Str]| -> Vec<Str> {
        let survey = Survey::new(&cluster.nodes, &State::default());
        let subject = Subject::pod(cluster.pod(&pod.metadata.namespace, &pod.metadata.name).unwrap_or(&pod));
        Explainer::new(cluster, &survey)
            .with_pods_only_of(read)
            .explain(&subject)
            .verdict
            .fits
            .iter()
            .cloned()
            .collect()
    };

    let cluster = reader
        .read(cluster, queries.iter().map(|query| List::all(Kind::Pod).with_labels(query).cached()))
        .await?;
    let in_question = fits(&cluster, &[]);
    if in_question.len() as f64 > cluster.nodes.len() as f64 * LARGEST_SHARE {
        return unsettled(cluster);
    }
    // A pod with room on the first few nodes is likely to fit, so the rest would be read in vain.
    let (sample, rest) = in_question.split_at(in_question.len().min(8));
    let mut cluster = cluster;
    for nodes in [sample, rest] {
        cluster = reader
            .read(
                cluster,
                nodes.iter().map(|node| List::all(Kind::Pod).with_field("spec.nodeName", node).cached()),
            )
            .await?;
        if fits(&cluster, nodes).iter().any(|node| nodes.contains(node)) {
            return unsettled(cluster);
        }
    }
    Ok(Narrowed { cluster, nodes: Some(in_question) })
}

/// The selector as the API takes it. `None` where it would fetch every pod, or cannot be written.
fn label_query(selector: &Selector) -> Option<String> {
    let [term] = &selector.terms[..] else { return None };
    let parts = term.iter().map(|wanted| {
        let (key, values) = (&wanted.key, wanted.values.join(","));
        match wanted.operator {
            Operator::In => Some(format!("{key} in ({values})")),
            Operator::NotIn => Some(format!("{key} notin ({values})")),
            Operator::Exists => Some(key.to_string()),
            Operator::DoesNotExist => Some(format!("!{key}")),
            _ => None,
        }
    });
    Some(parts.collect::<Option<Vec<_>>>()?.join(",")).filter(|query| !query.is_empty())
}
