//! Which pods a drain has yet to evict, and which stay.

use fastrand::Rng;
use itertools::Itertools;

use super::{Blocker, MemberId, Members, Phase, eviction};
use crate::controllers::Replaces;
use crate::state::{NodeId, Nodes, State};

#[derive(Clone, Default)]
pub struct Drain {
    nodes: Nodes,
    /// The pods that it has yet to evict, set by set. It evicts each only once, and the last of a queue first.
    queues: Vec<Vec<MemberId>>,
}

impl Drain {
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

    pub fn remaining(&self) -> usize {
        self.queues.iter().map(Vec::len).sum()
    }

    /// Evicts up to `most` pods, and returns how many it is done with.
    pub fn evict_some(&mut self, state: &mut State<'_>, members: &mut Members<'_>, most: usize) -> usize {
        let mut done = 0;
        // The pods of a set mostly fare alike, so the rest are asked only once nothing else moves.
        for asks_all in [false, true] {
            for queue in &mut self.queues {
                let mut position = queue.len();
                while position > 0 && done < most {
                    position -= 1;
                    if evict(state, members, &self.nodes, queue[position]) {
                        queue.remove(position);
                        done += 1;
                    } else if !asks_all {
                        break;
                    }
                }
            }
            if done > 0 {
                break;
            }
        }
        self.queues.retain(|queue| !queue.is_empty());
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
                    .then(|| blocker(state, members, member))
                    .flatten();
                left.push((member, node, own.unwrap_or(Blocker::ComesBack)));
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
}

fn to_leave(state: &State<'_>, members: &Members<'_>, node: NodeId) -> impl Iterator<Item = MemberId> {
    members
        .on(state, node)
        .filter(|member| !members.set_of(*member).is_daemon() && members.phase(*member).is_on_live_node())
}

pub(super) fn blocker(state: &State<'_>, members: &Members<'_>, member: MemberId) -> Option<Blocker> {
    match members.set_of(member).replaces {
        Replaces::Never => Some(Blocker::NoController),
        _ => eviction::refusal(state, members, member),
    }
}

/// Whether the pod has now left `nodes`.
fn evict(state: &mut State<'_>, members: &mut Members<'_>, nodes: &Nodes, member: MemberId) -> bool {
    if state
        .node_of(members.pod(member))
        .is_none_or(|node| !nodes.contains(node))
    {
        return true;
    }
    eviction::switch_over(state, members, member);
    let may_go = blocker(state, members, member).is_none();
    if may_go {
        members.delete(state, member);
    }
    may_go
}
