//! The lists that show why the pods in question do not run. Events are read for no other.

use std::collections::BTreeSet;

use zonewise_diagnosis::Subject;
use zonewise_model::{Cluster, Kind, Owner, Pod, Str};

use crate::cluster::live::List;

/// The API server has no index of Events, so past this many objects one list is quicker than one for each.
const MOST_OBJECTS: usize = 40;

/// The subjects that are pods, and the pods of those that are workloads, where they do not simply run.
fn pods_in_question<'c>(cluster: &'c Cluster, subjects: &[Subject<'c>]) -> Vec<&'c Pod> {
    let mut pods = Vec::new();
    for subject in subjects {
        match subject {
            Subject::Pod(pod) => pods.extend(Some(*pod).filter(|pod| pod.is_in_question())),
            Subject::Workload(kind, workload) => {
                let owner = Owner::new(*kind, &workload.metadata);
                pods.extend(
                    cluster
                        .pods
                        .iter()
                        .filter(|pod| pod.is_in_question() && owner.owns(cluster, pod)),
                );
            }
        }
    }
    pods
}

pub fn events(cluster: &Cluster, subjects: &[Subject<'_>]) -> Vec<List> {
    let pods = pods_in_question(cluster, subjects);
    let mut objects = BTreeSet::<(&Str, Kind, Str)>::new();
    for pod in &pods {
        let namespace = &pod.metadata.namespace;
        objects.insert((namespace, Kind::Pod, pod.metadata.name.clone()));
        let unbound = pod.claim_names().filter(|name| {
            cluster
                .claim(namespace, name)
                .is_some_and(|claim| !claim.is_bound())
        });
        objects.extend(unbound.map(|name| (namespace, Kind::PersistentVolumeClaim, name)));
    }
    for subject in subjects {
        // A Deployment has a condition for the pods that it cannot create.
        if let Subject::Workload(kind, workload) = subject
            && *kind != Kind::Deployment
        {
            objects.insert((
                &workload.metadata.namespace,
                *kind,
                workload.metadata.name.clone(),
            ));
        }
    }
    let namespaces = BTreeSet::from_iter(objects.iter().map(|(namespace, ..)| *namespace));
    let mut lists = match (objects.len(), namespaces.len()) {
        (..=MOST_OBJECTS, _) => objects
            .iter()
            .map(|(namespace, kind, name)| List::events_of(*kind, namespace, name))
            .collect(),
        (_, ..=MOST_OBJECTS) => namespaces
            .iter()
            .map(|namespace| List::telling_events().in_namespace(namespace))
            .collect(),
        _ => vec![List::telling_events()],
    };
    if !cluster.node_pools.is_empty() && pods.iter().any(|pod| pod.is_unscheduled()) {
        lists.push(List::capacity_errors());
    }
    lists
}

/// The add-ons that the pods in question may be waiting for.
pub fn addons(cluster: &Cluster, subjects: &[Subject<'_>]) -> Vec<List> {
    let pods = pods_in_question(cluster, subjects);
    let is_workload = |subject: &Subject<'_>| matches!(subject, Subject::Workload(..));
    let has_claims =
        subjects.iter().any(is_workload) || pods.iter().any(|pod| pod.claim_names().next().is_some());
    // The Cluster Autoscaler and the CSI controllers live there, and one that lives elsewhere is not judged.
    let lists = [
        (
            Kind::Deployment,
            has_claims || !pods.is_empty(),
            List::all(Kind::Deployment).in_namespace("kube-system"),
        ),
        (Kind::DaemonSet, has_claims, List::all(Kind::DaemonSet)),
    ];
    let wanted = lists
        .into_iter()
        .filter(|(kind, matters, _)| *matters && !cluster.has_all(*kind));
    wanted.map(|(.., list)| list.if_allowed()).collect()
}
