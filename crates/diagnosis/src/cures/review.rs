//! Weighs what a proposal does to the pods that run. A command gets pasted, so it may do no harm unnamed.

use zonewise_model::{Kind, Owner, Pod, text};
use zonewise_simulator::controllers::Editing;
use zonewise_simulator::state::{PodId, State};
use zonewise_topology::kubectl::OffLimits;
use zonewise_topology::restart::Restart;

use super::eviction::{Objection, Objections, Weight};
use super::{Change, CureSearch, Harm, PodName, Proposal, Step};

impl CureSearch<'_> {
    /// `None` where the proposal ends a pod that must stay. Its last step carries what is found.
    pub(super) fn review(&self, state: &mut State<'_>, mut proposal: Proposal) -> Option<Proposal> {
        let changes: Vec<Change> = proposal.changes().cloned().collect();
        let mut last = proposal.0.pop()?;
        last = self.weigh_evictions(state, &changes, last)?;
        if changes
            .iter()
            .any(|change| matches!(change, Change::SetMaxUnavailable { .. }))
        {
            last = self.weigh_old_pod(state, last);
        }
        if changes.iter().any(Change::edits_the_template) {
            last = self.weigh_restart(state, last);
        }
        if changes.iter().any(Change::edits_the_workload) {
            // A last resort has no command anyway.
            let matters =
                |reason: &OffLimits| matches!(reason, OffLimits::Owned { .. }) || !last.cure.is_last_resort;
            let reason = self.why_off_limits(state).filter(matters);
            last = last.warning(reason.map(|reason| reason.to_string()));
        }
        proposal.0.push(last);
        Some(proposal)
    }

    fn weigh_evictions(&self, state: &mut State<'_>, changes: &[Change], step: Step) -> Option<Step> {
        let find = |pod: &PodName| state.pod_named(&pod.namespace, &pod.name);
        let mut pods: Vec<PodId> = changes.iter().flat_map(Change::ends).filter_map(find).collect();
        // Ahead of a scenario, the changed template replaces the workload's own pods.
        if self.is_hypothetical && changes.iter().any(Change::edits_the_template) {
            pods.retain(|pod| !self.is_sibling(state, &self.goal.first, *pod));
        }
        let objections = Objections::to_ending(state, &pods);
        let clause = objections.clause(state);
        match objections.weight() {
            None => Some(step),
            Some(Weight::Warning) => Some(step.warning(text::sentence(&clause))),
            Some(Weight::Unknown) => {
                let harm = step.harm.max(Harm::Unverified);
                Some(step.harm(harm).warning(text::sentence(&clause)).command(None))
            }
            Some(Weight::LastResort) => Some(step.last_resort(&clause)),
            Some(Weight::Forbidden) => None,
        }
    }

    /// The rollout is meant to end its old pods, so only the moment matters.
    fn weigh_old_pod(&self, state: &mut State<'_>, step: Step) -> Step {
        let mut old = self.goal.rollout.iter().flat_map(|rollout| &rollout.old);
        let next = Vec::from_iter(old.find(|pod| state.is_serving(**pod)).copied());
        let objections = Objections::to_ending(state, &next).only(|objection| {
            matches!(
                objection,
                Objection::Budget(_) | Objection::LastReadyPod(_) | Objection::SiblingsNotRead(_)
            )
        });
        match objections.weight() {
            None => step.side_effect("Rollouts then run short, and ask no disruption budget."),
            Some(_) => step.last_resort(&objections.clause(state)),
        }
    }

    fn weigh_restart(&self, state: &State<'_>, step: Step) -> Step {
        let Some(owner) = self.editable_owner() else {
            return step;
        };
        if self.editing() == Some(Editing::FromNextRun) {
            return step.warning("That holds from the CronJob's next run.".to_owned());
        }
        with_restart(state, owner, step)
    }
}

/// Says what changing the template of `owner` does to its pods.
pub(super) fn with_restart(state: &State<'_>, owner: &Owner, step: Step) -> Step {
    let cluster = state.cluster;
    let pods: Vec<&Pod> = state.real_pods_of(owner).map(|pod| state.pod(pod)).collect();
    let are_all = state.partly_read.is_clear() && cluster.has_read(Kind::Pod);
    let restart = owner
        .workload(cluster)
        .and_then(|workload| Restart::of(cluster, owner.kind, workload, &pods, are_all));
    match restart {
        Some(restart) if restart.is_outage => step.last_resort(&restart.to_string()),
        Some(restart) => step.side_effect(&text::sentence(&restart.to_string())),
        None => step,
    }
}
