//! Lists objects from the API server: read-only, in pages, and decoded while the next page travels.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use kube::Client;
use kube::api::ListParams;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use zonewise_topology::model::{Cluster, Coverage, Decoder, Kind, Object};
use zonewise_topology::state;

use super::{access, text};

const PAGE_SIZE: u32 = 1000;
const LISTS_AT_ONCE: usize = 4;
const PAGE_TIMEOUT: Duration = Duration::from_secs(90);

/// One list to fetch.
#[derive(Clone)]
pub struct List {
    kind: Kind,
    namespace: Option<String>,
    params: ListParams,
    /// Whether it has every object of its kind that reports read.
    whole: bool,
}

impl List {
    pub fn all(kind: Kind) -> Self {
        let params = ListParams::default().limit(PAGE_SIZE);
        let params = if kind == Kind::ConfigMap {
            params.fields(&format!("metadata.name={}", state::NAME))
        } else {
            params
        };
        Self { kind, namespace: None, params, whole: true }
    }

    pub fn in_namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), whole: false, ..self }
    }

    /// Field selectors escape these three characters, so a name stays a name.
    pub fn with_field(self, field: &str, value: &str) -> Self {
        let value = value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        Self { params: self.params.fields(&format!("{field}={value}")), whole: false, ..self }
    }

    pub fn with_labels(self, selector: &str) -> Self {
        Self { params: self.params.labels(selector), whole: false, ..self }
    }

    /// Lets the API server answer from its cache, which indexes pods by node. etcd would scan them all.
    pub fn cached(mut self) -> Self {
        self.params.limit = None;
        Self { params: self.params.match_any(), ..self }
    }
}

enum Fetched {
    Page(Kind, Vec<u8>),
    Done(Kind, Coverage),
}

#[derive(Clone)]
pub struct Reader {
    client: Client,
    admit: fn(&Object) -> bool,
    progress: ProgressBar,
}

impl Reader {
    /// Keeps only the objects that `admit` accepts.
    pub fn new(client: Client, admit: fn(&Object) -> bool) -> Self {
        Self { client, admit, progress: ProgressBar::hidden() }
    }

    pub fn showing(self, progress: ProgressBar) -> Self {
        Self { progress, ..self }
    }

    /// Adds `lists` to `cluster`. A list that the API server refuses is no error: see [`Cluster::coverage`].
    pub async fn read(&self, mut cluster: Cluster, lists: impl IntoIterator<Item = List>) -> Result<Cluster> {
        let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
        let Self { admit, progress, .. } = self.clone();
        let decoder = tokio::task::spawn_blocking(move || {
            while let Some(fetched) = receiver.blocking_recv() {
                match fetched {
                    Fetched::Done(kind, coverage) => cluster.cover(kind, coverage),
                    Fetched::Page(kind, page) => {
                        let decoded = Decoder::trusting(&mut cluster, admit)
                            .deserialize(&mut serde_json::Deserializer::from_slice(&page));
                        decoded
                            .map_err(|error| text::without_values(&error))
                            .with_context(|| format!("the API server's {}", kind.plural()))?;
                        progress.set_message(format!(
                            "reading {}: {} objects so far",
                            kind.plural(),
                            cluster.recognised
                        ));
                    }
                }
            }
            cluster.sort();
            Ok(cluster)
        });
        let lists: Vec<_> = lists.into_iter().map(|list| self.pages(list).boxed()).collect();
        let mut pages = stream::iter(lists).flatten_unordered(LISTS_AT_ONCE);
        while let Some(fetched) = pages.try_next().await? {
            if sender.send(fetched).await.is_err() {
                break;
            }
        }
        drop(sender);
        decoder.await?
    }

    fn pages(&self, list: List) -> impl Stream<Item = Result<Fetched>> + '_ {
        enum Next {
            Page(Option<String>),
            Done,
            End,
        }
        stream::try_unfold((list, Next::Page(None)), move |(list, next)| async move {
            let kind = list.kind;
            let done = |coverage| (Fetched::Done(kind, coverage), Next::End);
            let (fetched, next) = match next {
                Next::End => return Ok(None),
                Next::Done => done(if list.whole { Coverage::All } else { Coverage::Some }),
                Next::Page(token) => {
                    match tokio::time::timeout(PAGE_TIMEOUT, self.page(&list, token)).await {
                        Ok(Ok(page)) => {
                            let next =
                                continue_token(&page).map_or(Next::Done, |token| Next::Page(Some(token)));
                            (Fetched::Page(kind, page), next)
                        }
                        Ok(Err(error)) => match access::status(&error) {
                            Some(403) => done(Coverage::Refused),
                            Some(404) if kind.is_custom() => done(Coverage::All),
                            _ => {
                                return Err(anyhow!(
                                    "cannot list {}: {}",
                                    kind.plural(),
                                    access::explain(&error)
                                ));
                            }
                        },
                        Err(_) => {
                            return Err(anyhow!(
                                "the API server took over {} s to list {}",
                                PAGE_TIMEOUT.as_secs(),
                                kind.plural()
                            ));
                        }
                    }
                }
            };
            Ok(Some((fetched, (list, next))))
        })
    }

    async fn page(&self, list: &List, continue_token: Option<String>) -> kube::Result<Vec<u8>> {
        let kind = list.kind;
        let version =
            if kind.is_custom() { self.served_version(kind).await? } else { kind.api_version().to_owned() };
        let root = if kind.group().is_empty() { "api" } else { "apis" };
        let scope =
            list.namespace.as_ref().map(|namespace| format!("namespaces/{namespace}/")).unwrap_or_default();
        let request = kube::core::Request::new(format!("/{root}/{version}/{scope}{}", kind.plural()));
        let request = request
            .list(&ListParams { continue_token, ..list.params.clone() })
            .map_err(kube::Error::BuildRequest)?;
        // kube's own decoding logs a reply that it cannot read, pods' environment included.
        let mut page = Vec::new();
        futures::io::copy_buf(self.client.request_stream(request).await?, &mut page)
            .await
            .map_err(kube::Error::ReadEvents)?;
        Ok(page)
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

/// Fails unless all of `kinds` could be listed.
pub fn require(cluster: &Cluster, kinds: &[Kind]) -> Result<()> {
    let refused = kinds.iter().filter(|kind| cluster.coverage.get(kind) == Some(&Coverage::Refused));
    let refused: Vec<&str> = refused.map(|kind| kind.plural()).collect();
    anyhow::ensure!(
        refused.is_empty(),
        "the API server forbids you to list {} across the cluster; ask for the RBAC verb `list` on them, \
         or for a `zonewise snapshot` to read with -f",
        refused.join(", "),
    );
    Ok(())
}

/// Reads only as far as the list's metadata, so that the next page can be asked for at once.
fn continue_token(page: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Metadata {
        r#continue: Option<String>,
    }
    struct Peek<'a>(&'a mut Option<String>);
    impl<'de> Visitor<'de> for Peek<'_> {
        type Value = ();

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a list")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
            while map.next_key::<&str>()?.is_some_and(|key| key != "metadata") {
                map.next_value::<IgnoredAny>()?;
            }
            *self.0 = map.next_value::<Metadata>()?.r#continue;
            Ok(())
        }
    }
    let mut token = None;
    // Stopping early is an error to serde_json. A real fault shows when the page is decoded.
    let _ = serde_json::Deserializer::from_slice(page).deserialize_map(Peek(&mut token));
    token.filter(|token| !token.is_empty())
}
