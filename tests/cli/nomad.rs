//! `explain` and `segments` on what Nomad prints.

use serde_json::{Value, json};

use crate::{fixture, zonewise};

/// Real nodes, and jobs with where Nomad 1.11.3 would place each.
fn cases() -> Value {
    serde_json::from_str(&fixture("nomad-jobs.json")).unwrap()
}

fn with_nodes(job: &Value) -> String {
    format!("{}\n{}", cases()["nodes"], json!({"Job": job}))
}

fn web(group: Value) -> Value {
    let mut job = json!({"ID": "web", "TaskGroups": [group]});
    job["TaskGroups"][0]["Name"] = json!("app");
    job["TaskGroups"][0]["Tasks"] =
        json!([{"Name": "main", "Driver": "raw_exec", "Env": {"PASSWORD": "hunter2"}}]);
    job
}

#[test]
fn jobs_fit_where_nomad_placed_them() {
    let cases = cases();
    let jobs = cases["jobs"].as_array().unwrap();
    assert_eq!(jobs.len(), 25);
    for case in jobs {
        let run = zonewise("explain -f - -o json", with_nodes(&case["job"]));
        let entry = &run.json()["pods"][0];
        assert_eq!(
            entry["pod"],
            format!("default/{}/app", case["job"]["ID"].as_str().unwrap())
        );
        assert_eq!(
            (&entry["fits"], run.code),
            (&case["fits"], i32::from(case["fits"] == json!([]))),
            "{case}"
        );
    }
}

#[test]
fn the_table_leads_with_the_cause() {
    let constraints = json!([
        {"LTarget": "${meta.rack}", "Operand": "=", "RTarget": "r1"},
        {"Operand": "distinct_hosts"},
    ]);
    let run = zonewise(
        "explain web -f -",
        with_nodes(&web(json!({"Count": 3, "Constraints": constraints}))),
    );
    assert_eq!(run.code, 1);
    insta::assert_snapshot!(run.stdout);
}

#[test]
fn a_stale_writer_claim_fits_nowhere() {
    let run = zonewise("segments -f nomad-stale-claim.json", "");
    assert_eq!(run.code, 1);
    insta::assert_snapshot!(run.stdout);
}

#[test]
fn input_that_cannot_give_a_verdict_says_what_to_run() {
    let job = web(json!({}));
    zonewise("explain -f -", "# web\njob \"web\" {\n}\n").assert_refused(&["nomad job run -output"]);
    zonewise("explain --nomad web.nomad.hcl", "").assert_refused(&["nomad job run -output web.nomad.hcl"]);
    zonewise("explain -f nomad/node.json", "").assert_refused(&["nomad job inspect"]);
    zonewise("explain -f nomad/node-list.json -f -", job.to_string())
        .assert_refused(&["nomad node status -json NODE_ID"]);
    zonewise("explain -f - wbe", with_nodes(&job)).assert_refused(&["no job wbe", "default/web"]);
    zonewise("explain -f - -n shop", with_nodes(&job)).assert_refused(&["no job in that namespace"]);
    zonewise("explain -f -", with_nodes(&web(json!({"Count": 1_000_000})))).assert_refused(&["limit"]);
    let run = zonewise("explain -f -", with_nodes(&web(json!({"Count": "hunter2"}))));
    run.assert_refused(&["Nomad object web", "whole number"]);
    assert!(!run.stderr.contains("hunter2"));
}
