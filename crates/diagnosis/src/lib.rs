//! Why a pod is not running, what would help, and what a lost zone or a drain would do. Nothing here does I/O.
//!
//! ```
//! use serde_json::json;
//! use zonewise_model::Cluster;
//! use zonewise_diagnosis::{Detail, Explainer, Subject};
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
//!     verdict.cause.unwrap().reason.to_string(),
//!     "its nodeSelector needs topology.kubernetes.io/zone=us-east-1a, and no node has that",
//! );
//! assert_eq!(verdict.cures[0].message, "add a node in us-east-1a with room for one pod");
//! # Ok::<(), serde_json::Error>(())
//! ```

mod causes;
pub mod cures;
mod evidence;
pub mod explain;
mod gaps;
mod symptoms;
pub mod what_if;

pub use causes::{Cause, Reason, ZoneOutage};
pub use cures::{Change, ClientEdit, Cure, NomadChange, PodName};
pub use evidence::Evidence;
pub use explain::grid::{Grid, GridCell, GridRow};
pub use explain::subject::{Likeness, Subject};
pub use explain::verdict::{Replicas, Verdict};
pub use explain::{Detail, Explainer};
pub use gaps::{Accepted, Answer, Gap};
pub use symptoms::{Held, Symptom, Why};
