//! Calls to EC2 in one account, with timeouts, backoff and metrics.

use anyhow::{Result, bail};
use tokio::time::{Instant, timeout};
use tracing::{info, warn};

use super::Context;
use super::outage::Outage;
use crate::aws::{Cause, Ec2, Failure};

pub const ZONES: &str = "DescribeAvailabilityZones";
pub const INSTANCES: &str = "DescribeInstances";

pub enum Called<T> {
    Done(T),
    /// The policy lacks an action that zonewise can do without.
    Refused,
    /// It has been logged, and the next call waits its turn.
    Failed,
}

#[derive(Clone)]
pub struct Account<'a> {
    pub context: &'a Context,
    /// 0 for the controller's own account, then one for each role.
    pub index: usize,
    pub role: Option<&'a str>,
    pub outage: Outage,
    region: &'a str,
    ec2: Ec2,
}

impl<'a> Account<'a> {
    pub async fn new(context: &'a Context, index: usize, region: &'a str) -> Self {
        let role = index.checked_sub(1).map(|role| context.settings.roles[role].as_str());
        Self { context, index, role, region, outage: Outage::default(), ec2: Ec2::new(region, role).await }
    }

    /// Fails only where waiting cannot help a single run.
    pub async fn call<T>(
        &mut self,
        operation: &'static str,
        call: impl AsyncFnOnce(&Ec2) -> Result<T, Failure>,
    ) -> Result<Called<T>> {
        let (started, limit) = (Instant::now(), self.outage.timeout());
        let result = timeout(limit, call(&self.ec2)).await.unwrap_or_else(|_| Err(Failure::timeout(limit)));
        let outcome = match result.as_ref().map_err(|failure| failure.cause) {
            Ok(_) => "ok",
            Err(Cause::Throttled) => "throttled",
            Err(Cause::Denied) => "denied",
            Err(_) => "error",
        };
        self.context.metrics.ec2_calls(operation, outcome).inc();
        let failure = match result {
            Err(failure) if failure.cause != Cause::Denied || operation != INSTANCES => failure,
            answered => {
                if self.outage.end() {
                    self.context.fleet().ec2_outages.remove(&(self.index, operation));
                    info!(role = self.role, "ec2:{operation} answers again");
                }
                return Ok(answered.map_or(Called::Refused, Called::Done));
            }
        };
        if self.context.settings.once
            && self.role.is_none()
            && matches!(failure.cause, Cause::Credentials | Cause::Denied)
        {
            bail!("cannot call ec2:{operation}: {failure}");
        }
        if self.outage.fail(started) || self.outage.needs_patience() {
            warn!(role = self.role, "ec2:{operation} failed, and will be tried again: {failure}");
        }
        self.context.fleet().ec2_outages.insert((self.index, operation), self.outage);
        if failure.cause == Cause::Credentials {
            // The SDK would keep using credentials that it thinks are still good.
            self.ec2 = Ec2::new(self.region, self.role).await;
        }
        Ok(Called::Failed)
    }
}
