//! Places the pods that wait, with priority and preemption.

use std::sync::Arc;

use fastrand::Rng;
use foldhash::{HashMap, HashSet};

use super::chance::{Chance, Choice};
use super::{MemberId, Members, SetId};
use crate::autoscalers::karpenter;
use crate::candidate::Candidate;
use crate::controllers::Replaces;
use crate::filters::{self, Findings};
use crate::scheduler::{bind, preemption, score};
use crate::state::{NodeId, Nodes, PodId, State};

/// How many of the nodes that fit are scored, and on how many preemption is tried.
const MOST_SCORED: usize = 12;
const MOST_PODS_ON_A_NEW_NODE: usize = 100;

#[derive(Clone, Default)]
pub struct Scheduler {
    /// Whether Karpenter may launch nodes.
    pub may_launch: bool,
    /// A pod that tolerates these can be bound to one, and never starts.
    pub dead: Nodes,
    pub attempts: usize,
    /// For each set that has lost a pod to preemption, the set that took its place.
    pub preempted_by: HashMap<SetId, SetId>,
    /// The nodes where it has, each with the highest priority that preempted there.
    pub cleared: HashMap<NodeId, i64>,
}

impl Scheduler {
    /// Tries each pod once. Returns whether any started.
    pub fn work_through(
        &mut self,
        state: &mut State<'_>,
        members: &mut Members<'_>,
        chance: &mut Chance,
        mut queue: Vec<MemberId>,
    ) -> bool {
        order(state, members, chance, &mut queue);
        let mut has_started_any = false;
        // A replica that finds no node stands for those like it.
        let mut refused = HashSet::default();
        for member in queue {
            let pod = state.pod(members.pod(member));
            let has_own_claims = members.is_as_read(member) && pod.claim_names().next().is_some();
            let is_like_others = members.set_of(member).replaces == Replaces::AtOnce && !has_own_claims;
            let likeness = is_like_others.then_some((members.member(member).set, Arc::as_ptr(&pod.spec)));
            if likeness.is_some_and(|likeness| refused.contains(&likeness)) {
                continue;
            } else if self.schedule(state, members, chance, member) {
                has_started_any = true;
            } else {
                refused.extend(likeness);
            }
        }
        has_started_any
    }

    fn schedule(
        &mut self,
        state: &mut State<'_>,
        members: &mut Members<'_>,
        chance: &mut Chance,
        member: MemberId,
    ) -> bool {
        self.attempts += 1;
        let (pod, set) = (members.candidate(state, member), members.member(member).set);
        if !pod.spec().scheduling_gates.is_empty() && members.is_as_read(member) {
            return false;
        }
        let feasible = filters::some_feasible(state, &pod, chance.rng.usize(..));
        let mut nodes = sample(&mut chance.rng, &feasible).into_iter();
        let is_sibling = |pod| {
            members
                .member_of(pod)
                .is_some_and(|other| members.member(other).set == set)
        };
        let mut node = match chance.choice {
            Choice::Likely => score::best_of(state, &pod, nodes, is_sibling),
            Choice::Fullest => nodes.min_by_key(|node| state.free(&"cpu".into())[*node]),
            Choice::Any => nodes.next(),
        };
        node = node.or_else(|| self.preempt(state, members, chance, set, &pod));
        if node.is_none() && self.may_launch {
            node = karpenter::launch(
                state,
                &pod,
                members.pending(set).take(MOST_PODS_ON_A_NEW_NODE).count(),
            );
        }
        let Some(node) = node else { return false };
        bind::provide_volumes(state, &pod, node);
        members.start(state, member, node);
        if self.dead.contains(node) {
            members.strand(member);
        }
        true
    }

    /// Evicts pods of lower priority from the node where that does the least harm.
    fn preempt(
        &mut self,
        state: &mut State<'_>,
        members: &mut Members<'_>,
        chance: &mut Chance,
        set: SetId,
        candidate: &Candidate,
    ) -> Option<NodeId> {
        let priority = candidate.spec().priority;
        if priority <= state.lowest_priority() || candidate.spec().preemption_policy == "Never" {
            return None;
        }
        let nodes = preemption::hopeful_nodes(state, candidate, &Findings::new(state, candidate));
        let mut options: Vec<(NodeId, Vec<PodId>)> = Vec::new();
        for node in sample(&mut chance.rng, &nodes) {
            let victims = preemption::by_priority(state, candidate, node, |state, holders| {
                chance.rng.shuffle(holders);
                holders.sort_by_key(|pod| state.pod(*pod).spec.priority);
            });
            options.extend(victims.map(|victims| (node, victims)));
        }
        let harm = |victims: &[PodId]| {
            (
                victims.iter().map(|pod| state.pod(*pod).spec.priority).max(),
                victims.len(),
            )
        };
        let (node, victims) = match chance.choice {
            // Budgets and start times, which are not modelled here, have a say too.
            Choice::Any => options.into_iter().next(),
            _ => options.into_iter().min_by_key(|(_, victims)| harm(victims)),
        }?;
        let highest = self.cleared.entry(node).or_insert(priority);
        *highest = priority.max(*highest);
        for victim in victims {
            match members.member_of(victim) {
                Some(other) => {
                    self.preempted_by.insert(members.member(other).set, set);
                    members.delete(state, other);
                }
                None => state.evict(victim),
            }
        }
        Some(node)
    }
}

/// A pod of higher priority mostly comes first, but one of lower priority can be created before it.
fn order(state: &State<'_>, members: &Members<'_>, chance: &mut Chance, queue: &mut [MemberId]) {
    chance.rng.shuffle(queue);
    if chance.rng.bool() {
        let turn = chance.rng.usize(..) | 1;
        queue.sort_by_key(|member| (members.member(*member).set.index() + 1).wrapping_mul(turn));
    }
    if chance.choice != Choice::Any {
        queue.sort_by_cached_key(|member| -state.pod(members.pod(*member)).spec.priority);
    }
}

fn sample(rng: &mut Rng, nodes: &Nodes) -> Vec<NodeId> {
    let mut nodes: Vec<NodeId> = nodes.ones().collect();
    let count = nodes.len().min(MOST_SCORED);
    for position in 0..count {
        let other = rng.usize(position..nodes.len());
        nodes.swap(position, other);
    }
    nodes.truncate(count);
    nodes
}
