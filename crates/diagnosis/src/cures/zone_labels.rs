//! Cures that give nodes a missing label which says where they are.

use std::collections::BTreeMap;

use zonewise_model::keys::{BETA, BETA_REGION, REGION, ZONE, ZONE_ID};
use zonewise_model::matcher::Requirement;
use zonewise_model::text::{self, shell_word};
use zonewise_model::{Provider, Str};
use zonewise_simulator::filters::NodeLabels;
use zonewise_simulator::state::{NodeId, State};

use super::{Change, Cure, CureSearch, Remedy, Step, storage};
use crate::causes::drivers;

/// The keys that repeat another, which nodes may still have.
const TWINS: [(&str, &str); 3] = [(BETA, ZONE), (BETA_REGION, REGION), (REGION, BETA_REGION)];

/// For a node that fails `filter` for want of such a label.
pub fn supply(search: &CureSearch<'_>, state: &State<'_>, filter: &NodeLabels, node: NodeId) -> Option<Step> {
    let of_zonewise = run_zonewise(search, state, node);
    let Some((wanted, _)) = filter
        .missing_label(state)
        .filter(|(_, nodes)| nodes.contains(node))
    else {
        return of_zonewise;
    };
    match drivers::behind_label(state, &wanted.key) {
        Some(driver) => storage::install(state, &driver, node),
        None if [ZONE, ZONE_ID].contains(&wanted.key.as_str()) => supply_key(search, state, wanted, node),
        None => copy_twins(state, filter),
    }
}

/// For a rule that needs `wanted`, which is on one of zonewise's own two keys or is not its business.
pub fn supply_key(
    search: &CureSearch<'_>,
    state: &State<'_>,
    wanted: &Requirement,
    node: NodeId,
) -> Option<Step> {
    let is_ours = [ZONE, ZONE_ID].contains(&wanted.key.as_str()) && state.label(node, &wanted.key).is_none();
    let adds_it = |step: &Step| {
        let mut changes = step.cure.changes.iter();
        changes.any(
            |change| matches!(change, Change::LabelNode { labels, .. } if labels.get(&wanted.key).is_some()),
        )
    };
    run_zonewise(search, state, node)
        .filter(adds_it)
        .or_else(|| is_ours.then(|| look_up(state, wanted, node)).flatten())
}

fn run_zonewise(search: &CureSearch<'_>, state: &State<'_>, node: NodeId) -> Option<Step> {
    let missing = &search.advisor.missing_labels;
    missing.iter().find(|(name, _)| name == state.node(node).name())?;
    let keys = [ZONE, ZONE_ID]
        .into_iter()
        .filter(|key| missing.iter().any(|(_, labels)| labels.get(key).is_some()));
    let message = format!(
        "let `zonewise run` add {} to the {} without",
        text::and(keys),
        text::count(missing.len(), "node")
    );
    let changes = missing.iter().map(|(node, labels)| Change::LabelNode {
        node: node.clone(),
        labels: labels.clone(),
    });
    Some(Step::new(Remedy::RunZonewise, message, changes).command("zonewise run --once".to_owned()))
}

/// Where the input does not show the zone, so that only EC2 can say. Other nodes that have the label
/// show that it is being seen to, and that these nodes are another matter.
fn look_up(state: &State<'_>, wanted: &Requirement, node: NodeId) -> Option<Step> {
    let key = wanted.key.clone();
    if state.node_ids().any(|other| state.label(other, &key).is_some()) {
        return None;
    }
    let how = match Provider::of(state.node(node)) {
        Provider::Instance { .. } | Provider::Zone(_) => "`zonewise run` finds each one's zone in EC2",
        Provider::Silent => {
            "on EC2, `zonewise run --vpc-id VPC` finds each one's zone by its address; elsewhere, set it by hand"
        }
        Provider::Foreign => "they are not on EC2, so set each one's zone by hand",
    };
    let message = format!("label the nodes with {key}: {how}");
    let warning = wanted
        .values
        .first()
        .map(|_| format!("The pod then starts only if a node turns out to have {wanted}."));
    let change = Change::LabelZones {
        key,
        stand_in: wanted.values.first().cloned(),
    };
    Some(Step::of(
        Remedy::RunZonewise,
        Cure {
            changes: vec![change],
            ..Cure::unproven(message).warning(warning)
        },
    ))
}

/// Old volumes ask for the deprecated zone and region together.
fn copy_twins(state: &State<'_>, filter: &NodeLabels) -> Option<Step> {
    let selector = filter.selector(state);
    let mut by_value = BTreeMap::<(&str, &str, &Str), Vec<NodeId>>::new();
    for (key, twin) in TWINS {
        for node in state
            .nodes_in_use()
            .ones()
            .filter(|node| state.label(*node, key).is_none())
        {
            let is_wanted = |value: &&Str| {
                selector
                    .requirements()
                    .any(|wanted| wanted.key == key && wanted.accepts(Some(value)))
            };
            if let Some(value) = state.label(node, twin).filter(is_wanted) {
                by_value.entry((key, twin, value)).or_default().push(node);
            }
        }
    }
    let label = |(key, _, value): &(&str, &str, &Str)| format!("{key}={value}");
    let command = |pair @ (key, twin, value): &(&str, &str, &Str)| {
        format!(
            "kubectl label nodes -l {} {}",
            shell_word(&format!("{twin}={value},!{key}")),
            shell_word(&label(pair))
        )
    };
    let changes = by_value.iter().flat_map(|((key, _, value), nodes)| {
        nodes.iter().map(|node| Change::LabelNode {
            node: state.node(*node).name().clone(),
            labels: [(*key, (*value).clone())].into_iter().collect(),
        })
    });
    let changes: Vec<Change> = changes.collect();
    let message = format!(
        "label the nodes there with {}",
        text::and(by_value.keys().map(label))
    );
    let commands = Vec::from_iter(by_value.keys().map(command)).join(" && ");
    let warning = "Nodes that join later need it too, until nothing asks for that key. DaemonSets that select by it start their pods there at once.";
    (!changes.is_empty()).then(|| {
        Step::new(Remedy::CopyZoneLabel, message, changes)
            .command(commands)
            .warning(warning.to_owned())
    })
}
