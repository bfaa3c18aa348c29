//! What controllers, budgets, operators and autoscalers do in a scenario.

use serde_json::{Value, json};
use zonewise_builders::*;
use zonewise_diagnosis::Answer;
use zonewise_diagnosis::what_if::{Forecast, Scenario, Severity};
use zonewise_model::Kind;
use zonewise_model::keys::{KARPENTER_POOL, NODE_GROUP, ZONE};

use crate::what_if::*;

fn job(spec: Value) -> Vec<Value> {
    let mut objects = running_workload(Kind::Job, 2, json!({}));
    objects[2]["spec"] = with(
        objects[2]["spec"].take(),
        with(spec, json!({"replicas": null, "parallelism": 2})),
    );
    objects
}

/// A Deployment with one pod.
pub fn add_on(name: &str, node: &str) -> [Value; 2] {
    let labels = json!({"app": name});
    let deployment = with_spec(
        workload(Kind::Deployment, name, json!({})),
        json!({"template": {"metadata": {"labels": labels}}}),
    );
    [
        labelled(
            owned(running(&format!("{name}-0"), node), Kind::Deployment, name),
            labels,
        ),
        deployment,
    ]
}

/// The same, which no node but `a` takes.
fn add_on_tied_to_a(name: &str) -> [Value; 2] {
    let [pod, deployment] = add_on(name, "a");
    [with_spec(pod, json!({"nodeSelector": {ZONE: A}})), deployment]
}

fn operated_by(pod: Value, api_version: &str, kind: &str) -> Value {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": "it", "controller": true});
    with(pod, json!({"metadata": {"ownerReferences": [owner]}}))
}

fn message(outcome: &Forecast) -> String {
    it(outcome).cause.as_ref().unwrap().message()
}

#[test]
fn a_job_fails_past_its_limit_unless_it_ignores_disruptions() {
    let failed = play(job(json!({"backoffLimit": 0})), &[], a_is_drained());
    assert_eq!(
        (it(&failed).after, it(&failed).severity, rules(&failed)),
        (0, Severity::Down, vec!["job"])
    );
    assert!(it(&failed).advice[0].starts_with("set backoffLimit: 6"));

    let rule = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]});
    let ignoring = job(json!({"backoffLimit": 0, "podFailurePolicy": {"rules": [rule]}}));
    assert!(play(ignoring.clone(), &[], a_is_drained()).is_fine());
    // Such a policy also makes it wait for a pod on a dead node.
    assert_eq!(it(&play(ignoring, &[], a_fails())).after, 1);
}

#[test]
fn a_budget_that_cannot_count_allows_nothing() {
    let deployment = || running_workload(Kind::Deployment, 3, json!({}));
    let held = with_status(
        db_budget("b", json!({"minAvailable": 1})),
        json!({"disruptionsAllowed": 0, "currentHealthy": 3, "desiredHealthy": 1}),
    );
    for (objects, budget, words) in [
        (deployment(), db_budget("b", json!({})), "neither"),
        (
            job(json!({})),
            db_budget("b", json!({"maxUnavailable": 1})),
            "count of replicas",
        ),
        (deployment(), held, "its status"),
    ] {
        let outcome = play(objects.into_iter().chain([budget]), &[], a_is_drained());
        assert!(outcome.blockers[0].contains(words), "{:?}", outcome.blockers);
        assert!(it(&outcome).cures.iter().any(|cure| cure.is_proven), "{words}");
    }
}

#[test]
fn each_blocker_has_its_cure() {
    let mut crashing = running_workload(Kind::Deployment, 2, json!({}));
    crashing[..2]
        .iter_mut()
        .for_each(|pod| *pod = unready(pod.take()));
    let budget = || db_budget("b", json!({"minAvailable": 1}));
    let everywhere = json!({"tolerations": [{"operator": "Exists"}]});
    for (objects, more, rule, advice) in [
        (
            crashing,
            vec![budget()],
            "disruption-budget",
            "set unhealthyPodEvictionPolicy: AlwaysAllow",
        ),
        (
            running_workload(Kind::Deployment, 1, json!({})),
            vec![budget()],
            "disruption-budget",
            "run 2 replicas",
        ),
        (
            running_workload(Kind::Deployment, 3, everywhere),
            vec![],
            "tolerates-cordon",
            "remove the toleration",
        ),
    ] {
        let outcome = play(objects.into_iter().chain(more), &[], a_is_drained());
        let blocked = &outcome.blocked_by[0];
        assert_eq!(
            (outcome.drained, blocked.rule, blocked.node.as_str()),
            (Some(false), rule, "a")
        );
        assert!(
            it(&outcome).advice[0].starts_with(advice),
            "{:?}",
            it(&outcome).advice
        );
    }
}

