//! What has become of each pod in one run.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use index_vec::{IndexVec, index_vec};
use strum::EnumCount;
use zonewise_model::{Pod, PodSpec};

use super::budgets::Budgets;
use super::pod_set::Member;
use super::{BySet, Dependency, Essential, MemberId, PodSet, PodSets, Role, SetId, Step};
use crate::candidate::Candidate;
use crate::controllers::Replaces;
use crate::state::{NodeId, Nodes, Place, PodId, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumCount)]
pub enum Phase {
    /// Its controller does not want it yet.
    Reserved,
    /// Its controller has yet to create it.
    Uncreated,
    /// It waits for a node.
    Pending,
    /// It has a node, and waits for a volume.
    Starting,
    Unready,
    Serving,
    /// It is being deleted from a dead node, and nothing replaces it while that Node exists.
    Terminating,
    /// It is on a dead node, and has not been evicted.
    Lingering,
    Gone,
}

impl Phase {
    /// Those of a pod that its controller wants, and that does not serve.
    pub const MISSING: [Self; 6] = [
        Self::Uncreated,
        Self::Pending,
        Self::Starting,
        Self::Unready,
        Self::Terminating,
        Self::Lingering,
    ];

    pub fn is_on_live_node(self) -> bool {
        matches!(self, Self::Starting | Self::Unready | Self::Serving)
    }

    pub fn is_wanted(self) -> bool {
        !matches!(self, Self::Reserved | Self::Gone)
    }
}

#[derive(Clone, Copy)]
struct Status {
    phase: Phase,
    /// Whether it is still the pod that was read, with the claims that it had.
    is_as_read: bool,
    /// Whether it has been given a node here.
    has_moved: bool,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    /// By phase: the members that are not outdated, and those that are.
    counts: [[u32; 2]; Phase::COUNT],
    /// Of all the sets that have this one as their `service`.
    serving: u32,
    /// The fewest that served after any of those had stopped.
    dip: Option<u32>,
    /// How many of a Job's pods it has lost.
    failures: u32,
    more_retries: u32,
    has_failed: bool,
    has_spare: bool,
    /// How many of its pods were lost to the failed zone before the input was read.
    lost_already: u32,
}

#[derive(Clone)]
pub struct Members<'a> {
    pub(super) sets: &'a PodSets,
    pub budgets: Budgets<'a>,
    /// See [`super::chance::Chance`].
    pub(super) has_surprises: bool,
    statuses: IndexVec<MemberId, Status>,
    /// All but the current pods that serve and those that are gone, so that no pass goes through a whole set.
    by_phase: BTreeSet<(Phase, MemberId)>,
    tallies: BySet<Tally>,
    /// The pod that a member is now, where a cure has patched it.
    patched: HashMap<MemberId, PodId>,
    member_of_patched: HashMap<PodId, MemberId>,
    /// The sets whose pods a cure has taken `karpenter.sh/do-not-disrupt` off.
    pub(super) unprotected: BTreeSet<SetId>,
    /// Sets that may have something to do.
    unsettled: BTreeSet<SetId>,
    /// Whether a pod has left a node that others may use.
    pub(super) has_freed_room: bool,
}

fn first_phase(state: &State<'_>, member: &Member) -> Phase {
    let pod = state.pod(member.pod);
    match state.place(member.pod) {
        _ if matches!(member.role, Role::Incoming | Role::Successor | Role::Spare) => Phase::Reserved,
        _ if !member.exists => Phase::Uncreated,
        _ if pod.metadata.is_terminating() => Phase::Terminating,
        Place::Waiting => Phase::Pending,
        Place::On(node) if state.node(node).is_unreachable() => Phase::Lingering,
        _ if pod.is_ready() => Phase::Serving,
        _ => Phase::Unready,
    }
}

