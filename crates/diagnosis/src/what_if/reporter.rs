//! Turns one typical run into the report.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use zonewise_model::{Coverage, Kind};
use zonewise_simulator::scenario::{
    BySet, Disruption, Event, Odds, PhysicalZones, Run, Sample, Scenario, SetId,
};
use zonewise_simulator::state::State;

use super::blockers::{self, Blocked};
use super::counts::Row;
use super::remedies::Remedies;
use super::trial::Trial;
use super::{BlockedBy, Forecast, Gate, Need, Severity, causes, consolidation, holds, notes, shift};
use crate::cures::{self, Advisor};
use crate::gaps::{self, InputGaps, Unjudged};
use crate::{Answer, Cause, Change, Cure};

/// Cures take far longer to find than counts and causes.
const MOST_WITH_CURES: usize = 50;
/// About how many runs it takes to try one workload's cures.
const RUNS_FOR_CURES: usize = 8;
/// How many other runs are played again, to see why a workload is at risk.
const MOST_REPLAYS: usize = 8;

pub struct Reporter<'a> {
    pub scenario: &'a Scenario,
    pub zones: &'a PhysicalZones,
    pub disruption: &'a Disruption,
    pub events: &'a [Event],
    pub advisor: &'a Advisor<'a>,
    pub gaps: &'a InputGaps,
    /// Before anything has been played.
    pub start: &'a Run<'a>,
    pub needs: &'a BySet<Need>,
    pub gate: &'a Gate,
}

/// The report, while it is being filled in.
struct Draft {
    forecast: Forecast,
    rows: Vec<Row>,
    /// By the seed of their run: the remedies that are still to be proven.
    unproven: Vec<(u64, Vec<Remedies>)>,
    /// The sets that have been seen to stop a drain.
    blocking: HashSet<SetId>,
    /// How many workloads have needed a cure.
    troubled: usize,
}

