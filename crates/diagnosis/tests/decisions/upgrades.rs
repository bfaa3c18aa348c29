//! Nodes that are replaced.

use serde_json::{Value, json};
use zonewise_builders::*;
use zonewise_diagnosis::what_if::{Forecast, Scenario, Severity};
use zonewise_model::Kind;
use zonewise_model::annotation::DO_NOT_DISRUPT;
use zonewise_model::keys::{HOSTNAME, KARPENTER_POOL, NODE_GROUP};

use crate::what_if::*;

/// All three nodes have the label `key`, and are replaced.
fn replace(key: &str, objects: impl IntoIterator<Item = Value>, at_once: usize) -> Forecast {
    let nodes =
        [("a", A), ("b", B), ("c", C)].map(|(name, zone)| labelled(node(name, zone), json!({key: "p"})));
    let scenario = Scenario {
        replace: Some(key.parse().unwrap()),
        max_unavailable: at_once.try_into().ok(),
        ..Scenario::default()
    };
    play(nodes.into_iter().chain(objects), &[], scenario)
}

fn blockers(outcome: &Forecast) -> Vec<(&str, &str, bool)> {
    outcome
        .blocked_by
        .iter()
        .map(|blocked| (blocked.workload.as_str(), blocked.rule, blocked.for_good))
        .collect()
}

#[test]
fn full_nodes_are_replaced_within_a_budget_and_keep_their_daemons() {
    for key in [KARPENTER_POOL, NODE_GROUP, "pool"] {
        let daemons = ["a", "b", "c"].map(|node| owned(hog(node, node, "1"), Kind::DaemonSet, "agent"));
        let objects = running_workload(Kind::Deployment, 3, asking("3"))
            .into_iter()
            .chain(daemons);
        let outcome = replace(
            key,
            objects.chain([db_budget("b", json!({"maxUnavailable": 1}))]),
            3,
        );
        assert!(outcome.is_fine() && outcome.drained == Some(true), "{key}");
        assert_eq!(
            (
                it(&outcome).lowest,
                Vec::from_iter(outcome.workloads.iter().map(|one| one.after))
            ),
            (2, vec![3, 3])
        );
    }
}

#[test]
fn too_many_nodes_at_once_interrupt_a_workload_with_no_budget() {
    let severities = [1, 3].map(|at_once| {
        it(&replace(
            NODE_GROUP,
            running_workload(Kind::Deployment, 3, json!({})),
            at_once,
        ))
        .severity
    });
    assert_eq!(severities, [Severity::Fine, Severity::Interrupted]);
}

#[test]
fn every_blocker_is_listed_with_a_proven_cure() {
    let job = annotated(
        owned(hog("etl", "c", "1"), Kind::Job, "etl"),
        DO_NOT_DISRUPT,
        "true",
    );
    let objects = running_workload(Kind::Deployment, 2, json!({}))
        .into_iter()
        .chain([job, db_budget("b", json!({"maxUnavailable": 0}))]);
    let outcome = replace(KARPENTER_POOL, objects, 0);
    assert_eq!(
        blockers(&outcome),
        [
            ("Deployment/default/it", "disruption-budget", true),
            ("Job/default/etl", "do-not-disrupt", false)
        ]
    );
    assert_eq!(outcome.blocked_by[0].nodes, ["a", "b"]);
    assert!(
        outcome
            .workloads
            .iter()
            .all(|workload| workload.cures[0].is_proven)
    );
}

#[test]
fn a_grace_period_counts_only_where_the_node_claim_has_it() {
    let pod = annotated(
        owned(running("it", "a"), Kind::Deployment, "it"),
        DO_NOT_DISRUPT,
        "true",
    );
    let pool = node_pool("p", json!({"terminationGracePeriod": "1h"}));
    let drained = [json!({}), json!({"terminationGracePeriod": "1h"})].map(|spec| {
        let status = json!({"nodeName": "a", "conditions": [{"type": "Initialized", "status": "True"}]});
        replace(
            KARPENTER_POOL,
            [
                pod.clone(),
                pool.clone(),
                with_status(manifest("NodeClaim", "p-1", spec), status),
            ],
            0,
        )
        .drained
    });
    assert_eq!(drained, [Some(false), Some(true)]);
}

