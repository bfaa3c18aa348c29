use serde_json::{Value, json};
use zonewise_builders::*;
use zonewise_model::Kind;
use zonewise_model::keys::{HOSTNAME, ZONE};

use crate::explain::*;

fn spread_with_volume_in(zones: &[&str]) -> Vec<Value> {
    vec![
        running("peer", "a"),
        pod("it", with(spread_over("db", ZONE), using("data"))),
        bound_claim("data", "pv"),
        volume("pv", ZONE, zones),
    ]
}

/// kubernetes-sigs/karpenter#1239
#[test]
fn a_zonal_volume_narrows_the_nodes_but_never_the_domains_that_spread_counts() {
    let stuck = explain(spread_with_volume_in(&[A]));
    assert!(stuck.fits.is_empty() && stuck.zones.is_empty());
    assert_advises(&stuck, "set maxSkew: 2");
    assert_eq!(fits(&explain(spread_with_volume_in(&[A, C]))), ["c"]);
    assert_eq!(fits(&explain(spread_with_volume_in(&[A, B, C]))), ["b", "c"]);
}

fn with_ephemeral_volume(spec: Value, mode: &str) -> Vec<Value> {
    vec![
        pod("it", with(ephemeral(), spec)),
        bound_claim("it-scratch", "pv"),
        volume("pv", ZONE, &[A]),
        class(mode, &[A, B]),
    ]
}

/// kubernetes-sigs/karpenter#2803
#[test]
fn an_ephemeral_volume_pins_a_pending_pod_but_not_a_bound_pods_replacement() {
    assert_eq!(
        fits(&explain(with_ephemeral_volume(json!({}), "WaitForFirstConsumer"))),
        ["a"]
    );
    assert_eq!(
        fits(&explain(with_ephemeral_volume(
            json!({"nodeName": "a"}),
            "WaitForFirstConsumer"
        ))),
        ["a", "b"]
    );
    assert_advises(
        &explain(with_ephemeral_volume(json!({"nodeName": "a"}), "Immediate")),
        "the provisioner picks the zone",
    );
    let ordinary = [
        bound_pod("it", "a", using("data")),
        bound_claim("data", "pv"),
        volume("pv", ZONE, &[A]),
    ];
    assert_eq!(fits(&explain(ordinary)), ["a"]);
}

#[test]
fn a_bound_pod_does_not_count_against_its_replacement() {
    let greedy = json!({"nodeName": "a", "containers": [{"ports": [{"hostPort": 80}], "resources": {"requests": {"cpu": "4"}}}]});
    assert_eq!(
        fits(&explain([pod("it", with(spread_over("db", ZONE), greedy))])),
        ["a", "b", "c"]
    );
}

/// hashicorp/nomad#22432
#[test]
fn like_nodes_share_an_evaluation_and_each_keeps_every_concrete_reason() {
    let twins = (0..60).map(|n| labelled(node(&format!("twin-{n:02}"), B), json!({"rack": format!("r{n}")})));
    let it = pod(
        "it",
        with(using("data"), json!({"nodeSelector": {"rack": "gold"}})),
    );
    let verdict = explain(twins.chain([it, bound_claim("data", "pv"), volume("pv", ZONE, &[A])]));
    let against: Vec<_> = verdict
        .rejected
        .iter()
        .filter(|rejection| rejection.nodes.iter().any(|name| name == "twin-42"))
        .collect();
    assert_eq!(against.len(), 2);
    let position = against[1]
        .nodes
        .iter()
        .position(|name| name == "twin-42")
        .unwrap();
    assert!(against[1].message.starts_with("nodeSelector needs rack=gold"));
    assert_eq!(against[1].found[position], "r42");
    assert_eq!(
        against[0].message,
        format!("volume pv needs {ZONE}={A}; these nodes have {B}")
    );
}

