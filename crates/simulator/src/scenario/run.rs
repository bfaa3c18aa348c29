//! One way in which a list of events can go.

use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use zonewise_model::{PodSpec, Str, Taint};

use super::chance::{Chance, Pace};
use super::drain::Drain;
use super::scheduling::Scheduler;
use super::{Blocker, BySet, MemberId, Members, Phase, PodSets, SetId, outage, reconcile};
use crate::controllers::RollingUpdate;
use crate::state::{NodeId, Nodes, State};

/// Something that happens to the cluster, or that a person does to it.
#[derive(Clone)]
pub enum Event {
    /// The controllers act on the workloads that were applied or scaled, until nothing moves.
    ApplyChanges,
    /// No node can be added there any more.
    CloseZone(Str),
    Cordon(Nodes),
    /// The nodes become unreachable, and their pods are evicted in time.
    Fail(Nodes),
    DeleteDeadNodes,
    /// Evicts the nodes' pods, as far as their budgets allow.
    Drain(Nodes),
    /// Everything that waits is tried again, until nothing moves.
    Settle,
    /// The same for one set, and those that it disturbs.
    Retry(SetId),
    /// Karpenter may launch nodes from now on.
    AllowLaunches,
    Respec(MemberId, Arc<PodSpec>),
    SetMaxUnavailable(SetId, usize),
    /// The budget with this namespace and name gets `maxUnavailable: 1`.
    RelaxBudget(Str, Str),
    /// A pod is evicted, and a set gets its room before its replacement does.
    MakeWay {
        member: MemberId,
        for_set: SetId,
    },
}

/// Only [`Run::play`] changes it. To read it, go to its [`Members`].
#[derive(Clone)]
pub struct Run<'a> {
    members: Members<'a>,
    chance: Chance,
    scheduler: Scheduler,
    drain: Drain,
    max_unavailable: Option<(SetId, usize)>,
    at_disruption: Rc<BySet<Vec<NodeId>>>,
}

impl<'a> Deref for Run<'a> {
    type Target = Members<'a>;

    fn deref(&self) -> &Members<'a> {
        &self.members
    }
}

impl<'a> Run<'a> {
    pub fn new(state: &State<'_>, sets: &'a PodSets, seed: u64) -> Self {
        Self {
            members: Members::new(state, sets),
            chance: Chance::new(seed),
            scheduler: Scheduler::default(),
            drain: Drain::default(),
            max_unavailable: None,
            at_disruption: Rc::default(),
        }
    }

    pub fn play(&mut self, state: &mut State<'_>, events: &[Event]) {
        for event in events {
            match event {
                Event::ApplyChanges => self.apply_changes(state),
                Event::CloseZone(zone) => state.close_zone(zone.clone()),
                Event::Cordon(nodes) => cordon(state, nodes),
                Event::Fail(nodes) => self.fail(state, nodes),
                Event::DeleteDeadNodes => {
                    outage::delete_nodes(state, &mut self.members, &self.scheduler.dead);
                    self.settle_all(state);
                }
                Event::Drain(nodes) => {
                    self.drain.add(nodes);
                    self.go_on_draining(state);
                }
                Event::Settle => {
                    self.settle_all(state);
                    self.go_on_draining(state);
                }
                Event::Retry(set) => {
                    self.members.unsettle(*set);
                    self.settle(state);
                    self.go_on_draining(state);
                }
                Event::AllowLaunches => self.scheduler.may_launch = true,
                Event::Respec(member, spec) => self.members.respec(state, *member, spec.clone()),
                Event::SetMaxUnavailable(set, count) => self.max_unavailable = Some((*set, *count)),
                Event::RelaxBudget(namespace, name) => self.drain.relax(namespace, name),
                Event::MakeWay { member, for_set } => {
                    self.members.enter(state, *member, Phase::Gone);
                    self.members.unsettle(*for_set);
                    self.settle(state);
                    self.members.delete(state, *member);
                }
            }
        }
    }

