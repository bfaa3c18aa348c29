//! Why a pod is stuck, what is said to help, and what is left open.

use serde_json::{Value, json};
use zonewise_builders::*;
use zonewise_model::keys::{COMPUTE_TYPE, HOSTNAME, ZONE, ZONE_ID};
use zonewise_model::{Coverage, Kind};

use crate::explain::*;

fn pinned_to(zone: &str, spec: Value) -> [Value; 3] {
    [
        pod("it", with(using("data"), spec)),
        bound_claim("data", "pv"),
        volume("pv", ZONE, &[zone]),
    ]
}

#[test]
fn the_cause_is_the_fewest_constraints_that_leave_no_node() {
    let others = [hog("hog", "a", "3"), tainted(node("b", B), "dedicated")];
    let verdict = explain(pinned_to(A, asking("2")).into_iter().chain(others));
    assert_eq!(rules(&verdict), ["volume-affinity", "resources"]);
    assert_cause(
        &verdict,
        "That node has 1 CPU free, and the pod needs 2 (default/hog holds 3).",
    );
    assert_advises(&verdict, "move default/hog off a (there is room on c)");
}

#[test]
fn what_a_dump_lacks_is_left_open_and_what_a_cluster_lacks_is_a_cause() {
    let objects = [pod("it", using("data")), bound_claim("data", "pv")];
    let saved = explain(objects.clone());
    assert_eq!(rules(&saved), [""; 0]);
    assert_eq!(
        not_judged(&saved),
        ["the claim data: no persistentvolumes were read"]
    );
    assert_cause(&verdict(&live(objects)), "the volume pv, which does not exist");
    assert_eq!(
        not_judged(&explain([pod("it", asking("1"))])),
        ["how full the nodes are: the input has only the pods of the namespace default"]
    );
}

#[test]
fn a_volume_that_no_driver_can_make_stops_a_pod_that_the_scheduler_accepts() {
    let claim = unbound_claim("data", "fast");
    let objects = |driver| {
        [
            pod("it", using("data")),
            claim.clone(),
            class("WaitForFirstConsumer", &[A]),
            csi_node("a", driver, &[]),
        ]
    };
    let stuck = verdict(&live(objects("files.example.com")));
    assert_eq!((rules(&stuck), fits(&stuck)), (vec!["driver-missing"], vec!["a"]));
    assert_cause(&stuck, "nodes run files.example.com");
    assert_eq!(rules(&verdict(&live(objects("disk.example.com")))), [""; 0]);
}

#[test]
fn a_claim_that_is_tied_to_a_node_that_is_gone_can_be_untied() {
    let tied = json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "gone"}}, "spec": {"storageClassName": "fast"}});
    let verdict = explain([
        pod("it", using("data")),
        object(Kind::PersistentVolumeClaim, "data", tied),
        class("WaitForFirstConsumer", &[A]),
    ]);
    assert_eq!(rules(&verdict), ["claim-node"]);
    assert_advises(
        &verdict,
        "kubectl annotate pvc data -n default volume.kubernetes.io/selected-node-",
    );
}

#[test]
fn preemption_is_foreseen_only_for_a_pod_of_higher_priority() {
    let full = |priority: i64| {
        explain(
            pinned_to(A, with(asking("2"), json!({"priority": priority})))
                .into_iter()
                .chain([hog("hog", "a", "3")]),
        )
    };
    assert_cause(&full(100), "the scheduler may evict default/hog from a");
    assert!(!full(0).cause.unwrap().message().contains("Preemption can"));
}

#[test]
fn preemption_gives_up_a_node_whose_peers_all_have_a_lower_priority() {
    let term =
        json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "cache"}}});
    let affinity = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let spec = with(asking("2"), json!({"priority": 100, "affinity": affinity}));
    let peer = labelled(running("peer", "a"), json!({"app": "cache"}));
    assert_cause(
        &explain([pod("it", spec), peer, hog("hog", "a", "3")]),
        "Preemption cannot help",
    );
}

