//! The Cluster Autoscaler's node groups, where they can be told from EKS's labels.

use itertools::Itertools;
use zonewise_model::keys::{NODE_GROUP, ZONE};
use zonewise_model::{Addon, Str};

use super::fleet::{Daemons, Hindrance};
use super::like_node::LikeNode;
use crate::candidate::Candidate;
use crate::state::{NodeId, State};

/// The autoscaler gives up on the cluster, or on a group, where more than both of these are not ready.
const TOLERATED_UNREADY: usize = 3;
const TOLERATED_PERCENT: usize = 45;
/// What follows the group's name in that of its Auto Scaling group: a dash and a UUID.
const SUFFIX_LENGTH: usize = 37;

pub struct Group {
    name: Str,
    /// How many nodes it lacks of its target size, and its maximum size.
    on_their_way: usize,
    most: usize,
}

/// The groups that can grow, and the names of those whose nodes cannot be told.
pub fn read(state: &State<'_>) -> (Vec<Group>, Vec<Str>) {
    let status = state
        .cluster
        .autoscaler_status()
        .and_then(Result::ok)
        .unwrap_or_default();
    let (mut groups, mut unmapped) = (Vec::new(), Vec::new());
    for group in status
        .node_groups
        .into_iter()
        .filter(|group| group.scale_up.status != "Backoff")
    {
        let name = group
            .name
            .strip_prefix("eks-")
            .and_then(|rest| rest.get(..rest.len().checked_sub(SUFFIX_LENGTH)?));
        let name = Str::from(name.unwrap_or(&group.name));
        match (members(state, &name).len(), group.health.max_size) {
            (size @ 1.., Some(most)) => {
                let on_their_way = (group.health.cloud_provider_target as usize).saturating_sub(size);
                groups.push(Group {
                    name,
                    on_their_way,
                    most: most as usize,
                });
            }
            _ => unmapped.push(group.name),
        }
    }
    (groups, unmapped)
}

fn members(state: &State<'_>, group: &Str) -> Vec<NodeId> {
    let mut nodes = state
        .domains(&NODE_GROUP.into())
        .members(&Some(group.clone()))
        .to_vec();
    nodes.retain(|node| !state.is_deleted(*node));
    nodes
}

fn has_too_many_unready(state: &State<'_>, nodes: &[NodeId]) -> bool {
    let unready = nodes.iter().filter(|node| state.node(**node).is_down()).count();
    unready > TOLERATED_UNREADY && unready * 100 > nodes.len() * TOLERATED_PERCENT
}

/// Grows a group until it has a node for `pod`.
pub fn scale_up(
    state: &mut State<'_>,
    groups: &[Group],
    pod: &Candidate,
    daemons: &Daemons,
) -> Result<NodeId, Hindrance> {
    if state.stopped(Addon::ClusterAutoscaler).is_some() {
        return Err(Hindrance::AutoscalerDown);
    } else if has_too_many_unready(state, &Vec::from_iter(state.all_nodes().ones())) {
        return Err(Hindrance::AutoscalerHalted);
    }
    let mut hindrance = Hindrance::NoGroup;
    for group in groups {
        match group.grow(state, pod, daemons) {
            Ok(node) => return Ok(node),
            Err(Hindrance::NoGroup) => {}
            Err(other) => hindrance = other,
        }
    }
    Err(hindrance)
}

impl Group {
    fn grow(&self, state: &mut State<'_>, pod: &Candidate, daemons: &Daemons) -> Result<NodeId, Hindrance> {
        loop {
            let nodes = members(state, &self.name);
            let sizes = nodes.iter().counts_by(|node| state.label(*node, ZONE).cloned());
            let is_open = |node: &NodeId| {
                state
                    .zones
                    .of_node
                    .get(*node)
                    .is_some_and(|zone| zone.iter().all(|zone| !state.is_closed(zone)))
            };
            let mut models = Vec::from_iter(
                nodes
                    .iter()
                    .copied()
                    .filter(is_open)
                    .unique_by(|node| state.label(*node, ZONE)),
            );
            // The Auto Scaling group chooses the zone, and keeps its zones even.
            models.sort_by_key(|node| sizes[&state.label(*node, ZONE).cloned()]);
            let like = |model: NodeId| LikeNode { model, zone: None };
            let suitable = models
                .iter()
                .position(|model| like(*model).takes(state, pod, &daemons[*model]));
            let suitable = suitable.ok_or(Hindrance::NoGroup)?;
            if has_too_many_unready(state, &nodes) {
                return Err(Hindrance::GroupUnhealthy(self.name.clone()));
            } else if nodes.len() + self.on_their_way >= self.most {
                return Err(Hindrance::GroupFull(self.name.clone(), self.most));
            }
            let node = like(models[0]).launch(state, &daemons[models[0]]);
            if suitable == 0 {
                return Ok(node);
            }
        }
    }
}
