//! Keeps the ZoneIdTable in step with the nodes.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use kube::Client;
use kube::api::{Api, ApiResource, GroupVersionKind};
use kube::core::{NotUsed, Object};
use serde_json::json;
use tracing::{debug, info, warn};
use zonewise_model::keys::OWN_GROUP as GROUP;
use zonewise_model::state::NAME;
use zonewise_topology::pod_zones::ZoneIdTable;

use crate::controller::changes::Changes;
use crate::controller::handle::IndexHandle;
use crate::controller::index::Index;
use crate::controller::leader::{Gate, Write, WriteError};
use crate::controller::retry::Retry;

/// A burst of joins shares one write, and a name is still withdrawn within a second.
const PAUSE_AFTER_WRITE: Duration = Duration::from_millis(300);
/// Changes that need no write must not cost a pass over all nodes each.
const PAUSE_AFTER_CHECK: Duration = Duration::from_millis(100);

pub struct Publisher {
    pub client: Client,
    pub gate: Gate,
    pub index: IndexHandle,
}

impl Publisher {
    /// Publishes again whenever a node or the table changes.
    pub async fn run(&self, mut retry: Retry) -> ! {
        let mut changes = Changes::of(self.api(), NAME);
        loop {
            let started = Instant::now();
            match self.follow_nodes(&mut changes).await {
                Ok(()) => retry.reset(),
                Err(error) => retry.after_failure(started, &error.to_string()).await,
            }
        }
    }

    /// Ends once the stored table may have changed, and must be read again.
    async fn follow_nodes(&self, changes: &mut Changes) -> Result<()> {
        let stored = self.read().await?;
        loop {
            let started = tokio::time::Instant::now();
            let revision = self.index.read(Index::revision);
            if self.update(stored.as_ref()).await? {
                tokio::time::sleep_until(started + PAUSE_AFTER_WRITE).await;
                return Ok(());
            }
            tokio::time::sleep_until(started + PAUSE_AFTER_CHECK).await;
            tokio::select! {
                () = changes.next() => return Ok(()),
                () = self.index.wait_until(|index| index.revision() != revision) => {}
            }
        }
    }

    pub async fn publish(&self) -> Result<()> {
        let stored = self.read().await?;
        self.update(stored.as_ref()).await.map(drop)
    }

    pub async fn read(&self) -> Result<Option<ZoneIdTable>, WriteError> {
        Ok(self.api().get_opt(NAME).await?.map(|stored| stored.spec))
    }

    /// Says whether it had to write.
    async fn update(&self, stored: Option<&ZoneIdTable>) -> Result<bool> {
        // Before the nodes are listed, all would seem to be gone.
        self.index.wait_until(Index::is_listed).await;
        let empty = ZoneIdTable::default();
        let old = stored.unwrap_or(&empty);
        let mut new = self.index.read(|index| index.zone_ids(old, Instant::now()));
        let left_out = new.truncate();
        if new == *old {
            return Ok(false);
        }
        match self.gate.write(write_of(&new, stored.is_some())).await {
            Err(error) if stored.is_none() && error.status() == Some(404) => {
                bail!("the cluster does not serve ZoneIdTables: install the chart with podZoneId=true")
            }
            written => written?,
        };
        debug!("published the zone IDs for pods");
        log_withdrawals(old, &new);
        if left_out > 0 {
            warn!("the ZoneIdTable has no room for {left_out} nodes, whose pods get no zone ID");
        }
        Ok(true)
    }

    fn api(&self) -> Api<Object<ZoneIdTable, NotUsed>> {
        Api::all_with(self.client.clone(), &resource())
    }
}

fn resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, "v1", "ZoneIdTable"))
}

fn write_of(table: &ZoneIdTable, exists: bool) -> Write {
    let resource = resource();
    let collection = format!("/apis/{}/{}", resource.api_version, resource.plural);
    if exists {
        let replace = json!([{"op": "replace", "path": "/spec", "value": table}]);
        return Write::json_patch(&collection, NAME, &replace);
    }
    let object = json!({
        "apiVersion": resource.api_version, "kind": resource.kind, "metadata": {"name": NAME}, "spec": table,
    });
    Write::apply(&collection, NAME, &object)
}

fn log_withdrawals(old: &ZoneIdTable, new: &ZoneIdTable) {
    for (node, entry) in &new.nodes {
        if entry.withdraws_zone && old.zones.contains_key(&entry.zone) {
            info!(
                node = node.as_str(),
                "this node contradicts the zone table, or is in no known account, \
                 so pods in {} now get their zone ID by node",
                entry.zone
            );
        }
    }
}
