//! All that is found out about one pod, with the state as that pod met it.

use zonewise_model::{Kind, text};
use zonewise_simulator::autoscalers::karpenter::{self, PoolVerdict};
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::filters::{Filter, Findings};
use zonewise_simulator::goal::{Goal, Obstacle, Stuck};
use zonewise_simulator::state::State;

use super::notes;
use crate::causes::{cluster_autoscaler, constraints};
use crate::cures::{CureSearch, Proposal};
use crate::gaps::{self, InputGaps};
use crate::{Cause, Detail, Gap, Grid, Reason};

pub struct Diagnosis {
    pub cause: Option<Cause>,
    pub proposals: Vec<Proposal>,
    pub grid: Grid,
    pub pools: Vec<PoolVerdict>,
    pub notes: Vec<String>,
    pub gaps: Vec<Gap>,
}

/// Tries the goal, and looks at the first pod that is stuck or, with none, at the first of all.
pub fn diagnose(
    state: &mut State<'_>,
    search: &CureSearch<'_>,
    gaps: &InputGaps,
    detail: Detail,
) -> Diagnosis {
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
            gaps: gaps.of_goal(state, goal, pod, &findings),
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
            diagnosis.notes.extend(cluster_autoscaler::notes(state.cluster));
            let of_pools = gaps::in_karpenter(state).into_iter();
            diagnosis
                .gaps
                .extend(of_pools.map(|gap| gap.into_gap(state.cluster)));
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
        Obstacle::Refused(refusal) => Reason::Refused(refusal.clone()).into(),
        Obstacle::Gated => {
            let gates = stuck.candidate.spec().scheduling_gates.iter();
            Reason::Gated(text::and(gates.map(|gate| &gate.name))).into()
        }
        Obstacle::NoNode if state.cluster.was_refused(Kind::Node) => without_nodes(state, stuck, findings),
        Obstacle::NoNode => constraints::describe(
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
        let (rules, clause) = (vec![claim.rule().into()], claim.demand(state));
        return Reason::Constraints { rules, clause }.into();
    }
    let mut cause = Cause::from(Reason::NodesRefused);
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
