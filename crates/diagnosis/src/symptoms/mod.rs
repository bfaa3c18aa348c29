//! Pods and workloads that the evidence shows to be stuck, whatever the model makes of them.
//!
//! Their cures cannot be tried on the copy of the cluster, which has no disks, networks or kubelets.

mod attachments;
mod containers;
pub(crate) mod creation;
mod held_volumes;
mod mounts;
mod network;
mod nodes;
mod provisioning;
mod symptom;

use zonewise_model::{Event, Kind, Pod, PodStatus};
use zonewise_simulator::state::{NodeId, PodId, State};

use crate::evidence::{self, Evidence, PATIENCE_SECONDS};
use crate::{Cause, Cure, Reason};
pub use symptom::{Held, Symptom, Why};

/// What is wrong, what shows it, and what should help.
pub(crate) struct Observation {
    pub cause: Cause,
    pub evidence: Vec<Evidence>,
    pub cures: Vec<Cure>,
}

impl Observation {
    fn new(reason: impl Into<Reason>, evidence: impl IntoIterator<Item = Evidence>) -> Self {
        Self {
            cause: reason.into().into(),
            evidence: Vec::from_iter(evidence),
            cures: Vec::new(),
        }
    }

    fn detail(mut self, sentence: impl Into<Option<String>>) -> Self {
        self.cause.details.extend(sentence.into());
        self
    }

    fn cures(mut self, cures: impl IntoIterator<Item = Cure>) -> Self {
        self.cures.extend(cures);
        self
    }

    fn not_placement(self) -> Self {
        self.detail("Placement is not the trouble.".to_owned())
    }
}

/// A pod that has a node, and does not serve.
struct Patient<'s> {
    state: &'s State<'s>,
    id: PodId,
    pod: &'s Pod,
    status: &'s PodStatus,
    /// `None` where the input lacks it.
    node: Option<NodeId>,
    /// The newest first.
    events: Vec<&'s Event>,
    /// For how long it has been starting or unready, where that is too long.
    overdue: Option<i64>,
}

impl<'s> Patient<'s> {
    fn newest(&self, reasons: &[&str]) -> Option<&'s Event> {
        self.events
            .iter()
            .copied()
            .find(|event| reasons.contains(&event.reason.as_str()))
    }

    /// Many Warnings are harmless, so one of no known meaning is quoted only once the pod is overdue.
    fn any_warning(&self) -> Option<Evidence> {
        let is_telling = |event: &&&Event| event.is_warning && event.reason != "FailedScheduling";
        self.events
            .iter()
            .find(is_telling)
            .map(|event| Evidence::of_event(event))
    }

    fn before_sandbox(&self) -> Option<Observation> {
        if self.status.has_sandbox() {
            return None;
        }
        // A sandbox is tried only once all volumes are mounted.
        let step = self.newest(&[
            "FailedCreatePodSandBox",
            "FailedAttachVolume",
            "FailedMount",
            "FailedMapVolume",
        ]);
        match step.filter(|event| event.reason == "FailedCreatePodSandBox") {
            Some(event) => Some(network::explain(self, event)),
            None => attachments::observe(self)
                .or_else(|| mounts::observe(self))
                .or_else(|| {
                    Some(network::explain(
                        self,
                        self.newest(&["NetworkNotReady"])
                            .filter(|_| self.overdue.is_some())?,
                    ))
                }),
        }
    }
}

/// `None` for a pod that runs, or may yet start. Of one with no node, the model may know more.
pub(crate) fn of_pod(state: &State<'_>, id: PodId) -> Option<Observation> {
    let (cluster, pod) = (state.cluster, state.pod(id));
    if pod.is_unscheduled() {
        return provisioning::observe(state, pod).or_else(|| {
            let refusal = evidence::scheduler_on(cluster, pod)?;
            Some(Observation::new(Symptom::SchedulerRefused, [refusal]))
        });
    } else if pod.metadata.is_terminating() {
        return nodes::of_terminating(state, id);
    }
    if let Some(observation) = nodes::of_lost_node(state, id).filter(|_| !pod.finished) {
        return Some(observation);
    }
    let status = pod.trouble.as_deref()?;
    let unready_since = status
        .unreadiness()
        .map(|ready| ready.last_transition_time)
        .filter(|_| !pod.is_starting);
    let waited = cluster.seconds_since(
        unready_since
            .filter(|time| time.is_known())
            .unwrap_or(status.start_time),
    );
    let patient = Patient {
        node: state.node_named(&pod.node),
        events: cluster.events_of(Kind::Pod, &pod.metadata),
        overdue: waited.filter(|seconds| *seconds >= PATIENCE_SECONDS),
        state,
        id,
        pod,
        status,
    };
    containers::of_failure(&patient)
        .or_else(|| pod.is_starting.then(|| patient.before_sandbox()).flatten())
        .or_else(|| containers::of_delay(&patient))
}
