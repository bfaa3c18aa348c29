//! Node selectors that admission adds to pods, so that no template shows them.

use serde_json::{Value, json};
use zonewise_model::keys::{SWITCHED, ZONE_ID};
use zonewise_model::matcher::Selector;
use zonewise_model::{Cluster, Kind, Labels, Meta, Named, Str, Zone, annotation};

use super::shift::Switch;
use super::{Finding, Rule, When};
use crate::kubectl::Editable;

pub(super) fn findings(switch: &Switch<'_>, cluster: &Cluster) -> Vec<Finding> {
    let mut findings = Vec::new();
    for class in &cluster.runtime_classes {
        let labels = &class.scheduling.node_selector;
        let patch = |cured: &Labels| {
            let mut changes = json!({ZONE_ID: cured.get(ZONE_ID)});
            for key in SWITCHED.into_iter().filter(|key| labels.get(key).is_some()) {
                changes[key] = Value::Null;
            }
            json!({"scheduling": {"nodeSelector": changes}})
        };
        findings.extend(finding(
            switch,
            Kind::RuntimeClass,
            &class.metadata,
            labels,
            patch,
        ));
    }
    for namespace in cluster.named_of(Kind::Namespace) {
        let patch = |cured: &Labels| {
            let pairs: Vec<String> = cured
                .iter()
                .map(|(key, value)| format!("{key}={value}"))
                .collect();
            json!({"metadata": {"annotations": {annotation::NODE_SELECTOR: pairs.join(",")}}})
        };
        let labels = namespace_selector(namespace);
        findings.extend(finding(
            switch,
            Kind::Namespace,
            &namespace.metadata,
            &labels,
            patch,
        ));
    }
    findings
}

/// What the PodNodeSelector admission plugin adds to the namespace's pods.
pub(super) fn namespace_selector(namespace: &Named) -> Labels {
    let text = namespace
        .metadata
        .annotations
        .get(annotation::NODE_SELECTOR)
        .map_or("", Str::as_str);
    // Of a key that is given twice, the plugin keeps the last.
    let pairs = text.rsplit(',').filter_map(|pair| pair.split_once('='));
    pairs.map(|(key, value)| (key.trim(), value.trim())).collect()
}

fn finding(
    switch: &Switch<'_>,
    kind: Kind,
    metadata: &Meta,
    labels: &Labels,
    patch: impl Fn(&Labels) -> Value,
) -> Option<Finding> {
    let shift = Some(switch.shift(&Selector::equal_to(labels))).filter(|shift| !shift.is_none())?;
    let command = by_zone_id(switch, labels)
        .map(|cured| Ok(Editable::new(kind, metadata)?.merge_patch(&patch(&cured))));
    let mut fix = format!("Select on {ZONE_ID}, then replace the pods: old ones keep the old selector.");
    if command.is_none() {
        fix += " No command is given, as that key cannot be shown to select the same nodes today.";
    }
    let what = match kind {
        Kind::Namespace => "the node selector that the PodNodeSelector plugin adds to its pods",
        _ => "the node selector that it adds to its pods",
    };
    let harm = if shift.lost.is_empty() {
        "pods can be placed there"
    } else {
        "new pods stay Pending"
    };
    let object = format!("{kind}/{}", metadata.name);
    let finding = switch.finding(
        Rule::NodeSelector,
        object,
        When::Reschedule,
        (what, &shift, harm),
        fix,
    );
    Some(finding.edit(command))
}

/// `labels` on the ID's own key, as a map has no room for both name and ID.
/// `None` unless that selects the same zone, and the same nodes as they are labelled now.
fn by_zone_id(switch: &Switch<'_>, labels: &Labels) -> Option<Labels> {
    let table = &switch.survey.table;
    let value = SWITCHED.iter().find_map(|key| labels.get(key))?;
    let zones: Vec<&Zone> = table.named(switch.from(), value).collect();
    let [zone] = zones[..] else { return None };
    let is_only_meaning = table.counterparts(zone.written(switch.to)).count() == 1;
    let keys_agree = SWITCHED
        .iter()
        .all(|key| labels.get(key).is_none_or(|other| other == value))
        && labels.get(ZONE_ID).is_none_or(|id| *id == zone.id);

    let mut cured = labels.with([(ZONE_ID, zone.id.clone())]);
    cured.retain(|key| !SWITCHED.contains(&key));
    let before = Selector::equal_to(labels);
    let after = Selector::equal_to(&cured);
    let mut nodes = switch.survey.nodes.iter().map(|(node, _)| node.target());
    let keeps_nodes = nodes.all(|node| before.matches(node) == after.matches(node));
    (is_only_meaning && keys_agree && keeps_nodes).then_some(cured)
}
