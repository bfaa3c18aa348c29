//! Cures for a node that a volume, or its class, rules out.

use itertools::Itertools;
use zonewise_model::keys::ZONE;
use zonewise_model::{Kind, StorageClass, Str, TopologyRequirement, TopologyTerm, annotation, text};

use zonewise_simulator::filters::{self, Binding, Driver, Filter, LabelSource, NodeLabels};
use zonewise_simulator::scheduler::bind;
use zonewise_simulator::state::{NodeId, OutageKind, State};
use zonewise_topology::kubectl::Editable;

use super::new_volume::create_volume;
use super::start_afresh::start_afresh;
use super::storage::{afresh, put};
use super::{Attempt, Change, Remedy, Step};
use serde_json::json;

/// For a node that a volume, or the making of one, rules out.
pub fn reach(attempt: Attempt<'_>, state: &State<'_>, filter: &NodeLabels) -> Vec<Step> {
    let Attempt { search, pod, node } = attempt;
    let is_down = |filter: &NodeLabels| {
        filter
            .outage(state)
            .is_some_and(|outage| outage.kind != OutageKind::Shifted)
    };
    let mut steps = Vec::from_iter(usual_way(attempt, state, filter));
    if is_down(filter) && !search.is_hypothetical {
        // They go together: the pod is deleted once, and starts only without them all.
        let failing = filters::failing(state, pod, node);
        let names = failing.iter().filter_map(|other| match other {
            Filter::NodeLabels(other) if is_down(other) => other.claim(),
            _ => None,
        });
        let claims = Vec::from_iter(names.unique().filter_map(|name| pod.claim(state, name)));
        steps.extend((!claims.is_empty()).then(|| start_afresh(attempt, state, &claims)));
    }
    steps
}

fn usual_way(attempt: Attempt<'_>, state: &State<'_>, filter: &NodeLabels) -> Option<Step> {
    let Attempt { pod, node, .. } = attempt;
    match &filter.source {
        LabelSource::VolumeAffinity { claim, .. } | LabelSource::VolumeLabel { claim, .. }
            if filter.is_tied_to_a_missing_node(state) =>
        {
            pod.claim(state, claim)
                .map(|claim| start_afresh(attempt, state, &[claim]))
        }
        LabelSource::VolumeAffinity { claim, volume } | LabelSource::VolumeLabel { claim, volume }
            if filter.hosts().is_none() =>
        {
            copy_volume(state, filter, claim, volume, node)
        }
        LabelSource::SelectedNode { claim: name } => pod.claim(state, name).map(|claim| {
            let command =
                Editable::unless_operated(state.cluster, Kind::PersistentVolumeClaim, &claim.metadata)
                    .map(|claim| format!("kubectl annotate {claim} {}-", annotation::SELECTED_NODE));
            let message = format!("untie the claim {name} from its node, as it has no volume yet");
            Step::new(Remedy::UntieClaim, message, [put(afresh(claim, None))]).edit(command)
        }),
        LabelSource::ImmediateClass { class } => state
            .class(class)
            .and_then(|class| allow_topology(state, class, node)),
        _ => None,
    }
}

fn copy_volume(
    state: &State<'_>,
    filter: &NodeLabels,
    claim: &Str,
    volume: &Str,
    node: NodeId,
) -> Option<Step> {
    let driver = state.volume(volume)?.driver();
    let zone = state
        .zones
        .of_node
        .get(node)
        .map_or_else(|| state.label(node, ZONE), Option::as_ref);
    let zone = zone.filter(|_| driver.is_none_or(|driver| Driver::runs_on(state, driver, node)))?;
    // It is there already, and the node only lacks a label.
    let is_there = |own: &&Str| *own == zone || state.zones.ids(zone).contains(own);
    if filter.outpost().is_none()
        && filter
            .zones(state)
            .is_some_and(|zones| zones.iter().any(is_there))
    {
        return None;
    }
    let node_affinity = bind::affinity_near(state, driver, node);
    node_affinity.required.as_ref()?;
    let is_abroad = state
        .volume(volume)?
        .affinity()
        .requirements()
        .flat_map(|wanted| &wanted.values)
        .any(|zone| state.zones.is_in_another_region(zone));
    let snapshot = if state.closed_zone().is_some()
        || filter
            .outage(state)
            .is_some_and(|outage| outage.kind != OutageKind::Shifted)
    {
        "find its latest snapshot"
    } else {
        "take a snapshot"
    };
    let copy = if is_abroad { " copy it to this region," } else { "" };
    let message = format!(
        "move the volume of the claim {claim} to {}: {snapshot},{copy} and restore it there",
        state.zones.spell(zone)
    );
    let warning =
        "The claim has to be created again. Keep the old volume until the pod runs, or its data is lost."
            .to_owned();
    let volume_and_zone = Some((volume.clone(), zone.clone()));
    let change = Change::CopyVolume {
        volume: volume.clone(),
        node_affinity,
    };
    let step = Step::new(Remedy::CopyVolume, message, [change]).warning(warning);
    Some(Step {
        volume_and_zone,
        ..step
    })
}

pub fn provide(state: &State<'_>, binding: &Binding, node: NodeId) -> Vec<Step> {
    match binding.class().provisions() {
        true => allow_topology(state, binding.class(), node).into_iter().collect(),
        false => vec![create_volume(state, binding.claim(), binding.class(), node)],
    }
}

fn allow_topology(state: &State<'_>, class: &StorageClass, node: NodeId) -> Option<Step> {
    let keys = class
        .allowed_topologies
        .first()?
        .match_label_expressions
        .iter()
        .map(|allowed| &allowed.key);
    let here = |key: &Str| {
        Some(TopologyRequirement {
            key: key.clone(),
            values: vec![state.label(node, key)?.clone()],
        })
    };
    let term = TopologyTerm {
        match_label_expressions: keys.map(here).collect::<Option<_>>()?,
    };
    let values = text::and(
        term.match_label_expressions
            .iter()
            .map(|allowed| format!("{}={}", allowed.key, allowed.values[0])),
    );
    let name = &class.metadata.name;
    let command = Editable::new(Kind::StorageClass, &class.metadata).map(|class| {
        class.json_patch(&json!([{"op": "add", "path": "/allowedTopologies/-", "value": term}]))
    });
    let mut wider = class.clone();
    wider.allowed_topologies.push(term);
    let message = format!("add {values} to the allowedTopologies of the class {name}");
    Some(
        Step::new(
            Remedy::AllowTopology,
            message,
            [Change::PutClass {
                class: Box::new(wider),
            }],
        )
        .edit(command),
    )
}
