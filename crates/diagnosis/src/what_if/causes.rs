//! Why a workload ends short.

use zonewise_model::text;
use zonewise_simulator::controllers::Rollout;
use zonewise_simulator::filters::Rule;
use zonewise_simulator::filters::findings::Findings;
use zonewise_simulator::goal::{Arrivals, Goal, Obstacle, Question, Stuck};
use zonewise_simulator::state::State;
use zonewise_simulator::{admission, words};

use super::drain::Blocker;
use super::pod_sets::{Manager, MemberId, Role, SetId};
use super::run::{Phase, Run};
use crate::Cause;
use crate::explain::diagnosis;

impl Run<'_> {
    /// The first pod of the set that admission refuses or that finds no node, as `explain` would be asked about it.
    pub fn stuck(&self, state: &State<'_>, set: SetId) -> Option<(Goal, Stuck)> {
        let is_new = |member: &MemberId| self.sets.members[*member].role != Role::Outdated;
        let refused = || {
            let candidate = self.candidate(
                state,
                self.members_in(set, |phase| phase == Phase::Uncreated).next()?,
            );
            Some(Stuck {
                obstacle: Obstacle::Refused(admission::refusal(state, &candidate)?),
                candidate,
            })
        };
        let pending = self
            .pending(set)
            .find(is_new)
            .or_else(|| self.pending(set).next());
        let stuck = pending
            .map(|member| Stuck {
                candidate: self.candidate(state, member),
                obstacle: Obstacle::NoNode,
            })
            .or_else(refused)?;
        let pod_set = &self.sets.sets[set];
        let old: Vec<_> = self
            .running(set)
            .filter(|member| !is_new(member))
            .map(|member| self.pod(member))
            .collect();
        let running = self.running(set).count();
        let rolls = matches!(pod_set.manager, Manager::Replicas { .. }) && !old.is_empty();
        let goal = Goal {
            question: Question::Replicas {
                wanted: pod_set.wanted,
                running,
            },
            owner: pod_set.owner.clone(),
            leaving: Vec::new(),
            first: stuck.candidate.clone(),
            arrivals: Arrivals::Copies(self.shortfall(set).max(1)),
            rollout: rolls.then(|| Rollout {
                old,
                may_go: 0,
                unavailable: pod_set.wanted.saturating_sub(running),
            }),
            needs_admission: false,
            may_launch: false,
        };
        Some((goal, stuck))
    }

    /// The pods that stay on dead nodes until a person deletes those.
    pub fn stranded(&self, state: &State<'_>, set: SetId) -> Option<Cause> {
        let names = |phase| {
            let pods: Vec<_> = self
                .members_in(set, move |own| own == phase)
                .map(|member| state.pod(self.pod(member)).metadata.name.clone())
                .collect();
            (!pods.is_empty()).then(|| text::list(pods, 3))
        };
        let terminating = names(Phase::Terminating).map(|pods| {
            Cause::plain(
                Rule::StatefulSet,
                format!("a StatefulSet does not replace {pods} until someone deletes the dead Nodes"),
            )
        });
        terminating.or_else(|| {
            let summary = format!("its pods tolerate an unreachable node for ever, so nothing replaces {} while the dead Nodes exist", names(Phase::Lingering)?);
            Some(Cause::plain(Rule::ToleratesUnreachable, summary))
        })
    }

    pub fn cause(&self, state: &mut State<'_>, set: SetId) -> Option<Cause> {
        let pod_set = &self.sets.sets[set];
        let has_lost_a_pod = self
            .members_in(set, |phase| phase == Phase::Gone)
            .next()
            .is_some();
        let plain = |rule, summary: &str| Some(Cause::plain(rule, summary.into()));
        let mut cause = match (pod_set.manager, self.stuck(state, set)) {
            (Manager::None, None) if has_lost_a_pod => {
                plain(Rule::NoController, "it has no controller, so nothing replaces it")
            }
            (Manager::Unknown, None) if has_lost_a_pod => plain(
                Rule::NoController,
                "its controller is not modelled, so only the pods that survive are counted",
            ),
            (_, Some((goal, stuck))) => Some(diagnosis::cause_of(
                state,
                &goal,
                &stuck,
                &Findings::new(state, &stuck.candidate),
            )),
            (Manager::StatefulSet { is_ordered: true }, None) if self.stranded(state, set).is_none() => {
                plain(
                    Rule::StatefulSet,
                    "an OrderedReady StatefulSet creates no pod while one before it is not ready",
                )
            }
            _ => None,
        };
        if let Some(stranded) = self.stranded(state, set) {
            cause = Some(followed_by(stranded, "Besides,", cause));
        }
        let mut cause = cause?;
        let waits_in_turn = pod_set.manager == (Manager::StatefulSet { is_ordered: true })
            && self
                .members_in(set, |phase| phase == Phase::Uncreated)
                .next()
                .is_some();
        if waits_in_turn && self.pending(set).next().is_some() {
            cause
                .details
                .push("As it is OrderedReady, its later pods are not created either.".into());
        }
        if let Some(other) = self.preempted_by.get(&set) {
            cause.details.insert(
                0,
                format!(
                    "{} has a higher priority, and preempts its pods.",
                    self.sets.sets[*other].title
                ),
            );
        }
        Some(cause)
    }

    /// What stops the drain, each with the set that it is about and a clause.
    pub fn blockers(&self, state: &State<'_>) -> Vec<(SetId, Blocker, String)> {
        let with_blocker = |member: MemberId| {
            Some((
                self.sets.members[member].set,
                self.blocker(state, member),
                self.pod(member),
            ))
        };
        let mut left: Vec<_> = self
            .left_to_drain(state)
            .into_iter()
            .filter_map(with_blocker)
            .collect();
        left.sort();
        let describe = |alike: &[(SetId, Option<Blocker>, _)]| {
            let (set, blocker, _) = alike[0].clone();
            let blocker = blocker?;
            let clause = blocker.describe(
                state,
                &words::pod_names(state, alike.iter().map(|(.., pod)| *pod), 3),
            );
            Some((set, blocker, clause))
        };
        left.chunk_by(|a, b| (a.0, &a.1) == (b.0, &b.1))
            .filter_map(describe)
            .collect()
    }
}

/// One cause, with another that comes on top of it.
pub fn followed_by(mut first: Cause, link: &str, second: Option<Cause>) -> Cause {
    if let Some(second) = second {
        for rule in second.rules {
            if !first.rules.contains(&rule) {
                first.rules.push(rule);
            }
        }
        first.details.push(format!("{link} {}.", second.summary));
        first.details.extend(second.details);
    }
    first
}
