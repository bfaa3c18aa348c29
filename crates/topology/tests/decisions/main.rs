//! The crate's decisions, through its public interface.

mod build;
mod labelling;
mod pod_zones;
mod segments;
mod sieve;
mod switch;
mod switch_indirect;
mod switch_patches;
mod switch_property;
