//! What to do ahead of the scenarios. A fix is kept only if they all, played again with it, no longer harm its workload.

use foldhash::HashMap;
use itertools::Itertools;
use zonewise_simulator::scenario::{BySet, PhysicalZones, Run, Sample, SetId};
use zonewise_simulator::state::State;

use super::{Fix, Need, Played, Severity, WorkloadOutcome, precautions, trial};
use crate::{Change, Cure};

const MOST_WORKLOADS: usize = 30;
/// How many of a workload's cures in one scenario are tried on all.
const MOST_CURES: usize = 3;
/// Two likely runs, two with noise, and one that fills nodes up.
const SEEDS: [u64; 5] = [0, 10, 1, 3, 4];
/// Each round plays every scenario again. A large cluster gets one.
const MOST_ROUNDS: usize = 12;

pub struct Search<'a> {
    pub start: &'a Run<'a>,
    pub needs: &'a BySet<Need>,
    pub zones: &'a PhysicalZones,
    pub played: &'a [Played],
}

/// A workload that needs a fix.
struct Target {
    set: SetId,
    /// The worst that it fares with none.
    severity: Severity,
    stops_others: bool,
    /// Those that are still to be tried, the best last.
    candidates: Vec<Cure>,
    /// Whether one that only helps has been put back, in case none cures.
    has_second_best: bool,
}

/// How the sets fare over all scenarios.
struct Outcome {
    worst: BySet<Severity>,
    /// Whether any that got no fix fares worse than it did.
    harms_another: bool,
}

type Plan = Vec<(SetId, Cure)>;

/// The fixes that the rounds have kept.
#[derive(Default)]
struct Kept {
    plan: Plan,
    /// How each of their workloads fared when it was last played.
    leaves: HashMap<SetId, Severity>,
    /// How many of the first were played together, with nothing else.
    proven: usize,
}

impl Kept {
    /// `outcome` is that of the plan as it stands.
    fn prove(&mut self, outcome: &Outcome) {
        self.proven = self.plan.len();
        self.leaves = self
            .plan
            .iter()
            .map(|(set, _)| (*set, outcome.worst[*set]))
            .collect();
    }

    /// Whether `outcome` leaves everyone as well off as these fixes did.
    fn holds_in(&self, outcome: &Outcome) -> bool {
        !outcome.harms_another && self.plan.iter().all(|(set, _)| self.helps(*set, outcome))
    }

    fn helps(&self, set: SetId, outcome: &Outcome) -> bool {
        outcome.worst[set] >= self.leaves[&set].min(Severity::NeedsNodes)
    }
}

