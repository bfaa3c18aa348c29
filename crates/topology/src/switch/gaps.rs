//! What keeps a plan from being complete. What was not checked is never called safe.

use std::collections::{BTreeMap, BTreeSet};

use zonewise_model::keys::{SWITCHED, ZONE};
use zonewise_model::{Cluster, Coverage, Kind, Meta, Node, Style, Zone, setting, text};

use super::addons::{self, GoesByZone};
use super::shift::Switch;
use super::{KINDS, custom, owners};
use crate::labelling::{Location, NodeState, Policy, assess};

pub(super) fn list(switch: &Switch<'_>, cluster: &Cluster) -> Vec<String> {
    let mut gaps = Vec::new();
    for kind in KINDS.into_iter().chain([Kind::Node, Kind::ConfigMap]) {
        match cluster.coverage.get(&kind) {
            Some(Coverage::Refused) => gaps.push(format!(
                "the API server refused to list {}: grant `list` on them",
                kind.plural()
            )),
            None if matches!(kind, Kind::Node | Kind::Pod | Kind::CSINode) => {
                gaps.push(format!(
                    "the input has no {kind}s: add them, or use `zonewise snapshot`"
                ));
            }
            _ => {}
        }
    }
    if let Some(namespace) = &cluster.only_namespace {
        gaps.push(format!(
            "this snapshot was taken with rights on the namespace {namespace} alone"
        ));
    }
    let mut by_reason: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (node, location) in &switch.survey.nodes {
        if let Some(reason) = left_behind(switch, node, location) {
            by_reason.entry(reason).or_default().push(node.name());
        }
    }
    gaps.extend(by_reason.into_iter().map(|(reason, nodes)| {
        format!(
            "{} {}: {reason}",
            if nodes.len() == 1 { "node" } else { "nodes" },
            text::list(nodes, 10)
        )
    }));

    let lacking = lacking(cluster);
    if !lacking.is_empty() {
        gaps.push(format!(
            "the input refers to objects that it lacks: {}",
            text::list(lacking, 10)
        ));
    }
    let unpaired = switch.unpaired.borrow();
    if !unpaired.is_empty() {
        gaps.push(format!(
            "no table says which of {} are the same zone: pass --zone-map",
            text::list(unpaired.iter(), 10)
        ));
    }
    if addons::cni_goes_by_zone(cluster) == GoesByZone::Unknown {
        gaps.push(format!(
            "kube-system/aws-node may take {} or {} from another object: set them in the DaemonSet's `env`",
            setting::CNI_CUSTOM_NETWORK,
            setting::CNI_LABEL,
        ));
    }
    if let Some(sifted_by) = &cluster.sifted_by {
        let is_new = |zone: &&Zone| !sifted_by.counterparts(&zone.name).any(|id| *id == zone.id);
        if let Some(zone) = switch.survey.table.iter().find(is_new) {
            gaps.push(format!(
                "{zone} was not in the zone table when the selectors were read"
            ));
        }
    }
    gaps.extend(custom::gaps(cluster));
    gaps.sort();
    gaps
}

/// What the input does not speak of. It is no gap: the cluster may well have none.
pub(super) fn unread(cluster: &Cluster) -> Vec<String> {
    let mut unread: Vec<String> = KINDS
        .iter()
        .filter(|kind| !cluster.has_read(**kind))
        .map(ToString::to_string)
        .collect();
    if cluster.custom.discovery != Some(Coverage::All) {
        unread.push("custom resources that are not in the input".into());
    }
    if cluster.oldest_format == Some(1) {
        let dropped = [
            "Namespace node selectors",
            "Service and workload selectors",
            "the VPC CNI's envFrom",
        ];
        unread.extend(dropped.map(|what| format!("{what} (not in a format 1 snapshot)")));
    }
    unread
}

/// Why the switch would not leave this node in the new style. Half a switch does harm for good.
fn left_behind(switch: &Switch<'_>, node: &Node, location: &Location) -> Option<String> {
    let table = &switch.survey.table;
    let assessment = assess(node, location, table, Policy::Enforce(switch.to));
    let outcomes = || SWITCHED.iter().filter_map(|key| assessment.outcome(node, key));
    let why = assessment
        .message
        .as_deref()
        .unwrap_or("the value is not its zone, and only zones are rewritten");
    let kept = match assessment.state {
        NodeState::Waiting if node.is_uninitialized() => return None,
        NodeState::Skipped => outcomes().find(|value| table.named(switch.from(), value).next().is_some()),
        _ if switch.to == Style::Name => outcomes().find(|value| table.style_of(value) == Some(Style::Id)),
        _ if location.id.is_none() => return Some(format!("the zone ID is unknown, as {why}")),
        _ => outcomes().find(|value| table.style_of(value) != Some(Style::Id)),
    };
    kept.map(|value| format!("{ZONE} would keep {value}, as {why}"))
}

/// Objects that a dump refers to and lacks. Where a kind was listed in full, they do not exist.
fn lacking(cluster: &Cluster) -> BTreeSet<String> {
    let is_partial = |kind| matches!(cluster.coverage.get(&kind), None | Some(Coverage::Some));
    let mut lacking = BTreeSet::new();
    let pods = || cluster.pods.iter().filter(|pod| !pod.finished);

    let absent_controller = |metadata: &Meta| {
        let owner = metadata.controller()?;
        let kind = owner.workload_kind().filter(|kind| is_partial(*kind))?;
        cluster
            .workload(kind, &metadata.namespace, &owner.name)
            .is_none()
            .then(|| format!("{kind}/{}/{}", metadata.namespace, owner.name))
    };
    let makers = owners::live_workloads(cluster)
        .map(|(_, workload)| workload)
        .chain(cluster.workloads_of(Kind::ReplicaSet));
    lacking.extend(
        pods()
            .map(|pod| &pod.metadata)
            .chain(makers.map(|workload| &workload.metadata))
            .filter_map(absent_controller),
    );

    if is_partial(Kind::PersistentVolumeClaim) {
        for pod in pods() {
            let absent = pod
                .claim_names()
                .filter(|name| cluster.claim(&pod.metadata.namespace, name).is_none());
            lacking.extend(
                absent.map(|name| format!("PersistentVolumeClaim/{}/{name}", pod.metadata.namespace)),
            );
        }
    }
    if is_partial(Kind::PersistentVolume) {
        let volumes = cluster.claims.iter().map(|claim| &claim.spec.volume_name);
        lacking.extend(
            volumes
                .filter(|name| !name.is_empty() && cluster.volume(name).is_none())
                .map(|name| format!("PersistentVolume/{name}")),
        );
    }
    lacking
}
