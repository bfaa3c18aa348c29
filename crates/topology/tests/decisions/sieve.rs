//! What the guard keeps of a large cluster.

use serde_json::{Value, json};
use zonewise_builders::*;
use zonewise_model::Style::Id;
use zonewise_model::keys::{BETA, ZONE, ZONE_ID};
use zonewise_model::{Cluster, Kind};
use zonewise_topology::labelling::Survey;
use zonewise_topology::switch::{self, Plan, Request, Rule, Verdict};

use crate::build::*;
use crate::switch::{found, in_a};

const MANY: usize = 3000;

fn guard(request: &Request, objects: impl IntoIterator<Item = Value>) -> (Cluster, Plan) {
    let kept = sifted(request, [node("a", A)].into_iter().chain(objects));
    let plan = switch::plan(&kept, &Survey::new(&kept.nodes, &known()), request);
    (kept, plan)
}

fn pods(spec: Value) -> impl Iterator<Item = Value> {
    (0..MANY).map(move |index| {
        pod(
            &format!("p{index}"),
            with(spec.clone(), using(&format!("claim-{index}"))),
        )
    })
}

fn name_and_id() -> Value {
    node_affinity(json!([term(ZONE, "In", &[A, id(A)])]))
}

#[test]
fn pods_that_the_switch_leaves_alone_are_dropped() {
    let (kept, plan) = guard(&Request::to(Id), pods(name_and_id()));
    assert_eq!((kept.pods.len(), plan.verdict), (0, Verdict::Safe));
}

#[test]
fn few_of_many_blockers_are_kept() {
    let (kept, plan) = guard(
        &Request::to(Id),
        pods(in_a()).map(|pod| owned(pod, Kind::StatefulSet, "db")),
    );
    assert_eq!(kept.pods.len(), 2);
    assert_eq!(found(&plan), ["node-selector StatefulSet/default/db reschedule"]);

    let volumes = (0..2 * MANY).map(|index| volume(&format!("pv{index}"), ZONE, &[A]));
    let (kept, plan) = guard(&Request::to(Id), pods(in_a()).chain(volumes));
    assert!(kept.pods.len() < MANY / 2, "{} pods", kept.pods.len());
    assert!(kept.volumes.len() < MANY, "{} volumes", kept.volumes.len());
    assert_eq!(plan.verdict, Verdict::Blocked);
}

#[test]
fn many_that_do_not_hold_the_switch_cannot_crowd_out_one_that_does() {
    let last = |spec| [pod("last", spec)];
    // No node has the deprecated key.
    let (_, plan) = guard(
        &Request::to(Id),
        pods(json!({"nodeSelector": {BETA: A}})).chain(last(in_a())),
    );
    assert_eq!(found(&plan), ["node-selector Pod/default/last reschedule"]);

    let accepting = Request {
        accepted: vec![Rule::NodeSelector],
        ..Request::to(Id)
    };
    let spread = json!({"topologySpreadConstraints": [{"topologyKey": "rack", "labelSelector": {"matchLabels": {ZONE: A}}}]});
    assert_eq!(
        guard(&accepting, pods(in_a()).chain(last(spread))).1.verdict,
        Verdict::Blocked
    );
}

#[test]
fn only_the_newest_empty_replica_set_of_another_controller_counts() {
    let set = |revision: u32, spec| {
        let owner = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "web", "controller": true});
        let metadata = json!({"ownerReferences": [owner], "annotations": {"rollout.argoproj.io/revision": revision.to_string()}});
        with(
            workload(Kind::ReplicaSet, &format!("web-{revision}"), spec),
            json!({"metadata": metadata, "spec": {"replicas": 0}}),
        )
    };
    let verdict = |sets: [Value; 2]| guard(&Request::to(Id), sets).1.verdict;
    assert_eq!(verdict([set(1, in_a()), set(2, json!({}))]), Verdict::Safe);
    assert_eq!(verdict([set(2, json!({})), set(1, in_a())]), Verdict::Safe);
    assert_eq!(verdict([set(2, in_a()), set(1, json!({}))]), Verdict::Blocked);
}

#[test]
fn a_pair_that_the_sieve_did_not_know_is_a_gap() {
    let of_another_account = labelled(node("b", A), json!({ZONE_ID: id(B)}));
    let (_, plan) = guard(&Request::to(Id), [of_another_account, pod("p", name_and_id())]);
    assert!(
        plan.gaps
            .iter()
            .any(|gap| gap.to_string().starts_with("us-east-1a (use1-az1) was not in")),
        "{plan:?}"
    );
}
