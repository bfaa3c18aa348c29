//! A zone's nodes become unreachable.

use zonewise_model::keys::HOSTNAME;
use zonewise_model::{Meta, Pod, Taint};
use zonewise_simulator::admission::DEFAULT_TOLERATION_SECONDS;
use zonewise_simulator::filters::Cordon;
use zonewise_simulator::state::{NodeId, Place, State};

use super::pod_sets::{Manager, MemberId};
use super::run::{Pace, Phase, Run};

pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
/// With more dead nodes than this, they are emptied several at a time.
const MOST_WAVES: usize = 20;

fn taint(key: &str, effect: &str) -> Taint {
    Taint {
        key: key.into(),
        effect: effect.into(),
        ..Taint::default()
    }
}

impl Run<'_> {
    /// A drain and a zonal shift both start so.
    pub fn cordon(&mut self, state: &mut State<'_>) {
        let disruption = self.disruption;
        for node in (&disruption.drained | &disruption.shifted).ones() {
            state.edit_node(node, |node, _| {
                node.spec.unschedulable = true;
                node.spec.taints.push(taint(Cordon::TAINT, "NoSchedule"));
            });
        }
    }

    pub fn fail_zone(&mut self, state: &mut State<'_>) {
        let mut dead: Vec<NodeId> = self.disruption.dead.ones().collect();
        self.rng.shuffle(&mut dead);
        let mut by_node: Vec<Vec<MemberId>> = Vec::new();
        for node in dead {
            state.edit_node(node, |node, _| {
                node.spec
                    .taints
                    .extend(["NoSchedule", "NoExecute"].map(|effect| taint(UNREACHABLE, effect)))
            });
            let members = state.pods_on(node).iter().filter_map(|pod| self.member_of(*pod));
            by_node.push(
                members
                    .filter(|member| self.phases[*member] == Phase::Running)
                    .collect(),
            );
        }
        // They are all down at once, although they are evicted in turn.
        for member in by_node.iter().flatten() {
            self.phases[*member] = Phase::Lingering;
        }
        let waves: Vec<Vec<MemberId>> = match self.pace {
            Pace::NodeByNode => by_node
                .chunks(by_node.len().div_ceil(MOST_WAVES).max(1))
                .map(<[_]>::concat)
                .collect(),
            Pace::AllAtOnce => vec![by_node.concat()],
            Pace::PodByPod => self.one_of_each_set_at_a_time(by_node.concat()),
        };
        for wave in waves {
            for member in wave {
                self.evict_from_dead_node(state, member);
            }
            self.settle(state);
        }
        self.settle_all(state);
    }

    fn one_of_each_set_at_a_time(&self, members: Vec<MemberId>) -> Vec<Vec<MemberId>> {
        let mut taken = vec![0; self.sets.sets.len()];
        let mut waves: Vec<Vec<MemberId>> = Vec::new();
        for member in members {
            let taken = &mut taken[self.sets.members[member].set];
            let wave = MOST_WAVES.min(*taken);
            *taken += 1;
            waves.resize(waves.len().max(wave + 1), Vec::new());
            waves[wave].push(member);
        }
        waves
    }

    /// How long the pod stays on an unreachable node. `None` is for ever.
    pub fn seconds_until_evicted(&self, state: &State<'_>, member: MemberId) -> Option<i64> {
        let set = self.sets.set_of(member);
        let mut spec = &state.pod(self.pod(member)).spec;
        // Such a snapshot lacks the seconds, so the toleration that every pod gets would pass for endless.
        if state.cluster.oldest_format == Some(1)
            && self.sets.members[member].exists
            && set.manager != Manager::DaemonSet
        {
            let Some(workload) = set.owner.as_ref().and_then(|owner| owner.workload(state.cluster)) else {
                return Some(DEFAULT_TOLERATION_SECONDS);
            };
            spec = &workload.template().spec;
        }
        match spec.toleration_of(&taint(UNREACHABLE, "NoExecute")) {
            _ if set.manager == Manager::DaemonSet => None,
            Some(toleration) => toleration.toleration_seconds,
            None => Some(DEFAULT_TOLERATION_SECONDS),
        }
    }

    fn evict_from_dead_node(&mut self, state: &mut State<'_>, member: MemberId) {
        if self.phases[member] != Phase::Lingering || self.seconds_until_evicted(state, member).is_none() {
            return;
        }
        let id = self.pod(member);
        if let Some(node) = state
            .node_of(id)
            .filter(|_| is_seen_from_other_zones(state, state.pod(id)))
        {
            let pod = state.pod(id);
            let metadata = Meta {
                deletion_timestamp: "evicted".into(),
                ..pod.metadata.clone()
            };
            state.add_pod(
                Pod {
                    metadata,
                    ..pod.clone()
                },
                node,
            );
        }
        match self.sets.set_of(member).manager {
            Manager::StatefulSet { .. } => self.set_phase(state, member, Phase::Terminating, Place::Gone),
            _ => self.delete(state, member),
        }
    }

    pub fn delete_dead_nodes(&mut self, state: &mut State<'_>) {
        for node in self.disruption.dead.ones() {
            for pod in state.pods_on(node).to_vec() {
                state.evict(pod);
            }
            state.delete_node(node);
        }
        for member in 0..self.phases.len() {
            let is_freed = matches!(self.phases[member], Phase::Terminating | Phase::Lingering)
                && state.place(self.pod(member)) == Place::Gone;
            match self.sets.set_of(member).manager {
                Manager::DaemonSet if is_freed => self.set_phase(state, member, Phase::Gone, Place::Gone),
                _ if is_freed => self.delete(state, member),
                _ => {}
            }
        }
        self.settle_all(state);
    }
}

/// An evicted pod stays, Terminating. Spread no longer counts it, but affinity and anti-affinity do.
fn is_seen_from_other_zones(state: &State<'_>, pod: &Pod) -> bool {
    pod.spec.affinity.as_ref().is_some_and(|affinity| {
        let is_local = |key: &str| key == HOSTNAME || state.zones.is_zone_key(key);
        !affinity.pod_affinity.required.is_empty()
            || affinity
                .pod_anti_affinity
                .required
                .iter()
                .any(|term| !is_local(&term.topology_key))
    })
}
