//! `explain`, as a whole.

use serde_json::{Value, json};
use zonewise_builders::{labelled, manifest};

use crate::{fixture, fixtures, zonewise};

#[test]
fn each_stuck_case_matches_its_snapshot_and_fits_80_columns() {
    let mut cases = 0;
    for entry in fixtures().join("stuck").read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        let run = zonewise(&format!("explain -f stuck/{name}"), "");
        assert_eq!((run.code, run.stderr.as_str()), (1, ""), "{name}");
        assert_eq!(
            run.stdout.lines().find(|line| line.chars().count() > 80),
            None,
            "{name}"
        );
        insta::assert_snapshot!(path.file_stem().unwrap().to_str().unwrap(), run.stdout);
        cases += 1;
    }
    assert!(cases >= 14);
}

#[test]
fn one_pod_or_workload_of_a_real_cluster_takes_one_screen() {
    for (name, arguments, code) in [
        ("broker", "-n kafka pod kafka-0", 1),
        ("stateful_set", "-n kafka statefulset kafka", 1),
        ("rollout_of_a_deployment", "-n shop deploy/gateway", 1),
        ("replacement", "-n kafka kafka-1", 0),
    ] {
        let run = zonewise(&format!("explain -f stuck/eks-snapshot.json {arguments}"), "");
        assert_eq!(run.code, code, "{arguments}: {}", run.stderr);
        assert!(run.stdout.lines().count() <= 44, "{arguments}");
        insta::assert_snapshot!(name, run.stdout);
    }
}

#[test]
fn all_reasons_and_json_keep_everything() {
    insta::assert_snapshot!(
        "all_reasons",
        zonewise("explain -f shop.yaml --all-reasons", "").stdout
    );
    insta::assert_snapshot!("json", zonewise("explain -f shop.yaml -o json", "").stdout);
}

#[test]
fn the_page_links_to_each_pod_and_folds_the_detail() {
    let page = zonewise("explain -f stuck/eks-snapshot.json -o html", "").stdout;
    for part in 0..6 {
        assert!(
            page.find(&format!("href=\"#part-{part}\"")).unwrap()
                < page.find(&format!("id=\"part-{part}\"")).unwrap()
        );
    }
    assert_eq!(page.matches("<details>").count(), 6);
}

#[test]
fn a_selector_chooses_among_the_unscheduled_pods() {
    let pods = |selector| {
        zonewise(
            &format!("explain -f stuck/eks-snapshot.json -o json -l {selector}"),
            "",
        )
        .json()["pods"]
            .clone()
    };
    let names: Vec<Value> = pods("app=gateway")
        .as_array()
        .unwrap()
        .iter()
        .map(|pod| pod["pod"].clone())
        .collect();
    assert_eq!(names, ["shop/gateway-96bb9db74-vl7p5"]);
    assert_eq!(pods("app=nothing"), json!([]));
    zonewise("explain -f shop.yaml -l app=db db-0", "").assert_refused(&["names or -l"]);
}

#[test]
fn what_cannot_be_explained_is_an_error_that_points_the_way() {
    zonewise("explain -f stuck/eks-snapshot.json -n kafak", "").assert_refused(&["kafak does not exist"]);
    zonewise("explain -f shop.yaml -n shpo", "").assert_refused(&["nothing of the namespace shpo"]);
    zonewise("explain -f shop.yaml node/node-a", "").assert_refused(&["zonewise nodes"]);
    zonewise("explain -f shop.yaml pvc data-db-1", "").assert_refused(&["zonewise segments"]);
}

#[test]
fn pods_that_differ_only_in_a_label_that_nothing_selects_share_a_verdict() {
    let pod = |shard: usize| {
        let spec = json!({"nodeSelector": {"disk": "ssd"}});
        let pod = manifest("Pod", &format!("ops/worker-{shard}"), spec);
        labelled(pod, json!({"shard": shard.to_string()}))
    };
    let pods = (0..100).map(pod).collect::<Value>().to_string();
    insta::assert_snapshot!(
        "alike_pods",
        zonewise("explain -n ops -f shop.yaml -f -", &pods).stdout
    );
    let report = zonewise("explain -n ops -o json -f shop.yaml -f -", &pods).json();
    assert_eq!(report["pods"].as_array().unwrap().len(), 100);
}

#[test]
fn a_snapshot_gives_the_same_verdicts_as_its_source() {
    for case in ["attach-limit", "rollout", "no-default-class", "no-driver-claim"] {
        let source = fixture(&format!("stuck/{case}.yaml"));
        let snapshot = zonewise("snapshot -f -", &source).stdout;
        assert_eq!(
            zonewise("explain -o json -f -", snapshot).json(),
            zonewise("explain -o json -f -", source).json(),
            "{case}"
        );
    }
}

#[test]
fn pools_may_launch_what_karpenter_launched_and_nothing_that_it_refused() {
    let mut pods = 0;
    for line in fixture("karpenter.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let report = zonewise("explain -o json -f -", case["cluster"].to_string()).json();
        for pod in report["pods"].as_array().unwrap() {
            let Some(launch) = case["launches"].get(pod["pod"].as_str().unwrap()) else {
                continue;
            };
            let pools = pod["pools"].as_array().unwrap();
            let launches = |pool: &Value| {
                pool["pool"] == launch["pool"] && pool["zones"].as_array().unwrap().contains(&launch["zone"])
            };
            let refuses = |pool: &Value| pool["mayLaunch"] == false && pool["rejected"] != json!([]);
            let agrees = if launch["pool"].is_null() {
                pools.iter().all(refuses)
            } else {
                pools.iter().any(launches)
            };
            assert!(agrees, "seed {}: {launch} for {pod:#}", case["seed"]);
            assert!(!pod["advice"].to_string().contains("add a node"));
            pods += 1;
        }
    }
    assert_eq!(pods, 199);
}

#[test]
fn no_namespace_is_passed_that_was_not_looked_at() {
    use zonewise_builders::{A, list, namespace, node, running};
    let namesakes = list([node("a", A), running("web", "a"), running("shop/web", "a")]).to_string();
    assert_eq!(zonewise("explain -f - web", &namesakes).code, 0);
    zonewise("explain -f - -A web", &namesakes).assert_refused(&["choose with -n"]);

    let mut snapshot = list([node("a", A), namespace("pay"), running("shop/web", "a")]);
    snapshot["zonewise"] = serde_json::json!({"version": 4, "onlyNamespace": "shop", "kinds": {"Pod": "some", "Node": "all", "Namespace": "all"}});
    assert_eq!(zonewise("explain -f -", snapshot.to_string()).code, 0);
    for flag in ["-A", "-n pay"] {
        zonewise(&format!("explain -f - {flag}"), snapshot.to_string())
            .assert_refused(&["only the pods of the namespace shop"]);
    }
}
