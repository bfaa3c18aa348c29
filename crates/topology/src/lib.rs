//! Pure decisions about Kubernetes topology. Nothing here does I/O.
//!
//! | Module | Question |
//! |---|---|
//! | [`labelling`] | Which zone labels should this node have? |
//! | [`pod_zones`] | Which zone ID should the pods on this node get? |
//! | [`inventory`] | What do these clusters have in each zone ID? |
//! | [`segments`] | Which nodes can reach this CSI volume? |
//! | [`switch`] | What would break if the standard zone key held IDs, or names again? |
//!
//! All of them read one [`model::Cluster`] and use one [`matcher`].
#![warn(missing_docs)]

// These three are shared with the crates that explain stuck pods.
#[doc(hidden)]
pub mod hints;
#[doc(hidden)]
pub mod kubectl;
#[doc(hidden)]
pub mod restart;

pub mod inventory;
pub mod labelling;
pub mod pod_zones;
pub mod segments;
pub mod switch;

pub use zonewise_model as model;
pub use zonewise_model::{NodeSet, Rejection, Str, Style, Zone, ZoneTable, keys, matcher, state, text};
