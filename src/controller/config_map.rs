//! Reads, writes and watches one ConfigMap in the controller's namespace, with rights on its name alone.

use std::collections::BTreeMap;

use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use kube::api::Api;
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};

use super::connection::WATCH_SECONDS;
use super::leader::{Gate, Write, WriteError, Written};

pub struct OwnConfigMap {
    pub name: &'static str,
    pub client: Client,
    pub gate: Gate,
}

pub struct Stored {
    pub metadata: Written,
    pub data: BTreeMap<String, String>,
}

impl OwnConfigMap {
    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    fn api(&self) -> Api<ConfigMap> {
        Api::default_namespaced(self.client.clone())
    }

    pub async fn read(&self) -> kube::Result<Option<Stored>> {
        Ok(self.api().get_opt(self.name).await?.map(|map| Stored {
            metadata: Written {
                uid: map.metadata.uid.unwrap_or_default().into(),
                resource_version: map.metadata.resource_version.unwrap_or_default().into(),
            },
            data: map.data.unwrap_or_default(),
        }))
    }

    /// Changes the version that was `read`, or creates the ConfigMap. Those of `old_keys` that `data` lacks are removed.
    pub async fn write(
        &self,
        read: Option<&Written>,
        data: BTreeMap<String, String>,
        old_keys: impl IntoIterator<Item = &str>,
    ) -> Result<Written, WriteError> {
        let collection = format!("/api/v1/namespaces/{}/configmaps", self.namespace());
        let write = match read {
            Some(read) => {
                let removals = old_keys.into_iter().map(|key| (key.to_owned(), Value::Null));
                let data: Value = removals
                    .chain(data.into_iter().map(|(key, value)| (key, value.into())))
                    .collect();
                let patch = json!({"metadata": {"resourceVersion": read.resource_version}, "data": data});
                Write::merge_patch(&collection, self.name, &patch)
            }
            None => {
                let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": self.name}, "data": data});
                Write::apply(&collection, self.name, &map)
            }
        };
        self.gate.write(write).await
    }

    pub fn changes(&self) -> Changes {
        use watcher::Event::{Apply, Delete, InitDone};
        let config = watcher::Config::default().fields(&format!("metadata.name={}", self.name));
        let events = watcher(self.api(), config.timeout(WATCH_SECONDS)).default_backoff();
        let changes =
            events.filter(|event| std::future::ready(matches!(event, Ok(Apply(_) | Delete(_) | InitDone))));
        Changes(changes.map(drop).boxed())
    }
}

pub struct Changes(BoxStream<'static, ()>);

impl Changes {
    /// Waits until the ConfigMap may have changed. Changes that have piled up count as one.
    pub async fn next(&mut self) {
        self.0.next().await;
        while let Some(Some(())) = self.0.next().now_or_never() {}
    }
}
