//! Adds clients like one that is there.

use zonewise_diagnosis::cures::{Harm, Remedy, Step};
use zonewise_diagnosis::{ClientEdit, NomadChange};
use zonewise_model::matcher::Selector;
use zonewise_model::nomad::is_zone_key;
use zonewise_model::{Labels, Str};
use zonewise_simulator::state::NodeId;

use super::GroupCures;
use crate::filter::{Filter, NodeFilter};

const MOST_NEW_NODES: usize = 1000;

impl GroupCures<'_> {
    pub(super) fn add_nodes(&self, like: NodeId, failing: &[&Filter]) -> Option<Step> {
        let node = self.state.node(like);
        let (mut edits, mut traits) = (vec![ClientEdit::Ready], String::new());
        for filter in failing {
            match filter {
                Filter::Node(NodeFilter::Topology { plugin, reach, .. }) => {
                    let segments = moved_to(node.plugins.get(plugin)?.segments()?, reach)?;
                    let zone = segments
                        .iter()
                        .find(|(key, _)| is_zone_key(key))
                        .map(|(_, zone)| zone);
                    traits += &zone.map_or_else(|| format!(" where {reach}"), |zone| format!(" in {zone}"));
                    edits.push(ClientEdit::Plugin {
                        id: plugin.clone(),
                        segments: Some(segments),
                    });
                }
                Filter::Resource(resource, asked) if resource.capacity(node) < Some(*asked) => {
                    traits += &format!(" with {}", resource.spell(*asked));
                }
                Filter::Node(NodeFilter::Available) => {}
                Filter::Node(_) | Filter::Volume { .. } => return None,
                _ => {}
            }
        }
        let fit = |filter: &Filter| match filter {
            Filter::Resource(resource, asked) => Some((resource.capacity(node)? / asked).max(1) as usize),
            Filter::DistinctHosts { .. } | Filter::StaticPort { .. } => Some(1),
            _ => None,
        };
        let each = self
            .demand
            .filters
            .iter()
            .filter_map(fit)
            .min()
            .unwrap_or(usize::MAX);
        let count = self.outcome.missing().div_ceil(each).min(MOST_NEW_NODES);
        let like = self.state.index.names[like.index()].clone();
        let but = if traits.is_empty() { "" } else { ", but" };
        let message = format!(
            "add {} like {like}{but}{traits}",
            if count == 1 {
                "a node".into()
            } else {
                format!("{count} nodes")
            }
        );
        // A copy of a node has its host volumes' names, and none of their data.
        let is_stateless = self.demand.group.volumes.values().all(|request| request.is_csi());
        let added = Step::new(
            Remedy::AddNode,
            message,
            [NomadChange::AddClients { like, count, edits }],
        );
        Some(match is_stateless {
            true => added,
            false => added
                .harm(Harm::CopiesData)
                .warning("Its host volumes start out empty.".to_owned()),
        })
    }
}

/// A node's segments, were it where the volume is. Every key that held its zone then holds the new one.
fn moved_to(segments: &Labels, reach: &Selector) -> Option<Labels> {
    let term = reach
        .terms
        .iter()
        .find(|term| term.iter().all(|wanted| segments.get(&wanted.key).is_some()))?;
    let moved = |value: &Str| {
        let wanted = term
            .iter()
            .find(|wanted| segments.get(&wanted.key) == Some(value));
        wanted.map_or(value, |wanted| &wanted.values[0]).clone()
    };
    Some(
        segments
            .iter()
            .map(|(key, value)| (key.clone(), moved(value)))
            .collect(),
    )
}
