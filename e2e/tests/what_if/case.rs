//! What a real cluster did, and the file that keeps it.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use zonewise_e2e::outage::Counts;

#[derive(Deserialize, Serialize)]
pub struct Case {
    pub seed: u64,
    /// The dump from before any change.
    pub cluster: Value,
    pub before: Counts,
    pub waiting: Counts,
    pub outcomes: Vec<Outcome>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Outcome {
    /// The flags of `what-if` for all that was done since the dump.
    pub flags: Vec<String>,
    /// The `List` that `--apply=-` reads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifests: Option<Value>,
    pub after: Counts,
    /// The pods that have no node.
    pub waiting: Counts,
    /// The workloads whose ready pods were all on the nodes that failed or were drained.
    pub exposed: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drained: Option<bool>,
}

impl Case {
    pub fn append_to(&self, path: &Path) -> Result<()> {
        let line = serde_json::to_string(self)? + "\n";
        let file = File::options().create(true).append(true).open(path);
        file.and_then(|mut file| file.write_all(line.as_bytes()))
            .with_context(|| format!("cannot write to {}", path.display()))
    }
}

pub fn read_all(path: &Path) -> Result<Vec<Case>> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let parse =
        |(line, number)| serde_json::from_str(line).with_context(|| format!("line {number} is not a case"));
    text.lines().zip(1..).map(parse).collect()
}
