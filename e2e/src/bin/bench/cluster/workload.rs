//! A controller, its pods and its Service.

use serde_json::{Value, json};
use zonewise_builders::keys::HOSTNAME;
use zonewise_builders::{hard_spread, pod_term};
use zonewise_e2e::ZONE;

use super::{Builder, CREATED, ZONES, app_name, node_name, node_zone, storage, team_namespace};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    DaemonSet,
    Deployment,
    StatefulSet,
    Job,
}

pub struct Workload {
    kind: Kind,
    name: String,
    namespace: String,
    spec: Value,
    pub replicas: usize,
}

impl Workload {
    pub fn daemon(name: &str, out: &mut Builder) -> Self {
        let mut spec = pod_spec(name, out);
        spec["tolerations"] = json!([{"operator": "Exists"}]);
        Self {
            kind: Kind::DaemonSet,
            name: name.into(),
            namespace: "kube-system".into(),
            spec,
            replicas: out.nodes,
        }
    }

    pub fn random(app: usize, most_replicas: usize, out: &mut Builder) -> Self {
        let (kind, replicas) = match out.rng.u8(..100) {
            0..15 => (Kind::StatefulSet, out.rng.usize(3..=15)),
            15..22 => (Kind::Job, out.rng.usize(1..=20)),
            22..25 => (Kind::Deployment, out.rng.usize(100..=500)),
            _ => (Kind::Deployment, out.rng.usize(2..=40)),
        };
        let name = app_name(app);
        let mut spec = pod_spec(&name, out);
        match out.rng.u8(..100) {
            0..20 => spec["topologySpreadConstraints"] = json!([hard_spread(&name, ZONE, 1)]),
            20..30 => spec["affinity"] = pod_rule("podAntiAffinity", &name, HOSTNAME),
            30..45 => spec["nodeSelector"] = json!({"pool": out.pick(&["general", "memory", "batch"])}),
            45..47 => spec["nodeSelector"] = json!({ZONE: out.pick(&ZONES)}),
            _ => {}
        }
        if kind == Kind::Job {
            spec["restartPolicy"] = "Never".into();
        }
        Self {
            kind,
            name,
            namespace: team_namespace(app),
            spec,
            replicas: replicas.min(most_replicas),
        }
    }

    pub fn emit(&self, out: &mut Builder) {
        let owner = self.controllers(out);
        let mut endpoints = Vec::new();
        for ordinal in 0..self.replicas {
            let node = if self.kind == Kind::DaemonSet {
                ordinal
            } else {
                out.rng.usize(..out.nodes)
            };
            let address = format!("10.{}.{}.{}", out.rng.u8(..), out.rng.u8(..), out.rng.u8(1..));
            self.pod(out, &owner, ordinal, node, &address);
            endpoints
                .push(json!({"addresses": [address], "nodeName": node_name(node), "zone": node_zone(node)}));
        }
        if self.kind == Kind::Deployment && out.one_in(3) {
            self.service(out, &endpoints);
        }
    }

    pub fn budget(&self, out: &mut Builder) {
        if matches!(self.kind, Kind::Deployment | Kind::StatefulSet) {
            let spec = json!({"maxUnavailable": 1, "selector": {"matchLabels": {"app": self.name}}});
            out.emit(
                "PodDisruptionBudget",
                json!({"metadata": self.metadata(&self.name), "spec": spec}),
            );
        }
    }

    fn metadata(&self, name: &str) -> Value {
        json!({"name": name, "namespace": self.namespace, "labels": {"app": self.name}})
    }

