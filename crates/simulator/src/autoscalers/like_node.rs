//! New nodes that are like one that was read.

use smol_str::format_smolstr;
use zonewise_model::keys::{HOSTNAME, SWITCHED, ZONE_ID};
use zonewise_model::{Node, Str, Style, Taint};

use super::karpenter::Offering;
use crate::candidate::Candidate;
use crate::filters;
use crate::state::{NodeId, PodId, State};

#[derive(Clone)]
pub struct LikeNode {
    pub model: NodeId,
    /// Set where it is not in its model's zone.
    pub zone: Option<Offering>,
}

impl LikeNode {
    /// The node as it joins: with none of what has happened to its model since, and no pod.
    pub fn add_to(&self, state: &mut State<'_>) -> NodeId {
        let model = &state.cluster.nodes[self.model.index()];
        let name = format_smolstr!("new-node-{}", state.node_count() - state.names.len() + 1);
        let moved = model
            .metadata
            .labels
            .iter()
            .filter_map(|(key, _)| Some((key.clone(), self.zone_label(state, key)?)));
        let mut node = Node::default();
        node.metadata.labels = model
            .metadata
            .labels
            .with(moved.chain([(HOSTNAME.into(), name.clone())]));
        node.metadata.name = name;
        node.spec.taints.extend(
            model
                .spec
                .taints
                .iter()
                .filter(|taint| Taint::reserves_the_node(taint))
                .cloned(),
        );
        node.status.allocatable = model.status.allocatable.clone();
        node.status.declared_features = model.status.declared_features.clone();
        state.add_node(node, state.cluster.csi_node(model.name()).cloned())
    }

    fn zone_label(&self, state: &State<'_>, key: &str) -> Option<Str> {
        let zone = self.zone.as_ref().filter(|_| state.zones.is_zone_key(key))?;
        let holds_id = key == ZONE_ID || (SWITCHED.contains(&key) && state.zones.style == Style::Id);
        // With no ID to give, the model's would put it in the wrong place.
        zone.id.clone().filter(|_| holds_id).or(zone.zone.clone())
    }

    /// Whether the scheduler would put `pod` there, beside the pods of the DaemonSets.
    pub fn takes(&self, state: &mut State<'_>, pod: &Candidate, daemons: &[PodId]) -> bool {
        state.trial(|state| {
            let node = self.add_to(state);
            for daemon in daemons {
                state.move_pod(*daemon, crate::state::Place::On(node));
            }
            filters::failing(state, pod, node).is_empty()
        })
    }

    pub fn launch(&self, state: &mut State<'_>, daemons: &[PodId]) -> NodeId {
        let node = self.add_to(state);
        for daemon in daemons {
            state.add_pod(state.pod(*daemon).clone(), node);
        }
        node
    }
}
