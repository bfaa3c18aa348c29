//! One way in which a scenario can go. Its seed settles all that is left to order and chance.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use fastrand::Rng;
use foldhash::HashMap;
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::state::{NodeId, Place, PodId, State};

use super::pod_sets::{Manager, MemberId, PodSets, Role, SetId};
use super::scenario::Disruption;

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// Its controller has yet to create it.
    Uncreated,
    /// It was waiting for a node from the start, and has its claims.
    Waiting,
    /// It was created here, and waits for a node.
    Pending,
    Running,
    /// It is being deleted from a dead node, and nothing replaces it while that Node exists.
    Terminating,
    /// It is on a dead node, and tolerates that for ever.
    Lingering,
    Gone,
}

/// How the scheduler chooses among the nodes that fit.
#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    /// Much as its default scoring does.
    Likely,
    Fullest,
    Any,
}

/// How many pods are evicted before the scheduler gets its turn.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    NodeByNode,
    AllAtOnce,
    PodByPod,
}

#[derive(Clone)]
pub struct Run<'a> {
    pub sets: &'a PodSets,
    pub disruption: &'a Disruption,
    pub rng: Rng,
    pub choice: Choice,
    pub pace: Pace,
    /// Whether Karpenter may launch nodes.
    pub may_launch: bool,
    pub phases: Vec<Phase>,
    /// Members that have been placed here.
    pub has_moved: Vec<bool>,
    /// For each set, where its pods were as the disruption came.
    pub at_disruption: Rc<[Vec<NodeId>]>,
    /// The pod that each member is now, where a cure has patched it.
    patched: HashMap<MemberId, PodId>,
    member_of_patched: HashMap<PodId, MemberId>,
    /// For each set that has lost a pod to preemption, the set that took its place.
    pub preempted_by: HashMap<SetId, SetId>,
    /// The nodes where it has, each with the highest priority that preempted there.
    pub cleared: HashMap<NodeId, i64>,
    /// Sets that may have something to do.
    pub unsettled: BTreeSet<SetId>,
    /// Budgets, by position, that a cure has relaxed.
    pub relaxed_budgets: Vec<usize>,
    /// A set whose rollout a cure has given another `maxUnavailable`.
    pub max_unavailable: Option<(SetId, usize)>,
    pub attempts: usize,
}

impl<'a> Run<'a> {
    /// The first three seeds are as unlike as can be, for a scenario so large that it gets no more.
    pub fn new(state: &State<'_>, sets: &'a PodSets, disruption: &'a Disruption, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let paces = [Pace::NodeByNode, Pace::AllAtOnce, Pace::PodByPod];
        let (choice, pace) = match seed % 4 {
            0 => (Choice::Likely, Pace::NodeByNode),
            _ if seed < 3 => (
                [Choice::Fullest, Choice::Any][seed as usize - 1],
                paces[seed as usize],
            ),
            other => (
                [Choice::Fullest, Choice::Any, Choice::Likely][other as usize - 1],
                paces[rng.usize(..3)],
            ),
        };
        let phase = |member: &super::pod_sets::Member| match state.place(member.pod) {
            _ if !member.exists => Phase::Uncreated,
            _ if state.pod(member.pod).metadata.is_terminating() => Phase::Terminating,
            Place::Waiting => Phase::Waiting,
            _ => Phase::Running,
        };
        Self {
            phases: sets.members.iter().map(phase).collect(),
            has_moved: vec![false; sets.members.len()],
            at_disruption: Rc::default(),
            patched: HashMap::default(),
            member_of_patched: HashMap::default(),
            preempted_by: HashMap::default(),
            cleared: HashMap::default(),
            unsettled: BTreeSet::new(),
            relaxed_budgets: Vec::new(),
            may_launch: false,
            max_unavailable: None,
            attempts: 0,
            sets,
            disruption,
            rng,
            choice,
            pace,
        }
    }

    /// The change settles, and then the disruption comes.
    pub fn play(&mut self, state: &mut State<'_>) {
        for set in 0..self.sets.sets.len() {
            self.remove_surplus(state, set);
        }
        self.settle_all(state);
        let nodes_of = |set| {
            self.running(set)
                .filter_map(|member| state.node_of(self.pod(member)))
                .collect()
        };
        self.at_disruption = (0..self.sets.sets.len()).map(nodes_of).collect();
        self.cordon(state);
        self.fail_zone(state);
        if self.disruption.deletes_dead {
            self.delete_dead_nodes(state);
        }
        self.drain(state);
    }

