//! Watches nodes, and keeps only what labelling reads.

use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::Client;
use kube::api::{Api, ObjectMeta};
use kube::client::Body;
use kube::runtime::watcher::{self, Event, watcher};
use serde::Deserialize;
use zonewise_model::matcher::Selector;
use zonewise_model::{Node, Str, keys};

use crate::cluster::access;
use crate::controller::connection::WATCH_SECONDS;
use crate::controller::handle::IndexHandle;
use crate::controller::index::{Input, SeenNode};
use crate::controller::retry::Retry;
use crate::controller::telemetry::WatchHealth;

/// A page is held whole while it is decoded, which sets the peak of the heap.
const PAGE_SIZE: u32 = 100;
/// A watch that lasted this long had ended the outage before it.
const STABLE_AFTER: Duration = Duration::from_secs(4);

pub struct NodeWatch {
    pub client: Client,
    pub selector: Selector,
    pub index: IndexHandle,
    pub health: WatchHealth,
}

impl NodeWatch {
    pub async fn run(&self, mut retry: Retry) -> ! {
        let config = watcher::Config::default()
            .page_size(PAGE_SIZE)
            .timeout(WATCH_SECONDS);
        let api = Api::all(self.client_that_reports_health());
        let from_a_list = || watcher(api.clone(), config.clone()).boxed();
        let mut events = from_a_list();
        loop {
            let error = match events.next().await {
                Some(Ok(event)) => {
                    self.index.apply(self.input_for(event));
                    continue;
                }
                Some(Err(error)) => cause_of(error),
                None => unreachable!("kube's watcher never ends"),
            };
            // Our version is too old or, after a restore of etcd, too new. kube would not always list again.
            if matches!(access::status(&error), Some(410 | 504)) {
                events = from_a_list();
            }
            if self.health.up_for() > STABLE_AFTER {
                retry.reset();
            }
            self.health.failed();
            retry.after_api_error(Instant::now(), &error).await;
        }
    }

    /// A quiet watch yields nothing, so the API server's granting it is the only sign of health.
    fn client_that_reports_health(&self) -> Client {
        let client = self.client.clone();
        let health = self.health.clone();
        let send = move |request: http::Request<Body>| {
            let client = client.clone();
            let health = health.clone();
            async move {
                let response = client.send(request).await?;
                if response.status().is_success() {
                    health.granted();
                }
                Ok::<_, kube::Error>(response)
            }
        };
        Client::new(tower::service_fn(send), self.client.default_namespace())
    }

    fn input_for(&self, event: Event<SlimNode>) -> Input {
        match event {
            Event::Init => Input::ListStarted,
            Event::InitApply(slim) | Event::Apply(slim) => Input::NodeSeen(self.cut_down(slim.node)),
            Event::InitDone => Input::ListFinished,
            Event::Delete(slim) => Input::NodeDeleted(slim.node.metadata.name),
        }
    }

    fn cut_down(&self, mut node: Node) -> SeenNode {
        let labels = std::mem::take(&mut node.metadata.labels);
        let read = |key| Some((Str::new_static(key), labels.get(key)?.clone()));
        node.metadata.labels = keys::READ_BY_CONTROLLER.into_iter().filter_map(read).collect();
        if !node.is_uninitialized() {
            node.spec.taints = Vec::new();
        }
        SeenNode {
            node,
            is_managed: self.selector.matches_labels(&labels),
            has_labels: !labels.is_empty(),
        }
    }
}

fn cause_of(error: watcher::Error) -> kube::Error {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error,
        WatchError(status) => kube::Error::Api(status),
        other => kube::Error::Service(other.into()),
    }
}

/// A node as kube's watcher wants it: a few hundred bytes, where the API's own type takes tens of thousands.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Node")]
struct SlimNode {
    metadata: ObjectMeta,
    node: Node,
}

impl From<Node> for SlimNode {
    fn from(mut node: Node) -> Self {
        node.trim();
        node.status.allocatable = Default::default();
        node.status.node_info = Default::default();
        node.status.conditions = Vec::new();
        node.status.declared_features = Vec::new();
        node.spec.unschedulable = false;
        let resource_version = Some(node.metadata.resource_version.to_string());
        Self {
            metadata: ObjectMeta {
                resource_version,
                ..Default::default()
            },
            node,
        }
    }
}

impl k8s_openapi::Resource for SlimNode {
    const API_VERSION: &str = "v1";
    const GROUP: &str = "";
    const KIND: &str = "Node";
    const VERSION: &str = "v1";
    const URL_PATH_SEGMENT: &str = "nodes";
    type Scope = k8s_openapi::ClusterResourceScope;
}

impl k8s_openapi::Metadata for SlimNode {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
