//! Outages of the API server, the network and EC2.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Drill, Recovery};
use crate::{Fault, Node};

/// The longest outage after which the shorter target holds.
const SHORT: Duration = Duration::from_secs(10);
const TARGET_AFTER_SHORT: Duration = Duration::from_secs(5);
const TARGET_AFTER_LONG: Duration = Duration::from_secs(30);
const TARGET_AFTER_SILENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug)]
pub enum Outage {
    ApiServerKilled,
    ConnectionsCut,
    ConnectionsStalled,
    TooManyRequests,
    Ec2(Fault),
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::ApiServerKilled => "API server killed",
            Self::ConnectionsCut => "connections cut",
            Self::ConnectionsStalled => "connections stalled",
            Self::TooManyRequests => "API server answers 429",
            Self::Ec2(Fault::Throttle) => "EC2 throttles",
            Self::Ec2(Fault::Deny) => "EC2 denies",
            Self::Ec2(Fault::Hang) => "EC2 hangs",
            Self::Ec2(Fault::Junk) => "EC2 returns junk",
            Self::Ec2(Fault::ExpiredCredentials) => "AWS credentials expired",
            Self::Ec2(Fault::InternalError) => "EC2 fails with internal errors",
        })
    }
}

impl Drill {
    /// Has `node` join during an outage, and measures from the outage's end until it is labelled.
    pub async fn suffer(&mut self, outage: Outage, length: Duration, node: Node) -> Result<Recovery> {
        let started = Instant::now();
        match outage {
            Outage::ApiServerKilled => self.rig.plane.kill_apiserver().await?,
            Outage::ConnectionsCut => self.proxy.cut(),
            Outage::ConnectionsStalled => self.proxy.hang(),
            Outage::TooManyRequests => self.proxy.throttle(1),
            Outage::Ec2(fault) => self.rig.ec2.fail_all(fault),
        }
        let (lasted, ended);
        if let Outage::ApiServerKilled = outage {
            tokio::time::sleep(length).await;
            self.rig.plane.start_apiserver().await?;
            (lasted, ended) = (started.elapsed(), Instant::now());
            self.join(node).await?;
        } else {
            self.join(node).await?;
            tokio::time::sleep_until((started + length).into()).await;
            self.proxy.restore();
            self.rig.ec2.recover();
            (lasted, ended) = (length, Instant::now());
        }
        let target = if lasted <= SHORT {
            TARGET_AFTER_SHORT
        } else {
            TARGET_AFTER_LONG
        };
        self.recovery(
            format!("{outage} for {:.1} s", lasted.as_secs_f64()),
            ended,
            target,
        )
        .await
    }

    /// Silences the controller's connections for good. Only a timeout of its own can tell it so.
    pub async fn suffer_dead_connections(&mut self) -> Result<Recovery> {
        self.proxy.forget_connections();
        let since = Instant::now();
        self.join_next().await?;
        self.recovery(
            "connections silent for good".to_owned(),
            since,
            TARGET_AFTER_SILENCE,
        )
        .await
    }
}
