//! Scenarios, with no cluster.

use serde_json::{Value, json};
use zonewise_builders::*;
use zonewise_diagnosis::what_if::{Forecast, Scale, Scenario, ScenarioError, WorkloadOutcome};
use zonewise_diagnosis::{Cause, Explainer};
use zonewise_model::keys::{KARPENTER_POOL, ZONE};
use zonewise_model::{Kind, Owner};

use crate::explain::*;

const NODES: [&str; 3] = ["a", "b", "c"];

/// The workload `it`, with its pods dealt out over the three nodes.
pub fn running_workload(kind: Kind, count: usize, spec: Value) -> Vec<Value> {
    let member = |number: usize| {
        owned(
            bound_pod(&format!("it-{number}"), NODES[number % 3], spec.clone()),
            kind,
            "it",
        )
    };
    (0..count)
        .map(member)
        .chain([replicas(kind, count, spec.clone())])
        .collect()
}

pub fn play(objects: impl IntoIterator<Item = Value>, manifests: &[Value], scenario: Scenario) -> Forecast {
    let mut world = live(objects);
    let applied = world.apply(cluster(manifests.to_vec()), "default");
    let scenario = Scenario {
        applied,
        has_manifests: !manifests.is_empty(),
        ..scenario
    };
    let mut explainer = Explainer::new(&world, &known());
    let outcome = explainer.what_if(&scenario).unwrap();
    assert_eq!(
        json!(explainer.what_if(&scenario).unwrap()),
        json!(outcome),
        "the first play left a trace"
    );
    outcome
}

pub fn a_fails() -> Scenario {
    Scenario {
        zone_fails: Some(id(A).into()),
        ..Scenario::default()
    }
}

pub fn a_is_drained() -> Scenario {
    Scenario {
        drain: vec!["a".into()],
        ..Scenario::default()
    }
}

pub fn it(outcome: &Forecast) -> &WorkloadOutcome {
    outcome
        .workloads
        .iter()
        .find(|workload| workload.workload.ends_with("/it"))
        .unwrap()
}

pub fn rules(outcome: &Forecast) -> Vec<&'static str> {
    it(outcome).cause.as_ref().map(Cause::rules).unwrap_or_default()
}

pub fn spread(more: Value) -> Value {
    let constraint = json!({"maxSkew": 1, "topologyKey": ZONE, "labelSelector": selector("db")});
    json!({"topologySpreadConstraints": [with(constraint, more)]})
}

pub fn db_budget(name: &str, spec: Value) -> Value {
    budget(name, with(spec, json!({"selector": selector("db")})))
}

#[test]
fn nine_replicas_stay_at_six_until_the_spread_honours_taints() {
    let trapped = play(
        running_workload(Kind::Deployment, 9, spread(json!({}))),
        &[],
        a_fails(),
    );
    let web = it(&trapped);
    assert_eq!(
        (
            web.before,
            web.survivors,
            web.after,
            web.after_nodes_deleted,
            web.certain
        ),
        (9, 6, 6, Some(9), true)
    );
    assert_eq!(rules(&trapped), ["topology-spread"]);
    assert!(web.advice[0].starts_with("set nodeTaintsPolicy: Honor") && !trapped.is_fine());

    let honours = json!({"nodeTaintsPolicy": "Honor"});
    assert!(
        play(
            running_workload(Kind::Deployment, 9, spread(honours.clone())),
            &[],
            a_fails()
        )
        .is_fine()
    );
    let too_few = play(
        running_workload(
            Kind::Deployment,
            9,
            spread(with(honours, json!({"minDomains": 3}))),
        ),
        &[],
        a_fails(),
    );
    assert_eq!(it(&too_few).after, 6);
    assert!(!it(&too_few).advice[0].contains("would still wait"));
}

