//! Argo Rollouts. One is taken for a Deployment whose steps are all promoted.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::keys::ROLLOUT_HASH;
use crate::{Cluster, Kind, Meta, Pod, Str, Workload};

pub const ROLLOUT: &str = "Rollout";
pub(super) const GROUP: &str = "argoproj.io";

/// `None` where it takes its template from another workload, or cannot be read.
pub(super) fn as_deployment(metadata: &Value, spec: &Value) -> Option<Workload> {
    let (strategy, canary) = (&spec["strategy"], &spec["strategy"]["canary"]);
    // The old pods stay until all the new ones run.
    let doubles = strategy["blueGreen"].is_object()
        || (canary["trafficRouting"].is_object() && canary["dynamicStableScale"] != true);
    let limits = match doubles {
        true => json!({"maxSurge": "100%", "maxUnavailable": 0}),
        false => json!({"maxSurge": canary["maxSurge"], "maxUnavailable": canary["maxUnavailable"]}),
    };
    let spec = json!({
        "replicas": spec["replicas"], "template": spec.get("template")?, "strategy": {"rollingUpdate": limits},
    });
    let mut workload = Workload::deserialize(json!({"metadata": metadata, "spec": spec})).ok()?;
    workload.trim();
    Some(workload)
}

fn rollout_above(replica_set: &Meta) -> Option<&Str> {
    let owner = replica_set
        .controller()
        .filter(|owner| owner.kind == ROLLOUT && owner.group() == GROUP)?;
    Some(&owner.name)
}

impl Cluster {
    /// The name of the Rollout whose ReplicaSet has made the pod.
    pub fn rollout_of(&self, pod: &Pod) -> Option<Str> {
        let set = pod
            .metadata
            .controller()
            .filter(|owner| owner.kind == Kind::ReplicaSet.name())?;
        if let Some(read) = self.workload(Kind::ReplicaSet, &pod.metadata.namespace, &set.name) {
            return rollout_above(&read.metadata).cloned();
        }
        let hash = pod.metadata.labels.get(ROLLOUT_HASH)?;
        Some(set.name.strip_suffix(hash.as_str())?.strip_suffix('-')?.into())
    }

    /// The Rollout, as far as its ReplicaSets show it.
    pub fn rollout(&self, namespace: &str, name: &str) -> Option<Workload> {
        let all = self.workloads_in(Kind::ReplicaSet, namespace).iter();
        let sets = all.filter(|set| rollout_above(&set.metadata).is_some_and(|owner| owner == name));
        let mut rollout = sets.max_by_key(|set| (set.replicas(), set.revision()))?.clone();
        rollout.metadata.name = name.into();
        Some(rollout)
    }
}
