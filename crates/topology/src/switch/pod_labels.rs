//! Selectors on a pod's zone label, which Kubernetes copies from its node from 1.35.

use serde_json::{Value, json};
use zonewise_model::keys::ZONE;
use zonewise_model::matcher::{Requirement, Selector};
use zonewise_model::{Cluster, Kind, LabelSelector, Meta, PodSpec};

use super::cure::Cure;
use super::owners::{self, Family};
use super::shift::{Shift, Switch};
use super::{Finding, Rule, When};
use crate::kubectl::Editable;

const LIST_BOTH: &str = "List each zone by both name and ID, in matchExpressions.";
const OTHER_LABEL: &str = "Select on a label of your own, set in the pod template.";
const NEW_PODS: &str = "pods get the label from their node (from Kubernetes 1.35), so new ones are";

pub(super) fn findings(switch: &Switch<'_>, cluster: &Cluster) -> Vec<Finding> {
    let mut findings = Vec::new();
    for service in &cluster.services {
        let shift = shift_of(switch, [&service.pod_selector()]);
        let object = format!("Service/{}", service.metadata.path());
        findings.extend(finding(switch, object, "its selector", &shift, OTHER_LABEL));
    }
    for policy in &cluster.network_policies {
        findings.extend(editable(
            switch,
            Kind::NetworkPolicy,
            &policy.metadata,
            &policy.pod_selectors(),
        ));
    }
    for budget in &cluster.budgets {
        let selectors = Vec::from_iter(
            budget
                .spec
                .selector
                .iter()
                .map(|one| ("/spec/selector".to_owned(), one)),
        );
        findings.extend(editable(
            switch,
            Kind::PodDisruptionBudget,
            &budget.metadata,
            &selectors,
        ));
    }
    for (kind, workload) in owners::live_workloads(cluster) {
        let shift = shift_of(switch, workload.spec.selector.as_deref());
        let object = format!("{kind}/{}", workload.metadata.path());
        let fix = "A workload's selector cannot be edited: re-create it without this key.";
        findings.extend(finding(switch, object, "its selector", &shift, fix));
    }
    let relevant = |spec: &PodSpec| required_peers(spec).any(|selector| selector.mentions(ZONE));
    for ((kind, namespace, name), family) in owners::families(cluster, relevant) {
        findings.extend(peers(
            switch,
            cluster,
            format!("{kind}/{namespace}/{name}"),
            &family,
        ));
    }
    findings
}

/// The part of `selector` that a switch bears on. No other zone key is copied to pods.
pub(super) fn on_zone(selector: &LabelSelector) -> Selector {
    Selector::all_of(
        selector
            .selector()
            .requirements()
            .filter(|wanted| wanted.key == ZONE)
            .cloned(),
    )
}

/// The selectors of required pod affinity, anti-affinity and spread.
pub(super) fn required_peers(spec: &PodSpec) -> impl Iterator<Item = &LabelSelector> {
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
    let preferred = spec.affinity.iter().flat_map(|all| {
        all.pod_affinity
            .preferred
            .iter()
            .chain(&all.pod_anti_affinity.preferred)
    });
    let terms = preferred.map(|term| &term.pod_affinity_term.label_selector);
    terms
        .chain(spreads.map(|spread| &spread.label_selector))
        .flatten()
}

fn shift_of<'a>(switch: &Switch<'_>, selectors: impl IntoIterator<Item = &'a LabelSelector>) -> Shift {
    let mut shift = Shift::default();
    for selector in selectors.into_iter().filter(|selector| selector.mentions(ZONE)) {
        shift.merge(switch.shift(&on_zone(selector)));
    }
    shift
}

fn finding(switch: &Switch<'_>, object: String, what: &str, shift: &Shift, fix: &str) -> Option<Finding> {
    if shift.is_none() {
        return None;
    }
    let what = format!("{what} on the pods' zone label");
    let harm = format!(
        "{NEW_PODS} {}",
        if shift.lost.is_empty() {
            "taken in"
        } else {
            "left out"
        }
    );
    Some(switch.finding(
        Rule::PodSelector,
        object,
        When::Reschedule,
        (&what, shift, &harm),
        fix.to_owned(),
    ))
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
fn editable(
    switch: &Switch<'_>,
    kind: Kind,
    metadata: &Meta,
    selectors: &[(String, &LabelSelector)],
) -> Option<Finding> {
    let shift = shift_of(switch, selectors.iter().map(|(_, selector)| *selector));
    let finding = finding(
        switch,
        format!("{kind}/{}", metadata.path()),
        "its selector",
        &shift,
        LIST_BOTH,
    )?;
    let mut operations = Vec::new();
    for (path, selector) in selectors.iter().filter(|(_, selector)| selector.mentions(ZONE)) {
        let cured = cured(switch, selector);
        if !shift_of(switch, [&cured]).is_none() {
            return Some(finding);
        }
        // Lists go by position, so the patch must fail if the object has changed since.
        operations.push(json!({"op": "test", "path": path, "value": selector}));
        operations.push(json!({"op": "replace", "path": path, "value": cured}));
    }
    let command = Editable::new(kind, metadata).map(|object| object.json_patch(&Value::from(operations)));
    Some(finding.edit(Some(command)))
}

fn peers(switch: &Switch<'_>, cluster: &Cluster, object: String, family: &Family<'_>) -> Option<Finding> {
    let shift = shift_of(switch, family.specs().into_iter().flat_map(required_peers));
    let fix = format!("{LIST_BOTH} Then let its pods be replaced: old ones keep the old selector.");
    let finding = finding(switch, object, "its pod affinity or spread", &shift, &fix)?;
    let shifts = |spec: &PodSpec| !shift_of(switch, required_peers(spec)).is_none();
    let head = family
        .head
        .filter(|(_, workload)| shifts(&workload.template().spec));
    let patch = head.and_then(|(_, workload)| cured_peers(switch, &workload.template().spec));
    let witness = family.pods.iter().find(|pod| head.is_none() && shifts(&pod.spec));
    let witness = witness.map(|pod| (pod.metadata.namespace.clone(), pod.metadata.name.clone()));
    Some(Finding { witness, ..finding }.edit_template(cluster, family, patch))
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
    shift_of(switch, required_peers(&after))
        .is_none()
        .then_some(patch)
}
