//! The plan's promise, on seeded random clusters: with no blocker, no pod's feasible nodes change.

use fastrand::Rng;
use serde_json::{Value, json};
use zonewise_builders::*;
use zonewise_diagnosis::{Explainer, Subject};
use zonewise_model::keys::{BETA, EBS_ZONE, ZONE, ZONE_ID};
use zonewise_model::{Cluster, Kind, Style};
use zonewise_topology::labelling::Survey;
use zonewise_topology::switch::{self, Finding, Plan, Request};

use crate::build::*;

const SEEDS: u64 = 2400;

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

fn any_requirement(rng: &mut Rng) -> Value {
    let key = pick(rng, &[ZONE, ZONE, BETA, ZONE_ID, EBS_ZONE, "pool"]);
    let operator = pick(rng, &["In", "In", "NotIn", "Exists", "DoesNotExist"]);
    let values = match (operator, key) {
        ("Exists" | "DoesNotExist", _) => vec![],
        (_, "pool") => vec![pick(rng, &["x", "y"])],
        _ => zone_values(rng),
    };
    requirement(key, operator, &values)
}

fn terms(rng: &mut Rng) -> Value {
    (0..rng.usize(1..3)).map(|_| json!({"matchExpressions": (0..rng.usize(1..3)).map(|_| any_requirement(rng)).collect::<Value>()})).collect()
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
    let peers = pod_term("db", key);
    let mut spec = match rng.u8(..5) {
        0 => json!({"nodeSelector": {key: zone_values(rng)[0]}}),
        1 => spread_over("db", key),
        2 => pick(rng, &[pod_affinity, pod_anti_affinity])(peers),
        _ => json!({}),
    };
    if rng.bool() {
        spec = with(spec, node_affinity(terms(rng)));
    }
    let blank = object(Kind::PersistentVolume, "pv", json!({}));
    let storage = match rng.u8(..5) {
        0 => vec![
            bound_claim("data", "pv"),
            with_spec(
                blank,
                json!({"nodeAffinity": {"required": {"nodeSelectorTerms": terms(rng)}}}),
            ),
        ],
        1 => vec![
            bound_claim("data", "pv"),
            labelled(blank, json!({key: zone_values(rng).join("__")})),
        ],
        2 => vec![
            unbound_claim("data", "fast"),
            class("WaitForFirstConsumer", &zone_values(rng)),
        ],
        _ => vec![],
    };
    if !storage.is_empty() {
        spec = with(spec, using("data"));
    }
    [vec![running("peer", "0"), subject(rng, spec)], storage].concat()
}

/// The one object called `it`: a pod, or something that makes pods.
fn subject(rng: &mut Rng, spec: Value) -> Value {
    let labels = json!({"spec": {"template": {"metadata": {"labels": {"app": "db"}}}}});
    let maker = |kind| with(workload(kind, "it", spec.clone()), labels.clone());
    let sized = |set, replicas: u32| with_spec(set, json!({"replicas": replicas}));
    match rng.u8(..8) {
        0 => pod("it", spec),
        1 => bound_pod("it", "1", spec),
        2 => sized(maker(Kind::ReplicaSet), rng.u32(..2)),
        3 => owned(sized(maker(Kind::ReplicaSet), 1), Kind::Deployment, "web"),
        4 | 5 => maker(Kind::DaemonSet),
        6 => maker(Kind::StatefulSet),
        _ => maker(Kind::Deployment),
    }
}

fn feasible(cluster: &Cluster) -> Value {
    let template = |kind| Some(Subject::Workload(kind, cluster.workload(kind, "default", "it")?));
    let it = cluster
        .pod("default", "it")
        .map(Subject::Pod)
        .or_else(|| Kind::WORKLOADS.into_iter().find_map(template));
    json!(Explainer::new(cluster, &known()).fits(it.unwrap()))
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
        let (is_blocked, differs) = (
            plan(&before, to).findings.iter().any(Finding::holds),
            feasible(&before) != feasible(&after),
        );
        assert!(
            is_blocked || !differs,
            "seed {seed}: {}",
            Value::from(others(seed))
        );
        clear += u64::from(!is_blocked);
        harmed += u64::from(differs);
    }
    assert!(
        clear > SEEDS / 4 && harmed > SEEDS / 10,
        "too one-sided to prove much: {clear} clear, {harmed} harmed"
    );
}

