//! The plan's promise, on seeded random clusters: with no blocker, no pod's feasible nodes change.

use fastrand::Rng;
use serde_json::{Value, json};
use zonewise_topology::Style;
use zonewise_topology::keys::{BETA, EBS_ZONE, ZONE, ZONE_ID};
use zonewise_topology::labelling::Survey;
use zonewise_topology::model::{Cluster, Decoder, Kind};
use zonewise_topology::placement::{Explainer, Subject};
use zonewise_topology::switch::{self, Finding, Plan, Request};

use crate::build::*;

const SEEDS: u64 = 1500;

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Mostly lists that survive a switch, so that plenty of plans have no blocker.
fn zone_values(rng: &mut Rng) -> Vec<&'static str> {
    let (name, id) = pick(rng, &ZONES);
    let (other, other_id) = pick(rng, &ZONES);
    pick(
        rng,
        &[
            &[name][..],
            &[id],
            &[name, id, other],
            &[name, id],
            &[name, id],
            &[name, id],
            &[name, id, other, other_id],
        ],
    )
    .to_vec()
}

fn requirement(rng: &mut Rng) -> Value {
    let key = pick(rng, &[ZONE, ZONE, BETA, ZONE_ID, EBS_ZONE, "pool"]);
    let operator = pick(rng, &["In", "In", "NotIn", "Exists", "DoesNotExist"]);
    let values = match (operator, key) {
        ("Exists" | "DoesNotExist", _) => vec![],
        (_, "pool") => vec![pick(rng, &["x", "y"])],
        _ => zone_values(rng),
    };
    json!({"key": key, "operator": operator, "values": values})
}

fn terms(rng: &mut Rng) -> Value {
    (0..rng.usize(1..3)).map(|_| json!({"matchExpressions": (0..rng.usize(1..3)).map(|_| requirement(rng)).collect::<Value>()})).collect()
}

fn nodes(seed: u64, style: Style) -> Vec<Value> {
    let rng = &mut Rng::with_seed(seed);
    let (has_beta, count) = (rng.bool(), rng.usize(2..7));
    let one = |n: usize| {
        let (name, id) = pick(rng, &ZONES);
        let value = if style == Style::Id { id } else { name };
        let labels = json!({ZONE: value, BETA: (has_beta && rng.u8(..4) > 0).then_some(value), EBS_ZONE: rng.bool().then_some(name), "pool": pick(rng, &["x", "y"])});
        labelled(node(&n.to_string(), name), labels)
    };
    (0..count).map(one).collect()
}

fn others(seed: u64) -> Vec<Value> {
    let rng = &mut Rng::with_seed(!seed);
    let key = pick(rng, &[ZONE, BETA]);
    let peers = json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": "db"}}});
    let mut spec = match rng.u8(..5) {
        0 => json!({"nodeSelector": {key: zone_values(rng)[0]}}),
        1 => json!({"topologySpreadConstraints": [with(peers, json!({"maxSkew": 1}))]}),
        2 => {
            json!({"affinity": {pick(rng, &["podAffinity", "podAntiAffinity"]): {"requiredDuringSchedulingIgnoredDuringExecution": [peers]}}})
        }
        _ => json!({}),
    };
    if rng.bool() {
        spec = with(spec, node_affinity(terms(rng)));
    }
    let blank = object(Kind::PersistentVolume, "pv", json!({}));
    let storage = match rng.u8(..5) {
        0 => vec![
            bound_claim("data", "pv"),
            with(blank, json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms(rng)}}}})),
        ],
        1 => vec![bound_claim("data", "pv"), labelled(blank, json!({key: zone_values(rng).join("__")}))],
        2 => vec![
            object(Kind::PersistentVolumeClaim, "data", json!({"spec": {"storageClassName": "fast"}})),
            class("WaitForFirstConsumer", &zone_values(rng)),
        ],
        _ => vec![],
    };
    if !storage.is_empty() {
        spec = with(spec, using("data"));
    }
    let labels = json!({"spec": {"template": {"metadata": {"labels": {"app": "db"}}}}});
    [vec![running("peer", "0"), with(workload(Kind::Deployment, "it", spec), labels)], storage].concat()
}

fn feasible(cluster: &Cluster) -> Value {
    let (survey, it) =
        (Survey::new(&cluster.nodes, &known()), cluster.workload(Kind::Deployment, "default", "it").unwrap());
    json!(
        Explainer::new(cluster, &survey)
            .explain(&Subject::template(cluster, Kind::Deployment, it))
            .verdict
            .fits
    )
}

fn plan(cluster: &Cluster, to: Style) -> Plan {
    switch::plan(cluster, &Survey::new(&cluster.nodes, &known()), &Request::to(to))
}

fn cases() -> impl Iterator<Item = (u64, Style)> {
    (0..SEEDS).map(|seed| (seed, if seed % 2 == 0 { Style::Id } else { Style::Name }))
}

#[test]
fn with_no_blocker_no_pods_feasible_nodes_change() {
    let (mut clear, mut harmed) = (0, 0);
    for (seed, to) in cases() {
        let [before, after] =
            [to.other(), to].map(|style| cluster([nodes(seed, style), others(seed)].concat()));
        let (is_blocked, differs) =
            (plan(&before, to).findings.iter().any(Finding::holds), feasible(&before) != feasible(&after));
        assert!(is_blocked || !differs, "seed {seed}: {}", Value::from(others(seed)));
        clear += u64::from(!is_blocked);
        harmed += u64::from(differs);
    }
    assert!(
        clear > SEEDS / 4 && harmed > SEEDS / 10,
        "too one-sided to prove much: {clear} clear, {harmed} harmed"
    );
}

#[test]
fn each_printed_command_cures_its_finding() {
    let mut cured = 0;
    for (seed, to) in cases() {
        let objects = [nodes(seed, to.other()), others(seed)].concat();
        for finding in plan(&cluster(objects.clone()), to).findings {
            let Some(command) = finding.command else { continue };
            let patch: Value = serde_json::from_str(command.split('\'').nth(1).unwrap()).unwrap();
            let is_target = |object: &Value| finding.object.split('/').next() == object["kind"].as_str();
            let patched = objects
                .iter()
                .cloned()
                .map(|object| if is_target(&object) { with(object, patch.clone()) } else { object });
            let remains = plan(&cluster(patched), to)
                .findings
                .iter()
                .any(|left| (left.rule, &left.object) == (finding.rule, &finding.object));
            assert!(!remains, "seed {seed}: {command}");
            cured += 1;
        }
    }
    assert!(cured > SEEDS / 5, "only {cured} commands were printed");
}

#[test]
fn the_guard_drops_no_object_that_blocks() {
    let blockers = |plan: Plan| {
        plan.findings.into_iter().filter(Finding::holds).map(|finding| finding.object).collect::<Vec<_>>()
    };
    for (seed, to) in cases() {
        let (objects, mut slim) = ([nodes(seed, to.other()), others(seed)].concat(), Cluster::default());
        serde::de::DeserializeSeed::deserialize(
            Decoder::trusting(&mut slim, switch::may_block),
            Value::from(objects.clone()),
        )
        .unwrap();
        slim.sort();
        assert_eq!(blockers(plan(&slim, to)), blockers(plan(&cluster(objects), to)), "seed {seed}");
    }
}
