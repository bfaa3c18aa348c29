//! Real Kubernetes on loopback, and the means to run the `zonewise` binary against it.
//!
//! The harness is a black box: it shares no code with the product. Start with [`Rig`], which joins a
//! [`ControlPlane`], the chart's service account, the [`Ec2`] stand-in and the [`Zonewise`] runner.
//! Dropping any of them ends the processes that it started.

mod api;
mod binary;
mod chart;
pub mod drill;
pub mod ec2;
mod net;
mod node;
pub mod outage;
mod plane;
pub mod pod_zones;
mod process;
mod proxy;
mod recorder;
mod rig;
mod tools;
mod wait;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};

pub use api::{Api, path_of};
pub use binary::{Controller, Zonewise};
pub use chart::render_chart;
pub use ec2::{Ec2, Fault, HOME, Instance, OTHER, Operation};
pub use net::{Port, Server};
pub use node::{Node, fleet};
pub use plane::{ApiRequest, ControlPlane};
pub use process::{Output, Process, Usage, run, run_with_input};
pub use proxy::{Proxy, Seen};
pub use recorder::{LabelRecorder, Sighting};
pub use rig::Rig;
pub use rustix::process::Signal;
pub use tokio::process::Command;
pub use tools::{Tool, Toolbox};
pub use wait::{eventually, eventually_some, eventually_within};
pub use zonewise_builders::keys::{BETA, EBS_KEY, REGION, ZONE, ZONE_ID};

pub type Labels = BTreeMap<String, String>;

/// The top of the checkout.
pub fn project_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("e2e/ is inside the checkout")
}

/// A number from the environment, such as a seed or the size of a sample.
pub fn setting(name: &str, default: u64) -> Result<u64> {
    std::env::var(name).map_or(Ok(default), |text| {
        text.parse().with_context(|| format!("{name} must be a number"))
    })
}
