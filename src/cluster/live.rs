//! Reads lists from the API server into a cluster: read-only, and decoded while the next page travels.

use anyhow::Result;
use indicatif::ProgressBar;
use kube::Client;
use kube::api::ListParams;
use zonewise_topology::model::{AUTOSCALER_STATUS, Cluster, Coverage, Kind, Object};
use zonewise_topology::state;

use super::fetch::{Batch, Covered, Fetcher, Item};

pub(super) const PAGE_SIZE: u32 = 1000;
const LISTS_AT_ONCE: usize = 8;
/// About a page of pods, so that the API server can start on the next.
const BATCHES_AHEAD: usize = 128;

/// One list to fetch.
#[derive(Clone)]
pub struct List {
    pub(super) kind: Kind,
    pub(super) namespace: Option<String>,
    pub(super) params: ListParams,
    /// Whether it has every object of its kind that reports read.
    pub(super) whole: bool,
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

    pub fn autoscaler_status() -> Self {
        Self::all(Kind::ConfigMap).with_field("metadata.name", AUTOSCALER_STATUS)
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
    pub async fn read(&self, cluster: Cluster, lists: impl IntoIterator<Item = List>) -> Result<Cluster> {
        let lists = lists.into_iter().collect();
        self.decode(cluster, |fetcher| async move { fetcher.lists(lists).await }).await
    }

    /// Adds the selectors found in custom resources. See `Cluster::custom` for the groups that were refused.
    pub async fn search_custom_resources(&self, cluster: Cluster) -> Result<Cluster> {
        self.decode(cluster, |fetcher| async move { fetcher.custom_resources().await }).await
    }

    async fn decode<F>(&self, mut cluster: Cluster, fetch: impl FnOnce(Fetcher) -> F) -> Result<Cluster>
    where
        F: Future<Output = Result<Covered>>,
    {
        let (batches, mut received) = tokio::sync::mpsc::channel::<Batch>(BATCHES_AHEAD);
        let Self { client, admit, progress } = self.clone();
        let fetching = fetch(Fetcher { client, batches, lists_at_once: LISTS_AT_ONCE });
        let decoder = tokio::task::spawn_blocking(move || {
            while let Some(batch) = received.blocking_recv() {
                for item in batch.decode() {
                    cluster.recognised += 1;
                    match item? {
                        Item::Known(object) if admit(&object) => cluster.add(object),
                        Item::Custom(object) if !object.selectors.is_empty() => cluster.custom.add(object),
                        _ => {}
                    }
                }
                progress.set_message(format!(
                    "reading {}: {} objects so far",
                    batch.kind.title(),
                    cluster.recognised
                ));
            }
            cluster.sort();
            anyhow::Ok(cluster)
        });
        let covered = fetching.await;
        // A decoding error comes first: it is why the fetching stopped.
        let mut cluster = decoder.await??;
        covered?.record_in(&mut cluster);
        Ok(cluster)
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
