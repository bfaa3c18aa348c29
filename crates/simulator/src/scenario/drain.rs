//! Which pods a drain has yet to evict, and which stay.

use fastrand::Rng;
use itertools::Itertools;

use zonewise_model::annotation::DO_NOT_DISRUPT;

use super::replacement::Evictor;
use super::{Blocker, MemberId, Members, Phase, eviction};
use crate::controllers::Replaces;
use crate::state::{NodeId, Nodes, State};

#[derive(Clone, Default)]
pub struct Drain {
    evictor: Evictor,
    pub(super) nodes: Nodes,
    /// Those whose pods are deleted once nothing else helps.
    forced: Nodes,
    /// The pods that could go nowhere else, where the evictor minds that.
    kept: Vec<MemberId>,
    /// The pods that it has yet to evict, set by set. It evicts each only once, and the last of a queue first.
    queues: Vec<Vec<MemberId>>,
}

impl Drain {
    pub fn by(evictor: Evictor, forced: Nodes) -> Self {
        Self {
            evictor,
            forced,
            ..Self::default()
        }
    }

    pub fn keep(&mut self, members: impl IntoIterator<Item = MemberId>) {
        self.kept.extend(members);
    }

    pub fn add(&mut self, state: &State<'_>, members: &Members<'_>, rng: &mut Rng, nodes: &Nodes) {
        self.nodes.union_with(nodes);
        let mut pods = Vec::from_iter(nodes.ones().flat_map(|node| to_leave(state, members, node)));
        rng.shuffle(&mut pods);
        // A budget may let a pod go that is not ready, and no other.
        pods.sort_by_key(|member| {
            (
                members.member(*member).set,
                members.phase(*member) != Phase::Serving,
            )
        });
        let queues = pods.chunk_by(|a, b| members.member(*a).set == members.member(*b).set);
        self.queues.extend(queues.map(<[_]>::to_vec));
        rng.shuffle(&mut self.queues);
    }

    pub fn next_of_each_set(&self) -> impl Iterator<Item = MemberId> {
        self.queues.iter().filter_map(|queue| queue.last().copied())
    }

    pub fn remaining(&self) -> usize {
        self.queues.iter().map(Vec::len).sum()
    }

    /// Evicts up to `most` pods, and returns how many it is done with.
    pub fn evict_some(&mut self, state: &mut State<'_>, members: &mut Members<'_>, most: usize) -> usize {
        let (mut done, mut queues) = (0, std::mem::take(&mut self.queues));
        // The pods of a set mostly fare alike, so the rest are asked only once nothing else moves.
        for (asks_all, forces) in [(false, false), (true, false), (true, true)] {
            for queue in &mut queues {
                let mut position = queue.len();
                while position > 0 && done < most {
                    position -= 1;
                    if self.evict(state, members, queue[position], forces) {
                        queue.remove(position);
                        done += 1;
                    } else if !asks_all {
                        break;
                    }
                }
            }
            if done > 0 || (asks_all && self.forced.is_clear()) {
                break;
            }
        }
        queues.retain(|queue| !queue.is_empty());
        self.queues = queues;
        // Another set goes first the next time.
        let turn = self.queues.len().min(1);
        self.queues.rotate_left(turn);
        done
    }

    /// The pods that are still on its nodes, each with its node and the reason.
    pub fn left(&self, state: &State<'_>, members: &Members<'_>) -> Vec<(MemberId, NodeId, Blocker)> {
        let waiting: foldhash::HashSet<MemberId> = self.queues.iter().flatten().copied().collect();
        let mut left = Vec::new();
        for node in self.nodes.ones() {
            for member in to_leave(state, members, node) {
                let own = waiting
                    .contains(&member)
                    .then(|| self.blocker(state, members, member))
                    .flatten();
                let comes_back = (self.evictor != Evictor::Karpenter).then_some(Blocker::ComesBack);
                left.extend(own.or(comes_back).map(|blocker| (member, node, blocker)));
            }
        }
        let stranded = [Phase::Lingering, Phase::Terminating]
            .into_iter()
            .flat_map(|phase| {
                members
                    .sets_with(phase)
                    .filter(|set| !members.set(*set).is_daemon())
                    .flat_map(move |set| members.listed(set, phase))
            });
        for member in stranded.filter(|_| !self.nodes.is_clear()).collect_vec() {
            let node = state
                .node_named(&state.pod(members.pod(member)).node)
                .filter(|node| self.nodes.contains(*node));
            left.extend(node.map(|node| (member, node, Blocker::DeadNode)));
        }
        left
    }

    pub fn blocker(&self, state: &State<'_>, members: &Members<'_>, member: MemberId) -> Option<Blocker> {
        let is_protected = || {
            state.pod(members.pod(member)).protection() == Some(DO_NOT_DISRUPT)
                && !members.unprotected.contains(&members.member(member).set)
        };
        match self.evictor {
            Evictor::Kubectl if members.set_of(member).replaces == Replaces::Never => {
                Some(Blocker::NoController)
            }
            Evictor::Karpenter if self.kept.contains(&member) => Some(Blocker::TiedToNode),
            Evictor::Karpenter if is_protected() => Some(Blocker::DoNotDisrupt),
            _ => eviction::refusal(state, members, member),
        }
    }

    /// Whether the pod has now left its nodes.
    fn evict(
        &self,
        state: &mut State<'_>,
        members: &mut Members<'_>,
        member: MemberId,
        forces: bool,
    ) -> bool {
        let Some(node) = state
            .node_of(members.pod(member))
            .filter(|node| self.nodes.contains(*node))
        else {
            return true;
        };
        eviction::switch_over(state, members, member);
        let may_go = self
            .blocker(state, members, member)
            .is_none_or(|blocker| forces && self.forced.contains(node) && blocker != Blocker::TiedToNode);
        if may_go {
            members.delete(state, member);
        }
        may_go
    }
}

fn to_leave(state: &State<'_>, members: &Members<'_>, node: NodeId) -> impl Iterator<Item = MemberId> {
    members
        .on(state, node)
        .filter(|member| !members.set_of(*member).is_daemon() && members.phase(*member).is_on_live_node())
}
