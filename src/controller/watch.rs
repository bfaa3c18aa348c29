//! Watches nodes, and keeps only what labelling reads.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Result, bail};
use futures::StreamExt;
use kube::api::{Api, ObjectMeta};
use kube::runtime::reflector::store::Writer;
use kube::runtime::watcher::{self, Event, watcher};
use serde::Deserialize;
use tokio::time::Instant;
use tracing::{info, warn};
use zonewise_topology::model::Node;
use zonewise_topology::{Str, keys};

use super::clients::WATCH_SECONDS;
use super::outage::{BRISK, Outage};
use super::{Context, once};
use crate::cluster::access;

const PAGE_SIZE: u32 = 250;

/// A node as kube's runtime wants it: a few hundred bytes, where the API's own type takes tens of thousands.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Node")]
pub struct Watched {
    metadata: ObjectMeta,
    node: Arc<Node>,
}

impl From<Node> for Watched {
    fn from(mut node: Node) -> Self {
        node.trim();
        let label = |key| Some((Str::new_static(key), node.metadata.labels.get(key)?.clone()));
        node.metadata.labels = keys::READ_BY_CONTROLLER.into_iter().filter_map(label).collect();
        node.status.allocatable = Default::default();
        node.spec.unschedulable = false;
        if !node.is_uninitialized() {
            node.spec.taints = Vec::new();
        }
        let (name, version) = (node.name().to_string(), node.metadata.resource_version.to_string());
        Self {
            metadata: ObjectMeta { name: Some(name), resource_version: Some(version), ..Default::default() },
            node: Arc::new(node),
        }
    }
}

impl kube::Resource for Watched {
    type DynamicType = ();
    type Scope = kube::core::ClusterResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        "Node".into()
    }

    fn group((): &()) -> Cow<'_, str> {
        "".into()
    }

    fn version((): &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        "nodes".into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

fn plain(event: &Event<Watched>) -> Event<Arc<Node>> {
    match event {
        Event::Init => Event::Init,
        Event::InitApply(watched) => Event::InitApply(watched.node.clone()),
        Event::InitDone => Event::InitDone,
        Event::Apply(watched) => Event::Apply(watched.node.clone()),
        Event::Delete(watched) => Event::Delete(watched.node.clone()),
    }
}

pub async fn managed_nodes(context: &Context, mut store: Writer<Watched>) -> Result<()> {
    let selector = context.settings.selector.as_deref();
    follow(context, selector, |event| {
        store.apply_watcher_event(&event);
        let (mut fleet, event) = (context.fleet(), plain(&event));
        if selector.is_none() {
            fleet.follow_all(&event);
        }
        let is_listed = matches!(event, Event::InitDone);
        fleet.follow_managed(event);
        if is_listed {
            info!(nodes = fleet.tracked().count(), "listed the nodes");
        }
    })
    .await
}

/// With `--selector`, the nodes outside it still show which style the cluster uses.
pub async fn other_nodes(context: &Context) -> Result<()> {
    if context.settings.selector.is_none() {
        return Ok(());
    }
    follow(context, None, |event| context.fleet().follow_all(&plain(&event))).await
}

async fn follow(
    context: &Context,
    selector: Option<&str>,
    mut handle: impl FnMut(Event<Watched>),
) -> Result<()> {
    let config = watcher::Config { label_selector: selector.map(String::from), ..Default::default() };
    let config = config.page_size(PAGE_SIZE).timeout(WATCH_SECONDS);
    let api = Api::all(context.clients.for_node_watch());
    let from_a_list = || watcher(api.clone(), config.clone()).boxed();
    let (mut events, mut outage, mut failed_at) = (from_a_list(), Outage::default(), Instant::now());
    loop {
        let asked_at = Instant::now();
        let (status, message) = match events.next().await {
            Some(Ok(event)) => {
                handle(event);
                continue;
            }
            Some(Err(error)) => describe(&error),
            None => bail!("the node watch ended"),
        };
        if status == Some(400) && selector.is_some() {
            bail!("--selector is not a label selector: {message}");
        }
        let may_pass = matches!(status, Some(410 | 429 | 500..)) || context.fleet().is_listed();
        if context.settings.once && (!may_pass || context.clients.watch_silence() > once::PATIENCE) {
            bail!("cannot list nodes: {message}");
        }
        // Our version is too old or, after a restore of etcd, too new. kube would not always list again.
        if matches!(status, Some(410 | 504)) {
            events = from_a_list();
        }
        // A quiet watch yields nothing, so a granted one that lasted is the only sign that an outage ended.
        if context.clients.watch_silence() < failed_at.elapsed() && failed_at.elapsed() > BRISK {
            outage.end();
        }
        failed_at = Instant::now();
        context.metrics.watch_errors.inc();
        if outage.fail(failed_at - asked_at.elapsed().min(BRISK)) || outage.needs_patience() {
            warn!("cannot watch nodes, and will try again: {message}");
        }
        outage.wait().await;
    }
}

fn describe(error: &watcher::Error) -> (Option<u16>, String) {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => {
            (access::status(error), access::explain(error))
        }
        WatchError(status) => (Some(status.code), status.message.clone()),
        other => (None, other.to_string()),
    }
}
