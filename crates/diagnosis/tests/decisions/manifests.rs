//! What applied manifests do.

use serde_json::{Value, json};
use zonewise_builders::*;
use zonewise_diagnosis::Answer;
use zonewise_diagnosis::what_if::{Forecast, Scenario, Severity};
use zonewise_model::Kind;
use zonewise_model::keys::ZONE;

use crate::what_if::*;

fn apply(objects: Vec<Value>, manifests: &[Value]) -> Forecast {
    play(objects, manifests, Scenario::default())
}

fn container(more: Value) -> Value {
    json!({"containers": [with(json!({"name": "main", "image": "app:1"}), more)]})
}

#[test]
fn every_applied_object_is_accounted_for() {
    let custom = |api_version, kind, spec| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "it"}, "spec": spec});
    let spec = replicas(Kind::Deployment, 500, asking("1"))["spec"].take();
    for (object, verdict) in [
        (
            custom("argoproj.io/v1alpha1", "Rollout", spec.clone()),
            Answer::Fail,
        ),
        (custom("apps/v1", "DEPLOYMENT", spec), Answer::Unknown),
        (
            custom("postgresql.cnpg.io/v1", "Cluster", json!({"instances": 3})),
            Answer::Unknown,
        ),
        (
            custom(
                "monitoring.coreos.com/v1",
                "ServiceMonitor",
                json!({"endpoints": []}),
            ),
            Answer::Pass,
        ),
        (custom("v1", "Secret", json!({})), Answer::Pass),
    ] {
        assert_eq!(
            apply(Vec::new(), &[object.clone(), namespace("default")]).verdict,
            verdict,
            "{object}"
        );
    }
}

#[test]
fn any_change_to_a_template_rolls_out_and_a_default_is_no_change() {
    let spec = |more| with(one_a_node(), container(more));
    let rolls = |more| {
        !apply(
            running_workload(Kind::Deployment, 3, spec(json!({}))),
            &[replicas(Kind::Deployment, 3, spec(more))],
        )
        .is_fine()
    };
    assert!(rolls(json!({"envFrom": [{"configMapRef": {"name": "new"}}]})));
    assert!(rolls(json!({"readinessProbe": {"httpGet": {"port": 80}}})));
    assert!(!rolls(
        json!({"imagePullPolicy": "IfNotPresent", "terminationMessagePolicy": "File", "resources": {}})
    ));
}

#[test]
fn a_rollout_that_is_held_on_purpose_is_not_stuck() {
    let too_large = container(json!({"resources": {"requests": {"cpu": "5"}}}));
    for (kind, spec, after, is_fine) in [
        (Kind::Deployment, json!({"paused": true}), 3, true),
        (
            Kind::StatefulSet,
            json!({"updateStrategy": {"type": "OnDelete"}}),
            3,
            true,
        ),
        (
            Kind::StatefulSet,
            json!({"updateStrategy": {"rollingUpdate": {"partition": 3}}}),
            3,
            true,
        ),
        (
            Kind::StatefulSet,
            json!({"updateStrategy": {"rollingUpdate": {"partition": 2}}}),
            2,
            false,
        ),
        (Kind::DaemonSet, json!({}), 2, false),
        (
            Kind::DaemonSet,
            json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}),
            3,
            false,
        ),
    ] {
        let outcome = apply(
            running_workload(kind, 3, container(json!({}))),
            &[with_spec(replicas(kind, 3, too_large.clone()), spec.clone())],
        );
        assert_eq!(
            (it(&outcome).after, outcome.is_fine()),
            (after, is_fine),
            "{kind} {spec}"
        );
    }
}

#[test]
fn an_autoscalers_minimum_has_to_fit() {
    let spec =
        json!({"scaleTargetRef": {"kind": "Deployment", "name": "it"}, "minReplicas": 4, "maxReplicas": 9});
    let autoscaler = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "it"}, "spec": spec});
    let spec = json!({"scaleTargetRef": {"name": "it"}, "minReplicaCount": 4});
    let keda = json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": {"name": "it"}, "spec": spec});
    for autoscaler in [autoscaler, keda] {
        let outcome = apply(running_workload(Kind::Deployment, 2, one_a_node()), &[autoscaler]);
        assert_eq!(
            (it(&outcome).wanted, it(&outcome).after, it(&outcome).severity),
            (4, 3, Severity::Degraded)
        );
    }
}

#[test]
fn two_replicas_cannot_have_one_disk_on_two_nodes() {
    let claim = with_spec(
        bound_claim("data", "pv"),
        json!({"accessModes": ["ReadWriteOnce"]}),
    );
    let mut storage = vec![claim, csi_volume("pv", EBS, "1Gi")];
    storage.extend(["a", "b", "c"].map(|node| csi_node(node, EBS, &[ZONE])));
    let outcome = apply(
        storage,
        &[replicas(Kind::Deployment, 2, with(one_a_node(), using("data")))],
    );
    assert_eq!((it(&outcome).after, rules(&outcome)), (1, vec!["volume-held"]));
}

#[test]
fn applied_pods_are_preempted_like_any_others() {
    let urgent = scaled(
        workload(
            Kind::Deployment,
            "urgent",
            with(asking("4"), json!({"priorityClassName": "high"})),
        ),
        2,
    );
    let outcome = apply(
        vec![priority_class("high", 10)],
        &[replicas(Kind::Deployment, 3, asking("4")), urgent],
    );
    assert_eq!((it(&outcome).after, it(&outcome).at_worst), (1, 1));
}

