//! Cures for a workload that ends short, proven by playing the scenario with them.

use std::sync::Arc;

use zonewise_model::PodSpec;
use zonewise_simulator::autoscalers::karpenter;
use zonewise_simulator::filters::Findings;
use zonewise_simulator::goal::Goal;
use zonewise_simulator::scenario::{BySet, Event, Phase, Run, SetId};
use zonewise_simulator::state::State;

use super::causes;
use crate::cures::{self, Advisor, Change, Cure, CureSearch, Proposal};

/// What might help one workload.
pub struct Remedies {
    pub set: SetId,
    /// How many pods it lacks. A drain that it stops counts as one more.
    missing: usize,
    pub proposals: Vec<Proposal>,
    /// The pod that changes to claims and quotas are about.
    pub goal: Option<Goal>,
}

/// A run to try cures on.
pub struct Trial<'a> {
    pub run: &'a Run<'a>,
    /// What is still to happen to it.
    pub events: &'a [Event],
    /// What each set lacks with no cure. None may end up lacking more.
    pub shortfalls: &'a BySet<usize>,
}

fn missing(state: &State<'_>, run: &Run<'_>, set: SetId) -> usize {
    let stops_drain = (run.left_to_drain(state).iter()).any(|member| run.member(*member).set == set);
    run.shortfall(set) + usize::from(stops_drain)
}

impl Remedies {
    /// With the changes that get the set's first stuck pod a node.
    pub fn propose(state: &mut State<'_>, run: &Run<'_>, advisor: &Advisor<'_>, set: SetId) -> Self {
        let mut remedies = Self {
            set,
            missing: missing(state, run, set),
            proposals: Vec::new(),
            goal: None,
        };
        if let Some((goal, stuck)) = causes::stuck(state, run, set) {
            let search = CureSearch {
                goal: &goal,
                advisor,
                is_hypothetical: true,
            };
            let pools = karpenter::judge_and_compare(state, &stuck.candidate);
            let findings = Findings::new(state, &stuck.candidate);
            remedies.proposals = search.propose(state, &stuck, &findings, &pools, goal.count());
            remedies.goal = Some(goal);
        }
        remedies
    }
}

impl Trial<'_> {
    pub fn prove(&self, state: &mut State<'_>, all: &[Remedies]) -> Vec<(SetId, Vec<Cure>)> {
        // At the end of a large run, deleting the dead Nodes moves every workload. So it is done once for all cures.
        let mut once_deleted: Vec<(SetId, Vec<Change>, Option<usize>)> = Vec::new();
        if self.events.is_empty() {
            state.trial(|state| {
                let mut run = self.run.clone();
                run.play(state, &[Event::DeleteDeadNodes]);
                let later = Trial { run: &run, ..*self };
                for remedies in all {
                    for proposal in &remedies.proposals {
                        let changes: Vec<Change> = proposal.changes().cloned().collect();
                        if let [Change::DeleteNodes { .. }, others @ ..] = &changes[..] {
                            let missing = later.missing_after(state, remedies, others);
                            once_deleted.push((remedies.set, changes, missing));
                        }
                    }
                }
            });
        }
        let prove = |remedies: &Remedies| {
            let missing_after = |changes: &[Change]| match once_deleted
                .iter()
                .find(|(set, tried, _)| *set == remedies.set && tried == changes)
            {
                Some((.., missing)) => *missing,
                None => self.missing_after(state, remedies, changes),
            };
            let mut cures = cures::choose(remedies.proposals.clone(), remedies.missing, missing_after);
            // The next apply would undo a patch, so such a change belongs in the manifest.
            for cure in cures.iter_mut().filter(|_| self.run.set(remedies.set).is_applied) {
                cure.command
                    .take_if(|_| cure.changes.iter().any(Change::edits_the_workload));
            }
            (remedies.set, cures)
        };
        all.iter().map(prove).collect()
    }

    /// How many pods the set lacks with `changes`. `None` where they cannot be made, or harm another set.
    fn missing_after(&self, state: &mut State<'_>, remedies: &Remedies, changes: &[Change]) -> Option<usize> {
        let set = remedies.set;
        // A person edits a workload or its budget ahead of the scenario.
        let (ahead, afterwards): (Vec<&Change>, Vec<&Change>) = changes.iter().partition(|change| {
            change.edits_the_workload()
                || matches!(change, Change::PatchPod { .. } | Change::RelaxBudget { .. })
        });
        state.trial(|state| {
            let mut run = self.run.clone();
            for change in ahead {
                make(state, &mut run, remedies, change)?;
            }
            run.play(state, self.events);
            for change in afterwards {
                make(state, &mut run, remedies, change)?;
            }
            run.play(state, &[Event::Retry(set)]);
            let harms_another =
                (self.shortfalls.iter_enumerated()).any(|(set, before)| run.shortfall(set) > *before);
            (!harms_another).then(|| missing(state, &run, set))
        })
    }
}

fn make(state: &mut State<'_>, run: &mut Run<'_>, remedies: &Remedies, change: &Change) -> Option<()> {
    let set = remedies.set;
    let events = match change {
        Change::PatchPod { patch } => respec(state, run, set, |spec| cures::patched(spec, patch))?,
        &Change::RaisePriority { priority, .. } => respec(state, run, set, |spec| {
            Some(PodSpec {
                priority,
                ..spec.clone()
            })
        })?,
        Change::SetMaxUnavailable { count } => vec![Event::SetMaxUnavailable(set, *count)],
        Change::RelaxBudget { namespace, name } => vec![Event::RelaxBudget(namespace.clone(), name.clone())],
        Change::DeleteNodes { .. } => vec![Event::DeleteDeadNodes],
        Change::Launch => vec![Event::AllowLaunches],
        Change::DeletePod { pod } | Change::MovePod { pod, .. } => {
            let member = run.member_of(state.pod_named(&pod.namespace, &pod.name)?)?;
            // A changed template has replaced the set's own pods already.
            Vec::from_iter((run.member(member).set != set).then_some(Event::MakeWay { member, for_set: set }))
        }
        other => return other.apply(state, &mut remedies.goal.clone()?),
    };
    run.play(state, &events);
    Some(())
}

/// The pods of an earlier template stay as they are: they may lack what `edit` changes.
fn respec(
    state: &State<'_>,
    run: &Run<'_>,
    set: SetId,
    edit: impl Fn(&PodSpec) -> Option<PodSpec>,
) -> Option<Vec<Event>> {
    let mut last: Option<(&Arc<PodSpec>, Arc<PodSpec>)> = None;
    let mut events = Vec::new();
    for member in run.set(set).members() {
        if run.phase(member) != Phase::Gone && !run.is_outdated(member) {
            let old = &state.pod(run.pod(member)).spec;
            let new = match last.filter(|(before, _)| *before == old) {
                Some((_, new)) => new,
                None => Arc::new(edit(old)?),
            };
            events.push(Event::Respec(member, new.clone()));
            last = Some((old, new));
        }
    }
    Some(events)
}
