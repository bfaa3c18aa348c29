//! `explain` against the real kube-scheduler and controllers, on generated clusters.
//!
//! `ZONEWISE_ORACLE_PODS` sets how many pending pods a test judges, and `ZONEWISE_ORACLE_SEED` which.

mod agreement;
mod commands;
mod coverage;
mod cures;
mod evidence;
mod generate;
mod live;
mod objects;
mod one_pod;
mod oracle;
mod preemption;
mod provisioner;
mod schema;
mod snapshot;
mod stage;
mod workloads;
