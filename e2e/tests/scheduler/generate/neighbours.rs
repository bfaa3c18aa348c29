//! Rules that look at other pods: topology spread, pod affinity and anti-affinity.

use serde_json::{Value, json};

use super::draft::*;
use super::volumes;

pub const SPREAD: &[Feature] = &[
    ("spread: by zone", |d| spread(d, |_| json!({}))),
    ("spread: by host", |d| {
        spread(d, |_| json!({"topologyKey": HOSTNAME}))
    }),
    ("spread: by a key that nodes lack", |d| {
        spread(d, |d| json!({"topologyKey": d.pick(&["disk", BETA])}))
    }),
    ("spread: maxSkew above 1", |d| {
        spread(d, |d| json!({"maxSkew": d.pick(&[2, 3])}))
    }),
    ("spread: two constraints", |d| {
        spread(d, |_| json!({}));
        spread(d, |d| json!({"topologyKey": d.pick(&[HOSTNAME, "disk"])}));
    }),
    ("spread: minDomains", |d| {
        spread(
            d,
            |d| json!({"minDomains": d.pick(&[2, 3, 4, 5]), "maxSkew": d.pick(&[1, 2])}),
        )
    }),
    ("spread: matchLabelKeys", |d| {
        spread(d, |_| json!({"matchLabelKeys": ["rev", "absent"]}))
    }),
    ("spread: of other pods", |d| {
        spread(d, |d| json!({"labelSelector": app_expression(d)}))
    }),
    ("spread: empty selector", |d| {
        spread(d, |_| json!({"labelSelector": {}}))
    }),
    ("spread: no selector", |d| {
        spread(d, |_| json!({"labelSelector": null}))
    }),
    ("spread: ScheduleAnyway", |d| {
        spread(
            d,
            |_| json!({"whenUnsatisfiable": "ScheduleAnyway", "topologyKey": "disk"}),
        )
    }),
    ("spread: nodeAffinityPolicy Honor", |d| {
        spread_within_pool(d, "Honor")
    }),
    ("spread: nodeAffinityPolicy Ignore", |d| {
        spread_within_pool(d, "Ignore")
    }),
    ("spread: nodeTaintsPolicy Honor", |d| {
        spread_past_taints(d, "Honor")
    }),
    ("spread: nodeTaintsPolicy Ignore", |d| {
        spread_past_taints(d, "Ignore")
    }),
    ("spread: with a zonal volume", |d| {
        spread(d, |_| json!({}));
        volumes::zonal(d);
    }),
];

pub const AFFINITY: &[Feature] = &[
    ("pod affinity: by zone", |d| attract(d, |_| json!({}))),
    ("pod affinity: by host", |d| {
        attract(d, |_| json!({"topologyKey": HOSTNAME}))
    }),
    ("pod affinity: expressions", |d| attract(d, expression_by_host)),
    ("pod affinity: one pod must meet both terms", |d| {
        attract(d, |_| json!({}));
        attract(
            d,
            |_| json!({"topologyKey": "pool", "labelSelector": {"matchLabels": {"rev": "1"}}}),
        );
    }),
    ("pod affinity: first of its kind", |d| {
        d.object["metadata"]["labels"]["group"] = "new".into();
        attract(
            d,
            |d| json!({"topologyKey": d.pick(&[ZONE, "disk"]), "labelSelector": {"matchLabels": {"group": "new"}}}),
        );
    }),
    ("pod affinity: to its own kind, by a key that nodes lack", |d| {
        attract(
            d,
            |d| json!({"topologyKey": "disk", "labelSelector": {"matchLabels": d.object["metadata"]["labels"]}}),
        );
    }),
    ("pod affinity: namespaces", |d| {
        attract(d, |_| json!({"namespaces": ["lake"]}))
    }),
    ("pod affinity: namespaceSelector", |d| attract(d, teams_by_host)),
    ("pod affinity: matchLabelKeys", |d| {
        attract(d, |_| json!({"matchLabelKeys": ["rev"]}))
    }),
];

