use serde_json::{Value, json};
use zonewise_builders::list;

use crate::{REPORTS, fixture, zonewise};

fn items() -> Vec<Value> {
    let mut list: Value = serde_saphyr::from_str(&fixture("shop.yaml")).unwrap();
    serde_json::from_value(list["items"].take()).unwrap()
}

/// An object's JSON with its fields in reverse order, so that `kind` comes late.
fn reversed(object: &Value) -> String {
    let fields: Vec<String> = object
        .as_object()
        .unwrap()
        .iter()
        .rev()
        .map(|(key, value)| format!("{key:?}: {value}"))
        .collect();
    format!("{{{}}}", fields.join(", "))
}

fn typed_list(item: &Value) -> Value {
    let mut bare = item.clone();
    bare.as_object_mut()
        .unwrap()
        .retain(|key, _| key != "kind" && key != "apiVersion");
    json!({"apiVersion": item["apiVersion"], "kind": format!("{}List", item["kind"].as_str().unwrap()), "items": [bare]})
}

#[test]
fn every_way_of_saving_a_cluster_gives_the_same_reports() {
    let (yaml, items) = (fixture("shop.yaml"), items());
    let list = list(items.clone()).to_string();
    let each =
        |write: &dyn Fn(&Value) -> String| items.iter().rev().map(write).collect::<String>().into_bytes();
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
    };
    let strangers = r#"{"apiVersion": "longhorn.io/v1beta2", "kind": "Node", "metadata": {"name": "x"}, "spec": {"taints": 7}}"#;
    let forms: [(&str, Vec<u8>); 11] = [
        ("a list", list.clone().into_bytes()),
        ("an array", json!(items).to_string().into_bytes()),
        ("JSON values, kind last", each(&reversed)),
        (
            "typed lists, kind last",
            each(&|item| typed_list(item).to_string()),
        ),
        (
            "typed lists, kind first",
            each(&|item| reversed(&typed_list(item))),
        ),
        (
            "YAML documents",
            each(&|item| format!("---\n# note\n---\n{}", serde_saphyr::to_string(item).unwrap())),
        ),
        (
            "CRLF and a UTF-8 mark",
            format!("\u{feff}{}", yaml.replace('\n', "\r\n")).into_bytes(),
        ),
        ("UTF-16LE", utf16(&yaml, u16::to_le_bytes)),
        ("UTF-16BE", utf16(&list, u16::to_be_bytes)),
        (
            "everything twice, and unknown kinds",
            format!("{list}{strangers}{list}").into_bytes(),
        ),
        (
            "a snapshot",
            zonewise("snapshot -o yaml -f -", &yaml).stdout.into_bytes(),
        ),
    ];
    for report in REPORTS {
        let arguments = format!("{report} -o json -f -");
        let expected = zonewise(&arguments, &yaml).json();
        forms.iter().for_each(|(form, bytes)| {
            assert_eq!(zonewise(&arguments, bytes).json(), expected, "{report} on {form}")
        });
    }
}

#[test]
fn bad_input_is_refused_with_its_place_and_cause() {
    let yaml = fixture("shop.yaml");
    let list = serde_json::to_string_pretty(&list(items())).unwrap();
    let laughs: String = (1..30)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}, *a{0}]\n", n - 1))
        .collect();
    for (input, words) in [
        (String::new(), &["standard input", "empty"][..]),
        (list[..list.len() / 2].to_owned(), &["cut short", "line"]),
        (
            "apiVersion: v1\nitems:\n- {apiVersion: v1, kind: Node, metadata: {name: a}}\n".into(),
            &["cut short"],
        ),
        (
            "NAME   STATUS\nn1     Ready\n".into(),
            &["expected Kubernetes or Nomad objects"],
        ),
        (
            r#"{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}}"#.into(),
            &["no Kubernetes or Nomad object"],
        ),
        (
            yaml.replace("maxSkew: 1", "maxSkew: 0"),
            &["Pod shop/db-1", "topologySpreadConstraints[0].maxSkew", "line"],
        ),
        (
            yaml.replace("operator: In", "operator: Like"),
            &["PersistentVolume pv-7", "\"Like\""],
        ),
        (yaml.replace("cpu: 0.5", "cpu: lots"), &["not a quantity", "line"]),
        ("[".repeat(100_000), &["recursion limit"]),
        (format!("a0: &a0 [x]\n{laughs}"), &["standard input"]),
    ] {
        zonewise("explain -f -", input).assert_refused(words);
    }
    zonewise("plan -f nomad", "").assert_refused(&["zonewise segments"]);
    zonewise("plan -f missing.json", "").assert_refused(&["missing.json"]);
}

