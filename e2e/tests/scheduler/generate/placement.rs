//! Node selectors, node affinity and tolerations.

use serde_json::{Value, json};
use zonewise_builders::node_affinity;

use super::draft::*;

pub const SELECTORS: &[Feature] = &[
    ("nodeSelector: zone", |d| {
        d.spec(|d| json!({"nodeSelector": {ZONE: d.zone()}}))
    }),
    ("nodeSelector: two keys", |d| {
        d.spec(|d| json!({"nodeSelector": {ZONE_ID: d.zone_id(), "pool": d.pool()}}))
    }),
    ("nodeSelector: empty value", |d| {
        d.spec(|_| json!({"nodeSelector": {"disk": ""}}))
    }),
    ("nodeSelector: beta zone", |d| {
        d.spec(|d| json!({"nodeSelector": {BETA: d.zone()}}))
    }),
];

pub const AFFINITIES: &[Feature] = &[
    ("node affinity: In", |d| {
        require(d, |d| requirement(ZONE, "In", &d.zones()))
    }),
    ("node affinity: NotIn", |d| {
        require(d, |d| requirement(ZONE, "NotIn", &[d.zone()]))
    }),
    ("node affinity: NotIn, on a key that nodes lack", |d| {
        require(d, |_| requirement("disk", "NotIn", &["hdd"]))
    }),
    ("node affinity: Exists", |d| {
        require(d, |d| requirement(d.pick(&["disk", BETA]), "Exists", &[]))
    }),
    ("node affinity: DoesNotExist", |d| {
        require(d, |_| requirement("disk", "DoesNotExist", &[]))
    }),
    ("node affinity: Gt", |d| {
        require(d, |d| {
            requirement("generation", "Gt", &[d.pick(&["5", "6", "9"])])
        })
    }),
    ("node affinity: Lt", |d| {
        require(d, |d| {
            requirement("generation", "Lt", &[d.pick(&["6", "8", "10"])])
        })
    }),
    ("node affinity: Gt with no number, or another term", |d| {
        any_of(d, |d| {
            vec![term(&[requirement("generation", "Gt", &["old"])]), pool_term(d)]
        });
    }),
    ("node affinity: one key twice", |d| {
        any_of(d, |d| {
            vec![term(&[
                requirement(ZONE, "In", &d.zones()),
                requirement(ZONE, "NotIn", &[d.zone()]),
            ])]
        });
    }),
    ("node affinity: several terms", |d| {
        any_of(d, |d| {
            vec![term(&[requirement(ZONE, "In", &[d.zone()])]), pool_term(d)]
        });
    }),
    ("node affinity: an empty term, or another", |d| {
        any_of(d, |d| vec![json!({}), pool_term(d)])
    }),
    ("node affinity: matchFields In", |d| {
        any_of(d, |d| vec![name_term(d, "In"), name_term(d, "In")])
    }),
    ("node affinity: matchFields NotIn", |d| {
        any_of(d, |d| vec![name_term(d, "NotIn")])
    }),
    ("node affinity: matchFields and expressions", |d| {
        any_of(d, |d| {
            let mut both = name_term(d, "In");
            merge(&mut both, pool_term(d));
            vec![both, term(&[requirement(ZONE_ID, "In", &[d.zone_id()])])]
        });
    }),
    ("node affinity: only preferred", |d| {
        let wish = json!({"weight": 100, "preference": term(&[requirement(ZONE, "In", &["nowhere"])])});
        d.spec(|_| json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [wish]}}}));
    }),
];

pub const TOLERATIONS: &[Feature] = &[
    ("toleration: Equal", |d| {
        tolerate(
            d,
            |d| json!({"key": "dedicated", "operator": "Equal", "value": d.pool()}),
        )
    }),
    ("toleration: no operator", |d| {
        tolerate(d, |d| json!({"key": d.pick(&["dedicated", "spot"])}))
    }),
    ("toleration: Exists", |d| {
        tolerate(d, |_| json!({"key": "dedicated", "operator": "Exists"}))
    }),
    ("toleration: everything", |d| {
        tolerate(d, |_| json!({"operator": "Exists"}))
    }),
    ("toleration: one effect", |d| {
        tolerate(
            d,
            |d| json!({"operator": "Exists", "effect": d.pick(&["NoSchedule", "NoExecute"])}),
        );
    }),
    ("toleration: for a while", |d| {
        tolerate(
            d,
            |_| json!({"key": "dedicated", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}),
        );
    }),
    ("toleration: the cordon", |d| {
        tolerate(
            d,
            |_| json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}),
        );
    }),
];

fn any_of(d: &mut Draft, terms: impl FnOnce(&mut Draft) -> Vec<Value>) {
    d.spec(|d| node_affinity(terms(d).into()));
}

fn require(d: &mut Draft, requirement: impl FnOnce(&mut Draft) -> Value) {
    any_of(d, |d| vec![term(&[requirement(d)])]);
}

fn pool_term(d: &mut Draft) -> Value {
    term(&[requirement("pool", "In", &[d.pool()])])
}

fn name_term(d: &mut Draft, operator: &str) -> Value {
    json!({"matchFields": [requirement("metadata.name", operator, &[&d.node()])]})
}

fn tolerate(d: &mut Draft, toleration: impl FnOnce(&mut Draft) -> Value) {
    d.spec(|d| json!({"tolerations": [toleration(d)]}));
}
