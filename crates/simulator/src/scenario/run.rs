//! One way in which a list of events can go.

use std::ops::Deref;
use std::rc::Rc;

use foldhash::HashMap;
use zonewise_model::Taint;
use zonewise_model::keys::{ZONE, ZONE_ID};

use super::chance::{Chance, Pace};
use super::drain::Drain;
use super::reconcile::Pass;
use super::scheduling::Scheduler;
use super::upgrade::Leftovers;
use super::{Blocker, BySet, MemberId, Members, Phase, PodSets, SetId, outage, startup};
use super::{Event, PodSet};
use crate::autoscalers::fleet::Fleet;
use crate::controllers::RollingUpdate;
use crate::state::{NodeId, Nodes, State};

/// A drain that goes pod by pod takes a large number of pods several at a time.
const MOST_TURNS: usize = 100;
/// A set whose pods have been refused this often in a row is tried ever less often, until the very end.
const REFUSALS_BEFORE_BACKOFF: u32 = 16;

/// With more sets waiting than this, only a few of them in turn are tried along the way, and all at the end.
const MANY_WAITING: usize = 100;
const WOKEN_AMONG_MANY: usize = 4;
const WAITING: [Phase; 3] = [Phase::Uncreated, Phase::Pending, Phase::Starting];

/// One set, once the changes had settled.
#[derive(Clone, Default)]
pub struct Milestone {
    /// Those of the pods that served.
    pub nodes: Vec<NodeId>,
    pub shortfall: usize,
    pub serving_together: usize,
    pub dip: Option<usize>,
}

/// Only [`Run::play`] changes it. To read it, go to its [`Members`].
#[derive(Clone)]
pub struct Run<'a> {
    pub(super) members: Members<'a>,
    pub(super) leftovers: Leftovers,
    pub(super) chance: Chance,
    pub(super) scheduler: Scheduler,
    dead: Nodes,
    drain: Drain,
    max_unavailable: Option<(SetId, usize)>,
    is_focused: bool,
    next_in_line: SetId,
    /// By set: how often it has had a turn since one of its pods last got a node.
    turns: HashMap<SetId, u32>,
    at_disruption: Rc<BySet<Milestone>>,
}

impl<'a> Deref for Run<'a> {
    type Target = Members<'a>;

    fn deref(&self) -> &Members<'a> {
        &self.members
    }
}

impl<'a> Run<'a> {
    pub fn new(state: &State<'_>, sets: &'a PodSets) -> Self {
        Self {
            members: Members::new(state, sets),
            chance: Chance::new(0),
            scheduler: Scheduler::default(),
            dead: Nodes::default(),
            drain: Drain::default(),
            leftovers: Leftovers::default(),
            max_unavailable: None,
            is_focused: false,
            next_in_line: SetId::new(0),
            turns: HashMap::default(),
            at_disruption: Rc::default(),
        }
    }

    #[must_use]
    pub fn with_seed(&self, seed: u64) -> Self {
        let mut run = Self {
            chance: Chance::new(seed),
            ..self.clone()
        };
        run.members.has_surprises = run.chance.has_surprises;
        run
    }

