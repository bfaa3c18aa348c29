//! What a pod needs besides room: an autoscaler, a webhook, a driver, a label, storage, a node's features.

use serde_json::{Value, json};
use zonewise_builders::*;
use zonewise_diagnosis::{Answer, Verdict};
use zonewise_model::Version;
use zonewise_model::keys::ZONE;

use crate::explain::*;

fn large() -> Value {
    pod("it", asking("8"))
}

fn with_karpenter(others: impl IntoIterator<Item = Value>) -> Verdict {
    explain(
        [large(), node_pool("p", json!({})), node_class(&[A, B, C])]
            .into_iter()
            .chain(others),
    )
}

fn waits_for_karpenter(verdict: &Verdict) -> bool {
    verdict
        .advice
        .iter()
        .any(|line| line.to_lowercase().starts_with("wait for karpenter"))
}

#[test]
fn karpenters_own_word_overrules_the_model() {
    assert!(waits_for_karpenter(&with_karpenter([])));
    let refusal = warning(
        &large(),
        "FailedScheduling",
        "Failed to schedule pod, no instance type has enough resources",
    );
    let verdict = with_karpenter([written_by(refusal, "karpenter")]);
    assert!(!waits_for_karpenter(&verdict));
    assert_advises(&verdict, "allow instance types with over 8");
}

#[test]
fn nobody_waits_for_a_karpenter_that_is_not_running() {
    let karpenter = app("Deployment", "kube-system", "karpenter", json!({}));
    let template = json!({"template": {"metadata": {"labels": {"app.kubernetes.io/name": "karpenter"}}}});
    let verdict = with_karpenter([with_status(
        with_spec(karpenter, template),
        json!({"replicas": 2}),
    )]);
    assert!(!waits_for_karpenter(&verdict));
    assert_advises(&verdict, "kube-system/karpenter");
}

#[test]
fn nobody_waits_for_nodes_that_never_register() {
    let registered = json!({"type": "Registered", "status": "Unknown", "reason": "NodeNotFound",
        "message": "Node not registered with cluster", "lastTransitionTime": minute(0)});
    let claim = object(
        "NodeClaim",
        "p-x",
        json!({"status": {"conditions": [{"type": "Launched", "status": "True"}, registered]}}),
    );
    let claim = with(
        labelled(claim, json!({"karpenter.sh/nodepool": "p"})),
        json!({"metadata": {"creationTimestamp": minute(0)}}),
    );
    let verdict = with_karpenter([claim, warning(&large(), "FailedScheduling", "Insufficient cpu")]);
    assert!(!waits_for_karpenter(&verdict));
    assert_advises(&verdict, "see why the instance does not join");
}

#[test]
fn the_cluster_autoscalers_refusal_gets_its_own_cure() {
    let refused_with = |pod: Value, message| {
        let event = with(
            warning(&pod, "NotTriggerScaleUp", message),
            json!({"type": "Normal"}),
        );
        explain([pod, event])
    };
    assert_advises(
        &refused_with(large(), "1 max node group size reached"),
        "raise the maximum size",
    );
    let for_gpus = pod("it", json!({"nodeSelector": {"pool": "gpu"}}));
    assert_advises(
        &refused_with(for_gpus, "1 node(s) didn't match"),
        "node-template/label/pool=gpu",
    );
}

#[test]
fn the_limit_of_pods_on_eks_is_traced_to_the_instance_type() {
    let labels =
        json!({"node.kubernetes.io/instance-type": "t3.micro", "eks.amazonaws.com/nodegroup": "small"});
    let small = with_status(
        labelled(node("a", A), labels),
        json!({"allocatable": {"pods": "1"}}),
    );
    let verdict = verdict(&cluster([small, running("other", "a"), pod("it", json!({}))]));
    assert_cause(&verdict, "t3.micro");
    assert_advises(&verdict, "prefix delegation");
}

#[test]
fn a_webhook_that_blocks_its_own_pods_is_named() {
    let service = manifest("Service", "gate", json!({"selector": {"app": "db"}}));
    let verdict = verdict(&live([
        replicas("Deployment", 1, json!({})),
        service,
        webhook("default", "gate"),
    ]));
    assert_eq!(rules(&verdict), ["webhook"]);
    assert_cause(&verdict, "check.gate.example");
    assert!(cure(&verdict, "exempt the namespace default").is_proven);
}

#[test]
fn a_missing_zone_label_is_named_and_supplied_first() {
    let bare = with_status(instance("a", A), json!({"allocatable": {"pods": "110"}}));
    let verdict = verdict(&cluster([bare, pod("it", json!({"nodeSelector": {ZONE: A}}))]));
    assert_cause(&verdict, ZONE);
    assert_eq!(verdict.cures[0].command.as_deref(), Some("zonewise run --once"));
}

#[test]
fn a_driver_is_missing_for_a_taint_that_its_daemon_set_does_not_tolerate() {
    let spec = with(
        using("data"),
        json!({"tolerations": [{"operator": "Exists"}], "nodeSelector": {ZONE: B}}),
    );
    let verdict = verdict(&cluster([
        node("a", A),
        csi_node("a", EBS, &[ZONE]),
        tainted(node("b", B), "dedicated"),
        manifest("CSINode", "b", json!({"drivers": []})),
        app("DaemonSet", "kube-system", "ebs-csi-node", json!({})),
        storage_class("gp3", EBS),
        unbound_claim("data", "gp3"),
        pod("it", spec),
    ]));
    assert_cause(&verdict, "does not tolerate the taint dedicated");
    assert!(
        verdict.cures[0].message.contains("tolerate dedicated"),
        "{:#?}",
        verdict.advice
    );
}

#[test]
fn a_volume_is_made_only_in_a_segment_that_has_room() {
    let report = |zone: &str, capacity: &str| {
        let rest = json!({"storageClassName": "lvm", "nodeTopology": {"matchLabels": {ZONE: zone}}, "capacity": capacity});
        object("CSIStorageCapacity", &format!("kube-system/{zone}"), rest)
    };
    let asking_for = |size| {
        explain([
            manifest("CSIDriver", "lvm.example", json!({"storageCapacity": true})),
            storage_class("lvm", "lvm.example"),
            report(A, "5Gi"),
            report(B, "50Gi"),
            in_class(sized_claim("data", size), "lvm"),
            pod("it", using("data")),
        ])
    };
    assert_eq!(fits(&asking_for("10Gi")), ["b"]);
    assert_eq!(rules(&asking_for("100Gi")), ["storage-capacity"]);
}

#[test]
fn declared_features_count_from_1_36() {
    let rule = json!({"action": "RestartAllContainers", "exitCodes": {"operator": "In", "values": [1]}});
    let needy = pod(
        "it",
        json!({"containers": [{"name": "main", "restartPolicy": "Never", "restartPolicyRules": [rule]}]}),
    );
    let on = |version| {
        let mut cluster = dump([needy.clone()]);
        cluster.server_version = version;
        verdict(&cluster).verdict
    };
    assert_eq!(
        [Some(Version(1, 34)), Some(Version(1, 36)), None].map(on),
        [Answer::Pass, Answer::Fail, Answer::Fail]
    );
}
