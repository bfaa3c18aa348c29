//! Nodes that do not exist yet, and who would launch them.

pub mod fleet;
pub mod karpenter;
pub mod like_node;
pub mod new_node;
mod node_groups;
pub mod requirements;
