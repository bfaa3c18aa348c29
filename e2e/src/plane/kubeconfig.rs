use std::path::Path;

use anyhow::Result;
use serde_json::Value;

/// Writes a kubeconfig with one context, named `test`.
pub(crate) fn write_kubeconfig(file: &Path, cluster: &Value, user: &Value, namespace: &str) -> Result<()> {
    let kubeconfig = zonewise_builders::kubeconfig(cluster, user, namespace);
    Ok(std::fs::write(file, kubeconfig.to_string())?)
}
