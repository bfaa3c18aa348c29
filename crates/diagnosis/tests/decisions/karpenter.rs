//! Whether a node is coming: Karpenter's pools, and the Cluster Autoscaler's status.

use serde_json::{Value, json};
use zonewise_builders::*;
use zonewise_diagnosis::Verdict;
use zonewise_model::Kind;
use zonewise_model::keys::{COMPUTE_TYPE, EBS_ZONE, HOSTNAME, KARPENTER_POOL, ZONE, ZONE_ID};
use zonewise_simulator::autoscalers::karpenter::PoolRule;

use crate::explain::*;

fn condition(r#type: &str, status: &str, message: &str) -> Value {
    json!({"status": {"conditions": [{"type": r#type, "status": status, "reason": "Why", "message": message}]}})
}

/// Too large for the nodes that there are.
fn large(spec: Value) -> Value {
    pod("it", with(asking("8"), spec))
}

fn with_pool(pool: Value, others: impl IntoIterator<Item = Value>) -> Verdict {
    explain([pool, node_class(&[A, B, C])].into_iter().chain(others))
}

fn reasons(verdict: &Verdict) -> Vec<PoolRule> {
    verdict.pools[0]
        .rejected
        .iter()
        .map(|rejection| rejection.rule)
        .collect()
}

#[test]
fn a_pool_gives_every_reason_and_its_cure_removes_them_all() {
    let spec = json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}], "requirements": term("kubernetes.io/arch", "In", &["amd64"])["matchExpressions"]});
    let full = with(
        node_pool("p", spec),
        json!({"spec": {"limits": {"cpu": 10}}, "status": {"resources": {"cpu": "4"}}}),
    );
    let verdict = with_pool(
        full,
        [large(
            json!({"nodeSelector": {"kubernetes.io/arch": "arm64", "team": "ml"}}),
        )],
    );
    assert_eq!(
        reasons(&verdict),
        [
            PoolRule::Limit,
            PoolRule::Taint,
            PoolRule::Requirement,
            PoolRule::UndeclaredLabel
        ]
    );
    assert_eq!(
        verdict.pools[0].rejected[2].message,
        "the pod needs kubernetes.io/arch=arm64, and the pool has kubernetes.io/arch=amd64"
    );
    for words in [
        "cpu limit of the pool p to 12",
        "tolerate gpu",
        "allow kubernetes.io/arch=arm64",
        "declare team=ml",
    ] {
        assert!(verdict.advice[0].contains(words), "{:?}", verdict.advice);
    }
}

#[test]
fn a_pool_that_is_unready_static_or_impossible_launches_nothing() {
    let impossible = node_pool(
        "p",
        json!({"requirements": term("kubernetes.io/arch", "In", &["x86"])["matchExpressions"]}),
    );
    for (pool, rule) in [
        (
            with(node_pool("p", json!({})), condition("Ready", "False", "bad")),
            PoolRule::Readiness,
        ),
        (
            with_spec(node_pool("p", json!({})), json!({"replicas": 2})),
            PoolRule::Readiness,
        ),
        (impossible, PoolRule::Requirement),
    ] {
        assert_eq!(reasons(&with_pool(pool, [large(json!({}))])), [rule]);
    }
    let class = with(node_class(&[A]), condition("Ready", "False", "no AMI"));
    assert_cause(
        &explain([node_pool("p", json!({})), class, large(json!({}))]),
        "the EC2NodeClass main is not Ready (Why: no AMI)",
    );
}

#[test]
fn a_volume_in_a_zone_with_no_subnet_needs_one() {
    let objects = [
        node_pool("p", json!({})),
        node_class(&[A, B]),
        large(using("data")),
        bound_claim("data", "pv"),
        volume("pv", EBS_ZONE, &[C]),
    ];
    let verdict = explain(objects);
    assert_eq!(reasons(&verdict), [PoolRule::NoSubnet]);
    assert!(
        verdict.advice[0].starts_with("give the EC2NodeClass main a subnet in us-east-1c"),
        "{:?}",
        verdict.advice
    );
}

#[test]
fn karpenters_own_operators_are_understood() {
    const GENERATION: &str = "karpenter.k8s.aws/instance-generation";
    let pool = node_pool(
        "p",
        json!({"requirements": term(GENERATION, "Gte", &["5"])["matchExpressions"]}),
    );
    let may_launch = |generation| {
        with_pool(
            pool.clone(),
            [large(json!({"nodeSelector": {GENERATION: generation}}))],
        )
        .pools[0]
            .may_launch
    };
    assert_eq!(["4", "5"].map(may_launch), [false, true]);
}

/// kubernetes-sigs/karpenter#1239
#[test]
fn up_to_1_8_a_volume_narrows_the_domains_and_the_node_is_launched_in_vain() {
    let spread = spread_over("db", ZONE);
    let under = |version: &str| {
        let controller = json!({"containers": [{"image": format!("example.com/karpenter/controller:{version}@sha256:0")}]});
        let pinned = [
            large(with(spread.clone(), using("data"))),
            bound_claim("data", "pv"),
            volume("pv", ZONE, &[A]),
        ];
        with_pool(
            node_pool("p", json!({})),
            pinned.into_iter().chain([
                running("peer", "a"),
                workload(Kind::Deployment, "karpenter", controller),
            ]),
        )
    };
    let old = under("1.8.1");
    assert!(old.pools[0].may_launch);
    assert_cause(&old, "but the scheduler counts domains otherwise");
    assert!(old.advice.iter().all(|line| !line.starts_with("wait")));
    let new = under("1.9.0");
    assert_eq!(reasons(&new), [PoolRule::Spread]);
    assert!(not_judged(&new).iter().all(|gap| !gap.contains("assumed")));
}

#[test]
fn a_daemon_sets_pod_and_one_that_names_a_host_are_ignored() {
    for pod in [
        owned(large(json!({})), Kind::DaemonSet, "agent"),
        large(json!({"nodeSelector": {HOSTNAME: "a"}})),
    ] {
        assert_eq!(
            reasons(&with_pool(node_pool("p", json!({})), [pod]))[0],
            PoolRule::Ignored
        );
    }
}

#[test]
fn auto_mode_has_its_own_labels_and_unknown_subnets_are_said_to_be() {
    let pool = node_pool(
        "p",
        json!({"nodeClassRef": {"kind": "NodeClass", "name": "default"}}),
    );
    let verdict = explain([
        pool,
        large(json!({"nodeSelector": {COMPUTE_TYPE: "auto", "eks.amazonaws.com/instance-category": "c"}})),
    ]);
    assert_eq!(verdict.pools[0].zones, [A, B, C]);
    assert!(
        not_judged(&verdict)
            .iter()
            .any(|gap| gap.contains("the status of the NodeClass default was not read"))
    );
}

#[test]
fn a_pool_of_which_only_the_name_is_known_is_not_one_without_requirements() {
    let verdict = explain([object(Kind::NodePool, "p", json!({})), large(json!({}))]);
    assert!(verdict.pools.is_empty());
    assert!(
        not_judged(&verdict)
            .iter()
            .any(|gap| gap.contains("NodePools p were not read"))
    );
}

#[test]
fn a_pools_limit_holds_across_a_workloads_replicas() {
    let pool = with_spec(node_pool("p", json!({})), json!({"limits": {"cpu": 16}}));
    assert_advises(
        &with_pool(pool, [replicas(Kind::Deployment, 3, asking("8"))]),
        "(1 replica would still wait)",
    );
}

#[test]
fn a_node_claim_is_shown_until_its_node_is_ready() {
    let with_claim = |status| {
        let claim = labelled(
            object(Kind::NodeClaim, "p-x", status),
            json!({KARPENTER_POOL: "p"}),
        );
        with_pool(node_pool("p", json!({})), [claim, large(json!({}))])
    };
    let advice = |status| with_claim(status).notes.concat();
    assert_eq!(
        advice(condition("Launched", "True", "")),
        "the NodeClaim p-x (pool p) is on its way: its instance has launched, and has not joined yet"
    );
    assert_cause(
        &with_claim(condition("Launched", "Unknown", "no quota")),
        "the NodeClaim p-x failed to launch (Why: no quota)",
    );
    assert_eq!(advice(condition("Initialized", "True", "")), "");
}

#[test]
fn the_cluster_autoscalers_status_is_read_in_both_its_forms() {
    let notes = |status: &str| {
        let map = json!({"metadata": {"namespace": "kube-system"}, "data": {"status": status}});
        explain([
            object(Kind::ConfigMap, "cluster-autoscaler-status", map),
            large(json!({})),
        ])
        .notes
    };
    let yaml = "nodeGroups:
- {name: idle, health: {cloudProviderTarget: 1, maxSize: 3}}
- {name: full, health: {cloudProviderTarget: 3, maxSize: 3}}
- {name: spot, scaleUp: {status: Backoff, backoffInfo: {errorCode: OutOfResource, errorMessage: no capacity}}}";
    let full = "the Cluster Autoscaler's group full is at its maximum size of 3";
    assert_eq!(
        notes(yaml),
        [
            "the Cluster Autoscaler's group spot is in backoff (OutOfResource: no capacity)",
            full
        ]
    );
    let text = "Cluster-autoscaler status at 2024-01-01:
NodeGroups:
  Name:        full
  Health:      Healthy (ready=3 cloudProviderTarget=3 (minSize=1, maxSize=3))
  ScaleUp:     NoActivity (ready=3 cloudProviderTarget=3)";
    assert_eq!(notes(text), [full]);
    assert_eq!(
        notes("nodeGroups: 7"),
        ["the Cluster Autoscaler's status could not be read"]
    );
}

#[test]
fn an_outage_in_another_accounts_zone_of_the_same_name_stops_no_launch() {
    let stranger = unreachable(labelled(node("x", A), json!({ZONE_ID: "use1-az4"})));
    let waiting = pod("it", with(asking("2"), json!({"nodeSelector": {ZONE_ID: id(A)}})));
    let verdict = explain([
        stranger,
        hog("hog", "a", "4"),
        waiting,
        node_pool("p", json!({})),
        node_class(&[A, B, C]),
    ]);
    assert!(verdict.pools[0].may_launch, "{:?}", verdict.pools[0]);
}
