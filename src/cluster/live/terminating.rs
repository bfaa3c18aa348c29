//! Finds running pods that are being deleted. No field selector can, and whole pods are thirty times the size of
//! the table that `kubectl get pods` prints.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use zonewise_model::Str;

use super::Reader;
use super::listing::Failure;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Table {
    column_definitions: Vec<Column>,
    rows: Option<Vec<Row>>,
}

#[derive(Deserialize)]
struct Column {
    name: Str,
}

#[derive(Deserialize)]
struct Row {
    cells: Vec<Value>,
}

impl Reader {
    /// The API server's cache answers, as a pod has to be minutes overdue to count.
    pub async fn nodes_with_terminating_pods(&self, namespace: Option<&str>) -> Result<BTreeSet<Str>> {
        let scope = namespace
            .map(|namespace| format!("namespaces/{namespace}/"))
            .unwrap_or_default();
        let request = http::Request::get(format!(
            "/api/v1/{scope}pods?includeObject=None&resourceVersion=0"
        ))
        .header(
            http::header::ACCEPT,
            "application/json;as=Table;v=v1;g=meta.k8s.io",
        )
        .body(Vec::new())?;
        let reply = tokio::time::timeout(self.page_timeout, self.client.request_text(request)).await;
        let reply = reply.context("cannot list pods: the API server took too long; see --request-timeout")?;
        let text = reply.map_err(|error| Failure::Api(error).explain("pods"))?;
        nodes_in(&text).context("cannot list pods: the API server's table of them is not the usual one")
    }
}

fn nodes_in(text: &str) -> Option<BTreeSet<Str>> {
    let table: Table = serde_json::from_str(text).ok()?;
    let column = |name: &str| {
        table
            .column_definitions
            .iter()
            .position(|column| column.name == name)
    };
    let (status, node) = (column("Status")?, column("Node")?);
    let is_terminating = |row: &&Row| {
        row.cells
            .get(status)
            .is_some_and(|cell| cell == "Terminating" || cell == "Unknown")
    };
    let rows = table.rows.iter().flatten().filter(is_terminating);
    rows.map(|row| row.cells.get(node)?.as_str().map(Str::from))
        .collect()
}
