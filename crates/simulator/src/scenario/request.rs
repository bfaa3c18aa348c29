//! What `what-if` is asked to play out.

use std::num::NonZeroUsize;

use zonewise_model::matcher::Selector;
use zonewise_model::{Applied, Owner, Str};

use crate::controllers::{MOST_ORDINALS, MOST_PODS};

/// Changes to workloads, which settle first, and then what happens to nodes.
#[derive(Clone, Debug, Default)]
pub struct Scenario {
    /// Manifests that have been laid over the cluster.
    pub applied: Applied,
    /// Set even where they hold no workload.
    pub has_manifests: bool,
    /// New numbers of replicas.
    pub scales: Vec<Scale>,
    /// A zone, by name or ID, whose nodes become unreachable.
    pub zone_fails: Option<Str>,
    /// Whether those Nodes are then deleted.
    pub nodes_deleted: bool,
    /// A zone, by name or ID, that traffic is shifted away from.
    pub zone_shift: Option<Str>,
    /// Nodes to drain, by name.
    pub drain: Vec<Str>,
    pub drain_selectors: Vec<Selector>,
    /// The nodes to replace, and how many at a time.
    pub replace: Option<Selector>,
    pub max_unavailable: Option<NonZeroUsize>,
}

/// A workload's new number of replicas.
#[derive(Clone, Debug)]
pub struct Scale {
    pub workload: Owner,
    pub replicas: usize,
}

/// Why a scenario cannot be played out.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScenarioError {
    #[error("there is no zone {zone} in this cluster; its nodes are in {known}")]
    UnknownZone { zone: Str, known: String },
    #[error("{zone} is {ids} in different accounts; give the zone's ID")]
    AmbiguousZone { zone: Str, ids: String },
    #[error("there is no node {0}")]
    UnknownNode(Str),
    #[error("no node has {0}")]
    NoNodeMatches(String),
    #[error("there is no {0}")]
    UnknownWorkload(String),
    #[error("the change asks for more than {MOST_PODS} pods, which is more than a cluster can run")]
    TooManyPods,
    #[error(
        "StatefulSets ask for more than {MOST_ORDINALS} pods that they do not have, which is more than zonewise judges"
    )]
    TooManyOrdinals,
    #[error("no workload is {0}, so nothing would decide the exit code")]
    EmptyScope(String),
}
