//! Keeps the ConfigMap from which the chart's admission policy gives pods their zone ID.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use tracing::{debug, warn};
use zonewise_topology::pod_zones::{NAME, NodeZoneIds};

use super::config_map::OwnConfigMap;
use super::handle::IndexHandle;
use super::index::Index;
use super::leader::WriteError;
use super::retry::Retry;

/// A burst of joins shares one write, and a node is still covered within a second.
const PAUSE_AFTER_WRITE: Duration = Duration::from_millis(600);
/// Changes that need no write must not cost a read each.
const PAUSE_AFTER_READ: Duration = Duration::from_millis(100);

pub struct Publisher {
    pub map: OwnConfigMap,
    pub index: IndexHandle,
}

impl Publisher {
    /// Publishes again whenever a node or the ConfigMap changes.
    pub async fn run(&self, mut retry: Retry) -> ! {
        let mut changes = self.map.changes();
        loop {
            let started = Instant::now();
            let revision = self.index.read(Index::revision);
            match self.publish().await {
                Ok(has_written) => {
                    retry.reset();
                    let pause = if has_written {
                        PAUSE_AFTER_WRITE
                    } else {
                        PAUSE_AFTER_READ
                    };
                    tokio::time::sleep_until((started + pause).into()).await;
                    tokio::select! {
                        () = changes.next() => {}
                        () = self.index.wait_until(|index| index.revision() != revision) => {}
                    }
                }
                Err(error) => retry.after_failure(started, &error.to_string()).await,
            }
        }
    }

    /// Says whether it had to write.
    pub async fn publish(&self) -> Result<bool> {
        // Before the nodes are listed, all would seem to be gone.
        self.index.wait_until(Index::is_listed).await;
        let stored = self.map.read().await.map_err(WriteError::from)?;
        let no_data = BTreeMap::new();
        let old = stored.as_ref().map_or(&no_data, |stored| &stored.data);
        let published = NodeZoneIds::decode(old)?;
        let mut ids = self
            .index
            .read(|index| index.zone_ids(&published, Instant::now()));
        let left_out = ids.truncate();
        let new = ids.encode();
        if new == *old {
            return Ok(false);
        }
        if left_out > 0 {
            warn!("the ConfigMap {NAME} has no room for {left_out} nodes, whose pods get no zone ID");
        }
        let version = stored.as_ref().map(|stored| &stored.metadata);
        self.map
            .write(version, new, old.keys().map(String::as_str))
            .await?;
        debug!("published the nodes' zone IDs");
        Ok(true)
    }
}
