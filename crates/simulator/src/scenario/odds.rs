//! Plays a scenario out in several orders, to see which counts are left to chance.

use index_vec::index_vec;
use itertools::Itertools;

use super::{BySet, Ending, Event, MemberId, Phase, Run, SetId};
use crate::filters;
use crate::state::{NodeId, State};

/// Runs go on until they have made about this many attempts at placing a pod.
const BUDGET: usize = 40_000;
const FEWEST_RUNS: u64 = 3;
const MOST_RUNS: u64 = 200;
/// With fewer runs than this, that they agree is not enough.
const ENOUGH_RUNS: usize = 40;

/// How one run has gone.
pub struct Sample {
    pub seed: u64,
    is_likely: bool,
    /// Whether the real scheduler could have chosen as it did.
    pub is_plausible: bool,
    /// By set: how many pods serve on the nodes that exist, and how many it lacks there.
    pub at_rest: BySet<(usize, usize)>,
    /// With the nodes that autoscalers add.
    pub endings: BySet<Ending>,
    pub drains: bool,
    /// The sets whose pods stay.
    pub blocking: Vec<SetId>,
}

pub struct Odds {
    pub samples: Vec<Sample>,
    /// By set: whether it competed with others for room.
    competes: BySet<bool>,
    /// By set: whether it took room that preemption had left over. No run has the races that go with that.
    races: BySet<bool>,
    /// How many attempts one run takes.
    pub effort: usize,
}

impl Sample {
    pub fn at_rest(run: &Run<'_>) -> BySet<(usize, usize)> {
        run.sets()
            .map(|(set, _)| (run.serving(set), run.shortfall(set)))
            .collect()
    }

    /// `start` has been given `seed`.
    pub fn take(state: &mut State<'_>, start: &Run<'_>, events: &[Event], seed: u64) -> Self {
        start.unfold(
            state,
            events,
            |_, run| Self::at_rest(run),
            |state, run, at_rest| Self::of(state, &run, seed, at_rest),
        )
    }

    /// `run` has ended.
    pub fn of(state: &State<'_>, run: &Run<'_>, seed: u64, at_rest: BySet<(usize, usize)>) -> Self {
        let left = run.left_to_drain(state);
        Self {
            is_likely: run.chance.is_likely(),
            is_plausible: run.chance.is_plausible(),
            endings: run.sets().map(|(set, _)| Ending::of(state, run, set)).collect(),
            drains: left.is_empty() && !run.leftovers.has_held_nodes,
            blocking: left
                .iter()
                .map(|(member, ..)| run.member(*member).set)
                .unique()
                .collect(),
            seed,
            at_rest,
        }
    }

    fn outcomes(&self) -> impl Iterator<Item = (SetId, usize, usize, usize)> {
        self.endings
            .iter_enumerated()
            .map(|(set, ending)| (set, self.at_rest[set].0, ending.serving, ending.lowest))
    }
}

/// Setting a run up takes time too.
fn effort_of(run: &Run<'_>) -> usize {
    run.scheduler.attempts + run.sets.members.len() / 20
}

impl Odds {
    /// Seed 0 is left out. In a large scenario it is the only likely one, and the caller plays and records it anyway.
    pub fn new(state: &mut State<'_>, start: &Run<'_>, events: &[Event]) -> Self {
        let count = start.sets().count();
        let mut odds = Self {
            samples: Vec::new(),
            competes: index_vec![false; count],
            races: index_vec![false; count],
            effort: 0,
        };
        let mut spent = 0;
        for seed in 1..MOST_RUNS {
            if seed >= FEWEST_RUNS && spent >= BUDGET {
                break;
            }
            let (sample, effort) = start.with_seed(seed).unfold(
                state,
                events,
                |state, run| odds.look_at_rest(state, run),
                |state, run, at_rest| (Sample::of(state, &run, seed, at_rest), effort_of(&run)),
            );
            odds.samples.push(sample);
            odds.effort = effort;
            spent += effort;
        }
        odds
    }