impl Reporter<'_> {
    pub fn forecast(&self, state: &mut State<'_>, odds: &mut Odds) -> Forecast {
        let mut draft = self.typical(state, odds);
        self.look_at_other_runs(state, odds, &mut draft);
        let Draft {
            mut forecast,
            mut rows,
            unproven,
            troubled,
            ..
        } = draft;
        let shortfalls = &odds.worst_shortfalls();
        for (seed, remedies) in unproven {
            let trial = Trial {
                run: &self.start.with_seed(seed),
                events: self.events,
                shortfalls,
            };
            add_cures(state, &trial, &remedies, &mut rows);
        }
        let further = Unjudged::FurtherCures {
            most: MOST_WITH_CURES,
            short: troubled,
        };
        forecast
            .gaps
            .extend((troubled > MOST_WITH_CURES).then(|| further.into_gap(state.cluster)));
        forecast.blockers = forecast
            .blocked_by
            .iter()
            .map(|blocked| blocked.message.clone())
            .collect();
        for Row { mut outcome, .. } in rows {
            outcome.advice = outcome.cures.iter().map(ToString::to_string).collect();
            forecast.workloads.push(outcome);
        }
        let cures: HashMap<&String, &Vec<Cure>> = forecast
            .workloads
            .iter()
            .map(|row| (&row.workload, &row.cures))
            .collect();
        for blocked in &mut forecast.blocked_by {
            blocked.cures.extend(
                cures
                    .get(&blocked.workload)
                    .into_iter()
                    .copied()
                    .flatten()
                    .cloned(),
            );
        }
        forecast.verdict = Answer::new(!forecast.is_fine(), &forecast.gaps);
        forecast
    }

    fn typical(&self, state: &mut State<'_>, odds: &mut Odds) -> Draft {
        let (disruption, seed) = (self.disruption, odds.typical_seed());
        let mut forecast = self.before_the_run(state);
        let exposed = notes::exposed_services(state, disruption);
        let at_start = self.start.nodes_by_set(state);
        self.start.with_seed(seed).unfold(
            state,
            self.events,
            |state, run| {
                forecast.lacks = notes::lacks(state, run);
                let counts = (
                    odds.look_at_rest(state, run),
                    self.count_at_rest(state, run, &at_start),
                );
                (forecast, odds, counts, causes::without_new_nodes(state, run))
            },
            |state, run, (mut forecast, odds, (sampled, at_rest), mut without_new_nodes)| {
                odds.samples.push(Sample::of(state, &run, seed, sampled));
                let typical = odds.samples.last().expect("it was just added");
                let mut rows = self.rows(state, &run, odds, typical, at_rest);
                for row in rows
                    .iter_mut()
                    .filter(|row| row.outcome.severity == Severity::NeedsNodes)
                {
                    row.outcome.cause = without_new_nodes.remove(&row.set);
                    row.outcome.cures.push(Cure::proven(
                        "wait for the autoscaler to add nodes",
                        vec![Change::Launch],
                    ));
                }
                if disruption.moves_pods() {
                    // Nobody chooses the order of an upgrade, so it has to finish in each.
                    forecast.drained = Some(if forecast.replaces {
                        odds.always_drains()
                    } else {
                        typical.drains
                    });
                    forecast.always_drained = Some(odds.always_drains() && !self.lacks_budgets(state));
                }
                forecast.services.extend(
                    exposed
                        .into_iter()
                        .filter_map(|service| service.outcome(state, &run)),
                );
                forecast
                    .notes
                    .splice(..0, notes::timing(state, &run, &disruption.dead));
                forecast
                    .notes
                    .extend(notes::failed_launches(state, disruption, &rows));
                let touched = rows
                    .iter()
                    .map(|row| (row.set, row.outcome.decides))
                    .collect_vec();
                forecast.gaps =
                    gaps::scenario::list(state, self.gaps, &run, disruption, self.scenario, &touched);

                let mut draft = Draft {
                    forecast,
                    rows,
                    unproven: Vec::new(),
                    troubled: 0,
                    blocking: HashSet::default(),
                };
                let mut remedies = self.explain(state, &run, seed, true, &mut draft);
                self.look_further(state, &run, &mut draft.rows, &mut remedies);
                prove_or_put_off(state, &run, seed, odds, remedies, &mut draft);
                draft
            },
        )
    }

    fn before_the_run(&self, state: &mut State<'_>) -> Forecast {
        let disruption = self.disruption;
        let loses_empty_dir = notes::with_empty_dir(state, self.start, disruption);
        let mut notes = Vec::from_iter(notes::empty_dirs(&loses_empty_dir, disruption));
        notes.extend(notes::grace_periods(disruption));
        notes.extend(consolidation::notes(state, self.start, &disruption.drained));
        Forecast {
            title: disruption.title(state, self.scenario),
            verdict: Answer::Pass,
            zone: disruption.failed_zone.clone().or(disruption.shifted_zone.clone()),
            contents: notes::contents(state, disruption),
            drained: None,
            always_drained: None,
            blockers: Vec::new(),
            blocked_by: holds::all(state, self.scenario, &disruption.replacement),
            replaces: !disruption.replacement.nodes.is_clear(),
            hint: notes::hint(state, self.scenario, disruption),
            zones: self.zones.all.clone(),
            workloads: Vec::new(),
            services: Vec::new(),
            lacks: Default::default(),
            gaps: Vec::new(),
            loses_empty_dir,
            notes,
        }
    }

    /// A dump with no budget may be of a cluster with none. A snapshot says whether it has read them.
    pub(super) fn lacks_budgets(&self, state: &State<'_>) -> bool {
        self.disruption.moves_pods()
            && state.cluster.oldest_format.is_some()
            && !state.cluster.has_read(Kind::PodDisruptionBudget)
            && state.cluster.coverage.get(&Kind::Pod) == Some(&Coverage::All)
    }

    /// Finds out what harms the workloads that are at risk, and what stops a drain that typically finishes.
    fn look_at_other_runs(&self, state: &mut State<'_>, odds: &Odds, draft: &mut Draft) {
        let mut named = HashSet::from_iter(draft.blocking.iter().copied());
        let names_another =
            |sample: &&Sample| sample.blocking.iter().filter(|set| named.insert(**set)).count() > 0;
        let blocked = odds
            .samples
            .iter()
            .filter(names_another)
            .map(|sample| sample.seed)
            .collect_vec();
        let at_risk = draft
            .rows
            .iter()
            .filter(|row| row.outcome.severity == Severity::AtRisk);
        let seeds = blocked
            .iter()
            .copied()
            .chain(at_risk.map(|row| row.seed))
            .unique();
        for seed in seeds.take(odds.spare_runs().clamp(1, MOST_REPLAYS)).collect_vec() {
            let explain = |state: &mut State<'_>, run: Run<'_>, ()| {
                let remedies = self.explain(state, &run, seed, false, draft);
                prove_or_put_off(state, &run, seed, odds, remedies, draft);
            };
            self.start
                .with_seed(seed)
                .unfold(state, self.events, |_, _| (), explain);
        }
    }

    /// Gives their causes to the rows that `run` has harmed, and returns what might cure them.
    fn explain(
        &self,
        state: &mut State<'_>,
        run: &Run<'_>,
        seed: u64,
        is_typical: bool,
        draft: &mut Draft,
    ) -> Vec<Remedies> {
        let mut blocked = blockers::all(state, run);
        blocked.retain(|one| !draft.blocking.contains(&one.set));
        draft.blocking.extend(
            run.left_to_drain(state)
                .iter()
                .map(|(member, ..)| run.member(*member).set),
        );
        draft
            .forecast
            .blocked_by
            .extend(blocked.iter().map(|one| BlockedBy {
                typical: is_typical,
                ..one.report.clone()
            }));
        let blocked_sets: HashMap<SetId, &Blocked> = blocked.iter().rev().map(|one| (one.set, one)).collect();
        let mut rows = draft.rows.iter_mut().collect_vec();
        rows.sort_by_key(|row| {
            (
                !blocked_sets.contains_key(&row.set),
                !row.outcome.fails,
                row.outcome.urgency(),
            )
        });
        let mut all = Vec::new();
        for Row {
            set,
            outcome,
            seed: own_seed,
        } in rows
        {
            let is_harmed =
                *own_seed == seed && (outcome.severity.is_harm() || outcome.severity == Severity::Reduced);
            let blocked = blocked_sets.get(set).copied();
            if !is_harmed && blocked.is_none() {
                continue;
            }
            let harm =
                is_harmed.then(|| causes::of_harm(state, run, self.disruption, *set, self.needs[*set]));
            let blocker = blocked.map(|blocked| Cause::from(blocked.reason()));
            outcome.cause = match harm.flatten().or(outcome.cause.take()) {
                Some(cause) => Some(cause.followed_by("So", blocker)),
                None => blocker,
            };
            // A chart's author can do nothing about the others.
            if blocked.is_none() && !outcome.decides && self.gate.baseline.is_some() {
                continue;
            }
            let remedies = (draft.troubled < MOST_WITH_CURES)
                .then(|| Remedies::propose(state, run, self.advisor, *set, blocked));
            draft.troubled += usize::from(remedies.as_ref().is_none_or(|remedies| remedies.missing > 0));
            all.extend(remedies.filter(|remedies| remedies.missing > 0));
        }
        all
    }

    /// What deleting the dead Nodes and scaling up would each change.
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
            for Row { set, outcome, .. } in rows {
                if let Some((added, cause)) = scale_ups.remove(set) {
                    outcome.can_add = Some(added);
                    outcome.cause = outcome.cause.take().or(cause);
                }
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
        later.play(state, &[Event::AllowLaunches, Event::DeleteDeadNodes]);
        for Row { set, outcome, .. } in rows {
            outcome.after_nodes_deleted = Some(later.serving(*set));
            let stays_short = causes::stranded(state, run, *set).is_some() && later.shortfall(*set) > 0;
            if stays_short && let Some(cause) = outcome.cause.take() {
                outcome.cause =
                    Some(cause.followed_by("Even then,", causes::of_shortfall(state, &later, *set)));
            }
            let Some(remedies) = all.iter_mut().find(|remedies| remedies.set == *set) else {
                continue;
            };
            remedies.proposals.push(delete.clone());
            if stays_short {
                let besides = Remedies::propose(state, &later, self.advisor, *set, None);
                remedies.proposals.extend(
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

/// A scenario that is too large to play again for each cure goes on from its end, which `run` has reached.
fn prove_or_put_off(
    state: &mut State<'_>,
    run: &Run<'_>,
    seed: u64,
    odds: &Odds,
    remedies: Vec<Remedies>,
    draft: &mut Draft,
) {
    if odds.spare_runs() < RUNS_FOR_CURES * remedies.len() {
        let trial = Trial {
            run,
            events: &[],
            shortfalls: &odds.worst_shortfalls(),
        };
        add_cures(state, &trial, &remedies, &mut draft.rows);
    } else {
        draft.unproven.push((seed, remedies));
    }
}

fn add_cures(state: &mut State<'_>, trial: &Trial<'_>, remedies: &[Remedies], rows: &mut [Row]) {
    for (set, cures) in trial.prove(state, remedies) {
        if let Some(row) = rows.iter_mut().find(|row| row.set == set) {
            row.outcome.cures.splice(..0, cures);
        }
    }
}
