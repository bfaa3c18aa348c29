use std::collections::BTreeMap;

use super::{api, or_default_name};
use crate::{Labels, Present, Str};

/// The attribute in which a client on EC2 has its zone's name.
pub const ZONE_ATTRIBUTE: &str = "platform.aws.placement.availability-zone";

/// Whether a CSI segment with this key holds a zone's name.
pub fn is_zone_key(key: &str) -> bool {
    key.ends_with("zone")
}

api! {
    pub struct Node {
        #[serde(rename = "ID")]
        pub id: Str,
        pub name: Str,
        pub datacenter: Str,
        pub node_class: Str,
        pub node_pool: Str,
        pub status: Str,
        pub scheduling_eligibility: Str,
        pub drain: bool,
        pub drain_strategy: Option<Present>,
        /// Only in the list of nodes.
        pub version: Str,
        pub attributes: Labels,
        pub meta: Labels,
        pub drivers: Labels<Driver>,
        pub host_volumes: Labels<HostVolume>,
        pub node_resources: Option<NodeResources>,
        pub reserved_resources: NodeResources,
        pub node_max_allocs: i64,
        /// By plugin ID.
        #[serde(rename = "CSINodePlugins")]
        pub plugins: BTreeMap<Str, NodePlugin>,
        /// Whether this is the node's own document, and not a line of a list.
        #[serde(skip)]
        pub is_described: bool,
        #[serde(skip)]
        pub has_all_plugins: bool,
    }

    pub struct Driver {
        pub detected: bool,
        pub healthy: bool,
    }

    pub struct HostVolume {
        /// Only a dynamic host volume has one.
        #[serde(rename = "ID")]
        pub id: Str,
        pub read_only: bool,
    }

    pub struct NodeResources {
        pub cpu: Cpu,
        pub memory: Memory,
        pub disk: Disk,
        networks: Networks,
        pub node_networks: Vec<NodeNetwork>,
        pub devices: Vec<DeviceGroup>,
    }

    pub struct Cpu {
        pub cpu_shares: i64,
        #[serde(alias = "ReservableCpuCores", alias = "ReservedCpuCores", alias = "ReservedCores")]
        pub cores: Vec<u16>,
    }

    pub struct Memory {
        #[serde(rename = "MemoryMB")]
        pub megabytes: i64,
    }

    pub struct Disk {
        #[serde(rename = "DiskMB")]
        pub megabytes: i64,
    }

    pub struct NodeNetwork {
        pub mode: Str,
        pub addresses: Vec<Address>,
    }

    pub struct Address {
        pub address: Str,
        /// The name of its host network.
        pub alias: Str,
        pub reserved_ports: Str,
    }

    pub struct DeviceGroup {
        pub vendor: Str,
        #[serde(rename = "Type")]
        pub kind: Str,
        pub name: Str,
        pub instances: Vec<Device>,
    }

    pub struct Device {
        pub healthy: bool,
    }

    pub struct NodePlugin {
        pub healthy: Option<bool>,
        pub node_info: NodeInfo,
    }

    pub struct NodeInfo {
        pub max_volumes: u64,
        pub accessible_topology: Option<Topology>,
    }

    pub struct Topology {
        pub segments: Labels,
    }
}

/// The same field is a list among a node's resources, and an object among its reserved ones.
#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[serde(
    untagged,
    expecting = "a list of networks, or an object with ReservedHostPorts"
)]
enum Networks {
    Offered(Vec<NodeNetwork>),
    Reserved {
        #[serde(rename = "ReservedHostPorts", default)]
        ports: Str,
    },
}

impl Default for Networks {
    fn default() -> Self {
        Self::Offered(Vec::new())
    }
}

/// Why a node takes no new allocation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Unavailable {
    /// With its status, such as `down`.
    NotReady(Str),
    Draining,
    Ineligible,
}

impl Unavailable {
    /// To follow "these nodes have".
    pub fn describe(&self) -> String {
        match self {
            Self::NotReady(status) => format!("the status {status}"),
            Self::Draining => "a drain under way".into(),
            Self::Ineligible => "been marked ineligible".into(),
        }
    }
}

impl Node {
    /// Its name, or else its ID.
    pub fn title(&self) -> &Str {
        if self.name.is_empty() {
            &self.id
        } else {
            &self.name
        }
    }

    pub fn pool(&self) -> &str {
        or_default_name(&self.node_pool)
    }

    pub fn zone(&self) -> Option<&Str> {
        let segments = self
            .plugins
            .values()
            .filter_map(NodePlugin::segments)
            .flat_map(Labels::iter);
        let mut zones = segments.filter(|(key, _)| is_zone_key(key)).map(|(_, zone)| zone);
        self.attributes.value(ZONE_ATTRIBUTE).or_else(|| zones.next())
    }

    pub fn nomad_version(&self) -> &str {
        self.attributes.get("nomad.version").unwrap_or(&self.version)
    }

    pub fn unavailable(&self) -> Option<Unavailable> {
        if !matches!(self.status.as_str(), "" | "ready") {
            Some(Unavailable::NotReady(self.status.clone()))
        } else if self.drain || self.drain_strategy.is_some() {
            Some(Unavailable::Draining)
        } else {
            (self.scheduling_eligibility == "ineligible").then_some(Unavailable::Ineligible)
        }
    }

    pub fn addresses(&self, host_network: &str) -> impl Iterator<Item = &Address> {
        let networks = self
            .node_resources
            .iter()
            .flat_map(|resources| &resources.node_networks);
        networks
            .flat_map(|network| &network.addresses)
            .filter(move |address| address.alias == host_network)
    }

    /// Whether the client's configuration keeps a port from allocations.
    pub fn reserves(&self, port: u16, address: &Address) -> bool {
        let everywhere = match &self.reserved_resources.networks {
            Networks::Reserved { ports } => ports.as_str(),
            Networks::Offered(_) => "",
        };
        everywhere.split(',').chain(address.reserved_ports.split(',')).any(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            matches!((first.trim().parse(), last.trim().parse()), (Ok(first), Ok(last)) if (first..=last).contains(&port))
        })
    }
}

impl NodeResources {
    /// Such as `host`, `bridge` and `cni/mynet`.
    pub fn network_modes(&self) -> impl Iterator<Item = &str> {
        let offered = match &self.networks {
            Networks::Offered(networks) => networks.as_slice(),
            Networks::Reserved { .. } => &[],
        };
        let modes = offered
            .iter()
            .chain(&self.node_networks)
            .map(|network| network.mode.as_str());
        modes.map(|mode| if mode.is_empty() { "host" } else { mode })
    }
}

impl NodePlugin {
    pub fn is_healthy(&self) -> bool {
        self.healthy != Some(false)
    }

    pub fn segments(&self) -> Option<&Labels> {
        Some(&self.node_info.accessible_topology.as_ref()?.segments)
    }

    /// Whether a node with this many of the plugin's volumes takes no more. 0 is no limit.
    pub fn is_full_with(&self, volumes: usize) -> bool {
        (1..=volumes as u64).contains(&self.node_info.max_volumes)
    }
}