pub const ANTI_AFFINITY: &[Feature] = &[
    ("anti-affinity: by zone", |d| {
        repel(d, |_| json!({"matchLabelKeys": ["rev"]}))
    }),
    ("anti-affinity: by host", |d| {
        repel(d, |_| json!({"topologyKey": HOSTNAME}))
    }),
    ("anti-affinity: by a key that nodes lack", |d| {
        repel(d, |_| json!({"topologyKey": "disk"}))
    }),
    ("anti-affinity: expressions", |d| repel(d, expression_by_host)),
    ("anti-affinity: two terms", |d| {
        repel(d, |_| json!({"topologyKey": HOSTNAME}));
        repel(d, |_| json!({"topologyKey": "disk"}));
    }),
    ("anti-affinity: empty selector", |d| {
        repel(d, |_| json!({"topologyKey": HOSTNAME, "labelSelector": {}}))
    }),
    ("anti-affinity: no selector", |d| {
        repel(d, |_| json!({"labelSelector": null}))
    }),
    ("anti-affinity: namespaceSelector", |d| repel(d, teams_by_host)),
    ("anti-affinity: namespaces and a selector", |d| {
        repel(
            d,
            |d| json!({"topologyKey": HOSTNAME, "namespaces": ["lake"], "namespaceSelector": teams(d)}),
        );
    }),
    ("anti-affinity: mismatchLabelKeys", |d| {
        repel(
            d,
            |_| json!({"topologyKey": HOSTNAME, "mismatchLabelKeys": ["rev"]}),
        )
    }),
];

pub fn attract(d: &mut Draft, changes: impl FnOnce(&mut Draft) -> Value) {
    pod_term(d, "podAffinity", changes);
}

pub fn repel(d: &mut Draft, changes: impl FnOnce(&mut Draft) -> Value) {
    pod_term(d, "podAntiAffinity", changes);
}

/// A namespace selector; the empty one selects all.
pub fn teams(d: &mut Draft) -> Value {
    d.pick(&[None, Some("web"), Some("data")])
        .map_or(json!({}), |team| json!({"matchLabels": {"team": team}}))
}

fn pod_term(d: &mut Draft, kind: &str, changes: impl FnOnce(&mut Draft) -> Value) {
    let usual = json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": d.app()}}});
    let term = overlay(usual, changes(d));
    d.spec(|_| json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}));
}

fn spread(d: &mut Draft, changes: impl FnOnce(&mut Draft) -> Value) {
    let usual = json!({
        "topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": d.object["metadata"]["labels"]["app"]}},
    });
    let constraint = overlay(usual, changes(d));
    d.spec(|_| json!({"topologySpreadConstraints": [constraint]}));
}

fn spread_within_pool(d: &mut Draft, policy: &str) {
    d.spec(|d| json!({"nodeSelector": {"pool": d.pool()}}));
    spread(d, |_| json!({"nodeAffinityPolicy": policy}));
}

/// Counts nearly every pod, so that a node more or less changes the outcome.
fn spread_past_taints(d: &mut Draft, policy: &str) {
    let selector = json!({"matchExpressions": [requirement("app", "Exists", &[])]});
    spread(
        d,
        |d| json!({"nodeTaintsPolicy": policy, "topologyKey": d.pick(&[ZONE, HOSTNAME]), "labelSelector": selector}),
    );
}

fn app_expression(d: &mut Draft) -> Value {
    let expression = match d.pick(&["In", "NotIn", "Exists", "DoesNotExist"]) {
        operator @ ("In" | "NotIn") => requirement("app", operator, &[d.app(), d.app()]),
        operator => requirement("app", operator, &[]),
    };
    json!({"matchExpressions": [expression]})
}

fn expression_by_host(d: &mut Draft) -> Value {
    json!({"topologyKey": HOSTNAME, "labelSelector": app_expression(d)})
}

fn teams_by_host(d: &mut Draft) -> Value {
    json!({"topologyKey": HOSTNAME, "namespaceSelector": teams(d)})
}

/// Replaces whole fields, where [`merge`] would blend two selectors.
fn overlay(mut usual: Value, changes: Value) -> Value {
    for (field, value) in changes.as_object().expect("fields") {
        usual[field] = value.clone();
    }
    usual
}
