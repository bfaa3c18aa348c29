use std::fmt;
use std::net::IpAddr;

use crate::matcher::Target;
use crate::wire::wire;
use crate::{Condition, Labels, Present, Resources, Str, Time, Toleration, keys};

wire! {
    pub struct Node {
        pub metadata: NodeMeta,
        pub spec: NodeSpec,
        pub status: NodeStatus,
    }

    pub struct NodeMeta {
        pub name: Str,
        pub uid: Str,
        pub resource_version: Str,
        pub labels: Labels,
        pub annotations: crate::Annotations,
        pub managed_fields: Vec<Manager>,
#[serde(skip_serializing)]
pub creation_timestamp: Time,
    }

    pub struct NodeSpec {
        #[serde(rename = "providerID")]
        pub provider_id: Str,
        pub unschedulable: bool,
        pub taints: Vec<Taint>,
    }

    pub struct Taint {
        pub key: Str,
        pub value: Str,
        pub effect: Str,
    }

    pub struct NodeStatus {
        pub allocatable: Resources,
        pub capacity: Resources,
        pub addresses: Vec<Address>,
        pub node_info: NodeInfo,
/// Only those that tell of trouble.
pub conditions: Vec<Condition>,
pub declared_features: Vec<Str>,
    }

    pub struct NodeInfo {
        pub kubelet_version: Str,
    }

    pub struct Address {
        pub r#type: Str,
        pub address: Str,
    }

    /// An entry of `managedFields`: it shows who wrote a zone label.
    pub struct Manager {
        pub manager: Str,
        pub fields_v1: ManagedFields,
    }

    pub struct ManagedFields {
        #[serde(rename = "f:metadata")]
        pub metadata: ManagedMeta,
    }

    pub struct ManagedMeta {
        #[serde(rename = "f:labels")]
        pub labels: Labels<Present>,
    }
}

impl Node {
    pub fn name(&self) -> &Str {
        &self.metadata.name
    }

    /// The value of a label, unless it is empty.
    pub fn label(&self, key: &str) -> Option<&Str> {
        self.metadata.labels.value(key)
    }

    pub fn target(&self) -> Target<'_> {
        Target::new(self.name(), &self.metadata.labels)
    }

    pub fn region(&self) -> Option<&Str> {
        self.label(keys::REGION).or_else(|| self.label(keys::BETA_REGION))
    }

    /// Whether a cloud-controller-manager has yet to set this node up.
    pub fn is_uninitialized(&self) -> bool {
        self.has_taint("node.cloudprovider.kubernetes.io/uninitialized")
    }

    /// Whether the control plane has lost touch with its kubelet.
    pub fn is_unreachable(&self) -> bool {
        self.has_taint(Taint::UNREACHABLE)
            || self.unreadiness().is_some_and(|ready| ready.status == "Unknown")
    }

    /// Whether it is unreachable, or its kubelet says that it is not ready.
    pub fn is_down(&self) -> bool {
        self.is_unreachable() || self.unreadiness().is_some()
    }

    /// The condition Ready, where that is not true.
    pub fn unreadiness(&self) -> Option<&Condition> {
        Condition::find(&self.status.conditions, "Ready").filter(|ready| ready.status != "True")
    }

    pub(crate) fn last_change(&self) -> Time {
        self.metadata
            .creation_timestamp
            .max(Condition::last_change(&self.status.conditions))
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.spec.taints.iter().any(|taint| taint.key == key)
    }

    pub fn is_of_eks(&self) -> bool {
        self.status.node_info.kubelet_version.contains("-eks-")
            || self
                .metadata
                .labels
                .iter()
                .any(|(key, _)| key.starts_with("eks.amazonaws.com/"))
    }

    /// The first private IPv4 address or, where the node has none, the first IPv6 one.
    pub fn internal_ip(&self) -> Option<IpAddr> {
        self.status
            .addresses
            .iter()
            .filter_map(Address::internal_ip)
            .min_by_key(IpAddr::is_ipv6)
    }

    /// The field managers, zonewise aside, that own one of the zone labels.
    pub fn writers_of<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a Str> {
        let field = format!("f:{key}");
        let owners = self.metadata.managed_fields.iter();
        owners
            .filter(move |owner| owner.fields_v1.metadata.labels.get(&field).is_some())
            .map(|owner| &owner.manager)
    }

    /// Drops what no decision reads.
    pub fn trim(&mut self) {
        self.metadata.creation_timestamp = Time::default();
        self.status.conditions.retain_mut(|condition| {
            condition.last_heartbeat_time = Time::default();
            condition.message = crate::redact::message(&condition.message);
            // Those that end in Ready are true of a healthy node. All others name a fault.
            condition.r#type.ends_with("Ready") != (condition.status == "True")
        });
        self.status.conditions.shrink_to_fit();
        let capacity = std::mem::take(&mut self.status.capacity);
        if self.status.allocatable.is_empty() {
            self.status.allocatable = capacity;
        }
        self.status
            .addresses
            .retain(|address| address.internal_ip().is_some());
        self.status.addresses.shrink_to_fit();
        self.metadata.managed_fields.retain_mut(|owner| {
            let labels = &mut owner.fields_v1.metadata.labels;
            labels.retain(|field| {
                field
                    .strip_prefix("f:")
                    .is_some_and(|key| keys::READ_BY_CONTROLLER.contains(&key))
            });
            !labels.is_empty() && owner.manager != crate::state::NAME
        });
        self.metadata.managed_fields.shrink_to_fit();
    }
}

impl Address {
    fn internal_ip(&self) -> Option<IpAddr> {
        self.address.parse().ok().filter(|_| self.r#type == "InternalIP")
    }
}

impl Taint {
    pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
    /// Kubernetes puts this one on a cordoned node.
    pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";

    /// An ARC zonal shift puts this one on the nodes of the zone that traffic leaves.
    pub const ZONAL_SHIFT: &str = "eks-arc-zonal-shift/impaired-zone";

    pub fn of(key: &str, effect: &str) -> Self {
        Self {
            key: key.into(),
            effect: effect.into(),
            ..Self::default()
        }
    }

    /// Whether it keeps a pool for some pods. Others say that a node is broken, starting or leaving.
    pub fn reserves_the_node(&self) -> bool {
        let of_state = [
            "node.kubernetes.io/",
            "node.cloudprovider.kubernetes.io/",
            "karpenter.sh/",
            "aws-node-termination-handler/",
            Self::ZONAL_SHIFT,
            "ToBeDeletedByClusterAutoscaler",
        ];
        !of_state.iter().any(|prefix| self.key.starts_with(prefix)) && !self.key.ends_with("not-ready")
    }

    /// Whether it keeps a pod with these tolerations away.
    pub fn repels(&self, tolerations: &[Toleration]) -> bool {
        self.effect != "PreferNoSchedule" && !tolerations.iter().any(|toleration| toleration.tolerates(self))
    }

    pub fn key_and_value(&self) -> String {
        if self.value.is_empty() {
            self.key.to_string()
        } else {
            format!("{}={}", self.key, self.value)
        }
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.key_and_value(), self.effect)
    }
}
