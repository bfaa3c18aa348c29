use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

/// Writes a kubeconfig with one context, named `test`.
pub(crate) fn write_kubeconfig(file: &Path, cluster: &Value, user: &Value, namespace: &str) -> Result<()> {
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
        "current-context": "test",
    });
    Ok(std::fs::write(file, kubeconfig.to_string())?)
}
