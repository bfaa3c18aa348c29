//! What has become of each pod in one run.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use index_vec::IndexVec;
use zonewise_model::{Pod, PodSpec};

use super::pod_sets::Member;
use super::{BySet, MemberId, PodSet, PodSets, Role, SetId};
use crate::candidate::Candidate;
use crate::controllers::Replaces;
use crate::state::{NodeId, Place, PodId, State};

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// Its controller has yet to create it.
    Uncreated,
    /// It waits for a node.
    Pending,
    Running,
    /// It is being deleted from a dead node, and nothing replaces it while that Node exists.
    Terminating,
    /// It is on a dead node, and has not been evicted.
    Lingering,
    Gone,
}

#[derive(Clone, Copy)]
struct Status {
    phase: Phase,
    /// Whether it is still the pod that was read, with the claims that it had.
    is_as_read: bool,
    /// Whether it has been given a node here.
    has_moved: bool,
}

#[derive(Clone)]
pub struct Members<'a> {
    sets: &'a PodSets,
    statuses: IndexVec<MemberId, Status>,
    /// The pod that a member is now, where a cure has patched it.
    patched: HashMap<MemberId, PodId>,
    member_of_patched: HashMap<PodId, MemberId>,
    /// Sets that may have something to do.
    unsettled: BTreeSet<SetId>,
}

impl<'a> Members<'a> {
    pub(super) fn new(state: &State<'_>, sets: &'a PodSets) -> Self {
        let status = |member: &Member| Status {
            phase: match state.place(member.pod) {
                _ if !member.exists => Phase::Uncreated,
                _ if state.pod(member.pod).metadata.is_terminating() => Phase::Terminating,
                Place::Waiting => Phase::Pending,
                _ => Phase::Running,
            },
            is_as_read: member.exists,
            has_moved: false,
        };
        Self {
            sets,
            statuses: sets.members.iter().map(status).collect(),
            patched: HashMap::default(),
            member_of_patched: HashMap::default(),
            unsettled: BTreeSet::new(),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = MemberId> + use<> {
        self.statuses.indices()
    }

    pub fn sets(&self) -> impl Iterator<Item = (SetId, &'a PodSet)> + use<'a> {
        self.sets.sets.iter_enumerated()
    }

    pub fn set(&self, set: SetId) -> &'a PodSet {
        &self.sets.sets[set]
    }

    pub fn member(&self, member: MemberId) -> &'a Member {
        &self.sets.members[member]
    }

    pub fn set_of(&self, member: MemberId) -> &'a PodSet {
        self.set(self.member(member).set)
    }

    pub fn pod(&self, member: MemberId) -> PodId {
        self.patched
            .get(&member)
            .copied()
            .unwrap_or(self.member(member).pod)
    }

    pub fn member_of(&self, pod: PodId) -> Option<MemberId> {
        self.sets
            .member_of(pod)
            .or_else(|| self.member_of_patched.get(&pod).copied())
    }

    pub fn on(&self, state: &State<'_>, node: NodeId) -> impl Iterator<Item = MemberId> {
        state.pods_on(node).iter().filter_map(|pod| self.member_of(*pod))
    }

    pub fn phase(&self, member: MemberId) -> Phase {
        self.statuses[member].phase
    }

    pub fn has_moved(&self, member: MemberId) -> bool {
        self.statuses[member].has_moved
    }

    pub(super) fn is_as_read(&self, member: MemberId) -> bool {
        self.statuses[member].is_as_read
    }

    pub(super) fn is_ready(&self, state: &State<'_>, member: MemberId) -> bool {
        self.phase(member) == Phase::Running
            && (self.has_moved(member) || !state.pod(self.pod(member)).is_unready)
    }

    pub fn is_outdated(&self, member: MemberId) -> bool {
        self.member(member).role == Role::Outdated
    }

    pub fn in_phase(&self, set: SetId, phase: Phase) -> impl Iterator<Item = MemberId> {
        self.set(set)
            .members()
            .filter(move |member| self.phase(*member) == phase)
    }

    pub fn has_any(&self, set: SetId, phase: Phase) -> bool {
        self.in_phase(set, phase).next().is_some()
    }