    pub fn play(&mut self, state: &mut State<'_>, events: &[Event]) {
        for event in events {
            match event {
                Event::ApplyChanges => self.apply_changes(state),
                Event::CloseZone(zone) => state.close_zone(zone.clone()),
                Event::Cordon(nodes) => cordon(state, nodes),
                Event::Fail(nodes) => self.fail(state, nodes),
                Event::DeleteDeadNodes => {
                    outage::delete_nodes(state, &mut self.members, &self.dead);
                    self.come_to_rest(state);
                }
                Event::Drain(nodes) => {
                    self.drain.add(state, &self.members, &mut self.chance.rng, nodes);
                    self.go_on_draining(state);
                    if !nodes.is_clear() {
                        self.come_to_rest(state);
                    }
                }
                Event::Replace(replacement) => self.replace(state, replacement),
                Event::AllowDisruption(set) => drop(self.members.unprotected.insert(*set)),
                Event::Complete(set) => self
                    .set(*set)
                    .members()
                    .for_each(|member| self.members.enter(state, member, Phase::Gone)),
                Event::Settle => {
                    self.come_to_rest(state);
                    self.go_on_draining(state);
                }
                Event::Retry(set) => {
                    self.members.unsettle(*set);
                    self.settle(state);
                    self.go_on_draining(state);
                    self.retry_leftovers(state, *set);
                }
                Event::Focus => self.is_focused = true,
                Event::WakeAll => self.wake(&WAITING, false),
                Event::AllowLaunches => self.scheduler.may_launch = self.fleet().can_grow(),
                Event::Respec(member, spec) => self.members.respec(state, *member, spec.clone()),
                Event::SetMaxUnavailable(set, count) => self.max_unavailable = Some((*set, *count)),
                Event::PutBudget(budget, spec) => self.members.budgets.edit(*budget, spec.clone()),
                Event::AddReplica(set) => self.members.add_replica(state, *set),
                Event::Delete(member) => self.members.delete(state, *member),
                Event::RollOut(set) => self.restart(state, *set, self.set(*set).members()),
                Event::Restart(member) => self.restart(state, self.member(*member).set, [*member]),
                Event::AddBudget(set) => drop(self.members.budgets.added.insert(*set)),
                Event::AllowRetries(set, more) => self.members.allow_retries(*set, *more),
                Event::MakeWay { member, for_set } => {
                    self.members.enter(state, *member, Phase::Gone);
                    self.members.unsettle(*for_set);
                    self.settle(state);
                    self.members.delete(state, *member);
                }
            }
        }
    }

    /// Plays `events` on a copy, and takes all back. `at_rest` sees where the pods get on the nodes that exist, and
    /// `at_end` where they get once the autoscalers have added what they may.
    pub fn unfold<'c, R, T>(
        &self,
        state: &mut State<'c>,
        events: &[Event],
        at_rest: impl FnOnce(&mut State<'c>, &Self) -> R,
        at_end: impl FnOnce(&mut State<'c>, Self, R) -> T,
    ) -> T {
        let can_grow = self.fleet().can_grow();
        let outcome = state.trial(|state| {
            let mut run = self.clone();
            run.play(state, events);
            let rest = at_rest(state, &run);
            // The nodes that a change needs come before the disruption does, and can be lost to it.
            if can_grow
                && !events.is_empty()
                && run.at_disruption.iter().any(|milestone| milestone.shortfall > 0)
            {
                return Err((rest, at_end, run.scheduler.attempts));
            }
            if can_grow && run.sets_with(Phase::Pending).next().is_some() {
                run.play(state, &[Event::AllowLaunches, Event::Settle]);
            }
            Ok(at_end(state, run, rest))
        });
        outcome.unwrap_or_else(|(rest, at_end, attempts)| {
            state.trial(|state| {
                let mut run = self.clone();
                run.scheduler.attempts = attempts;
                run.play(state, &[Event::AllowLaunches]);
                run.play(state, events);
                at_end(state, run, rest)
            })
        })
    }

    pub fn fleet(&self) -> &'a Fleet {
        &self.members.sets.fleet
    }

    pub fn at_disruption(&self, set: SetId) -> &Milestone {
        &self.at_disruption[set]
    }

    pub fn is_dead(&self, node: NodeId) -> bool {
        self.dead.contains(node)
    }

    /// The set that has preempted a pod of this one.
    pub fn preemptor_of(&self, set: SetId) -> Option<SetId> {
        self.scheduler.preempted_by.get(&set).copied()
    }

    /// Whether the set has got a node of a size that nothing shows its pool to have.
    pub fn has_guessed_size(&self, set: SetId) -> bool {
        self.scheduler.guessed_sizes.contains(&set)
    }

