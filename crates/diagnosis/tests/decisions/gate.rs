//! Severities, which workloads decide, and what to fix first.

use serde_json::{Value, json};
use zonewise_builders::*;
use zonewise_diagnosis::what_if::{Assessment, Gate, Scenario, Severity};
use zonewise_diagnosis::{Answer, Explainer};
use zonewise_model::Kind;
use zonewise_model::keys::ZONE;

use crate::explain::{cluster, known, live};
use crate::recovery::add_on;
use crate::what_if::*;

/// Each zone fails in turn.
fn assess(objects: impl IntoIterator<Item = Value>, manifests: &[Value], gate: Gate) -> Assessment {
    let (mut world, zones) = (live(objects), [A, B, C].map(|zone| Some(id(zone).into())));
    let baseline = Explainer::new(&world, &known())
        .baseline(&Scenario::default(), &zones)
        .unwrap();
    let gate = Gate {
        baseline: (!manifests.is_empty()).then_some(baseline),
        ..gate
    };
    let scenario = Scenario {
        applied: world.apply(cluster(manifests.to_vec()), "default"),
        ..Scenario::default()
    };
    Explainer::new(&world, &known())
        .assess(&scenario, &zones, &gate)
        .unwrap()
}

/// A StatefulSet of ZooKeeper, with a pod and its volume on each of `nodes`.
fn voters(nodes: [(&str, &str); 3]) -> Vec<Value> {
    let mut objects = Vec::from_iter(["a", "b", "c"].map(|node| csi_node(node, EBS, &[ZONE])));
    for (number, (node, zone)) in nodes.into_iter().enumerate() {
        let name = format!("it-{number}");
        let pod = owned(bound_pod(&name, node, using(&name)), Kind::StatefulSet, "it");
        let volume = with_spec(
            csi_volume(&name, EBS, "1Gi"),
            json!({"nodeAffinity": reachable_from(ZONE, &[zone])}),
        );
        objects.extend([
            labelled(pod, json!({"app.kubernetes.io/name": "zookeeper"})),
            bound_claim(&name, &name),
            volume,
        ]);
    }
    objects
}

fn in_one_zone(count: usize) -> Vec<Value> {
    let on_a = |object: Value| {
        if object["kind"] == "Pod" {
            with_spec(object, json!({"nodeName": "a"}))
        } else {
            object
        }
    };
    running_workload(Kind::Deployment, count, json!({}))
        .into_iter()
        .map(on_a)
        .collect()
}

#[test]
fn a_workload_is_judged_by_what_serves_against_what_it_needs() {
    let needing = |need: &str| {
        running_workload(Kind::Deployment, 3, json!({}))
            .into_iter()
            .map(|one| annotated(one, "zonewise/min-available", need))
            .collect()
    };
    let spread_out = || voters([("a", A), ("b", B), ("c", C)]);
    let strict = [spread_out(), vec![db_budget("b", json!({"minAvailable": 3}))]].concat();
    for (objects, needs, lowest, severity) in [
        (voters([("a", A), ("a", A), ("b", B)]), 2, 1, Severity::Down),
        (in_one_zone(2), 1, 0, Severity::Interrupted),
        (needing("100%"), 3, 2, Severity::Interrupted),
        (strict, 2, 2, Severity::Degraded),
        (spread_out(), 2, 2, Severity::Reduced),
        (needing("2"), 2, 2, Severity::Fine),
    ] {
        let outcome = play(objects, &[], a_fails());
        assert_eq!(
            (it(&outcome).needs, it(&outcome).lowest, it(&outcome).severity),
            (needs, lowest, severity)
        );
    }
    assert_eq!(play(needing("most"), &[], a_fails()).verdict, Answer::Unknown);
}

#[test]
fn a_restart_that_one_replica_asks_for_is_fine() {
    let severities = [1, 2].map(|count| it(&play(in_one_zone(count), &[], a_is_drained())).severity);
    assert_eq!(severities, [Severity::Fine, Severity::Interrupted]);
}