    /// Where the set's pods were once the changes had settled.
    pub fn at_disruption(&self, set: SetId) -> &[NodeId] {
        &self.at_disruption[set]
    }

    /// The set that has preempted a pod of this one.
    pub fn preemptor_of(&self, set: SetId) -> Option<SetId> {
        self.scheduler.preempted_by.get(&set).copied()
    }

    pub fn left_to_drain(&self, state: &State<'_>) -> Vec<MemberId> {
        self.drain.left(state, self)
    }

    pub fn blocker(&self, state: &State<'_>, member: MemberId) -> Option<Blocker> {
        self.drain.blocker(state, self, member)
    }

    pub(super) fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    pub(super) fn is_likely(&self) -> bool {
        self.chance.is_likely()
    }

    fn apply_changes(&mut self, state: &mut State<'_>) {
        for (set, _) in self.members.sets() {
            reconcile::remove_surplus(state, &mut self.members, &mut self.chance.rng, set);
        }
        self.settle_all(state);
        self.at_disruption = self.nodes_by_set(state).into();
    }

    fn fail(&mut self, state: &mut State<'_>, nodes: &Nodes) {
        self.scheduler.dead.union_with(nodes);
        for wave in outage::begin(state, &mut self.members, &mut self.chance, nodes) {
            for member in wave {
                outage::evict(state, &mut self.members, member);
            }
            self.settle(state);
        }
    }

    fn go_on_draining(&mut self, state: &mut State<'_>) {
        // A pod that tolerates the cordon can come straight back, and a drain evicts each pod only once.
        let mut left = self.left_to_drain(state);
        while !left.is_empty() {
            self.chance.rng.shuffle(&mut left);
            let before = left.len();
            left.retain(|member| {
                if self.phase(*member) == Phase::Running {
                    if self.blocker(state, *member).is_some() {
                        return true;
                    }
                    self.members.delete(state, *member);
                }
                if self.chance.pace == Pace::PodByPod {
                    self.settle(state);
                }
                false
            });
            self.settle_all(state);
            if left.len() == before {
                return;
            }
        }
    }

    /// A pod that starts can open the way for one of another set, so this goes round until none does.
    fn settle_all(&mut self, state: &mut State<'_>) {
        loop {
            for (set, _) in self.members.sets() {
                if self.has_any(set, Phase::Uncreated) || self.has_any(set, Phase::Pending) {
                    self.members.unsettle(set);
                }
            }
            if !self.settle(state) {
                return;
            }
        }
    }

    /// Looks only at the sets that something has happened to. Returns whether any pod started.
    fn settle(&mut self, state: &mut State<'_>) -> bool {
        let mut has_started_any = false;
        loop {
            let unsettled = self.members.take_unsettled();
            if unsettled.is_empty() {
                return has_started_any;
            }
            let mut queue = Vec::new();
            for set in unsettled {
                let limits = self.rolling_update(set);
                reconcile::pass(state, &mut self.members, &mut self.chance.rng, set, limits);
                queue.extend(self.pending(set));
            }
            has_started_any |= self
                .scheduler
                .work_through(state, &mut self.members, &mut self.chance, queue);
        }
    }

    fn rolling_update(&self, set: SetId) -> RollingUpdate {
        let own = self.set(set).rolling_update;
        match self.max_unavailable {
            Some((cured, max_unavailable)) if cured == set => RollingUpdate {
                max_unavailable,
                ..own
            },
            _ => own,
        }
    }
}

fn cordon(state: &mut State<'_>, nodes: &Nodes) {
    state.take_out_of_use(nodes);
    for node in nodes.ones() {
        state.edit_node(node, |node, _| {
            node.spec.unschedulable = true;
            node.spec
                .taints
                .push(Taint::of(Taint::UNSCHEDULABLE, "NoSchedule"));
        });
    }
}
