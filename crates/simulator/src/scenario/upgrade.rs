//! Replaces nodes by their like, a few at a time. It goes on past a node that is blocked, so as to meet every blocker.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use zonewise_model::Taint;
use zonewise_model::keys::ZONE;
use zonewise_model::matcher::Selector;

use super::drain::Drain;
use super::replacement::{DISRUPTED, Evictor, Group, is_leaving};
use super::run::cordon;
use super::{Blocker, Event, MemberId, Phase, Replacement, Run, SetId, Step, outage};
use crate::autoscalers::like_node::LikeNode;
use crate::filters::Claims;
use crate::state::{NodeId, Place, PodId, State};

/// What an upgrade has left behind.
#[derive(Clone, Default)]
pub struct Leftovers {
    /// As they stood when the upgrade gave up on their nodes.
    pub pods: Vec<(MemberId, NodeId, Blocker)>,
    pub has_held_nodes: bool,
    /// The sets that the like nodes were not enough for.
    pub launched_for: HashSet<SetId>,
    drains: Vec<Drain>,
    /// The pods of DaemonSets that a webhook has kept off new nodes.
    refused_daemons: Vec<(MemberId, NodeId)>,
}

/// The node that has joined in place of another.
struct Twin {
    node: NodeId,
    /// They keep the room of the DaemonSets' pods, until those are counted as having moved.
    stand_ins: Vec<PodId>,
}

