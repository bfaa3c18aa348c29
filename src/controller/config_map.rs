//! Reads, writes and watches one ConfigMap in the controller's namespace, with rights on its name alone.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use kube::api::Api;
use serde_json::{Value, json};

use super::changes::Changes;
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
        Changes::of(self.api(), self.name)
    }
}
