//! A workload's pods, as its controller and admission make them.

use serde_json::{Value, json};
use zonewise_builders::*;
use zonewise_diagnosis::Replicas;
use zonewise_model::Kind;
use zonewise_model::keys::{HOSTNAME, ZONE};

use crate::explain::*;

#[test]
fn missing_replicas_are_judged_together() {
    let four = explain([replicas(Kind::Deployment, 4, one_a_node())]);
    assert_eq!(fits(&four), ["a", "b", "c"]);
    assert_eq!(
        four.replicas,
        Some(Replicas {
            wanted: 4,
            running: 0,
            reachable: 3,
            outdated: 0
        })
    );
    assert_eq!(rules(&four), ["pod-anti-affinity"]);
    assert_eq!(
        rules(&explain([replicas(Kind::Deployment, 3, one_a_node())])),
        [""; 0]
    );
    assert_advises(
        &explain([replicas(Kind::Deployment, 5, one_a_node())]),
        "add 2 nodes",
    );
}

#[test]
fn a_healthy_stateful_set_is_asked_about_a_replacement() {
    let member = |(ordinal, node): (usize, &str)| {
        owned(
            bound_pod(&format!("it-{ordinal}"), node, one_a_node()),
            Kind::StatefulSet,
            "it",
        )
    };
    let pods = ["a", "b", "c"].into_iter().enumerate().map(member);
    let healthy = explain(pods.clone().chain([replicas(Kind::StatefulSet, 3, one_a_node())]));
    assert_eq!((rules(&healthy), fits(&healthy)), (vec![], vec!["c"]));

    let cordoned = with_spec(node("a", A), json!({"unschedulable": true}));
    let trapped = explain(pods.chain([replicas(Kind::StatefulSet, 3, one_a_node()), cordoned]));
    assert_eq!(trapped.replaces.as_deref(), Some("default/it-0"));
    assert_advises(&trapped, "kubectl uncordon a");
}

fn used_quota(hard: Value, used: Value) -> Value {
    with_status(quota(hard), json!({"used": used}))
}

#[test]
fn a_quota_stops_the_replicas_that_pass_it() {
    let verdict = explain([
        replicas(Kind::Deployment, 5, asking("1")),
        used_quota(json!({"requests.cpu": "4"}), json!({"requests.cpu": "1"})),
    ]);
    assert_eq!(
        (rules(&verdict), verdict.replicas.unwrap().reachable),
        (vec!["quota"], 3)
    );
    assert_advises(&verdict, "raise the quota team to requests.cpu=6");

    let unset = explain([
        replicas(Kind::Deployment, 1, asking("1")),
        used_quota(json!({"limits.memory": "4Gi"}), json!({})),
    ]);
    assert_cause(
        &unset,
        "counts limits.memory, which its container main does not set",
    );

    let scoped = with_spec(
        used_quota(json!({"pods": "0"}), json!({})),
        json!({"scopes": ["BestEffort"]}),
    );
    assert_eq!(
        rules(&explain([replicas(Kind::Deployment, 1, asking("1")), scoped])),
        [""; 0]
    );
}

#[test]
fn a_limit_range_fills_in_requests_and_refuses_others() {
    let range = |item| {
        manifest(
            Kind::LimitRange,
            "range",
            json!({"limits": [with(item, json!({"type": "Container"}))]}),
        )
    };
    let bare = replicas(Kind::Deployment, 1, json!({"containers": [{"name": "main"}]}));
    assert_eq!(
        rules(&explain([bare, range(json!({"defaultRequest": {"cpu": "5"}}))])),
        ["resources"]
    );
    let large = explain([
        replicas(Kind::Deployment, 1, asking("2")),
        range(json!({"max": {"cpu": "1"}})),
    ]);
    assert_eq!(rules(&large), ["limit-range"]);
}

#[test]
fn a_runtime_class_adds_its_selector_and_overhead() {
    let class = object(
        Kind::RuntimeClass,
        "kata",
        json!({"scheduling": {"nodeSelector": {ZONE: B}}, "overhead": {"podFixed": {"cpu": "1"}}}),
    );
    let sandboxed = |cpu| {
        replicas(
            Kind::Deployment,
            1,
            with(asking(cpu), json!({"runtimeClassName": "kata"})),
        )
    };
    assert_eq!(fits(&explain([sandboxed("3"), class.clone()])), ["b"]);
    assert_eq!(rules(&explain([sandboxed("3500m"), class])), ["resources"]);
    assert_eq!(rules(&verdict(&live([sandboxed("1")]))), ["runtime-class"]);
}

#[test]
fn only_on_eks_does_asking_for_a_gpu_tolerate_its_taint() {
    const GPU: &str = "nvidia.com/gpu";
    let gpu_node = |version| {
        with_status(
            tainted(node("g", A), GPU),
            json!({"allocatable": {GPU: "1"}, "nodeInfo": {"kubeletVersion": version}}),
        )
    };
    let trainer = replicas(
        Kind::Deployment,
        1,
        json!({"containers": [{"resources": {"limits": {GPU: "1"}}}]}),
    );
    assert_eq!(
        fits(&explain([trainer.clone(), gpu_node("v1.34.1-eks-113cf36")])),
        ["g"]
    );
    assert!(explain([trainer, gpu_node("v1.34.1")]).fits.is_empty());
}

