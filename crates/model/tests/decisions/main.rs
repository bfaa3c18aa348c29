//! The crate's decisions, through its public interface.

mod nomad_constraints;
mod stored;
