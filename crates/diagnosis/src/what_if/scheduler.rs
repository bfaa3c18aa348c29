//! Places the pods that wait, with priority and preemption, until nothing moves.

use foldhash::HashSet;
use zonewise_simulator::autoscalers::karpenter;
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::filters;
use zonewise_simulator::filters::findings::Findings;
use zonewise_simulator::scheduler::{bind, preemption};
use zonewise_simulator::state::{NodeId, Nodes, Place, PodId, State};

use super::pod_sets::{Manager, MemberId, SetId};
use super::run::{Choice, Phase, Run};

/// How many of the nodes that fit are scored, and on how many preemption is tried.
const MOST_SCORED: usize = 12;
const MOST_PODS_ON_A_NEW_NODE: usize = 100;

impl Run<'_> {
    /// A pod that starts can open the way for one of another set, so this goes round until none does.
    pub fn settle_all(&mut self, state: &mut State<'_>) {
        loop {
            let has_work = |set: &SetId| {
                self.members_in(*set, |phase| {
                    matches!(phase, Phase::Uncreated | Phase::Waiting | Phase::Pending)
                })
                .next()
                .is_some()
            };
            let waiting: Vec<SetId> = (0..self.sets.sets.len()).filter(has_work).collect();
            self.unsettled.extend(waiting);
            if !self.settle(state) {
                return;
            }
        }
    }

    /// Looks only at the sets that something has happened to. Returns whether any pod started.
    pub fn settle(&mut self, state: &mut State<'_>) -> bool {
        let mut has_started_any = false;
        while !self.unsettled.is_empty() {
            let mut queue = Vec::new();
            for set in std::mem::take(&mut self.unsettled) {
                self.reconcile(state, set);
                queue.extend(self.pending(set));
            }
            self.order(state, &mut queue);
            // A replica that finds no node stands for those like it.
            let mut refused = HashSet::default();
            for member in queue {
                let pod = state.pod(self.pod(member));
                let is_like_others = matches!(self.sets.set_of(member).manager, Manager::Replicas { .. });
                let likeness = (
                    self.sets.members[member].set,
                    std::sync::Arc::as_ptr(&pod.spec),
                    self.phases[member] == Phase::Waiting && pod.claim_names().next().is_some(),
                );
                if is_like_others && !likeness.2 && refused.contains(&likeness) {
                    continue;
                } else if self.schedule(state, member) {
                    has_started_any = true;
                } else {
                    refused.insert(likeness);
                }
            }
        }
        has_started_any
    }

    /// A pod of higher priority mostly comes first, but one of lower priority can be created before it.
    fn order(&mut self, state: &State<'_>, queue: &mut [MemberId]) {
        self.rng.shuffle(queue);
        if self.rng.bool() {
            let turn = self.rng.usize(..) | 1;
            queue.sort_by_key(|member| self.sets.members[*member].set.wrapping_add(1).wrapping_mul(turn));
        }
        if self.choice != Choice::Any {
            queue.sort_by_cached_key(|member| -state.pod(self.pod(*member)).spec.priority);
        }
    }

    fn schedule(&mut self, state: &mut State<'_>, member: MemberId) -> bool {
        self.attempts += 1;
        let candidate = self.candidate(state, member);
        if !candidate.spec().scheduling_gates.is_empty() && self.phases[member] == Phase::Waiting {
            return false;
        }
        let nodes = filters::some_feasible(state, &candidate, self.rng.usize(..));
        let node = self
            .choose(state, member, &candidate, &nodes)
            .or_else(|| self.preempt(state, member, &candidate));
        let Some(node) = node.or_else(|| self.launch(state, member, &candidate)) else {
            return false;
        };
        bind::provide_volumes(state, &candidate, node);
        let phase = if self.disruption.dead.contains(node) && !self.at_disruption.is_empty() {
            Phase::Lingering
        } else {
            Phase::Running
        };
        self.set_phase(state, member, phase, Place::On(node));
        self.has_moved[member] = true;
        true
    }

    fn launch(&mut self, state: &mut State<'_>, member: MemberId, candidate: &Candidate) -> Option<NodeId> {
        let copies = || {
            self.pending(self.sets.members[member].set)
                .take(MOST_PODS_ON_A_NEW_NODE)
                .count()
        };
        self.may_launch
            .then(|| karpenter::launch(state, candidate, copies()))?
    }

    fn sample(&mut self, nodes: &Nodes) -> Vec<NodeId> {
        let mut nodes: Vec<NodeId> = nodes.ones().collect();
        let count = nodes.len().min(MOST_SCORED);
        for position in 0..count {
            let other = self.rng.usize(position..nodes.len());
            nodes.swap(position, other);
        }
        nodes.truncate(count);
        nodes
    }

    fn choose(
        &mut self,
        state: &State<'_>,
        member: MemberId,
        candidate: &Candidate,
        nodes: &Nodes,
    ) -> Option<NodeId> {
        let nodes = self.sample(nodes).into_iter();
        let free = state.free(&"cpu".into());
        let request = candidate.spec().request("cpu");
        let room = |node: NodeId| (free[node] - request).per_mille_of(state.allocatable(node, "cpu"));
        let set = &self.sets.set_of(member).members;
        // The scheduler's own spread is for pods that bring none.
        let crowding = |node: NodeId| match candidate.spec().topology_spread_constraints.is_empty() {
            true => state
                .pods_on(node)
                .iter()
                .filter(|pod| {
                    self.sets
                        .member_of(**pod)
                        .is_some_and(|other| set.contains(&other))
                })
                .count() as i64,
            false => 0,
        };
        match self.choice {
            Choice::Likely => nodes.max_by_key(|node| room(*node) - 250 * crowding(*node)),
            Choice::Fullest => nodes.min_by_key(|node| free[*node]),
            Choice::Any => nodes.into_iter().next(),
        }
    }

    /// Evicts pods of lower priority from the node where that does the least harm.
    fn preempt(&mut self, state: &mut State<'_>, member: MemberId, candidate: &Candidate) -> Option<NodeId> {
        let priority = candidate.spec().priority;
        if priority <= state.lowest_priority() || candidate.spec().preemption_policy == "Never" {
            return None;
        }
        let nodes = preemption::hopeful_nodes(state, candidate, &Findings::new(state, candidate));
        let mut options: Vec<(NodeId, Vec<PodId>)> = Vec::new();
        for node in self.sample(&nodes) {
            if preemption::would_lose_its_peers(state, candidate, node) {
                continue;
            }
            let lowest_first = |state: &mut State<'_>, mut holders: Vec<PodId>| {
                self.rng.shuffle(&mut holders);
                holders.retain(|pod| {
                    state.node_of(*pod) == Some(node) && state.pod(*pod).spec.priority < priority
                });
                holders
                    .into_iter()
                    .min_by_key(|pod| state.pod(*pod).spec.priority)
            };
            options.extend(
                preemption::victims(state, candidate, node, |_| true, lowest_first)
                    .map(|victims| (node, victims)),
            );
        }
        let harm = |victims: &[PodId]| {
            (
                victims.iter().map(|pod| state.pod(*pod).spec.priority).max(),
                victims.len(),
            )
        };
        let (node, victims) = match self.choice {
            // Budgets and start times, which are not modelled here, have a say too.
            Choice::Any => options.into_iter().next(),
            _ => options.into_iter().min_by_key(|(_, victims)| harm(victims)),
        }?;
        let highest = self.cleared.entry(node).or_insert(priority);
        *highest = priority.max(*highest);
        for victim in victims {
            match self.member_of(victim) {
                Some(other) => {
                    self.preempted_by
                        .insert(self.sets.members[other].set, self.sets.members[member].set);
                    self.delete(state, other);
                }
                None => state.evict(victim),
            }
        }
        Some(node)
    }
}
