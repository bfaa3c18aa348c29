//! The crate's decisions, through its public interface.

mod causes;
mod control_plane;
mod dependencies;
mod evictions;
mod evidence;
mod explain;
mod gate;
mod karpenter;
mod manifests;
mod patches;
mod placement;
mod recovery;
mod upgrades;
mod what_if;
mod workloads;