#[test]
fn zones_are_where_a_new_node_would_help_even_with_no_node_today() {
    let elsewhere = explain([
        pod("it", using("data")),
        bound_claim("data", "pv"),
        volume("pv", ZONE, &["us-east-1f"]),
    ]);
    assert_eq!(elsewhere.zones, ["us-east-1f"]);
    let too_big = explain([
        pod(
            "it",
            with(
                spread_over("db", ZONE),
                json!({"containers": [{"resources": {"limits": {"cpu": 64}}}]}),
            ),
        ),
        running("peer", "a"),
    ]);
    assert_eq!(too_big.zones, [B, C]);
    assert_advises(
        &too_big,
        "add a node in us-east-1b (use1-az1) or us-east-1c (use1-az2)",
    );
    assert!(
        explain([
            pod("it", using("data")),
            bound_claim("data", "pv"),
            volume("pv", HOSTNAME, &["gone"])
        ])
        .zones
        .is_empty()
    );
}

#[test]
fn advice_names_the_slip() {
    let selecting = |selector| explain([pod("it", json!({"nodeSelector": selector}))]);
    assert_advises(
        &selecting(json!({ZONE: id(A)})),
        "nodes carry zone names under topology.kubernetes.io/zone: that zone is us-east-1a",
    );
    assert_advises(
        &selecting(json!({"topology.kubernetes.io/zoen": A})),
        "did you mean topology.kubernetes.io/zone?",
    );
    let on_csi = with_spec(volume("pv", ZONE, &[B]), json!({"csi": {"driver": "disk"}}));
    assert_advises(
        &explain([
            pod("it", using("data")),
            bound_claim("data", "pv"),
            on_csi,
            csi_node("a", "disk", &[]),
        ]),
        "not registered on b",
    );
}

#[test]
fn anti_affinity_that_alone_keeps_a_pod_out_is_named_in_the_advice() {
    let term = pod_term("db", ZONE);
    let it = pod("it", pod_anti_affinity(term));
    assert_advises(
        &explain([it, running("1", "a"), running("2", "b"), running("3", "c")]),
        "preferred, not required",
    );
}

#[test]
fn a_template_gets_what_its_controller_would_add() {
    let cordoned = with_spec(node("a", A), json!({"unschedulable": true}));
    let port = json!({"hostNetwork": true, "containers": [{"ports": [{"containerPort": 80}]}]});
    let own = owned(bound_pod("it-1", "b", port.clone()), Kind::DaemonSet, "it");
    assert_eq!(
        fits(&explain([
            cordoned.clone(),
            own.clone(),
            workload(Kind::DaemonSet, "it", port.clone())
        ])),
        ["a", "b", "c"]
    );
    assert_eq!(
        fits(&explain([cordoned, own, workload(Kind::Deployment, "it", port)])),
        ["c"]
    );

    let claims = json!({"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {"storageClassName": "fast"}}]}});
    let set = [
        with(workload(Kind::StatefulSet, "it", json!({})), claims),
        class("WaitForFirstConsumer", &[B, C]),
    ];
    assert_eq!(fits(&explain(set.clone())), ["b", "c"]);
    assert_eq!(
        fits(&explain(
            set.into_iter()
                .chain([bound_claim("data-it-0", "pv"), volume("pv", ZONE, &[A])])
        )),
        ["a"]
    );
}

#[test]
fn what_is_not_modelled_is_listed() {
    let verdict = explain([pod(
        "it",
        json!({"schedulerName": "volcano", "resourceClaims": [{"name": "gpu"}]}),
    )]);
    assert_eq!(verdict.gaps.len(), 2, "{:?}", verdict.gaps);
    assert!(explain([pod("it", json!({}))]).gaps.is_empty());
}

#[test]
fn a_pod_being_resized_counts_at_its_larger_size() {
    let asking =
        |cpu: &str| json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]});
    let status =
        json!({"status": {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "3"}}}]}});
    let shrinking = with(bound_pod("peer", "a", asking("1")), status);
    assert_eq!(fits(&explain([shrinking, pod("it", asking("2"))])), ["b", "c"]);
}
