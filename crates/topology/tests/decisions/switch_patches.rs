//! Which objects the plan's commands may edit, and what it says of the pods that then restart.

use serde_json::{Value, json};
use zonewise_builders::*;
use zonewise_model::Kind;
use zonewise_model::keys::{HOSTNAME, ZONE};
use zonewise_topology::switch::Finding;

use crate::switch::{in_a, plan};

fn finding(objects: impl IntoIterator<Item = Value>) -> Finding {
    plan(objects).findings.remove(0)
}

#[test]
fn the_plan_patches_nothing_that_has_an_owner() {
    let prefers = json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution":
        [{"weight": 1, "preference": term(ZONE, "In", &[A])}]}}});
    let in_zone = json!({"matchLabels": {ZONE: A}});
    let spreads = json!({"topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": HOSTNAME, "labelSelector": in_zone}]});
    for object in [
        workload(Kind::StatefulSet, "w", in_a()),
        workload(Kind::ReplicaSet, "w", in_a()),
        workload(Kind::Deployment, "w", prefers),
        workload(Kind::Deployment, "w", spreads),
        class("Immediate", &[A]),
        labelled(object(Kind::PersistentVolume, "pv", json!({})), json!({ZONE: A})),
        object(Kind::RuntimeClass, "kata", json!({"scheduling": in_a()})),
        budget("b", json!({"selector": in_zone})),
    ] {
        assert!(finding([object.clone()]).command.is_some(), "{object}");
        let finding = finding([operated(object)]);
        assert!(
            finding.command.is_none() && finding.fix.contains("Database main owns"),
            "{finding:#?}"
        );
    }
}

#[test]
fn the_plan_names_a_restart_and_has_no_command_for_an_outage() {
    let of = |kind, replicas, spec| {
        let pods =
            (0..replicas).map(|number| owned(bound_pod(&format!("w-{number}"), "a", in_a()), kind, "w"));
        finding(pods.chain([with_spec(scaled(workload(kind, "w", in_a()), replicas), spec)]))
    };
    for (kind, replicas) in [
        (Kind::Deployment, 1),
        (Kind::StatefulSet, 2),
        (Kind::DaemonSet, 1),
    ] {
        let finding = of(kind, replicas, json!({}));
        assert!(
            finding.command.is_some() && finding.fix.contains("then restarts its"),
            "{finding:#?}"
        );
    }
    let recreate = json!({"strategy": {"type": "Recreate"}});
    for finding in [
        of(Kind::StatefulSet, 1, json!({})),
        of(Kind::Deployment, 3, recreate),
    ] {
        assert!(
            finding.command.is_none() && finding.fix.contains("A last resort"),
            "{finding:#?}"
        );
    }
}
