//! Pods and templates that name zones, or spread over them.

use std::collections::BTreeSet;

use foldhash::HashMap;
use serde_json::{Value, json};
use zonewise_model::keys::{SWITCHED, ZONE_ID};
use zonewise_model::matcher::Selector;
use zonewise_model::{Cluster, Kind, NodeSelector, NodeSelectorTerm, PodSpec, Str, text};

use super::check::{Check, Checked, Shifted};
use super::cure::{Cure, NO_EXACT_CURE};
use super::owners::{self, Family};
use super::pod_labels::{on_zone, preferred_peers};
use super::shift::{Shift, Switch};
use super::{Finding, Rule, When};

impl Checked for Family<'_> {
    fn checks() -> impl IntoIterator<Item = Check<Self>> {
        let must = |family: &Self| family.selections(|spec| [spec.required_nodes()]);
        let would_rather = |family: &Self| family.selections(preferences);
        [
            Check::new(Rule::NodeSelector, must, required),
            Check::new(Rule::PreferredAffinity, would_rather, preferred),
        ]
    }
}

/// The families in which some spec names zones, or spreads over them.
pub(super) fn families(cluster: &Cluster) -> Vec<Family<'_>> {
    owners::families(cluster, |spec| {
        spread_keys(spec).next().is_some() || Family::of_spec(spec).names_zones()
    })
}

fn preferences(spec: &PodSpec) -> impl Iterator<Item = Selector> {
    let nodes = spec
        .preferred_nodes()
        .iter()
        .map(|term| Selector::all_of(term.preference.match_expressions.iter().cloned()));
    nodes.chain(on_zone(preferred_peers(spec)))
}

/// The switched keys that the spec spreads over, or keeps pods together or apart by.
fn spread_keys(spec: &PodSpec) -> impl Iterator<Item = &Str> {
    let terms = spec.required_pod_terms().chain(spec.preferred_pod_terms());
    let keys = spec
        .topology_spread_constraints
        .iter()
        .map(|spread| &spread.topology_key)
        .chain(terms.map(|term| &term.topology_key));
    keys.filter(|key| SWITCHED.contains(&key.as_str()))
}

fn required(found: &Shifted<'_>, family: &Family<'_>) -> Finding {
    let switch = found.switch;
    let shifts: HashMap<*const PodSpec, Shift> = family
        .specs()
        .into_iter()
        .map(|spec| (std::ptr::from_ref(spec), switch.shift(&spec.required_nodes())))
        .collect();
    let shift_of = |spec: &PodSpec| &shifts[&std::ptr::from_ref(spec)];
    let is_shifted = |spec: &PodSpec| !shift_of(spec).is_none();
    let (head, witness) = (family.head_if(is_shifted), family.witness(is_shifted));
    let running = family
        .pods
        .iter()
        .filter(|pod| pod.is_bound() && !shift_of(&pod.spec).lost.is_empty())
        .count();

    let (when, harm) = match (
        head.is_some_and(|(kind, _)| kind == Kind::DaemonSet),
        found.shift.lost.is_empty(),
    ) {
        (true, false) => (
            When::Now,
            "its pods there are deleted at once, whatever their disruption budget".to_owned(),
        ),
        (true, true) => (When::Now, "it starts pods there at once".to_owned()),
        _ if running > 0 => (
            When::Restart,
            format!(
                "the kubelet's next restart kills what runs there ({}), and replacements cannot go there",
                text::count(running, "pod")
            ),
        ),
        (_, false) => (When::Reschedule, "new pods cannot be placed there".to_owned()),
        (_, true) => (
            When::Reschedule,
            "pods can be placed where they are kept out today".to_owned(),
        ),
    };
    let cure = head.and_then(|(_, workload)| cured_selection(switch, &workload.template().spec));
    let how = match &cure {
        Some((Cure::UseZoneId, _)) => format!(
            "Accounts pair these names and IDs differently. Once every node has {ZONE_ID}, select on that key, and drop the IDs that you do not mean"
        ),
        _ => format!("List each zone by both name and ID, or select on {ZONE_ID}"),
    };
    let fix = match head {
        Some((Kind::Job, _)) => {
            format!("A Job's template cannot be edited: let it finish, or re-create it. {how}.")
        }
        Some(_) if cure.is_none() => format!("{how}.{NO_EXACT_CURE}"),
        Some(_) => format!("{how}. Then let its pods be replaced: old ones keep the old selector."),
        None if family.name.0 == Kind::Pod.name() => {
            format!("A pod's selector cannot be edited: re-create it. {how}.")
        }
        None if family.head.is_some() => {
            "Its template is already right: finish the rollout, or delete what the old template made."
                .to_owned()
        }
        None => format!("{how} in what makes these pods, then replace them."),
    };
    let finding = found.finding(family.title(), when, "its node selection", &harm, &fix);
    Finding { witness, ..finding }.edit_template(found.cluster, family, cure.map(|(_, patch)| patch))
}

