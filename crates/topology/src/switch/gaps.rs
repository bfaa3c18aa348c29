//! What keeps a plan from being complete. What was not checked is never called safe.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};
use zonewise_model::keys::{SWITCHED, ZONE};
use zonewise_model::{Cluster, Coverage, GroupCoverage, Kind, Meta, Node, Str, Style, Zone, setting, text};

use super::addons::{self, GoesByZone};
use super::shift::Switch;
use super::{Stake, chart_value, custom, kinds, owners};
use crate::labelling::{Location, NodeState, Policy, assess};

/// Something that could hide a blocker. In JSON it is its message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each has its message beside it")]
pub enum Gap {
    #[error("the API server refused to list {}: grant `list` on them", .0.plural())]
    Refused(Kind),
    #[error("the input has no {0}s: add them, or use `zonewise snapshot`")]
    NotInInput(Kind),
    #[error("this snapshot was taken with rights on the namespace {0} alone")]
    OneNamespace(Str),
    #[error("{} {}: {reason}", if .nodes.len() == 1 { "node" } else { "nodes" }, text::list(.nodes, 10))]
    NodesLeftBehind { nodes: Vec<Str>, reason: String },
    #[error("the input refers to objects that it lacks: {}", text::list(.0, 10))]
    Lacking(BTreeSet<String>),
    #[error("no table says which of {} are the same zone: pass --zone-map", text::list(.0, 10))]
    Unpaired(BTreeSet<Str>),
    #[error(
        "kube-system/aws-node may take {} or {} from another object: set them in the DaemonSet's `env`",
        setting::CNI_CUSTOM_NETWORK,
        setting::CNI_LABEL
    )]
    CniSettings,
    #[error("{0} was not in the zone table when the selectors were read")]
    NewZone(Zone),
    #[error("the API server refused to name its API groups: grant `get` on /apis")]
    DiscoveryRefused,
    #[error(
        "the API server refused to list custom resources of {}: grant `list` on them, \
         for the controller with the chart value `{}`",
        text::list(.refused, 10),
        chart_value(.all)
    )]
    GroupsRefused { refused: Vec<Str>, all: Vec<Str> },
    #[error(
        "custom resources of {} could not be listed: check their APIServices and conversion webhooks",
        text::list(.0, 10)
    )]
    GroupsUnavailable(Vec<Str>),
}

impl Serialize for Gap {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

pub(super) fn list(switch: &Switch<'_>, cluster: &Cluster) -> Vec<Gap> {
    let of_kind = |kind| match cluster.coverage.get(&kind) {
        Some(Coverage::Refused) => Some(Gap::Refused(kind)),
        None if matches!(kind, Kind::Node | Kind::Pod | Kind::CSINode) => Some(Gap::NotInInput(kind)),
        _ => None,
    };
    let mut gaps: Vec<Gap> = kinds(Stake::Survey).filter_map(of_kind).collect();
    gaps.extend(cluster.only_namespace.clone().map(Gap::OneNamespace));

    let mut by_reason: BTreeMap<String, Vec<Str>> = BTreeMap::new();
    for (node, location) in &switch.survey.nodes {
        if let Some(reason) = left_behind(switch, node, location) {
            by_reason.entry(reason).or_default().push(node.name().clone());
        }
    }
    gaps.extend(
        by_reason
            .into_iter()
            .map(|(reason, nodes)| Gap::NodesLeftBehind { nodes, reason }),
    );

    let (lacking, unpaired) = (lacking(cluster), switch.unpaired.take());
    gaps.extend((!lacking.is_empty()).then_some(Gap::Lacking(lacking)));
    gaps.extend((!unpaired.is_empty()).then_some(Gap::Unpaired(unpaired)));
    if addons::cni_goes_by_zone(cluster) == GoesByZone::Unknown {
        gaps.push(Gap::CniSettings);
    }
    if let Some(sifted_by) = &cluster.sifted_by {
        let is_new = |zone: &&Zone| !sifted_by.counterparts(&zone.name).any(|id| *id == zone.id);
        gaps.extend(switch.survey.table.iter().find(is_new).cloned().map(Gap::NewZone));
    }
    gaps.extend(of_custom_resources(cluster));
    gaps.sort_by_cached_key(Gap::to_string);
    gaps
}

fn of_custom_resources(cluster: &Cluster) -> impl Iterator<Item = Gap> {
    let all = custom::groups(cluster);
    let those = |wanted| {
        let groups = all.iter().filter(|group| cluster.custom.groups[*group] == wanted);
        Some(Vec::from_iter(groups.cloned())).filter(|groups| !groups.is_empty())
    };
    let gaps = [
        (cluster.custom.discovery == Some(Coverage::Refused)).then_some(Gap::DiscoveryRefused),
        those(GroupCoverage::Unavailable).map(Gap::GroupsUnavailable),
        those(GroupCoverage::Refused).map(|refused| Gap::GroupsRefused { refused, all }),
    ];
    gaps.into_iter().flatten()
}

/// What the input does not speak of. It is no gap: the cluster may well have none.
pub(super) fn unread(cluster: &Cluster) -> Vec<String> {
    let mut unread: Vec<String> = kinds(Stake::Warns)
        .filter(|kind| !cluster.has_read(*kind))
        .map(|kind| kind.to_string())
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
    unread.sort();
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
