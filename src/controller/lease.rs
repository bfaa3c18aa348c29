//! Leader election: compare-and-swap on a Lease, timed by this process's own monotonic clock.

use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, bail};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, Patch, PatchParams};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::{info, warn};
use zonewise_topology::state::NAME;

use super::outage::Outage;
use super::{Context, lock};
use crate::cluster::access;

/// A standby takes over a Lease that it has not seen change for this long.
const DURATION: Duration = Duration::from_secs(15);
/// A leader starts no write this long after it last began a renewal. With a write's 4 s, that stays under [`DURATION`].
const TENURE: Duration = Duration::from_secs(10);
const RENEWAL: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(750);

/// Another process's hold, and when this one first saw it in this state.
struct Rival {
    spec: LeaseSpec,
    since: Instant,
}

pub struct Elector<'a> {
    context: &'a Context,
    api: Api<Lease>,
    identity: String,
    rival: Mutex<Option<Rival>>,
    /// When the present tenure ends.
    tenure: Mutex<Option<Instant>>,
}

/// A name for this process, which two on one host do not share.
pub fn identity() -> String {
    format!("{}_{:016x}", std::env::var("HOSTNAME").unwrap_or_else(|_| NAME.into()), fastrand::u64(..))
}

impl<'a> Elector<'a> {
    pub fn new(context: &'a Context) -> Self {
        let api = Api::default_namespaced(context.clients.brisk.clone());
        Self { context, api, identity: identity(), rival: Mutex::default(), tenure: Mutex::default() }
    }

    /// Returns once this process leads.
    pub async fn acquire(&self) -> Result<()> {
        info!(identity = self.identity, "asking for the Lease {}/{NAME}", self.context.clients.namespace());
        let mut outage = Outage::default();
        loop {
            let started = Instant::now();
            match self.claim().await {
                Ok(true) => return Ok(()),
                Ok(false) => drop(outage.end()),
                Err(error) if self.context.settings.once => {
                    bail!("cannot take the Lease: {}", access::explain(&error))
                }
                Err(error) if outage.fail(started) => {
                    warn!("cannot take the Lease: {}", access::explain(&error))
                }
                Err(_) => {}
            }
            tokio::time::sleep_until(started + POLL).await;
        }
    }

    /// Renews, and returns once this process no longer leads.
    pub async fn hold(&self) {
        let mut pause = RENEWAL;
        while let Some(end) = { *lock(&self.tenure) } {
            let renewal = timeout_at(end, async {
                sleep(pause).await;
                self.claim().await
            });
            match renewal.await {
                // After a freeze, a renewal may succeed although another has led in between.
                Ok(Ok(true)) if Instant::now() < end => pause = RENEWAL,
                Ok(Err(error)) => {
                    warn!("cannot renew the Lease: {}", access::explain(&error));
                    pause = POLL;
                }
                _ => *lock(&self.tenure) = None,
            }
        }
    }

    /// Lets a standby take over at once.
    pub async fn release(&self) {
        let release = async {
            let lease = self.api.get(NAME).await?;
            match lease.spec.clone().filter(|spec| spec.holder_identity.as_ref() == Some(&self.identity)) {
                Some(spec) => {
                    self.swap(&lease, LeaseSpec { holder_identity: Some(String::new()), ..spec }).await
                }
                None => Ok(()),
            }
        };
        if lock(&self.tenure).is_some()
            && !matches!(timeout(Duration::from_secs(2), release).await, Ok(Ok(())))
        {
            warn!("could not release the Lease; it runs out within {} s", DURATION.as_secs());
        }
    }

    /// Takes or renews the Lease, unless another holds it.
    async fn claim(&self) -> kube::Result<bool> {
        let started = Instant::now();
        let lease = match self.api.get_opt(NAME).await? {
            Some(lease) => lease,
            // Unlike a create, an apply can be limited by name. It names no holder, so a race to create harms nobody.
            None => {
                let empty = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": NAME}});
                self.api.patch(NAME, &PatchParams::apply(NAME), &Patch::Apply(empty)).await?
            }
        };
        let spec = lease.spec.clone().unwrap_or_default();
        let is_ours = spec.holder_identity.as_ref() == Some(&self.identity);
        if !is_ours && !self.is_free(&spec) {
            return Ok(false);
        }
        let now = Some(MicroTime(Timestamp::now()));
        let claimed = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(DURATION.as_secs() as i32),
            acquire_time: if is_ours { spec.acquire_time } else { now.clone() },
            lease_transitions: Some(
                spec.lease_transitions.map_or(0, |count| count.saturating_add(i32::from(!is_ours))),
            ),
            renew_time: now,
            ..Default::default()
        };
        match self.swap(&lease, claimed).await {
            Err(error) if access::status(&error) == Some(409) => return Ok(false),
            other => other?,
        }
        *lock(&self.rival) = None;
        *lock(&self.tenure) = Some(started + TENURE);
        self.context.gate.open_until(started + TENURE);
        Ok(true)
    }

    fn is_free(&self, spec: &LeaseSpec) -> bool {
        let mut rival = lock(&self.rival);
        match spec.holder_identity.as_deref() {
            Some("") => *rival = None,
            Some(_) if rival.as_ref().is_none_or(|rival| rival.spec != *spec) => {
                *rival = Some(Rival { spec: spec.clone(), since: Instant::now() });
            }
            // With no holder at all, the Lease is new. Whoever held a deleted one may still be writing.
            _ => {}
        }
        rival.as_ref().is_none_or(|rival| {
            let stated = rival.spec.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
            rival.since.elapsed() >= stated.map_or(DURATION, Duration::from_secs)
        })
    }

    /// Fails with 409 if the Lease has changed since it was read.
    async fn swap(&self, read: &Lease, spec: LeaseSpec) -> kube::Result<()> {
        let patch = json!({"metadata": {"resourceVersion": read.metadata.resource_version}, "spec": spec});
        let params = super::clients::merge_params();
        self.api.patch(NAME, &params, &Patch::Merge(patch)).await.map(drop)
    }
}
