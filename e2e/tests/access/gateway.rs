//! A stand-in for whatever answers in an API server's place, and a kubeconfig that leads to it.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::Router;
use axum::response::{IntoResponse, Response};
use http::HeaderMap;
use http::header::AUTHORIZATION;
use serde_json::{Value, json};
use tempfile::TempDir;
use zonewise_e2e::{Server, Zonewise};

pub struct Gateway {
    pub server: Server,
    shown: Arc<Mutex<Vec<String>>>,
    dir: TempDir,
}

impl Gateway {
    /// `answer` gets each request's headers, and how many requests came before it.
    pub async fn start(
        answer: impl Fn(&HeaderMap, usize) -> Response + Clone + Send + Sync + 'static,
    ) -> Result<Self> {
        let shown = Arc::<Mutex<Vec<String>>>::default();
        let log = shown.clone();
        let serve = async move |headers: HeaderMap| {
            let mut log = log.lock().expect("no holder panics");
            log.push(authorization(&headers).to_owned());
            answer(&headers, log.len() - 1)
        };
        Ok(Self {
            server: Server::start(Router::new().fallback(serve)).await?,
            shown,
            dir: TempDir::new()?,
        })
    }

    /// Each request's `Authorization`.
    pub fn shown(&self) -> Vec<String> {
        self.shown.lock().expect("no holder panics").clone()
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn as_user(&self, user: &Value) -> Result<Zonewise> {
        let file = self.file("kubeconfig");
        let cluster = json!({"server": self.server.url()});
        std::fs::write(&file, kubeconfig(&cluster, user).to_string())?;
        Ok(Zonewise::offline().env("KUBECONFIG", file))
    }
}

pub fn kubeconfig(cluster: &Value, user: &Value) -> Value {
    json!({
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "me", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "me"}}],
        "current-context": "test",
    })
}

pub fn authorization(headers: &HeaderMap) -> &str {
    let value = headers.get(AUTHORIZATION);
    value.and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub fn empty_list() -> Response {
    json!({"kind": "List", "metadata": {"resourceVersion": "1"}, "items": []})
        .to_string()
        .into_response()
}

/// An exec plugin that is a shell script. `credential STATUS` prints an ExecCredential.
pub fn plugin(script: &str) -> Value {
    let version = "client.authentication.k8s.io/v1";
    let credential = format!(
        r#"credential() {{ echo '{{"apiVersion": "{version}", "kind": "ExecCredential", "status": '"$1}}"; }}"#
    );
    json!({"apiVersion": version, "interactiveMode": "Never", "command": "/bin/sh", "args": ["-c", format!("{credential}; {script}")]})
}
