//! Connections to the API server, none of which can hang for long.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use kube::api::PatchParams;
use kube::client::Body;
use kube::{Client, Config};
use tokio::time::Instant;
use zonewise_topology::state::NAME;

use super::lock;
use super::outage::{BRISK, Outage, PATIENT};
use crate::cluster::access;

/// The server ends each node watch after this. It is below [`BRISK`], so silence means a dead connection.
pub const WATCH_SECONDS: u32 = 3;

/// For a merge patch, under our name as a field manager.
pub fn merge_params() -> PatchParams {
    PatchParams { field_manager: Some(NAME.into()), ..Default::default() }
}

pub struct Clients {
    pub brisk: Client,
    pub patient: Client,
    last_heard: Arc<Mutex<Instant>>,
}

impl Clients {
    pub fn new(mut config: Config) -> Result<Self> {
        // kube would retry for minutes, with a patch that has gone stale or a Lease that has been lost.
        config.default_retry = false;
        Ok(Self {
            brisk: access::client(config.clone(), BRISK)?,
            patient: access::client(config, PATIENT)?,
            last_heard: Arc::new(Mutex::new(Instant::now())),
        })
    }

    /// Where the Lease and the ConfigMap live.
    pub fn namespace(&self) -> &str {
        self.brisk.default_namespace()
    }

    pub fn during(&self, outage: &Outage) -> &Client {
        if outage.needs_patience() { &self.patient } else { &self.brisk }
    }

    /// For kube's watcher, which lists and watches through one client. A list may be slow; a watch may not be silent.
    pub fn for_node_watch(&self) -> Client {
        let (brisk, patient, last_heard) =
            (self.brisk.clone(), self.patient.clone(), self.last_heard.clone());
        let route = move |request: http::Request<Body>| {
            let is_watch =
                request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
            let (client, last_heard) =
                (if is_watch { brisk.clone() } else { patient.clone() }, last_heard.clone());
            async move {
                let response = client.send(request).await?;
                if response.status().is_success() {
                    *lock(&last_heard) = Instant::now();
                }
                Ok::<_, kube::Error>(response)
            }
        };
        Client::new(tower::service_fn(route), self.namespace())
    }

    /// How long ago the API server last granted a list or a watch of nodes.
    pub fn watch_silence(&self) -> Duration {
        lock(&self.last_heard).elapsed()
    }
}
