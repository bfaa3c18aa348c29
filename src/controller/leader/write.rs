//! The writes that the controller makes, as requests.

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request};
use serde::Deserialize;
use serde_json::Value;
use zonewise_model::Str;
use zonewise_model::state::NAME;

use crate::cluster::access;

/// Asking for the metadata alone spares the API server from encoding a node's status.
const ONLY_METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

pub struct Write {
    method: Method,
    path: String,
    content_type: &'static str,
    body: String,
}

/// The metadata of an object, just after a write. It is empty after a delete.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Written {
    pub uid: Str,
    pub resource_version: Str,
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("this process is not the leader")]
    NotLeader,
    #[error("the API server had not answered by the time that this process stopped leading")]
    Cancelled,
    #[error("{}", access::explain(.0))]
    Api(Box<kube::Error>),
}

impl Write {
    pub fn create(collection: &str, object: &Value) -> Self {
        let path = collection.to_owned();
        Self {
            method: Method::POST,
            path,
            content_type: "application/json",
            body: object.to_string(),
        }
    }

    pub fn delete(collection: &str, name: &str) -> Self {
        Self {
            method: Method::DELETE,
            path: format!("{collection}/{name}"),
            content_type: "application/json",
            body: String::new(),
        }
    }

    pub fn json_patch(collection: &str, name: &str, operations: &Value) -> Self {
        Self::patch(collection, name, "application/json-patch+json", operations)
    }

    pub fn merge_patch(collection: &str, name: &str, patch: &Value) -> Self {
        Self::patch(collection, name, "application/merge-patch+json", patch)
    }

    /// Creates what does not exist. Unlike a create, RBAC can limit it by name.
    pub fn apply(collection: &str, name: &str, object: &Value) -> Self {
        Self::patch(collection, name, "application/apply-patch+yaml", object)
    }

    fn patch(collection: &str, name: &str, content_type: &'static str, body: &Value) -> Self {
        Self {
            method: Method::PATCH,
            path: format!("{collection}/{name}"),
            content_type,
            body: body.to_string(),
        }
    }

    pub(super) async fn send(self, client: &kube::Client) -> kube::Result<Written> {
        #[derive(Deserialize)]
        struct Reply {
            metadata: Written,
        }
        let request = Request::builder()
            .method(self.method)
            .uri(format!("{}?fieldManager={NAME}", self.path))
            .header(ACCEPT, ONLY_METADATA)
            .header(CONTENT_TYPE, self.content_type)
            .body(self.body.into_bytes())
            .map_err(kube::Error::HttpError)?;
        Ok(client.request::<Reply>(request).await?.metadata)
    }
}

impl From<kube::Error> for WriteError {
    fn from(error: kube::Error) -> Self {
        Self::Api(Box::new(error))
    }
}

impl WriteError {
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Api(error) => access::status(error),
            _ => None,
        }
    }

    /// Whether a JSON patch's test failed. Validation and admission give 422 too, but say why.
    pub fn is_failed_test(&self) -> bool {
        let Self::Api(error) = self else { return false };
        let kube::Error::Api(status) = &**error else {
            return false;
        };
        let has_causes = status
            .details
            .as_ref()
            .is_some_and(|details| !details.causes.is_empty());
        status.code == 422 && !has_causes && !status.message.contains("denied")
    }

    /// Whether the write may still land.
    pub(super) fn has_unknown_outcome(&self) -> bool {
        !matches!(self, Self::NotLeader) && matches!(self.status(), None | Some(502 | 504))
    }
}
