//! What the API server and the kubelet add to a pod. No report reads it, and it is most of a real pod's 7 KB.

use fastrand::Rng;
use serde_json::{Value, json};

use super::CREATED;

pub fn add_to(pod: &mut Value, rng: &mut Rng) {
    let mut digest = || format!("{:032x}{:032x}", rng.u128(..), rng.u128(..));
    pod["metadata"]["annotations"] =
        json!({"checksum/config": digest(), "prometheus.io/scrape": "true", "prometheus.io/port": "9090"});
    let mount = json!({"name": "kube-api-access", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": true});
    let probe = |path| json!({"httpGet": {"path": path, "port": 8080, "scheme": "HTTP"}, "timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3});
    let mut statuses = Vec::new();
    for container in pod["spec"]["containers"].as_array_mut().into_iter().flatten() {
        let defaults = json!({
            "volumeMounts": [mount], "livenessProbe": probe("/healthz"), "readinessProbe": probe("/readyz"),
            "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "imagePullPolicy": "IfNotPresent",
            "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        });
        json_patch::merge(container, &defaults);
        statuses.push(json!({
            "name": container["name"], "image": container["image"], "resources": container["resources"],
            "imageID": format!("registry.example.com/image@sha256:{}", digest()), "containerID": format!("containerd://{}", digest()),
            "state": {"running": {"startedAt": CREATED}}, "lastState": {}, "ready": true, "started": true, "restartCount": 0,
            "volumeMounts": [mount], "user": {"linux": {"uid": 65532, "gid": 65532, "supplementalGroups": [65532]}},
        }));
    }
    let sources = json!([
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}]}},
    ]);
    push(
        &mut pod["spec"]["volumes"],
        json!({"name": "kube-api-access", "projected": {"sources": sources, "defaultMode": 420}}),
    );
    for taint in ["not-ready", "unreachable"] {
        let toleration = json!({"key": format!("node.kubernetes.io/{taint}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
        push(&mut pod["spec"]["tolerations"], toleration);
    }
    if pod["spec"]["nodeName"].is_string() {
        pod["status"]["containerStatuses"] = statuses.into();
        for kind in ["PodReadyToStartContainers", "Initialized", "ContainersReady"] {
            push(
                &mut pod["status"]["conditions"],
                json!({"type": kind, "status": "True", "lastTransitionTime": CREATED}),
            );
        }
    }
    let entry = |manager, fields: Value| json!({"manager": manager, "operation": "Update", "apiVersion": "v1", "time": CREATED, "fieldsType": "FieldsV1", "fieldsV1": fields});
    let of_controller = json!({"f:metadata": field_set(&pod["metadata"]), "f:spec": field_set(&pod["spec"])});
    let of_kubelet = json!({"f:status": field_set(&pod["status"])});
    pod["metadata"]["managedFields"] = json!([
        entry("kube-controller-manager", of_controller),
        entry("kubelet", of_kubelet)
    ]);
}

fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}

/// The shape of `managedFields`: every key, and no value.
fn field_set(value: &Value) -> Value {
    let key_of = |item: &Value| {
        ["name", "type"]
            .into_iter()
            .find_map(|key| Some(format!("k:{}", json!({key: item.get(key)?}))))
    };
    match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| (format!("f:{key}"), field_set(value)))
            .collect(),
        Value::Array(items) => items
            .iter()
            .filter_map(|item| Some((key_of(item)?, field_set(item))))
            .collect(),
        _ => json!({}),
    }
}
