//! Lists objects side by side and in pages, and hands them on in small batches as they arrive.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::{AsyncBufReadExt, StreamExt, TryStreamExt, stream};
use kube::Client;
use kube::api::ListParams;
use tokio::sync::mpsc::Sender;
use zonewise_topology::Str;
use zonewise_topology::model::{Cluster, Coverage, CustomKind, CustomResource, GroupCoverage, Kind, Object};

use super::discovery::{self, Resource};
use super::items::Splitter;
use super::live::{List, PAGE_SIZE};
use super::{access, text};

const PAGE_TIMEOUT: Duration = Duration::from_secs(90);
const BATCH_BYTES: usize = 64 << 10;
const THROTTLED_RETRIES: u32 = 5;

#[derive(Clone)]
pub enum ItemKind {
    Known(Kind),
    Custom(CustomKind),
}

/// Some items of one list, each as JSON.
pub struct Batch {
    pub kind: ItemKind,
    items: Vec<Vec<u8>>,
}

#[allow(clippy::large_enum_variant, reason = "items are passed on one at a time, never stored")]
pub enum Item {
    Known(Object),
    Custom(CustomResource),
}

impl Batch {
    // kube's own decoding logs a reply that it cannot read, pods' environment included.
    pub fn decode(&self) -> impl Iterator<Item = Result<Item>> {
        self.items.iter().map(|json| {
            let body = &mut serde_json::Deserializer::from_slice(json);
            let item = match &self.kind {
                ItemKind::Known(kind) => Object::decode(*kind, body).map(Item::Known),
                ItemKind::Custom(kind) => kind.decode(body).map(Item::Custom),
            };
            item.map_err(|error| text::without_values(&error))
                .with_context(|| format!("the API server's {}", self.kind.title()))
        })
    }
}

impl ItemKind {
    pub fn title(&self) -> &str {
        match self {
            Self::Known(kind) => kind.plural(),
            Self::Custom(kind) => kind.group(),
        }
    }
}

/// How much was read. It counts only once every batch has been decoded.
#[derive(Default)]
pub struct Covered {
    kinds: Vec<(Kind, Coverage)>,
    discovery: Option<Coverage>,
    groups: Vec<(Str, GroupCoverage)>,
}

impl Covered {
    pub fn record_in(self, cluster: &mut Cluster) {
        for (kind, coverage) in self.kinds {
            cluster.cover(kind, coverage);
        }
        cluster.custom.discovery = cluster.custom.discovery.max(self.discovery);
        // A group is read only if all its resources are.
        for (group, coverage) in self.groups {
            let known = cluster.custom.groups.entry(group).or_insert(coverage);
            *known = coverage.min(*known);
        }
    }
}

enum Failure {
    Api(kube::Error),
    Other(anyhow::Error),
}

impl Failure {
    fn status(&self) -> Option<u16> {
        match self {
            Self::Api(error) => access::status(error),
            Self::Other(_) => None,
        }
    }

    fn explain(self, what: &str) -> anyhow::Error {
        match self {
            Self::Api(error) => anyhow!("cannot list {what}: {}", access::explain(&error)),
            Self::Other(error) => anyhow!("cannot list {what}: {error:#}"),
        }
    }
}

pub struct Fetcher {
    pub client: Client,
    pub batches: Sender<Batch>,
    pub lists_at_once: usize,
}

impl Fetcher {
    /// A list that the API server refuses is no error: it is recorded as refused.
    pub async fn lists(&self, lists: Vec<List>) -> Result<Covered> {
        let reads: Vec<_> = lists.into_iter().map(|list| self.known(list)).collect();
        let kinds = stream::iter(reads).buffer_unordered(self.lists_at_once).try_collect().await?;
        Ok(Covered { kinds, ..Covered::default() })
    }

    /// Every custom resource. A group that cannot be listed is no error: it is recorded as such.
    pub async fn custom_resources(&self) -> Result<Covered> {
        let served = match discovery::served(&self.client).await {
            Ok(served) => served,
            Err(error) if access::status(&error) == Some(403) => {
                return Ok(Covered { discovery: Some(Coverage::Refused), ..Covered::default() });
            }
            Err(error) => return Err(Failure::Api(error).explain("API groups")),
        };
        let reads: Vec<_> = served.resources.into_values().map(|resource| self.custom(resource)).collect();
        let mut groups: Vec<_> = stream::iter(reads).buffer_unordered(self.lists_at_once).collect().await;
        groups.extend(served.groups);
        Ok(Covered { discovery: Some(Coverage::All), groups, ..Covered::default() })
    }

