//! Saves a generated cluster as one `List`, with its keys in kubectl's order.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;

use crate::cluster::Cluster;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Yaml => "yaml",
        }
    }
}

pub fn write(folder: &Path, cluster: &Cluster, format: Format) -> Result<PathBuf> {
    let path = folder.join(format!("cluster-{}.{}", cluster.nodes.len(), format.extension()));
    let (head, between, tail) = match format {
        Format::Json => (r#"{"apiVersion":"v1","items":["#, ",\n", "],\"kind\":\"List\"}\n"),
        Format::Yaml => ("apiVersion: v1\nitems:\n", "", "kind: List\n"),
    };
    let mut file = BufWriter::new(File::create(&path)?);
    let mut prefix = head;
    cluster.generate(|object| {
        let text = match format {
            Format::Json => serde_json::to_string(&object)?,
            Format::Yaml => serde_saphyr::to_string(&[object].as_slice())?,
        };
        write!(file, "{prefix}{text}")?;
        prefix = between;
        Ok(())
    })?;
    file.write_all(tail.as_bytes())?;
    file.flush()?;
    Ok(path)
}
