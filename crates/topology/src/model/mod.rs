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
mod labels;
mod meta;
mod network;
mod node;
pub mod nomad;
mod origin;
mod pod;
mod pod_spec;
mod quantity;
mod search;
mod selectors;
mod shared;
mod snapshot;
mod storage;
mod table;
mod validate;
mod workload;

pub use admission::*;
pub use apply::Applied;
pub use autoscaler::*;
pub use cluster::Coverage;
pub use custom::*;
pub use decode::Foreign;
pub use karpenter::*;
pub use kind::{Cluster, Kind, Object};
pub use labels::Labels;
pub use meta::*;
pub use network::*;
pub use node::*;
pub use origin::{Document, Origin, Origins, TwoClusters};
pub use pod::*;
pub use pod_spec::*;
pub use quantity::{Quantity, Resources};
pub use selectors::*;
pub use snapshot::Snapshot;
pub use storage::*;
pub use workload::*;

/// Declares structs that treat `null` as absent, as Kubernetes does, and leave empty fields out.
macro_rules! wire {
    ($($(#[$attribute:meta])* $visibility:vis struct $name:ident {
        $($(#[$field_attribute:meta])* $field_visibility:vis $field:ident: $type:ty,)*
    })*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "camelCase", expecting = "an object")]
        #[allow(missing_docs)]
        $(#[$attribute])*
        $visibility struct $name {$(
            $(#[$field_attribute])*
            #[serde(default, deserialize_with = "crate::model::or_default")]
            #[serde(skip_serializing_if = "crate::model::is_default")]
            $field_visibility $field: $type,
        )*}
    )*};
}
pub(crate) use wire;

// Inlined into every field of every format, this makes release builds minutes longer.
#[inline(never)]
pub(crate) fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de> + Default,
{
    <Option<T> as serde::Deserialize>::deserialize(deserializer).map(Option::unwrap_or_default)
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

wire! {
    /// An object of which only the presence matters.
    pub struct Present {}
}