    pub fn running(&self, set: SetId) -> impl Iterator<Item = MemberId> {
        self.in_phase(set, Phase::Running)
    }

    pub fn pending(&self, set: SetId) -> impl Iterator<Item = MemberId> {
        self.in_phase(set, Phase::Pending)
    }

    pub fn outdated(&self, set: SetId) -> impl Iterator<Item = MemberId> {
        self.running(set).filter(|member| self.is_outdated(*member))
    }

    /// How many pods the set lacks. In a rollout, only the new ones count.
    pub fn shortfall(&self, set: SetId) -> usize {
        let current = self.running(set).filter(|member| !self.is_outdated(*member));
        self.set(set).needed().saturating_sub(current.count())
    }

    /// The node of each running pod.
    pub fn nodes_by_set(&self, state: &State<'_>) -> BySet<Vec<NodeId>> {
        let nodes = |set| {
            self.running(set)
                .filter_map(|member| state.node_of(self.pod(member)))
        };
        self.sets().map(|(set, _)| nodes(set).collect()).collect()
    }

    /// The member, as the scheduler meets it.
    pub fn candidate(&self, state: &State<'_>, member: MemberId) -> Candidate {
        let pod = self.pod(member);
        let mut candidate = match self.phase(member) {
            Phase::Pending if self.is_as_read(member) => Candidate::waiting(state, pod),
            _ => Candidate::replacing(state, pod),
        };
        let new_claims = &self.sets.new_claims;
        for name in state.pod(pod).claim_names().filter(|_| !new_claims.is_empty()) {
            let is_unbound =
                (state.claim(candidate.namespace(), &name)).is_none_or(|claim| !claim.is_bound());
            let new = new_claims.get(&(candidate.namespace().clone(), name));
            candidate.new_claims.extend(new.filter(|_| is_unbound).cloned());
        }
        candidate
    }

    pub(super) fn unsettle(&mut self, set: SetId) {
        self.unsettled.insert(set);
    }

    pub(super) fn take_unsettled(&mut self) -> BTreeSet<SetId> {
        std::mem::take(&mut self.unsettled)
    }

    /// For every phase but those on a node.
    pub(super) fn enter(&mut self, state: &mut State<'_>, member: MemberId, phase: Phase) {
        let place = if phase == Phase::Pending {
            Place::Waiting
        } else {
            Place::Gone
        };
        self.move_to(state, member, phase, place);
    }

    pub(super) fn start(&mut self, state: &mut State<'_>, member: MemberId, node: NodeId) {
        self.move_to(state, member, Phase::Running, Place::On(node));
        self.statuses[member].has_moved = true;
    }

    /// Its node is dead.
    pub(super) fn strand(&mut self, member: MemberId) {
        self.statuses[member].phase = Phase::Lingering;
    }

    fn move_to(&mut self, state: &mut State<'_>, member: MemberId, phase: Phase, place: Place) {
        state.move_pod(self.pod(member), place);
        self.statuses[member].phase = phase;
        self.statuses[member].is_as_read = false;
        self.unsettle(self.member(member).set);
    }

    /// Deletes a pod from a live node. Its controller then does what it does.
    pub(super) fn delete(&mut self, state: &mut State<'_>, member: MemberId) {
        let phase = match self.set_of(member).replaces {
            Replaces::AtOnce | Replaces::OnItsNode => Phase::Pending,
            Replaces::WhenGone { .. } => Phase::Uncreated,
            Replaces::Never | Replaces::Unknown => Phase::Gone,
        };
        self.enter(state, member, phase);
    }

    /// Gives the pod another spec, wherever it is.
    pub(super) fn respec(&mut self, state: &mut State<'_>, member: MemberId, spec: Arc<PodSpec>) {
        let old = self.pod(member);
        let new = state.introduce(Pod {
            spec,
            ..state.pod(old).clone()
        });
        state.move_pod(new, state.place(old));
        state.evict(old);
        self.patched.insert(member, new);
        self.member_of_patched.insert(new, member);
        self.unsettle(self.member(member).set);
    }
}
