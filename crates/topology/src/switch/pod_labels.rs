//! Selectors on a pod's zone label, which Kubernetes copies from its node from 1.35.

use serde_json::{Value, json};
use zonewise_model::keys::ZONE;
use zonewise_model::matcher::{Requirement, Selector};
use zonewise_model::{
    Cluster, DisruptionBudget, Kind, LabelSelector, Meta, NetworkPolicy, PodSpec, Service, Workload,
};

use super::check::{Check, Checked, Selection, Shifted};
use super::cure::Cure;
use super::owners::{self, Family};
use super::shift::Switch;
use super::{Finding, Rule, When};
use crate::kubectl::Editable;

const LIST_BOTH: &str = "List each zone by both name and ID, in matchExpressions.";
const OTHER_LABEL: &str = "Select on a label of your own, set in the pod template.";
const NEW_PODS: &str = "pods get the label from their node (from Kubernetes 1.35), so new ones are";

impl Checked for Service {
    fn checks() -> impl IntoIterator<Item = Check<Self>> {
        let own = |service: &Self| selections([&service.pod_selector()]);
        [Check::new(Rule::PodSelector, own, |found, service| {
            let object = format!("Service/{}", service.metadata.path());
            finding(found, object, "its selector", OTHER_LABEL)
        })]
    }
}

impl Checked for NetworkPolicy {
    fn checks() -> impl IntoIterator<Item = Check<Self>> {
        let all = |policy: &Self| selections(policy.pod_selectors().into_iter().map(|(_, one)| one));
        [Check::new(Rule::PodSelector, all, |found, policy| {
            editable(
                found,
                Kind::NetworkPolicy,
                &policy.metadata,
                policy.pod_selectors(),
            )
        })]
    }
}

impl Checked for DisruptionBudget {
    fn checks() -> impl IntoIterator<Item = Check<Self>> {
        let own = |budget: &Self| selections(&budget.spec.selector);
        [Check::new(Rule::PodSelector, own, |found, budget| {
            let own = budget
                .spec
                .selector
                .iter()
                .map(|one| ("/spec/selector".to_owned(), one));
            editable(found, Kind::PodDisruptionBudget, &budget.metadata, own)
        })]
    }
}

/// A workload, less its template: that is checked with its [`Family`].
impl Checked for (Kind, &Workload) {
    fn checks() -> impl IntoIterator<Item = Check<Self>> {
        let own = |(_, workload): &Self| selections(workload.spec.selector.as_deref());
        [Check::new(Rule::PodSelector, own, |found, (kind, workload)| {
            let object = format!("{kind}/{}", workload.metadata.path());
            let fix = "A workload's selector cannot be edited: re-create it without this key.";
            finding(found, object, "its selector", fix)
        })]
    }
}

/// A family, with only the specs that select other pods by zone.
pub(super) struct Peers<'a>(pub Family<'a>);

impl Checked for Peers<'_> {
    fn checks() -> impl IntoIterator<Item = Check<Self>> {
        let all = |Peers(family): &Self| family.selections(|spec| on_zone(required_peers(spec)));
        [Check::new(Rule::PodSelector, all, peers)]
    }
}

pub(super) fn families(cluster: &Cluster) -> Vec<Peers<'_>> {
    let families = owners::families(cluster, |spec| Peers(Family::of_spec(spec)).names_zones());
    families.into_iter().map(Peers).collect()
}

/// The parts of `selectors` that a switch bears on. No other zone key is copied to pods.
pub(super) fn on_zone<'a>(
    selectors: impl IntoIterator<Item = &'a LabelSelector>,
) -> impl Iterator<Item = Selector> {
    selectors.into_iter().filter(|one| one.mentions(ZONE)).map(|one| {
        let whole = one.selector();
        Selector::all_of(whole.requirements().filter(|wanted| wanted.key == ZONE).cloned())
    })
}

fn selections<'a>(selectors: impl IntoIterator<Item = &'a LabelSelector>) -> Vec<Selection> {
    on_zone(selectors).map(Selection::from).collect()
}

/// The selectors of required pod affinity, anti-affinity and spread.
fn required_peers(spec: &PodSpec) -> impl Iterator<Item = &LabelSelector> {
    let spreads = spec
        .topology_spread_constraints
        .iter()
        .filter(|spread| spread.is_required());
    let terms = spec.required_pod_terms().map(|term| &term.label_selector);
    terms
        .chain(spreads.map(|spread| &spread.label_selector))
        .flatten()
}

