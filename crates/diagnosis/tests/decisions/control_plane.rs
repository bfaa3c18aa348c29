//! Where the real scheduler and admission do something other than the obvious.

use serde_json::{Value, json};
use zonewise_builders::*;
use zonewise_diagnosis::{Change, Verdict};
use zonewise_model::keys::{HOSTNAME, ZONE};
use zonewise_model::{EBS_DRIVER, Kind};

use crate::explain::*;

const DRIVER: &str = "disk.example.com";

fn changes(verdict: &Verdict) -> impl Iterator<Item = &Change> {
    verdict.cures.iter().flat_map(|cure| &cure.changes)
}

fn attaching_at_most(count: u8, node: &str) -> Value {
    let driver = json!({"name": EBS_DRIVER, "allocatable": {"count": count}});
    manifest(Kind::CSINode, node, json!({"drivers": [driver]}))
}

#[test]
fn an_in_tree_volume_counts_against_the_limit_of_a_node_that_has_not_migrated() {
    let in_tree = manifest(Kind::PersistentVolume, "pv", json!({"awsElasticBlockStore": {}}));
    let verdict = explain([
        pod("it", using("data")),
        bound_claim("data", "pv"),
        in_tree,
        attaching_at_most(0, "a"),
    ]);
    assert_eq!(fits(&verdict), ["b", "c"]);
}

#[test]
fn priority_is_no_cure_for_an_attach_limit() {
    let ebs = |name| with_spec(volume(name, ZONE, &[A]), json!({"csi": {"driver": EBS_DRIVER}}));
    let holder = labelled(bound_pod("holder", "a", using("held")), json!({"app": "other"}));
    let verdict = explain([
        pod("it", using("data")),
        bound_claim("data", "mine"),
        ebs("mine"),
        holder,
        bound_claim("held", "theirs"),
        ebs("theirs"),
        attaching_at_most(1, "a"),
    ]);
    assert!(rules(&verdict).contains(&"attach-limit"));
    assert_advises(&verdict, "take default/holder off a");
    assert!(!changes(&verdict).any(|change| matches!(change, Change::RaisePriority { .. })));
}

#[test]
fn a_pod_that_is_created_again_leaves_its_ephemeral_volume_behind() {
    let with_class_in = |zone| {
        let verdict = explain([
            pod("it", ephemeral()),
            bound_claim("it-scratch", "pv"),
            volume("pv", ZONE, &[A]),
            class("WaitForFirstConsumer", &[zone]),
            tainted(node("a", A), "dedicated"),
            with_spec(node("b", B), json!({"unschedulable": true})),
        ]);
        verdict
            .cures
            .iter()
            .any(|cure| matches!(cure.changes[..], [Change::PatchPod { .. }]))
    };
    assert!(
        with_class_in(A),
        "a toleration is enough where the new volume can be made on that node"
    );
    assert!(!with_class_in(B));
}

#[test]
fn a_missing_ephemeral_claim_comes_with_the_class_of_its_template() {
    let other = with(
        class("WaitForFirstConsumer", &[A]),
        json!({"metadata": {"name": "another"}}),
    );
    let verdict = verdict(&live([
        with(pod("it", ephemeral()), json!({"metadata": {"uid": "1"}})),
        class("WaitForFirstConsumer", &[A]),
        other,
        csi_node("a", DRIVER, &[ZONE]),
    ]));
    let [Change::PutClaim { claim }] = &verdict.cures[0].changes[..] else {
        panic!("{:?}", verdict.cures)
    };
    assert_eq!(claim.spec.storage_class_name.as_deref(), Some("fast"));
}

#[test]
fn a_cure_that_opens_a_node_without_the_driver_also_installs_it() {
    let claim = unbound_claim("data", "fast");
    let drop_selector = |with_driver: &[&str]| {
        let objects = [
            pod(
                "it",
                with(using("data"), json!({"nodeSelector": {HOSTNAME: "gone"}})),
            ),
            claim.clone(),
            class("WaitForFirstConsumer", &[A, B]),
        ];
        let drivers = with_driver.iter().map(|node| csi_node(node, DRIVER, &[ZONE]));
        verdict(&live(objects.into_iter().chain(drivers)))
            .cures
            .remove(0)
            .changes
    };
    assert!(matches!(
        drop_selector(&["a"])[..],
        [Change::PatchPod { .. }, Change::InstallDriver { .. }]
    ));
    assert!(matches!(
        drop_selector(&["a", "b"])[..],
        [Change::PatchPod { .. }]
    ));
}

#[test]
fn a_limit_range_does_not_count_overhead() {
    let limits = json!({"containers": [{"name": "main", "resources": {"limits": {"cpu": "1500m"}}}]});
    let with_maximum = |cpu| {
        explain([
            replicas(
                Kind::Deployment,
                1,
                with(limits.clone(), json!({"runtimeClassName": "sandboxed"})),
            ),
            object(
                Kind::RuntimeClass,
                "sandboxed",
                json!({"overhead": {"podFixed": {"cpu": "1"}}}),
            ),
            manifest(
                Kind::LimitRange,
                "team",
                json!({"limits": [{"type": "Pod", "max": {"cpu": cpu}}]}),
            ),
        ])
    };
    assert_eq!(rules(&with_maximum("2")), [""; 0]);
    assert_eq!(rules(&with_maximum("1")), ["limit-range"]);
}

#[test]
fn a_raised_quota_covers_the_limits_that_later_replicas_would_reach() {
    let quota = quota(json!({"requests.cpu": "1", "pods": "2"}));
    let verdict = explain([replicas(Kind::Deployment, 3, asking("1")), quota]);
    assert_eq!(
        verdict.cures[0].message,
        "raise the quota team to pods=3 and requests.cpu=3"
    );
}

#[test]
fn a_daemon_set_picks_its_nodes_before_a_runtime_class_has_a_say() {
    let scheduling = json!({"nodeSelector": {HOSTNAME: "a"}, "tolerations": [{"operator": "Exists"}]});
    let verdict = explain([
        workload(Kind::DaemonSet, "it", json!({"runtimeClassName": "sandboxed"})),
        object(Kind::RuntimeClass, "sandboxed", json!({"scheduling": scheduling})),
        tainted(node("c", C), "dedicated"),
    ]);
    assert_eq!(
        verdict
            .replicas
            .map(|replicas| (replicas.wanted, replicas.reachable)),
        Some((2, 1))
    );
}
