//! Proves cures by playing the scenario with them.

use std::rc::Rc;
use std::sync::Arc;

use serde_json::json;
use zonewise_model::{DisruptionBudgetSpec, PodSpec, Str};
use zonewise_simulator::controllers::Replaces;
use zonewise_simulator::goal::Goal;
use zonewise_simulator::scenario::{BySet, Event, Phase, Run, SetId};
use zonewise_simulator::state::State;

use super::remedies::Remedies;
use crate::cures::{self, Change, Cure};

/// A run to try cures on.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub run: &'a Run<'a>,
    /// What is still to happen to it.
    pub events: &'a [Event],
    /// What each set lacks at worst with no cure. No other may end up lacking more.
    pub shortfalls: &'a BySet<usize>,
}

/// How one set fares with some changes.
#[derive(Clone, Copy)]
struct Fate {
    shortfall: usize,
    stops_drain: bool,
}

/// What has been tried already.
type Tried = Vec<(SetId, Vec<Change>, Option<Fate>)>;

impl Trial<'_> {
    pub fn prove(&self, state: &mut State<'_>, all: &[Remedies]) -> Vec<(SetId, Vec<Cure>)> {
        let mut tried = self.with_nodes_deleted(state, all);
        all.iter()
            .map(|remedies| (remedies.set, self.cures(state, remedies, &mut tried)))
            .collect()
    }

    /// At the end of a large run, deleting the dead Nodes moves every workload. So it is done once for all cures.
    fn with_nodes_deleted(&self, state: &mut State<'_>, all: &[Remedies]) -> Tried {
        let proposals = all.iter().flat_map(|remedies| {
            remedies
                .proposals
                .iter()
                .map(move |proposal| (remedies, proposal))
        });
        let mut deleting = Vec::from_iter(
            proposals.map(|(remedies, proposal)| (remedies, Vec::from_iter(proposal.changes().cloned()))),
        );
        deleting.retain(|(_, changes)| {
            self.events.is_empty() && matches!(changes.first(), Some(Change::DeleteNodes { .. }))
        });
        if deleting.is_empty() {
            return Vec::new();
        }
        state.trial(|state| {
            let mut run = self.run.clone();
            run.play(state, &[Event::AllowLaunches, Event::DeleteDeadNodes]);
            let later = Trial { run: &run, ..*self };
            let fate = |(remedies, changes): (&Remedies, Vec<Change>)| {
                let fate = later.fate(state, remedies, &changes[1..]);
                (remedies.set, changes, fate)
            };
            deleting.into_iter().map(fate).collect()
        })
    }

    fn cures(&self, state: &mut State<'_>, remedies: &Remedies, tried: &mut Tried) -> Vec<Cure> {
        let mut fate = |changes: &[Change]| {
            let known = tried
                .iter()
                .find(|(set, others, _)| *set == remedies.set && others == changes);
            known.map(|(.., fate)| *fate).unwrap_or_else(|| {
                let fate = self.fate(state, remedies, changes);
                tried.push((remedies.set, changes.to_vec(), fate));
                fate
            })
        };
        let proposals = || remedies.proposals.clone();
        let mut cures = cures::choose(proposals(), remedies.missing, |changes| {
            let fate = fate(changes).filter(|fate| !(remedies.stops_drain && fate.stops_drain))?;
            Some(fate.shortfall + usize::from(fate.stops_drain))
        });
        if cures.is_empty() && remedies.stops_drain {
            cures = cures::choose(proposals(), 1, |changes| {
                Some(usize::from(fate(changes)?.stops_drain))
            });
            let warning = "The drain then finishes, but not all of its pods come back.";
            cures = cures
                .into_iter()
                .map(|cure| Cure {
                    is_partial: true,
                    ..cure.warning(warning.to_owned()).command(None)
                })
                .collect();
        }
        if self.run.set(remedies.set).is_applied {
            cures.iter_mut().for_each(Cure::leave_to_the_manifest);
        }
        // What does no harm is worth trying before a last resort.
        let harmless = cures.iter().take_while(|cure| !cure.is_last_resort).count();
        cures.splice(harmless..harmless, remedies.untried.iter().cloned());
        cures
    }

    /// `None` where the changes cannot be made, or harm another set.
    fn fate(&self, state: &mut State<'_>, remedies: &Remedies, changes: &[Change]) -> Option<Fate> {
        let (set, goal) = (remedies.set, remedies.goal.as_ref());
        let (ahead, afterwards): (Vec<&Change>, Vec<&Change>) =
            changes.iter().partition(|change| change.is_made_ahead());
        state.trial(|state| {
            let mut run = self.run.clone();
            if self.events.is_empty() {
                run.play(state, &[Event::Focus]);
            }
            for change in ahead {
                make(state, &mut run, set, goal, change)?;
            }
            run.unfold(
                state,
                self.events,
                |_, _| (),
                |state, mut run, ()| {
                    run.play(state, &[Event::AllowLaunches]);
                    for change in afterwards {
                        make(state, &mut run, set, goal, change)?;
                    }
                    run.play(state, &[Event::Retry(set)]);
                    let harms_another = self
                        .shortfalls
                        .iter_enumerated()
                        .any(|(other, before)| other != set && run.shortfall(other) > *before);
                    let stops_drain = run
                        .left_to_drain(state)
                        .iter()
                        .any(|(member, ..)| run.member(*member).set == set);
                    // To be rid of these pods is the point.
                    let is_lost_anyway = changes.contains(&Change::AwaitJob)
                        || (remedies.stops_drain && run.set(set).replaces == Replaces::Never);
                    (!harms_another).then(|| Fate {
                        shortfall: if is_lost_anyway { 0 } else { run.shortfall(set) },
                        stops_drain,
                    })
                },
            )
        })
    }
}

