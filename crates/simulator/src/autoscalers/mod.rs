//! Nodes that do not exist yet, and who would launch them.

pub mod karpenter;
pub mod new_node;
pub mod requirements;