#[test]
fn a_soft_spread_is_followed_where_there_is_room() {
    let soft = spread(json!({"whenUnsatisfiable": "ScheduleAnyway"}));
    let outcome = apply(Vec::new(), &[replicas(Kind::Deployment, 6, soft)]);
    assert_eq!(
        Vec::from_iter(it(&outcome).zones.iter().map(|zone| zone.after)),
        [2, 2, 2]
    );
}

#[test]
fn a_soft_spread_outweighs_a_zone_with_emptier_nodes() {
    let soft = with(
        spread(json!({"whenUnsatisfiable": "ScheduleAnyway"})),
        asking("100m"),
    );
    let uneven = vec![node("a2", A), hog("x", "b", "1"), hog("y", "c", "2")];
    let outcome = apply(uneven, &[replicas(Kind::Deployment, 6, soft)]);
    let counts = Vec::from_iter(it(&outcome).zones.iter().map(|zone| zone.after));
    assert!(counts.iter().all(|count| (1..=3).contains(count)), "{counts:?}");
}

fn claim_of_class(class: &str, mode: &str, size: &str) -> Value {
    with_spec(
        in_class(sized_claim("data", size), class),
        json!({"accessModes": [mode]}),
    )
}

fn immediate(name: &str, provisioner: &str) -> Value {
    with(
        storage_class(name, provisioner),
        json!({"volumeBindingMode": "Immediate"}),
    )
}

#[test]
fn a_new_claim_that_nothing_provisions_needs_a_volume_that_exists() {
    let local = immediate("local", "kubernetes.io/no-provisioner");
    let spare = manifest(
        "PersistentVolume",
        "pv",
        json!({"storageClassName": "local", "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]}),
    );
    let chart = [
        claim_of_class("local", "ReadWriteOnce", "1Gi"),
        replicas(Kind::Deployment, 1, using("data")),
    ];
    let afters = [
        vec![local.clone()],
        vec![local, spare.clone()],
        vec![],
        vec![spare],
    ]
    .map(|storage| it(&apply(storage, &chart)).after);
    assert_eq!(afters, [0, 1, 0, 1]);
}

#[test]
fn a_volume_whose_zone_the_provisioner_picks_passes_only_if_its_pod_could_follow() {
    let verdicts = [json!({}), json!({"nodeSelector": {ZONE: A}})].map(|selector| {
        let mut storage = vec![immediate("eager", EBS)];
        storage.extend(["a", "b", "c"].map(|node| csi_node(node, EBS, &[ZONE])));
        let chart = [
            claim_of_class("eager", "ReadWriteOnce", "1Gi"),
            replicas(Kind::Deployment, 1, with(using("data"), selector)),
        ];
        apply(storage, &chart).verdict
    });
    assert_eq!(verdicts, [Answer::Pass, Answer::Unknown]);
}

#[test]
fn a_new_shared_file_system_serves_every_zone() {
    for (provisioner, driver, keys) in [
        ("efs.csi.aws.com", "efs.csi.aws.com", &[ZONE][..]),
        ("nfs.csi.k8s.io", "nfs.csi.k8s.io", &[]),
        ("example.com/nfs", EBS, &[ZONE]),
    ] {
        let mut storage = vec![immediate("shared", provisioner)];
        storage.extend(["a", "b", "c"].map(|node| csi_node(node, driver, keys)));
        let chart = [
            claim_of_class("shared", "ReadWriteMany", "1Gi"),
            replicas(Kind::Deployment, 3, with(using("data"), spread(json!({})))),
        ];
        assert_eq!(apply(storage, &chart).verdict, Answer::Pass, "{provisioner}");
    }
}

#[test]
fn a_quota_that_refuses_a_claim_or_a_workload_withholds_the_all_clear() {
    let chart = [
        sized_claim("data", "20Gi"),
        replicas(Kind::Deployment, 1, json!({})),
    ];
    for (resource, hard, used, verdict) in [
        ("requests.storage", "30Gi", "10Gi", Answer::Pass),
        ("requests.storage", "30Gi", "11Gi", Answer::Unknown),
        ("count/deployments.apps", "2", "1", Answer::Pass),
        ("count/deployments.apps", "2", "2", Answer::Unknown),
    ] {
        let quota = with_status(quota(json!({resource: hard})), json!({"used": {resource: used}}));
        assert_eq!(apply(vec![quota], &chart).verdict, verdict, "{resource} {used}");
    }
}

#[test]
fn small_pods_that_cannot_share_a_node_use_up_a_pools_limits_by_whole_nodes() {
    for limits in [json!({"nodes": "2"}), json!({"cpu": "2"})] {
        let pool = with_spec(node_pool("p", json!({})), json!({"limits": limits}));
        let chart = [replicas(Kind::Deployment, 8, with(one_a_node(), asking("100m")))];
        assert_eq!(
            it(&apply(vec![pool, node_class(&[A, B, C])], &chart)).after_new_nodes,
            5,
            "{limits}"
        );
    }
}

#[test]
fn a_stateful_set_stops_as_many_pods_at_once_as_it_allows() {
    let lowest = [1, 2].map(|most| {
        let strategy = json!({"updateStrategy": {"rollingUpdate": {"maxUnavailable": most}}});
        let changed = with_spec(
            replicas(Kind::StatefulSet, 3, container(json!({"image": "app:2"}))),
            strategy,
        );
        let outcome = apply(
            running_workload(Kind::StatefulSet, 3, container(json!({}))),
            &[changed],
        );
        (it(&outcome).lowest, it(&outcome).after, it(&outcome).outdated)
    });
    assert_eq!(lowest, [(2, 3, 0), (1, 3, 0)]);
}
