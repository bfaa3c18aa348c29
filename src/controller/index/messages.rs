//! What goes into the [`Index`](super::Index), and what comes out.

use std::time::{Duration, Instant};

use zonewise_model::{Node, Str, Style, ZoneTable};
use zonewise_topology::labelling::Query;

use crate::aws::{Failure, Instance};

/// Labels to set.
pub type Changes = Vec<(&'static str, Str)>;

/// Something that happened.
#[derive(Debug)]
pub enum Input {
    ListStarted,
    /// From a list or a watch.
    NodeSeen(SeenNode),
    /// Nodes that the list did not show are gone.
    ListFinished,
    NodeDeleted(Str),
    Role(Role),
    /// The state ConfigMap holds this style.
    StyleRecorded(Option<Style>),
    Zones(Call, Result<ZoneTable, Failure>),
    Instances(Call, Batch, Result<Vec<Instance>, Failure>),
    Patched(Patch, PatchOutcome),
}

/// Something to do. Each call and patch is answered by an [`Input`].
#[derive(Debug)]
pub enum Effect {
    DescribeZones(Call),
    DescribeInstances(Call, Batch),
    Patch(Patch),
    Warn(NodeRef, Warning, String),
    /// A patch is held back, as another writer keeps undoing it.
    BackedOff,
}

#[derive(Clone, Debug)]
pub struct SeenNode {
    /// With only the labels that labelling reads.
    pub node: Node,
    /// Whether `--selector` matches it.
    pub is_managed: bool,
    /// Whether it has any label at all.
    pub has_labels: bool,
}

/// A name can be used again, so the uid goes with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeRef {
    pub name: Str,
    pub uid: Str,
}

impl From<&Node> for NodeRef {
    fn from(node: &Node) -> Self {
        Self {
            name: node.name().clone(),
            uid: node.metadata.uid.clone(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Standby,
    /// Leading, with the first check of a switch still to come.
    BeforeFirstCheck,
    Leader,
}

/// One call to EC2.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// 0 is the controller's own account. Each `--assume-role` adds one.
    pub account: usize,
    pub started: Instant,
    /// After this long it is reported as failed. A reply that still comes is reported too.
    pub timeout: Duration,
}

/// The nodes that one DescribeInstances call asks about.
#[derive(Clone, Debug)]
pub struct Batch {
    pub method: LookupMethod,
    pub queries: Vec<(NodeRef, Query)>,
}

/// How a [`Batch`] asks. Each way fails, and backs off, on its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LookupMethod {
    /// The usual way: a filter, which passes over unknown IDs.
    IdFilter,
    /// While a zone is disrupted, EC2 answers only calls that name instances, all outside that zone.
    /// These claim the same zone, or none.
    Ids(Option<Str>),
    /// The same, for instances that have failed such a call on their own.
    SuspectIds(Option<Str>),
    Ipv4Filter,
    Ipv6Filter,
}

impl LookupMethod {
    pub fn names_instances(&self) -> bool {
        matches!(self, Self::Ids(_) | Self::SuspectIds(_))
    }

    /// The zone that all of its instances claim.
    pub fn zone(&self) -> Option<&str> {
        match self {
            Self::Ids(zone) | Self::SuspectIds(zone) => zone.as_deref(),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Patch {
    pub node: NodeRef,
    /// The labels that the decision rests on. The patch must fail unless they are still so.
    pub expected: Vec<(&'static str, Option<Str>)>,
    pub has_labels: bool,
    pub changes: Changes,
    /// Whether it mends a wrong ID or restores a deleted label, and so is worth an Event.
    pub is_repair: bool,
    pub started: Instant,
}

#[derive(Clone, Debug)]
pub enum PatchOutcome {
    Applied {
        version: u64,
    },
    /// The node is gone or has changed, which the watch is about to show.
    Stale,
    /// The API server refused this patch, and may take others.
    Refused(String),
    /// The API server takes none at the moment. This one may have landed all the same.
    Unavailable(String),
    /// This process had stopped leading.
    NotSent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Warning {
    ZoneConflict,
    InstanceNotFound,
    ZoneUnresolved,
    LabelContested,
}
