//! Removes what earlier releases kept for pods: a ConfigMap of nodes, and marks on stale ones.
//!
//! Nothing is carried over, as the table is made from the nodes. Until the ConfigMap goes, the chart
//! gives pods their ID from it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::ResourceExt;
use kube::api::{Api, ListParams};
use serde_json::json;
use tracing::info;

use super::Publisher;
use crate::controller::index::Index;
use crate::controller::leader::{Write, WriteError};
use crate::controller::retry::Retry;

const CONFIG_MAP: &str = "zonewise-zone-ids";
const STALE_MARK: &str = "zonewise/stale-zone-id";
/// An API server's admission looks for new kinds of resource every 30 s, and cannot read the table before.
const UNTIL_TABLE_SERVES: Duration = Duration::from_secs(35);
/// Few, so that new nodes do not wait for their labels.
const PATCHES_AT_ONCE: usize = 4;

pub struct Upgrade<'a>(pub &'a Publisher);

impl Upgrade<'_> {
    pub async fn run(&self, mut retry: Retry) {
        loop {
            let started = Instant::now();
            match self.attempt().await {
                Ok(()) => return,
                Err(error) => retry.after_failure(started, &error.to_string()).await,
            }
        }
    }

    pub async fn attempt(&self) -> Result<()> {
        self.delete_config_map().await?;
        Ok(self.remove_marks().await?)
    }

    async fn delete_config_map(&self) -> Result<()> {
        let Publisher { client, gate, index } = self.0;
        let maps = Api::<ConfigMap>::default_namespaced(client.clone());
        let found = maps.get_metadata_opt(CONFIG_MAP).await;
        if found.map_err(WriteError::from)?.is_none() {
            return Ok(());
        }
        info!("the ConfigMap {CONFIG_MAP} will be deleted once pods get their zone ID from the ZoneIdTable");
        index.wait_until(Index::has_located_all).await;
        tokio::time::sleep(UNTIL_TABLE_SERVES).await;
        ensure!(self.0.read().await?.is_some(), "there is no ZoneIdTable yet");
        let delete = Write::delete(maps.resource_url(), CONFIG_MAP);
        gate.write_unless_gone(delete).await?;
        info!("deleted the ConfigMap {CONFIG_MAP}");
        Ok(())
    }

    async fn remove_marks(&self) -> Result<(), WriteError> {
        let nodes = Api::<Node>::all(self.0.client.clone());
        let marked = nodes
            .list_metadata(&ListParams::default().labels(STALE_MARK))
            .await?;
        let unmark = json!({"metadata": {"labels": {STALE_MARK: null}}});
        let patches = marked
            .iter()
            .map(|node| Write::merge_patch(nodes.resource_url(), &node.name_any(), &unmark));
        stream::iter(patches)
            .map(|patch| self.0.gate.write_unless_gone(patch))
            .buffer_unordered(PATCHES_AT_ONCE)
            .try_collect()
            .await
    }
}
