//! Whose word `nodes` takes for a zone's ID and for the style.

use serde_json::{Value, json};
use zonewise_builders::manifest;

use crate::objects::{dump, node, state};
use crate::zonewise;

fn one_odd_node() -> Vec<Value> {
    vec![
        node("a", "use1-az6"),
        node("b", "use1-az6"),
        node("odd", "use1-az1"),
    ]
}

#[test]
fn a_node_that_contradicts_its_peers_is_a_finding_with_no_command() {
    let run = zonewise("nodes -f -", dump(one_odd_node()));
    assert_eq!(run.code, 1);
    insta::assert_snapshot!(run.stdout);
    assert_eq!(
        zonewise("plan -o json -f -", dump(one_odd_node())).json()["verdict"],
        "incomplete"
    );

    let tied = zonewise("nodes -o json -f -", dump(one_odd_node().split_off(1))).json();
    assert_eq!(
        [&tied["nodes"][0]["state"], &tied["nodes"][1]["state"]],
        ["conflict"; 2]
    );
}

#[test]
fn a_flag_that_nodes_does_not_take_comes_with_its_command() {
    let with_provider_id = |name: &str, id: &str| manifest("Node", name, json!({"providerID": id}));
    let mut table = state("zonewise", "name", &[]);
    let zones = json!([{"name": "us-east-1d", "id": "use1-az4", "region": "us-east-1"}]);
    table["data"]["zones"] = zones.to_string().into();
    let others = [
        with_provider_id("no-clue", "k3s://no-clue"),
        with_provider_id("other-region", "aws:///eu-west-1a/i-01"),
        with_provider_id("unknown-zone", "aws:///us-east-1f/i-02"),
        table,
    ];
    let input = dump(one_odd_node().into_iter().chain(others));
    let report = zonewise("nodes -o json -f -", input).stdout;
    let help = zonewise("nodes --help", "").stdout;

    for flag in ["--vpc-id", "--region", "--assume-role", "--zone-map"] {
        assert!(report.contains(flag), "{flag} is not in {report}");
    }
    for (at, _) in report.match_indices("--") {
        let mut words = report[at..].split(|c: char| !c.is_ascii_lowercase() && c != '-');
        let flag = words.next().unwrap();
        assert!(
            help.contains(flag) || report[..at].ends_with("`zonewise run "),
            "{flag} in {report}"
        );
    }
}

#[test]
fn a_table_can_vouch_for_a_second_account() {
    let table = state("zonewise", "name", &["use1-az6", "use1-az1"]);
    let run = zonewise(
        "nodes -o json -f -",
        dump(one_odd_node().into_iter().chain([table])),
    );
    let report = run.json();
    assert_eq!(
        json!([run.code, report["style"], report["styleIsRecorded"]]),
        json!([0, "name", true])
    );
}

#[test]
fn a_strangers_config_map_is_named_and_not_believed() {
    let input = dump([node("a", "use1-az6"), state("tenant", "id", &["use1-az1"])]);
    for flags in ["", " -n tenant"] {
        let run = zonewise(&format!("nodes -o json -f -{flags}"), &input);
        assert_eq!(
            json!([run.code, run.json()["zones"]]),
            json!([0, [{"name": "us-east-1a", "id": "use1-az6"}]])
        );
        assert_eq!(
            run.stderr,
            "zonewise: passing over the ConfigMap tenant/zonewise; \
             if it is the controller's, pass --controller-namespace tenant\n"
        );
    }
}

#[test]
fn exactly_one_config_map_is_believed_and_a_snapshot_remembers_which() {
    let input = dump([
        node("a", "use1-az6"),
        state("ops", "id", &["use1-az6"]),
        state("kube-system", "id", &["use1-az1"]),
        state("zonewise", "name", &["use1-az6"]),
    ]);
    let believed = |flags: &str, input: &str| {
        let report = zonewise(&format!("nodes -o json -f -{flags}"), input).json();
        json!([
            report["style"],
            report["styleIsRecorded"],
            report["zones"].as_array().unwrap().len()
        ])
    };
    assert_eq!(believed("", &input), json!(["name", true, 1]));
    assert_eq!(
        believed(" --controller-namespace empty", &input),
        json!(["name", false, 1])
    );

    let snapshot = zonewise("snapshot -f - --controller-namespace ops", &input).stdout;
    assert_eq!(believed("", &snapshot), json!(["id", true, 1]));
    assert_eq!(
        believed(" --controller-namespace zonewise", &snapshot),
        json!(["name", true, 1])
    );
}
