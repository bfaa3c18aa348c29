//! What a switch breaks although no pod template selects nodes by zone.

use serde_json::{Value, json};
use zonewise_builders::*;
use zonewise_model::Style::Id;
use zonewise_model::keys::{BETA, ZONE, ZONE_ID};
use zonewise_model::{Cluster, Kind, Snapshot};
use zonewise_topology::labelling::Survey;
use zonewise_topology::switch::{self, Request, Verdict};

use crate::build::*;
use crate::switch::{found, in_a, plan};

fn custom(spec: Value) -> Value {
    manifest("ScaledJob", "shop/it", spec)
}

fn selecting_namespace(selector: &str) -> Value {
    let key = "scheduler.alpha.kubernetes.io/node-selector";
    annotated(namespace("it"), key, selector)
}

fn peers(list: &str, term: Value) -> Value {
    workload(
        Kind::Deployment,
        "it",
        json!({"affinity": {"podAntiAffinity": {list: [term]}}}),
    )
}

#[test]
fn each_blocks_the_plan_its_snapshot_and_the_guard() {
    let on_pods = json!({"matchLabels": {ZONE: A}});
    let spec = |kind, spec| object(kind, "it", json!({"spec": spec}));
    let cases = [
        (
            object(Kind::RuntimeClass, "it", json!({"scheduling": in_a()})),
            "node-selector RuntimeClass/it",
        ),
        (
            selecting_namespace(&format!("pool=x, {ZONE} = {A}")),
            "node-selector Namespace/it",
        ),
        (
            workload(Kind::ReplicationController, "it", in_a()),
            "node-selector ReplicationController/default/it",
        ),
        (
            spec(Kind::Service, json!({"selector": {ZONE: A}})),
            "pod-selector Service/default/it",
        ),
        (
            spec(Kind::StatefulSet, json!({"selector": on_pods})),
            "pod-selector StatefulSet/default/it",
        ),
        (
            spec(Kind::PodDisruptionBudget, json!({"selector": on_pods})),
            "pod-selector PodDisruptionBudget/default/it",
        ),
        (
            spec(
                Kind::NetworkPolicy,
                json!({"egress": [{"to": [{}, {"podSelector": term(ZONE, "NotIn", &[A])}]}]}),
            ),
            "pod-selector NetworkPolicy/default/it",
        ),
        (
            peers(
                "requiredDuringSchedulingIgnoredDuringExecution",
                json!({"topologyKey": "rack", "labelSelector": on_pods}),
            ),
            "pod-selector Deployment/default/it",
        ),
        (
            custom(json!({"a": [{"b": in_a()}]})),
            "custom-resource ScaledJob/shop/it",
        ),
    ];
    for (object, expected) in cases {
        let objects = [node("a", A), object];
        let snapshot = serde_json::to_string(&Snapshot(&cluster(objects.clone()))).unwrap();
        let read_back: Cluster = serde_json::from_str(&snapshot).unwrap();
        for cluster in [
            cluster(objects.clone()),
            read_back,
            sifted(&Request::to(Id), objects),
        ] {
            let plan = switch::plan(&cluster, &Survey::new(&cluster.nodes, &known()), &Request::to(Id));
            assert_eq!(
                (plan.verdict, found(&plan)),
                (Verdict::Blocked, vec![format!("{expected} reschedule")])
            );
        }
    }
}

#[test]
fn a_preference_about_pods_in_a_zone_only_warns() {
    let term =
        json!({"podAffinityTerm": {"topologyKey": "rack", "labelSelector": {"matchLabels": {ZONE: A}}}});
    let plan = plan([peers("preferredDuringSchedulingIgnoredDuringExecution", term)]);
    assert_eq!(
        found(&plan),
        ["preferred-affinity Deployment/default/it reschedule"]
    );
}

