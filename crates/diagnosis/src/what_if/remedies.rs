//! Cures for a workload that ends short, proven by playing the scenario with them.

use zonewise_simulator::autoscalers::karpenter;
use zonewise_simulator::filters::findings::Findings;
use zonewise_simulator::goal::Goal;
use zonewise_simulator::state::{Place, State};

use super::pod_sets::SetId;
use super::run::Run;
use crate::Advisor;
use crate::cures::{self, Change, Cure, CureSearch, Proposal};

/// What might help one workload.
pub struct Remedies {
    pub set: SetId,
    /// How many pods it lacks. A drain that it stops counts as one more.
    pub missing: usize,
    pub proposals: Vec<Proposal>,
    /// The pod that changes to claims and quotas are about.
    pub goal: Option<Goal>,
}

impl Run<'_> {
    pub fn missing(&self, state: &State<'_>, set: SetId) -> usize {
        self.shortfall(set)
            + usize::from(
                self.left_to_drain(state)
                    .iter()
                    .any(|member| self.sets.members[*member].set == set),
            )
    }

    /// Changes that get the set's first stuck pod a node.
    pub fn propose(
        &self,
        state: &mut State<'_>,
        advisor: &Advisor<'_>,
        set: SetId,
    ) -> (Vec<Proposal>, Option<Goal>) {
        let Some((goal, stuck)) = self.stuck(state, set) else {
            return (Vec::new(), None);
        };
        let search = CureSearch {
            goal: &goal,
            advisor,
            is_hypothetical: true,
        };
        let pools = karpenter::judge_and_compare(state, &stuck.candidate);
        let proposals = search.propose(
            state,
            &stuck,
            &Findings::new(state, &stuck.candidate),
            &pools,
            goal.count(),
        );
        (proposals, Some(goal))
    }

    /// Makes the changes that edit the workload or its budget. A person makes those ahead of the scenario.
    fn edit_workload(&mut self, state: &mut State<'_>, set: SetId, changes: &[Change]) -> Option<()> {
        for change in changes {
            match change {
                Change::PatchPod { patch } => self.patch(state, set, |spec| cures::patched(spec, patch))?,
                Change::RaisePriority { priority, .. } => self.patch(state, set, |spec| {
                    Some(zonewise_model::PodSpec {
                        priority: *priority,
                        ..spec.clone()
                    })
                })?,
                Change::SetMaxUnavailable { count } => self.max_unavailable = Some((set, *count)),
                Change::RelaxBudget { namespace, name } => {
                    let mut budgets = state.cluster.budgets.iter().map(|budget| &budget.metadata);
                    self.relaxed_budgets.push(
                        budgets.position(|budget| budget.namespace == *namespace && budget.name == *name)?,
                    );
                }
                _ => {}
            }
        }
        Some(())
    }

    /// Makes the other changes, and lets all settle again.
    fn react(&mut self, state: &mut State<'_>, remedies: &Remedies, changes: &[Change]) -> Option<()> {
        for change in changes {
            match change {
                Change::PatchPod { .. }
                | Change::RaisePriority { .. }
                | Change::SetMaxUnavailable { .. }
                | Change::RelaxBudget { .. } => {}
                Change::DeleteNodes { .. } => self.delete_dead_nodes(state),
                Change::Launch => self.may_launch = true,
                Change::DeletePod { pod } | Change::MovePod { pod, .. } => {
                    let member = self.member_of(state.pod_named(&pod.namespace, &pod.name)?)?;
                    // A changed template has replaced the set's own pods already.
                    if self.sets.members[member].set != remedies.set {
                        self.set_phase(state, member, super::run::Phase::Gone, Place::Gone);
                        self.unsettled.insert(remedies.set);
                        self.settle(state);
                        self.delete(state, member);
                    }
                }
                other => other.apply(state, &mut remedies.goal.clone()?)?,
            }
        }
        self.unsettled.insert(remedies.set);
        self.settle(state);
        self.drain(state);
        Some(())
    }

    /// How many pods the set lacks with `changes`. `None` where another then lacks more than in `shortfalls`.
    fn try_changes(
        &self,
        state: &mut State<'_>,
        remedies: &Remedies,
        changes: &[Change],
        shortfalls: &[usize],
    ) -> Option<usize> {
        state.trial(|state| {
            let mut run = self.clone();
            run.edit_workload(state, remedies.set, changes)?;
            if run.at_disruption.is_empty() {
                run.play(state);
            }
            run.react(state, remedies, changes)?;
            let harms_another = shortfalls
                .iter()
                .enumerate()
                .any(|(set, shortfall)| run.shortfall(set) > *shortfall);
            (!harms_another).then(|| run.missing(state, remedies.set))
        })
    }

    fn best_cures(
        &self,
        remedies: &Remedies,
        missing_after: impl FnMut(&[Change]) -> Option<usize>,
    ) -> (SetId, Vec<Cure>) {
        let mut cures = cures::choose(remedies.proposals.clone(), remedies.missing, missing_after);
        // The next apply would undo a patch, so such a change belongs in the manifest.
        for cure in cures
            .iter_mut()
            .filter(|_| self.sets.sets[remedies.set].is_applied)
        {
            cure.command
                .take_if(|_| cure.changes.iter().any(Change::edits_the_workload));
        }
        (remedies.set, cures)
    }

    /// For a run that has not been played: it is, once for each cure.
    pub fn prove_from_the_start(
        &self,
        state: &mut State<'_>,
        all: &[Remedies],
        shortfalls: &[usize],
    ) -> Vec<(SetId, Vec<Cure>)> {
        all.iter()
            .map(|remedies| {
                self.best_cures(remedies, |changes| {
                    self.try_changes(state, remedies, changes, shortfalls)
                })
            })
            .collect()
    }

    /// For a run that has been played. Deleting the dead Nodes moves every workload, so it is done once for all cures.
    pub fn prove_from_the_end(
        &self,
        state: &mut State<'_>,
        all: &[Remedies],
        shortfalls: &[usize],
    ) -> Vec<(SetId, Vec<Cure>)> {
        let mut once_deleted: Vec<(SetId, Vec<Change>, Option<usize>)> = Vec::new();
        state.trial(|state| {
            let mut later = self.clone();
            later.delete_dead_nodes(state);
            for remedies in all {
                for proposal in &remedies.proposals {
                    if let [Change::DeleteNodes { .. }, others @ ..] =
                        &proposal.changes().cloned().collect::<Vec<_>>()[..]
                    {
                        once_deleted.push((
                            remedies.set,
                            others.to_vec(),
                            later.try_changes(state, remedies, others, shortfalls),
                        ));
                    }
                }
            }
        });
        let prove = |remedies: &Remedies| {
            self.best_cures(remedies, |changes| match changes {
                [Change::DeleteNodes { .. }, others @ ..] => {
                    once_deleted
                        .iter()
                        .find(|(set, tried, _)| *set == remedies.set && tried == others)?
                        .2
                }
                _ => self.try_changes(state, remedies, changes, shortfalls),
            })
        };
        all.iter().map(prove).collect()
    }
}
