//! Why a workload ends short, or stops a drain.

use zonewise_model::text;
use zonewise_simulator::controllers::Replaces;
use zonewise_simulator::filters::Findings;
use zonewise_simulator::goal::{Arrivals, Goal, Obstacle, Question, Rollout, Stuck};
use zonewise_simulator::scenario::{Blocker, MemberId, Phase, Run, SetId};
use zonewise_simulator::state::{PodId, State};
use zonewise_simulator::{admission, words};

use crate::explain::diagnosis::cause_of;
use crate::{Cause, Reason};

/// The first pod of the set that admission refuses or that finds no node, as `explain` would be asked about it.
pub fn stuck(state: &State<'_>, run: &Run<'_>, set: SetId) -> Option<(Goal, Stuck)> {
    let stuck = match run.pending(set).min_by_key(|member| run.is_outdated(*member)) {
        Some(member) => Stuck {
            candidate: run.candidate(state, member),
            obstacle: Obstacle::NoNode,
        },
        None => {
            let candidate = run.candidate(state, run.in_phase(set, Phase::Uncreated).next()?);
            Stuck {
                obstacle: Obstacle::Refused(admission::refusal(state, &candidate)?),
                candidate,
            }
        }
    };
    let pod_set = run.set(set);
    let (wanted, running) = (pod_set.wanted, run.running(set).count());
    let old: Vec<PodId> = run.outdated(set).map(|member| run.pod(member)).collect();
    let rolls = pod_set.replaces == Replaces::AtOnce && !old.is_empty();
    let goal = Goal {
        arrivals: Arrivals::Copies(run.shortfall(set).max(1)),
        rollout: rolls.then(|| Rollout {
            old,
            may_go: 0,
            unavailable: wanted.saturating_sub(running),
        }),
        ..Goal::new(
            Question::Replicas { wanted, running },
            pod_set.owner.clone(),
            stuck.candidate.clone(),
        )
    };
    Some((goal, stuck))
}

/// The pods that stay on dead nodes until a person deletes those.
pub fn stranded(state: &State<'_>, run: &Run<'_>, set: SetId) -> Option<Reason> {
    let names = |phase| {
        let names = run
            .in_phase(set, phase)
            .map(|member| &state.pod(run.pod(member)).metadata.name);
        run.has_any(set, phase).then(|| text::list(names, 3))
    };
    let terminating = names(Phase::Terminating).map(Reason::TerminatingOnDeadNodes);
    terminating.or_else(|| names(Phase::Lingering).map(Reason::ToleratesUnreachable))
}

pub fn of_shortfall(state: &mut State<'_>, run: &Run<'_>, set: SetId) -> Option<Cause> {
    let stranded = stranded(state, run, set);
    let replaces = run.set(set).replaces;
    let is_ordered = replaces == Replaces::WhenGone { in_order: true };
    let cause = match (stuck(state, run, set), replaces) {
        (Some((goal, stuck)), _) => Some(cause_of(
            state,
            &goal,
            &stuck,
            &Findings::new(state, &stuck.candidate),
        )),
        (None, Replaces::Never) if run.has_any(set, Phase::Gone) => Some(Reason::NoController.into()),
        (None, Replaces::Unknown) if run.has_any(set, Phase::Gone) => Some(Reason::UnknownController.into()),
        (None, _) => (is_ordered && stranded.is_none()).then(|| Reason::OrderedReady.into()),
    };
    let mut cause = match stranded {
        Some(stranded) => Cause::from(stranded).followed_by("Besides,", cause),
        None => cause?,
    };
    if is_ordered && run.has_any(set, Phase::Uncreated) && run.has_any(set, Phase::Pending) {
        cause
            .details
            .push("As it is OrderedReady, its later pods are not created either.".into());
    }
    if let Some(other) = run.preemptor_of(set) {
        let other = &run.set(other).title;
        cause.details.insert(
            0,
            format!("{other} has a higher priority, and preempts its pods."),
        );
    }
    Some(cause)
}

/// What stops the drain, each with the set that it is about.
pub fn of_drain(state: &State<'_>, run: &Run<'_>) -> Vec<(SetId, Reason)> {
    let blocked = |member: MemberId| {
        Some((
            (run.member(member).set, run.blocker(state, member)?),
            run.pod(member),
        ))
    };
    let mut left: Vec<((SetId, Blocker), PodId)> =
        run.left_to_drain(state).into_iter().filter_map(blocked).collect();
    left.sort();
    let reasons = left.chunk_by(|a, b| a.0 == b.0).map(|alike| {
        let (set, blocker) = alike[0].0.clone();
        let pods = words::pod_names(state, alike.iter().map(|(_, pod)| *pod), 3);
        (set, Reason::Undrainable { blocker, pods })
    });
    reasons.collect()
}
