//! The Kubernetes API as JSON in and JSON out.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use http::Request;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::request::Builder;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};
use zonewise_builders::definition;
use zonewise_builders::read::text;

use crate::{Labels, eventually, eventually_some};

const CONCURRENT_CREATES: usize = 16;
pub(crate) const MERGE_PATCH: &str = "application/merge-patch+json";

/// A client. Paths are the API's own, with any query: `/api/v1/pods?labelSelector=app%3Dweb`.
#[derive(Clone)]
pub struct Api(kube::Client);

impl Api {
    pub async fn connect(kubeconfig: &Path) -> Result<Self> {
        Self::connect_with(kubeconfig, true).await
    }

    /// A client that hands a 429 to its caller, where [`Api::connect`]'s would wait and try again.
    pub(crate) async fn connect_without_retries(kubeconfig: &Path) -> Result<Self> {
        Self::connect_with(kubeconfig, false).await
    }

    async fn connect_with(kubeconfig: &Path, retries: bool) -> Result<Self> {
        let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
        let mut config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        // Loopback is never behind the user's HTTPS_PROXY.
        config.proxy_url = None;
        config.default_retry = retries;
        Ok(Self(config.try_into()?))
    }

    pub fn client(&self) -> kube::Client {
        self.0.clone()
    }

    pub(crate) async fn send(&self, request: Builder, body: Option<&Value>) -> Result<Value> {
        let request = request.body(body.map(serde_json::to_vec).transpose()?.unwrap_or_default())?;
        let what = format!("{} {}", request.method(), request.uri());
        self.0.request(request).await.context(what)
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.send(Request::get(path), None).await
    }

    /// Like [`Api::get`], with `None` for a 404.
    pub async fn find(&self, path: &str) -> Result<Option<Value>> {
        match self.get(path).await {
            Err(error) if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 404) => {
                Ok(None)
            }
            found => found.map(Some),
        }
    }

    pub async fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(items(self.get(path).await?))
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.send(
            Request::post(path).header(CONTENT_TYPE, "application/json"),
            Some(body),
        )
        .await
    }

    /// Creates an object. One of a namespaced kind must name its namespace.
    pub async fn create(&self, object: &Value) -> Result<Value> {
        self.post(&collection_of(object), object).await
    }

    pub async fn create_all(&self, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        let create = |object| async move { self.create(&object).await.map(drop) };
        stream::iter(objects)
            .map(create)
            .buffer_unordered(CONCURRENT_CREATES)
            .try_collect()
            .await
    }

    /// Creates or updates an object by server-side apply.
    pub async fn apply(&self, object: &Value) -> Result<Value> {
        let request = Request::patch(format!("{}?fieldManager=harness&force=true", path_of(object)));
        self.send(
            request.header(CONTENT_TYPE, "application/apply-patch+yaml"),
            Some(object),
        )
        .await
    }

    /// Sends a JSON merge patch.
    pub async fn patch(&self, path: &str, patch: &Value) -> Result<Value> {
        self.send(
            Request::patch(path).header(CONTENT_TYPE, MERGE_PATCH),
            Some(patch),
        )
        .await
    }

    /// Deletes with no grace period, as no kubelet is there to confirm a pod's end.
    pub async fn delete(&self, path: &str) -> Result<()> {
        let request = Request::delete(path).header(CONTENT_TYPE, "application/json");
        self.send(request, Some(&json!({"gracePeriodSeconds": 0})))
            .await
            .map(drop)
    }

    /// Installs a cluster-scoped custom resource that takes any content.
    pub async fn serve(&self, group: &str, version: &str, kind: &str) -> Result<()> {
        let plural = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)).plural;
        self.create(&definition(group, version, kind, &plural, "Cluster"))
            .await?;
        let path = format!("/apis/{group}/{version}/{plural}");
        eventually("the custom resource to be served", async || {
            Ok(self.find(&path).await?.is_some())
        })
        .await
    }

    pub async fn labels(&self, node: &str) -> Result<Labels> {
        Ok(labels_of(&self.get(&format!("/api/v1/nodes/{node}")).await?))
    }

    /// Sets a node's labels; a `null` removes one.
    pub async fn set_labels(&self, node: &str, labels: Value) -> Result<()> {
        self.patch(
            &format!("/api/v1/nodes/{node}"),
            &json!({"metadata": {"labels": labels}}),
        )
        .await
        .map(drop)
    }

    /// Every node's labels, by node name.
    pub async fn all_labels(&self) -> Result<BTreeMap<String, Labels>> {
        let only_metadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
        let nodes = items(
            self.send(Request::get("/api/v1/nodes").header(ACCEPT, only_metadata), None)
                .await?,
        );
        Ok(nodes
            .iter()
            .map(|node| (text(&node["metadata"]["name"]).to_owned(), labels_of(node)))
            .collect())
    }

    pub async fn wait_for_label(&self, node: &str, key: &str, value: &str) -> Result<()> {
        let has_it = async || {
            Ok(self
                .labels(node)
                .await?
                .get(key)
                .is_some_and(|found| found == value))
        };
        eventually(&format!("{key}={value} on {node}"), has_it).await
    }

    /// The Events with this reason, in all namespaces.
    pub async fn events(&self, reason: &str) -> Result<Vec<Value>> {
        self.list(&format!(
            "/apis/events.k8s.io/v1/events?fieldSelector=reason%3D{reason}"
        ))
        .await
    }

    pub async fn wait_for_event(&self, reason: &str, regarding: &str) -> Result<Value> {
        eventually_some(&format!("a {reason} Event about {regarding}"), async || {
            Ok(self
                .events(reason)
                .await?
                .into_iter()
                .find(|event| event["regarding"]["name"] == regarding))
        })
        .await
    }
}

/// An object's own path in the API.
pub fn path_of(object: &Value) -> String {
    format!("{}/{}", collection_of(object), text(&object["metadata"]["name"]))
}

fn collection_of(object: &Value) -> String {
    let api_version = text(&object["apiVersion"]);
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let plural = ApiResource::from_gvk(&GroupVersionKind::gvk("", "", text(&object["kind"]))).plural;
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/{root}/{api_version}/namespaces/{namespace}/{plural}"),
        None => format!("/{root}/{api_version}/{plural}"),
    }
}

fn items(mut list: Value) -> Vec<Value> {
    list["items"]
        .as_array_mut()
        .map(std::mem::take)
        .unwrap_or_default()
}

fn labels_of(object: &Value) -> Labels {
    let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
    labels
        .map(|(key, value)| (key.clone(), text(value).to_owned()))
        .collect()
}
