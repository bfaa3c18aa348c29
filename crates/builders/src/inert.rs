//! A value for each field of a pod that is classed as having no effect, so that real clusters can check that.

use serde_json::{Value, json};

/// Each by its path in a pod's spec. A value for `containers.x` goes into a container, and one for `volumes.x`
/// is a volume's source.
pub fn pod_fields() -> Vec<(&'static str, Value)> {
    let probe = json!({"tcpSocket": {"port": 80}});
    let secret = json!({"name": "disk"});
    vec![
        ("automountServiceAccountToken", json!(false)),
        ("dnsConfig", json!({"searches": ["example.com"]})),
        ("dnsPolicy", json!("Default")),
        ("enableServiceLinks", json!(false)),
        ("hostAliases", json!([{"ip": "10.0.0.1", "hostnames": ["db"]}])),
        ("hostIPC", json!(true)),
        ("hostPID", json!(true)),
        ("hostname", json!("db")),
        ("hostnameOverride", json!("db.example.com")),
        ("imagePullSecrets", json!([secret])),
        ("readinessGates", json!([{"conditionType": "Ready"}])),
        ("restartPolicy", json!("Always")),
        ("securityContext", json!({"runAsUser": 1000, "fsGroup": 1000})),
        ("serviceAccount", json!("default")),
        ("serviceAccountName", json!("default")),
        ("setHostnameAsFQDN", json!(true)),
        ("shareProcessNamespace", json!(true)),
        ("subdomain", json!("peers")),
        ("terminationGracePeriodSeconds", json!(5)),
        ("containers.args", json!(["--quiet"])),
        ("containers.command", json!(["serve"])),
        ("containers.env", json!([{"name": "MODE", "value": "fast"}])),
        (
            "containers.envFrom",
            json!([{"configMapRef": {"name": "settings"}}]),
        ),
        ("containers.image", json!("app:2")),
        ("containers.imagePullPolicy", json!("Never")),
        (
            "containers.lifecycle",
            json!({"preStop": {"exec": {"command": ["stop"]}}}),
        ),
        ("containers.livenessProbe", probe.clone()),
        ("containers.readinessProbe", probe.clone()),
        (
            "containers.resizePolicy",
            json!([{"resourceName": "cpu", "restartPolicy": "NotRequired"}]),
        ),
        (
            "containers.securityContext",
            json!({"readOnlyRootFilesystem": true}),
        ),
        ("containers.startupProbe", probe),
        ("containers.stdin", json!(true)),
        ("containers.stdinOnce", json!(true)),
        ("containers.terminationMessagePath", json!("/end")),
        (
            "containers.terminationMessagePolicy",
            json!("FallbackToLogsOnError"),
        ),
        ("containers.tty", json!(true)),
        ("containers.workingDir", json!("/srv")),
        (
            "volumes.azureFile",
            json!({"secretName": "disk", "shareName": "data"}),
        ),
        ("volumes.cephfs", json!({"monitors": ["10.0.0.1:6789"]})),
        ("volumes.configMap", json!({"name": "settings"})),
        ("volumes.csi", json!({"driver": "scarce.csi.example.com"})),
        (
            "volumes.downwardAPI",
            json!({"items": [{"path": "name", "fieldRef": {"fieldPath": "metadata.name"}}]}),
        ),
        ("volumes.fc", json!({"wwids": ["3600508b400105e21"]})),
        ("volumes.flexVolume", json!({"driver": "example.com/disk"})),
        ("volumes.flocker", json!({"datasetName": "data"})),
        (
            "volumes.gitRepo",
            json!({"repository": "https://example.com/app.git"}),
        ),
        (
            "volumes.glusterfs",
            json!({"endpoints": "gluster", "path": "data"}),
        ),
        ("volumes.hostPath", json!({"path": "/data"})),
        ("volumes.image", json!({"reference": "data:1"})),
        ("volumes.nfs", json!({"server": "10.0.0.1", "path": "/data"})),
        ("volumes.photonPersistentDisk", json!({"pdID": "data"})),
        (
            "volumes.projected",
            json!({"sources": [{"configMap": {"name": "settings"}}]}),
        ),
        (
            "volumes.quobyte",
            json!({"registry": "10.0.0.1:7861", "volume": "data"}),
        ),
        (
            "volumes.scaleIO",
            json!({"gateway": "https://10.0.0.1", "system": "s", "volumeName": "data", "secretRef": secret}),
        ),
        ("volumes.secret", json!({"secretName": "disk"})),
        ("volumes.storageos", json!({"volumeName": "data"})),
    ]
}

/// These cannot stand alone in a new pod, as they refer to another of its fields or are added later.
pub const DEPENDENT: [&str; 9] = [
    "ephemeralContainers",
    "resources.claims",
    "containers.resources.claims",
    "containers.ports.name",
    "containers.volumeDevices",
    "containers.volumeMounts",
    "volumes.ephemeral.volumeClaimTemplate.spec.dataSource",
    "volumes.ephemeral.volumeClaimTemplate.spec.dataSourceRef",
    "initContainers",
];

/// Sets one of the [`pod_fields`] in `spec`.
pub fn set(spec: &mut Value, (path, value): (&str, Value)) {
    match path.split_once('.') {
        Some(("containers", field)) => spec["containers"][0][field] = value,
        Some((_, source)) => {
            let mut volumes = spec["volumes"].as_array().cloned().unwrap_or_default();
            volumes.push(json!({"name": format!("inert-{}", volumes.len()), source: value}));
            spec["volumes"] = volumes.into();
        }
        None => spec[path] = value,
    }
}