#[test]
fn the_survivors_carry_the_load() {
    let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "it"}, "maxReplicas": 9});
    let status =
        json!({"currentMetrics": [{"resource": {"name": "cpu", "current": {"averageUtilization": 60}}}]});
    let autoscaler = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "it"}, "spec": spec, "status": status});
    let outcome = play(
        running_workload(Kind::Deployment, 3, json!({}))
            .into_iter()
            .chain([autoscaler]),
        &[],
        a_fails(),
    );
    assert_eq!(
        json!(it(&outcome).utilization),
        json!({"before": 60, "survivors": 90, "after": 60})
    );
}

#[test]
fn a_risk_is_accepted_by_name_or_up_to_a_severity_and_is_still_reported() {
    let verdict = |more: Option<Value>, gate| {
        let assessment = assess(in_one_zone(2).into_iter().chain(more), &[], gate);
        assert_eq!(it(&assessment.scenarios[0]).severity, Severity::Interrupted);
        assessment.verdict
    };
    let accepting = |severity| Some(annotated(namespace("default"), "zonewise/accept", severity));
    assert_eq!(verdict(None, Gate::default()), Answer::Fail);
    assert_eq!(verdict(accepting("degraded"), Gate::default()), Answer::Fail);
    assert_eq!(verdict(accepting("interrupted"), Gate::default()), Answer::Pass);
    assert_eq!(
        verdict(
            None,
            Gate {
                fail_on: Severity::Down,
                ..Gate::default()
            }
        ),
        Answer::Pass
    );
    assert_eq!(
        verdict(
            None,
            Gate {
                accepted: vec!["Deployment/default/it".into()],
                ..Gate::default()
            }
        ),
        Answer::Pass
    );
}

#[test]
fn a_chart_answers_for_itself_and_for_what_it_makes_worse() {
    let chart = |count, spec| [scaled(workload(Kind::Deployment, "chart", spec), count)];
    assert_eq!(
        assess(in_one_zone(2), &chart(3, json!({})), Gate::default()).verdict,
        Answer::Pass
    );

    // It takes the room that `it` needs to recover.
    let crowding = assess(
        running_workload(Kind::Deployment, 3, asking("2")),
        &chart(3, asking("1")),
        Gate {
            accepted: vec!["Deployment/default/chart".into()],
            ..Gate::default()
        },
    );
    assert!(crowding.verdict == Answer::Fail && it(&crowding.scenarios[0]).decides);
}

#[test]
fn fixes_come_with_what_everyone_depends_on_first() {
    let objects = voters([("a", A), ("a", A), ("b", B)])
        .into_iter()
        .chain(add_on("coredns", "c"));
    let fixes = assess(objects, &[], Gate::default()).fixes;
    let fixes = Vec::from_iter(
        fixes
            .iter()
            .map(|fix| (fix.cure.message.split([',', ';']).next().unwrap(), fix.leaves)),
    );
    assert_eq!(
        fixes,
        [
            ("run 2 replicas", Severity::Fine),
            ("move the voter it-1", Severity::Reduced)
        ]
    );
}

#[test]
fn a_budget_is_the_fix_for_a_drain_that_takes_all_pods_at_once() {
    let world = live(in_one_zone(2));
    let fixes = Explainer::new(&world, &known())
        .assess(&a_is_drained(), &[None], &Gate::default())
        .unwrap()
        .fixes;
    assert!(
        fixes[0]
            .cure
            .command
            .as_ref()
            .unwrap()
            .ends_with("--selector=app=db --max-unavailable=1")
    );
}

#[test]
fn a_new_budget_covers_no_other_workload() {
    let tier = |name: &str, node| {
        labelled(
            owned(running(&format!("{name}-{node}"), node), Kind::Deployment, name),
            json!({"tier": name}),
        )
    };
    let web = with_spec(
        scaled(workload(Kind::Deployment, "web", json!({})), 2),
        json!({"template": {"metadata": {"labels": {"app": "db", "tier": "web"}}}}),
    );
    let second = with(tier("web", "a"), json!({"metadata": {"name": "web-a2"}}));
    let world = live([web, tier("web", "a"), second, tier("db", "b")]);
    let assessment = Explainer::new(&world, &known())
        .assess(&a_is_drained(), &[None], &Gate::default())
        .unwrap();
    let command = assessment.fixes[0].cure.command.as_deref().unwrap();
    assert!(command.contains("--selector='app=db,tier=web' "), "{command}");
}
