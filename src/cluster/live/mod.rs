//! Reads lists from the API server into a cluster: read-only, and decoded while the next page travels.

mod discovery;
mod fetch;
#[cfg(feature = "controller")]
pub mod for_switch;
mod items;
mod listing;
pub mod one_pod;
mod page;
mod terminating;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish};
use kube::Client;
use zonewise_model::{Cluster, Kind, Time, Version};

use fetch::{Covered, Fetcher, PAGE_TIMEOUT};
pub use listing::List;
use listing::{Batch, Item};

const LISTS_AT_ONCE: usize = 8;
/// The API server encodes and compresses a page on one core.
const PAGES_AT_ONCE: usize = 4;
/// About a page of pods, so that the API server can start on the next.
const BATCHES_AHEAD: usize = 128;

#[derive(Clone)]
pub struct Reader {
    client: Client,
    progress: ProgressBar,
    page_timeout: Duration,
    /// Where to list what is refused across the cluster.
    pub own_namespace: Option<String>,
}

impl Reader {
    pub fn new(client: Client, page_timeout: Option<Duration>) -> Self {
        let progress = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        Self {
            client,
            progress,
            page_timeout: page_timeout.unwrap_or(PAGE_TIMEOUT),
            own_namespace: None,
        }
    }

    /// A cluster that has only the API server's version. Where that is not told, the kubelets' stand in.
    pub async fn version(&self) -> Cluster {
        let info = tokio::time::timeout(self.page_timeout, self.client.apiserver_version()).await;
        let mut cluster = Cluster::default();
        cluster.server_version = info
            .ok()
            .and_then(Result::ok)
            .and_then(|info| Version::parse(&info.git_version));
        cluster
    }

    /// Adds `lists` to `cluster`. A list that the API server refuses is no error: see [`Cluster::coverage`].
    pub async fn read(&self, cluster: Cluster, lists: impl IntoIterator<Item = List>) -> Result<Cluster> {
        let lists = lists.into_iter().collect();
        self.decode(cluster, |fetcher| async move { fetcher.lists(lists).await })
            .await
    }

    /// Adds the selectors found in custom resources. See `Cluster::custom` for the groups that were refused.
    pub async fn search_custom_resources(&self, cluster: Cluster) -> Result<Cluster> {
        self.decode(cluster, |fetcher| async move { fetcher.custom_resources().await })
            .await
    }

    async fn decode<F>(&self, mut cluster: Cluster, fetch: impl FnOnce(Fetcher) -> F) -> Result<Cluster>
    where
        F: Future<Output = Result<Vec<Covered>>>,
    {
        let (batches, mut received) = tokio::sync::mpsc::channel::<Batch>(BATCHES_AHEAD);
        let progress = self.progress.clone();
        let fetching = fetch(Fetcher {
            client: self.client.clone(),
            batches,
            lists_at_once: LISTS_AT_ONCE,
            pages_at_once: PAGES_AT_ONCE,
            page_timeout: self.page_timeout,
            own_namespace: self.own_namespace.clone(),
        });
        let decoder = tokio::task::spawn_blocking(move || {
            while let Some(batch) = received.blocking_recv() {
                for item in batch.decode() {
                    cluster.recognised += 1;
                    match item? {
                        Item::Known(object) => cluster.add(object),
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
        let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
        cluster.clock = cluster.clock.max(Time::from_unix(now.try_into()?));
        for part in covered? {
            part.record_in(&mut cluster);
        }
        Ok(cluster)
    }
}

/// Fails unless all of `kinds` could be listed.
pub fn require(cluster: &Cluster, kinds: &[Kind]) -> Result<()> {
    let refused = kinds.iter().filter(|kind| cluster.was_refused(**kind));
    let refused: Vec<&str> = refused.map(|kind| kind.plural()).collect();
    anyhow::ensure!(
        refused.is_empty(),
        "the API server forbids you to list {}; ask for the RBAC verb `list` on them, \
         pass -n with a namespace where you have it, or ask for a `zonewise snapshot` to read with -f",
        refused.join(", "),
    );
    Ok(())
}