#[test]
fn a_pod_that_missed_fargate_is_not_told_to_tolerate_it() {
    let taint =
        json!({"spec": {"taints": [{"key": COMPUTE_TYPE, "value": "fargate", "effect": "NoSchedule"}]}});
    let verdict = verdict(&cluster([
        with(node("fargate-1", A), taint),
        pod("it", json!({})),
    ]));
    assert_cause(&verdict, "No Fargate profile selected this pod");
    assert!(verdict.advice.iter().all(|line| !line.contains("tolerate")));
}

#[test]
fn a_pod_affinity_names_where_the_peer_is() {
    let term = pod_term("hog", ZONE);
    let spec = pod_affinity(term);
    let verdict = explain(pinned_to(A, spec).into_iter().chain([hog("peer", "b", "1")]));
    assert_eq!(rules(&verdict), ["volume-affinity", "pod-affinity"]);
    assert_cause(&verdict, "default/peer, in us-east-1b");
}

#[test]
fn harmful_advice_is_never_given() {
    for (key, is_down) in [
        ("node.kubernetes.io/unreachable", true),
        ("node-role.kubernetes.io/control-plane", false),
    ] {
        let verdict = explain(
            pinned_to(A, json!({}))
                .into_iter()
                .chain([tainted(node("a", A), key)]),
        );
        assert!(
            verdict.advice.iter().all(|line| !line.contains("tolerate")),
            "{:?}",
            verdict.advice
        );
        let adds_a_node = verdict
            .advice
            .iter()
            .any(|line| line.contains("add a node in us-east-1a"));
        assert_eq!(adds_a_node, !is_down, "{key}");
    }
    let abroad = explain(pinned_to("eu-west-1a", json!({})));
    assert!(abroad.zones.is_empty() && abroad.advice.iter().all(|line| !line.contains("add a node")));

    let by_driver = [
        pod("it", using("data")),
        bound_claim("data", "pv"),
        volume("pv", "topology.disk.example.com/zone", &[A]),
    ];
    assert!(
        explain(by_driver)
            .advice
            .iter()
            .all(|line| !line.contains("did you mean"))
    );
}

#[test]
fn a_sibling_value_is_not_taken_for_a_misspelling() {
    const TYPE: &str = "node.kubernetes.io/instance-type";
    let verdict = explain([
        labelled(node("a", A), json!({TYPE: "m5.large"})),
        pod("it", json!({"nodeSelector": {TYPE: "m5.xlarge"}})),
    ]);
    assert_eq!(
        verdict.advice[0].split(" with ").nth(1),
        Some("node.kubernetes.io/instance-type=m5.xlarge and room for one pod")
    );
}

#[test]
fn a_missing_zone_label_is_cured_by_the_controller() {
    let unlabelled = labelled(node("a", A), json!({ZONE_ID: null}));
    let verdict = explain([unlabelled, pod("it", json!({"nodeSelector": {ZONE_ID: id(A)}}))]);
    assert_eq!(verdict.cures[0].command.as_deref(), Some("zonewise run --once"));
}

#[test]
fn a_local_volume_whose_node_is_gone_comes_with_a_warning() {
    let claim = in_class(bound_claim("data", "pv"), "fast");
    let verdict = explain([
        pod("it", using("data")),
        claim,
        volume("pv", HOSTNAME, &["gone"]),
        class("WaitForFirstConsumer", &[A]),
    ]);
    assert!(
        verdict.cures[0]
            .warning
            .as_ref()
            .unwrap()
            .contains("loses the data")
    );
}

#[test]
fn a_gap_has_a_code_and_withholds_where_its_kind_was_refused() {
    let gaps = |coverage: Option<Coverage>| {
        let mut cluster = dump([pod("it", using("data")), bound_claim("data", "pv")]);
        cluster
            .coverage
            .extend(coverage.map(|coverage| (Kind::PersistentVolume, coverage)));
        json!(verdict(&cluster))
    };
    let message = "the claim data: no persistentvolumes were read";
    for (coverage, withholds) in [(None, false), (Some(Coverage::Refused), true)] {
        let report = gaps(coverage);
        assert_eq!(
            report["gaps"],
            json!([{"code": "not-read", "message": message, "withholds": withholds}])
        );
        assert_eq!(report["notJudged"], json!([message]));
    }
}