#[test]
fn a_drain_names_the_pods_that_lose_an_empty_dir() {
    let scratch = json!({"volumes": [{"name": "scratch", "emptyDir": {}}]});
    let outcome = play(
        running_workload(Kind::Deployment, 3, scratch),
        &[],
        a_is_drained(),
    );
    assert_eq!(outcome.loses_empty_dir, ["default/it-0"]);
}

#[test]
fn with_every_node_down_nothing_is_evicted() {
    let objects = running_workload(Kind::Deployment, 2, json!({}))
        .into_iter()
        .chain([node("b", A), node("c", A)]);
    assert_eq!(rules(&play(objects, &[], a_fails()))[0], "all-nodes-down");
}

#[test]
fn a_webhook_that_matches_its_own_pods_never_returns() {
    let after = |selector: Value| {
        let mut hook = webhook("default", "gate");
        hook["webhooks"][0]["objectSelector"] = selector;
        let service = manifest(Kind::Service, "gate", json!({"selector": {"app": "gate"}}));
        let objects = running_workload(Kind::Deployment, 3, json!({}))
            .into_iter()
            .chain(add_on("gate", "a"));
        play(objects.chain([hook, service]), &[], a_is_drained())
    };
    let deadlock = after(json!({}));
    assert_eq!((it(&deadlock).after, rules(&deadlock)), (2, vec!["webhook"]));
    assert!(it(&deadlock).advice[0].starts_with("exempt the namespace"));
    assert!(after(selector("db")).is_fine());
}

#[test]
fn an_operators_pod_returns_only_with_its_operator() {
    let broker = || operated_by(running("it-0", "a"), "core.strimzi.io/v1", "StrimziPodSet");
    let unseen = play([broker()], &[], a_is_drained());
    assert_eq!(
        (unseen.verdict, unseen.gaps[0].code),
        (Answer::Pass, "operator-not-seen")
    );
    let down = play(
        add_on_tied_to_a("strimzi-cluster-operator")
            .into_iter()
            .chain([broker()]),
        &[],
        Scenario {
            nodes_deleted: true,
            ..a_fails()
        },
    );
    assert_eq!(rules(&down), ["operator-down"]);
    let unknown = play([operated(running("it-0", "a"))], &[], a_is_drained());
    assert_eq!(
        (unknown.verdict, unknown.gaps[0].code),
        (Answer::Unknown, "unknown-controller")
    );
}

#[test]
fn a_primary_is_drained_only_by_a_switchover() {
    let instance = |name, node, role| {
        labelled(
            operated_by(running(name, node), "postgresql.cnpg.io/v1", "Cluster"),
            json!({"cnpg.io/instanceRole": role}),
        )
    };
    let budget = budget(
        "it-primary",
        json!({"minAvailable": 1, "selector": {"matchLabels": {"cnpg.io/instanceRole": "primary"}}}),
    );
    let objects = [
        budget,
        instance("it-1", "a", "primary"),
        instance("it-2", "b", "replica"),
    ];
    assert_eq!(
        [2, 3].map(|count| play(objects[..count].to_vec(), &[], a_is_drained()).drained),
        [Some(false), Some(true)]
    );
}

#[test]
fn a_volume_waits_for_the_controller_of_its_driver() {
    let storage = [
        bound_claim("data", "pv"),
        csi_volume("pv", EBS, "1Gi"),
        csi_node("b", EBS, &[ZONE]),
    ];
    let objects = running_workload(Kind::Deployment, 1, using("data"))
        .into_iter()
        .chain(storage);
    assert_eq!(
        rules(&play(
            objects.chain(add_on_tied_to_a("ebs-csi-controller")),
            &[],
            a_is_drained()
        )),
        ["driver-down"]
    );
}