/// A merge patch for the spec, checked with the same rule that found the fault.
fn cured_selection(switch: &Switch<'_>, spec: &PodSpec) -> Option<(Cure, Value)> {
    // A nodeSelector holds one value a key, so its zone keys move into the affinity.
    let selected = Selector::equal_to(&spec.node_selector);
    let moved: Vec<_> = selected
        .requirements()
        .filter(|wanted| SWITCHED.contains(&wanted.key.as_str()))
        .collect();
    let mut kept = spec.node_selector.clone();
    kept.retain(|key| !SWITCHED.contains(&key));
    let terms = match spec.required_node_affinity() {
        Some(required) => required
            .node_selector_terms
            .iter()
            .filter(|term| !term.is_empty())
            .cloned()
            .collect(),
        None => vec![NodeSelectorTerm::default()],
    };
    [Cure::ListBoth, Cure::UseZoneId].into_iter().find_map(|cure| {
        let cured_term = |term: &NodeSelectorTerm| NodeSelectorTerm {
            match_expressions: term.match_expressions.iter().chain(moved.iter().copied()).map(|wanted| cure.apply(switch, wanted)).collect(),
            match_fields: term.match_fields.clone(),
        };
        let required = NodeSelector { node_selector_terms: terms.iter().map(cured_term).collect() };
        if !switch.shift(&Selector::equal_to(&kept).and(&required.selector())).is_none() {
            return None;
        }
        let mut patch = json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}});
        moved.iter().for_each(|wanted| patch["nodeSelector"][wanted.key.as_str()] = Value::Null);
        Some((cure, patch))
    })
}

fn preferred(found: &Shifted<'_>, family: &Family<'_>) -> Finding {
    let patch = family.head.and_then(|(_, workload)| {
        let spec = &workload.template().spec;
        let mut cured = spec.preferred_nodes().to_vec();
        for wanted in cured
            .iter_mut()
            .flat_map(|term| &mut term.preference.match_expressions)
        {
            *wanted = Cure::ListBoth.apply(found.switch, wanted);
        }
        let patch =
            json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": cured}}});
        let is_exact = cured.iter().all(|term| {
            found
                .switch
                .shift(&Selector::all_of(
                    term.preference.match_expressions.iter().cloned(),
                ))
                .is_none()
        });
        (is_exact && cured != spec.preferred_nodes()).then_some(patch)
    });
    let what = "its preferred affinity or spread";
    let harm = "pods still run, but the preference changes";
    let fix = format!("List each zone by both name and ID, or prefer by {ZONE_ID}.");
    let finding = found.finding(family.title(), When::Reschedule, what, harm, &fix);
    finding.edit_template(found.cluster, family, patch)
}

pub(super) fn mixed_spread(switch: &Switch<'_>, family: &Family<'_>) -> Option<Finding> {
    let keys: BTreeSet<&Str> = family.specs().into_iter().flat_map(spread_keys).collect();
    if keys.is_empty() || switch.is_done {
        return None;
    }
    let table = &switch.survey.table;
    let regroups = table
        .iter()
        .any(|zone| table.counterparts(&zone.name).count() > 1);
    let message = format!(
        "it places pods by {}: while the switch is under way, one zone counts as two{}",
        text::list(keys, 2),
        if regroups {
            ". Afterwards, nodes of different accounts group differently for good"
        } else {
            ""
        },
    );
    let fix = format!(
        "All nodes switch at once, so this is brief. Do not roll it out meanwhile, or use {ZONE_ID} as the topologyKey."
    );
    Some(Finding::new(
        Rule::MixedSpread,
        family.title(),
        When::Now,
        message,
        fix,
    ))
}