    async fn known(&self, list: List) -> Result<(Kind, Coverage)> {
        let kind = list.kind;
        let read = async {
            let version = match kind.is_custom() {
                true => self.served_version(kind).await.map_err(Failure::Api)?,
                false => kind.api_version().to_owned(),
            };
            let root = if kind.group().is_empty() { "api" } else { "apis" };
            let scope =
                list.namespace.map(|namespace| format!("namespaces/{namespace}/")).unwrap_or_default();
            let path = format!("/{root}/{version}/{scope}{}", kind.plural());
            self.pages(&ItemKind::Known(kind), &path, list.params).await
        };
        let coverage = match read.await {
            Ok(()) if list.whole => Coverage::All,
            Ok(()) => Coverage::Some,
            Err(failure) => match failure.status() {
                Some(403) => Coverage::Refused,
                Some(404) if kind.is_custom() => Coverage::All,
                _ => return Err(failure.explain(kind.plural())),
            },
        };
        Ok((kind, coverage))
    }

    async fn custom(&self, resource: Resource) -> (Str, GroupCoverage) {
        let group = resource.kind.group().clone();
        let path = format!("/apis/{}/{}", resource.api_version, resource.plural);
        let read =
            self.pages(&ItemKind::Custom(resource.kind), &path, ListParams::default().limit(PAGE_SIZE)).await;
        let coverage = match read.map_err(|failure| failure.status()) {
            // A definition that has just been deleted took its objects with it.
            Ok(()) | Err(Some(404)) => GroupCoverage::Read,
            Err(Some(403)) => GroupCoverage::Refused,
            Err(_) => GroupCoverage::Unavailable,
        };
        (group, coverage)
    }

    async fn pages(&self, kind: &ItemKind, path: &str, mut params: ListParams) -> Result<(), Failure> {
        let mut throttled = 0;
        loop {
            let too_slow =
                |_| Failure::Other(anyhow!("the API server took over {} s", PAGE_TIMEOUT.as_secs()));
            match tokio::time::timeout(PAGE_TIMEOUT, self.page(kind, path, &params))
                .await
                .map_err(too_slow)?
            {
                Ok(None) => return Ok(()),
                Ok(token) => params.continue_token = token,
                Err(Failure::Api(kube::Error::Api(status)))
                    if status.code == 429 && throttled < THROTTLED_RETRIES =>
                {
                    throttled += 1;
                    let seconds =
                        status.details.as_ref().map_or(1, |details| details.retry_after_seconds.clamp(1, 30));
                    tokio::time::sleep(Duration::from_secs(seconds.into())).await;
                }
                Err(failure) => return Err(failure),
            }
        }
    }

    /// Sends on one page's items, and returns the token for the next.
    async fn page(
        &self,
        kind: &ItemKind,
        path: &str,
        params: &ListParams,
    ) -> Result<Option<String>, Failure> {
        let request = kube::core::Request::new(path).list(params);
        let request = request.map_err(|error| Failure::Api(kube::Error::BuildRequest(error)))?;
        let mut body = pin!(self.client.request_stream(request).await.map_err(Failure::Api)?);
        let mut splitter = Splitter::default();
        let mut items = Vec::new();
        let mut unsent = 0;
        loop {
            let chunk =
                body.fill_buf().await.map_err(|error| Failure::Api(kube::Error::ReadEvents(error)))?;
            let length = chunk.len().min(BATCH_BYTES);
            splitter.push(&chunk[..length], &mut items);
            body.consume_unpin(length);
            unsent += length;
            if !items.is_empty() && (unsent >= BATCH_BYTES || length == 0) {
                let batch = Batch { kind: kind.clone(), items: std::mem::take(&mut items) };
                self.batches
                    .send(batch)
                    .await
                    .map_err(|_| Failure::Other(anyhow!("decoding has stopped")))?;
                unsent = 0;
            }
            if length == 0 {
                return splitter.finish().map_err(Failure::Other);
            }
        }
    }

    /// Discovery is open to all, so this tells a group that is not served (404) from a list that is forbidden.
    async fn served_version(&self, kind: Kind) -> kube::Result<String> {
        let request = http::Request::get(format!("/apis/{}", kind.group()))
            .body(Vec::new())
            .map_err(kube::Error::HttpError)?;
        let group: k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroup =
            self.client.request(request).await?;
        let mut served = group.versions.into_iter().map(|version| version.group_version);
        let known = served.any(|version| version == kind.api_version());
        Ok(group
            .preferred_version
            .filter(|_| !known)
            .map_or_else(|| kind.api_version().to_owned(), |version| version.group_version))
    }
}
