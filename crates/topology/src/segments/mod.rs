//! CSI topology: which nodes can reach a volume.
//!
//! A volume fits a node when all segments of one of its topologies are on the node, with equal
//! values. The node's other segments do not matter. The rule is the same for every driver, on
//! Kubernetes and on Nomad.

mod kubernetes;
mod nomad;
mod specification;

use std::sync::Arc;

use serde::Serialize;

pub use nomad::NomadError;
#[doc(hidden)]
pub use nomad::SYSTEM_GC_CAVEATS;
pub use specification::{Violation, validate};

use zonewise_model::matcher::Selector;
use zonewise_model::rejection::{LabelMiss, Reason};
use zonewise_model::{Cluster, Labels, NodeSet, Rejection};

use crate::labelling::Survey;

/// The nodes that a volume with these topologies can be reached from. No topology at all means
/// anywhere, and a `None` entry matches nothing.
///
/// ```
/// use zonewise_topology::{model::Labels, segments};
///
/// let volume = Labels::from_iter([("zone", "a")]);
/// let reach = segments::reach([None, Some(&volume)]);
/// assert!(reach.matches_labels(&Labels::from_iter([("zone", "a"), ("os", "linux")])));
/// assert!(!reach.matches_labels(&Labels::from_iter([("zone", "b")])));
/// ```
pub fn reach<'a>(topologies: impl IntoIterator<Item = Option<&'a Labels>>) -> Selector {
    let mut topologies = topologies.into_iter().peekable();
    if topologies.peek().is_none() {
        return Selector::anything();
    }
    Selector {
        terms: topologies
            .flatten()
            .flat_map(|segments| Selector::equal_to(segments).terms)
            .collect(),
    }
}

/// The report of `zonewise segments`.
#[derive(Clone, Debug, Serialize)]
pub struct SegmentsReport {
    /// Every volume, by name.
    pub volumes: Vec<VolumeFit>,
}

/// One volume against all nodes.
#[derive(Clone, Debug, Serialize)]
pub struct VolumeFit {
    /// The volume's name.
    pub volume: String,
    /// On Kubernetes, the claim that it is bound to, as `namespace/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<String>,
    /// Volumes with the same driver and topology share this.
    #[serde(flatten)]
    pub fit: Arc<Fit>,
}

/// The nodes that a volume fits, and why it does not fit the others.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Fit {
    /// The nodes that can reach it.
    pub fits: NodeSet,
    /// Every reason against every other node.
    pub rejected: Vec<Rejection>,
    /// What to change or look out for.
    pub advice: Vec<String>,
}

/// Judges every Kubernetes and Nomad volume in `cluster`.
pub fn report(cluster: &Cluster, survey: &Survey<'_>) -> Result<SegmentsReport, NomadError> {
    let mut volumes = kubernetes::volumes(cluster, survey);
    volumes.extend(nomad::volumes(&cluster.nomad)?);
    volumes.sort_by(|a, b| a.volume.cmp(&b.volume));
    Ok(SegmentsReport { volumes })
}

const PLUGIN_ABSENT: &str = "plugin-absent";

fn segment_reason(miss: &LabelMiss<'_>, subject: &str) -> Reason {
    miss.reason(
        if miss.lacks_key() {
            "missing-key"
        } else {
            "different-value"
        },
        subject,
    )
}
