//! All that is found out about one pod, with the state as that pod met it.

use zonewise_model::{Kind, text};
use zonewise_simulator::autoscalers::karpenter::{self, PoolVerdict};
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::filters::findings::Findings;
use zonewise_simulator::filters::{Filter, Rule};
use zonewise_simulator::goal::{Goal, Obstacle, Stuck};
use zonewise_simulator::state::State;

use super::notes;
use crate::causes::cluster_autoscaler as autoscaler;
use crate::cures::{CureSearch, Proposal};
use crate::gaps::Gaps;
use crate::{Cause, Detail, Grid, causes as cause};

pub struct Diagnosis {
    pub cause: Option<Cause>,
    pub proposals: Vec<Proposal>,
    pub grid: Grid,
    pub pools: Vec<PoolVerdict>,
    pub notes: Vec<String>,
    pub not_judged: Vec<String>,
}

/// Tries the goal, and looks at the first pod that is stuck or, with none, at the first of all.
pub fn diagnose(state: &mut State<'_>, search: &CureSearch<'_>, gaps: &Gaps, detail: Detail) -> Diagnosis {
    let goal = search.goal;
    let examine = |state: &mut State<'_>, pod: &Candidate| {
        let findings = Findings::new(state, pod);
        let pools = karpenter::judge_and_compare(state, pod);
        // A label that no node has is no slip where a pool can supply it.
        let hints = Some(&search.advisor.hints).filter(|_| pools.iter().all(|pool| !pool.may_launch));
        let diagnosis = Diagnosis {
            cause: None,
            proposals: Vec::new(),
            grid: Grid::new(state, pod, &findings),
            notes: notes::list(state, hints, pod, &findings),
            pools,
            not_judged: gaps.list(state, goal, pod, &findings),
        };
        (diagnosis, findings)
    };
    let of_stuck_pod = state.trial(|state| {
        let outcome = goal.run(state);
        let stuck = outcome.first_stuck?;
        let (mut diagnosis, findings) = examine(state, &stuck.candidate);
        let mut cause = cause_of(state, goal, &stuck, &findings);
        if matches!(stuck.obstacle, Obstacle::NoNode) && state.cluster.was_refused(Kind::Node) {
            // No cure can be proven, and no grid drawn.
            return Some(Diagnosis {
                cause: Some(cause),
                grid: Grid::default(),
                ..diagnosis
            });
        }
        if matches!(stuck.obstacle, Obstacle::NoNode) {
            cause.details.extend(karpenter::outlook(&diagnosis.pools));
            diagnosis
                .notes
                .extend(karpenter::node_claim_notes(state, &diagnosis.pools));
            diagnosis.notes.extend(autoscaler::notes(state.cluster));
            diagnosis.not_judged.extend(karpenter::gaps(state));
        }
        diagnosis.cause = Some(cause);
        if detail != Detail::CauseOnly {
            diagnosis.proposals = search.propose(state, &stuck, &findings, &diagnosis.pools, outcome.missing);
            diagnosis
                .notes
                .extend(search.why_pods_stay(state, &stuck, &findings));
        }
        Some(diagnosis)
    });
    of_stuck_pod.unwrap_or_else(|| {
        state.trial(|state| {
            goal.clear_the_way_for_one(state);
            examine(state, &goal.first).0
        })
    })
}

pub fn cause_of(state: &mut State<'_>, goal: &Goal, stuck: &Stuck, findings: &Findings) -> Cause {
    match &stuck.obstacle {
        Obstacle::Refused(refusal) => Cause::plain(refusal.rule, refusal.message.clone()),
        Obstacle::Gated => {
            let gates = text::and(
                stuck
                    .candidate
                    .spec()
                    .scheduling_gates
                    .iter()
                    .map(|gate| &gate.name),
            );
            Cause::plain(
                Rule::SchedulingGate,
                format!("the scheduler passes over it until its scheduling gate {gates} is removed"),
            )
        }
        Obstacle::NoNode if state.cluster.was_refused(Kind::Node) => without_nodes(state, stuck, findings),
        Obstacle::NoNode => cause::describe(
            state,
            goal,
            &stuck.candidate,
            findings,
            &findings.smallest_cause(),
        ),
    }
}

/// What can still be said by someone who may not list nodes.
fn without_nodes(state: &State<'_>, stuck: &Stuck, findings: &Findings) -> Cause {
    let blocked_claim = findings
        .filters
        .iter()
        .find(|filter| matches!(filter, Filter::BlockedClaim(_)));
    if let Some(claim) = blocked_claim {
        return Cause::plain(claim.rule(), claim.demand(state));
    }
    let mut cause = Cause::plain(
        Rule::NotJudged,
        "you may not list nodes; ask for the RBAC verb `list` on them".into(),
    );
    cause.details.extend(
        stuck
            .candidate
            .pod
            .unschedulable
            .iter()
            .map(|message| format!("The scheduler says: \"{message}\"")),
    );
    cause
}
