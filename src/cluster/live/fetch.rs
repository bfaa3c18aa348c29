//! Lists objects side by side and in pages, and hands them on in small batches as they arrive.

use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use kube::Client;
use kube::api::ListParams;
use tokio::sync::mpsc::Sender;
use zonewise_model::{Cluster, Coverage, GroupCoverage, Kind, Str};

use super::discovery::{self, Resource};
use super::listing::{Batch, Failure, ItemKind, List, PAGE_SIZE};
use super::page::Page;
use crate::cluster::access;

pub const PAGE_TIMEOUT: Duration = Duration::from_secs(90);

/// How much was read. It counts only once every batch has been decoded.
pub enum Covered {
    /// With the namespace, where only that one was allowed.
    Kind(Kind, Coverage, Option<Str>),
    Discovery(Coverage),
    Group(Str, GroupCoverage),
}

impl Covered {
    pub fn record_in(self, cluster: &mut Cluster) {
        let custom = &mut cluster.custom;
        match self {
            Self::Kind(kind, coverage, only_namespace) => {
                cluster.cover(kind, coverage);
                cluster.only_namespace = cluster.only_namespace.take().or(only_namespace);
            }
            Self::Discovery(coverage) => custom.discovery = custom.discovery.max(Some(coverage)),
            // A group is read only if all its resources are.
            Self::Group(group, coverage) => {
                let known = custom.groups.entry(group).or_insert(coverage);
                *known = coverage.min(*known);
            }
        }
    }
}

pub struct Fetcher {
    pub client: Client,
    pub batches: Sender<Batch>,
    pub lists_at_once: usize,
    /// Of each list.
    pub pages_at_once: usize,
    pub page_timeout: Duration,
    /// Where to list what is refused across the cluster.
    pub own_namespace: Option<String>,
}

impl Fetcher {
    /// A list that the API server refuses is no error: it is recorded as refused.
    pub async fn lists(&self, lists: Vec<List>) -> Result<Vec<Covered>> {
        let reads: Vec<_> = lists.into_iter().map(|list| self.known(list)).collect();
        let reads = stream::iter(reads).buffer_unordered(self.lists_at_once);
        let covered: Vec<Option<Covered>> = reads.try_collect().await?;
        Ok(covered.into_iter().flatten().collect())
    }

    /// Every custom resource. A group that cannot be listed is no error: it is recorded as such.
    pub async fn custom_resources(&self) -> Result<Vec<Covered>> {
        let served = match discovery::served(&self.client).await {
            Ok(served) => served,
            Err(error) if access::status(&error) == Some(403) => {
                return Ok(vec![Covered::Discovery(Coverage::Refused)]);
            }
            Err(error) => return Err(Failure::Api(error).explain("API groups")),
        };
        let reads = Vec::from_iter(served.resources.into_values().map(|one| self.custom(one)));
        let reads = stream::iter(reads).buffer_unordered(self.lists_at_once);
        let mut covered: Vec<Covered> = reads.collect().await;
        covered.extend(
            served
                .groups
                .into_iter()
                .map(|(group, how)| Covered::Group(group, how)),
        );
        covered.push(Covered::Discovery(Coverage::All));
        Ok(covered)
    }

    async fn known(&self, list: List) -> Result<Option<Covered>> {
        let kind = list.kind;
        let read = async |namespace: Option<&String>| {
            let version = match kind.is_custom() {
                true => discovery::version_of(&self.client, kind).await?,
                false => kind.api_version().to_owned(),
            };
            let root = if kind.group().is_empty() { "api" } else { "apis" };
            let scope = namespace
                .map(|namespace| format!("namespaces/{namespace}/"))
                .unwrap_or_default();
            let path = format!("/{root}/{version}/{scope}{}", kind.plural());
            self.pages(&ItemKind::Known(kind), &path, list.params.clone())
                .await
        };
        let mut outcome = read(list.namespace.as_ref()).await;
        let is_refused = outcome
            .as_ref()
            .is_err_and(|failure| failure.status() == Some(403));
        if is_refused && list.is_optional {
            return Ok(None);
        }
        // These are of no use in part: a driver reports capacity in its own namespace.
        let has_parts = kind.is_namespaced() && ![Kind::CSIStorageCapacity, Kind::Event].contains(&kind);
        let fallback = self
            .own_namespace
            .as_ref()
            .filter(|_| is_refused && has_parts && list.namespace.is_none());
        if fallback.is_some() {
            outcome = read(fallback).await;
        }
        let coverage = match outcome {
            Ok(()) if list.whole && fallback.is_none() => Coverage::All,
            Ok(()) => Coverage::Some,
            Err(failure) => match failure.status() {
                Some(403) => Coverage::Refused,
                // Kubernetes serves DeviceClasses from 1.34 on.
                Some(404) if kind.is_custom() || kind == Kind::DeviceClass => Coverage::All,
                _ => return Err(failure.explain(kind.plural())),
            },
        };
        let is_needed_in_full = kind == Kind::Pod || (list.whole && kind != Kind::ConfigMap);
        let only_namespace = fallback
            .filter(|_| coverage == Coverage::Some && is_needed_in_full)
            .map(Str::from);
        Ok(Some(Covered::Kind(kind, coverage, only_namespace)))
    }

    async fn custom(&self, Resource { kind, path }: Resource) -> Covered {
        let group = kind.group().clone();
        let params = ListParams::default().limit(PAGE_SIZE);
        let read = self.pages(&ItemKind::Custom(kind), &path, params).await;
        let coverage = match read.map_err(|failure| failure.status()) {
            // A definition that has just been deleted took its objects with it.
            Ok(()) | Err(Some(404)) => GroupCoverage::Read,
            Err(Some(403)) => GroupCoverage::Refused,
            Err(_) => GroupCoverage::Unavailable,
        };
        Covered::Group(group, coverage)
    }

    /// A page starts with the token for the next, so that one can be on its way meanwhile.
    async fn pages(&self, kind: &ItemKind, path: &str, first: ListParams) -> Result<(), Failure> {
        let open = async |params: Option<ListParams>| {
            let Some(params) = params else { return Ok(None) };
            let mut page = self.request(kind, path, &params).await?;
            let token = self.in_time(page.next_token()).await?;
            Ok(Some((page, token.map(|token| params.continue_token(&token)))))
        };
        let pages = stream::try_unfold(Some(first), open).map_ok(|page| self.in_time(page.finish()));
        pages.try_buffer_unordered(self.pages_at_once).try_collect().await
    }

    async fn request<'a>(
        &'a self,
        kind: &'a ItemKind,
        path: &str,
        params: &ListParams,
    ) -> Result<Page<'a>, Failure> {
        let request = kube::core::Request::new(path).list(params);
        let request = request.map_err(kube::Error::BuildRequest)?;
        let body = self
            .in_time(self.client.request_stream(request).err_into())
            .await?;
        Ok(Page::new(Box::pin(body), kind, &self.batches))
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let too_slow = |_| {
            Failure::Other(anyhow!(
                "the API server took over {:?}; see --request-timeout",
                self.page_timeout
            ))
        };
        tokio::time::timeout(self.page_timeout, work)
            .await
            .map_err(too_slow)?
    }
}