    /// Emits the chain of controllers, and returns the one that owns the pods.
    fn controllers(&self, out: &mut Builder) -> Value {
        let labels = json!({"app": self.name});
        let mut object = json!({
            "metadata": self.metadata(&self.name),
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": self.spec}},
        });
        if matches!(self.kind, Kind::Deployment | Kind::StatefulSet) {
            object["spec"]["replicas"] = self.replicas.into();
        }
        let (kind, parent) = match self.kind {
            Kind::DaemonSet => ("DaemonSet", None),
            Kind::StatefulSet => {
                let claim = json!({"metadata": {"name": "data"}, "spec": storage::claim_spec("gp3")});
                object["spec"]["volumeClaimTemplates"] = json!([claim]);
                ("StatefulSet", None)
            }
            Kind::Deployment => ("ReplicaSet", Some(out.emit("Deployment", object.clone()))),
            Kind::Job => {
                let spec = json!({"schedule": "@hourly", "jobTemplate": {"spec": {"template": object["spec"]["template"]}}});
                let cron_job = json!({"metadata": object["metadata"], "spec": spec});
                ("Job", Some(out.emit("CronJob", cron_job)))
            }
        };
        if let Some(parent) = parent {
            object["metadata"]["name"] = format!("{}-{:08x}", self.name, out.rng.u32(..)).into();
            object["metadata"]["ownerReferences"] = json!([parent]);
        }
        out.emit(kind, object)
    }

    fn pod(&self, out: &mut Builder, owner: &Value, ordinal: usize, node: usize, address: &str) {
        let name = format!("{}-{ordinal}", owner["name"].as_str().unwrap_or_default());
        let phase = if self.kind == Kind::Job && out.rng.bool() {
            "Succeeded"
        } else {
            "Running"
        };
        let conditions = ["Ready", "PodScheduled"]
            .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": CREATED}));
        let mut pod = json!({
            "metadata": self.metadata(&name),
            "spec": self.spec,
            "status": {"phase": phase, "podIP": address, "startTime": CREATED, "qosClass": "Burstable", "conditions": conditions},
        });
        pod["metadata"]["ownerReferences"] = json!([owner]);
        pod["spec"]["nodeName"] = node_name(node).into();
        if self.kind == Kind::StatefulSet {
            let volume = storage::claim(
                out,
                &self.namespace,
                &format!("data-{name}"),
                Some(node_zone(node)),
            );
            pod["spec"]["volumes"] = json!([volume]);
        }
        out.emit("Pod", pod);
    }

    fn service(&self, out: &mut Builder, endpoints: &[Value]) {
        let mut spec = json!({"clusterIP": "None", "selector": {"app": self.name}, "ports": [{"port": 80}]});
        if out.one_in(5) {
            spec["trafficDistribution"] = "PreferClose".into();
        }
        let service = out.emit(
            "Service",
            json!({"metadata": self.metadata(&self.name), "spec": spec}),
        );
        for (index, endpoints) in endpoints.chunks(100).enumerate() {
            let mut metadata = self.metadata(&format!("{}-{index}", self.name));
            metadata["labels"]["kubernetes.io/service-name"] = self.name.as_str().into();
            metadata["ownerReferences"] = json!([service]);
            let slice = json!({"metadata": metadata, "addressType": "IPv4", "endpoints": endpoints});
            out.emit("EndpointSlice", slice);
        }
    }
}

pub fn pod_spec(app: &str, out: &mut Builder) -> Value {
    let mut containers = vec![container(app, out)];
    if out.one_in(6) {
        containers.push(container("proxy", out));
    }
    let mut spec =
        json!({"containers": containers, "serviceAccountName": app, "schedulerName": "default-scheduler"});
    if out.one_in(8) {
        spec["initContainers"] = json!([container("migrate", out)]);
    }
    spec
}

pub fn pod_rule(kind: &str, app: &str, key: &str) -> Value {
    json!({kind: {"requiredDuringSchedulingIgnoredDuringExecution": [pod_term(app, key)]}})
}

fn container(name: &str, out: &mut Builder) -> Value {
    let environment: Vec<_> = (0..out.rng.usize(1..=5))
        .map(|index| json!({"name": format!("SETTING_{index}"), "value": format!("{:x}", out.rng.u64(..))}))
        .collect();
    json!({
        "name": name,
        "image": format!("registry.example.com/{name}:1.{}", out.rng.u8(..)),
        "env": environment,
        "ports": [{"containerPort": 8080, "protocol": "TCP"}],
        "resources": {
            "requests": {"cpu": out.pick(&["50m", "100m", "250m", "1"]), "memory": out.pick(&["128Mi", "512Mi", "2Gi"])},
            "limits": {"memory": "2Gi"},
        },
    })
}
