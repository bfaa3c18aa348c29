//! Node selectors that admission adds to pods, so that no template shows them.

use serde_json::{Value, json};
use zonewise_model::keys::{SWITCHED, ZONE_ID};
use zonewise_model::matcher::Selector;
use zonewise_model::{Kind, Labels, Meta, Named, RuntimeClass, Str, Zone, annotation};

use super::check::{Check, Checked, Shifted};
use super::shift::Switch;
use super::{Finding, Rule, When};
use crate::kubectl::Editable;

impl Checked for RuntimeClass {
    fn checks() -> impl IntoIterator<Item = Check<Self>> {
        let added = |class: &Self| vec![Selector::equal_to(&class.scheduling.node_selector).into()];
        [Check::new(Rule::NodeSelector, added, runtime_class)]
    }
}

/// A Namespace.
impl Checked for Named {
    fn checks() -> impl IntoIterator<Item = Check<Self>> {
        let added = |namespace: &Self| vec![Selector::equal_to(&namespace_selector(namespace)).into()];
        [Check::new(Rule::NodeSelector, added, namespace)]
    }
}

fn runtime_class(found: &Shifted<'_>, class: &RuntimeClass) -> Finding {
    let labels = &class.scheduling.node_selector;
    let patch = by_zone_id(found.switch, labels).map(|cured| {
        let mut changes = json!({ZONE_ID: cured.get(ZONE_ID)});
        for key in SWITCHED.into_iter().filter(|key| labels.get(key).is_some()) {
            changes[key] = Value::Null;
        }
        json!({"scheduling": {"nodeSelector": changes}})
    });
    let what = "the node selector that it adds to its pods";
    finding(found, Kind::RuntimeClass, &class.metadata, what, patch)
}

fn namespace(found: &Shifted<'_>, namespace: &Named) -> Finding {
    let patch = by_zone_id(found.switch, &namespace_selector(namespace)).map(|cured| {
        let pairs = Vec::from_iter(cured.iter().map(|(key, value)| format!("{key}={value}")));
        json!({"metadata": {"annotations": {annotation::NODE_SELECTOR: pairs.join(",")}}})
    });
    let what = "the node selector that the PodNodeSelector plugin adds to its pods";
    finding(found, Kind::Namespace, &namespace.metadata, what, patch)
}

/// What the PodNodeSelector admission plugin adds to the namespace's pods.
fn namespace_selector(namespace: &Named) -> Labels {
    let text = namespace
        .metadata
        .annotations
        .get(annotation::NODE_SELECTOR)
        .map_or("", Str::as_str);
    // Of a key that is given twice, the plugin keeps the last.
    let pairs = text.rsplit(',').filter_map(|pair| pair.split_once('='));
    pairs.map(|(key, value)| (key.trim(), value.trim())).collect()
}

fn finding(found: &Shifted<'_>, kind: Kind, metadata: &Meta, what: &str, patch: Option<Value>) -> Finding {
    let command = patch.map(|patch| Ok(Editable::new(kind, metadata)?.merge_patch(&patch)));
    let mut fix = format!("Select on {ZONE_ID}, then replace the pods: old ones keep the old selector.");
    if command.is_none() {
        fix += " No command is given, as that key cannot be shown to select the same nodes today.";
    }
    let object = format!("{kind}/{}", metadata.name);
    let harm = found.harm("new pods stay Pending", "pods can be placed there");
    let finding = found.finding(object, When::Reschedule, what, harm, &fix);
    finding.edit(command)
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
