//! Which objects a command may edit, and what it says of the pods that then restart.

use serde_json::{Value, json};
use zonewise_builders::*;
use zonewise_diagnosis::Cure;
use zonewise_model::Kind;
use zonewise_model::keys::{HOSTNAME, KARPENTER_POOL, TEMPLATE_HASH, ZONE};

use crate::explain::*;

fn on_ssd() -> Value {
    json!({"nodeSelector": {"disk": "ssd"}})
}

/// The cure that patches the template of the pod `it`, whose controller is the `kind` called `w`.
fn patch(kind: Kind, others: impl IntoIterator<Item = Value>) -> Cure {
    let stuck = owned(pod("it", on_ssd()), kind, "w");
    cure(&verdict(&live(others.into_iter().chain([stuck]))), "remove disk")
}

fn sized(kind: Kind, replicas: usize, pod_spec: Value, spec: Value) -> Value {
    with_spec(
        workload(kind, "w", pod_spec),
        with(spec, json!({"replicas": replicas})),
    )
}

fn member(kind: Kind, name: &str, spec: Value) -> Value {
    owned(bound_pod(name, "a", spec), kind, "w")
}

#[test]
fn what_has_an_owner_anywhere_up_the_chain_is_not_patched() {
    let w = |kind| workload(kind, "w", on_ssd());
    let under = |kind| workload(kind, "top", on_ssd());
    let not_the_controller = with(
        w(Kind::StatefulSet),
        json!({"metadata": {"ownerReferences": [{"apiVersion": "example.com/v1", "kind": "Database", "name": "main"}]}}),
    );
    for (kind, objects) in [
        (Kind::StatefulSet, vec![operated(w(Kind::StatefulSet))]),
        (Kind::StatefulSet, vec![not_the_controller]),
        (Kind::ReplicaSet, vec![operated(w(Kind::ReplicaSet))]),
        (
            Kind::ReplicaSet,
            vec![
                owned(w(Kind::ReplicaSet), Kind::Deployment, "top"),
                operated(under(Kind::Deployment)),
            ],
        ),
        (
            Kind::Job,
            vec![
                owned(w(Kind::Job), Kind::CronJob, "top"),
                operated(under(Kind::CronJob)),
            ],
        ),
    ] {
        let cure = patch(kind, objects);
        assert_warns(&cure, "Database main owns");
        assert_eq!(cure.command, None);
    }
    assert!(patch(Kind::StatefulSet, [w(Kind::StatefulSet)]).command.is_some());

    let unread = patch(Kind::StatefulSet, []);
    assert_warns(&unread, "StatefulSet w was not read");
    assert_eq!(unread.command, None);
}

#[test]
fn nor_is_an_operators_quota_claim_or_gated_pod() {
    let quota = quota(json!({"pods": "0"}));
    let claim = object(Kind::PersistentVolumeClaim, "data", json!({}));
    let gated = owned(
        pod("it", json!({"schedulingGates": [{"name": "queue"}]})),
        Kind::StatefulSet,
        "w",
    );
    let drivers = csi_node("a", "disk.example.com", &[ZONE]);
    for (object, others, advice) in [
        (
            quota,
            vec![replicas(Kind::Deployment, 1, json!({}))],
            "raise the quota",
        ),
        (
            claim,
            vec![
                pod("it", using("data")),
                class("WaitForFirstConsumer", &[A]),
                drivers,
            ],
            "give the claim",
        ),
        (
            workload(Kind::StatefulSet, "w", json!({})),
            vec![gated],
            "have what set the gate",
        ),
    ] {
        let cure = |object| cure(&verdict(&live(others.iter().cloned().chain([object]))), advice);
        assert!(cure(object.clone()).command.is_some(), "{advice}");
        assert_eq!(cure(operated(object)).command, None, "{advice}");
    }
}

#[test]
fn a_cron_jobs_waiting_pod_is_not_deleted() {
    let job = owned(workload(Kind::Job, "w", on_ssd()), Kind::CronJob, "top");
    let cure = patch(Kind::Job, [job, workload(Kind::CronJob, "top", on_ssd())]);
    assert_warns(&cure, "next run");
    assert!(!cure.command.unwrap().contains("delete"));
}

