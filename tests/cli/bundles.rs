//! Support bundles, `cluster-info dump`, and slips in saved files.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use crate::objects::node;
use crate::{Run, fixture, zonewise};

fn in_folder(files: &[(&str, &str)]) -> Run {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("shop.yaml"), fixture("shop.yaml")).unwrap();
    std::os::unix::fs::symlink("gone", folder.path().join("link.json")).unwrap();
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    zonewise(&format!("explain -o json -f {}", folder.path().display()), "")
}

#[test]
fn files_that_are_not_ours_are_counted_in_one_line() {
    let run = in_folder(&[
        ("analysis.json", r#"[{"name": "x", "severity": "debug"}, 3]"#),
        ("cart.json", r#"{"items": [{"sku": 1}]}"#),
        ("empty.json", ""),
        ("errors.json", r#"["cannot list secrets"]"#),
        (
            "leases.json",
            r#"{"kind": "LeaseList", "apiVersion": "v1", "items": [{"owner": {"kind": "Pod""#,
        ),
        (
            "redacted.yaml",
            "apiVersion: v1\ndata:\n  password: ***HIDDEN***\nkind: ConfigMap\n",
        ),
        ("values.yaml", "replicas: 3\n"),
    ]);
    assert_eq!(run.json(), zonewise("explain -o json -f shop.yaml", "").json());
    assert!(
        run.stderr.starts_with("zonewise: passing over 8 files") && run.stderr.lines().count() == 1,
        "{}",
        run.stderr
    );
}

#[test]
fn a_damaged_file_of_ours_stays_an_error() {
    for (name, text) in [
        (
            "pods.json",
            r#"{"kind": "PodList", "apiVersion": "v1", "items": [{"metadata": {"na"#,
        ),
        (
            "list.json",
            r#"{"apiVersion": "v1", "items": [{"apiVersion": "v1", "kind": "Node", "metadata": {"na"#,
        ),
        (
            "node.yaml",
            "apiVersion: v1\nkind: Node\nmetadata:\n  name: ***HIDDEN***\n",
        ),
        (
            "items.yaml",
            "apiVersion: v1\nitems:\n- apiVersion: v1\n  kind: Pod\n  metadata:\n    name: ***HIDDEN***\n",
        ),
        (
            "both.yaml",
            "kind: Secret\ndata: ***HIDDEN***\n---\napiVersion: apps/v1\nkind: Deployment\n",
        ),
        ("job.json", r#"{"Job": {"ID": "web", "TaskGroups": [{"Na"#),
    ] {
        in_folder(&[(name, text)]).assert_refused(&[name]);
    }
}

#[test]
fn the_logs_in_a_cluster_info_dump_are_skipped() {
    let list = |name| json!({"kind": "NodeList", "apiVersion": "v1", "items": [node(name, "use1-az6")]});
    let log = format!(
        "==== START logs for container c of pod n/p ====\n{}\nI0101 up==== END logs for container c of pod n/p ====",
        list("logged")
    );
    let run = zonewise(
        "nodes -f - -o json",
        format!("{:#}\n{log}\n{:#}\n{log}\n", list("a"), list("b")),
    );
    assert_eq!(
        run.json(),
        zonewise("nodes -f - -o json", format!("{}{}", list("a"), list("b"))).json()
    );
}

#[test]
fn slips_are_named_with_their_place() {
    let deployment =
        |spec: &str| format!("apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: web}}\n{spec}");
    let negative = "spec: {template: {spec: {containers: [{resources: {requests: {cpu: -1}}}]}}}";
    let quoted = json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": "3"}});
    for (input, words) in [
        (deployment(""), &["Deployment web", "spec is missing"]),
        (
            deployment(negative),
            &["containers[0].resources.requests.cpu", "must not be negative"],
        ),
        (
            deployment("spec:\n  replicas: \"3\"\n"),
            &["line 5", "without quotes"],
        ),
        (quoted.to_string(), &["line 1", "without quotes"]),
        (
            "apiVersion: v1\nitems: []\nkind: List\n".repeat(2),
            &["line 4", "two dumps were appended"],
        ),
    ] {
        zonewise("nodes -f -", input).assert_refused(words);
    }
    for map in [
        "AVAILABILITYZONES\tus-east-1\tuse1-az6\tus-east-1a\n",
        "-------------\n| DescribeAvailabilityZones |\n",
    ] {
        zonewise("nodes -f shop.yaml --zone-map -", map).assert_refused(&["again with --output json"]);
    }
}

#[test]
fn input_that_would_swell_is_read_or_refused_within_a_gibibyte() {
    let limited = |text: String| {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        let mut shell = std::process::Command::new("/bin/sh");
        shell.args([
            "-c",
            r#"ulimit -v 1048576 && "$0" nodes -f "$1""#,
            env!("CARGO_BIN_EXE_zonewise"),
        ]);
        let output = shell.arg(file.path()).env_clear().output().unwrap();
        (output.status.code(), String::from_utf8(output.stderr).unwrap())
    };
    let aliases: String = (0..5000).map(|index| format!("    k{index}: *big\n")).collect();
    let labels = format!(
        "metadata:\n  name: a\n  labels:\n    k: &big {}\n{aliases}",
        "x".repeat(1 << 20)
    );
    let (code, error) = limited(format!("apiVersion: v1\nkind: Node\n{labels}"));
    assert!(
        code == Some(2) && error.contains("aliases add more than the limit"),
        "{code:?} {error}"
    );

    let unread = format!(r#"{{"unread": [{}{{}}], "#, r#"{"a":0},"#.repeat(3 << 20));
    assert_eq!(
        limited(node("a", "use1-az6").to_string().replacen('{', &unread, 1)),
        (Some(0), String::new())
    );
}