#[test]
fn a_stateful_set_and_a_pod_that_tolerates_for_ever_wait_for_a_person() {
    let for_ever = json!({"tolerations": [{"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}]});
    for (kind, spec, rule) in [
        (Kind::StatefulSet, json!({}), "stateful-set"),
        (Kind::Deployment, for_ever, "tolerates-unreachable"),
    ] {
        let objects = running_workload(kind, 3, spec);
        let waiting = play(objects.clone(), &[], a_fails());
        assert_eq!((it(&waiting).after, rules(&waiting)), (2, vec![rule]));
        assert!(it(&waiting).advice[0].starts_with("once the zone has failed, delete the 1 dead Node"));
        assert_eq!(it(&waiting).cures[0].command, None, "the node is alive");
        let dead = tainted(node("a", A), "node.kubernetes.io/unreachable");
        let failed = play(objects.iter().cloned().chain([dead]), &[], a_fails());
        assert_eq!(
            it(&failed).cures[0].command.as_deref(),
            Some("kubectl delete node/a")
        );
        assert!(
            play(
                objects,
                &[],
                Scenario {
                    nodes_deleted: true,
                    ..a_fails()
                }
            )
            .is_fine()
        );
    }
}

#[test]
fn a_budget_is_not_relaxed_for_an_operator_or_for_the_last_pod() {
    let relax = |count: usize, edit: fn(Value) -> Value| {
        let budget = edit(db_budget("all", json!({"minAvailable": count})));
        let objects = running_workload(Kind::Deployment, count, json!({}));
        let outcome = play(objects.into_iter().chain([budget]), &[], a_is_drained());
        it(&outcome)
            .cures
            .iter()
            .find(|cure| cure.message.starts_with("set maxUnavailable"))
            .unwrap()
            .clone()
    };
    assert!(relax(2, |budget| budget).command.is_some());
    assert_eq!(relax(2, operated).command, None);
    assert_last_resort(&relax(1, |budget| budget), "last ready pod");
}

#[test]
fn a_scenarios_commands_are_judged_by_what_they_do_today() {
    // The move is for after the failure. Today it would evict a pod for nothing.
    let small = |name, node, cpu| owned(hog(name, node, cpu), Kind::Deployment, "small");
    let others = [small("small-0", "b", "2"), small("small-1", "c", "2")];
    let objects = running_workload(Kind::Deployment, 1, asking("3"));
    let outcome = play(objects.into_iter().chain(others), &[], a_fails());
    let cure = |words| {
        it(&outcome)
            .cures
            .iter()
            .find(|cure| cure.message.starts_with(words))
            .unwrap()
    };
    assert_eq!(cure("move default/small").command, None);
    assert_warns(cure("lower its cpu"), "restarts its 1 running pod");
}

#[test]
fn where_two_workloads_compete_for_the_last_room_neither_count_is_certain() {
    let rival = [
        owned(hog("rival-0", "a", "2"), Kind::Deployment, "rival"),
        hog("b", "b", "4"),
        hog("c", "c", "2"),
    ];
    let outcome = play(
        running_workload(Kind::Deployment, 1, asking("2"))
            .into_iter()
            .chain(rival),
        &[],
        a_fails(),
    );
    assert_eq!(
        outcome
            .workloads
            .iter()
            .map(|workload| (workload.certain, workload.at_worst))
            .collect::<Vec<_>>(),
        [(false, 0); 2]
    );
    assert_eq!(outcome.lacks.get("cpu").unwrap().to_string(), "2");
}

#[test]
fn a_replacement_of_higher_priority_displaces_another_workload() {
    let low = ["b", "c"].map(|node| owned(hog(node, node, "4"), Kind::Deployment, "low"));
    let outcome = play(
        running_workload(Kind::Deployment, 1, with(asking("4"), json!({"priority": 10})))
            .into_iter()
            .chain(low),
        &[],
        a_fails(),
    );
    let counts: Vec<_> = outcome
        .workloads
        .iter()
        .map(|workload| (workload.workload.as_str(), workload.after))
        .collect();
    assert_eq!(
        counts,
        [("Deployment/default/it", 1), ("Deployment/default/low", 1)]
    );
    assert!(
        outcome.workloads[1]
            .cause
            .as_ref()
            .unwrap()
            .message()
            .contains("preempts its pods")
    );
}

#[test]
fn pools_launch_elsewhere_and_never_in_the_failed_zone() {
    let pools = [node_pool("p", json!({})), node_class(&[A, B, C])];
    let after_new_nodes = |spec| {
        let outcome = play(
            running_workload(Kind::Deployment, 3, with(asking("3"), spec))
                .into_iter()
                .chain(pools.clone()),
            &[],
            a_fails(),
        );
        (it(&outcome).after, it(&outcome).after_new_nodes)
    };
    assert_eq!(after_new_nodes(json!({})), (2, 3));
    // Karpenter goes on counting the failed zone as an empty domain.
    assert_eq!(
        after_new_nodes(spread(json!({"nodeTaintsPolicy": "Honor"}))),
        (2, 2)
    );
}

#[test]
fn a_service_that_loses_its_endpoints_is_named() {
    let outcome = play(
        [
            running("it", "a"),
            manifest(Kind::Service, "db", json!({"selector": {"app": "db"}})),
        ],
        &[],
        a_fails(),
    );
    assert_eq!(
        json!(outcome.services),
        json!([{"service": "default/db", "recovers": false}])
    );
}

#[test]
fn a_drain_stops_at_a_budget_at_two_budgets_and_at_a_bare_pod() {
    let drained = |more: &[Value]| {
        play(
            running_workload(Kind::Deployment, 4, json!({}))
                .into_iter()
                .chain(more.to_vec()),
            &[],
            a_is_drained(),
        )
    };
    let one_at_a_time = db_budget("one", json!({"maxUnavailable": 1}));
    assert_eq!(drained(std::slice::from_ref(&one_at_a_time)).drained, Some(true));

    let strict = drained(&[db_budget("strict", json!({"minAvailable": "100%"}))]);
    assert_eq!(
        (strict.drained, rules(&strict)),
        (Some(false), vec!["disruption-budget"])
    );
    assert!(it(&strict).advice[0].starts_with("set maxUnavailable: 1 in the budget default/strict"));
    assert!(
        drained(&[one_at_a_time, db_budget("two", json!({"maxUnavailable": 2}))]).blockers[0]
            .contains("overlap")
    );
    assert!(drained(&[hog("bare", "a", "1")]).blockers[0].contains("--force"));
}

#[test]
fn a_pod_that_is_not_ready_uses_the_budget_up() {
    let mut objects = running_workload(Kind::Deployment, 3, json!({}));
    objects[1] = unready(objects[1].clone());
    objects.push(db_budget("one", json!({"maxUnavailable": 1})));
    assert_eq!(play(objects, &[], a_is_drained()).drained, Some(false));
}

/// kubernetes-sigs/karpenter#2803
#[test]
fn an_ephemeral_volume_pins_nothing_in_a_drain_but_does_for_karpenter() {
    let storage = [
        bound_claim("it-0-scratch", "pv"),
        volume("pv", ZONE, &[A]),
        class("WaitForFirstConsumer", &[A, B]),
        csi_node("b", "disk.example.com", &[ZONE]),
    ];
    let karpenters = labelled(node("a", A), json!({KARPENTER_POOL: "p"}));
    let outcome = play(
        running_workload(Kind::Deployment, 1, ephemeral())
            .into_iter()
            .chain(storage)
            .chain([karpenters]),
        &[],
        a_is_drained(),
    );
    assert!(outcome.is_fine());
    assert!(
        outcome.notes[0].contains("the ephemeral volume of default/it-0"),
        "{:?}",
        outcome.notes
    );
}

#[test]
fn a_zonal_shift_evicts_nothing_and_its_pods_cap_the_scale_up() {
    let shift = Scenario {
        zone_shift: Some(A.into()),
        ..Scenario::default()
    };
    let outcome = play(
        running_workload(Kind::Deployment, 9, spread(json!({}))),
        &[],
        shift,
    );
    assert_eq!(
        (it(&outcome).survivors, it(&outcome).after, it(&outcome).can_add),
        (6, 9, Some(2))
    );
    assert!(outcome.is_fine());
}

#[test]
fn scaling_down_is_no_loss_and_scaling_up_must_reach_its_replicas() {
    let scaled = |replicas| {
        let scales = vec![Scale {
            workload: Owner {
                kind: Kind::Deployment,
                namespace: "default".into(),
                name: "it".into(),
            },
            replicas,
        }];
        let outcome = play(
            running_workload(Kind::Deployment, 2, one_a_node()),
            &[],
            Scenario {
                scales,
                ..Scenario::default()
            },
        );
        (it(&outcome).after, outcome.is_fine())
    };
    assert_eq!([0, 3, 4].map(scaled), [(0, true), (3, true), (3, false)]);
}

#[test]
fn a_new_image_rolls_out_and_needs_room_for_its_surge() {
    let with_image = |image: &str| with(one_a_node(), json!({"containers": [{"image": image}]}));
    let apply = |manifest| {
        play(
            running_workload(Kind::Deployment, 3, with_image("v1")),
            &[manifest],
            Scenario::default(),
        )
    };
    assert!(apply(replicas(Kind::Deployment, 3, with_image("v1"))).is_fine());

    let stuck = apply(replicas(Kind::Deployment, 3, with_image("v2")));
    assert_eq!(
        (it(&stuck).after, it(&stuck).outdated, stuck.is_fine()),
        (3, 3, false)
    );
    assert!(
        it(&stuck).advice[0].starts_with("set maxUnavailable: 1"),
        "{:?}",
        it(&stuck).advice
    );
    let strategy = json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}});
    assert!(apply(with(replicas(Kind::Deployment, 3, with_image("v2")), strategy)).is_fine());
}

#[test]
fn a_name_that_means_two_places_has_to_be_given_as_an_id() {
    let world = cluster([
        node("a", A),
        labelled(node("x", A), json!({"topology.k8s.aws/zone-id": "use1-az4"})),
    ]);
    let mut known = known();
    known.zones.extend([zonewise_model::Zone::new(A, "use1-az4")]);
    let mut explainer = Explainer::new(&world, &known);
    let by_name = explainer.what_if(&Scenario {
        zone_fails: Some(A.into()),
        ..Scenario::default()
    });
    assert!(matches!(by_name, Err(ScenarioError::AmbiguousZone { .. })));
    assert_eq!(explainer.what_if(&a_fails()).unwrap().contents.unwrap().nodes, 1);
}

#[test]
fn explain_and_what_if_agree_that_a_job_starts_no_more_pods_than_it_has_completions() {
    // Three nodes take three of its pods.
    for (completions, fits) in [(2, true), (10, false)] {
        let mut job = replicas(Kind::Job, 1, one_a_node());
        job["spec"]["parallelism"] = json!(10);
        job["spec"]["completions"] = json!(completions);
        assert_eq!(verdict(&live([job.clone()])).cause.is_none(), fits);
        let outcome = play([], &[job], Scenario::default());
        assert_eq!((it(&outcome).wanted, outcome.is_fine()), (completions, fits));
    }
}
