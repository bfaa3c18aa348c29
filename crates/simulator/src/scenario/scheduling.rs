//! Places the pods that wait, with priority and preemption.

use std::collections::VecDeque;
use std::sync::Arc;

use fastrand::Rng;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::chance::{Chance, Choice};
use super::{Essential, MemberId, Members, Phase, SetId, Step, startup};
use crate::autoscalers::fleet::Launched;
use crate::candidate::Candidate;
use crate::controllers::Replaces;
use crate::filters::{self, Filter, Findings};
use crate::scheduler::score::{self, Siblings};
use crate::scheduler::{bind, preemption};
use crate::state::{NodeId, Nodes, PodId, State};

/// How many of the nodes that fit are scored, and on how many preemption is tried.
const MOST_SCORED: usize = 12;
const MOST_PODS_ON_A_NEW_NODE: usize = 100;
/// A cluster that is no larger has all its nodes scored.
const SMALL_CLUSTER: usize = 60;
const MOST_HOPEFUL: usize = 16;
const MOST_SIBLINGS_PLACED: usize = 48;
/// How many attempts at placing a pod take as long as one launch.
const ATTEMPTS_A_LAUNCH: usize = 20;

#[derive(Clone, Default)]
pub struct Scheduler {
    /// Whether autoscalers may add nodes.
    pub may_launch: bool,
    /// The sets that have got a node of a size that their pool does not show.
    pub guessed_sizes: HashSet<SetId>,
    /// The sets that a node has been launched for.
    pub launched_for: HashSet<SetId>,
    pub attempts: usize,
    /// For each set that has lost a pod to preemption, the set that took its place.
    pub preempted_by: HashMap<SetId, SetId>,
    /// The nodes where it has, each with the highest priority that preempted there.
    pub cleared: HashMap<NodeId, i64>,
}

impl Scheduler {
    /// Tries each pod once. Returns the sets of those that got a node.
    pub fn work_through(
        &mut self,
        state: &mut State<'_>,
        members: &mut Members<'_>,
        chance: &mut Chance,
        mut queue: Vec<MemberId>,
    ) -> HashSet<SetId> {
        order(state, members, chance, &mut queue);
        let mut placed = HashSet::default();
        // A replica that finds no node stands for those like it.
        let mut refused = HashSet::default();
        // An autoscaler may count a spread otherwise than the scheduler, so these can depend on nodes that come for others.
        let is_spread = |member: &MemberId| {
            state
                .pod(members.pod(*member))
                .spec
                .topology_spread_constraints
                .iter()
                .any(|spread| spread.is_required())
        };
        let mut hopeful = VecDeque::from_iter(
            queue
                .iter()
                .copied()
                .filter(|_| self.may_launch)
                .filter(is_spread),
        );
        for member in queue {
            let nodes = state.node_count();
            let pod = state.pod(members.pod(member));
            let has_own_claims = members.is_as_read(member) && pod.claim_names().next().is_some();
            let is_like_others = members.set_of(member).replaces == Replaces::AtOnce && !has_own_claims;
            let likeness = is_like_others.then_some((members.member(member).set, Arc::as_ptr(&pod.spec)));
            if members.phase(member) != Phase::Pending
                || likeness.is_some_and(|likeness| refused.contains(&likeness))
            {
                continue;
            } else if self.schedule(state, members, chance, member) {
                placed.insert(members.member(member).set);
            } else {
                refused.extend(likeness);
            }
            if state.node_count() > nodes {
                placed.extend(self.offer_new_room(state, members, chance, &mut hopeful));
            }
        }
        placed
    }

