use serde_json::{Value, json};

use crate::{REPORTS, command, fixture, zonewise};

fn by(list: &Value, key: &str, field: &str) -> Value {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| (item[key].as_str().unwrap(), item[field].clone()))
        .collect()
}

#[test]
fn explain_gives_the_nodes_that_kube_scheduler_accepted() {
    let verdicts: serde_json::Map<String, Value> =
        serde_json::from_str(&fixture("scheduler/verdicts.json")).unwrap();
    assert_eq!(verdicts.len(), 3);
    for (file, expected) in verdicts {
        let report = zonewise(&format!("explain -A -o json -f scheduler/{file}"), "").json();
        assert_eq!(by(&report["pods"], "pod", "fits"), expected, "{file}");
    }
}

#[test]
fn segments_gives_nomads_verdicts_and_notes_what_older_servers_refuse() {
    let run = zonewise("segments -o json -f nomad", "");
    let (volumes, yes) = (&run.json()["volumes"], ["worker-1"]);
    let expected = json!({"same-keys": yes, "no-topology": yes, "fewer-keys": yes, "second-matches": yes, "other-zone": [], "extra-key": [], "zone-id-value": []});
    assert_eq!((run.code, by(volumes, "volume", "fits")), (1, expected));
    assert!(!run.stdout.contains("1.9.4"), "the node shows a later version");

    let by_id = zonewise(
        "segments -o json -f nomad/plugin.json -f nomad/volume-second-matches.json",
        "",
    );
    assert_eq!(
        (by_id.code, &by_id.json()["volumes"][0]["fits"]),
        (0, &json!(["e8e08822-4d43-682f-7963-93ae15ef0584"]))
    );
    assert!(by_id.stdout.contains("servers before 1.9.4 would refuse"));
    zonewise("segments -f nomad/node-list.json -f nomad/volume-list.json", "")
        .assert_refused(&["nomad plugin status -json aws-ebs0"]);
}

#[test]
fn exit_codes_tell_faults_from_none_and_yaml_says_what_json_says() {
    for (report, code) in REPORTS.into_iter().zip([0, 1, 1, 0]) {
        let run = |format| zonewise(&format!("{report} -f shop.yaml -o {format}"), "");
        assert_eq!(
            ["table", "json", "yaml", "html"].map(|format| run(format).code),
            [code; 4],
            "{report}"
        );
        assert_eq!(
            serde_saphyr::from_str::<Value>(&run("yaml").stdout).unwrap(),
            run("json").json()
        );
    }
    assert_eq!(
        zonewise(
            "plan -f shop.yaml --accept node-selector --accept volume-affinity",
            ""
        )
        .code,
        0
    );
}

#[test]
fn pods_and_workloads_are_named_as_in_kubectl() {
    for (name, title) in [
        ("db-0", "shop/db-0"),
        ("pod/db-0 -n shop", "shop/db-0"),
        ("shop/db-0", "shop/db-0"),
        ("ds/agent", "DaemonSet/ops/agent"),
    ] {
        assert_eq!(
            zonewise(&format!("explain -o json -f shop.yaml {name}"), "").json()["pods"][0]["pod"],
            title
        );
    }
    zonewise("explain -f shop.yaml -n ops db-0", "").assert_refused(&["not found in the namespace ops"]);
}

#[test]
fn the_readme_shows_real_output() {
    let readme = fixture("../../README.md");
    let run = zonewise("explain -f shop.yaml", "");
    assert!(run.code == 1 && !run.stdout.is_empty() && readme.contains(&run.stdout));
}

#[test]
fn every_command_has_help_with_an_example() {
    for command in REPORTS
        .into_iter()
        .chain(["run", "what-if", "zones", "snapshot", "completions"])
    {
        let run = zonewise(&format!("{command} --help"), "");
        assert!(
            run.code == 0 && run.stdout.contains("Example"),
            "{command}: {}",
            run.stderr
        );
    }
}

#[test]
fn bad_usage_names_the_cure() {
    zonewise("nodes", "").assert_refused(&["kubeconfig", "-f"]);
    zonewise("run --zone-id-in-standard-key --selector a=b", "").assert_refused(&["--selector"]);
    zonewise("plan --accept everything", "").assert_refused(&["volume-affinity"]);
}

#[test]
fn a_closed_pipe_is_quiet_and_keeps_the_exit_code() {
    let mut cases = vec![
        ("snapshot -f shop.yaml".to_owned(), 0),
        ("completions bash".to_owned(), 0),
    ];
    for format in ["table", "json", "yaml", "html"] {
        for (report, code) in REPORTS.into_iter().zip([0, 1, 1, 0]) {
            cases.push((format!("{report} -f shop.yaml -o {format}"), code));
        }
        // A long report fails in the middle, and not at the last flush.
        cases.push((format!("explain -f scheduler/cluster-01.json -o {format}"), 1));
    }
    for (arguments, code) in cases {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = command(&arguments).stdout(writer).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{arguments}");
        assert_eq!(output.status.code(), Some(code), "{arguments}");
    }
}

#[test]
fn control_characters_never_reach_a_terminal() {
    let hostile = fixture("shop.yaml")
        .replace("pv-7", r#""pv\e[2J\x9b\x7f""#)
        .replace("node-b", r#""b\a\r""#);
    for report in REPORTS {
        for format in ["table", "json", "yaml", "html"] {
            let run = zonewise(&format!("{report} -o {format} -f -"), &hostile);
            assert!(
                run.code < 2 && !run.stdout.contains(|c: char| c.is_control() && c != '\n'),
                "{report} as {format}: {}",
                run.stderr
            );
        }
    }
}