#[test]
fn a_patch_names_its_restart_and_is_a_last_resort_where_no_pod_stays_ready() {
    let with_one_running = |kind, spec| {
        let budget = budget("all", json!({"selector": {}, "minAvailable": 2}));
        patch(
            kind,
            [
                sized(kind, 2, on_ssd(), spec),
                member(kind, "w-1", json!({})),
                budget,
            ],
        )
    };
    let surges = with_one_running(Kind::Deployment, json!({}));
    assert_warns(&surges, "restarts its 1 running pod.");
    let in_turn = with_one_running(Kind::StatefulSet, json!({}));
    assert_warns(&in_turn, "regardless of the budget default/all");
    let on_delete = with_one_running(Kind::StatefulSet, json!({"updateStrategy": {"type": "OnDelete"}}));
    assert_eq!(on_delete.warning, None);
    assert!(
        [surges, in_turn, on_delete]
            .iter()
            .all(|cure| cure.command.is_some())
    );

    for (kind, spec) in [
        (Kind::Deployment, json!({"strategy": {"type": "Recreate"}})),
        (
            Kind::Deployment,
            json!({"strategy": {"rollingUpdate": {"maxUnavailable": "100%"}}}),
        ),
        (Kind::StatefulSet, json!({"podManagementPolicy": "Parallel"})),
    ] {
        assert_last_resort(&with_one_running(kind, spec), "stops its last ready pod");
    }
}

#[test]
fn a_rollout_is_not_let_past_its_last_ready_pod_or_its_budget() {
    let revision = |pod, hash| labelled(owned(pod, Kind::Deployment, "w"), json!({TEMPLATE_HASH: hash}));
    let unblock = |nodes: &[&str], others: Vec<Value>| {
        let spec = with(one_a_node(), node_affinity(json!([term(HOSTNAME, "In", nodes)])));
        let old = nodes.iter().map(|node| revision(running(node, node), "old"));
        let objects = [
            revision(pod("it", spec.clone()), "new"),
            sized(Kind::Deployment, nodes.len(), spec, json!({})),
        ];
        cure(
            &verdict(&live(old.chain(objects).chain(others))),
            "set maxUnavailable: 1",
        )
    };
    assert!(unblock(&["a", "b"], Vec::new()).command.is_some());
    assert_last_resort(&unblock(&["a"], Vec::new()), "last ready pod");
    let budget = budget("all", json!({"selector": {}, "minAvailable": 2}));
    assert_last_resort(&unblock(&["a", "b"], vec![budget]), "the budget default/all");
}

#[test]
fn a_claim_is_deleted_only_if_it_serves_nobody_and_comes_back() {
    let start_afresh = |template: &str, others: Vec<Value>| {
        let templates = json!({"volumeClaimTemplates": [{"metadata": {"name": template}}]});
        let objects = [
            owned(pod("it", using("data-it")), Kind::StatefulSet, "w"),
            sized(Kind::StatefulSet, 1, json!({}), templates),
            in_class(bound_claim("data-it", "pv"), "fast"),
            volume("pv", HOSTNAME, &["gone"]),
            class("WaitForFirstConsumer", &[A]),
            csi_node("a", "disk.example.com", &[ZONE]),
        ];
        cure(
            &verdict(&live(objects.into_iter().chain(others))),
            "delete the claim",
        )
        .command
    };
    assert_eq!(
        start_afresh("data", Vec::new()).as_deref(),
        Some("kubectl delete pvc data-it -n default --wait=false && kubectl delete pod it -n default")
    );
    assert_eq!(start_afresh("other", Vec::new()), None);
    assert_eq!(start_afresh("data", vec![pod("backup", using("data-it"))]), None);
    let bound = owned(bound_pod("it", "a", using("data-it")), Kind::StatefulSet, "w");
    assert_eq!(start_afresh("data", vec![bound]), None);
}

#[test]
fn a_pool_is_not_patched_into_replacing_its_nodes() {
    let declare = |others: Vec<Value>| {
        let objects = [pod("it", on_ssd()), node_pool("p", json!({})), node_class(&[A])];
        cure(&verdict(&live(objects.into_iter().chain(others))), "declare ")
    };
    assert!(declare(Vec::new()).command.is_some());
    let its_node = labelled(node("a", A), json!({KARPENTER_POOL: "p"}));
    assert_last_resort(&declare(vec![its_node]), "drains and replaces 1 node");
}
