//! Filters on what other pods leave free: resources and host ports.

use std::collections::BTreeSet;

use foldhash::HashMap;
use smol_str::format_smolstr;

use super::index::Placed;
use super::trial::{Outcome, Site, Trial};
use crate::Str;
use crate::model::{Pod, Port, Quantity};
use crate::rejection::Reason;

pub(super) fn outcomes<'t>(trial: &'t Trial<'_, '_>) -> Vec<Outcome<'t>> {
    let spec = &trial.subject.spec;
    let resources: BTreeSet<Str> = spec.resource_names().cloned().chain(["pods".into()]).collect();
    let requested = resources.into_iter().filter(|name| spec.request(name) > Quantity::ZERO);
    spec.host_ports()
        .map(|port| host_port(trial, port))
        .chain(requested.map(|name| resource(trial, name)))
        .collect()
}

/// Waiting pods that the scheduler keeps room for, ahead of the subject.
pub(super) fn ahead<'a>(nominated: &[Placed<'a>], subject: &super::Subject<'a>) -> Vec<Placed<'a>> {
    let is_ahead = |other: &Placed<'_>| {
        other.pod.spec.priority >= subject.spec.priority && subject.coexists_with(other.pod)
    };
    nominated.iter().copied().filter(is_ahead).collect()
}

fn resource<'t>(trial: &'t Trial<'_, '_>, name: Str) -> Outcome<'t> {
    let (index, request) = (trial.index, trial.subject.spec.request(&name));
    let mut free = index.free(&name).to_vec();
    for pod in trial.subject.replaces.iter().filter(|pod| !pod.finished) {
        if let Some(node) = index.cluster.node_index(&pod.node) {
            free[node] = free[node] + pod.spec.request(&name);
        }
    }
    for other in ahead(&index.nominated, trial.subject) {
        free[other.node] = free[other.node] - other.pod.spec.request(&name);
    }
    let judge = |site: Site<'_>| {
        let node = site.node.filter(|node| index.fully_read.contains(*node) && free[*node] < request)?;
        Some((
            free[node].max(Quantity::ZERO).readable(),
            index.cluster.nodes[node].status.allocatable.get(&name).copied(),
        ))
    };
    let need = if name == "pods" {
        "the pod needs 1 of the node's pods".to_owned()
    } else {
        format!("the pod requests {request} of {name}")
    };
    let describe = |(free, allocatable): &(Quantity, Option<Quantity>)| match allocatable {
        Some(allocatable) => {
            Reason::new("resources", &need, format_smolstr!("{free} free of {}", allocatable.readable()))
        }
        None => Reason::new("resources", &need, format_smolstr!("no allocatable {name}")),
    };
    trial.check(name.as_str(), judge, describe).cured_by(move |nodes| {
        let node = nodes.indices().max_by_key(|node| (free[*node], std::cmp::Reverse(*node)))?;
        (free[node] > Quantity::ZERO).then(|| {
            format!(
                "a {name} request of {} or less would fit on {}",
                free[node].readable(),
                index.names[node]
            )
        })
    })
}

fn host_port<'t>(trial: &Trial<'_, '_>, port: &Port) -> Outcome<'t> {
    let placed = trial.index.holders_of(port.host_port).iter().copied();
    let nominated = ahead(&trial.index.nominated, trial.subject);
    let promised = nominated.iter().flat_map(|other| other.pod.spec.host_ports().map(|held| (held, *other)));
    let mut holders: HashMap<usize, &Pod> = HashMap::default();
    for (_, holder) in placed
        .chain(promised)
        .filter(|(held, by)| held.clashes_with(port) && trial.subject.coexists_with(by.pod))
    {
        holders.entry(holder.node).or_insert(holder.pod);
    }
    let judge = |site: Site<'_>| holders.get(&site.node?).map(|pod| pod.metadata.path());
    let title = format!("port {}/{}", port.host_port, port.protocol());
    trial.check(&title, judge, |holder| {
        Reason::new("host-port", format!("the pod needs host {title}"), format!("it taken by {holder}"))
    })
}
