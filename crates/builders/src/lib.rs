//! Kubernetes objects as JSON, for tests and benchmarks.
//!
//! A builder sets few fields, and [`with`] adds the rest. Name an object `shop/web` to give it a namespace.

mod evidence;
pub mod inert;
pub mod keys;
mod nodes;
mod object;
mod pod_spec;
pub mod read;
mod storage;
mod workloads;

pub use evidence::*;
pub use nodes::*;
pub use object::*;
pub use pod_spec::*;
pub use storage::*;
pub use workloads::*;
