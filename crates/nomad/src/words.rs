//! Filters in the terms of the job's owner.

use zonewise_model::nomad::Node;
use zonewise_model::nomad::constraint::{is_target, resolve};
use zonewise_model::{Str, text};
use zonewise_simulator::state::NodeId;

use crate::filter::{Filter, NodeFilter, VolumeFault, healthy_devices};
use crate::fleet::Fleet;

impl Filter {
    /// A column of the grid.
    pub fn title(&self) -> String {
        let rule: &str = self.rule().into();
        match self {
            Self::Node(NodeFilter::Constraint(constraint, _)) => format!("{rule} {}", constraint.left),
            Self::Node(NodeFilter::Driver(name) | NodeFilter::HostVolume { name, .. }) => {
                format!("{rule} {name}")
            }
            Self::Resource(resource, _) => resource.noun().to_owned(),
            _ => rule.to_owned(),
        }
    }

    /// What it asks for, as a clause.
    pub fn demand(&self, state: &Fleet<'_>) -> String {
        let among = |group: &Option<Str>| if group.is_some() { "the group" } else { "the job" };
        match self {
            Self::Volume { volume, fault } => match fault {
                VolumeFault::Missing if state.index.nomad.is_live => {
                    format!("its volume {volume} is not registered in its namespace")
                }
                VolumeFault::Missing => format!("its volume {volume} is not in the input"),
                VolumeFault::Unusable(words)
                | VolumeFault::StaleClaim(words)
                | VolumeFault::InUse { words, .. } => {
                    format!("its volume {volume} {words}")
                }
            },
            Self::Node(filter) => filter.demand(),
            Self::MaxVolumes { volume, plugin } => {
                format!("its volume {volume} needs a node below the MaxVolumes of {plugin}")
            }
            Self::DistinctHosts { group } => {
                format!(
                    "distinct_hosts allows one allocation of {} on a node",
                    among(group)
                )
            }
            Self::DistinctProperty { target, most, group } => {
                format!(
                    "distinct_property allows {} of {} for each {target}",
                    text::count(*most, "allocation"),
                    among(group)
                )
            }
            Self::StaticPort { port, .. } => format!("it needs the static port {port}"),
            Self::Resource(resource, amount) => format!("it needs {}", resource.spell(*amount)),
        }
    }

    /// What a node that fails it has instead, to follow "these nodes have". Empty where nodes play no part.
    pub fn found(&self, state: &Fleet<'_>, index: NodeId) -> String {
        let (node, usage) = (state.node(index), state.usage(index));
        match self {
            Self::Volume { .. } => String::new(),
            Self::Node(filter) => filter.found(node),
            Self::MaxVolumes { volume, plugin } => {
                format!(
                    "reached it, with {}",
                    text::count(usage.volumes_against(volume, plugin), "volume")
                )
            }
            Self::DistinctHosts { .. } => "one already".into(),
            Self::DistinctProperty { target, .. } => match resolve(target, node) {
                Some(value) => format!("{}, which is used up", shown(value)),
                None => format!("no {target}"),
            },
            Self::StaticPort { port, .. } => match usage.holder_of(*port) {
                Some(holder) => format!("it in use by {holder}"),
                None => "it among the client's reserved ports".into(),
            },
            Self::Resource(resource, _) => {
                format!(
                    "{} free",
                    resource.spell(state.free(index, *resource).unwrap_or(0).max(0))
                )
            }
        }
    }
}

impl NodeFilter {
    fn demand(&self) -> String {
        match self {
            Self::Pool(pool) => format!("it needs the node pool {pool}"),
            Self::Datacenters(patterns) => format!("it needs the datacenter {}", text::or(patterns)),
            Self::Constraint(_, Some(implied)) => format!("{} needs {}", implied.feature, implied.need),
            Self::Constraint(constraint, None) => match constraint.fault() {
                Some(fault) => format!("its constraint {constraint} {fault}"),
                None => format!("its constraint needs {constraint}"),
            },
            Self::HostVolume {
                name, writes: true, ..
            } => {
                format!("it needs to write to the host volume {name}")
            }
            Self::HostVolume { name, .. } => format!("it needs the host volume {name}"),
            Self::Topology { volume, reach, .. } if reach.terms.is_empty() => {
                format!("its volume {volume} has only null topologies, which match no node")
            }
            Self::Topology { volume, reach, .. } => format!("its volume {volume} needs {reach}"),
            Self::Driver(name) => format!("it needs the driver {name}"),
            Self::Device { name, count } => format!("it needs {count} of the device {name}"),
            Self::NetworkMode(mode) => format!("it needs the network mode {mode}"),
            Self::HostNetwork(name) => format!("its port needs the host network {name}"),
            Self::Plugin { volume, plugin } => format!("its volume {volume} needs the CSI plugin {plugin}"),
            Self::Described => {
                "a node can be judged only by its own `nomad node status -json NODE_ID`".into()
            }
            Self::Available => "it needs a node that is ready and eligible".into(),
        }
    }

    fn found(&self, node: &Node) -> String {
        let none = || "none".to_owned();
        match self {
            Self::Pool(_) => node.pool().into(),
            Self::Datacenters(_) => shown(&node.datacenter),
            Self::Constraint(constraint, _) if constraint.fault().is_some() => String::new(),
            Self::Constraint(constraint, _) => {
                let targets = [&constraint.left, &constraint.right]
                    .into_iter()
                    .filter(|side| is_target(side));
                text::and(targets.map(|target| resolve(target, node).map_or_else(none, shown)))
            }
            Self::HostVolume { name, is_sticky, .. } => match node.host_volumes.get(name) {
                Some(_) if *is_sticky => "a static one, which cannot be sticky".into(),
                Some(_) => "it read-only".into(),
                None => "no such volume".into(),
            },
            Self::Topology { reach, .. } if reach.terms.is_empty() => String::new(),
            Self::Topology { plugin, reach, .. } => {
                let Some(segments) = node.plugins.get(plugin).and_then(|plugin| plugin.segments()) else {
                    return "a plugin that reports no topology".into();
                };
                let keys: std::collections::BTreeSet<&Str> =
                    reach.requirements().map(|wanted| &wanted.key).collect();
                text::and(keys.iter().map(|key| match segments.get(key) {
                    Some(value) if keys.len() == 1 => value.to_string(),
                    Some(value) => format!("{key}={value}"),
                    None => format!("no {key}"),
                }))
            }
            Self::Driver(name) if node.drivers.get(name).is_some_and(|driver| driver.detected) => {
                "it, but unhealthy".into()
            }
            Self::Plugin { plugin, .. } if node.plugins.contains_key(plugin) => "it, but unhealthy".into(),
            Self::Device { name, .. } => format!("{} healthy", healthy_devices(node, name)),
            Self::Driver(_) | Self::Plugin { .. } | Self::NetworkMode(_) | Self::HostNetwork(_) => none(),
            Self::Described => "none in the input".into(),
            Self::Available => node.unavailable().map(|why| why.describe()).unwrap_or_default(),
        }
    }
}

fn shown(value: &str) -> String {
    match value {
        "" => "an empty value".into(),
        _ if value.contains([',', ' ']) => format!("\"{value}\""),
        _ => value.into(),
    }
}
