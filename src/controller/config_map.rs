//! Reads, writes and watches the controller's ConfigMap, with rights on its name alone.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use kube::api::Api;
use serde_json::json;
use zonewise_model::state::NAME;

use super::changes::Changes;
use super::leader::{Gate, Write, WriteError, Written};

pub struct OwnConfigMap {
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
        Ok(self.api().get_opt(NAME).await?.map(|map| Stored {
            metadata: Written {
                uid: map.metadata.uid.unwrap_or_default().into(),
                resource_version: map.metadata.resource_version.unwrap_or_default().into(),
            },
            data: map.data.unwrap_or_default(),
        }))
    }

    /// Changes the version that was `read`, or creates the ConfigMap.
    pub async fn write(
        &self,
        read: Option<&Written>,
        data: BTreeMap<String, String>,
    ) -> Result<Written, WriteError> {
        let collection = format!("/api/v1/namespaces/{}/configmaps", self.namespace());
        let write = match read {
            Some(read) => {
                // A null removes a damaged style.
                let style = data.get("style");
                let mut data = json!(data);
                data["style"] = json!(style);
                let patch = json!({"metadata": {"resourceVersion": read.resource_version}, "data": data});
                Write::merge_patch(&collection, NAME, &patch)
            }
            None => {
                let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME}, "data": data});
                Write::apply(&collection, NAME, &map)
            }
        };
        self.gate.write(write).await
    }

    pub fn changes(&self) -> Changes {
        Changes::of(self.api(), NAME)
    }
}
