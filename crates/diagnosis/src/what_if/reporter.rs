//! Turns one typical run into the report.

use zonewise_model::{Coverage, Kind};
use zonewise_simulator::autoscalers::karpenter;
use zonewise_simulator::controllers::Replaces;
use zonewise_simulator::scenario::{
    Blocker, BySet, Disruption, Event, Odds, Phase, PhysicalZones, Run, Scenario, SetId,
};
use zonewise_simulator::state::{NodeId, State};

use super::remedies::{Remedies, Trial};
use super::{Forecast, Severity, WorkloadOutcome, ZoneCount, causes, consolidation, notes, shift};
use crate::cures::{self, Advisor};
use crate::gaps::{self, InputGaps, Unjudged};
use crate::{Answer, Cause, Reason};

/// Cures take far longer to find than counts and causes.
const MOST_WITH_CURES: usize = 50;
/// About how many runs it takes to try one workload's cures.
const RUNS_FOR_CURES: usize = 8;

pub struct Reporter<'a> {
    pub scenario: &'a Scenario,
    pub zones: &'a PhysicalZones,
    pub disruption: &'a Disruption,
    pub advisor: &'a Advisor<'a>,
    pub gaps: &'a InputGaps,
    /// The run to report, before it is played.
    pub start: Run<'a>,
    pub seed: u64,
}

/// A workload's part of the report, with its set.
type Row = (SetId, WorkloadOutcome);

