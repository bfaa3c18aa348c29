//! Kubernetes and Nomad objects, cut down to the fields that decisions use, with labels, selectors and zones.
//!
//! The types read and write the API's own JSON shape, so a snapshot is this model written out:
//! what is not here cannot leak. A [`Cluster`] deserializes from what kubectl prints.

// So that `wire!` names its helpers alike here and in other crates.
extern crate self as zonewise_model;

pub mod fields;
mod input;
pub mod keys;
mod label_query;
pub mod labels;
pub mod matcher;
pub mod nomad;
mod objects;
mod redact;
pub mod rejection;
pub mod state;
pub mod text;
mod time;
mod version;
pub mod wire;
mod zone;

pub use input::{Addition, Document, Foreign, Origin, Origins, Snapshot, TwoClusters};
pub use labels::Labels;
pub use objects::*;
pub use rejection::{NodeSet, Rejection};
pub use time::Time;
pub use version::Version;
pub use zone::{Style, Zone, ZoneTable};

/// An immutable string that is cheap to clone.
pub type Str = smol_str::SmolStr;