#[test]
fn a_map_is_moved_to_the_id_key_only_where_that_keeps_its_nodes() {
    let command = |node: Value| {
        plan([node, selecting_namespace(&format!("{ZONE}={A},pool=x"))]).findings[0]
            .command
            .clone()
    };
    let in_pool = labelled(node("a", A), json!({"pool": "x"}));
    assert!(
        command(in_pool.clone())
            .unwrap()
            .contains(r#""pool=x,topology.k8s.aws/zone-id=use1-az6""#)
    );
    assert_eq!(command(labelled(in_pool, json!({ZONE_ID: null}))), None);
}

#[test]
fn custom_resources_are_judged_by_what_their_selectors_match() {
    let with_beta = labelled(node("a", A), json!({BETA: A}));
    let verdict = |object: Value| plan([with_beta.clone(), object]).verdict;
    let in_pool = |zone: &str, pool: &str| {
        json!({"matchExpressions": [
            {"key": ZONE, "operator": "In", "values": [zone]}, {"key": "pool", "operator": "In", "values": [pool]},
        ]})
    };
    for blocking in [
        json!({"selector": {"matchLabels": {BETA: A}}}),
        json!({"requirements": [{"key": ZONE, "operator": "NotIn", "values": [A]}]}),
        json!({"allowedTopologies": [{"matchLabelExpressions": [{"key": ZONE, "values": [A]}]}]}),
        json!({"placement": {ZONE: [A, B]}}),
        json!({"labelSelector": format!("app=x,{ZONE} in ({A})")}),
        node_affinity(json!([in_pool(A, "x"), in_pool(id(A), "y")])),
    ] {
        assert_eq!(verdict(custom(blocking.clone())), Verdict::Blocked, "{blocking}");
    }
    for harmless in [
        node_affinity(json!([term(ZONE, "In", &[A, id(A)])])),
        node_affinity(json!([in_pool(A, "x"), in_pool(id(A), "x")])),
        json!({"selector": term(ZONE, "Exists", &[]), "topologyKey": ZONE, "nodeSelector": {ZONE_ID: id(A)}}),
        json!({"template": {"metadata": {"labels": {ZONE: A}}}, "description": format!("{ZONE}={A}")}),
    ] {
        assert_eq!(verdict(custom(harmless.clone())), Verdict::Safe, "{harmless}");
    }
    assert_eq!(verdict(with_status(custom(json!({})), in_a())), Verdict::Safe);
    assert_eq!(
        verdict(json!({"apiVersion": "v1", "kind": "Secret", "stringData": {ZONE: A}})),
        Verdict::Safe
    );
    assert_eq!(
        plan([custom(in_a()), custom(json!({}))]).verdict,
        Verdict::Safe,
        "the later copy counts"
    );
}

#[test]
fn custom_resources_are_found_in_typed_lists_and_with_their_kind_last() {
    let item = format!(r#"{{"metadata": {{"name": "it"}}, "spec": {}"#, in_a());
    let typed = r#""apiVersion": "keda.sh/v1alpha1", "kind": "ScaledJob"#;
    for text in [
        format!(r#"{item}, {typed}"}}"#),
        format!(r#"{{{typed}List", "items": [{item}}}]}}"#),
        format!(r#"{{"items": [{item}}}], {typed}List"}}"#),
    ] {
        let cluster: Cluster = serde_json::from_str(&text).unwrap();
        let paths: Vec<_> = cluster
            .custom
            .iter()
            .map(|object| object.selectors[0].path.as_str())
            .collect();
        assert_eq!(paths, ["spec.nodeSelector"], "{text}");
    }
}

#[test]
fn a_snapshot_keeps_nothing_of_a_custom_resource_but_its_selectors() {
    let spec = json!({"password": "hunter2", "config": {ZONE: A, "token": "hunter2"}, "selector": format!("{ZONE}={A},k=hunter2")});
    let object = with(custom(spec), json!({"metadata": {"labels": {"k": "hunter2"}}}));
    let snapshot = serde_json::to_string(&Snapshot(&cluster([object]))).unwrap();
    assert!(
        snapshot.contains("spec.config") && !snapshot.contains("hunter2"),
        "{snapshot}"
    );
}

#[test]
fn the_vpc_cnis_env_from_is_a_gap_unless_env_settles_it() {
    let verdict = |env: Value, source: Value| {
        let container = json!({"name": "aws-node", "env": env, "envFrom": [source]});
        let cni = workload(Kind::DaemonSet, "aws-node", json!({"containers": [container]}));
        plan([with(cni, json!({"metadata": {"namespace": "kube-system"}}))]).verdict
    };
    let source = json!({"configMapRef": {"name": "cni"}});
    let custom_network =
        |value: &str| json!([{"name": "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG", "value": value}]);
    assert_eq!(verdict(json!([]), source.clone()), Verdict::Incomplete);
    assert_eq!(
        verdict(custom_network("true"), source.clone()),
        Verdict::Incomplete
    );
    assert_eq!(verdict(custom_network("false"), source.clone()), Verdict::Safe);
    assert_eq!(
        verdict(json!([]), with(source, json!({"prefix": "PROXY_"}))),
        Verdict::Safe
    );
}

#[test]
fn what_a_format_1_snapshot_lacks_is_not_checked_even_once_it_is_saved_again() {
    let kinds = json!({"Service": "all", "Namespace": "all"});
    let old = cluster([
        json!({"apiVersion": "v1", "kind": "List", "items": [], "zonewise": {"version": 1, "kinds": kinds}}),
    ]);
    let again = cluster([json!(Snapshot(&old))]);
    for cluster in [old, again] {
        let lines = switch::plan(&cluster, &Survey::new(&[], &known()), &Request::to(Id)).not_checked;
        for start in [
            "RuntimeClass",
            "Service and workload selectors",
            "Namespace node",
            "custom resources",
            "the VPC CNI",
        ] {
            assert!(
                lines.iter().any(|line| line.starts_with(start)),
                "{start} is not in {lines:?}"
            );
        }
    }
}

#[test]
fn istios_localities_block_until_they_list_both_styles_and_strimzis_rack_warns() {
    let mesh = |zones: &[&str]| {
        let rules = zones.iter().map(
            |zone| json!({"from": format!("us-east-1/{zone}/*"), "to": {format!("us-east-1/{zone}/*"): 100}}),
        );
        plan([custom(
            json!({"localityLbSetting": {"distribute": Value::from_iter(rules)}}),
        )])
        .verdict
    };
    assert_eq!([mesh(&[A]), mesh(&[A, id(A)])], [Verdict::Blocked, Verdict::Safe]);
    let kafka = plan([custom(json!({"kafka": {"rack": {"topologyKey": ZONE}}}))]);
    assert_eq!(
        (kafka.verdict, kafka.findings[0].rule.as_str()),
        (Verdict::Safe, "mixed-spread")
    );
}