impl<'a> Members<'a> {
    pub(super) fn new(state: &State<'_>, sets: &'a PodSets) -> Self {
        let status = |member: &Member| Status {
            phase: first_phase(state, member),
            is_as_read: member.exists,
            has_moved: false,
        };
        let mut members = Self {
            sets,
            budgets: Budgets::new(&sets.covers),
            has_surprises: false,
            statuses: sets.members.iter().map(status).collect(),
            by_phase: BTreeSet::new(),
            tallies: index_vec![Tally::default(); sets.sets.len()],
            patched: HashMap::default(),
            member_of_patched: HashMap::default(),
            unsettled: BTreeSet::new(),
            unprotected: BTreeSet::new(),
            has_freed_room: false,
        };
        for member in members.all() {
            members.tally(member, true);
        }
        members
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

    pub fn is_outdated(&self, member: MemberId) -> bool {
        self.member(member).role == Role::Outdated
    }

    /// The member that takes its place, where that has a newer template.
    pub(super) fn successor(&self, member: MemberId) -> Option<MemberId> {
        let next = member + 1;
        self.sets
            .members
            .get(next)
            .is_some_and(|next| next.role == Role::Successor)
            .then_some(next)
    }

    /// Of the pods that serve, it has only the outdated. It has none that are gone.
    pub(super) fn listed(&self, set: SetId, phase: Phase) -> impl DoubleEndedIterator<Item = MemberId> {
        let members = &self.set(set).members;
        let range = (phase, MemberId::new(members.start))..(phase, MemberId::new(members.end));
        self.by_phase.range(range).map(|(_, member)| *member)
    }

    pub fn in_phase(&self, set: SetId, phase: Phase) -> impl Iterator<Item = MemberId> {
        let all = self
            .set(set)
            .members()
            .filter(move |member| self.phase(*member) == phase);
        all.take(self.count(set, phase))
    }

    pub fn missing(&self, set: SetId) -> impl Iterator<Item = MemberId> {
        Phase::MISSING
            .into_iter()
            .flat_map(move |phase| self.listed(set, phase))
    }

    /// The sets that have a member in `phase`, which is one of [`Phase::MISSING`].
    pub(super) fn sets_with(&self, phase: Phase) -> impl Iterator<Item = SetId> {
        self.sets_from(phase, SetId::new(0))
    }

    pub(super) fn sets_from(&self, phase: Phase, first: SetId) -> impl Iterator<Item = SetId> {
        let from = move |first: usize| {
            let (found, member) = self.by_phase.range((phase, MemberId::new(first))..).next()?;
            (*found == phase).then(|| self.member(*member).set)
        };
        std::iter::successors(
            self.sets.sets.get(first).and_then(|set| from(set.members.start)),
            move |set| from(self.set(*set).members.end),
        )
    }

    pub fn count(&self, set: SetId, phase: Phase) -> usize {
        self.count_current(set, phase) + self.count_outdated(set, phase)
    }

    pub fn count_current(&self, set: SetId, phase: Phase) -> usize {
        self.tallies[set].counts[phase as usize][0] as usize
    }

    pub fn count_outdated(&self, set: SetId, phase: Phase) -> usize {
        self.tallies[set].counts[phase as usize][1] as usize
    }

    pub fn has_any(&self, set: SetId, phase: Phase) -> bool {
        self.count(set, phase) > 0
    }

    pub fn serving(&self, set: SetId) -> usize {
        self.count(set, Phase::Serving)
    }

    /// With those of the sets that serve as one with it.
    pub fn serving_together(&self, set: SetId) -> usize {
        self.tallies[self.set(set).service].serving as usize
    }

    /// The fewest of those that served after any had stopped, since the changes settled.
    pub fn dip(&self, set: SetId) -> Option<usize> {
        self.tallies[self.set(set).service].dip.map(|dip| dip as usize)
    }

    pub(super) fn forget_dips(&mut self) {
        self.tallies.iter_mut().for_each(|tally| tally.dip = None);
    }

    pub fn has_failed(&self, set: SetId) -> bool {
        self.tallies[set].has_failed
    }

    pub fn failures(&self, set: SetId) -> u32 {
        self.tallies[set].failures
    }

    pub fn wanted(&self, set: SetId) -> usize {
        self.set(set).wanted + usize::from(self.tallies[set].has_spare)
    }

    /// How many pods the set lacks. In a rollout that the scenario asks for, only the new ones count.
    pub fn shortfall(&self, set: SetId) -> usize {
        let pod_set = self.set(set);
        let outdated = if pod_set.is_changed {
            self.count_outdated(set, Phase::Serving)
        } else {
            0
        };
        (pod_set.whole() + usize::from(self.tallies[set].has_spare) + self.tallies[set].lost_already as usize)
            .saturating_sub(self.serving(set) - outdated)
    }

    /// The node of each pod that serves.
    pub fn nodes_by_set(&self, state: &State<'_>) -> BySet<Vec<NodeId>> {
        let nodes = |set| {
            self.in_phase(set, Phase::Serving)
                .filter_map(|member| state.node_of(self.pod(member)))
        };
        self.sets().map(|(set, _)| nodes(set).collect()).collect()
    }

    /// What keeps the set's pods from taking `step` now.
    pub fn hindrance(&self, state: &State<'_>, set: SetId, step: Step) -> Option<&'a Dependency> {
        let pod_set = self.set(set);
        pod_set.dependencies.iter().find(|dependency| {
            let is_exempt = || matches!(&dependency.on, Essential::Webhook(name) if state.is_exempt(name, &pod_set.metadata.namespace));
            dependency.step == step
                && (self.has_surprises || !dependency.is_doubtful)
                && dependency.servers.iter().all(|server| self.serving(*server) == 0)
                && !is_exempt()
        })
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

    /// The member, with the claims that were made for it as they were before they got their volumes.
    pub fn before_binding(&self, state: &State<'_>, member: MemberId) -> Candidate {
        let mut candidate = Candidate::replacing(state, self.pod(member));
        let new = |name| {
            self.sets
                .new_claims
                .get(&(candidate.namespace().clone(), name))
                .cloned()
        };
        let claims = Vec::from_iter(candidate.pod.claim_names().filter_map(new));
        candidate.new_claims.extend(claims);
        candidate
    }

    pub(super) fn unsettle(&mut self, set: SetId) {
        self.unsettled.insert(set);
    }

    pub(super) fn take_unsettled(&mut self) -> BTreeSet<SetId> {
        std::mem::take(&mut self.unsettled)
    }

    /// Counts the member in, or out.
    fn tally(&mut self, member: MemberId, is_in: bool) {
        let (phase, is_outdated, set) = (
            self.phase(member),
            self.is_outdated(member),
            self.member(member).set,
        );
        let step = |count: &mut u32| *count = if is_in { *count + 1 } else { *count - 1 };
        step(&mut self.tallies[set].counts[phase as usize][usize::from(is_outdated)]);
        if phase == Phase::Serving {
            let service = self.set(set).service;
            step(&mut self.tallies[service].serving);
        }
        if phase != Phase::Gone && (phase != Phase::Serving || is_outdated) {
            match is_in {
                true => self.by_phase.insert((phase, member)),
                false => self.by_phase.remove(&(phase, member)),
            };
        }
    }

    /// The pod stays where it is.
    pub(super) fn set_phase(&mut self, member: MemberId, phase: Phase) {
        let change = i64::from(phase == Phase::Serving) - i64::from(self.phase(member) == Phase::Serving);
        self.tally(member, false);
        self.statuses[member].phase = phase;
        self.tally(member, true);
        self.budgets.shift(member, change);
        let service = self.set_of(member).service;
        let Tally { serving, dip, .. } = &mut self.tallies[service];
        if change < 0 {
            *dip = Some(dip.unwrap_or(*serving).min(*serving));
        }
        self.unsettle(self.member(member).set);
    }

    /// For every phase but those on a node.
    pub(super) fn enter(&mut self, state: &mut State<'_>, member: MemberId, phase: Phase) {
        let pod = self.pod(member);
        self.has_freed_room |= state
            .node_of(pod)
            .is_some_and(|node| !state.out_of_use().contains(node));
        state.move_pod(
            pod,
            if phase == Phase::Pending {
                Place::Waiting
            } else {
                Place::Gone
            },
        );
        self.statuses[member].is_as_read = false;
        self.set_phase(member, phase);
    }

    pub(super) fn bind(&mut self, state: &mut State<'_>, member: MemberId, node: NodeId) {
        state.move_pod(self.pod(member), Place::On(node));
        self.statuses[member] = Status {
            is_as_read: false,
            has_moved: true,
            ..self.statuses[member]
        };
        self.set_phase(member, Phase::Starting);
    }

    /// The pod goes. Its controller then does what it does.
    pub(super) fn delete(&mut self, state: &mut State<'_>, member: MemberId) {
        let (set, role) = (self.member(member).set, self.member(member).role);
        let successor = self.successor(member);
        let is_replaced =
            self.set(set).replaces != Replaces::Never && role != Role::Surplus && successor.is_none();
        self.enter(
            state,
            member,
            if is_replaced {
                Phase::Uncreated
            } else {
                Phase::Gone
            },
        );
        if let Some(successor) = successor.filter(|next| self.phase(*next) == Phase::Reserved) {
            self.set_phase(successor, Phase::Uncreated);
        }
        let Some(retries) = self.set(set).retries else {
            return;
        };
        let tally = &mut self.tallies[set];
        tally.failures += 1;
        tally.has_failed = tally.failures
            > retries
                .allowed(!self.has_surprises)
                .saturating_add(tally.more_retries);
        for other in self
            .set(set)
            .members()
            .filter(|_| self.has_failed(set))
            .collect::<Vec<_>>()
        {
            self.enter(state, other, Phase::Gone);
        }
    }

    /// Where the outage is under way already, the pods that it has stranded are missed too.
    pub(super) fn miss_those_on(&mut self, state: &State<'_>, nodes: &Nodes) {
        for phase in [Phase::Terminating, Phase::Lingering] {
            for member in Vec::from_iter(self.sets_with(phase).flat_map(|set| self.listed(set, phase))) {
                let is_there = state
                    .node_named(&state.pod(self.pod(member)).node)
                    .is_some_and(|node| nodes.contains(node));
                let is_missed = is_there && !self.set_of(member).is_changed;
                self.tallies[self.sets.members[member].set].lost_already += u32::from(is_missed);
            }
        }
    }

    pub(super) fn allow_retries(&mut self, set: SetId, more: u32) {
        self.tallies[set].more_retries = more;
    }

    pub fn spare(&self, set: SetId) -> Option<MemberId> {
        self.set(set)
            .members()
            .next_back()
            .filter(|last| self.member(*last).role == Role::Spare && self.phase(*last) == Phase::Reserved)
    }

    pub(super) fn add_replica(&mut self, state: &State<'_>, set: SetId) {
        if let Some(spare) = self.spare(set) {
            self.tallies[set].has_spare = true;
            self.budgets.expect(state, spare);
            self.set_phase(spare, Phase::Uncreated);
        }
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