#[test]
fn match_label_keys_reads_the_hash_that_the_controller_will_add() {
    let term = json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "db"}}, "matchLabelKeys": ["pod-template-hash"]});
    let spec = pod_anti_affinity(term);
    let stranger = |node: &str| {
        labelled(
            running(&format!("old-{node}"), node),
            json!({"pod-template-hash": "old"}),
        )
    };
    let verdict = explain(["a", "b", "c"].map(stranger).into_iter().chain([replicas(
        Kind::Deployment,
        3,
        spec,
    )]));
    assert_eq!((rules(&verdict), fits(&verdict).len()), (vec![], 3));
}

#[test]
fn the_newest_default_class_serves_a_claim_that_names_none() {
    let default = |name, created, zone| {
        let annotations = json!({"storageclass.kubernetes.io/is-default-class": "true"});
        with(
            class("WaitForFirstConsumer", &[zone]),
            json!({"metadata": {"name": name, "creationTimestamp": created, "annotations": annotations}}),
        )
    };
    let set = with_spec(
        replicas(Kind::StatefulSet, 1, json!({})),
        json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}),
    );
    let classes = [
        default("a", "2024-01-01T00:00:00Z", A),
        default("b", "2026-01-01T00:00:00Z", B),
        default("c", "2025-01-01T00:00:00Z", C),
    ];
    assert_eq!(fits(&explain(classes.into_iter().chain([set]))), ["b"]);
}

#[test]
fn a_daemon_set_needs_room_on_every_node() {
    let verdict = explain([replicas(Kind::DaemonSet, 1, asking("1")), hog("hog", "b", "4")]);
    assert_eq!(
        verdict.replicas,
        Some(Replicas {
            wanted: 3,
            running: 0,
            reachable: 2,
            outdated: 0
        })
    );
    assert_advises(&verdict, "system-node-critical");
}

#[test]
fn a_refusal_that_kubernetes_has_recorded_is_quoted() {
    let failure = json!({"type": "ReplicaFailure", "status": "True", "message": "denied by a webhook"});
    let refused = explain([with_status(
        replicas(Kind::Deployment, 1, json!({})),
        json!({"conditions": [failure]}),
    )]);
    assert_eq!(
        refused.reported.as_deref(),
        Some("ReplicaFailure: denied by a webhook")
    );
    assert_eq!(rules(&refused), ["replica-failure"]);

    let unscheduled =
        json!({"type": "PodScheduled", "status": "False", "message": "0/3 nodes are available"});
    let waiting = explain([with_status(
        pod("it", json!({})),
        json!({"conditions": [unscheduled]}),
    )]);
    assert_eq!(
        waiting.reported.as_deref(),
        Some("PodScheduled is False: 0/3 nodes are available")
    );
}

#[test]
fn a_new_image_is_a_rollout_before_its_replica_set_exists() {
    let spec = |image: &str| with(one_a_node(), json!({"containers": [{"image": image}]}));
    let hash = json!({"pod-template-hash": "1"});
    let set = with(
        replicas(Kind::ReplicaSet, 3, spec("v1")),
        json!({"metadata": {"name": "it-1"}, "spec": {"template": {"metadata": {"labels": hash}}}}),
    );
    let member = |node: &str| {
        labelled(
            owned(bound_pod(node, node, spec("v1")), Kind::ReplicaSet, "it-1"),
            hash.clone(),
        )
    };
    let old = ["a", "b", "c"]
        .map(member)
        .into_iter()
        .chain([owned(set, Kind::Deployment, "it")]);
    let with_image = |image| explain(old.clone().chain([replicas(Kind::Deployment, 3, spec(image))]));
    assert_eq!(rules(&with_image("v1")), [""; 0]);
    assert_cause(&with_image("v2"), "the rollout is deadlocked");
}

#[test]
fn an_old_snapshot_does_not_show_how_many_pods_a_job_still_needs() {
    let mut job = replicas(Kind::Job, 1, one_a_node());
    job["spec"]["parallelism"] = json!(10);
    let mut cluster = live([job]);
    for (format, is_open) in [(2, true), (3, false)] {
        cluster.oldest_format = Some(format);
        let gap = "the Job's completions, which this old snapshot lacks";
        assert_eq!(not_judged(&verdict(&cluster)).contains(&gap), is_open);
    }
}

#[test]
fn replicas_that_share_a_disk_are_not_promised_to_run() {
    let codes = [1, 2].map(|count| {
        let claim = with_spec(
            bound_claim("data", "pv"),
            json!({"accessModes": ["ReadWriteOnce"]}),
        );
        let verdict = explain([
            claim,
            csi_volume("pv", EBS, "1Gi"),
            replicas(Kind::Deployment, count, using("data")),
        ]);
        verdict
            .gaps
            .iter()
            .any(|gap| gap.code == "shared-volume" && gap.withholds)
    });
    assert_eq!(codes, [false, true]);
}

#[test]
fn no_command_patches_a_constraint_that_has_moved_in_the_template() {
    let (by_zone, by_host) = (
        hard_spread("db", ZONE, 1),
        hard_spread("db", "kubernetes.io/hostname", 5),
    );
    let has_command = [json!([by_zone]), json!([by_host, by_zone])].map(|of_template| {
        let spec = |spreads: &Value| json!({"topologySpreadConstraints": spreads, "nodeSelector": {ZONE: A}});
        let of_pod = json!([with(by_zone.clone(), json!({"nodeAffinityPolicy": "Ignore"}))]);
        let stuck = owned(pod("it", spec(&of_pod)), Kind::Deployment, "web");
        let verdict = explain([
            stuck,
            running("first", "a"),
            workload(Kind::Deployment, "web", spec(&of_template)),
        ]);
        let cure = verdict
            .cures
            .iter()
            .find(|cure| cure.message.contains("spread"))
            .unwrap();
        cure.command.is_some()
    });
    assert_eq!(has_command, [true, false]);
}
