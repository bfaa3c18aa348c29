use serde_json::{Value, json};
use zonewise_builders::*;
use zonewise_model::Style::{self, Id, Name};
use zonewise_model::keys::{BETA, BETA_REGION, EBS_ZONE, REGION, ZONE, ZONE_ID};
use zonewise_model::{Node, Zone};
use zonewise_topology::labelling::{
    Assessment, Census, Evidence, NodeState, Policy, Provider, Survey, assess, locate, region_of,
};

use crate::build::*;

fn bare(provider_id: &str, labels: Value) -> Node {
    serde_json::from_value(
        json!({"metadata": {"name": "n", "labels": labels}, "spec": {"providerID": provider_id}}),
    )
    .unwrap()
}

fn in_a(labels: Value) -> Node {
    bare("aws:///us-east-1a/i-0a", labels)
}

fn confirmed() -> Evidence {
    Evidence::Found(Zone::new(A, id(A)))
}

fn judge(node: &Node, evidence: &Evidence, policy: Policy) -> Assessment {
    assess(node, &locate(node, &table(), evidence), &table(), policy)
}

fn changes(node: &Node, evidence: &Evidence, policy: Policy) -> Value {
    Value::from_iter(
        judge(node, evidence, policy)
            .changes
            .into_iter()
            .map(|(key, value)| (key, value.to_string())),
    )
}

#[test]
fn every_shape_of_provider_id_is_read() {
    let instance = |zone| Provider::Instance { zone, id: "i-0abc" };
    for (provider_id, expected) in [
        ("aws:///us-east-1a/i-0abc", instance(Some(A))),
        ("aws://us-east-1a/i-0abc", instance(Some(A))),
        ("aws:////i-0abc", instance(None)),
        ("aws:///i-0abc", instance(None)),
        ("i-0abc", instance(None)),
        (
            "aws:///eu-west-1b/0123/fargate-ip-10-0-0-1",
            Provider::Zone("eu-west-1b"),
        ),
        (
            "aws:///usw1-az3/sagemaker/cluster/hyperpod-x-i-0abc",
            Provider::Zone("usw1-az3"),
        ),
        ("k3s://n", Provider::Silent),
        ("rke2://n", Provider::Silent),
        ("", Provider::Silent),
        ("eks-hybrid:///us-west-2/cluster/n", Provider::Foreign),
        ("aws", Provider::Foreign),
        ("aws:///", Provider::Foreign),
    ] {
        assert_eq!(Provider::parse(provider_id), expected, "{provider_id}");
    }
}

#[test]
fn zones_are_told_from_other_values_by_shape() {
    for name in [
        "us-east-1a",
        "ap-southeast-2c",
        "us-gov-west-1a",
        "eusc-de-east-1a",
        "us-east-1-wl1-bos-wlz-1",
    ] {
        assert_eq!(Style::by_shape(name), Some(Name), "{name}");
    }
    for id in ["use1-az6", "usw2-lax1-az1", "usgw1-az1", "euscdee1-az1"] {
        assert_eq!(Style::by_shape(id), Some(Id), "{id}");
    }
    for other in [
        "",
        "us-east-1",
        "us-central1-a",
        "dc-rack-1a",
        "dc1-az1",
        "east",
        "a-east",
        "use1",
        "use1-az6\n",
    ] {
        assert_eq!(Style::by_shape(other), None, "{other}");
    }
}

#[test]
fn a_wrong_id_is_repaired_only_once_the_account_is_confirmed() {
    let node = in_a(json!({ZONE: A, ZONE_ID: id(B)}));
    assert_eq!(
        changes(&node, &confirmed(), Policy::Fill(Name)),
        json!({ZONE_ID: id(A)})
    );
    let unconfirmed = judge(&node, &Evidence::Table, Policy::Fill(Name));
    assert_eq!(
        (unconfirmed.state, unconfirmed.changes),
        (NodeState::Conflict, vec![])
    );
    assert_eq!(
        changes(
            &in_a(json!({ZONE: A, ZONE_ID: "junk"})),
            &Evidence::Table,
            Policy::Fill(Name)
        ),
        json!({ZONE_ID: id(A)})
    );
}

#[test]
fn a_node_of_an_unknown_account_gets_its_name_and_never_an_id() {
    for evidence in [Evidence::NotFound, Evidence::DoubtedTable] {
        assert_eq!(
            changes(&in_a(json!({})), &evidence, Policy::Fill(Name)),
            json!({ZONE: A})
        );
        assert_eq!(
            changes(&in_a(json!({})), &evidence, Policy::Enforce(Id)),
            json!({})
        );
    }
}

