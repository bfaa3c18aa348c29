//! `what-if`, as a whole.

use serde_json::{Value, json};

use crate::{fixture, zonewise};

const EKS: &str = "-f stuck/eks-snapshot.json";

const CHART: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: cache}
spec:
  replicas: 4
  template:
    metadata: {labels: {app: cache}}
    spec:
      containers: [{name: main, image: cache, resources: {requests: {cpu: 100m}}}]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: cache}}}
---
apiVersion: v1
kind: Secret
metadata: {name: cache}
";

#[test]
fn certain_answers_are_what_real_clusters_did() {
    let (mut touched, mut exact, mut certain) = (0, 0, 0);
    for line in fixture("what-if.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        for real in case["outcomes"].as_array().unwrap() {
            let flags: Vec<&str> = real["flags"]
                .as_array()
                .unwrap()
                .iter()
                .map(|flag| flag.as_str().unwrap())
                .collect();
            let report = zonewise(
                &format!("what-if -o json -f - --accept=one-namespace {}", flags.join(" ")),
                case["cluster"].to_string(),
            )
            .json();
            let scenario = &report["scenarios"][0];
            assert_eq!(scenario["drained"], real["drained"], "seed {}", case["seed"]);
            for (name, after) in real["after"].as_object().unwrap() {
                let mut listed = scenario["workloads"].as_array().unwrap().iter();
                let Some(ours) = listed.find(|workload| workload["workload"] == *name) else {
                    assert_eq!(
                        *after, case["before"][name],
                        "seed {}: {name} is not listed",
                        case["seed"]
                    );
                    continue;
                };
                assert!(
                    ours["after"] == *after || ours["certain"] == false,
                    "seed {}: {ours:#}",
                    case["seed"]
                );
                touched += 1;
                exact += usize::from(ours["after"] == *after);
                certain += usize::from(ours["certain"] == true);
            }
        }
    }
    assert!(
        touched > 100 && exact * 10 >= touched * 9 && certain * 10 >= touched * 7,
        "{exact} and {certain} of {touched}"
    );
}

#[test]
fn each_kind_of_scenario_matches_its_snapshot_and_fits_80_columns() {
    for (name, flags, code) in [
        ("zone_fails", "--zone-fails=use1-az6", 1),
        ("each_zone", "", 1),
        ("zone_shift", "--zone-shift us-east-1b", 0),
        ("drain", "--drain ip-10-0-1-122.ec2.internal", 1),
        ("scale", "--scale deploy/web=24 -n shop", 0),
        ("apply", "--apply - -n shop", 1),
    ] {
        let run = zonewise(format!("what-if {EKS} {flags}").trim_end(), CHART);
        assert_eq!((run.code, run.stderr.as_str()), (code, ""), "{flags}");
        assert_eq!(run.stdout.lines().find(|line| line.chars().count() > 80), None);
        insta::assert_snapshot!(name, run.stdout);
    }
}

#[test]
fn flags_narrow_and_loosen_the_gate() {
    for (flags, code) in [
        ("-n shop", 1),
        ("-n shop --fail-on=down", 0),
        (
            "-n shop --accept=deploy/shop/web --accept=Deployment/shop/gateway",
            0,
        ),
        ("-n pg", 0),
        ("-n pg --fail-on=reduced", 1),
        ("-l app=pg", 0),
    ] {
        let run = zonewise(&format!("what-if {EKS} --zone-fails=us-east-1a {flags}"), "");
        assert_eq!(
            (run.code, run.stderr.as_str()),
            (code, ""),
            "{flags}: {}",
            run.stdout
        );
    }
}

#[test]
fn a_manifest_that_is_not_modelled_is_named() {
    for (api_version, kind) in [("apps/v1", "DEPLOYMENT"), ("postgresql.cnpg.io/v1", "Cluster")] {
        let manifest = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "db"}, "spec": {"instances": 3}});
        let run = zonewise(&format!("what-if {EKS} --apply -"), manifest.to_string());
        assert!(
            run.code == 1 && run.stdout.contains(kind),
            "{}{}",
            run.stdout,
            run.stderr
        );
    }
}

#[test]
fn with_no_change_each_zone_fails_in_turn() {
    for flags in ["", " --zone-fails"] {
        let report = zonewise(&format!("what-if -o json {EKS}{flags}"), "").json();
        let zones: Value = report["scenarios"]
            .as_array()
            .unwrap()
            .iter()
            .map(|scenario| scenario["zone"]["id"].clone())
            .collect();
        assert_eq!(zones, json!(["use1-az6", "use1-az1", "use1-az4"]));
    }
}

#[test]
fn a_scenario_that_names_nothing_real_is_an_error() {
    for (flags, words) in [
        ("--zone-fails=use1-az9", "no zone use1-az9"),
        ("--drain=nobody", "no node nobody"),
        ("--drain-selector=a=b", "no node has a=b"),
        ("--scale=deploy/nothing=1", "not found"),
        ("--scale=deploy/web=-1", "KIND/NAME=N"),
        ("--scale=daemonset/aws-node=1", "KIND/NAME=N"),
        (
            "--scale=statefulset/kafka=60000",
            "StatefulSets ask for more than 50000",
        ),
        ("--scale=deploy/web=99999999999", "more than a cluster can run"),
        ("--scale=statefulset/kafka=1000000", "more than"),
        ("--nodes-deleted --scale=deploy/web=1", "needs --zone-fails"),
        ("-n nowhere", "no workload is in the namespace nowhere"),
        ("--accept=shop/web", "KIND/NAMESPACE/NAME"),
        ("--fail-on=fine", "at-risk"),
        ("--apply=- -f -", "both read standard input"),
    ] {
        zonewise(&format!("what-if {EKS} {flags}"), "").assert_refused(&[words]);
    }
}

#[test]
fn the_page_has_a_mark_for_each_pod_and_markup_stays_text() {
    let chart = CHART.replace("{name: cache}", "{name: <b>cache}");
    let page = zonewise(
        &format!("what-if -o html {EKS} --apply - --zone-fails=use1-az6"),
        chart,
    )
    .stdout;
    let row = page
        .lines()
        .find(|line| line.contains("scope=\"row\"") && line.contains("cache"))
        .unwrap();
    let marks =
        ["stays", "lost", "new", "missing"].map(|fate| row.matches(&format!("<i class=\"{fate}\"")).count());
    assert_eq!(marks, [2, 1, 0, 2]);
    assert!(!page.contains("<b>cache"));
}
