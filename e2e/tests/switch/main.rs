//! `plan` and the guarded switch, on the real API server, scheduler and controller manager.

mod afterwards;
mod cluster;
mod holding;
mod platform;
mod pods;
mod switching;
mod volumes;
mod workloads;
