//! Kubernetes objects. Their fields mean what they mean in the Kubernetes API.

mod addon;
mod admission;
mod apply;
mod autoscaler;
mod cluster;
mod custom;
mod effect;
mod event;
mod karpenter;
mod kind;
mod meta;
mod network;
mod node;
mod owner;
mod pod;
mod pod_autoscaler;
mod pod_spec;
mod pod_status;
mod provider;
mod quantity;
mod quorum;
mod rollout;
mod search;
mod selectors;
mod shared;
mod storage;
mod table;
mod template;
mod webhook;
mod workload;

pub use addon::Addon;
pub use admission::*;
pub use apply::Applied;
pub use autoscaler::*;
pub use cluster::{Absence, Coverage};
pub use custom::*;
pub use effect::Effect;
pub use event::*;
pub use karpenter::*;
pub use kind::{Cluster, Kind, Object};
pub use meta::*;
pub use network::*;
pub use node::*;
pub use owner::Owner;
pub use pod::*;
pub use pod_autoscaler::*;
pub use pod_spec::*;
pub use pod_status::*;
pub use provider::Provider;
pub use quantity::{Quantity, Resources};
pub use quorum::Quorum;
pub use rollout::ROLLOUT;
pub use selectors::*;
pub use storage::*;
pub use template::*;
pub use webhook::*;
pub use workload::*;

use crate::wire::wire;

wire! {
    /// An object of which only the presence matters.
    pub struct Present {}
}
