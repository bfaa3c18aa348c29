//! What Kubernetes does between a workload and the scheduler: controllers make pods, and admission
//! completes or refuses them.

pub mod admission;
mod controller;
pub mod goal;
mod goals;
pub mod limit_range;
pub mod owners;
pub mod quota;
mod refusal;
mod rollout;

pub use controller::{Controller, Revision};
pub use goals::goal_of;
pub use rollout::Rollout;