/// Makes a change that is meant for `set`. `None` where it cannot be made.
pub fn make(
    state: &mut State<'_>,
    run: &mut Run<'_>,
    set: SetId,
    goal: Option<&Goal>,
    change: &Change,
) -> Option<()> {
    let budget = |namespace: &Str, name: &Str| {
        state
            .cluster
            .budgets
            .iter()
            .position(|one| one.metadata.namespace == *namespace && one.metadata.name == *name)
    };
    let patch_budget = |budget: usize, patch: &serde_json::Value| {
        let mut spec = json!(run.budgets.spec(state, budget));
        json_patch::merge(&mut spec, patch);
        let spec: DisruptionBudgetSpec = serde_json::from_value(spec).ok()?;
        Some(vec![Event::PutBudget(budget, Some(Rc::new(spec)))])
    };
    let events = match change {
        Change::PatchPod { patch } => respec(state, run, set, |spec| cures::patched(spec, patch))?,
        &Change::RaisePriority { priority, .. } => respec(state, run, set, |spec| {
            Some(PodSpec {
                priority,
                ..spec.clone()
            })
        })?,
        Change::SetMaxUnavailable { count } => vec![Event::SetMaxUnavailable(set, *count)],
        Change::AwaitJob => vec![Event::Complete(set)],
        Change::AllowDisruption => vec![Event::AllowDisruption(set)],
        Change::AddBudget => vec![Event::AddBudget(set)],
        Change::RollOut => vec![Event::RollOut(set)],
        Change::RestartPod { pod } => vec![Event::Restart(
            run.member_of(state.pod_named(&pod.namespace, &pod.name)?)?,
        )],
        Change::AddReplica => vec![Event::AddReplica(set)],
        Change::AllowRetries { more } => vec![Event::AllowRetries(set, *more)],
        Change::RelaxBudget { namespace, name } => {
            patch_budget(budget(namespace, name)?, &cures::budgets::one_at_a_time())?
        }
        Change::PatchBudget {
            namespace,
            name,
            spec,
        } => patch_budget(budget(namespace, name)?, spec)?,
        Change::DeleteBudget { namespace, name } => vec![Event::PutBudget(budget(namespace, name)?, None)],
        Change::ExemptNamespace { webhook, namespace } => {
            state.exempt(webhook, namespace);
            vec![Event::WakeAll]
        }
        Change::DeleteNodes { .. } => vec![Event::DeleteDeadNodes],
        Change::Launch => vec![Event::AllowLaunches],
        Change::DeletePod { pod } | Change::MovePod { pod, .. } => {
            let member = run.member_of(state.pod_named(&pod.namespace, &pod.name)?)?;
            match run.member(member).set == set {
                false => vec![Event::MakeWay { member, for_set: set }],
                true if run.set(set).replaces == Replaces::Never => vec![Event::Delete(member)],
                // A changed template has replaced the set's own pods already.
                true => Vec::new(),
            }
        }
        other => {
            return match goal {
                Some(goal) => other.apply(state, &mut goal.clone()),
                None => other.apply_to_cluster(state),
            };
        }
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
