//! `zones`, on one cluster and on several.

use serde_json::{Value, json};
use tempfile::TempDir;
use zonewise_builders::keys::{HOSTNAME, ZONE, ZONE_ID};
use zonewise_builders::{instance, labelled, runnable_pod, using, with, with_spec, with_status};

use crate::{Run, zonewise};

fn node(name: &str, zone: &str, id: Option<&str>) -> Value {
    let labels = json!({ZONE: zone, ZONE_ID: id, HOSTNAME: name});
    labelled(instance(name, zone), labels)
}

fn pod(name: &str, node: &str, phase: &str) -> Value {
    let pod = runnable_pod(name, with(using(name), json!({"nodeName": node})));
    with_status(pod, json!({"phase": phase}))
}

fn volume(name: &str, key: &str, value: &str) -> Value {
    let claim = json!({"claimRef": {"namespace": "default", "name": name}});
    with_spec(zonewise_builders::volume(name, key, &[value]), claim)
}

fn prod() -> Value {
    json!([
        node("a", "us-east-1a", Some("use1-az6")),
        node("b", "us-east-1b", Some("use1-az1")),
        pod("web", "a", "Running"),
        pod("done", "a", "Succeeded"),
        volume("by-name", "topology.ebs.csi.aws.com/zone", "us-east-1a"),
        volume("by-id", ZONE_ID, "use1-az1"),
        volume("local", "kubernetes.io/hostname", "b"),
        volume("stranded", ZONE, "us-east-1c"),
        volume("regional", "topology.kubernetes.io/region", "us-east-1"),
    ])
}

fn compare(data: &Value, flags: &str) -> Run {
    let folder = TempDir::new().unwrap();
    let save = |name: &str, objects: &Value| {
        let file = folder.path().join(name);
        std::fs::write(&file, objects.to_string()).unwrap();
        format!("-f={}", file.display())
    };
    zonewise(
        &format!(
            "zones {} {}{flags}",
            save("prod.json", &prod()),
            save("data.json", data)
        ),
        "",
    )
}

#[test]
fn one_cluster_is_an_inventory() {
    let run = zonewise("zones -f -", prod().to_string());
    assert_eq!(run.code, 0);
    insta::assert_snapshot!(run.stdout);
}

#[test]
fn clusters_with_the_same_names_may_be_in_different_places() {
    let data = json!([
        node("x", "us-east-1a", Some("use1-az1")),
        node("y", "us-east-1b", Some("use1-az2"))
    ]);
    let run = compare(&data, "");
    assert_eq!(run.code, 1);
    insta::assert_snapshot!(run.stdout);

    let report = compare(&data, " -o json").json();
    assert_eq!(report["clusters"], json!(["prod", "data"]));
    assert_eq!(
        report["zones"][2],
        json!({"id": "use1-az6", "clusters": {"prod": {"names": ["us-east-1a"], "nodes": 1, "pods": 1, "volumes": 1}}})
    );
}

#[test]
fn the_same_ids_pass_under_any_names_unless_a_node_has_none() {
    let mut nodes = vec![
        node("x", "us-east-1a", Some("use1-az1")),
        node("y", "us-east-1c", Some("use1-az6")),
    ];
    assert_eq!(compare(&json!(nodes), "").code, 0);
    // The other cluster knows this name, but may be in another account.
    nodes.push(node("z", "us-east-1b", None));
    let run = compare(&json!(nodes), " -o json");
    assert_eq!(
        (run.code, &run.json()["unplaced"]["data"]["nodesWithoutId"]),
        (1, &json!(["z"]))
    );
}

#[test]
fn with_two_accounts_a_volume_goes_by_the_node_that_mounts_it() {
    let objects = json!([
        node("ours", "us-east-1a", Some("use1-az6")),
        node("theirs", "us-east-1a", Some("use1-az1")),
        pod("mounted", "theirs", "Running"),
        volume("mounted", ZONE, "us-east-1a"),
        volume("idle", ZONE, "us-east-1a"),
    ]);
    let report = zonewise("zones -f - -o json", objects.to_string()).json();
    let volumes = [0, 1].map(|row| &report["zones"][row]["clusters"]["stdin"]["volumes"]);
    assert_eq!(
        (volumes, &report["unplaced"]["stdin"]["volumes"]),
        ([&json!(1), &json!(0)], &json!(1))
    );
}

#[test]
fn a_cluster_that_cannot_be_read_is_named() {
    compare(&json!([pod("web", "a", "Running")]), "").assert_refused(&["the cluster data", "no Nodes"]);
    compare(&prod(), " --context gone").assert_refused(&["the cluster gone"]);
    zonewise("nodes --context a --context b", "").assert_refused(&["more than one --context"]);
}
