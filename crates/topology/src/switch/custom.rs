//! Selectors inside custom resources. What they select is unknown, so no command is given.

use zonewise_model::keys::ZONE_ID;
use zonewise_model::{Cluster, CustomResource, Str, text};

use super::check::{Check, Checked, Shifted};
use super::shift::Switch;
use super::{Finding, Rule, When};

impl Checked for CustomResource {
    fn checks() -> impl IntoIterator<Item = Check<Self>> {
        let all = |object: &Self| object.selectors.iter().map(|one| one.selector().into()).collect();
        [Check::new(Rule::CustomResource, all, finding)]
    }
}

fn finding(found: &Shifted<'_>, object: &CustomResource) -> Finding {
    let all = object.selectors.iter();
    let shifted = all.filter(|one| !found.switch.shift(&one.selector()).is_none());
    let mut paths: Vec<&Str> = shifted.map(|one| &one.path).collect();
    paths.dedup();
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
    found.finding(title(object), When::Reschedule, &what, &harm, &fix)
}

fn title(object: &CustomResource) -> String {
    let parts = [&object.kind, &object.namespace, &object.name].map(Str::as_str);
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("/")
}

/// A broker reads its rack once, as it starts.
pub(super) fn mixed_racks(switch: &Switch<'_>, object: &CustomResource) -> Option<Finding> {
    let rack = object
        .selectors
        .iter()
        .find(|one| one.path.ends_with(".rack") && !switch.is_done)?;
    let message = format!(
        "its {} goes by the zone key: until all its pods have restarted, one zone counts as two racks",
        rack.path
    );
    let fix = format!("Use {ZONE_ID} as the topologyKey, and let that roll out first.");
    Some(Finding::new(
        Rule::MixedSpread,
        title(object),
        When::Restart,
        message,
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
