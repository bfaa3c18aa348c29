//! Weighs the evidence against the model. Where both find a fault, the one that is nearer the cause leads.

use zonewise_model::{Owner, Pod};
use zonewise_simulator::admission::Refusal;
use zonewise_simulator::filters::Rule;
use zonewise_simulator::goal::{Goal, Question};
use zonewise_simulator::state::{PodId, State};

use crate::symptoms::{self, Observation, creation};
use crate::{Cause, Reason, Subject, Symptom, ZoneOutage};

pub struct Observed {
    /// `None` where it is of the workload itself.
    pub pod: Option<PodId>,
    pub observation: Observation,
}

/// The pod that waits for a node, and that the goal is about.
pub fn waiting_pod<'s>(state: &'s State<'_>, goal: &Goal) -> Option<&'s Pod> {
    let pods = goal
        .first
        .id
        .iter()
        .chain(&goal.leaving)
        .map(|pod| state.pod(*pod));
    pods.into_iter().find(|pod| pod.is_unscheduled())
}

pub fn observe(state: &State<'_>, subject: Subject<'_>, goal: &Goal) -> Option<Observed> {
    let of_pod = |pod: PodId| {
        let mut observation = symptoms::of_pod(state, pod)?;
        let outage = state.node_of(pod).and_then(|node| state.outage_of(node));
        observation
            .cause
            .outages
            .extend(outage.map(|outage| ZoneOutage::new(state, outage)));
        Some(Observed {
            pod: Some(pod),
            observation,
        })
    };
    let (kind, workload) = match subject {
        Subject::Pod(pod) => return of_pod(state.pod_named(&pod.metadata.namespace, &pod.metadata.name)?),
        Subject::Workload(kind, workload) => (kind, workload),
    };
    let of_workload = creation::of_failed_job(kind, workload).or_else(|| creation::observe(state, goal));
    of_workload
        .map(|observation| Observed {
            pod: None,
            observation,
        })
        .or_else(|| {
            let mut pods = Vec::from_iter(state.real_pods_of(&Owner::new(kind, &workload.metadata)));
            // A pod that should serve matters more than one that should go, and the model may explain a refusal.
            pods.sort_by_key(|pod| {
                (
                    state.pod(*pod).is_unscheduled(),
                    state.pod(*pod).metadata.is_terminating(),
                )
            });
            pods.into_iter().find_map(of_pod)
        })
}

/// What becomes of a cause that the model has found, beside something that was observed.
#[derive(Clone, Copy, PartialEq)]
pub enum ModelsPart {
    /// It says the same, or is only about a replacement.
    None,
    /// It would stop the pod's successor.
    Follows,
    /// It is another fault.
    LeadsAnother,
    /// It explains what was observed.
    Explains,
}

impl Observed {
    pub fn models_part(&self, state: &State<'_>, goal: &Goal, cause: &Cause) -> ModelsPart {
        let is_leaving = self
            .pod
            .is_some_and(|pod| goal.leaving.contains(&pod) && state.pod(pod).metadata.is_terminating());
        let has_rule = |rule: Rule| cause.rules().contains(&rule.into());
        match (&self.observation.cause.reason, &cause.reason) {
            (Reason::Observed(Symptom::JobFailed(_)), _) => ModelsPart::None,
            (Reason::Observed(Symptom::SchedulerRefused), _) => ModelsPart::Explains,
            (Reason::Observed(Symptom::Provisioning { .. }), _) if has_rule(Rule::DriverMissing) => {
                ModelsPart::Explains
            }
            (Reason::Observed(Symptom::Provisioning { .. }), _) if has_rule(Rule::ClaimUnbound) => {
                ModelsPart::None
            }
            (Reason::Refused(Refusal::Webhook { .. }), Reason::Refused(Refusal::Webhook { .. }))
            | (Reason::ReplicaFailure, Reason::Refused(_)) => ModelsPart::Explains,
            (Reason::Refused(_) | Reason::ReplicaFailure, _) => ModelsPart::Follows,
            _ if is_leaving => ModelsPart::Follows,
            _ if matches!(goal.question, Question::Replacement(_)) => ModelsPart::None,
            _ => ModelsPart::LeadsAnother,
        }
    }
}
