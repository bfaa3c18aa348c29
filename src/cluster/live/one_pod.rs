//! Reads only what one stuck pod's verdict needs.
//!
//! More pods can only rule out more nodes. So once the pods that its own selectors ask about are
//! known, and those on the nodes still in question, "fits nowhere" is certain. "Fits" is not: any
//! pod anywhere may carry an anti-affinity, and then all must be read.

use std::collections::BTreeSet;

use anyhow::Result;
use zonewise_diagnosis::{Change, Detail, Explainer, Subject};
use zonewise_model::keys::TEMPLATE_HASH;
use zonewise_model::matcher::Selector;
use zonewise_model::state::ControllerState;
use zonewise_model::{Cluster, Kind, Str};

use super::{List, Reader};

/// Below this, reading every pod is quick, and gives every reason for every node.
const FEWEST_NODES: usize = 200;
/// One list a node stops paying off at about this share of the cluster.
const LARGEST_SHARE: f64 = 0.4;

/// Labels that a pod shares with its siblings of the same revision.
const REVISION_LABELS: [&str; 3] = [
    TEMPLATE_HASH,
    "controller-revision-hash",
    "rollouts-pod-template-hash",
];

/// A cluster that has all pods only for some nodes.
pub struct Narrowed {
    pub cluster: Cluster,
    /// `None` where the short cut does not settle the verdict, and all pods have yet to be read.
    pub nodes: Option<Vec<Str>>,
}

impl Narrowed {
    /// With no short cut taken.
    pub fn whole(cluster: Cluster) -> Self {
        Self { cluster, nodes: None }
    }
}

fn pods() -> List {
    List::all(Kind::Pod)
}

/// `cluster` has the pod, the nodes and the storage, and no other pod yet.
pub async fn narrow(reader: &Reader, cluster: Cluster) -> Result<Narrowed> {
    let unsettled = |cluster| Ok(Narrowed::whole(cluster));
    let [pod] = &cluster.pods[..] else {
        return unsettled(cluster);
    };
    let pod = pod.clone();
    // An empty query would fetch every pod.
    let label_query = |selector: &Selector| selector.to_query().filter(|query| !query.is_empty());
    let queries: Option<Vec<String>> = pod
        .spec
        .pod_selectors(&pod.metadata.labels)
        .iter()
        .map(label_query)
        .collect();
    let Some(queries) = queries.filter(|_| cluster.nodes.len() >= FEWEST_NODES && pod.is_unscheduled())
    else {
        return unsettled(cluster);
    };
    let fits = |cluster: &Cluster, read: &[Str]| -> Vec<Str> {
        let subject = Subject::Pod(
            cluster
                .pod(&pod.metadata.namespace, &pod.metadata.name)
                .unwrap_or(&pod),
        );
        let fits = Explainer::new(cluster, &ControllerState::default())
            .with_pods_only_of(read)
            .fits(subject);
        fits.iter().cloned().collect()
    };

    let peers = queries.iter().map(|query| pods().with_labels(query).cached());
    let mut cluster = reader.read(cluster, peers).await?;
    let in_question = fits(&cluster, &[]);
    if in_question.len() as f64 > cluster.nodes.len() as f64 * LARGEST_SHARE {
        return unsettled(cluster);
    }
    // A pod with room on the first few nodes is likely to fit, so the rest would be read in vain.
    let (sample, rest) = in_question.split_at(in_question.len().min(8));
    for nodes in [sample, rest] {
        let on_node = |node: &Str| pods().with_field("spec.nodeName", node).cached();
        cluster = reader.read(cluster, nodes.iter().map(on_node)).await?;
        if fits(&cluster, nodes).iter().any(|node| nodes.contains(node)) {
            return unsettled(cluster);
        }
    }
    Ok(Narrowed {
        cluster,
        nodes: Some(in_question),
    })
}

/// The lists that show whether a pod that a cure would end is its workload's last. `cluster` has all pods only for `nodes`.
pub fn siblings_of_victims(cluster: &Cluster, nodes: &[Str], subjects: &[Subject<'_>]) -> Vec<List> {
    let mut explainer = Explainer::new(cluster, &ControllerState::default()).with_pods_only_of(nodes);
    let cures = subjects
        .iter()
        .flat_map(|subject| explainer.explain(*subject, Detail::Summary).cures);
    let mut revisions = BTreeSet::new();
    for cure in cures.filter(|cure| cure.command.is_none()) {
        let victims = cure.changes.iter().flat_map(Change::ends);
        for pod in victims.filter_map(|victim| cluster.pod(&victim.namespace, &victim.name)) {
            let query = |key: &&str| Some(format!("{key}={}", pod.metadata.labels.get(key)?));
            revisions.extend(
                REVISION_LABELS
                    .iter()
                    .find_map(query)
                    .map(|query| (&pod.metadata.namespace, query)),
            );
        }
    }
    revisions
        .into_iter()
        .map(|(namespace, query)| pods().in_namespace(namespace).with_labels(&query).cached())
        .collect()
}
