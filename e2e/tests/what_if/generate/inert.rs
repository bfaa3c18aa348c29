//! The fields that the table classes as of no effect. The real control plane checks that they have none.

use serde_json::{Value, json};
use zonewise_model::fields::{Class, Fields, POD_SPEC, WORKLOAD_SPEC, class_of};

use super::Dice;
use super::workload::{Kind, Workload};

fn names(fields: Fields) -> Vec<&'static str> {
    let inert = fields
        .iter()
        .filter(|(class, _)| matches!(class, Class::NoEffect(_)));
    inert.flat_map(|(_, names)| *names).copied().collect()
}

/// Sets one of those in the pods' template, which is enough for a rollout.
pub fn edit_template(dice: &mut Dice, workload: &mut Workload) {
    let Some(Class::Within(container)) = class_of(POD_SPEC, &["containers"]) else {
        panic!("the table has no containers")
    };
    let (fields, object) = if dice.chance(50) {
        (POD_SPEC, &mut workload.pod)
    } else {
        (container, &mut workload.container)
    };
    let name = dice.pick(&names(fields));
    match in_template(name) {
        Some(value) if object[name] != value => object[name] = value,
        _ => edit_template(dice, workload),
    }
}

pub fn edit_spec(dice: &mut Dice, workload: &mut Workload) {
    for name in names(WORKLOAD_SPEC) {
        if let Some(value) = in_spec(name, workload.kind).filter(|_| dice.chance(15)) {
            workload.spec[name] = value;
        }
    }
}

/// `None` for a field that is set elsewhere, or that cannot be set alone.
fn in_template(name: &str) -> Option<Value> {
    let probe = json!({"httpGet": {"port": 80}});
    Some(match name {
        "automountServiceAccountToken" | "enableServiceLinks" => json!(false),
        "hostIPC" | "setHostnameAsFQDN" | "shareProcessNamespace" | "stdin" | "stdinOnce" | "tty" => {
            json!(true)
        }
        "hostname" | "serviceAccountName" | "subdomain" => json!("other"),
        "terminationMessagePath" | "workingDir" => json!("/other"),
        "args" | "command" => json!(["serve"]),
        "livenessProbe" | "readinessProbe" | "startupProbe" => probe,
        "lifecycle" => json!({"preStop": probe}),
        "dnsConfig" => json!({"searches": ["example.com"]}),
        "dnsPolicy" => json!("Default"),
        "env" => json!([{"name": "MODE", "value": "other"}]),
        "envFrom" => json!([{"configMapRef": {"name": "other"}}]),
        "hostAliases" => json!([{"ip": "127.0.0.1", "hostnames": ["other"]}]),
        "imagePullPolicy" => json!("Always"),
        "imagePullSecrets" => json!([{"name": "other"}]),
        "readinessGates" => json!([{"conditionType": "PodScheduled"}]),
        "resizePolicy" => json!([{"resourceName": "cpu", "restartPolicy": "NotRequired"}]),
        "securityContext" => json!({"runAsUser": 1000}),
        "terminationGracePeriodSeconds" => json!(5),
        "terminationMessagePolicy" => json!("FallbackToLogsOnError"),
        "ephemeralContainers"
        | "hostPID"
        | "hostnameOverride"
        | "image"
        | "restartPolicy"
        | "serviceAccount"
        | "volumeDevices"
        | "volumeMounts" => return None,
        other => panic!("the table's field {other} needs a value here"),
    })
}

fn in_spec(name: &str, kind: Kind) -> Option<Value> {
    let (value, kinds): (Value, &[Kind]) = match name {
        "minReadySeconds" => (json!(1), &[Kind::Deployment]),
        "progressDeadlineSeconds" => (json!(2), &[Kind::Deployment]),
        "revisionHistoryLimit" => (json!(0), &[Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet]),
        "persistentVolumeClaimRetentionPolicy" => (json!({"whenScaled": "Delete"}), &[Kind::StatefulSet]),
        "activeDeadlineSeconds" | "ttlSecondsAfterFinished" => (json!(3600), &[Kind::Job]),
        "completionMode" | "manualSelector" | "serviceName" | "successPolicy" => return None,
        // It needs `backoffLimitPerIndex`, and is drawn with that.
        "maxFailedIndexes" => return None,
        // Only a CronJob has these.
        "concurrencyPolicy"
        | "failedJobsHistoryLimit"
        | "schedule"
        | "startingDeadlineSeconds"
        | "successfulJobsHistoryLimit"
        | "timeZone" => return None,
        other => panic!("the table's field {other} needs a value here"),
    };
    kinds.contains(&kind).then_some(value)
}
