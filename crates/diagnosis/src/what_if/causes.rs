//! Why a workload falls below its need, or ends short.

use foldhash::HashMap;
use zonewise_model::text;
use zonewise_simulator::admission::{self, Refusal};
use zonewise_simulator::autoscalers::fleet::Hindrance;
use zonewise_simulator::autoscalers::karpenter;
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::controllers::Replaces;
use zonewise_simulator::filters::Findings;
use zonewise_simulator::goal::{Arrivals, Goal, Obstacle, Question, Rollout, Stuck};
use zonewise_simulator::scenario::{
    Dependency, Disruption, Ending, Essential, Phase, Run, SetId, Step, holder_of_volume,
};
use zonewise_simulator::state::{PodId, State};

use super::Need;
use super::below_need::{BelowNeed, Fall};
use crate::explain::diagnosis::cause_of;
use crate::{Cause, Reason};

/// The first pod of the set that admission refuses or that finds no node, as `explain` would be asked about it.
pub fn stuck(state: &State<'_>, run: &Run<'_>, set: SetId) -> Option<(Goal, Stuck)> {
    let stuck = match run
        .in_phase(set, Phase::Pending)
        .min_by_key(|member| run.is_outdated(*member))
    {
        Some(member) => Stuck {
            candidate: run.candidate(state, member),
            obstacle: Obstacle::NoNode,
        },
        None => {
            let candidate = run.candidate(state, run.in_phase(set, Phase::Uncreated).next()?);
            Stuck {
                obstacle: Obstacle::Refused(admission::refusal_by_plugins(state, &candidate)?),
                candidate,
            }
        }
    };
    let pod_set = run.set(set);
    let (wanted, running) = (pod_set.wanted, run.serving(set));
    let outdated = run
        .in_phase(set, Phase::Serving)
        .filter(|member| run.is_outdated(*member));
    let old: Vec<PodId> = outdated.map(|member| run.pod(member)).collect();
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
    if let Some(pods) = names(Phase::Terminating) {
        return Some(match &run.set(set).retries {
            Some(_) => Reason::JobWaits(pods),
            None => Reason::TerminatingOnDeadNodes {
                kind: run.set(set).kind.clone(),
                pods,
            },
        });
    }
    let lingering = names(Phase::Lingering).filter(|_| run.hindrance(state, set, Step::Delete).is_none())?;
    Some(if state.are_all_nodes_down() {
        Reason::AllNodesDown
    } else {
        Reason::ToleratesUnreachable(lingering)
    })
}

/// What a pod that is missing waits for, where that is down.
pub fn hindrance<'a>(state: &State<'_>, run: &Run<'a>, set: SetId) -> Option<&'a Dependency> {
    let steps = [
        (Phase::Uncreated, Step::Create),
        (Phase::Pending, Step::Bind),
        (Phase::Starting, Step::Start),
        (Phase::Lingering, Step::Delete),
    ];
    steps
        .into_iter()
        .filter(|(phase, _)| run.has_any(set, *phase))
        .find_map(|(_, step)| run.hindrance(state, set, step))
}

fn of_dependency(run: &Run<'_>, set: SetId, dependency: &Dependency) -> Cause {
    let is_its_own = dependency.servers.contains(&set);
    let mut cause = Cause::from(match (&dependency.on, dependency.step) {
        (Essential::Webhook(name), Step::Create) => Reason::Refused(Refusal::Webhook {
            name: name.clone(),
            is_its_own,
        }),
        (on, _) => Reason::WaitsFor(on.clone()),
    });
    let servers = text::and(
        dependency
            .servers
            .iter()
            .filter(|_| !is_its_own)
            .map(|server| &run.set(*server).title),
    );
    cause
        .details
        .extend((!servers.is_empty()).then(|| format!("No pod of {servers} is left to serve.")));
    cause
}

/// A pod that has a node, and waits for a volume that another node has.
pub fn held_volume(state: &State<'_>, run: &Run<'_>, set: SetId) -> Option<Reason> {
    let (holder, claim) = run
        .in_phase(set, Phase::Starting)
        .find_map(|member| holder_of_volume(state, run, member))?;
    Some(Reason::VolumeHeld {
        claim,
        holder: state.pod(holder).metadata.name.clone(),
    })
}