impl Search<'_> {
    pub fn run(&self, state: &mut State<'_>) -> Vec<Fix> {
        let targets = self.targets(state);
        let order = targets.iter().map(|target| target.set).collect_vec();
        let mut kept = self.try_in_rounds(state, targets);
        self.confirm(state, &mut kept);
        kept.plan
            .sort_by_key(|(set, _)| order.iter().position(|other| other == set));
        self.merge(kept)
    }

    fn spare_runs(&self) -> usize {
        self.played
            .iter()
            .map(|played| played.odds.spare_runs())
            .min()
            .unwrap_or(0)
    }

    /// A fix may have passed thanks to a candidate that was then dropped, so the list is played again on its own.
    fn confirm(&self, state: &mut State<'_>, kept: &mut Kept) {
        while kept.proven < kept.plan.len() {
            let outcome = self.outcome(state, &kept.plan);
            let mut doubtful = kept.plan.split_off(kept.proven);
            let count = doubtful.len();
            if let Some(outcome) = &outcome {
                doubtful.retain(|(set, _)| kept.helps(*set, outcome));
            }
            let have_all_helped = doubtful.len() == count;
            kept.plan.extend(doubtful);
            match outcome.filter(|outcome| kept.holds_in(outcome)) {
                Some(outcome) if have_all_helped => kept.prove(&outcome),
                // One of them does harm, and nothing shows which.
                None if have_all_helped => kept.plan.truncate(kept.proven + count / 2),
                _ => {}
            }
        }
    }

    /// Each round tries every workload's next candidate, on top of those that were kept.
    fn try_in_rounds(&self, state: &mut State<'_>, mut targets: Vec<Target>) -> Kept {
        let (spare_runs, mut kept) = (self.spare_runs(), Kept::default());
        // All are tried at once, until that harms another workload.
        let mut batch = MOST_WORKLOADS;
        for _ in 0..(spare_runs + 1).min(MOST_ROUNDS) {
            targets.retain(|target| !target.candidates.is_empty() && !kept.leaves.contains_key(&target.set));
            // What others depend on goes first, as they may then need no fix of their own.
            let urgent = targets
                .iter()
                .take_while(|target| target.stops_others && spare_runs > 1)
                .count();
            let count = if urgent > 0 { urgent } else { targets.len() }.min(batch);
            if count == 0 {
                break;
            }
            let tried = targets[..count]
                .iter()
                .filter_map(|target| Some((target.set, target.candidates.last()?.clone())))
                .collect_vec();
            let outcome = self
                .outcome(state, &[&kept.plan[..], &tried].concat())
                .filter(|outcome| kept.holds_in(outcome));
            if outcome.is_none() && count > 1 {
                batch = count.div_ceil(2);
                continue;
            }
            for target in &mut targets[..count] {
                let cure = target.candidates.pop().expect("it has been tried");
                let Some(left) = outcome.as_ref().map(|outcome| outcome.worst[target.set]) else {
                    continue;
                };
                let is_better = left > target.severity && target.candidates.is_empty();
                if !left.is_harm() || is_better {
                    kept.leaves.insert(target.set, left);
                    kept.plan.push((target.set, cure));
                } else if left > target.severity && !std::mem::replace(&mut target.has_second_best, true) {
                    target.candidates.insert(0, cure);
                }
            }
            if let Some(outcome) =
                outcome.filter(|_| tried.iter().all(|(set, _)| kept.leaves.contains_key(set)))
            {
                kept.prove(&outcome);
                targets.retain(|target| urgent == 0 || outcome.worst[target.set].is_harm());
            }
        }
        kept
    }

    /// Workloads that need the very same change share a fix.
    fn merge(&self, Kept { plan, leaves, .. }: Kept) -> Vec<Fix> {
        let mut fixes: Vec<Fix> = Vec::new();
        for (set, mut cure) in plan {
            let pod_set = self.start.set(set);
            if pod_set.is_applied {
                cure.leave_to_the_manifest();
            }
            match fixes.iter_mut().find(|fix| {
                fix.cure.changes == cure.changes && !cure.changes.iter().any(Change::is_for_one_workload)
            }) {
                Some(same) => {
                    same.workloads.push(pod_set.title.clone());
                    same.leaves = same.leaves.min(leaves[&set]);
                }
                None => fixes.push(Fix {
                    workloads: vec![pod_set.title.clone()],
                    cure,
                    leaves: leaves[&set],
                }),
            }
        }
        fixes
    }

    /// The most urgent first.
    fn targets(&self, state: &State<'_>) -> Vec<Target> {
        let sets: HashMap<&str, SetId> = self
            .start
            .sets()
            .map(|(id, set)| (set.title.as_str(), id))
            .collect();
        let has_changes = self.start.sets().any(|(_, set)| set.is_changed);
        let rows = self.played.iter().flat_map(|played| &played.forecast.workloads);
        let harmed = rows.filter(|row| {
            row.severity.is_harm() && (row.fails || (row.stops_others() && !row.accepted && !has_changes))
        });
        let by_workload = harmed.into_group_map_by(|row| &row.workload).into_iter();
        let by_urgency =
            by_workload.sorted_by_key(|(name, rows)| (rows.iter().map(|row| row.urgency()).min(), *name));
        let target = |(name, rows): (&String, Vec<&WorkloadOutcome>)| {
            let set = sets[name.as_str()];
            Target {
                severity: rows
                    .iter()
                    .map(|row| row.severity)
                    .min()
                    .expect("a group has a row"),
                stops_others: rows.iter().any(|row| row.stops_others()),
                candidates: self.candidates(state, set, &rows).into_iter().rev().collect(),
                has_second_best: false,
                set,
            }
        };
        by_urgency
            .map(target)
            .filter(|target| !target.candidates.is_empty())
            .take(MOST_WORKLOADS)
            .collect()
    }

    /// What brings its pods back in each scenario, with what keeps enough of them serving meanwhile.
    fn candidates(&self, state: &State<'_>, set: SetId, rows: &[&WorkloadOutcome]) -> Vec<Cure> {
        let can_come_first = |cure: &&Cure| {
            cure.is_proven
                && !cure.is_last_resort
                && !cure.is_partial
                && cure.changes.iter().all(Change::can_be_a_precaution)
        };
        let of_each_scenario = |rank: usize| {
            let cures = rows
                .iter()
                .filter_map(|row| row.cures.iter().filter(can_come_first).nth(rank));
            let mut cures = cures.cloned().collect_vec();
            // New nodes add up. A workload has one template, so one edit of that has to do for all.
            let edit = cures
                .iter()
                .position(|cure| cure.changes.iter().any(Change::is_made_ahead));
            cures = edit.map_or_else(
                || cures.iter().unique_by(|cure| &cure.message).cloned().collect(),
                |edit| vec![cures[edit].clone()],
            );
            (!cures.is_empty()).then(|| Cure::joined(&cures))
        };
        // Karpenter goes on counting a failed zone whatever the spread's policy on taints, so only a soft one is sure of nodes.
        let is_trapped = |row: &&WorkloadOutcome| {
            row.cause
                .as_ref()
                .is_some_and(|cause| cause.rules().contains(&"topology-spread"))
        };
        let softened = rows
            .iter()
            .find(|row| is_trapped(row) && self.start.fleet().can_grow())
            .and_then(|_| precautions::soften_spread(state, self.start, set));
        let cures = softened
            .into_iter()
            .chain((0..MOST_CURES).filter_map(of_each_scenario))
            .collect_vec();
        let falls = rows.iter().any(|row| {
            !row.batch
                && (row.lowest < row.needs || (row.severity == Severity::AtRisk && row.cures.is_empty()))
        });
        let precautions = match (
            falls,
            self.played.iter().any(|played| played.forecast.zone.is_some()),
        ) {
            (false, _) => Vec::new(),
            (true, true) => precautions::against_zones(state, self.start, self.zones, set, self.needs[set]),
            (true, false) => Vec::from_iter(precautions::against_drains(state, self.start, set)),
        };
        let both = cures
            .iter()
            .take(1)
            .cartesian_product(&precautions)
            .map(|(cure, precaution)| Cure::joined(&[cure.clone(), precaution.clone()]));
        both.chain(precautions.iter().cloned())
            .chain(cures.iter().cloned())
            .collect()
    }

    /// `None` where a change cannot be made, or a drain that finished is blocked.
    fn outcome(&self, state: &mut State<'_>, plan: &Plan) -> Option<Outcome> {
        let seeds = &SEEDS[..(self.spare_runs() / 4).clamp(1, SEEDS.len())];
        let mut samples = self.played.iter().map(|_| Vec::new()).collect_vec();
        for seed in seeds {
            state.trial(|state| {
                let mut run = self.start.with_seed(*seed);
                let mut shared: Vec<&Change> = Vec::new();
                for (set, change) in plan
                    .iter()
                    .flat_map(|(set, cure)| cure.changes.iter().map(move |change| (*set, change)))
                {
                    if change.is_for_one_workload() || !shared.contains(&change) {
                        trial::make(state, &mut run, set, None, change)?;
                        shared.push(change);
                    }
                }
                for (played, samples) in self.played.iter().zip(&mut samples) {
                    samples.push(Sample::take(state, &run, &played.events, *seed));
                }
                Some(())
            })?;
        }
        let mut outcome = Outcome {
            worst: self.start.sets().map(|_| Severity::Daemon).collect(),
            harms_another: false,
        };
        for (played, samples) in self.played.iter().zip(&samples) {
            outcome.harms_another |=
                played.odds.always_drains() && samples.iter().any(|sample| !sample.drains);
            for (id, set) in self.start.sets() {
                let worst = |samples| {
                    Severity::at_worst(samples, id, set, self.needs[id])
                        .map_or(Severity::Fine, |(worst, _)| worst)
                };
                let now = worst(samples);
                outcome.worst[id] = outcome.worst[id].min(now);
                outcome.harms_another |= now.is_harm()
                    && plan.iter().all(|(fixed, _)| *fixed != id)
                    && now < worst(&played.odds.samples);
            }
        }
        Some(outcome)
    }
}