/// `objects`, after the finding's command. `None` where it has none.
fn cured(objects: &[Value], finding: &Finding) -> Option<Vec<Value>> {
    let patch: Value = serde_json::from_str(finding.command.as_ref()?.split('\'').nth(1).unwrap()).unwrap();
    let is_target = |object: &Value| finding.object.split('/').next() == object["kind"].as_str();
    let apply = |object: &Value| {
        if is_target(object) {
            with(object.clone(), patch.clone())
        } else {
            object.clone()
        }
    };
    Some(objects.iter().map(apply).collect())
}

#[test]
fn each_printed_command_cures_its_finding() {
    let mut commands = 0;
    for (seed, to) in cases() {
        let objects = [nodes(seed, to.other()), others(seed)].concat();
        for finding in plan(&cluster(objects.clone()), to).findings {
            let Some(patched) = cured(&objects, &finding) else {
                continue;
            };
            let left = plan(&cluster(patched), to).findings;
            let remains = left
                .iter()
                .any(|left| (left.rule, &left.object) == (finding.rule, &finding.object));
            assert!(!remains, "seed {seed}: {finding:?}");
            commands += 1;
        }
    }
    assert!(commands > SEEDS / 6, "only {commands} commands were printed");
}

/// Whether a value is written in `style` without its twin, so that it matches no node that holds the other.
fn has_lone_value(objects: &[Value], style: Style) -> bool {
    fn visit(value: &Value, is_lone: &impl Fn(&[&str]) -> bool) -> bool {
        match value {
            Value::String(text) => is_lone(&text.split("__").collect::<Vec<_>>()),
            Value::Array(items) if items.iter().all(Value::is_string) => {
                is_lone(&items.iter().filter_map(Value::as_str).collect::<Vec<_>>())
            }
            Value::Array(items) => items.iter().any(|item| visit(item, is_lone)),
            Value::Object(fields) => fields.values().any(|field| visit(field, is_lone)),
            _ => false,
        }
    }
    let is_lone = |values: &[&str]| {
        let has = |value: &str| values.contains(&value);
        table()
            .iter()
            .any(|zone| has(zone.written(style)) && !has(zone.written(style.other())))
    };
    objects.iter().any(|object| visit(object, &is_lone))
}

/// A zone that is written only in the coming style matches nothing today, so its cure is meant to
/// change today's nodes. Those cases are held to the weaker promise: the same before and after.
#[test]
fn a_cure_keeps_the_same_nodes_before_and_after_the_switch() {
    let (mut unchanged, mut steady) = (0, 0);
    for (seed, to) in cases() {
        let on = |style, objects: &[Value]| cluster([&nodes(seed, style), objects].concat());
        let original = others(seed);
        let mut objects = original.clone();
        for finding in plan(&on(to.other(), &original), to).findings {
            objects = cured(&objects, &finding).unwrap_or(objects);
        }
        if objects == original {
            continue;
        }
        let before = on(to.other(), &objects);
        if !has_lone_value(&original, to) {
            assert_eq!(
                feasible(&before),
                feasible(&on(to.other(), &original)),
                "seed {seed}"
            );
            unchanged += 1;
        }
        if !plan(&before, to).findings.iter().any(Finding::holds) {
            assert_eq!(feasible(&before), feasible(&on(to, &objects)), "seed {seed}");
            steady += 1;
        }
    }
    assert!(
        unchanged > SEEDS / 20 && steady > SEEDS / 10,
        "too few cures: {unchanged} and {steady}"
    );
}

#[test]
fn the_guard_drops_no_object_that_blocks() {
    let blockers = |plan: Plan| {
        plan.findings
            .into_iter()
            .filter(Finding::holds)
            .map(|finding| finding.object)
            .collect::<Vec<_>>()
    };
    for (seed, to) in cases() {
        let objects = [nodes(seed, to.other()), others(seed)].concat();
        let slim = sifted(&Request::to(to), objects.clone());
        assert_eq!(
            blockers(plan(&slim, to)),
            blockers(plan(&cluster(objects), to)),
            "seed {seed}"
        );
    }
}
