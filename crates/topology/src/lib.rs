//! Pure decisions about Kubernetes topology. Nothing here does I/O.
//!
//! | Module | Question |
//! |---|---|
//! | [`labelling`] | Which zone labels should this node have? |
//! | [`placement`] | Why is this pod stuck, what would help, and what if a zone fails? |
//! | [`pod_zones`] | Which zone ID should the pods on this node get? |
//! | [`inventory`] | What do these clusters have in each zone ID? |
//! | [`segments`] | Which nodes can reach this CSI volume? |
//! | [`switch`] | What would break if the standard zone key held IDs, or names again? |
//!
//! All of them read one [`model::Cluster`] and use one [`matcher`].
//!
//! ```
//! use serde_json::json;
//! use zonewise_topology::model::Cluster;
//! use zonewise_topology::placement::{Detail, Explainer, Subject};
//!
//! let cluster: Cluster = serde_json::from_value(json!([
//!     {"apiVersion": "v1", "kind": "Node", "status": {"allocatable": {"pods": 110}},
//!      "metadata": {"name": "n1", "labels": {"topology.kubernetes.io/zone": "us-east-1b"}}},
//!     {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "db"},
//!      "spec": {"nodeSelector": {"topology.kubernetes.io/zone": "us-east-1a"}}},
//! ]))?;
//! let mut explainer = Explainer::new(&cluster, &Default::default());
//! let verdict = explainer.explain(Subject::Pod(&cluster.pods[0]), Detail::Summary);
//!
//! assert!(verdict.fits.is_empty());
//! assert_eq!(
//!     verdict.cause.unwrap().summary,
//!     "its nodeSelector needs topology.kubernetes.io/zone=us-east-1a, and no node has that",
//! );
//! assert_eq!(verdict.cures[0].message, "add a node in us-east-1a with room for one pod");
//! # Ok::<(), serde_json::Error>(())
//! ```
#![warn(missing_docs)]

mod hints;
pub mod inventory;
pub mod keys;
mod kubectl;
mod label_query;
pub mod labelling;
mod labels;
pub mod matcher;
pub mod model;
pub mod placement;
pub mod pod_zones;
mod rejection;
mod requirements;
mod restart;
pub mod segments;
pub mod state;
pub mod switch;
pub mod text;
mod wire;
mod zone;

pub use rejection::{NodeSet, Rejection};
pub use zone::{Style, Zone, ZoneTable};

/// An immutable string that is cheap to clone.
pub type Str = smol_str::SmolStr;
