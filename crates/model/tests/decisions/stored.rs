//! What a release stored must open in every later one. The texts here are never edited.

use serde_json::json;
use zonewise_builders::with;
use zonewise_model::state::{ControllerState, StateError};
use zonewise_model::{Cluster, Coverage, Kind, Quantity, Snapshot, Style};

fn decode(data: serde_json::Value) -> Result<ControllerState, StateError> {
    ControllerState::decode(&serde_json::from_value(data).unwrap())
}

#[test]
fn state_of_format_1_opens_whole() {
    let zones = r#"[{"id":"use1-az6","name":"us-east-1a","region":"us-east-1"}]"#;
    let state = decode(json!({"version": "1", "style": "id", "zones": zones})).unwrap();
    assert_eq!(state.style, Some(Style::Id));
    assert_eq!(json!(state.zones).to_string(), zones);
    assert_eq!(ControllerState::decode(&state.encode()), Ok(state));
}

#[test]
fn damaged_state_keeps_a_sound_style_and_newer_state_is_refused() {
    let damaged = decode(json!({"version": "1", "style": "id", "zones": "{"}));
    assert_eq!(
        damaged,
        Err(StateError::Damaged {
            key: "zones",
            style: Some(Style::Id)
        })
    );
    assert_eq!(decode(json!({"version": "2"})), Err(StateError::Newer(2)));
}

#[test]
fn a_snapshot_of_format_1_opens_whole_and_a_newer_one_is_refused() {
    let text = r#"{"apiVersion": "v1", "kind": "List",
        "items": [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": "shop"},
                   "spec": {"nodeName": "n", "containers": [{"resources": {"requests": {"cpu": "500m"}}}]}}],
        "zonewise": {"version": 1, "kinds": {"Pod": "all", "CSINode": "all", "Job": "refused", "Node": "some"}}}"#;
    let cluster: Cluster = serde_json::from_str(text).unwrap();
    assert_eq!(
        (
            cluster.pods[0].node.as_str(),
            cluster.pods[0].spec.request("cpu").to_string().as_str()
        ),
        ("n", "500m")
    );
    assert_eq!(
        [Kind::CSINode, Kind::Job].map(|kind| cluster.coverage[&kind]),
        [Coverage::All, Coverage::Refused]
    );
    let newer = serde_json::from_str::<Cluster>(&text.replace(r#""version": 1"#, r#""version": 99"#));
    assert!(newer.unwrap_err().to_string().contains("upgrade zonewise"));
}

#[test]
fn quantities_read_back_as_they_were_written() {
    for (text, written) in [
        ("1e3", "1k"),
        ("1.5Gi", "1536Mi"),
        ("100n", "1m"),
        (".5", "500m"),
        ("1E", "1E"),
        ("1e99", "9223372036854775807"),
    ] {
        let quantity: Quantity = text.parse().unwrap();
        assert_eq!(
            (quantity.to_string().as_str(), written.parse()),
            (written, Ok(quantity))
        );
    }
    for junk in ["", "Gi", "1GB", "1.2.3", "--1", "1e"] {
        assert!(junk.parse::<Quantity>().is_err(), "{junk}");
    }
}

#[test]
fn a_snapshot_of_format_2_opens_whole() {
    let text = r#"{"apiVersion": "v1", "kind": "List",
        "items": [{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "kata"},
                   "scheduling": {"tolerations": [{"key": "kata"}]}, "overhead": {"podFixed": {"cpu": "250m"}}}],
        "zonewise": {"version": 2, "kinds": {"RuntimeClass": "all"}, "controllerNamespace": "ops", "onlyNamespace": "shop",
                     "customResources": {"discovery": "all", "groups": {"keda.sh": "refused"}, "found": [
                         {"group": "keda.sh", "kind": "ScaledJob", "name": "j", "selectors": [{"path": "spec.nodeSelector",
                          "terms": [[{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["us-east-1a"]}]]}]}]}}}"#;
    let cluster: Cluster = serde_json::from_str(text).unwrap();
    let marked_as_old = json!({"zonewise": {"version": 4, "fromVersion": 2}});
    assert_eq!(
        json!(Snapshot(&cluster)),
        with(serde_json::from_str(text).unwrap(), marked_as_old)
    );
}

#[test]
fn a_snapshot_of_format_3_opens_whole() {
    let text = r#"{"apiVersion": "v1", "kind": "List",
        "items": [{"apiVersion": "v1", "kind": "Pod", "status": {"phase": "Pending"},
                   "metadata": {"name": "p", "namespace": "shop",
                                "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}},
                   "spec": {"nodeName": "n", "volumes": [{"name": "cache", "emptyDir": {}}]}},
                  {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
                   "metadata": {"name": "b", "namespace": "shop", "generation": 2},
                   "status": {"disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 1, "observedGeneration": 1}}],
        "zonewise": {"version": 3, "kinds": {"Pod": "all", "PodDisruptionBudget": "all"},
                     "customResources": {"discovery": null, "groups": {}, "found": []}}}"#;
    let cluster: Cluster = serde_json::from_str(text).unwrap();
    let marked_as_old = json!({"zonewise": {"version": 4, "fromVersion": 3}});
    assert_eq!(
        json!(Snapshot(&cluster)),
        with(serde_json::from_str(text).unwrap(), marked_as_old)
    );
}

#[test]
fn a_snapshot_of_format_4_opens_whole() {
    let text = r#"{"apiVersion": "v1", "kind": "List",
        "items": [{"apiVersion": "v1", "kind": "Event", "metadata": {"name": "p.e", "namespace": "shop"},
                   "involvedObject": {"kind": "Pod", "namespace": "shop", "name": "p"}, "type": "Warning",
                   "reason": "FailedMount", "message": "no disk", "lastTimestamp": "2027-01-04T12:00:00Z"}],
        "zonewise": {"version": 4, "kinds": {"Event": "all"}, "clock": "2027-01-04T12:05:00Z", "serverVersion": [1, 36],
                     "customResources": {"discovery": null, "groups": {}, "found": []}}}"#;
    let cluster: Cluster = serde_json::from_str(text).unwrap();
    assert_eq!(
        json!(Snapshot(&cluster)),
        serde_json::from_str::<serde_json::Value>(text).unwrap()
    );
}

#[test]
fn a_snapshot_of_format_1_opens_with_a_workload_that_has_no_spec() {
    let text = r#"{"apiVersion": "v1", "kind": "List",
        "items": [{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}}],
        "zonewise": {"version": 1, "kinds": {"Deployment": "some"}}}"#;
    let cluster: Cluster = serde_json::from_str(text).unwrap();
    assert_eq!(cluster.workloads_of(Kind::Deployment).len(), 1);
}

#[test]
fn in_format_1_the_toleration_that_admission_gave_is_not_endless() {
    let seconds = |version: u32, owner: &str| {
        let toleration =
            json!({"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"});
        let owners = json!([{"apiVersion": "apps/v1", "kind": owner, "name": "o", "controller": true}]);
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "ownerReferences": owners}, "spec": {"tolerations": [toleration]}});
        let snapshot = json!({"apiVersion": "v1", "kind": "List", "items": [pod], "zonewise": {"version": version, "kinds": {"Pod": "all"}}});
        let cluster: Cluster = serde_json::from_value(snapshot).unwrap();
        cluster.pods[0].spec.tolerations[0].toleration_seconds
    };
    assert_eq!(seconds(1, "ReplicaSet"), Some(300));
    assert_eq!([seconds(1, "DaemonSet"), seconds(2, "ReplicaSet")], [None, None]);
}
