//! One value for each thing that a task group asks of a node, and whether a node passes it.

use zonewise_model::Str;
use zonewise_model::matcher::Selector;
use zonewise_model::nomad::constraint::resolve;
use zonewise_model::nomad::resources::Resource;
use zonewise_model::nomad::{Constraint, DeviceGroup, Node};

use crate::rule::Rule;

use crate::implied::Implied;

/// The node pool that has every node.
const ALL_POOLS: &str = "all";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Filter {
    /// The volume itself keeps the group off every node.
    Volume {
        volume: Str,
        fault: VolumeFault,
    },
    Node(NodeFilter),
    MaxVolumes {
        volume: Str,
        plugin: Str,
    },
    /// Among the allocations of `group`, or else of the whole job.
    DistinctHosts {
        group: Option<Str>,
    },
    DistinctProperty {
        target: Str,
        most: usize,
        group: Option<Str>,
    },
    StaticPort {
        port: u16,
        host_network: Str,
    },
    Resource(Resource, i64),
}

/// What depends on the node alone, and so is judged once for all jobs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum NodeFilter {
    Pool(Str),
    Datacenters(Vec<Str>),
    Constraint(Constraint, Option<Implied>),
    HostVolume {
        name: Str,
        writes: bool,
        is_sticky: bool,
    },
    Topology {
        volume: Str,
        plugin: Str,
        reach: Selector,
    },
    Driver(Str),
    Device {
        name: Str,
        count: usize,
    },
    NetworkMode(Str),
    HostNetwork(Str),
    Plugin {
        volume: Str,
        plugin: Str,
    },
    Described,
    Available,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum VolumeFault {
    Missing,
    /// Each of these has words that follow the volume's name.
    Unusable(String),
    StaleClaim(String),
    /// `holder` is the ID of another job's allocation.
    InUse {
        words: String,
        holder: Option<Str>,
    },
}

impl Filter {
    pub fn rule(&self) -> Rule {
        match self {
            Self::Volume { fault, .. } => match fault {
                VolumeFault::Missing => Rule::VolumeMissing,
                VolumeFault::Unusable(_) => Rule::VolumeUnschedulable,
                VolumeFault::StaleClaim(_) => Rule::StaleClaim,
                VolumeFault::InUse { .. } => Rule::ClaimInUse,
            },
            Self::MaxVolumes { .. } => Rule::MaxVolumes,
            Self::DistinctHosts { .. } => Rule::DistinctHosts,
            Self::DistinctProperty { .. } => Rule::DistinctProperty,
            Self::StaticPort { .. } => Rule::HostPort,
            Self::Resource(..) => Rule::Resources,
            Self::Node(filter) => match filter {
                NodeFilter::Pool(_) => Rule::NodePool,
                NodeFilter::Datacenters(_) => Rule::Datacenter,
                NodeFilter::Constraint(..) => Rule::Constraint,
                NodeFilter::HostVolume { .. } => Rule::HostVolume,
                NodeFilter::Topology { .. } => Rule::CsiTopology,
                NodeFilter::Driver(_) => Rule::Driver,
                NodeFilter::Device { .. } => Rule::Device,
                NodeFilter::NetworkMode(_) | NodeFilter::HostNetwork(_) => Rule::Network,
                NodeFilter::Plugin { .. } => Rule::CsiPlugin,
                NodeFilter::Described => Rule::NotDescribed,
                NodeFilter::Available => Rule::NodeStatus,
            },
        }
    }

    /// Whether a node that fails it is exhausted, in Nomad's terms, and not filtered.
    pub fn is_about_room(&self) -> bool {
        matches!(self, Self::StaticPort { .. } | Self::Resource(..))
    }
}

impl NodeFilter {
    /// Whether a node passes. One that the input does not describe fails only [`Self::Described`].
    pub fn matcher(&self) -> impl Fn(&Node) -> bool {
        let constraint = match self {
            Self::Constraint(constraint, _) => Some(constraint.matcher()),
            _ => None,
        };
        move |node| match self {
            Self::Available => node.unavailable().is_none(),
            Self::Described => node.is_described,
            _ if !node.is_described => true,
            Self::Pool(pool) => pool == ALL_POOLS || pool == node.pool(),
            Self::Datacenters(patterns) => patterns
                .iter()
                .any(|pattern| matches_glob(pattern, &node.datacenter)),
            Self::Constraint(..) => constraint.as_ref().is_some_and(|meets| meets(node)),
            Self::HostVolume {
                name,
                writes,
                is_sticky,
            } => node.host_volumes.get(name).is_some_and(|volume| {
                !volume.id.is_empty() || !(*is_sticky || (*writes && volume.read_only))
            }),
            // A node without the plugin fails `Plugin`, and has no segments to judge.
            Self::Topology { plugin, reach, .. } => node.plugins.get(plugin).is_none_or(|plugin| {
                plugin
                    .segments()
                    .is_some_and(|segments| reach.matches_labels(segments))
            }),
            Self::Driver(name) => match node.drivers.get(name) {
                Some(driver) => driver.detected && driver.healthy,
                None => node
                    .attributes
                    .get(&format!("driver.{name}"))
                    .is_some_and(|on| parse_bool(on) == Some(true)),
            },
            Self::Device { name, count } => healthy_devices(node, name) >= *count,
            Self::NetworkMode(mode) => node
                .node_resources
                .as_ref()
                .is_none_or(|resources| resources.network_modes().any(|has| has == mode)),
            Self::HostNetwork(name) => {
                resolve(name, node).is_some_and(|name| node.addresses(name).next().is_some())
            }
            Self::Plugin { plugin, .. } => node.plugins.get(plugin).is_some_and(|plugin| plugin.is_healthy()),
        }
    }
}

/// Go's spellings.
pub fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false),
        _ => None,
    }
}

/// `*` stands for any text, and nothing else is special.
fn matches_glob(pattern: &str, text: &str) -> bool {
    let Some((first, others)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
    let between = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    middle
        .split('*')
        .fold(between, |rest, part| Some(rest?.split_once(part)?.1))
        .is_some()
}

pub fn healthy_devices(node: &Node, name: &str) -> usize {
    let is_named = |group: &&DeviceGroup| match name.splitn(3, '/').collect::<Vec<_>>()[..] {
        [kind] => group.kind == kind,
        [vendor, kind] => group.vendor == vendor && group.kind == kind,
        [vendor, kind, model] => group.vendor == vendor && group.kind == kind && group.name == model,
        _ => false,
    };
    let groups = node
        .node_resources
        .iter()
        .flat_map(|resources| &resources.devices)
        .filter(is_named);
    groups
        .flat_map(|group| &group.instances)
        .filter(|device| device.healthy)
        .count()
}