    /// Goes on until nothing moves, after something has changed.
    pub fn resume(&mut self, state: &mut State<'_>) {
        self.settle_all(state);
        self.drain(state);
    }

    pub fn pod(&self, member: MemberId) -> PodId {
        self.patched
            .get(&member)
            .copied()
            .unwrap_or(self.sets.members[member].pod)
    }

    pub fn member_of(&self, pod: PodId) -> Option<MemberId> {
        self.sets
            .member_of(pod)
            .or_else(|| self.member_of_patched.get(&pod).copied())
    }

    pub fn members_in(
        &self,
        set: SetId,
        is_wanted: impl Fn(Phase) -> bool,
    ) -> impl Iterator<Item = MemberId> {
        self.sets.sets[set]
            .members
            .clone()
            .filter(move |member| is_wanted(self.phases[*member]))
    }

    pub fn running(&self, set: SetId) -> impl Iterator<Item = MemberId> {
        self.members_in(set, |phase| phase == Phase::Running)
    }

    pub fn pending(&self, set: SetId) -> impl Iterator<Item = MemberId> {
        self.members_in(set, |phase| matches!(phase, Phase::Waiting | Phase::Pending))
    }

    pub fn outdated(&self, set: SetId) -> usize {
        self.running(set)
            .filter(|member| self.sets.members[*member].role == Role::Outdated)
            .count()
    }

    /// How many pods the set lacks. In a rollout, only the new ones count.
    pub fn shortfall(&self, set: SetId) -> usize {
        self.sets.sets[set]
            .needed()
            .saturating_sub(self.running(set).count() - self.outdated(set))
    }

    /// The member, as the scheduler meets it.
    pub fn candidate(&self, state: &State<'_>, member: MemberId) -> Candidate {
        let pod = self.pod(member);
        let mut candidate = match self.phases[member] {
            Phase::Waiting => Candidate::waiting(state, pod),
            _ => Candidate::replacing(state, pod),
        };
        for name in state
            .pod(pod)
            .claim_names()
            .filter(|_| !self.sets.new_claims.is_empty())
        {
            let is_unbound = state
                .claim(candidate.namespace(), &name)
                .is_none_or(|claim| !claim.is_bound());
            let new = self.sets.new_claims.get(&(candidate.namespace().clone(), name));
            candidate.new_claims.extend(new.filter(|_| is_unbound).cloned());
        }
        candidate
    }

    /// Deletes a pod from a live node. Its controller then does what it does.
    pub fn delete(&mut self, state: &mut State<'_>, member: MemberId) {
        let (phase, place) = match self.sets.set_of(member).manager {
            Manager::Replicas { .. } | Manager::DaemonSet => (Phase::Pending, Place::Waiting),
            Manager::StatefulSet { .. } => (Phase::Uncreated, Place::Gone),
            Manager::None | Manager::Unknown => (Phase::Gone, Place::Gone),
        };
        self.set_phase(state, member, phase, place);
    }

    pub fn set_phase(&mut self, state: &mut State<'_>, member: MemberId, phase: Phase, place: Place) {
        state.move_pod(self.pod(member), place);
        self.phases[member] = phase;
        self.unsettled.insert(self.sets.members[member].set);
    }

    /// Gives every pod of `set` the spec that `edit` makes of its own, wherever it is.
    pub fn patch(
        &mut self,
        state: &mut State<'_>,
        set: SetId,
        edit: impl Fn(&zonewise_model::PodSpec) -> Option<zonewise_model::PodSpec>,
    ) -> Option<()> {
        let mut last: Option<[Arc<zonewise_model::PodSpec>; 2]> = None;
        for member in self
            .members_in(set, |phase| phase != Phase::Gone)
            .collect::<Vec<_>>()
        {
            let old = self.pod(member);
            let mut pod = state.pod(old).clone();
            let specs = match last.filter(|[before, _]| *before == pod.spec) {
                Some(specs) => specs,
                // The pods of an earlier template may lack what the patch changes.
                None if self.sets.members[member].role == Role::Outdated => {
                    [pod.spec.clone(), pod.spec.clone()]
                }
                None => [pod.spec.clone(), Arc::new(edit(&pod.spec)?)],
            };
            pod.spec = specs[1].clone();
            last = Some(specs);
            let new = state.introduce(pod);
            state.move_pod(new, state.place(old));
            state.evict(old);
            self.patched.insert(member, new);
            self.member_of_patched.insert(new, member);
        }
        self.unsettled.insert(set);
        Some(())
    }
}
