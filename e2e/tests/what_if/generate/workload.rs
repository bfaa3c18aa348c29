//! Workloads and their disruption budgets.

use serde_json::{Value, json};
use zonewise_builders::{budget, claim_spec, manifest, selector, with};
use zonewise_e2e::outage::{NEVER, STORAGE_CLASS};

use super::{Dice, PRIORITIES, inert, placement};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Deployment,
    StatefulSet,
    DaemonSet,
    ReplicaSet,
    Job,
}

#[derive(Clone)]
pub struct Workload {
    pub kind: Kind,
    pub name: String,
    /// A DaemonSet ignores this.
    pub replicas: usize,
    pub millicpus: usize,
    pub image: &'static str,
    /// The pod's spec, without its containers.
    pub pod: Value,
    pub container: Value,
    /// What its pods never do, if they are broken.
    pub never: Option<&'static str>,
    memory: &'static str,
    /// The fields of the spec that only this kind has.
    pub spec: Value,
}

impl Workload {
    /// Its affinities may refer to `others`.
    pub fn generate(dice: &mut Dice, name: String, others: &[Workload]) -> Self {
        // The first can always be scaled.
        let kind = if !others.is_empty() && dice.chance(12) {
            Kind::DaemonSet
        } else if !others.is_empty() && dice.chance(10) {
            Kind::Job
        } else if dice.chance(6) {
            Kind::ReplicaSet
        } else if dice.chance(30) {
            Kind::StatefulSet
        } else {
            Kind::Deployment
        };
        let mut workload = Self {
            kind,
            name,
            replicas: dice.pick(&[1, 2, 3, 3, 4, 5, 6, 9]),
            millicpus: dice.pick(&[100, 250, 500, 500, 1000]),
            image: "app:1",
            pod: json!({}),
            container: json!({}),
            never: (kind != Kind::Job && dice.chance(6)).then(|| dice.pick(&["ready", "ready", "starts"])),
            memory: dice.pick(&["128Mi", "512Mi", "1Gi", "2Gi"]),
            spec: json!({}),
        };
        match kind {
            Kind::Deployment => workload.shape_deployment(dice),
            Kind::StatefulSet => workload.shape_stateful_set(dice),
            Kind::DaemonSet => workload.shape_daemon_set(dice),
            Kind::Job => workload.shape_job(dice),
            Kind::ReplicaSet => {}
        }
        inert::edit_template(dice, &mut workload);
        inert::edit_spec(dice, &mut workload);
        placement::constrain(dice, &mut workload, others);
        if dice.chance(25) {
            workload.pod["priorityClassName"] = dice.pick(&PRIORITIES).0.into();
        }
        if kind != Kind::DaemonSet && dice.chance(12) {
            workload.pod["volumes"] =
                json!([{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim()}}}]);
        }
        workload
    }

    fn shape_deployment(&mut self, dice: &mut Dice) {
        if dice.chance(10) {
            self.spec["strategy"] = json!({"type": "Recreate"});
        } else if dice.chance(40) {
            let (surge, unavailable) = dice.pick(&[(1, 0), (0, 1), (1, 1), (3, 0)]);
            self.spec["strategy"] =
                json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
        }
    }

    fn shape_stateful_set(&mut self, dice: &mut Dice) {
        // In order, each new volume takes a second.
        self.replicas = self.replicas.min(5);
        self.spec["serviceName"] = self.name.as_str().into();
        self.spec["podManagementPolicy"] = dice.pick(&["OrderedReady", "Parallel"]).into();
        if dice.chance(35) {
            self.spec["updateStrategy"] = dice.pick(&[
                json!({"type": "OnDelete"}),
                json!({"rollingUpdate": {"partition": 1}}),
                json!({"rollingUpdate": {"partition": 2}}),
            ]);
        }
        if dice.chance(10) {
            self.spec["ordinals"] = json!({"start": 1});
        }
        if dice.chance(60) {
            self.spec["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim()}]);
        }
    }

    fn shape_daemon_set(&mut self, dice: &mut Dice) {
        self.millicpus = dice.pick(&[100, 250]);
        self.spec["updateStrategy"] = dice.pick(&[
            json!({}),
            json!({"type": "OnDelete"}),
            json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}),
            json!({"rollingUpdate": {"maxUnavailable": "50%"}}),
        ]);
    }

    fn shape_job(&mut self, dice: &mut Dice) {
        // Each pod that it loses doubles the wait for the next.
        self.replicas = self.replicas.min(2);
        self.pod["restartPolicy"] = "Never".into();
        let on_disruption = |action| json!({"rules": [{"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}]});
        self.spec = dice.pick(&[
json!({}), json!({"backoffLimit": 0}), json!({"backoffLimit": 0}), json!({"backoffLimit": 1}), json!({"completions": 1}), json!({"suspend": true}),
json!({"podReplacementPolicy": "Failed"}),
json!({"backoffLimit": 0, "podFailurePolicy": on_disruption("Ignore")}),
json!({"podFailurePolicy": on_disruption("FailJob")}),
json!({"completionMode": "Indexed", "completions": 2, "backoffLimitPerIndex": 0, "maxFailedIndexes": 0}),
]);
    }

    pub fn total_millicpus(&self, nodes: usize) -> usize {
        self.millicpus
            * if self.kind == Kind::DaemonSet {
                nodes
            } else {
                self.replicas
            }
    }

    pub fn selector(&self) -> Value {
        selector(&self.name)
    }

    pub fn json(&self) -> Value {
        let requests = json!({"cpu": format!("{}m", self.millicpus), "memory": self.memory});
        let mut pod = self.pod.clone();
        let container = json!({"name": "main", "image": self.image, "resources": {"requests": requests}});
        pod["containers"] = json!([with(self.container.clone(), container)]);

        let mut spec = self.spec.clone();
        spec["template"] = json!({"metadata": {"labels": {"app": self.name}}, "spec": pod});
        if let Some(never) = self.never {
            spec["template"]["metadata"]["labels"][NEVER] = never.into();
        }
        let own = match self.kind {
            Kind::Job => json!({"parallelism": self.replicas}),
            Kind::DaemonSet => json!({"selector": self.selector()}),
            _ => json!({"selector": self.selector(), "replicas": self.replicas}),
        };
        let spec = with(spec, own);
        manifest(format!("{:?}", self.kind), &self.path(), spec)
    }

    /// Some workloads have one, and a few have two.
    pub fn budgets(&self, dice: &mut Dice) -> Vec<Value> {
        let count =
            usize::from(self.kind != Kind::DaemonSet && dice.chance(40)) * (1 + usize::from(dice.chance(7)));
        (0..count).map(|number| self.budget(dice, number)).collect()
    }

    fn budget(&self, dice: &mut Dice, number: usize) -> Value {
        let mut spec = dice.pick(&[
            json!({"maxUnavailable": 1}),
            json!({"maxUnavailable": 1}),
            json!({"maxUnavailable": "34%"}),
            json!({"minAvailable": "50%"}),
            json!({"minAvailable": self.replicas - 1}),
            json!({"minAvailable": self.replicas}),
            json!({"minAvailable": 1}),
            json!({"maxUnavailable": 0}),
            json!({}),
        ]);
        if dice.chance(25) {
            spec["unhealthyPodEvictionPolicy"] = "AlwaysAllow".into();
        }
        spec["selector"] = self.selector();
        budget(&format!("{}-{number}", self.path()), spec)
    }

    fn path(&self) -> String {
        format!("default/{}", self.name)
    }
}

fn claim() -> Value {
    with(claim_spec("1Gi"), json!({"storageClassName": STORAGE_CLASS}))
}