impl Reporter<'_> {
    pub fn forecast(&self, state: &mut State<'_>, odds: &mut Odds) -> Forecast {
        let (disruption, events) = (self.disruption, self.disruption.events());
        let contents = notes::contents(state, disruption);
        let exposed = notes::exposed_services(state, disruption);
        let consolidation = consolidation::notes(state, &self.start, &disruption.drained);
        let at_start = self.start.nodes_by_set(state);

        let (mut forecast, mut rows, unproven, shortfalls) = state.trial(|state| {
            let mut run = self.start.clone();
            run.play(state, &events);
            odds.record(state, &run, self.seed);
            let mut rows = self.rows(state, &run, odds, &at_start);
            let blockers = causes::of_drain(state, &run);
            let touched: Vec<SetId> = rows.iter().map(|(set, _)| *set).collect();
            let drains = !disruption.drained.is_clear();
            let services = exposed
                .into_iter()
                .filter_map(|service| service.outcome(state, &run, disruption));
            let mut forecast = Forecast {
                verdict: Answer::Pass,
                title: disruption.title(state, self.scenario),
                zone: disruption.failed_zone.clone().or(disruption.shifted_zone.clone()),
                drained: drains.then(|| run.left_to_drain(state).is_empty()),
                always_drained: drains.then(|| odds.always_drains() && !self.lacks_budgets(state)),
                blockers: blockers.iter().map(|(_, reason)| reason.clone()).collect(),
                zones: self.zones.all.clone(),
                workloads: Vec::new(),
                services: services.collect(),
                lacks: notes::lacks(state, &run),
                notes: notes::timing(state, &run, &disruption.dead)
                    .into_iter()
                    .chain(consolidation)
                    .collect(),
                gaps: gaps::scenario::list(state, self.gaps, &run, disruption, &touched),
                contents,
            };
            let mut remedies = self.explain(state, &run, &mut rows, &blockers, &mut forecast);
            self.look_further(state, &run, &mut rows, &mut remedies);
            let shortfalls: BySet<usize> = run.sets().map(|(set, _)| run.shortfall(set)).collect();
            // A scenario that is too large to play again for each cure goes on from its end.
            if odds.spare_runs() < RUNS_FOR_CURES * remedies.len() {
                let trial = Trial {
                    run: &run,
                    events: &[],
                    shortfalls: &shortfalls,
                };
                add_cures(state, &trial, &std::mem::take(&mut remedies), &mut rows);
            }
            (forecast, rows, remedies, shortfalls)
        });
        let trial = Trial {
            run: &self.start,
            events: &events,
            shortfalls: &shortfalls,
        };
        add_cures(state, &trial, &unproven, &mut rows);
        forecast.workloads = rows.into_iter().map(|(_, row)| row).collect();
        forecast.verdict = Answer::new(!forecast.is_fine(), &forecast.gaps);
        forecast
    }

    /// A dump with no budget may be of a cluster with none. A snapshot says whether it has read them.
    fn lacks_budgets(&self, state: &State<'_>) -> bool {
        !self.disruption.drained.is_clear()
            && state.cluster.oldest_format.is_some()
            && !state.cluster.has_read(Kind::PodDisruptionBudget)
            && state.cluster.coverage.get(&Kind::Pod) == Some(&Coverage::All)
    }

    /// The counts of the workloads that the scenario touches, the worst first.
    fn rows(&self, state: &State<'_>, run: &Run<'_>, odds: &Odds, at_start: &BySet<Vec<NodeId>>) -> Vec<Row> {
        let (disruption, at_end) = (self.disruption, run.nodes_by_set(state));
        let withholds = |gap| self.gaps.gap(state.cluster, gap).withholds;
        let is_fully_read = !self.lacks_budgets(state) && !self.gaps.of_scenario().any(withholds);
        let mut rows = Vec::new();
        for (id, set) in run.sets() {
            let after = run.running(id).count();
            let is_hit = run.at_disruption(id).iter().any(|node| disruption.hits(*node));
            let is_disturbed = after != set.before || !odds.is_certain(id) || run.preemptor_of(id).is_some();
            if !(set.is_changed || is_hit || is_disturbed) {
                continue;
            }
            let mut zones = vec![ZoneCount::default(); self.zones.all.len()];
            let before = if disruption.is_none() {
                &at_start[id]
            } else {
                run.at_disruption(id)
            };
            for node in before {
                zones[self.zones.of_node[*node]].before += 1;
            }
            for node in &at_end[id] {
                zones[self.zones.of_node[*node]].after += 1;
            }
            let severity = match run.shortfall(id) {
                _ if set.is_daemon() => Severity::Daemon,
                0 if odds.worst_shortfall[id] > 0 => Severity::AtRisk,
                0 => Severity::Fine,
                _ if after == 0 => Severity::Down,
                _ => Severity::Degraded,
            };
            let is_modelled = set.replaces != Replaces::Unknown
                && !gaps::scenario::in_placement(state, run, id)
                    .into_iter()
                    .any(withholds);
            let row = WorkloadOutcome {
                workload: set.title.clone(),
                wanted: set.wanted,
                before: set.before,
                survivors: shift::survivors(run, disruption, id),
                after_new_nodes: after,
                after_nodes_deleted: None,
                at_worst: odds.fewest(id),
                outdated: run.outdated(id).count(),
                can_add: None,
                cause: None,
                advice: Vec::new(),
                cures: Vec::new(),
                certain: odds.is_certain(id) && is_fully_read && is_modelled,
                after,
                severity,
                zones,
            };
            rows.push((id, row));
        }
        rows.sort_by(|(_, a), (_, b)| (a.severity, &a.workload).cmp(&(b.severity, &b.workload)));
        rows
    }

    /// Gives each row its cause, and returns what might cure them.
    fn explain(
        &self,
        state: &mut State<'_>,
        run: &Run<'_>,
        rows: &mut [Row],
        blockers: &[(SetId, Reason)],
        forecast: &mut Forecast,
    ) -> Vec<Remedies> {
        let is_short = |set: SetId, severity: Severity| match severity {
            Severity::Daemon => run.set(set).is_changed && run.has_any(set, Phase::Pending),
            _ => severity < Severity::AtRisk,
        };
        let blocker_of = |set: SetId| Some(&blockers.iter().find(|(own, _)| *own == set)?.1);
        let mut troubled: Vec<&mut Row> = rows.iter_mut().collect();
        troubled.retain(|(set, row)| is_short(*set, row.severity) || blocker_of(*set).is_some());
        troubled.sort_by_key(|(set, _)| Some(&run.set(*set).namespace) != self.scenario.namespace.as_ref());
        if troubled.len() > MOST_WITH_CURES {
            let gap = Unjudged::FurtherCures {
                most: MOST_WITH_CURES,
                short: troubled.len(),
            };
            forecast.gaps.push(gap.into_gap(state.cluster));
        }
        let mut all = Vec::new();
        for (set, row) in troubled {
            let short = is_short(*set, row.severity).then(|| causes::of_shortfall(state, run, *set));
            let blocked = blocker_of(*set).cloned().map(Cause::from);
            row.cause = match short.flatten() {
                Some(cause) => Some(cause.followed_by("So", blocked)),
                None => blocked,
            };
            if all.len() < MOST_WITH_CURES {
                let mut remedies = Remedies::propose(state, run, self.advisor, *set);
                if let Some(Reason::Undrainable {
                    blocker:
                        Blocker::Budget {
                            namespace,
                            name,
                            healthy,
                            ..
                        },
                    ..
                }) = blocker_of(*set)
                {
                    let mut budgets = state.cluster.budgets.iter().map(|budget| &budget.metadata);
                    let budget =
                        budgets.find(|budget| budget.namespace == *namespace && budget.name == *name);
                    remedies
                        .proposals
                        .extend(budget.map(|budget| cures::relax_budget(budget, *healthy)));
                }
                all.push(remedies);
            }
        }
        all
    }

    /// What deleting the dead Nodes, scaling up and launching nodes would each change.
    fn look_further(
        &self,
        state: &mut State<'_>,
        run: &Run<'_>,
        rows: &mut [Row],
        remedies: &mut [Remedies],
    ) {
        let disruption = self.disruption;
        if disruption.failed_zone.is_some() && !disruption.deletes_dead {
            state.trial(|state| self.delete_dead_nodes(state, run, rows, remedies));
        }
        if disruption.shifted_zone.is_some() {
            let mut scale_ups = state.trial(|state| shift::scale_up(state, run, &disruption.shifted));
            for (set, row) in rows.iter_mut() {
                if let Some((added, cause)) = scale_ups.remove(set) {
                    row.can_add = Some(added);
                    row.cause = row.cause.take().or(cause);
                }
            }
        }
        if !karpenter::Pool::all(state).is_empty() {
            let mut later = run.clone();
            state.trial(|state| later.play(state, &[Event::AllowLaunches, Event::Settle]));
            for (set, row) in rows {
                row.after_new_nodes = later.running(*set).count().max(row.after);
            }
        }
    }

    /// What deleting the dead Nodes would change, and what would be needed besides.
    fn delete_dead_nodes(
        &self,
        state: &mut State<'_>,
        run: &Run<'_>,
        rows: &mut [Row],
        all: &mut [Remedies],
    ) {
        let dead = self
            .disruption
            .dead
            .ones()
            .map(|node| &state.cluster.nodes[node.index()]);
        let delete = cures::delete_nodes(&Vec::from_iter(dead));
        let mut later = run.clone();
        later.play(state, &[Event::DeleteDeadNodes]);
        for (set, row) in rows {
            row.after_nodes_deleted = Some(later.running(*set).count());
            let was_stranded = causes::stranded(state, run, *set).is_some();
            let stays_short = was_stranded && row.severity < Severity::AtRisk && later.shortfall(*set) > 0;
            if stays_short && let Some(cause) = row.cause.take() {
                row.cause = Some(cause.followed_by("Even then,", causes::of_shortfall(state, &later, *set)));
            }
            let Some(remedies) = all.iter_mut().find(|remedies| remedies.set == *set) else {
                continue;
            };
            remedies.proposals.push(delete.clone());
            if stays_short {
                let besides = Remedies::propose(state, &later, self.advisor, *set);
                (remedies.proposals).extend(
                    besides
                        .proposals
                        .into_iter()
                        .map(|next| delete.clone().then(next)),
                );
                remedies.goal = besides.goal;
            }
        }
    }
}

fn add_cures(state: &mut State<'_>, trial: &Trial<'_>, remedies: &[Remedies], rows: &mut [Row]) {
    for (set, cures) in trial.prove(state, remedies) {
        if let Some((_, row)) = rows.iter_mut().find(|(own, _)| *own == set) {
            row.advice = cures.iter().map(ToString::to_string).collect();
            row.cures = cures;
        }
    }
}
