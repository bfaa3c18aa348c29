//! Deployments, StatefulSets and DaemonSets, and their disruption budgets.

use serde_json::{Value, json};
use zonewise_builders::{budget, claim_spec, manifest, selector, with};
use zonewise_e2e::outage::STORAGE_CLASS;

use super::{Dice, PRIORITIES, placement};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Deployment,
    StatefulSet,
    DaemonSet,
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
    memory: &'static str,
    /// The fields of the spec that only this kind has.
    spec: Value,
}

impl Workload {
    /// Its affinities may refer to `others`.
    pub fn generate(dice: &mut Dice, name: String, others: &[Workload]) -> Self {
        // The first is never a DaemonSet, so that there is always something to scale.
        let kind = if !others.is_empty() && dice.chance(12) {
            Kind::DaemonSet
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
            memory: dice.pick(&["128Mi", "512Mi", "1Gi", "2Gi"]),
            spec: json!({}),
        };
        match kind {
            Kind::Deployment => workload.shape_deployment(dice),
            Kind::StatefulSet => workload.shape_stateful_set(dice),
            Kind::DaemonSet => workload.millicpus = dice.pick(&[100, 250]),
        }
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
        if dice.chance(60) {
            self.spec["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim()}]);
        }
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
        pod["containers"] =
            json!([{"name": "main", "image": self.image, "resources": {"requests": requests}}]);

        let mut spec = self.spec.clone();
        spec["selector"] = self.selector();
        spec["template"] = json!({"metadata": {"labels": {"app": self.name}}, "spec": pod});
        if self.kind != Kind::DaemonSet {
            spec["replicas"] = self.replicas.into();
        }
        manifest(format!("{:?}", self.kind), &self.path(), spec)
    }

    /// A disruption budget, for some workloads.
    pub fn budget(&self, dice: &mut Dice) -> Option<Value> {
        if self.kind == Kind::DaemonSet || !dice.chance(35) {
            return None;
        }
        let mut spec = dice.pick(&[
            json!({"maxUnavailable": 1}),
            json!({"maxUnavailable": 1}),
            json!({"maxUnavailable": "34%"}),
            json!({"minAvailable": "50%"}),
            json!({"minAvailable": self.replicas - 1}),
            json!({"minAvailable": self.replicas}),
        ]);
        spec["selector"] = self.selector();
        Some(budget(&self.path(), spec))
    }

    fn path(&self) -> String {
        format!("default/{}", self.name)
    }
}

fn claim() -> Value {
    with(claim_spec("1Gi"), json!({"storageClassName": STORAGE_CLASS}))
}