#[test]
fn a_wrong_zone_is_a_conflict_under_every_policy_and_names_its_cure() {
    for policy in [Policy::Fill(Name), Policy::Enforce(Name), Policy::Enforce(Id)] {
        let assessment = judge(
            &in_a(json!({ZONE: B, BETA: B, ZONE_ID: id(A)})),
            &confirmed(),
            policy,
        );
        assert_eq!(
            (assessment.state, assessment.changes),
            (NodeState::Conflict, vec![])
        );
        assert!(
            assessment
                .message
                .unwrap()
                .contains(&format!("kubectl label node n {ZONE}="))
        );
    }
}

#[test]
fn only_a_recorded_switch_overwrites_and_then_both_keys_move_together() {
    let node = in_a(json!({ZONE: A, BETA: A, ZONE_ID: id(A)}));
    assert_eq!(changes(&node, &confirmed(), Policy::Fill(Id)), json!({}));
    assert_eq!(
        changes(&node, &confirmed(), Policy::Enforce(Id)),
        json!({ZONE: id(A), BETA: id(A)})
    );
    assert_eq!(
        changes(
            &in_a(json!({ZONE: "rack-1", ZONE_ID: id(A)})),
            &confirmed(),
            Policy::Enforce(Id)
        ),
        json!({})
    );
}

#[test]
fn a_missing_zone_is_filled_from_its_twin_before_the_style() {
    assert_eq!(
        changes(
            &in_a(json!({BETA: id(A), ZONE_ID: id(A)})),
            &confirmed(),
            Policy::Fill(Name)
        ),
        json!({ZONE: id(A)})
    );
    assert_eq!(
        changes(&in_a(json!({})), &confirmed(), Policy::LeaveAlone),
        json!({ZONE_ID: id(A)})
    );
}

#[test]
fn a_node_with_no_instance_id_goes_by_its_labels_or_stays_unresolved() {
    let by_label = bare("k3s://n", json!({EBS_ZONE: B}));
    assert_eq!(
        changes(&by_label, &Evidence::Table, Policy::Fill(Name)),
        json!({ZONE: B, ZONE_ID: id(B)})
    );
    let clueless = judge(&bare("", json!({})), &Evidence::Table, Policy::Fill(Name));
    assert_eq!(clueless.state, NodeState::Unresolved);
    assert!(clueless.message.unwrap().contains("--vpc-id"));
}

#[test]
fn the_style_in_force_is_what_the_nodes_show() {
    let policy = |values: &[&str]| {
        let nodes: Vec<Node> = values.iter().map(|value| in_a(json!({ZONE: value}))).collect();
        Census::of(&nodes, &table()).policy(None)
    };
    assert_eq!(policy(&[]), Policy::Fill(Name));
    assert_eq!(policy(&[id(A), id(B)]), Policy::Fill(Id));
    assert_eq!(policy(&[id(A), B]), Policy::Fill(Name));
    assert_eq!(policy(&["rack-1", "rack-2"]), Policy::LeaveAlone);
    assert_eq!(policy(&["rack-1", A, B]), Policy::Fill(Name));
}

#[test]
fn the_region_is_the_one_that_most_aws_nodes_show() {
    let elsewhere = || bare("gce://project/zone/n", json!({REGION: "us-central1"}));
    let nodes = [
        elsewhere(),
        elsewhere(),
        in_a(json!({})),
        in_a(json!({BETA_REGION: "us-east-1"})),
    ];
    assert_eq!(region_of(&nodes).unwrap(), "us-east-1");
    assert_eq!(region_of(&nodes[..3]), None);
}

#[test]
fn a_report_does_not_guess_between_two_accounts() {
    let unlabelled = labelled(node("3", A), json!({ZONE_ID: null}));
    let cluster = cluster([
        node("1", A),
        labelled(node("2", A), json!({ZONE_ID: id(B)})),
        unlabelled,
    ]);
    let report = Survey::new(&cluster.nodes, &Default::default()).report();
    let states: Vec<_> = report.nodes.iter().map(|node| node.state).collect();
    assert_eq!(
        states,
        [NodeState::Conflict, NodeState::Conflict, NodeState::Unresolved]
    );
    assert_eq!(report.nodes[2].zone_id, None);
}
