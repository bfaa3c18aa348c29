//! The crate's decisions, through its public interface.

mod build;
mod causes;
mod control_plane;
mod evictions;
mod explain;
mod karpenter;
mod labelling;
mod nomad;
mod nomad_constraints;
mod patches;
mod placement;
mod pod_zones;
mod segments;
mod sieve;
mod stored;
mod switch;
mod switch_indirect;
mod switch_property;
mod what_if;
mod workloads;
