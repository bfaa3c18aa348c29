//! Replicas that elect a leader.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Drill, Recovery};
use crate::{Controller, Proxy, Seen, Signal, eventually};

const TARGET_AFTER_KILL: Duration = Duration::from_secs(20);
const TARGET_AFTER_TERM: Duration = Duration::from_secs(2);

/// A controller with `--leader-elect`, behind a proxy of its own that tells its requests from others'.
pub struct Replica {
    pub controller: Controller,
    pub proxy: Proxy,
}

impl Replica {
    pub async fn wait_until_leader(&self) -> Result<()> {
        eventually("the replica to lead", async || self.controller.is_leader().await).await
    }

    /// Its patches to nodes so far.
    pub fn patches(&self) -> Vec<Seen> {
        self.proxy.seen(Seen::is_node_patch)
    }
}

impl Drill {
    pub async fn start_replica(&self, flags: &[&str]) -> Result<Replica> {
        let proxy = Proxy::start(&self.rig.kubeconfig).await?;
        let controller = proxy
            .front(&self.rig.zonewise)
            .start(&[&["--leader-elect"], flags].concat())
            .await?;
        Ok(Replica { controller, proxy })
    }

    /// A leader that has labelled a node, and a standby.
    pub async fn start_pair(&mut self) -> Result<(Replica, Replica)> {
        let leader = self.start_replica(&[]).await?;
        leader.wait_until_leader().await?;
        let standby = self.start_replica(&[]).await?;
        self.join_next().await?;
        self.wait_until_right().await?;
        Ok((leader, standby))
    }

    /// Ends the leader with SIGKILL or SIGTERM, and measures until a node that joins next is labelled.
    pub async fn lose_leader(&mut self, leader: &mut Replica, signal: Signal) -> Result<Recovery> {
        let (name, target) = if signal == Signal::KILL {
            ("SIGKILL", TARGET_AFTER_KILL)
        } else {
            ("SIGTERM", TARGET_AFTER_TERM)
        };
        let since = Instant::now();
        leader.controller.process.signal(signal)?;
        leader.controller.process.wait().await?;
        self.join_next().await?;
        self.recovery(format!("take-over after {name}"), since, target)
            .await
    }
}