    /// The pods that keep a drain from finishing, each with its node.
    pub fn left_to_drain(&self, state: &State<'_>) -> Vec<(MemberId, NodeId, Blocker)> {
        [self.drain.left(state, self), self.leftovers.pods.clone()].concat()
    }

    pub fn blocker(&self, state: &State<'_>, member: MemberId) -> Option<Blocker> {
        Drain::default().blocker(state, self, member)
    }

    fn pass<'p, 'c>(&'p mut self, state: &'p mut State<'c>, set: SetId) -> Pass<'p, 'c, 'a> {
        Pass {
            state,
            members: &mut self.members,
            chance: &mut self.chance,
            set,
        }
    }

    fn apply_changes(&mut self, state: &mut State<'_>) {
        for (set, pod_set) in self.members.sets() {
            self.pass(state, set).remove_surplus();
            if pod_set.rolling_update.is_some() || pod_set.is_changed {
                self.members.unsettle(set);
            }
        }
        // An outage may be under way already.
        self.evict_lingering(state, |_| true);
        self.come_to_rest(state);
        let milestone = |(set, nodes): (SetId, Vec<NodeId>)| Milestone {
            nodes,
            shortfall: if self.set(set).is_changed {
                self.shortfall(set)
            } else {
                0
            },
            serving_together: self.serving_together(set),
            dip: self.dip(set),
        };
        self.at_disruption = Rc::new(
            self.nodes_by_set(state)
                .into_iter_enumerated()
                .map(milestone)
                .collect(),
        );
        self.members.forget_dips();
    }

    fn restart(&mut self, state: &mut State<'_>, set: SetId, members: impl IntoIterator<Item = MemberId>) {
        for member in members {
            if self.phase(member).is_on_live_node() && !self.is_outdated(member) {
                // It is a rollout, so the pods that are left answer for any webhook that they serve.
                self.members.enter(state, member, Phase::Pending);
            }
        }
        let may_launch =
            std::mem::replace(&mut self.scheduler.may_launch, self.members.sets.fleet.can_grow());
        self.members.has_freed_room = false;
        self.members.unsettle(set);
        self.settle(state);
        self.scheduler.may_launch = may_launch;
        self.members.forget_dips();
    }

    fn fail(&mut self, state: &mut State<'_>, nodes: &Nodes) {
        let zone_of = |node| state.label(node, ZONE_ID).or(state.label(node, ZONE));
        let zone = nodes.ones().find_map(zone_of);
        let added = state
            .node_ids()
            .skip(state.names.len())
            .filter(|node| zone.is_some() && zone_of(*node) == zone);
        self.dead = &state.nodes(added) | nodes;
        let waves = outage::begin(state, &mut self.members, &mut self.chance, &self.dead);
        // Minutes pass before the first eviction, and a spread may now let pods start that were waiting.
        self.come_to_rest(state);
        for wave in waves {
            for member in wave {
                outage::evict(state, &mut self.members, member);
            }
            self.settle(state);
        }
        // A webhook that has refused to let a pod go may be back.
        self.evict_lingering(state, |set| !set.dependencies.is_empty());
    }

    fn evict_lingering(&mut self, state: &mut State<'_>, is_due: impl Fn(&PodSet) -> bool) {
        let sets = self
            .sets_with(Phase::Lingering)
            .filter(|set| is_due(self.set(*set)));
        let stranded = Vec::from_iter(sets.flat_map(|set| self.listed(set, Phase::Lingering)));
        if !stranded.is_empty() && !state.are_all_nodes_down() {
            for member in stranded {
                outage::evict(state, &mut self.members, member);
            }
        }
    }

    fn go_on_draining(&mut self, state: &mut State<'_>) {
        let mut drain = std::mem::take(&mut self.drain);
        self.work_on(state, &mut drain);
        self.drain = drain;
    }

    pub(super) fn work_on(&mut self, state: &mut State<'_>, drain: &mut Drain) {
        let most = match self.chance.pace {
            Pace::PodByPod => drain.remaining().div_ceil(MOST_TURNS),
            _ => usize::MAX,
        };
        let mut has_rested = false;
        while drain.remaining() > 0 {
            if drain.evict_some(state, &mut self.members, most) > 0 {
                has_rested = false;
                self.settle(state);
                while self.retry_waiting(state, true) {}
            } else if std::mem::replace(&mut has_rested, true) {
                return;
            } else if self.are_many(Phase::Pending) {
                for member in drain.next_of_each_set() {
                    self.members.unsettle(self.member(member).set);
                }
                self.settle(state);
            } else {
                self.come_to_rest(state);
            }
        }
    }

    /// A pod that starts can open the way for one of another set, so this goes round until none does.
    pub(super) fn come_to_rest(&mut self, state: &mut State<'_>) {
        while self.retry_waiting(state, false) {}
    }

    /// Returns whether any pod started.
    fn retry_waiting(&mut self, state: &mut State<'_>, backs_off: bool) -> bool {
        self.wake(&WAITING, backs_off);
        self.settle(state)
    }

    fn are_many(&self, phase: Phase) -> bool {
        self.sets_with(phase).nth(MANY_WAITING).is_some()
    }

    fn wake(&mut self, phases: &[Phase], backs_off: bool) {
        let phases = phases
            .iter()
            .filter(|phase| !(self.is_focused && **phase == Phase::Pending));
        let mut waiting = Vec::new();
        for phase in phases.copied().collect::<Vec<_>>() {
            if backs_off && self.are_many(phase) {
                let next = self
                    .sets_from(phase, self.next_in_line)
                    .chain(self.sets_with(phase));
                waiting.extend(next.take(WOKEN_AMONG_MANY));
                self.next_in_line = waiting.last().map_or(SetId::new(0), |last| *last + 1);
            } else {
                waiting.extend(self.sets_with(phase));
            }
        }
        for set in waiting {
            let turns = self.turns.entry(set).or_default();
            *turns += 1;
            if !backs_off || *turns <= REFUSALS_BEFORE_BACKOFF || turns.is_power_of_two() {
                self.members.unsettle(set);
            }
        }
    }

    /// Looks only at the sets that something has happened to. Returns whether any pod started.
    pub(super) fn settle(&mut self, state: &mut State<'_>) -> bool {
        let mut has_started_any = false;
        loop {
            let mut sets = self.members.take_unsettled();
            if sets.is_empty() {
                return has_started_any;
            }
            for set in &sets {
                let limits = self.rolling_update(*set);
                self.pass(state, *set).run(limits);
                for member in Vec::from_iter(self.listed(*set, Phase::Starting)) {
                    has_started_any |= startup::try_to_start(state, &mut self.members, member);
                }
            }
            // The pods that were waiting already can take the room that an old pod frees.
            if std::mem::take(&mut self.members.has_freed_room) {
                self.wake(&[Phase::Pending], true);
                let woken = self.members.take_unsettled();
                woken.iter().for_each(|set| self.members.unsettle(*set));
                sets.extend(woken);
            }
            let queue = sets
                .iter()
                .flat_map(|set| self.listed(*set, Phase::Pending))
                .collect();
            for set in self
                .scheduler
                .work_through(state, &mut self.members, &mut self.chance, queue)
            {
                self.turns.remove(&set);
                has_started_any = true;
            }
        }
    }

    fn rolling_update(&self, set: SetId) -> Option<RollingUpdate> {
        let own = self.set(set).rolling_update?;
        Some(match self.max_unavailable {
            Some((cured, max_unavailable)) if cured == set => RollingUpdate {
                max_unavailable,
                ..own
            },
            _ => own,
        })
    }
}

pub(super) fn cordon(state: &mut State<'_>, nodes: &Nodes) {
    state.take_out_of_use(nodes);
    for node in nodes.ones() {
        state.edit_node_spec(node, |spec| {
            spec.unschedulable = true;
            spec.taints.push(Taint::of(Taint::UNSCHEDULABLE, "NoSchedule"));
        });
    }
}
