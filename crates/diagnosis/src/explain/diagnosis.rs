//! All that is found out about one pod, with the state as that pod met it.

use zonewise_model::{Kind, text};
use zonewise_simulator::autoscalers::karpenter::{self, PoolVerdict};
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::filters::{Filter, Findings};
use zonewise_simulator::goal::{Goal, Obstacle, Stuck};
use zonewise_simulator::state::State;

use super::notes;
use super::observed::waiting_pod;
use crate::causes::{self, cluster_autoscaler, constraints, pod_limit};
use crate::cures::{CureSearch, Proposal};
use crate::gaps::{self, InputGaps};
use crate::symptoms::creation;
use crate::{Cause, Change, Cure, Detail, Evidence, Gap, Grid, Reason, evidence};

pub struct Diagnosis {
    pub cause: Option<Cause>,
    pub proposals: Vec<Proposal>,
    pub grid: Grid,
    pub pools: Vec<PoolVerdict>,
    pub notes: Vec<String>,
    pub gaps: Vec<Gap>,
    pub evidence: Vec<Evidence>,
    pub unproven: Unproven,
}

/// Cures that cannot be tried on the copy.
#[derive(Default)]
pub struct Unproven {
    /// These get the autoscaler going, which is how nodes are meant to come.
    first: Vec<Cure>,
    last: Vec<Cure>,
}

impl Unproven {
    pub fn around(self, proven: Vec<Cure>) -> Vec<Cure> {
        // A node that is only missing its label or driver needs no autoscaler.
        let is_mend = |cure: &Cure| cure.changes.iter().all(Change::mends_nodes);
        let (mends, others) = proven.split_at(proven.iter().take_while(|cure| is_mend(cure)).count());
        [
            mends,
            if mends.is_empty() { &self.first } else { &[] },
            others,
            &self.last,
        ]
        .concat()
    }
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
        let mut pools = karpenter::judge_and_compare(state, pod);
        let waiting = waiting_pod(state, goal);
        if let Some(waiting) = waiting {
            causes::karpenter::overrule(state, waiting, &mut pools);
        }
        let evidence = waiting
            .map(|pod| evidence::of_unscheduled(state.cluster, pod))
            .unwrap_or_default();
        // A label that no node has is no slip where a pool can supply it.
        let hints = pools
            .iter()
            .all(|pool| !pool.may_launch)
            .then_some(&search.advisor.hints);
        let diagnosis = Diagnosis {
            cause: None,
            proposals: Vec::new(),
            evidence,
            unproven: Unproven::default(),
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
        match &stuck.obstacle {
            Obstacle::NoNode => diagnosis.add_why_no_node_comes(state, goal, &stuck, &findings, &mut cause),
            Obstacle::Refused(refusal) => {
                let (detail, cures) = creation::past_webhook(state, refusal);
                cause.details.extend(detail);
                diagnosis.unproven.last = cures;
            }
            Obstacle::Gated => {}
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

impl Diagnosis {
    fn add_why_no_node_comes(
        &mut self,
        state: &State<'_>,
        goal: &Goal,
        stuck: &Stuck,
        findings: &Findings,
        cause: &mut Cause,
    ) {
        let waiting = waiting_pod(state, goal);
        cause.details.extend(karpenter::outlook(&self.pools));
        let (evidence, cures) =
            causes::karpenter::advise(state, waiting.unwrap_or(&stuck.candidate.pod), &self.pools);
        self.evidence.splice(..0, evidence);
        self.unproven.first = cures;
        // No autoscaler helps a DaemonSet's pod, a broken claim, or a pod that is tied to a zone that is out.
        let wants_node = !stuck.candidate.is_daemon()
            && self
                .grid
                .rows
                .iter()
                .any(|row| row.all.new_node || row.zone.is_none());
        let of_autoscaler = cluster_autoscaler::advise(state, waiting, findings).filter(|_| wants_node);
        for (why, cures) in
            of_autoscaler
                .into_iter()
                .chain(pod_limit::advise(state, findings, &findings.smallest_cause()))
        {
            cause.details.push(why);
            self.unproven.first.extend(cures);
        }
        self.notes.extend(karpenter::node_claim_notes(state, &self.pools));
        self.notes.extend(cluster_autoscaler::notes(state.cluster));
        let of_pools = gaps::in_karpenter(state).into_iter();
        self.gaps.extend(of_pools.map(|gap| gap.into_gap(state.cluster)));
    }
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
    let refusal = evidence::scheduler_on(state.cluster, &stuck.candidate.pod);
    cause
        .details
        .extend(refusal.map(|refusal| format!("The scheduler says: \"{}\"", refusal.message)));
    cause
}
