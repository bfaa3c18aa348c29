//! Selectors inside custom resources. What they select is unknown, so no command is given.

use zonewise_model::keys::ZONE_ID;
use zonewise_model::{Cluster, Coverage, CustomResource, GroupCoverage, Str, text};

use super::shift::{Shift, Switch};
use super::{Finding, Rule, When};

pub(super) fn findings(switch: &Switch<'_>, cluster: &Cluster) -> Vec<Finding> {
    cluster
        .custom
        .iter()
        .filter_map(|object| finding(switch, object))
        .collect()
}

fn finding(switch: &Switch<'_>, object: &CustomResource) -> Option<Finding> {
    let mut shift = Shift::default();
    let mut paths = Vec::new();
    for found in &object.selectors {
        let own = switch.shift(&found.selector());
        if !own.is_none() {
            paths.push(&found.path);
            shift.merge(own);
        }
    }
    if shift.is_none() {
        return None;
    }
    paths.dedup();
    let parts = [&object.kind, &object.namespace, &object.name];
    let title: Vec<&str> = parts
        .into_iter()
        .map(Str::as_str)
        .filter(|part| !part.is_empty())
        .collect();
    let what = format!("its {}", text::list(paths, 3));
    let harm = format!(
        "what the {} controller makes or selects by it changes",
        object.group
    );
    let fix = format!(
        "List each zone by both name and ID or, where it selects nodes, use {ZONE_ID}. \
         If it is no selector, pass --accept {}.",
        Rule::CustomResource.as_str()
    );
    Some(switch.finding(
        Rule::CustomResource,
        title.join("/"),
        When::Reschedule,
        (&what, &shift, &harm),
        fix,
    ))
}

/// The chart value that lets the controller search every group.
pub fn chart_value(groups: &[Str]) -> String {
    format!("customResourceGroups: [{}]", groups.join(", "))
}

pub(super) fn groups(cluster: &Cluster) -> Vec<Str> {
    cluster.custom.groups.keys().cloned().collect()
}

pub(super) fn gaps(cluster: &Cluster) -> Vec<String> {
    let those = |wanted: GroupCoverage| {
        let groups = cluster
            .custom
            .groups
            .iter()
            .filter(|(_, coverage)| **coverage == wanted);
        Some(text::list(groups.map(|(group, _)| group), 10)).filter(|list| !list.is_empty())
    };
    let mut gaps = Vec::new();
    if cluster.custom.discovery == Some(Coverage::Refused) {
        gaps.push("the API server refused to name its API groups: grant `get` on /apis".to_owned());
    }
    if let Some(refused) = those(GroupCoverage::Refused) {
        gaps.push(format!(
            "the API server refused to list custom resources of {refused}: grant `list` on them, \
             for the controller with the chart value `{}`",
            chart_value(&groups(cluster))
        ));
    }
    if let Some(unavailable) = those(GroupCoverage::Unavailable) {
        gaps.push(format!(
            "custom resources of {unavailable} could not be listed: check their APIServices and conversion webhooks"
        ));
    }
    gaps
}
