//! What each controller does about its pods.

use foldhash::HashMap;
use zonewise_simulator::admission;
use zonewise_simulator::state::{Place, State};

use super::pod_sets::{Manager, MemberId, Role, SetId};
use super::run::{Phase, Run};

impl Run<'_> {
    /// One pass of the set's controller. Whatever it does leaves the set unsettled.
    pub fn reconcile(&mut self, state: &mut State<'_>, set: SetId) {
        let pod_set = &self.sets.sets[set];
        match pod_set.manager {
            Manager::Replicas {
                max_surge,
                max_unavailable,
            } if pod_set.is_changed => self.roll_out(state, set, max_surge, max_unavailable),
            Manager::StatefulSet { is_ordered } => self.fill_places(state, set, is_ordered),
            Manager::DaemonSet | Manager::None if pod_set.is_changed => self.fill_places(state, set, false),
            _ => {}
        }
    }

    /// Whether admission lets it be created.
    fn create(&mut self, state: &mut State<'_>, member: MemberId) -> bool {
        // One that takes the place of a pod that was there is taken to pass as that did.
        let is_admitted = self.sets.members[member].exists
            || admission::refusal(state, &self.candidate(state, member)).is_none();
        if is_admitted {
            self.set_phase(state, member, Phase::Pending, Place::Waiting);
        }
        is_admitted
    }

    fn remove(&mut self, state: &mut State<'_>, member: MemberId) {
        self.set_phase(state, member, Phase::Gone, Place::Gone);
    }

    fn role(&self, member: MemberId) -> Role {
        self.sets.members[member].role
    }

    fn live(&self, set: SetId) -> Vec<MemberId> {
        self.members_in(set, |phase| {
            !matches!(phase, Phase::Uncreated | Phase::Gone | Phase::Terminating)
        })
        .collect()
    }

    /// A ReplicaSet gives up first the pods that do not run, and then those that share a node.
    fn first_to_go(&mut self, state: &State<'_>, mut members: Vec<MemberId>) -> Vec<MemberId> {
        let mut crowding = HashMap::<_, usize>::default();
        for member in &members {
            *crowding.entry(state.node_of(self.pod(*member))).or_default() += 1;
        }
        self.rng.shuffle(&mut members);
        members.sort_by_key(|member| {
            (
                self.phases[*member] == Phase::Running,
                std::cmp::Reverse(crowding[&state.node_of(self.pod(*member))]),
            )
        });
        members
    }

    pub fn remove_surplus(&mut self, state: &mut State<'_>, set: SetId) {
        let pod_set = &self.sets.sets[set];
        let is_stuck_for_good = |member: &MemberId| {
            let node = state.node_of(self.pod(*member));
            node.is_some_and(|node| {
                state
                    .node(node)
                    .spec
                    .taints
                    .iter()
                    .any(|taint| taint.key == super::outage::UNREACHABLE)
            })
        };
        let leaving: Vec<MemberId> = self
            .members_in(set, |phase| phase == Phase::Terminating)
            .filter(|member| !is_stuck_for_good(member))
            .collect();
        for member in leaving {
            self.delete(state, member);
        }
        if !pod_set.is_changed {
            return;
        }
        let mut surplus: Vec<MemberId> = pod_set
            .members
            .clone()
            .filter(|member| self.role(*member) == Role::Surplus)
            .collect();
        if matches!(pod_set.manager, Manager::Replicas { .. }) {
            let live = self.live(set);
            let excess = live.len().saturating_sub(pod_set.wanted);
            surplus.extend(self.first_to_go(state, live).into_iter().take(excess));
        }
        for member in surplus {
            self.remove(state, member);
        }
    }

    /// New pods come as far as the surge allows, and old ones go as far as availability does.
    fn roll_out(&mut self, state: &mut State<'_>, set: SetId, max_surge: usize, max_unavailable: usize) {
        let wanted = self.sets.sets[set].wanted;
        let max_unavailable = self
            .max_unavailable
            .filter(|(cured, _)| *cured == set)
            .map_or(max_unavailable, |(_, count)| count);
        let (old, new): (Vec<MemberId>, Vec<MemberId>) = self
            .live(set)
            .into_iter()
            .partition(|member| self.role(*member) == Role::Outdated);
        let new_running = new
            .iter()
            .filter(|member| self.phases[**member] == Phase::Running)
            .count();
        let may_go = (old.len() + new_running + max_unavailable)
            .saturating_sub(wanted)
            .min(old.len());
        let room = (wanted + max_surge + may_go).saturating_sub(old.len() + new.len());
        if may_go > 0 {
            for member in self.first_to_go(state, old).into_iter().take(may_go) {
                self.remove(state, member);
            }
        }
        let uncreated: Vec<MemberId> = self
            .members_in(set, |phase| phase == Phase::Uncreated)
            .take(room)
            .collect();
        for member in uncreated {
            if !self.create(state, member) {
                break;
            }
        }
    }

    /// For the controllers that give each pod a place of its own: an ordinal, or a node.
    fn fill_places(&mut self, state: &mut State<'_>, set: SetId, is_ordered: bool) {
        let mut all_run = true;
        let mut last_outdated = None;
        for member in self.sets.sets[set].members.clone() {
            let is_held = self.role(member) == Role::Successor && self.phases[member - 1] != Phase::Gone;
            match self.phases[member] {
                _ if is_held => {}
                Phase::Gone => {}
                Phase::Running if self.role(member) == Role::Outdated => last_outdated = Some(member),
                Phase::Running => {
                    all_run &= self.has_moved[member] || !state.pod(self.pod(member)).is_unready
                }
                Phase::Uncreated if self.role(member) == Role::Surplus => self.remove(state, member),
                Phase::Uncreated if all_run || !is_ordered => {
                    self.create(state, member);
                    all_run = false;
                }
                _ => all_run = false,
            }
        }
        if let Some(member) = last_outdated.filter(|_| all_run) {
            self.remove(state, member);
        }
    }
}
