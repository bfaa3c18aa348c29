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