#[test]
fn neither_an_error_nor_a_snapshot_shows_a_pods_environment() {
    let yaml = fixture("shop.yaml");
    assert!(
        !zonewise("snapshot -f shop.yaml", "")
            .json()
            .to_string()
            .contains("hunter2")
    );
    let as_text =
        r#"{"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"env": ["PASSWORD=hunter2"]}]}}"#;
    for broken in [
        as_text.to_owned(),
        format!("---\n{as_text}"),
        yaml.replace("value: hunter2}", "value: hunter2}}"),
        yaml.replace("value: hunter2", "value: *hunter2"),
    ] {
        let run = zonewise("explain -f -", broken);
        run.assert_refused(&["line"]);
        assert!(!run.stderr.contains("hunter2"), "{}", run.stderr);
    }
}

#[test]
fn a_zone_map_comes_in_either_form_and_is_checked() {
    let zones = |map: &str| zonewise("nodes -o json -f shop.yaml --zone-map -", map);
    let described =
        r#"{"AvailabilityZones": [{"ZoneName": "us-east-1c", "ZoneId": "use1-az2", "State": "available"}]}"#;
    for map in [described, "us-east-1c: use1-az2", r#"{"us-east-1c": "use1-az2"}"#] {
        assert_eq!(
            zones(map).json()["zones"][2],
            json!({"name": "us-east-1c", "id": "use1-az2"})
        );
    }
    zones("use1-az2: us-east-1c").assert_refused(&["not a zone's name and its ID"]);
    zones("us-east-1c: use1-az2\nus-east-1d: use1-az2").assert_refused(&["one to one"]);
    zones("us-east-1c: use1-az2\nus-east-1c: use1-az4").assert_refused(&["comes twice"]);
    zones("{}").assert_refused(&["no zone"]);
}

#[test]
fn other_yaml_is_no_zone_map() {
    let zones = |map: &str| zonewise("nodes -o json -f shop.yaml --zone-map -", map);
    for map in [
        "password: hunter2",
        r#"{"apiVersion": "v1", "kind": "Secret"}"#,
        "us-east-1c: use1-az2\nowner: hunter2",
        "us-east-1c: use1-az2\n---\nreplicas: 3",
        "us-east-1c: subnet-0a1b",
        "us-east-1c: 2",
        "us-east-1: use1-az2",
        "rack-7: use1-az2",
    ] {
        let run = zones(map);
        run.assert_refused(&["not a zone's name and its ID", "line"]);
        assert!(!run.stderr.contains("hunter2"), "{}", run.stderr);
    }
    let unusual = "us-gov-west-1a: usgw1-az1\ncn-northwest-1a: cnnw1-az1\neusc-de-east-1a: euscdee1-az1\n\
                   us-west-2-lax-1a: usw2-lax1-az1\nus-east-1-wl1-bos-wlz-1: use1-wl1-bos-wlz1";
    assert_eq!(zones(unusual).json()["zones"].as_array().unwrap().len(), 7);
}

#[test]
fn of_a_key_that_is_given_twice_the_later_counts() {
    let others = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {LEVEL: info, LEVEL: debug}\n---\n\
                  apiVersion: v1\ndata: {a: b, a: c}\nkind: Secret\n---\n\
                  apiVersion: keda.sh/v1\nkind: ScaledJob\nspec: {a: 1, a: 2}\n---\n";
    let snapshot = |metadata: &str, spec: &str| {
        let (head, rest) = (
            "apiVersion: v1\nkind: Pod\n",
            format!("metadata: {{name: p, {metadata}}}\nspec: {{{spec}}}\n"),
        );
        [format!("{others}{head}{rest}"), format!("{others}{rest}{head}")]
            .map(|manifest| zonewise("snapshot -f -", manifest).json())
    };
    assert_eq!(
        snapshot(
            "labels: {old: x}, labels: {app: old, app: new}, \
             annotations: {karpenter.sh/do-not-disrupt: 'false', karpenter.sh/do-not-disrupt: 'true'}",
            "nodeName: a, nodeName: b, containers: [{image: a, image: b, resources: {requests: {cpu: 1, cpu: 2}}}]",
        ),
        snapshot(
            "labels: {app: new}, annotations: {karpenter.sh/do-not-disrupt: 'true'}",
            "nodeName: b, containers: [{resources: {requests: {cpu: 2}}}]",
        )
    );
}