#[test]
fn a_pool_holds_its_own_drift_back() {
    for (spec, rule) in [
        (
            json!({"disruption": {"budgets": [{"nodes": "0"}]}}),
            "pool-budget",
        ),
        (json!({"limits": {"cpu": "12"}}), "pool-limit"),
    ] {
        let full = running_workload(Kind::Deployment, 3, asking("3")).into_iter();
        let outcome = replace(
            KARPENTER_POOL,
            full.chain([with_spec(node_pool("p", json!({})), spec)]),
            0,
        );
        assert_eq!(
            (blockers(&outcome), outcome.is_fine()),
            (vec![("NodePool/p", rule, true)], false)
        );
    }
}

#[test]
fn a_pool_at_its_limit_drifts_once_a_node_can_go_with_no_new_one() {
    let pool = with_spec(node_pool("p", json!({})), json!({"limits": {"cpu": "12"}}));
    let objects = running_workload(Kind::Deployment, 3, asking("1"))
        .into_iter()
        .chain([pool]);
    assert_eq!(replace(KARPENTER_POOL, objects, 0).drained, Some(true));
}

#[test]
fn each_hold_of_a_pool_is_listed_with_a_cure_that_names_what_it_sets_off() {
    let budgets = json!([{"nodes": "0", "reasons": ["Underutilized"]}, {"nodes": "0"}]);
    let pool = with_spec(
        node_pool("p", json!({})),
        json!({"disruption": {"budgets": budgets}, "limits": {"cpu": "16"}}),
    );
    let protected = annotated(
        labelled(node("d", A), json!({KARPENTER_POOL: "p"})),
        DO_NOT_DISRUPT,
        "true",
    );
    let full = ["a", "b", "c", "d"].map(|node| owned(hog(node, node, "3"), Kind::Deployment, "it"));
    let outcome = replace(KARPENTER_POOL, full.into_iter().chain([pool, protected]), 0);
    let cures = Vec::from_iter(outcome.blocked_by.iter().map(|blocked| &blocked.cures[0]));
    assert!(cures.iter().all(|cure| cure.is_proven && cure.warning.is_some()));
    assert_eq!(
        Vec::from_iter(cures.iter().map(|cure| cure.command.as_deref().unwrap())),
        [
            "kubectl annotate node/d karpenter.sh/do-not-disrupt-",
            r#"kubectl patch nodepool p --type json -p '[{"op":"add","path":"/spec/disruption/budgets/1/nodes","value":"1"}]'"#,
            r#"kubectl patch nodepool p --type json -p '[{"op":"replace","path":"/spec/limits/cpu","value":"32"}]'"#,
        ]
    );
}

#[test]
fn a_pod_that_selects_its_node_by_name_is_cured_by_dropping_that() {
    let pinned = running_workload(Kind::Deployment, 1, json!({"nodeSelector": {HOSTNAME: "a"}}));
    let outcome = replace(KARPENTER_POOL, pinned, 0);
    assert_eq!(
        blockers(&outcome),
        [("Deployment/default/it", "tied-to-node", true)]
    );
    let cure = &outcome.blocked_by[0].cures[0];
    assert!(cure.is_proven && cure.message.contains(HOSTNAME), "{cure}");
}

#[test]
fn an_upgrade_says_where_the_like_nodes_are_not_enough() {
    let waiting = pod("waiting", asking("3"));
    let needs_nodes = [None, Some(waiting)].map(|waiting| {
        let objects = running_workload(Kind::Deployment, 3, asking("3"))
            .into_iter()
            .chain(waiting);
        let outcome = replace(
            KARPENTER_POOL,
            objects.chain([node_pool("p", json!({})), node_class(&[A, B, C])]),
            0,
        );
        outcome
            .workloads
            .iter()
            .any(|workload| workload.severity == Severity::NeedsNodes)
    });
    assert_eq!(needs_nodes, [false, true]);
}

#[test]
fn a_pod_that_tolerates_every_taint_may_stop_a_node_group_but_not_karpenter() {
    let everywhere = || {
        running_workload(
            Kind::Deployment,
            3,
            json!({"tolerations": [{"operator": "Exists"}]}),
        )
    };
    assert_eq!(
        [NODE_GROUP, KARPENTER_POOL].map(|key| replace(key, everywhere(), 1).drained),
        [Some(false), Some(true)]
    );
}
