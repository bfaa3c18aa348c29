//! Turns one typical run into the report.

use zonewise_model::{Coverage, Kind, text};
use zonewise_simulator::autoscalers::karpenter;
use zonewise_simulator::filters::Rule;
use zonewise_simulator::state::{NodeId, State};

use super::causes::followed_by;
use super::drain::Blocker;
use super::notes;
use super::odds::Odds;
use super::pod_sets::{Manager, SetId};
use super::remedies::Remedies;
use super::report::{Forecast, Severity, WorkloadOutcome, ZoneCount};
use super::run::Run;
use super::scenario::{PhysicalZones, Scenario};
use crate::cures::{self, Cure};
use crate::gaps::Gaps;
use crate::{Advisor, Cause};

/// Cures take far longer to find than counts and causes.
const MOST_WITH_CURES: usize = 50;
/// About how many runs it takes to try one workload's cures.
const RUNS_FOR_CURES: usize = 8;

pub struct Reporter<'a> {
    pub scenario: &'a Scenario,
    pub places: &'a PhysicalZones,
    pub advisor: &'a Advisor<'a>,
    pub gaps: &'a Gaps,
    /// The run to report, before it is played.
    pub start: Run<'a>,
    pub seed: u64,
}

/// A workload's part of the report, with its set.
type Row = (SetId, WorkloadOutcome);

