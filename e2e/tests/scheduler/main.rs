//! `explain` against the real kube-scheduler, on generated clusters.
//!
//! `ZONEWISE_ORACLE_PODS` sets how many pending pods a test judges, and `ZONEWISE_ORACLE_SEED` which.

mod agreement;
mod coverage;
mod generate;
mod one_pod;
mod oracle;
mod snapshot;
mod stage;
