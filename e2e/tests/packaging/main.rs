//! The chart, the manifest, config/ and the workflow, each checked by the program that will read it.

mod alerts;
mod chart;
mod deploy;
mod installed_binary;
mod lint;
mod policy;
mod rights;

use anyhow::{Context, Result};
use serde_json::Value;
use zonewise_e2e::{Output, Tool, project_root, run};

/// Runs a tool in the project's root, as the docs do.
async fn run_in_root(tool: Tool, args: &[&str]) -> Result<Output> {
    run(tool.command().await?.args(args).current_dir(project_root())).await
}

fn read_text(path: &str) -> Result<String> {
    std::fs::read_to_string(project_root().join(path)).with_context(|| format!("reading {path}"))
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Result<&'a Value> {
    objects
        .iter()
        .find(|object| object["kind"] == kind)
        .with_context(|| format!("no {kind} was rendered"))
}

fn pod_template(objects: &[Value]) -> Result<&Value> {
    Ok(&of_kind(objects, "Deployment")?["spec"]["template"])
}

fn container_args(objects: &[Value]) -> Result<Vec<String>> {
    Ok(serde_json::from_value(
        pod_template(objects)?["spec"]["containers"][0]["args"].clone(),
    )?)
}

/// Renders the chart with values that would be awkward to spell with `--set`.
async fn render_values(values: &Value) -> Result<Vec<Value>> {
    let file = tempfile::NamedTempFile::new()?;
    serde_json::to_writer(&file, values)?;
    zonewise_e2e::render_chart(&["--values", &file.path().to_string_lossy()]).await
}
