//! Input of two clusters is refused, and every way to give one still works.

use serde_json::{Value, json};
use zonewise_builders::keys::ZONE;
use zonewise_builders::{manifest, workload};

use crate::objects::node;
use crate::{Run, zonewise};

fn list(items: impl IntoIterator<Item = Value>) -> String {
    zonewise_builders::list(items).to_string()
}

fn object(kind: &str, name: &str, uid: &str) -> Value {
    zonewise_builders::object(kind, name, json!({"metadata": {"uid": uid}}))
}

fn member(name: &str) -> Value {
    node(name, "use1-az6")
}

fn pod_on(node: &str) -> Value {
    manifest("Pod", &format!("on-{node}"), json!({"nodeName": node}))
}

fn agent(node_selector: Value) -> Value {
    workload("DaemonSet", "agent", json!({"nodeSelector": node_selector}))
}

fn csi_node(name: &str) -> Value {
    zonewise_builders::object("CSINode", name, json!({}))
}

/// `plan` on the two as files in either order, as a folder and as a stream.
fn plans(first: &str, second: &str) -> [Run; 4] {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().display();
    std::fs::write(format!("{path}/1.json"), first).unwrap();
    std::fs::write(format!("{path}/2.json"), second).unwrap();
    [
        zonewise(&format!("plan -f {path}/1.json -f {path}/2.json"), ""),
        zonewise(&format!("plan -f {path}"), ""),
        zonewise("plan -f -", format!("{first}\n{second}")),
        zonewise(&format!("plan -f {path}/2.json -f {path}/1.json"), ""),
    ]
}

#[test]
fn two_clusters_are_refused_however_they_are_given() {
    let in_region = |name: &str, region: &str| {
        let mut node = member(name);
        node["metadata"]["labels"]["topology.kubernetes.io/region"] = region.into();
        list([node])
    };
    let twins = |kind, name| ["1", "2"].map(|uid| list([object(kind, name, uid)]));
    let snapshot = |text: &String| zonewise("snapshot -f -", text).stdout;
    let whole = |name: &str| {
        json!({"apiVersion": "v1", "kind": "List", "items": [member(name)], "zonewise": {"version": 1, "kinds": {"Node": "all"}}})
            .to_string()
    };
    let cases = [
        (twins("Node", "a"), "the Node a has the uid"),
        (twins("PersistentVolume", "data"), "the PersistentVolume data"),
        (twins("Namespace", "kube-system"), "the Namespace kube-system"),
        (
            twins("Namespace", "kube-system").each_ref().map(snapshot),
            "the Namespace kube-system",
        ),
        (
            [in_region("a", "us-east-1"), in_region("b", "eu-west-1")],
            "eu-west-1",
        ),
        (
            ["a", "b"].map(|name| list([member(name), pod_on(name)])),
            "no node in common",
        ),
        (
            ["a", "b"].map(|name| list([member(name), csi_node(name), agent(json!({}))])),
            "no node in common",
        ),
        (["a", "b"].map(whole), "no node in common"),
    ];
    for ([first, second], words) in cases {
        for run in plans(&first, &second) {
            run.assert_refused(&["two clusters", words]);
        }
    }
    zonewise(
        "plan -f -",
        list([object("Node", "a", "1"), object("Node", "a", "2")]),
    )
    .assert_refused(&["two clusters"]);
}

#[test]
fn two_clusters_in_a_folder_each_are_refused() {
    let root = tempfile::tempdir().unwrap();
    for name in ["a", "b"] {
        let folder = root.path().join(name);
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(folder.join("nodes.json"), list([member(name)])).unwrap();
        std::fs::write(folder.join("pods.json"), list([pod_on(name)])).unwrap();
    }
    let root = root.path().display();
    zonewise(&format!("plan -f {root}"), "").assert_refused(&["two clusters"]);
    zonewise(&format!("plan -f {root}/a -f {root}/b"), "").assert_refused(&["two clusters"]);
}

#[test]
fn one_cluster_may_come_in_parts_or_twice() {
    let system = || object("Namespace", "kube-system", "1");
    let dump = |nodes: &[&str]| {
        list(
            nodes
                .iter()
                .flat_map(|name| [member(name), pod_on(name), csi_node(name)])
                .chain([system()]),
        )
    };
    let cases = [
        (
            list([member("a"), member("b")]),
            list([pod_on("a"), csi_node("a")]),
        ),
        (
            list([member("a"), pod_on("a"), pod_on("b")]),
            list([member("b"), csi_node("b")]),
        ),
        (dump(&["a", "b"]), dump(&["b", "c"])),
        (dump(&["a"]), dump(&["b"])),
    ];
    for (first, second) in cases {
        for run in plans(&first, &second) {
            assert_eq!((run.code, run.stderr.as_str()), (0, ""), "{first} {second}");
        }
    }
}

#[test]
fn a_manifest_can_be_laid_over_a_dump() {
    let pinned = agent(json!({ZONE: "us-east-1a"}));
    let dump = list([
        member("a"),
        pod_on("a"),
        csi_node("a"),
        object("Namespace", "shop", "1"),
        pinned,
    ]);
    let manifest = list([
        member("planned"),
        object("Namespace", "shop", ""),
        agent(json!({})),
    ]);
    assert_eq!(plans(&dump, &manifest).map(|run| run.code), [0, 0, 0, 1]);
}
