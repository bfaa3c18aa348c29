//! What Kubernetes does between a workload and the scheduler: controllers make pods, and admission
//! completes or refuses them.

pub mod admission;
mod controllers;
pub mod limit_range;
pub mod owners;
pub mod quota;
mod rollout;

pub use controllers::goal_of;
pub use rollout::Rollout;
