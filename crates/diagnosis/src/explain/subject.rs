//! What `explain` is asked about.

use std::sync::Arc;

use zonewise_model::keys::TEMPLATE_HASH;
use zonewise_model::{Kind, Labels, Owner, OwnerReference, Pod, PodSpec, Str, Workload};
use zonewise_simulator::controllers::{self, Editing};
use zonewise_simulator::state::State;

use crate::evidence;

/// A pod or a workload of the cluster that is being explained.
#[derive(Clone, Copy, Debug)]
pub enum Subject<'c> {
    /// If it is bound and not stuck, the question is where its replacement could go.
    Pod(&'c Pod),
    /// The question is whether it can reach its replicas or, where it has them all, replace one.
    Workload(Kind, &'c Workload),
}

/// Waiting pods with equal keys get equal verdicts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Likeness {
    namespace: Str,
    spec: Arc<PodSpec>,
    owners: Arc<[OwnerReference]>,
    /// Only those that some rule reads.
    labels: Labels,
    /// The reason and the message of each piece of evidence.
    evidence: Vec<(Str, Str)>,
}

impl<'c> Subject<'c> {
    /// `namespace/name` for a pod, and `Kind/namespace/name` for a workload.
    pub fn title(&self) -> String {
        match self {
            Self::Pod(pod) => pod.metadata.path(),
            Self::Workload(kind, workload) => format!("{kind}/{}", workload.metadata.path()),
        }
    }

    /// The node of a pod that is bound.
    pub fn node(&self) -> Option<&'c Str> {
        match self {
            Self::Pod(pod) if pod.is_bound() => Some(&pod.node),
            _ => None,
        }
    }

    /// `None` where the pod's own name plays a part, in its claims or in a command.
    pub(super) fn likeness(&self, state: &State<'_>) -> Option<Likeness> {
        let Self::Pod(pod) = self else { return None };
        let Pod { metadata, spec, .. } = pod;
        let is_named_in_commands = Owner::of(state.cluster, pod)
            .is_some_and(|owner| controllers::of(owner.kind).editing() == Editing::KeepsWaitingPods);
        let is_its_own = is_named_in_commands
            || !pod.is_unscheduled()
            || !pod.nominated_node.is_empty()
            || !spec.scheduling_gates.is_empty()
            || spec.volumes.iter().any(|volume| volume.ephemeral.is_some());
        if is_its_own {
            return None;
        }
        let own = spec.pod_selectors(&metadata.labels);
        let mut labels = metadata.labels.clone();
        labels.retain(|key| {
            key == TEMPLATE_HASH
                || own.iter().any(|selector| selector.mentions(&[key]))
                || state.repels_by(key)
        });
        Some(Likeness {
            namespace: metadata.namespace.clone(),
            spec: spec.clone(),
            owners: metadata.owner_references.clone(),
            evidence: evidence::of_unscheduled(state.cluster, pod)
                .into_iter()
                .map(|one| (one.reason, one.message))
                .collect(),
            labels,
        })
    }
}