    /// Gives some of the `hopeful` pods a turn, with no launch. Returns the sets of those that got a node.
    fn offer_new_room(
        &mut self,
        state: &mut State<'_>,
        members: &mut Members<'_>,
        chance: &mut Chance,
        hopeful: &mut VecDeque<MemberId>,
    ) -> Vec<SetId> {
        let mut placed = Vec::new();
        self.may_launch = false;
        for _ in 0..hopeful.len().min(MOST_HOPEFUL) {
            let Some(member) = hopeful
                .pop_front()
                .filter(|member| members.phase(*member) == Phase::Pending)
            else {
                continue;
            };
            match self.schedule(state, members, chance, member) {
                true => placed.push(members.member(member).set),
                false => hopeful.push_back(member),
            }
        }
        self.may_launch = true;
        placed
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
        let is_gated = !pod.spec().scheduling_gates.is_empty() && members.is_as_read(member);
        if is_gated || members.hindrance(state, set, Step::Bind).is_some() {
            return false;
        }
        let node = match members.set(set).node_name.as_str() {
            "" => choose(state, members, chance, set, &pod)
                .or_else(|| self.preempt(state, members, chance, set, &pod))
                .or_else(|| self.launch(state, members, set, &pod)),
            // Only the kubelet has a say.
            name => state.node_named(name).filter(|node| {
                !state.is_deleted(*node)
                    && !filters::failing(state, &pod, *node)
                        .iter()
                        .any(Filter::is_about_room)
            }),
        };
        let Some(node) = node else { return false };
        bind::provide_volumes(state, &pod, node);
        members.bind(state, member, node);
        if state.node(node).is_unreachable() {
            members.set_phase(member, Phase::Lingering);
        } else {
            startup::try_to_start(state, members, member);
        }
        true
    }

    fn launch(
        &mut self,
        state: &mut State<'_>,
        members: &Members<'_>,
        set: SetId,
        pod: &Candidate,
    ) -> Option<NodeId> {
        // Karpenter finds EC2 through the cluster's DNS, unless its dnsPolicy was changed.
        let lacks_dns = || {
            members
                .sets()
                .any(|(dns, pods)| pods.provides.contains(&Essential::Dns) && members.serving(dns) == 0)
        };
        if !self.may_launch || pod.is_daemon() || (members.has_surprises && lacks_dns()) {
            return None;
        }
        self.attempts += ATTEMPTS_A_LAUNCH;
        let copies = members.count(set, Phase::Pending).min(MOST_PODS_ON_A_NEW_NODE);
        let Launched { node, is_guess } = members.sets.fleet.launch(state, pod, copies).ok()?;
        self.guessed_sizes.extend(is_guess.then_some(set));
        self.launched_for.insert(set);
        Some(node)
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
        for node in sample(&mut chance.rng, &nodes, MOST_SCORED) {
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

fn choose(
    state: &State<'_>,
    members: &Members<'_>,
    chance: &mut Chance,
    set: SetId,
    pod: &Candidate,
) -> Option<NodeId> {
    let feasible = filters::some_feasible(state, pod, chance.rng.usize(..));
    let most = if state.node_count() <= SMALL_CLUSTER {
        SMALL_CLUSTER
    } else {
        MOST_SCORED
    };
    let nodes = sample(&mut chance.rng, &feasible, most);
    let noise = match chance.choice {
        _ if nodes.len() <= 1 => return nodes.first().copied(),
        Choice::Fullest => {
            return nodes
                .into_iter()
                .min_by_key(|node| state.free(&"cpu".into())[*node]);
        }
        Choice::Any => return nodes.first().copied(),
        Choice::Likely => score::FULL_MARKS / 100,
        Choice::Noisy => score::FULL_MARKS / 4,
    };
    // The scheduler takes the pods of one ReplicaSet for siblings.
    let is_sibling = |member: MemberId| members.member(member).set == set && !members.is_outdated(member);
    let few = members
        .set(set)
        .members()
        .take_while(|_| members.set(set).members().len() <= MOST_SIBLINGS_PLACED);
    let followers = members.set(set).followers.iter().flat_map(|(other, key)| {
        let nodes = members
            .set(*other)
            .members()
            .filter_map(|member| state.node_of(members.pod(member)));
        nodes.map(|node| (node, key.clone()))
    });
    let siblings = Siblings {
        followers: followers.take(MOST_SIBLINGS_PLACED).collect(),
        includes: |pod| members.member_of(pod).is_some_and(is_sibling),
        nodes: few
            .filter(|member| is_sibling(*member))
            .filter_map(|member| state.node_of(members.pod(member)))
            .collect(),
    };
    let scores = score::all(state, pod, &nodes, &siblings)
        .into_iter()
        .map(|score| score + chance.rng.i64(0..noise));
    scores.position_max().map(|position| nodes[position])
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

fn sample(rng: &mut Rng, nodes: &Nodes, most: usize) -> Vec<NodeId> {
    let mut nodes: Vec<NodeId> = nodes.ones().collect();
    let count = nodes.len().min(most);
    for position in 0..count {
        let other = rng.usize(position..nodes.len());
        nodes.swap(position, other);
    }
    nodes.truncate(count);
    nodes
}
