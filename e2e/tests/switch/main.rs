//! `plan` and the guarded switch, on the real API server, scheduler and controller manager.

mod afterwards;
mod cluster;
mod holding;
mod indirect;
mod platform;
mod pods;
mod strangers;
mod switching;
mod volumes;
mod workloads;