/// The selectors of preferred pod affinity, anti-affinity and spread.
pub(super) fn preferred_peers(spec: &PodSpec) -> impl Iterator<Item = &LabelSelector> {
    let spreads = spec
        .topology_spread_constraints
        .iter()
        .filter(|spread| !spread.is_required());
    let terms = spec.preferred_pod_terms().map(|term| &term.label_selector);
    terms
        .chain(spreads.map(|spread| &spread.label_selector))
        .flatten()
}

fn shifts<'a>(switch: &Switch<'_>, selectors: impl IntoIterator<Item = &'a LabelSelector>) -> bool {
    on_zone(selectors).any(|selector| !switch.shift(&selector).is_none())
}

fn finding(found: &Shifted<'_>, object: String, what: &str, fix: &str) -> Finding {
    let what = format!("{what} on the pods' zone label");
    let harm = format!("{NEW_PODS} {}", found.harm("left out", "taken in"));
    found.finding(object, When::Reschedule, &what, &harm, fix)
}

/// `selector` with each zone by both name and ID, so that it holds for old pods and new.
fn cured(switch: &Switch<'_>, selector: &LabelSelector) -> LabelSelector {
    let mut cured = selector.clone();
    cured.match_labels.retain(|key| key != ZONE);
    let moved = selector
        .match_labels
        .get(ZONE)
        .map(|zone| Requirement::one_of(ZONE, [zone.clone()]));
    cured.match_expressions.extend(moved);
    for wanted in cured
        .match_expressions
        .iter_mut()
        .filter(|wanted| wanted.key == ZONE)
    {
        *wanted = Cure::ListBoth.apply(switch, wanted);
    }
    cured
}

/// An object whose selectors, each given with its JSON pointer, can be replaced.
fn editable<'a>(
    found: &Shifted<'_>,
    kind: Kind,
    metadata: &Meta,
    selectors: impl IntoIterator<Item = (String, &'a LabelSelector)>,
) -> Finding {
    let object = format!("{kind}/{}", metadata.path());
    let finding = finding(found, object, "its selector", LIST_BOTH);
    let mut operations = Vec::new();
    for (path, selector) in selectors.into_iter().filter(|(_, one)| one.mentions(ZONE)) {
        let cured = cured(found.switch, selector);
        if shifts(found.switch, [&cured]) {
            return finding;
        }
        // Lists go by position, so the patch must fail if the object has changed since.
        operations.push(json!({"op": "test", "path": path, "value": selector}));
        operations.push(json!({"op": "replace", "path": path, "value": cured}));
    }
    let command = Editable::new(kind, metadata).map(|object| object.json_patch(&Value::from(operations)));
    finding.edit(Some(command))
}

fn peers(found: &Shifted<'_>, Peers(family): &Peers<'_>) -> Finding {
    let fix = format!("{LIST_BOTH} Then let its pods be replaced: old ones keep the old selector.");
    let finding = finding(found, family.title(), "its pod affinity or spread", &fix);
    let is_shifted = |spec: &PodSpec| shifts(found.switch, required_peers(spec));
    let (head, witness) = (family.head_if(is_shifted), family.witness(is_shifted));
    let patch = head.and_then(|(_, workload)| cured_peers(found.switch, &workload.template().spec));
    Finding { witness, ..finding }.edit_template(found.cluster, family, patch)
}

/// A merge patch for the spec, checked with the same rule that found the fault.
fn cured_peers(switch: &Switch<'_>, spec: &PodSpec) -> Option<Value> {
    let cure =
        |selector: &mut Option<LabelSelector>| *selector = selector.as_ref().map(|one| cured(switch, one));
    let mut after = spec.clone();
    let mut patch = json!({});
    for spread in &mut after.topology_spread_constraints {
        cure(&mut spread.label_selector);
    }
    if after.topology_spread_constraints != spec.topology_spread_constraints {
        patch["topologySpreadConstraints"] = json!(after.topology_spread_constraints);
    }
    if let Some(affinity) = &mut after.affinity {
        let lists = [
            ("podAffinity", &mut affinity.pod_affinity.required),
            ("podAntiAffinity", &mut affinity.pod_anti_affinity.required),
        ];
        for (field, terms) in lists.into_iter().filter(|(_, terms)| !terms.is_empty()) {
            for term in terms.iter_mut() {
                cure(&mut term.label_selector);
            }
            patch["affinity"][field]["requiredDuringSchedulingIgnoredDuringExecution"] = json!(terms);
        }
    }
    (!shifts(switch, required_peers(&after))).then_some(patch)
}
