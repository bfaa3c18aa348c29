//! Why the Cluster Autoscaler adds no node. Its status has no labels or zones, so it cannot say which group a pod needs.

use zonewise_model::keys::HOSTNAME;
use zonewise_model::{Addon, Cluster, Kind, NodeGroup, Owner, Pod, text};
use zonewise_simulator::filters::{Filter, Findings};
use zonewise_simulator::state::State;

use crate::Cure;
use crate::evidence::{self, Sign};

const MOST_SHOWN: usize = 5;

pub fn notes(cluster: &Cluster) -> Vec<String> {
    match cluster
        .autoscaler_status()
        .map(|status| status.map(|status| status.node_groups))
    {
        None => Vec::new(),
        Some(Err(_)) => vec!["the Cluster Autoscaler's status could not be read".into()],
        Some(Ok(mut groups)) => {
            groups.sort_by_key(|group| group.scale_up.status != "Backoff");
            let mut notes: Vec<String> = groups.iter().filter_map(describe).collect();
            if notes.len() > MOST_SHOWN {
                let rest = notes.split_off(MOST_SHOWN).len();
                notes.push(format!(
                    "the Cluster Autoscaler's status has more to say, on {rest} of its groups"
                ));
            }
            notes
        }
    }
}

fn describe(group: &NodeGroup) -> Option<String> {
    let backoff = &group.scale_up.backoff_info;
    let why = [&backoff.error_code, &backoff.error_message]
        .map(|part| part.trim())
        .join(": ");
    let state = match (group.scale_up.status.as_str(), group.health.max_size) {
        ("Backoff", _) if why == ": " => "is in backoff after a failed scale-up".to_owned(),
        ("Backoff", _) => format!("is in backoff ({})", why.trim_matches([':', ' '])),
        ("InProgress", _) => "is scaling up".into(),
        (_, Some(most)) if group.is_full() => {
            format!("is at its maximum size of {most}")
        }
        _ if group.health.status == "Unhealthy" => "is unhealthy, so it is not scaled up".into(),
        _ => return None,
    };
    Some(format!("the Cluster Autoscaler's group {} {state}", group.name))
}

/// A sentence for the cause, and what would make it add a node. `pod` is the one that waits, if one does.
pub fn advise(state: &State<'_>, pod: Option<&Pod>, findings: &Findings) -> Option<(String, Vec<Cure>)> {
    let cluster = state.cluster;
    if let Some(autoscaler) = state.stopped(Addon::ClusterAutoscaler) {
        let why = "The Cluster Autoscaler is not running, so it adds no node, even for itself.";
        let is_its_own =
            pod.is_some_and(|pod| Owner::new(Kind::Deployment, &autoscaler.metadata).owns(cluster, pod));
        return Some((
            why.into(),
            Vec::from_iter((!is_its_own).then(|| Cure::revive(&autoscaler.metadata))),
        ));
    }
    let status = cluster
        .autoscaler_status()
        .and_then(Result::ok)
        .unwrap_or_default();
    if status.cluster_wide.health.status == "Unhealthy" {
        let why = "The Cluster Autoscaler has halted, as too many nodes are not ready.";
        let cure = Cure::unproven(
            "raise the size of a node group by hand, or raise its --max-total-unready-percentage",
        );
        return Some((why.into(), vec![cure]));
    }
    let event = evidence::autoscaler_on(cluster, pod?).filter(|event| !event.is_karpenters());
    if event.is_some_and(|event| event.reason != "NotTriggerScaleUp") {
        return Some((
            "The Cluster Autoscaler has asked for a node for it.".into(),
            Vec::new(),
        ));
    }
    let shows = |sign: Sign| event.is_some_and(|event| sign.is_in(&event.message));
    let groups = |is_it: fn(&NodeGroup) -> bool| {
        text::list(
            status
                .node_groups
                .iter()
                .filter(|one| is_it(one))
                .map(|one| &one.name),
            3,
        )
    };
    let named = |names: String| {
        if names.is_empty() {
            names
        } else {
            format!(" ({names})")
        }
    };
    let mut reasons: Vec<(&str, String)> = Vec::new();
    let are_all_full = !status.node_groups.is_empty() && status.node_groups.iter().all(NodeGroup::is_full);
    if shows(Sign::GroupAtMaximum) || are_all_full {
        let full = groups(NodeGroup::is_full);
        reasons.push((
            "a node group is at its maximum size",
            format!(
                "raise the maximum size of the node group that suits the pod{}",
                named(full)
            ),
        ));
    }
    if shows(Sign::GroupInBackoff) {
        let failed = named(groups(|group| group.scale_up.status == "Backoff"));
        reasons.push(("a node group is in backoff after a failed scale-up", format!("mend what made the scale-up fail{failed}, such as a quota or EC2's capacity for its instance types: the Auto Scaling group's activity history says")));
    }
    if shows(Sign::GroupUnhealthy) {
        reasons.push((
            "a node group has too many nodes that are not ready",
            "repair or remove the nodes of that group that are not ready".into(),
        ));
    }
    if shows(Sign::ClusterAtMaximum) {
        reasons.push((
            "the cluster is at its limit",
            "raise its --max-nodes-total, --cores-total or --memory-total".into(),
        ));
    }
    let empty = groups(|group| group.health.cloud_provider_target == 0);
    let tags = tags_for(state, findings);
    if !tags.is_empty() && (!empty.is_empty() || (status.node_groups.is_empty() && event.is_some())) {
        let cure = format!(
            "if the group for this pod is at size zero{}, tag its Auto Scaling group with {}",
            named(empty),
            text::and(tags)
        );
        reasons.push((
            "it knows the nodes of a group at size zero only from that group's tags",
            cure,
        ));
    } else if reasons.is_empty() {
        event?;
        reasons.push((
            "no node group's nodes would suit the pod",
            "add a node group whose nodes suit the pod, with the tags by which it is discovered".into(),
        ));
    }
    let why = format!(
        "The Cluster Autoscaler adds no node: {}.",
        text::and(reasons.iter().map(|(why, _)| why))
    );
    Some((
        why,
        reasons
            .into_iter()
            .map(|(_, cure)| Cure::unproven(cure))
            .collect(),
    ))
}

/// The tags that would tell it of the labels and resources which the pod needs, and no node has.
fn tags_for(state: &State<'_>, findings: &Findings) -> Vec<String> {
    const PREFIX: &str = "k8s.io/cluster-autoscaler/node-template";
    let mut tags = Vec::new();
    for filter in &findings.filters {
        match filter {
            Filter::NodeLabels(labels) => {
                let term = labels.selector(state).terms.first().into_iter().flatten();
                for wanted in term.filter(|wanted| wanted.key != HOSTNAME && !wanted.accepts(None)) {
                    let is_met = state
                        .node_ids()
                        .any(|node| state.node(node).target().meets(wanted));
                    let value = wanted.values.first().map_or("VALUE", |value| value);
                    tags.extend((!is_met).then(|| format!("{PREFIX}/label/{}={value}", wanted.key)));
                }
            }
            // It takes CPUs, memory and GPUs from the instance type.
            Filter::Resource(resource) if !["cpu", "memory", "pods"].contains(&resource.name.as_str()) => {
                let is_lacking = state.node_ids().all(|node| resource.is_too_small(state, node));
                tags.extend(is_lacking.then(|| format!("{PREFIX}/resources/{}", resource.name)));
            }
            _ => {}
        }
    }
    tags
}
