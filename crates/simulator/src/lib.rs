//! A Kubernetes cluster in memory, and what its own components would do to it. Nothing here does I/O.

pub mod admission;
pub mod autoscalers;
pub mod candidate;
pub mod controllers;
pub mod filters;
pub mod goal;
pub mod scenario;
pub mod scheduler;
pub mod state;
pub mod words;
