//! Plays a scenario out in several orders, to see which counts are left to chance.

use std::collections::BTreeMap;

use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::filters::{self, Filter};
use zonewise_simulator::state::{NodeId, Nodes, State};

use super::pod_sets::{PodSets, SetId};
use super::run::{Choice, Pace, Run};
use super::scenario::Disruption;

/// Runs go on until they have made about this many attempts at placing a pod.
const BUDGET: usize = 40_000;
const FEWEST_RUNS: u64 = 3;
const MOST_RUNS: u64 = 200;
/// With fewer runs than this, that they agree is not enough.
const ENOUGH_RUNS: usize = 40;

struct Sample {
    seed: u64,
    is_likely: bool,
    running: Vec<usize>,
    drains: bool,
}

pub struct Odds {
    endings: Vec<Sample>,
    /// By set: the most pods that it lacked at the end of any run.
    pub worst_shortfall: Vec<usize>,
    /// By set: whether it competed with others for room.
    competes: Vec<bool>,
    /// By set: whether it took room that preemption had left over. No run has the races that go with that.
    races: Vec<bool>,
    /// How many attempts one run takes.
    pub effort: usize,
}

impl Odds {
    /// Seed 0 is left out. In a large scenario it is the only likely one, and the caller plays and records it anyway.
    pub fn new(state: &mut State<'_>, sets: &PodSets, disruption: &Disruption) -> Self {
        let count = sets.sets.len();
        let mut odds = Self {
            endings: Vec::new(),
            worst_shortfall: vec![0; count],
            competes: vec![false; count],
            races: vec![false; count],
            effort: 0,
        };
        let mut spent = 0;
        for seed in 1..MOST_RUNS {
            if seed >= FEWEST_RUNS && spent >= BUDGET {
                break;
            }
            state.trial(|state| {
                let mut run = Run::new(state, sets, disruption, seed);
                run.play(state);
                odds.record(state, &run, seed);
                // Setting a run up takes time too.
                odds.effort = run.attempts + sets.members.len() / 20;
            });
            spent += odds.effort;
        }
        odds
    }

    pub fn record(&mut self, state: &mut State<'_>, run: &Run<'_>, seed: u64) {
        let sets = 0..run.sets.sets.len();
        for set in sets.clone() {
            self.worst_shortfall[set] = self.worst_shortfall[set].max(run.shortfall(set));
        }
        for (node, priority) in &run.cleared {
            let lower = state
                .pods_on(*node)
                .iter()
                .filter(|pod| state.pod(**pod).spec.priority < *priority);
            for member in lower
                .filter_map(|pod| run.member_of(*pod))
                .filter(|member| run.has_moved[*member])
            {
                self.races[run.sets.members[member].set] = true;
            }
        }
        if self.endings.len() < FEWEST_RUNS as usize || seed == 0 {
            self.note_competition(state, run);
        }
        self.endings.push(Sample {
            is_likely: run.choice == Choice::Likely && run.pace != Pace::PodByPod,
            running: sets.map(|set| run.running(set).count()).collect(),
            drains: run.left_to_drain(state).is_empty(),
            seed,
        });
    }

    /// A node is contested where a pod that waits would have had room, but for those that came in this run.
    fn note_competition(&mut self, state: &mut State<'_>, run: &Run<'_>) {
        let has_moved = |member: &usize| run.has_moved[*member];
        let moved: Vec<(usize, NodeId)> = (0..run.has_moved.len())
            .filter(has_moved)
            .filter_map(|member| Some((member, state.node_of(run.pod(member))?)))
            .collect();
        let waiting = (0..run.sets.sets.len()).filter_map(|set| {
            let candidate = run.candidate(state, run.pending(set).next()?);
            let wanted = nodes_but_for_room(state, &candidate);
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
                    .filter(|filter| is_about_room(filter))
                {
                    filter.retain(state, &mut wanted);
                }
                if !wanted.is_clear() {
                    self.competes[set] = true;
                    rivals += run.pending(set).count();
                }
                contested.union_with(&wanted);
            }
        });
        let mut winners: Vec<usize> = moved
            .iter()
            .filter(|(_, node)| contested.contains(*node))
            .map(|(member, _)| *member)
            .collect();
        winners.dedup_by_key(|member| run.sets.members[*member].set);
        for member in winners {
            // A pod is safe that would still have a node if each rival took one of its others.
            let choices = state.trial(|state| {
                state.evict(run.pod(member));
                filters::feasible(state, &run.candidate(state, member)).count()
            });
            self.competes[run.sets.members[member].set] |= choices <= rivals;
        }
        for set in run.preempted_by.keys() {
            self.competes[*set] = true;
        }
    }

    /// The likely run that most others agree with.
    pub fn typical_seed(&self) -> u64 {
        let likely: Vec<&Sample> = self.endings.iter().filter(|ending| ending.is_likely).collect();
        let mut votes = BTreeMap::<(SetId, usize), usize>::new();
        for count in likely
            .iter()
            .flat_map(|ending| ending.running.iter().copied().enumerate())
        {
            *votes.entry(count).or_default() += 1;
        }
        let support = |ending: &&Sample| {
            ending
                .running
                .iter()
                .copied()
                .enumerate()
                .map(|count| votes[&count])
                .sum::<usize>()
        };
        likely
            .iter()
            .copied()
            .rev()
            .max_by_key(support)
            .map_or(0, |ending| ending.seed)
    }

    pub fn fewest(&self, set: SetId) -> usize {
        self.endings
            .iter()
            .map(|ending| ending.running[set])
            .min()
            .unwrap_or(0)
    }

    pub fn is_certain(&self, set: SetId) -> bool {
        self.endings
            .iter()
            .all(|ending| ending.running[set] == self.fewest(set))
            && !self.races[set]
            && (self.endings.len() >= ENOUGH_RUNS || !self.competes[set])
    }

    pub fn always_drains(&self) -> bool {
        self.endings.iter().all(|ending| ending.drains)
    }

    /// How many more runs there is time for.
    pub fn spare_runs(&self) -> usize {
        BUDGET / self.effort.max(1)
    }
}

fn is_about_room(filter: &Filter) -> bool {
    matches!(
        filter,
        Filter::Resource(_) | Filter::HostPort(_) | Filter::AttachLimit(_)
    )
}

/// The nodes that the pod would fit if they had room.
pub fn nodes_but_for_room(state: &State<'_>, pod: &Candidate) -> Nodes {
    let mut nodes = state.nodes_in_use();
    for filter in filters::of(state, pod)
        .iter()
        .filter(|filter| !is_about_room(filter))
    {
        filter.retain(state, &mut nodes);
    }
    nodes
}
