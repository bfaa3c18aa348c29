use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::pod_status::SCHEDULED;
use crate::fields::Accounted;
use crate::wire::wire;
use crate::{Condition, Meta, PodSpec, PodStatus, Str, Time, annotation};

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
    pub unschedulable: Option<Arc<Condition>>,
    /// Set where it has a node, and is starting, is not ready or has failed.
    pub trouble: Option<Box<PodStatus>>,
    /// Whether it has a node, and its Ready condition is false.
    pub is_unready: bool,
    /// Whether it has a node, and is still in the phase Pending.
    pub is_starting: bool,
    /// Whether it has succeeded or failed, and so holds nothing.
    pub finished: bool,
    /// The newest moment in its status. The cluster's clock takes it over.
    pub last_change: Time,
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

    /// Whether it has yet to get a node, to start, or to go.
    pub fn is_in_transit(&self) -> bool {
        self.is_unscheduled() || self.is_starting || self.metadata.is_terminating()
    }

    /// Whether its Events could say why it does not run.
    pub fn is_in_question(&self) -> bool {
        self.is_in_transit() || self.trouble.is_some()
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
        spec: Accounted<PodSpec>,
        status: PodStatus,
    }
}

impl From<SavedPod> for Pod {
    fn from(saved: SavedPod) -> Self {
        let SavedPod {
            mut metadata,
            spec: Accounted { mut spec, unmodelled },
            mut status,
        } = saved;
        spec.unmodelled_fields.extend(unmodelled);
        spec.trim();
        status.apply_resizes(&mut spec);
        metadata.annotations.keep_only(&[
            annotation::DO_NOT_DISRUPT,
            annotation::SAFE_TO_EVICT,
            annotation::MIN_AVAILABLE,
            annotation::ACCEPT,
        ]);
        let node = std::mem::take(&mut spec.node_name);
        let is_bound = !node.is_empty();
        let is_troubled = is_bound && status.shows_trouble();
        // Only Events and the ownership of an ephemeral claim go by uid.
        let has_ephemeral_claim = spec.volumes.iter().any(|volume| volume.ephemeral.is_some());
        if is_bound && !is_troubled && !metadata.is_terminating() && !has_ephemeral_claim {
            metadata.uid = Str::default();
        }
        let refusal = Condition::find(&status.conditions, SCHEDULED)
            .filter(|scheduled| !is_bound && scheduled.status == "False");
        Self {
            is_unready: is_bound && status.unreadiness().is_some(),
            is_starting: is_bound && status.phase == "Pending",
            unschedulable: refusal.map(|refusal| {
                let mut refusal = refusal.timeless();
                refusal.redact();
                Arc::new(refusal)
            }),
            nominated_node: std::mem::take(&mut status.nominated_node_name),
            finished: status.phase == "Succeeded" || status.has_failed(),
            last_change: status.last_change(),
            trouble: is_troubled.then(|| {
                status.trim(Time::parse(&metadata.creation_timestamp));
                Box::new(status)
            }),
            spec: Arc::new(spec),
            metadata,
            node,
        }
    }
}

impl From<Pod> for SavedPod {
    fn from(pod: Pod) -> Self {
        let mut status = pod.trouble.map(|status| *status).unwrap_or_default();
        if pod.finished && !status.has_failed() {
            status.phase = "Succeeded".into();
        }
        status.nominated_node_name = pod.nominated_node;
        status
            .conditions
            .extend(pod.unschedulable.map(Arc::unwrap_or_clone));
        let spec = PodSpec {
            node_name: pod.node,
            ..Arc::unwrap_or_clone(pod.spec)
        };
        Self {
            metadata: pod.metadata,
            spec: Accounted {
                spec,
                unmodelled: Vec::new(),
            },
            status,
        }
    }
}