#[test]
fn karpenter_launches_nodes_like_its_own_within_limits_and_only_while_it_runs() {
    let outcome = |limit: &str, more: &[Value]| {
        let nodes = [("a", A), ("b", B), ("c", C)]
            .map(|(name, zone)| labelled(node(name, zone), json!({KARPENTER_POOL: "p"})));
        let pool = [
            with_spec(node_pool("p", json!({})), json!({"limits": {"cpu": limit}})),
            node_class(&[A, B, C]),
        ];
        play(
            running_workload(Kind::Deployment, 3, asking("3"))
                .into_iter()
                .chain(nodes)
                .chain(pool)
                .chain(more.to_vec()),
            &[],
            a_fails(),
        )
    };
    assert_eq!(it(&outcome("16", &[])).severity, Severity::NeedsNodes);
    let full = outcome("15", &[]);
    assert!(
        message(&full).contains("Dead nodes still count")
            && it(&full)
                .advice
                .iter()
                .any(|cure| cure.starts_with("raise the limits"))
    );
    assert!(
        message(&outcome(
            "16",
            &add_on_tied_to_a("karpenter").map(|one| with_spec(
                one,
                json!({"template": {"metadata": {"labels": {"app.kubernetes.io/name": "karpenter"}}}})
            ))
        ))
        .contains("not running")
    );
}

#[test]
fn the_cluster_autoscaler_grows_a_group_to_its_maximum_and_halts_when_half_is_down() {
    let outcome = |most: usize, more_in_a: usize| {
        let more = (0..more_in_a).map(|number| tainted(node(&format!("a{number}"), A), "other"));
        let nodes = [node("a", A), node("b", B), node("c", C)]
            .map(|node| labelled(node, json!({NODE_GROUP: "main"})));
        let group = json!({"name": "eks-main-00000000-0000-0000-0000-000000000000", "health": {"maxSize": most, "cloudProviderTarget": 3}});
        let status = config_map(
            "kube-system/cluster-autoscaler-status",
            json!({"status": json!({"nodeGroups": [group]}).to_string()}),
        );
        play(
            running_workload(Kind::Deployment, 3, asking("3"))
                .into_iter()
                .chain(nodes)
                .chain(more)
                .chain([status]),
            &[],
            a_fails(),
        )
    };
    assert_eq!(it(&outcome(9, 0)).severity, Severity::NeedsNodes);
    assert!(message(&outcome(3, 0)).contains("maximum size of 3"));
    assert!(message(&outcome(9, 3)).contains("halts"));
}

#[test]
fn a_kafka_budget_of_none_stops_a_drain_unless_the_drain_cleaner_runs() {
    let drained = [0, 1].map(|cleaners| {
        let brokers = ["a", "b", "c"].map(|node| {
            operated_by(
                running(&format!("it-{node}"), node),
                "core.strimzi.io/v1",
                "StrimziPodSet",
            )
        });
        let cleaner = scaled(
            workload(Kind::Deployment, "strimzi-drain-cleaner", json!({})),
            cleaners,
        );
        play(
            brokers
                .into_iter()
                .chain([cleaner, db_budget("b", json!({"minAvailable": 3}))]),
            &[],
            a_is_drained(),
        )
        .drained
    });
    assert_eq!(drained, [Some(false), Some(true)]);
}

#[test]
fn kruise_replaces_a_stranded_pod_of_a_clone_set_but_not_of_a_stateful_set() {
    let after = ["CloneSet", "StatefulSet"].map(|kind| {
        let outcome = play(
            [operated_by(running("it-0", "a"), "apps.kruise.io/v1alpha1", kind)],
            &[],
            a_fails(),
        );
        assert!(outcome.gaps.iter().all(|gap| gap.code != "unknown-controller"));
        it(&outcome).after
    });
    assert_eq!(after, [1, 0]);
}
