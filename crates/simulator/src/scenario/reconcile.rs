//! What a controller does about its pods. Whatever it does leaves the set unsettled.

use super::chance::Chance;
use super::{MemberId, Members, Phase, Role, SetId, Step};
use crate::admission;
use crate::controllers::{Replaces, RollingUpdate};
use crate::state::{PodId, State};

/// How many more pods than have to go are weighed against each other.
const MOST_COMPARED: usize = 64;

pub struct Pass<'p, 'c, 'a> {
    pub state: &'p mut State<'c>,
    pub members: &'p mut Members<'a>,
    pub chance: &'p mut Chance,
    pub set: SetId,
}

impl Pass<'_, '_, '_> {
    /// One pass of the set's controller.
    pub fn run(mut self, limits: Option<RollingUpdate>) {
        match (self.members.set(self.set).replaces, limits) {
            (Replaces::WhenGone { in_order }, _) => self.keep_ordinals(in_order, limits),
            (Replaces::OnItsNode, Some(limits)) => self.roll_over_nodes(limits),
            (_, Some(limits)) => self.roll_out(limits),
            (_, None) => self.create_all(),
        }
    }

    /// Lets go of the pods that were terminating already, and of those that the change leaves no place for.
    pub fn remove_surplus(mut self) {
        let set = self.members.set(self.set);
        for member in self.listed(Phase::Terminating) {
            let node = self.state.node_of(self.members.pod(member));
            if !node.is_some_and(|node| self.state.node(node).is_unreachable()) {
                self.members.delete(self.state, member);
            }
        }
        if !set.is_changed || set.has_identities() {
            return;
        }
        let mut surplus = Vec::from_iter(
            set.members()
                .filter(|member| self.members.member(*member).role == Role::Surplus),
        );
        let wanted = Vec::from_iter(
            set.members()
                .filter(|member| self.members.phase(*member).is_wanted()),
        );
        // Between two templates, it has more than its replicas on purpose.
        let is_surging =
            set.rolling_update.is_some() && wanted.iter().any(|member| !self.members.is_outdated(*member));
        if set.replaces == Replaces::AtOnce && !is_surging {
            let excess = wanted.len().saturating_sub(set.wanted);
            surplus.extend(self.first_to_go(wanted, excess));
        }
        self.remove(surplus);
    }

    fn listed(&self, phase: Phase) -> Vec<MemberId> {
        self.members.listed(self.set, phase).collect()
    }

    fn remove(&mut self, surplus: Vec<MemberId>) {
        for member in surplus {
            self.members.enter(self.state, member, Phase::Gone);
        }
    }

    /// Whether it could be created.
    fn create(&mut self, member: MemberId) -> bool {
        // One that takes the place of a pod that was there is taken to pass quotas and limits as that did.
        let is_admitted = self
            .members
            .hindrance(self.state, self.set, Step::Create)
            .is_none()
            && (self.members.member(member).exists
                || admission::refusal_by_plugins(self.state, &self.members.candidate(self.state, member))
                    .is_none());
        if is_admitted {
            self.members.enter(self.state, member, Phase::Pending);
        }
        is_admitted
    }

    fn create_all(&mut self) {
        if self
            .members
            .hindrance(self.state, self.set, Step::Create)
            .is_some()
        {
            return;
        }
        let mut is_refused = false;
        for member in self.listed(Phase::Uncreated) {
            if !is_refused || self.members.member(member).exists {
                is_refused |= !self.create(member);
            }
        }
    }

    fn first_to_go(&mut self, mut among: Vec<MemberId>, count: usize) -> Vec<MemberId> {
        let members = &*self.members;
        let pods: Vec<PodId> = among.iter().map(|member| members.pod(*member)).collect();
        let order = RollingUpdate::order_of_stopping(self.state, &pods);
        self.chance.rng.shuffle(&mut among);
        let health = |member: &MemberId| {
            (
                members.phase(*member) == Phase::Serving,
                members.phase(*member).is_on_live_node(),
            )
        };
        among.sort_by_key(|member| (health(member), order(&members.pod(*member))));
        among.truncate(count);
        among
    }

    fn wanted_by(&self, count: impl Fn(&Members<'_>, SetId, Phase) -> usize) -> usize {
        Phase::MISSING
            .into_iter()
            .chain([Phase::Serving])
            .map(|phase| count(self.members, self.set, phase))
            .sum()
    }

    /// The outdated pods that do not serve, and enough of those that do to choose `count` from.
    fn outdated(&self, count: usize) -> Vec<MemberId> {
        let phases = Phase::MISSING
            .into_iter()
            .filter(|phase| self.members.count_outdated(self.set, *phase) > 0);
        let missing = phases
            .flat_map(|phase| self.members.listed(self.set, phase))
            .filter(|member| self.members.is_outdated(*member));
        missing
            .chain(
                self.members
                    .listed(self.set, Phase::Serving)
                    .take(count + MOST_COMPARED),
            )
            .collect()
    }

    /// New pods come as far as the surge allows, and old ones go as far as availability does.
    fn roll_out(&mut self, limits: RollingUpdate) {
        let wanted = self.members.wanted(self.set);
        self.surge(limits, wanted);
        let old = self.wanted_by(|members, set, phase| members.count_outdated(set, phase));
        let available = old + self.members.count_current(self.set, Phase::Serving);
        let may_go = limits.may_stop(wanted, available).min(old);
        // The two ReplicaSets race, which matters where the old pods serve a webhook that the new ones must pass.
        if !self.chance.has_surprises && limits.max_surge > 0 {
            self.create_all();
        }
        if may_go > 0 {
            let leaving = self.first_to_go(self.outdated(may_go), may_go);
            self.remove(leaving);
            self.surge(limits, wanted);
        }
        self.create_all();
    }

    fn surge(&mut self, limits: RollingUpdate, wanted: usize) {
        let room = limits.may_create(
            wanted,
            self.wanted_by(|members, set, phase| members.count(set, phase)),
        );
        let incoming = self
            .members
            .listed(self.set, Phase::Reserved)
            .filter(|member| self.members.member(*member).role == Role::Incoming);
        for member in Vec::from_iter(incoming.take(room)) {
            self.members.set_phase(member, Phase::Uncreated);
        }
    }

    /// A DaemonSet's rollout. A pod that is not ready is replaced whatever the limits.
    fn roll_over_nodes(&mut self, limits: RollingUpdate) {
        let surges = limits.max_surge > 0;
        let is_surging = |member: &MemberId| {
            self.members.member(*member).role == Role::Successor
                && self.members.phase(*member - 1).is_wanted()
        };
        let room = match surges {
            true => limits
                .max_surge
                .saturating_sub(self.members.missing(self.set).filter(is_surging).count()),
            false => limits
                .max_unavailable
                .saturating_sub(self.members.missing(self.set).count()),
        };
        let mut old = self.outdated(room + limits.max_surge);
        old.retain(|member| {
            self.members.phase(*member + 1) == Phase::Reserved
                && self.members.phase(*member) != Phase::Lingering
        });
        self.chance.rng.shuffle(&mut old);
        let (serving, unready): (Vec<_>, Vec<_>) = old
            .into_iter()
            .partition(|member| self.members.phase(*member) == Phase::Serving);
        for member in unready.into_iter().chain(serving.into_iter().take(room)) {
            match surges {
                true => self.members.set_phase(member + 1, Phase::Uncreated),
                false => self.members.delete(self.state, member),
            }
        }
        self.create_all();
    }

    fn keep_ordinals(&mut self, in_order: bool, limits: Option<RollingUpdate>) {
        let set = self.members.set(self.set);
        let ends = |phase| {
            let mut all = self
                .members
                .listed(self.set, phase)
                .filter(|member| self.members.member(*member).role != Role::Surplus);
            [all.next(), all.next_back()]
        };
        let missing = Vec::from_iter(Phase::MISSING.into_iter().flat_map(ends).flatten());
        match missing.iter().min() {
            Some(first) if in_order => {
                if self.members.phase(*first) == Phase::Uncreated {
                    self.create(*first);
                }
                return;
            }
            _ => self.create_all(),
        }
        let last = set
            .members()
            .rev()
            .skip_while(|member| self.members.member(*member).role == Role::Spare);
        let surplus =
            last.take_while(|member| self.members.member(*member).role == Role::Surplus && set.is_changed);
        let is_removable = |member: &MemberId| {
            !matches!(
                self.members.phase(*member),
                Phase::Gone | Phase::Terminating | Phase::Lingering
            )
        };
        let surplus = surplus.filter(is_removable).collect();
        self.remove(surplus);
        // From the highest ordinal down, each once all above it serve.
        let highest = self
            .outdated(0)
            .into_iter()
            .chain(self.members.listed(self.set, Phase::Serving).next_back())
            .max();
        let may_go = |member: &MemberId| {
            missing.iter().all(|other| other <= member)
                && !matches!(self.members.phase(*member), Phase::Terminating | Phase::Lingering)
        };
        let Some(RollingUpdate { max_unavailable, .. }) = limits else {
            return;
        };
        if let Some(member) = highest.filter(may_go) {
            self.members.delete(self.state, member);
        }
        if max_unavailable > 1 {
            let room = max_unavailable.saturating_sub(self.members.missing(self.set).count());
            for member in Vec::from_iter(self.members.listed(self.set, Phase::Serving).rev().take(room)) {
                self.members.delete(self.state, member);
            }
        }
    }
}