impl Run<'_> {
    pub(super) fn replace(&mut self, state: &mut State<'_>, replacement: &Replacement) {
        // An upgrade takes long, and autoscalers do not wait for its end.
        self.play(state, &[Event::AllowLaunches]);
        self.scheduler.launched_for.clear();
        self.leftovers.has_held_nodes = !replacement.holds.is_empty();
        for Group {
            evictor,
            nodes,
            at_once,
        } in &replacement.groups
        {
            let mut order = nodes.clone();
            self.chance.rng.shuffle(&mut order);
            order.sort_by_key(|node| !is_leaving(state.node(*node)));
            if *evictor != Evictor::Karpenter {
                cordon(state, &state.nodes(order.iter().copied()));
            }
            // A managed node group starts with a new node in each zone.
            let surge = order
                .iter()
                .copied()
                .filter(|_| *evictor == Evictor::Eks)
                .unique_by(|node| state.label(*node, ZONE))
                .collect_vec();
            let mut twins =
                HashMap::from_iter(surge.into_iter().map(|node| (node, self.join_twin(state, node))));
            for batch in order.chunks(*at_once) {
                let joined = batch
                    .iter()
                    .map(|node| {
                        (
                            *node,
                            twins.remove(node).unwrap_or_else(|| self.join_twin(state, *node)),
                        )
                    })
                    .collect_vec();
                let earlier = self.leftovers.pods.len();
                self.empty(state, *evictor, &joined, replacement);
                let blocked = state.nodes(self.leftovers.pods[earlier..].iter().map(|(_, node, _)| *node));
                for (node, twin) in joined {
                    self.retire(state, node, twin, blocked.contains(node));
                }
            }
        }
        self.come_to_rest(state);
        for (member, node) in std::mem::take(&mut self.leftovers.refused_daemons) {
            if self
                .hindrance(state, self.member(member).set, Step::Create)
                .is_none()
            {
                self.members.bind(state, member, node);
            }
        }
        self.settle(state);
        self.leftovers.launched_for = self.scheduler.launched_for.clone();
    }

    fn daemons_on(&self, state: &State<'_>, node: NodeId) -> Vec<MemberId> {
        self.on(state, node)
            .filter(|member| self.set_of(*member).is_daemon())
            .collect()
    }

    fn join_twin(&self, state: &mut State<'_>, model: NodeId) -> Twin {
        let daemons = self
            .daemons_on(state, model)
            .into_iter()
            .map(|member| self.pod(member))
            .collect_vec();
        let node = LikeNode { model, zone: None }.launch(state, &daemons);
        Twin {
            node,
            stand_ins: state.pods_on(node).to_vec(),
        }
    }

    fn empty(
        &mut self,
        state: &mut State<'_>,
        evictor: Evictor,
        joined: &[(NodeId, Twin)],
        replacement: &Replacement,
    ) {
        let nodes = state.nodes(joined.iter().map(|(node, _)| *node));
        let mut drain = Drain::by(evictor, &nodes & &replacement.with_grace_period);
        if evictor == Evictor::Karpenter {
            state.take_out_of_use(&nodes);
            for (node, twin) in joined {
                state.edit_node_spec(*node, |spec| spec.taints.push(Taint::of(DISRUPTED, "NoSchedule")));
                drain.keep(
                    self.on(state, *node)
                        .filter(|member| self.is_tied_to_its_node(state, *member, twin.node)),
                );
            }
        }
        drain.add(state, &self.members, &mut self.chance.rng, &nodes);
        self.finish(state, drain);
    }

    fn finish(&mut self, state: &mut State<'_>, mut drain: Drain) {
        self.work_on(state, &mut drain);
        let mut left = drain.left(state, self);
        left.retain(|(.., blocker)| *blocker != Blocker::DeadNode);
        self.leftovers.drains.extend((!left.is_empty()).then_some(drain));
        self.leftovers.pods.extend(left);
    }

    /// After a cure for `set`.
    pub(super) fn retry_leftovers(&mut self, state: &mut State<'_>, set: SetId) {
        let own = self
            .leftovers
            .pods
            .iter()
            .filter(|(member, ..)| self.member(*member).set == set);
        let nodes = state.nodes(own.map(|(_, node, _)| *node));
        for drain in self
            .leftovers
            .drains
            .extract_if(.., |drain| !drain.nodes.is_disjoint(&nodes))
            .collect_vec()
        {
            self.leftovers
                .pods
                .retain(|(_, node, _)| !drain.nodes.contains(*node));
            self.finish(state, drain);
        }
    }

    /// Karpenter first checks that each pod has somewhere to go.
    fn is_tied_to_its_node(&self, state: &State<'_>, member: MemberId, twin: NodeId) -> bool {
        let pod = state.pod(self.pod(member));
        let reaches = |selector: Selector| {
            selector.matches(state.node(twin).target())
                || !state.matching(&selector).is_disjoint(&state.nodes_in_use())
        };
        let has_local_volume = || {
            Claims::of(state, &self.candidate(state, member))
                .bound
                .iter()
                .any(|bound| !reaches(bound.volume.reach()))
        };
        !self.set_of(member).is_daemon()
            && (!reaches(pod.spec.required_nodes())
                || (pod.claim_names().next().is_some() && has_local_volume()))
    }

    fn retire(&mut self, state: &mut State<'_>, node: NodeId, twin: Twin, is_blocked: bool) {
        if state.node(node).is_unreachable() || self.is_dead(node) {
            let dead = state.nodes([node]);
            outage::delete_nodes(state, &mut self.members, &dead);
        } else if !is_blocked {
            twin.stand_ins.into_iter().for_each(|pod| state.evict(pod));
            for member in self.daemons_on(state, node) {
                if self
                    .hindrance(state, self.member(member).set, Step::Create)
                    .is_some()
                {
                    self.members.enter(state, member, Phase::Gone);
                    self.leftovers.refused_daemons.push((member, twin.node));
                } else {
                    state.move_pod(self.pod(member), Place::On(twin.node));
                }
            }
            // Karpenter evicts no pod that tolerates its taint. That one ends with the node.
            for member in self.on(state, node).collect_vec() {
                self.members.delete(state, member);
            }
            state
                .pods_on(node)
                .to_vec()
                .into_iter()
                .for_each(|pod| state.evict(pod));
            state.delete_node(node);
        }
        self.settle(state);
    }
}
