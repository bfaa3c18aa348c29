//! A proxy in front of the API server that breaks on request.
//!
//! Clients reach a TCP relay, which has the network's faults. Behind it an HTTP server has the API's,
//! and passes requests on with the credentials that the proxy was given.

mod link;
mod requests;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::Router;
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::plane::write_kubeconfig;
use crate::{Api, Server, Zonewise, eventually, net};
use link::{Link, Network};
use requests::{Faults, NodeWatch, Upstream};

/// A request that reached the proxy.
#[derive(Clone, Debug)]
pub struct Seen {
    pub at: Instant,
    pub method: http::Method,
    pub uri: http::Uri,
    pub user_agent: Option<String>,
    landed: Arc<OnceLock<Instant>>,
}

impl Seen {
    /// When the API server answered it, if it has.
    pub fn landed(&self) -> Option<Instant> {
        self.landed.get().copied()
    }

    pub fn is_pod_list(&self) -> bool {
        self.uri.path() == "/api/v1/pods"
    }

    pub fn is_about_lease(&self) -> bool {
        self.uri.path().contains("/leases")
    }

    pub fn is_node_patch(&self) -> bool {
        self.method == http::Method::PATCH && self.uri.path().starts_with("/api/v1/nodes/")
    }

    pub fn is_node_watch(&self) -> bool {
        self.uri.path() == "/api/v1/nodes" && self.has_parameter("watch")
    }

    pub fn is_node_list(&self) -> bool {
        self.uri.path() == "/api/v1/nodes" && !self.has_parameter("watch")
    }

    /// Whether this asks for a page of a list other than the first.
    pub fn is_later_page(&self) -> bool {
        self.has_parameter("continue")
    }

    fn has_parameter(&self, name: &str) -> bool {
        self.uri
            .query()
            .unwrap_or_default()
            .split('&')
            .any(|pair| pair.split('=').next() == Some(name))
    }
}

pub struct Proxy {
    network: watch::Sender<Network>,
    faults: watch::Sender<Faults>,
    seen: Arc<Mutex<Vec<Seen>>>,
    dir: TempDir,
    _relay: JoinSet<()>,
    _server: Server,
}

impl Proxy {
    /// Starts a proxy to the cluster of `kubeconfig`, which acts as that file's user.
    pub async fn start(kubeconfig: &Path) -> Result<Self> {
        let client = Api::connect(kubeconfig).await?.client();
        let namespace = client.default_namespace().to_owned();
        let (network, faults) = (watch::Sender::default(), watch::Sender::default());
        let seen = Arc::<Mutex<Vec<Seen>>>::default();
        let upstream = Upstream {
            client,
            faults: faults.clone(),
            seen: seen.clone(),
        };
        let server = Server::start(Router::new().fallback(requests::serve).with_state(upstream)).await?;

        let listener = net::listen().await?;
        let cluster = json!({"server": format!("http://{}", listener.local_addr()?)});
        let mut relay = JoinSet::new();
        relay.spawn(link::relay(listener, server.address(), network.subscribe()));
        let proxy = Self {
            network,
            faults,
            seen,
            dir: TempDir::new()?,
            _relay: relay,
            _server: server,
        };
        write_kubeconfig(&proxy.kubeconfig(), &cluster, &json!({}), &namespace)?;
        Ok(proxy)
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.path().join("kubeconfig")
    }

    /// The same binary, reaching its cluster through this proxy.
    pub fn front(&self, zonewise: &Zonewise) -> Zonewise {
        zonewise.clone().env("KUBECONFIG", self.kubeconfig())
    }

    /// The requests so far that `filter` accepts, oldest first.
    pub fn seen(&self, filter: impl Fn(&Seen) -> bool) -> Vec<Seen> {
        self.seen
            .lock()
            .expect("no holder panics")
            .iter()
            .filter(|seen| filter(seen))
            .cloned()
            .collect()
    }

    pub async fn wait_for(&self, filter: impl Fn(&Seen) -> bool) -> Result<()> {
        eventually("a request to reach the proxy", async || {
            Ok(!self.seen(&filter).is_empty())
        })
        .await
    }

    /// Closes every connection, and each new one.
    pub fn cut(&self) {
        self.network.send_modify(|network| network.link = Link::Cut);
    }

    /// Stops all traffic without a word. It flows again after [`Proxy::restore`].
    pub fn hang(&self) {
        self.network.send_modify(|network| network.link = Link::Stalled);
    }

    /// Leaves the present connections open and silent for good, as a NAT that lost its table does.
    pub fn forget_connections(&self) {
        self.network.send_modify(|network| network.generation += 1);
    }

    /// Answers every new request with 429.
    pub fn throttle(&self, retry_after_seconds: u32) {
        self.faults
            .send_modify(|faults| faults.throttled = Some(retry_after_seconds));
    }

    /// Delays every request.
    pub fn slow_down(&self, latency: Duration) {
        self.faults.send_modify(|faults| faults.latency = latency);
    }

    /// Keeps lists of all pods waiting until [`Proxy::restore`].
    pub fn hold_pod_lists(&self) {
        self.faults.send_modify(|faults| faults.holding_pod_lists = true);
    }

    /// Keeps patches to nodes waiting until [`Proxy::restore`].
    pub fn hold_node_patches(&self) {
        self.hold_patches_to("");
    }

    /// The same, for the nodes whose names start with `prefix`.
    pub fn hold_patches_to(&self, prefix: &'static str) {
        self.faults.send_modify(|faults| faults.held_nodes = Some(prefix));
    }

    /// Keeps requests about Leases waiting until [`Proxy::restore`].
    pub fn hold_leases(&self) {
        self.faults.send_modify(|faults| faults.holding_leases = true);
    }

    /// Delays each patch to a node.
    pub fn delay_node_patches(&self, delay: Duration) {
        self.faults.send_modify(|faults| faults.patch_delay = delay);
    }

    /// Keeps the events of node watches waiting, so that the client's view grows stale.
    pub fn withhold_node_events(&self) {
        self.faults
            .send_modify(|faults| faults.node_watch = NodeWatch::Withheld);
    }

    /// Ends node watches with 410 Gone until the client lists again. Withheld events are lost.
    pub fn expire_node_watches(&self) {
        self.faults
            .send_modify(|faults| faults.node_watch = NodeWatch::Expired);
    }

    /// Cuts node lists into pages of this size, and keeps all but the first waiting until [`Proxy::restore`].
    pub fn hold_later_pages(&self, page_size: usize) {
        self.faults
            .send_modify(|faults| faults.held_page_size = Some(page_size));
    }

    /// Ends every fault. Forgotten connections stay silent.
    pub fn restore(&self) {
        self.faults.send_replace(Faults::default());
        self.network.send_modify(|network| network.link = Link::Up);
    }
}
