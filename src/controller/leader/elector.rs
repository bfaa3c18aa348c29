//! Takes, renews and releases the Lease.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, WatchEvent, WatchParams};
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{sleep_until, timeout, timeout_at};
use tracing::{debug, info, warn};
use zonewise_model::state::NAME;

use super::election::{LEASE_DURATION, Observer, RENEW_DEADLINE, RENEW_EVERY};
use super::{Gate, Write, WriteError};
use crate::cluster::access;
use crate::controller::connection::Connection;
use crate::controller::retry::Retry;

/// A watch on a held Lease shows each renewal, so it is never this quiet.
const LONGEST_SILENCE: Duration = Duration::from_secs(20);
/// The least time between two reads of the Lease, and between a failed renewal and the next.
const RETRY_PERIOD: Duration = Duration::from_secs(1);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(8);

pub struct Elector {
    /// With connections of its own, so that renewals never queue behind patches.
    client: Client,
    identity: String,
    gate: Gate,
    is_leader: watch::Sender<bool>,
}

impl Elector {
    pub fn new(config: Config, identity: String, gate: Gate) -> Result<Self> {
        let client = Connection::new(config, LONGEST_SILENCE)?.client();
        Ok(Self {
            client,
            identity,
            gate,
            is_leader: watch::Sender::new(false),
        })
    }

    pub fn leadership(&self) -> watch::Receiver<bool> {
        self.is_leader.subscribe()
    }

    /// Leads whenever this process may.
    pub async fn run(&self, mut retry: Retry) -> ! {
        let namespace = self.client.default_namespace();
        info!(
            identity = self.identity,
            "asking for the Lease {namespace}/{NAME}"
        );
        let mut observer = Observer::new(self.identity.clone());
        loop {
            let started = Instant::now();
            match self.acquire(&mut observer).await {
                Ok(Some(claimed_at)) => {
                    retry.reset();
                    self.lead(claimed_at).await;
                }
                Ok(None) => {
                    retry.reset();
                    sleep_until((started + RETRY_PERIOD).into()).await;
                }
                Err(error) => retry.after_api_error(started, &error).await,
            }
        }
    }

    /// Lets a standby take over at once.
    pub async fn release(&self) {
        if !*self.is_leader.borrow() {
            return;
        }
        let released = timeout(RELEASE_TIMEOUT, self.change_if_ours("holderIdentity", json!(""))).await;
        if !matches!(released, Ok(Ok(()))) {
            warn!(
                "could not release the Lease; it runs out within {} s",
                LEASE_DURATION.as_secs()
            );
        }
    }

    /// Waits for the Lease to be free, and claims it. Gives when the claim began, or `None` to try again.
    async fn acquire(&self, observer: &mut Observer) -> kube::Result<Option<Instant>> {
        let lease = self.read_or_create().await?;
        let Some(lease) = self.wait_until_free(lease, observer).await else {
            return Ok(None);
        };
        let transitions = lease.spec.as_ref().and_then(|spec| spec.lease_transitions);
        let now = Some(MicroTime(Timestamp::now()));
        let spec = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(LEASE_DURATION.as_secs() as i32),
            acquire_time: now.clone(),
            renew_time: now,
            lease_transitions: Some(transitions.map_or(0, |count| count.saturating_add(1))),
            ..Default::default()
        };
        let claim = json!({"metadata": {"resourceVersion": lease.metadata.resource_version}, "spec": spec});
        let started = Instant::now();
        match Write::merge_patch(&self.leases(), NAME, &claim)
            .send(&self.client)
            .await
        {
            Ok(_) => Ok(Some(started)),
            Err(error) if access::status(&error) == Some(409) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn read_or_create(&self) -> kube::Result<Lease> {
        if let Some(lease) = self.api().get_opt(NAME).await? {
            return Ok(lease);
        }
        // It names no holder, so a race to create it harms nobody: the claim that follows settles it.
        let empty =
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": NAME}});
        Write::apply(&self.leases(), NAME, &empty)
            .send(&self.client)
            .await?;
        self.api().get(NAME).await
    }

    /// Follows the Lease by a watch. `None` once that ends, so without the right to watch, this polls.
    async fn wait_until_free(&self, mut lease: Lease, observer: &mut Observer) -> Option<Lease> {
        let params = WatchParams::default()
            .fields(&format!("metadata.name={NAME}"))
            .disable_bookmarks();
        let version = lease.metadata.resource_version.clone().unwrap_or_default();
        let api = self.api();
        let mut events = futures::stream::once(api.watch(&params, &version))
            .try_flatten()
            .boxed();
        loop {
            let now = Instant::now();
            let free_at = observer.free_at(&lease.spec.clone().unwrap_or_default(), now);
            if free_at <= now {
                return Some(lease);
            }
            // Should the watch have missed a renewal, the claim fails on its `resourceVersion`.
            match timeout_at(free_at.into(), events.next()).await {
                Err(_) => return Some(lease),
                Ok(Some(Ok(WatchEvent::Modified(changed)))) => lease = changed,
                Ok(other) => {
                    debug!(?other, "the watch on the Lease ended");
                    return None;
                }
            }
        }
    }

    async fn lead(&self, claimed_at: Instant) {
        self.gate.renew(claimed_at);
        self.is_leader.send_replace(true);
        info!("leading");
        self.keep_renewing(claimed_at).await;
        self.gate.close();
        self.is_leader.send_replace(false);
        warn!("lost the Lease; standing by");
    }

    /// Returns once the Lease is another's, or could not be renewed in time.
    async fn keep_renewing(&self, mut renewed_at: Instant) {
        let mut next_renewal = renewed_at + RENEW_EVERY;
        let mut renewals = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                () = sleep_until((renewed_at + RENEW_DEADLINE).into()) => return,
                Some((started, result)) = renewals.next() => match result {
                    Ok(()) => {
                        renewed_at = renewed_at.max(started);
                        self.gate.renew(renewed_at);
                    }
                    Err(error) if WriteError::is_failed_test(&error) || error.status() == Some(404) => return,
                    Err(error) => {
                        warn!("cannot renew the Lease: {error}");
                        next_renewal = next_renewal.min(started + RETRY_PERIOD);
                    }
                },
                () = sleep_until(next_renewal.into()) => {
                    let started = Instant::now();
                    next_renewal = started + RENEW_EVERY;
                    let renewal = self.change_if_ours("renewTime", json!(MicroTime(Timestamp::now())));
                    renewals.push(async move { (started, renewal.await) });
                }
            }
        }
    }

    /// One request, with no read before it. Unlike a `resourceVersion`, the test lets renewals overlap.
    async fn change_if_ours(&self, field: &str, value: Value) -> Result<(), WriteError> {
        let operations = json!([
            {"op": "test", "path": "/spec/holderIdentity", "value": self.identity},
            {"op": "add", "path": format!("/spec/{field}"), "value": value},
        ]);
        Write::json_patch(&self.leases(), NAME, &operations)
            .send(&self.client)
            .await?;
        Ok(())
    }

    fn api(&self) -> Api<Lease> {
        Api::default_namespaced(self.client.clone())
    }

    fn leases(&self) -> String {
        format!(
            "/apis/coordination.k8s.io/v1/namespaces/{}/leases",
            self.client.default_namespace()
        )
    }
}
