//! One writer at a time: the Lease, and the gate that every other write passes.

mod election;
mod elector;
mod gate;
mod write;

pub use elector::Elector;
pub use gate::Gate;
pub use write::{Write, WriteError, Written};