#[test]
fn a_large_file_may_give_a_key_of_a_map_twice() {
    let node =
        |labels: &str| format!("apiVersion: v1\nkind: Node\nmetadata: {{name: a, labels: {{{labels}}}}}\n");
    let large = format!("{}{}", node("rack: a, rack: b"), "# padding\n".repeat(500_000));
    assert_eq!(
        zonewise("snapshot -f -", large).json(),
        zonewise("snapshot -f -", node("rack: b")).json()
    );
}

#[test]
fn objects_with_no_separator_between_them_are_refused() {
    let node = "apiVersion: v1\nkind: Node\nmetadata: {name: a}\n";
    for first in [
        node,
        "apiVersion: v1\nkind: Secret\ndata: {}\n",
        "apiVersion: v1\nkind: List\nitems: []\n",
    ] {
        zonewise("nodes -f -", format!("{first}{node}")).assert_refused(&["line 4", "`---`"]);
    }
}

#[test]
fn an_error_about_a_whole_document_gives_its_line() {
    let (yaml, json) = (fixture("shop.yaml"), json!(items()));
    let pasted = "me@host:~$ kubectl get all -o yaml";
    let node = "apiVersion: v1\nkind: Node\nmetadata: {name: a}\n---\n";
    for (input, words) in [
        (format!("{pasted}\n{yaml}"), ["pasted command", "line 1"]),
        (format!("{pasted}\n{json:#}"), ["pasted command", "line 1"]),
        (format!("\n{node}{pasted}\n{node}"), ["pasted command", "line 6"]),
        (
            format!("{node}apiVersion: apps/v1\nkind: Deployment\n"),
            ["no metadata.name", "line 5"],
        ),
        (format!("{node}apiVersion: v1\n"), ["no `kind`", "line 5"]),
    ] {
        zonewise("nodes -f -", input).assert_refused(&words);
    }
    zonewise(
        "nodes -f shop.yaml --zone-map -",
        "$ cat zones.yaml\nus-east-1c: use1-az2",
    )
    .assert_refused(&["pasted command", "line 1"]);
}

#[test]
fn what_an_api_server_refuses_in_a_chart_is_an_error() {
    use zonewise_builders::{budget, list, replicas};
    let container = json!({"name": "main", "resources": {"requests": {"cpu": "2"}, "limits": {"cpu": "1"}}});
    let odd = json!({"name": "main", "resources": {"requests": {"cpu": "invalid type: é`, expected "}}});
    for (object, words) in [
        (
            budget("b", json!({"minAvailable": "3"})),
            "minAvailable must be a percentage",
        ),
        (
            replicas("Deployment", 1, json!({"containers": [container]})),
            "cpu is above its limit",
        ),
        (
            replicas("Deployment", 1, json!({"containers": [odd]})),
            "invalid type",
        ),
    ] {
        zonewise("what-if -f shop.yaml --apply -", list([object]).to_string()).assert_refused(&[words]);
    }
}

#[test]
fn a_dump_of_pods_that_went_wrong_is_not_passed_over_in_a_folder() {
    let pods = serde_json::to_string_pretty(&zonewise_builders::pod("it", json!({}))).unwrap();
    for damaged in [String::new(), format!("Warning: deprecated\n{pods}")] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("all.yaml"), fixture("shop.yaml")).unwrap();
        std::fs::write(folder.path().join("pods.json"), damaged).unwrap();
        zonewise(&format!("explain -f {}", folder.path().display()), "").assert_refused(&["pods.json"]);
    }
}

#[test]
fn a_snapshot_keeps_no_credential_from_a_condition() {
    let condition = json!({"type": "Launched", "status": "False", "message": "Encoded authorization failure message: hunter2"});
    let objects = ["NodeClaim", "NodePool", "EC2NodeClass"]
        .map(|kind| zonewise_builders::object(kind, "it", json!({"status": {"conditions": [condition]}})));
    let run = zonewise(
        "snapshot -f shop.yaml -f -",
        zonewise_builders::list(objects).to_string(),
    );
    assert!(
        run.stdout.matches("[redacted]").count() == 3 && !run.stdout.contains("hunter2"),
        "{}",
        run.stderr
    );
}