/// Why no autoscaler adds a node for `pod`.
pub fn no_new_node(state: &mut State<'_>, run: &Run<'_>, pod: &Candidate) -> Option<Hindrance> {
    run.fleet()
        .can_grow()
        .then(|| state.trial(|state| run.fleet().launch(state, pod, 1).err()))?
}

fn of_stuck(state: &mut State<'_>, run: &Run<'_>, set: SetId) -> Option<Cause> {
    let (goal, stuck) = stuck(state, run, set)?;
    let pod = &stuck.candidate;
    let mut cause = cause_of(state, &goal, &stuck, &Findings::new(state, pod));
    if matches!(stuck.obstacle, Obstacle::NoNode) && !pod.is_daemon() {
        cause.details.extend(match no_new_node(state, run, pod) {
            Some(Hindrance::NoPool) | None => karpenter::outlook(&karpenter::judge(state, pod)),
            Some(hindrance) => Some(hindrance.to_string()),
        });
    }
    Some(cause)
}

pub fn of_shortfall(state: &mut State<'_>, run: &Run<'_>, set: SetId) -> Option<Cause> {
    let (stranded, pod_set) = (stranded(state, run, set), run.set(set));
    let is_ordered = pod_set.replaces == Replaces::WhenGone { in_order: true };
    let waits = hindrance(state, run, set).map(|dependency| of_dependency(run, set, dependency));
    let cause = waits.or_else(|| of_stuck(state, run, set)).or_else(|| {
        let reason = match pod_set.retries {
            Some(retries) if run.has_failed(set) => Reason::JobFails {
                backoff_limit: retries.backoff_limit,
            },
            _ if pod_set.replaces == Replaces::Never && run.has_any(set, Phase::Gone) => Reason::NoController,
            _ if run.has_any(set, Phase::Starting) => held_volume(state, run, set)?,
            _ if stranded.is_some() => return None,
            _ if run.has_any(set, Phase::Unready) => Reason::NotReady,
            _ => is_ordered.then_some(Reason::OrderedReady)?,
        };
        Some(reason.into())
    });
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
        cause.details.insert(
            0,
            format!(
                "{} has a higher priority, and preempts its pods.",
                run.set(other).title
            ),
        );
    }
    Some(cause)
}

/// For the sets that wait for a node, where an autoscaler may yet add one.
pub fn without_new_nodes(state: &mut State<'_>, run: &Run<'_>) -> HashMap<SetId, Cause> {
    let short = run
        .sets()
        .filter(|(set, _)| run.fleet().can_grow() && run.shortfall(*set) > 0);
    short
        .filter_map(|(set, _)| Some((set, of_stuck(state, run, set)?)))
        .collect()
}

/// `run` has ended.
pub fn of_harm(
    state: &mut State<'_>,
    run: &Run<'_>,
    disruption: &Disruption,
    set: SetId,
    need: Need,
) -> Option<Cause> {
    let ending = Ending::of(state, run, set);
    let short = (ending.shortfall > 0 || ending.has_failed)
        .then(|| of_shortfall(state, run, set))
        .flatten();
    let is_only_its_budget = ending.is_tied && ending.is_below_budget && ending.serving_together >= need.pods;
    let short = if is_only_its_budget {
        Some(Cause::from(Reason::BelowBudget).followed_by("And", short))
    } else {
        short
    };
    let is_back = ending.serving_together >= need.pods;
    // Where one pod would do and none comes back, why not is what matters.
    let is_news = !run.set(set).is_job() && ending.lowest < need.pods && (is_back || need.pods > 1);
    match is_news.then(|| BelowNeed::of(run, disruption, set, need, &ending)) {
        Some(below) if short.is_none() || below.fall != Fall::Never => {
            Some(Cause::from(Reason::BelowNeed(below)).followed_by("Then", short))
        }
        _ => short,
    }
}
