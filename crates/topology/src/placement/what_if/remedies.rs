//! Cures for a workload that ends short, proven by playing the scenario with them.

use super::pod_sets::SetId;
use super::run::Run;
use crate::placement::cures::{self, Change, Proposal, Search};
use crate::placement::findings::Findings;
use crate::placement::goal::Goal;
use crate::placement::state::{Place, State};
use crate::placement::{Advisor, karpenter};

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
                self.left_to_drain(state).iter().any(|member| self.sets.members[*member].set == set),
            )
    }

    /// Changes that get the set's first stuck pod a node.
    pub fn propose(
        &self,
        state: &mut State<'_>,
        advisor: &Advisor<'_>,
        set: SetId,
    ) -> (Vec<Proposal>, Option<Goal>) {
        let Some((goal, stuck)) = self.stuck(state, set) else { return (Vec::new(), None) };
        let search = Search { goal: &goal, advisor };
        let pools = karpenter::judge_and_compare(state, &stuck.candidate);
        let proposals =
            search.propose(state, &stuck, &Findings::new(state, &stuck.candidate), &pools, goal.count());
        (proposals, Some(goal))
    }

    /// Makes the changes that edit the workload or its budget. A person makes those ahead of the scenario.
    pub fn edit_workload(&mut self, state: &mut State<'_>, set: SetId, changes: &[Change]) -> Option<()> {
        for change in changes {
            match change {
                Change::PatchPod { patch } => self.patch(state, set, |spec| cures::patched(spec, patch))?,
                Change::RaisePriority { priority, .. } => self.patch(state, set, |spec| {
                    Some(crate::model::PodSpec { priority: *priority, ..spec.clone() })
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
    pub fn react(&mut self, state: &mut State<'_>, remedies: &Remedies, changes: &[Change]) -> Option<()> {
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

    /// Whether a workload lacks more than it does in `other`.
    pub fn is_worse_than(&self, other: &[usize]) -> bool {
        other.iter().enumerate().any(|(set, shortfall)| self.shortfall(set) > *shortfall)
    }
}
