//! Kubernetes objects, cut down to the fields that decisions use.
//!
//! The types read and write the API's own JSON shape, so a snapshot is this model written out:
//! what is not here cannot leak. Their fields mean what they mean in the Kubernetes API.
#![allow(
    missing_docs,
    reason = "the fields are documented by the Kubernetes API reference"
)]

mod admission;
mod apply;
mod autoscaler;
mod buffered;
mod cluster;
mod custom;
mod decode;
mod karpenter;
mod kind;
mod meta;
mod network;
mod node;
pub mod nomad;
mod origin;
mod pod;
mod pod_spec;
mod provider;
mod quantity;
mod search;
mod selectors;
mod shared;
mod snapshot;
mod storage;
mod table;
mod validate;
mod workload;

pub use crate::labels::Labels;
pub use admission::*;
pub use apply::Applied;
pub use autoscaler::*;
pub use cluster::Coverage;
pub use custom::*;
pub use decode::Foreign;
pub use karpenter::*;
pub use kind::{Cluster, Kind, Object};
pub use meta::*;
pub use network::*;
pub use node::*;
pub use origin::{Document, Origin, Origins, TwoClusters};
pub use pod::*;
pub use pod_spec::*;
pub use provider::Provider;
pub use quantity::{Quantity, Resources};
pub use selectors::*;
pub use snapshot::Snapshot;
pub use storage::*;
pub use workload::*;

use crate::wire::wire;

wire! {
    /// An object of which only the presence matters.
    pub struct Present {}
}