impl Reporter<'_> {
    pub fn outcome(&self, state: &mut State<'_>, odds: &mut Odds) -> Forecast {
        let disruption = self.start.disruption;
        let contents = notes::contents(state, disruption);
        let exposed = notes::exposed_services(state, disruption);
        let consolidation = self.start.consolidation(state);
        let at_start: Vec<Vec<NodeId>> = self.nodes_by_set(state, &self.start);

        let (mut outcome, mut rows, unproven, shortfalls) = state.trial(|state| {
            let mut run = self.start.clone();
            run.play(state);
            odds.record(state, &run, self.seed);
            let mut rows = self.rows(state, &run, odds, &at_start);
            let blockers = run.blockers(state);
            let sets: Vec<SetId> = rows.iter().map(|(set, _)| *set).collect();
            let mut outcome = Forecast {
                title: disruption.title(state, self.scenario),
                zone: disruption.failed_zone.clone().or(disruption.shifted_zone.clone()),
                drained: (!disruption.drained.is_clear()).then(|| run.left_to_drain(state).is_empty()),
                always_drained: (!disruption.drained.is_clear())
                    .then(|| odds.always_drains() && !self.lacks_budgets(state)),
                blockers: blockers.iter().map(|(.., clause)| clause.clone()).collect(),
                zones: self.places.all.clone(),
                workloads: Vec::new(),
                services: run.services(state, exposed),
                lacks: run.lacks(state),
                notes: run.timing(state).into_iter().chain(consolidation).collect(),
                not_judged: run.gaps(state, &sets),
                contents,
            };
            outcome
                .not_judged
                .extend(self.gaps_of_pods(state, &run, &mut rows));
            let remedies = self.explain(state, &run, &mut rows, &blockers, &mut outcome);
            self.add_new_nodes(state, &run, &mut rows);
            let shortfalls: Vec<usize> = (0..run.sets.sets.len()).map(|set| run.shortfall(set)).collect();
            if odds.spare_runs() >= RUNS_FOR_CURES * remedies.len() {
                return (outcome, rows, remedies, shortfalls);
            }
            // The scenario is too large to play again for each cure, so it goes on from its end.
            add_cures(&mut rows, run.prove_from_the_end(state, &remedies, &shortfalls));
            (outcome, rows, Vec::new(), shortfalls)
        });
        add_cures(
            &mut rows,
            self.start.prove_from_the_start(state, &unproven, &shortfalls),
        );
        outcome.workloads = rows.into_iter().map(|(_, row)| row).collect();
        outcome
    }

    /// A dump with no budget may be of a cluster with none. A snapshot says whether it has read them.
    fn lacks_budgets(&self, state: &State<'_>) -> bool {
        let is_snapshot = state.cluster.oldest_format.is_some();
        !self.start.disruption.drained.is_clear()
            && is_snapshot
            && !state.cluster.has_read(Kind::PodDisruptionBudget)
            && state.cluster.coverage.get(&Kind::Pod) == Some(&Coverage::All)
    }

    fn nodes_by_set(&self, state: &State<'_>, run: &Run<'_>) -> Vec<Vec<NodeId>> {
        (0..run.sets.sets.len())
            .map(|set| {
                run.running(set)
                    .filter_map(|member| state.node_of(run.pod(member)))
                    .collect()
            })
            .collect()
    }

    /// The counts of the workloads that the scenario touches, the worst first.
    fn rows(&self, state: &State<'_>, run: &Run<'_>, odds: &Odds, at_start: &[Vec<NodeId>]) -> Vec<Row> {
        let at_end = self.nodes_by_set(state, run);
        let mut rows = Vec::new();
        for (id, set) in run.sets.sets.iter().enumerate() {
            let after = run.running(id).count();
            let is_hit = run.at_disruption[id]
                .iter()
                .any(|node| run.disruption.hits(*node));
            let certain = odds.is_certain(id)
                && !self.lacks_budgets(state)
                && set.manager != Manager::Unknown
                && state.cluster.only_namespace.is_none();
            if !(set.is_changed
                || is_hit
                || after != set.before
                || !odds.is_certain(id)
                || run.preempted_by.contains_key(&id))
            {
                continue;
            }
            let mut zones = vec![ZoneCount::default(); self.places.all.len()];
            for node in if run.disruption.is_none() {
                &at_start[id]
            } else {
                &run.at_disruption[id]
            } {
                zones[self.places.of_node[*node]].before += 1;
            }
            for node in &at_end[id] {
                zones[self.places.of_node[*node]].after += 1;
            }
            let severity = match run.shortfall(id) {
                _ if set.manager == Manager::DaemonSet => Severity::Daemon,
                0 if odds.worst_shortfall[id] > 0 => Severity::AtRisk,
                0 => Severity::Fine,
                _ if after == 0 => Severity::Down,
                _ => Severity::Degraded,
            };
            let row = WorkloadOutcome {
                workload: set.title.clone(),
                wanted: set.wanted,
                before: set.before,
                survivors: run.survivors(id),
                after_new_nodes: after,
                after_nodes_deleted: None,
                at_worst: odds.fewest(id),
                outdated: run.outdated(id),
                can_add: None,
                cause: None,
                advice: Vec::new(),
                cures: Vec::new(),
                after,
                certain,
                severity,
                zones,
            };
            rows.push((id, row));
        }
        rows.sort_by(|(_, a), (_, b)| (a.severity, &a.workload).cmp(&(b.severity, &b.workload)));
        rows
    }

    /// What `explain` would leave open about the pods that were placed. Such a count is not certain.
    fn gaps_of_pods(&self, state: &State<'_>, run: &Run<'_>, rows: &mut [Row]) -> Vec<String> {
        let mut by_gap = std::collections::BTreeMap::<String, Vec<String>>::new();
        for (set, row) in rows {
            let placed = run.running(*set).find(|member| run.has_moved[*member]);
            let Some(member) = placed.or_else(|| run.pending(*set).next()) else {
                continue;
            };
            for gap in Gaps::of_placement(state, &run.candidate(state, member)) {
                row.certain = false;
                by_gap.entry(gap).or_default().push(row.workload.clone());
            }
        }
        let of_pods = by_gap
            .into_iter()
            .map(|(gap, workloads)| format!("for {}: {gap}", text::list(workloads, 2)));
        self.gaps.of_input().into_iter().chain(of_pods).collect()
    }

    /// Gives each row its cause, and returns what might cure them.
    fn explain(
        &self,
        state: &mut State<'_>,
        run: &Run<'_>,
        rows: &mut [Row],
        blockers: &[(SetId, Blocker, String)],
        outcome: &mut Forecast,
    ) -> Vec<Remedies> {
        let is_short = |(set, row): &Row| {
            row.severity < Severity::AtRisk
                || (row.severity == Severity::Daemon
                    && run.sets.sets[*set].is_changed
                    && run.pending(*set).next().is_some())
        };
        let is_blocking = |set: SetId| blockers.iter().find(|(own, ..)| *own == set);
        let mut troubled: Vec<&mut Row> = rows
            .iter_mut()
            .filter(|row| is_short(row) || is_blocking(row.0).is_some())
            .collect();
        troubled
            .sort_by_key(|(set, _)| Some(&run.sets.sets[*set].namespace) != self.scenario.namespace.as_ref());
        if troubled.len() > MOST_WITH_CURES {
            outcome.not_judged.push(format!(
                "cures for more than {MOST_WITH_CURES} of the {} workloads that end short",
                troubled.len()
            ));
        }
        let mut remedies = Vec::new();
        for (position, row) in troubled.iter_mut().enumerate() {
            let set = row.0;
            let mut cause = if is_short(row) {
                run.cause(state, set)
            } else {
                None
            };
            let (mut proposals, goal) = if position < MOST_WITH_CURES {
                run.propose(state, self.advisor, set)
            } else {
                Default::default()
            };
            if let Some((_, blocker, clause)) = is_blocking(set) {
                let rule = if *blocker == Blocker::NoController {
                    Rule::NoController
                } else {
                    Rule::DisruptionBudget
                };
                let blocked = Cause::plain(rule, clause.clone());
                cause = Some(match cause {
                    Some(cause) => followed_by(cause, "So", Some(blocked)),
                    None => blocked,
                });
                if let Blocker::Budget { budget, healthy, .. } = blocker {
                    proposals.push(cures::relax_budget(
                        &state.cluster.budgets[*budget].metadata,
                        *healthy,
                    ));
                }
            }
            row.1.cause = cause;
            if position < MOST_WITH_CURES {
                remedies.push(Remedies {
                    set,
                    missing: run.missing(state, set),
                    proposals,
                    goal,
                });
            }
        }
        if run.disruption.failed_zone.is_some() && !run.disruption.deletes_dead {
            state.trial(|state| self.delete_dead_nodes(state, run, rows, &mut remedies));
        }
        if run.disruption.shifted_zone.is_some() {
            let mut scale_ups = state.trial(|state| run.scale_up(state));
            for (set, row) in rows {
                if let Some((added, cause)) = scale_ups.remove(set) {
                    row.can_add = Some(added);
                    row.cause = row.cause.take().or(cause);
                }
            }
        }
        remedies
    }

    /// What deleting the dead Nodes would change, and what would be needed besides.
    fn delete_dead_nodes(
        &self,
        state: &mut State<'_>,
        run: &Run<'_>,
        rows: &mut [Row],
        remedies: &mut [Remedies],
    ) {
        let stranded: Vec<bool> = rows
            .iter()
            .map(|(set, _)| run.stranded(state, *set).is_some())
            .collect();
        let dead = run
            .disruption
            .dead
            .ones()
            .map(|node| &state.cluster.nodes[node.index()]);
        let delete = cures::delete_nodes(&Vec::from_iter(dead));
        let mut later = run.clone();
        later.delete_dead_nodes(state);
        for ((set, row), is_stranded) in rows.iter_mut().zip(stranded) {
            row.after_nodes_deleted = Some(later.running(*set).count());
            let stays_short = is_stranded && row.severity < Severity::AtRisk && later.shortfall(*set) > 0;
            if stays_short && let Some(cause) = row.cause.take() {
                row.cause = Some(followed_by(cause, "Even then,", later.cause(state, *set)));
            }
            let Some(remedies) = remedies.iter_mut().find(|remedies| remedies.set == *set) else {
                continue;
            };
            remedies.proposals.push(delete.clone());
            if stays_short {
                let (proposals, goal) = later.propose(state, self.advisor, *set);
                remedies.proposals.extend(
                    proposals
                        .into_iter()
                        .map(|proposal| delete.clone().then(proposal)),
                );
                remedies.goal = goal;
            }
        }
    }

    fn add_new_nodes(&self, state: &mut State<'_>, run: &Run<'_>, rows: &mut [Row]) {
        if karpenter::Pool::all(state).is_empty() {
            return;
        }
        state.trial(|state| {
            let mut later = run.clone();
            later.may_launch = true;
            later.resume(state);
            for (set, row) in rows {
                row.after_new_nodes = later.running(*set).count().max(row.after);
            }
        });
    }
}

fn add_cures(rows: &mut [Row], proven: Vec<(SetId, Vec<Cure>)>) {
    for (set, cures) in proven {
        if let Some((_, row)) = rows.iter_mut().find(|(own, _)| *own == set) {
            row.advice = cures.iter().map(ToString::to_string).collect();
            row.cures = cures;
        }
    }
}
