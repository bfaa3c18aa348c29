//! The controllers that make pods.

pub(crate) mod controller;
pub mod owners;
mod rollout;

pub use controller::{Controller, Revision};
pub use rollout::Rollout;