    /// Notes what makes counts uncertain, and returns the counts.
    pub fn look_at_rest(&mut self, state: &mut State<'_>, run: &Run<'_>) -> BySet<(usize, usize)> {
        for (node, priority) in &run.scheduler.cleared {
            let lower = state
                .pods_on(*node)
                .iter()
                .filter(|pod| state.pod(**pod).spec.priority < *priority);
            for member in lower
                .filter_map(|pod| run.member_of(*pod))
                .filter(|member| run.has_moved(*member))
            {
                self.races[run.member(member).set] = true;
            }
        }
        if self.samples.len() < FEWEST_RUNS as usize {
            self.note_competition(state, run);
        }
        Sample::at_rest(run)
    }

    /// A node is contested where a pod that waits would have had room, but for those that came in this run.
    fn note_competition(&mut self, state: &mut State<'_>, run: &Run<'_>) {
        let moved: Vec<(MemberId, NodeId)> = run
            .all()
            .filter(|member| run.has_moved(*member))
            .filter_map(|member| Some((member, state.node_of(run.pod(member))?)))
            .collect();
        let waiting = run.sets().filter_map(|(set, _)| {
            let candidate = run.candidate(state, run.listed(set, Phase::Pending).next()?);
            let wanted = filters::feasible_but_for_room(state, &candidate);
            (!wanted.is_clear()).then_some((set, candidate, wanted))
        });
        let waiting: Vec<_> = waiting.collect();
        let mut contested = state.no_nodes();
        let mut rivals = 0;
        state.trial(|state| {
            for (member, _) in moved.iter().filter(|_| !waiting.is_empty()) {
                state.evict(run.pod(*member));
            }
            for (set, candidate, mut wanted) in waiting {
                for filter in filters::of(state, &candidate)
                    .iter()
                    .filter(|filter| filter.is_about_room())
                {
                    filter.retain(state, &mut wanted);
                }
                if !wanted.is_clear() {
                    self.competes[set] = true;
                    rivals += run.count(set, Phase::Pending);
                }
                contested.union_with(&wanted);
            }
        });
        let mut winners: Vec<MemberId> = moved
            .iter()
            .filter(|(_, node)| contested.contains(*node))
            .map(|(member, _)| *member)
            .collect();
        winners.dedup_by_key(|member| run.member(*member).set);
        for member in winners {
            // A pod is safe that would still have a node if each rival took one of its others.
            let choices = state.trial(|state| {
                state.evict(run.pod(member));
                filters::feasible(state, &run.candidate(state, member)).count()
            });
            self.competes[run.member(member).set] |= choices <= rivals;
        }
        for set in run.scheduler.preempted_by.keys() {
            self.competes[*set] = true;
        }
    }

    /// The likely run that most others agree with.
    pub fn typical_seed(&self) -> u64 {
        let likely: Vec<&Sample> = self.samples.iter().filter(|sample| sample.is_likely).collect();
        let votes = likely.iter().flat_map(|sample| sample.outcomes()).counts();
        let drained = likely.iter().counts_by(|sample| sample.drains);
        let support = |sample: &&Sample| {
            (
                drained[&sample.drains],
                sample.outcomes().map(|outcome| votes[&outcome]).sum::<usize>(),
            )
        };
        let typical = likely.iter().copied().rev().max_by_key(support);
        typical.map_or(0, |sample| sample.seed)
    }

    fn counts(&self, set: SetId) -> impl Iterator<Item = usize> {
        self.samples.iter().map(move |sample| sample.at_rest[set].0)
    }

    pub fn fewest(&self, set: SetId) -> usize {
        self.counts(set).min().unwrap_or(0)
    }

    pub fn is_certain(&self, set: SetId) -> bool {
        self.counts(set).all_equal()
            && !self.races[set]
            && (self.samples.len() >= ENOUGH_RUNS || !self.competes[set])
    }

    /// By set: the most pods that it lacked at the end of any run.
    pub fn worst_shortfalls(&self) -> BySet<usize> {
        let worst = |set: SetId| {
            self.samples
                .iter()
                .map(|sample| sample.endings[set].shortfall)
                .max()
                .unwrap_or(0)
        };
        self.competes.indices().map(worst).collect()
    }

    pub fn always_drains(&self) -> bool {
        self.samples.iter().all(|sample| sample.drains)
    }

    /// How many more runs there is time for.
    pub fn spare_runs(&self) -> usize {
        BUDGET / self.effort.max(1)
    }
}
