//! Whose word `nodes` takes for a zone's ID and for the style.

use serde_json::{Value, json};

use crate::objects::{dump, node, state};
use crate::zonewise;

fn one_odd_node() -> Vec<Value> {
    vec![node("a", "use1-az6"), node("b", "use1-az6"), node("odd", "use1-az1")]
}

#[test]
fn a_node_that_contradicts_its_peers_is_a_finding_with_no_command() {
    let run = zonewise("nodes -f -", dump(one_odd_node()));
    assert_eq!(run.code, 1);
    insta::assert_snapshot!(run.stdout);
    assert_eq!(zonewise("plan -o json -f -", dump(one_odd_node())).json()["verdict"], "incomplete");

    let tied = zonewise("nodes -o json -f -", dump(one_odd_node().split_off(1))).json();
    assert_eq!([&tied["nodes"][0]["state"], &tied["nodes"][1]["state"]], ["conflict"; 2]);
}

#[test]
fn a_table_can_vouch_for_a_second_account() {
    let table = state("zonewise", "name", &["use1-az6", "use1-az1"]);
    let run = zonewise("nodes -o json -f -", dump(one_odd_node().into_iter().chain([table])));
    let report = run.json();
    assert_eq!(json!([run.code, report["style"], report["styleIsRecorded"]]), json!([0, "name", true]));
}
