use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::wire::wire;
use crate::{Condition, Demand, Meta, PodSpec, Resources, Str, annotation};

const READY: &str = "Ready";
const SCHEDULED: &str = "PodScheduled";

/// A pod. The pods of one workload share their labels and their spec.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "SavedPod", into = "SavedPod")]
pub struct Pod {
    pub metadata: Meta,
    pub spec: Arc<PodSpec>,
    /// The node that the pod is bound to, or nothing.
    pub node: Str,
    /// The node where preemption is making room for the pod, or nothing.
    pub nominated_node: Str,
    /// What the scheduler last said of a pod that it could not place.
    pub unschedulable: Option<Arc<str>>,
    /// Whether it has a node, and its Ready condition is false.
    pub is_unready: bool,
    /// Whether it has a node, and is still in the phase Pending.
    pub is_starting: bool,
    /// Whether it has succeeded or failed, and so holds nothing.
    pub finished: bool,
}

impl Pod {
    pub fn is_bound(&self) -> bool {
        !self.node.is_empty()
    }

    /// Whether it waits for the scheduler.
    pub fn is_unscheduled(&self) -> bool {
        !self.is_bound() && !self.finished && !self.metadata.is_terminating()
    }

    /// Whether it has a node, and is there to stay.
    pub fn is_running(&self) -> bool {
        self.is_bound() && !self.finished && !self.metadata.is_terminating()
    }

    /// Whether it runs, and nothing says that it is not ready.
    pub fn is_ready(&self) -> bool {
        self.is_running() && !self.is_unready && !self.is_starting
    }

    /// Its number, if it is a StatefulSet's.
    pub fn ordinal(&self) -> Option<usize> {
        self.metadata.name.rsplit_once('-')?.1.parse().ok()
    }

    /// The annotation by which it asks not to be evicted.
    pub fn protection(&self) -> Option<&'static str> {
        let is_false = |key| self.metadata.annotations.get(key).map(|value| value == "false");
        // Karpenter also takes a duration, which counts as not yet over.
        if is_false(annotation::DO_NOT_DISRUPT) == Some(false) {
            return Some(annotation::DO_NOT_DISRUPT);
        }
        (is_false(annotation::SAFE_TO_EVICT) == Some(true)).then_some(annotation::SAFE_TO_EVICT)
    }

    /// The names of its claims, ephemeral ones included.
    pub fn claim_names(&self) -> impl Iterator<Item = Str> {
        self.spec
            .volumes
            .iter()
            .filter_map(|volume| volume.claim_name(&self.metadata.name))
    }
}

wire! {
    struct SavedPod {
        metadata: Meta,
        spec: PodSpec,
        status: PodStatus,
    }

    struct PodStatus {
        phase: Str,
        nominated_node_name: Str,
        conditions: Vec<Condition>,
        container_statuses: Vec<ContainerStatus>,
        init_container_statuses: Vec<ContainerStatus>,
    }

    struct ContainerStatus {
        name: Str,
        resources: Option<Demand>,
        allocated_resources: Resources,
    }
}

impl PodStatus {
    /// While a pod is resized in place, the scheduler counts the larger of its old and new size.
    fn apply_resizes(&self, spec: &mut PodSpec) {
        let refused = self
            .conditions
            .iter()
            .any(|c| c.r#type == "PodResizePending" && c.reason == "Infeasible");
        let sidecars = spec
            .init_containers
            .iter_mut()
            .filter(|container| container.is_sidecar());
        for container in spec.containers.iter_mut().chain(sidecars) {
            let mut statuses = self
                .container_statuses
                .iter()
                .chain(&self.init_container_statuses);
            let Some(status) = statuses.find(|status| status.name == container.name) else {
                continue;
            };
            let Some(actual) = &status.resources else { continue };
            let requests = &mut container.resources.requests;
            if refused {
                *requests = Resources::default();
            }
            for (name, &held) in actual.requests.iter().chain(status.allocated_resources.iter()) {
                if requests.get(name).is_none_or(|asked| *asked < held) {
                    *requests = requests.with([(name.clone(), held)]);
                }
            }
        }
    }
}

impl From<SavedPod> for Pod {
    fn from(
        SavedPod {
            mut metadata,
            mut spec,
            status,
        }: SavedPod,
    ) -> Self {
        spec.trim();
        status.apply_resizes(&mut spec);
        metadata
            .annotations
            .keep_only(&[annotation::DO_NOT_DISRUPT, annotation::SAFE_TO_EVICT]);
        // Only the ownership of an ephemeral claim goes by uid.
        if spec.volumes.iter().all(|volume| volume.ephemeral.is_none()) {
            metadata.uid = Str::default();
        }
        let is_unschedulable = |condition: &&Condition| {
            spec.node_name.is_empty() && condition.r#type == SCHEDULED && condition.status == "False"
        };
        let message = |condition: &Condition| {
            Arc::from(if condition.message.is_empty() {
                condition.reason.as_str()
            } else {
                &condition.message
            })
        };
        Self {
            metadata,
            is_unready: !spec.node_name.is_empty()
                && Condition::find(&status.conditions, READY).is_some_and(|ready| ready.status == "False"),
            is_starting: !spec.node_name.is_empty() && status.phase == "Pending",
            unschedulable: status.conditions.iter().find(is_unschedulable).map(message),
            node: std::mem::take(&mut spec.node_name),
            spec: Arc::new(spec),
            nominated_node: status.nominated_node_name,
            finished: status.phase == "Succeeded" || status.phase == "Failed",
        }
    }
}

impl From<Pod> for SavedPod {
    fn from(pod: Pod) -> Self {
        let phase = match (pod.finished, pod.is_starting) {
            (true, _) => "Succeeded",
            (_, true) => "Pending",
            _ => "",
        };
        let unready = Condition {
            r#type: READY.into(),
            status: "False".into(),
            ..Condition::default()
        };
        let condition = |message: Arc<str>| Condition {
            r#type: SCHEDULED.into(),
            status: "False".into(),
            message: message.into(),
            ..Condition::default()
        };
        Self {
            metadata: pod.metadata,
            spec: PodSpec {
                node_name: pod.node,
                ..Arc::unwrap_or_clone(pod.spec)
            },
            status: PodStatus {
                phase: phase.into(),
                nominated_node_name: pod.nominated_node,
                conditions: pod
                    .unschedulable
                    .map(condition)
                    .into_iter()
                    .chain(pod.is_unready.then_some(unready))
                    .collect(),
                ..Default::default()
            },
        }
    }
}
