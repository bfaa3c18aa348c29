//! Reads what `-f` names.

use std::io::BufRead;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use walkdir::WalkDir;
use zonewise_topology::model::{Cluster, Document, Origin, Origins};
use zonewise_topology::text::shell_word;

use super::text;

const NOTHING_USABLE: &str = "no Kubernetes or Nomad object that zonewise reads; give it the output of `zonewise snapshot`, \
                              `kubectl get -o json` or `nomad job inspect`";

fn title(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

pub fn read(paths: &[PathBuf]) -> Result<Cluster> {
    let mut cluster = Cluster::default();
    let mut origins = Origins::default();
    for path in paths {
        let before = cluster.recognised;
        origins.add(read_path(path, &mut cluster)?).with_context(|| title(path))?;
        ensure!(cluster.recognised > before, "{}: {NOTHING_USABLE}", title(path));
    }
    let titles = || paths.iter().map(|path| title(path)).collect::<Vec<_>>().join(", ");
    let has_selectors = cluster.custom.iter().next().is_some();
    ensure!(
        !cluster.coverage.is_empty() || !cluster.nomad.is_empty() || has_selectors,
        "{}: {NOTHING_USABLE}",
        titles()
    );
    cluster.sort();
    Ok(cluster)
}

/// One cluster's dump may be a document, a file or a folder, so each is held against its like.
fn read_path(path: &Path, cluster: &mut Cluster) -> Result<Origin> {
    let mut folders = Origins::default();
    for in_one_folder in files_at(path)?.chunk_by(|a, b| a.parent() == b.parent()) {
        let mut files = Origins::default();
        for file in in_one_folder {
            read_file(file, cluster)
                .and_then(|origin| Ok(files.add(origin)?))
                .with_context(|| title(file))?;
        }
        folders.add(files.into_whole()).with_context(|| title(path))?;
    }
    Ok(folders.into_whole())
}

/// The path itself, or the JSON and YAML files under it. Hidden ones are editors' and archivers' litter.
fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let is_shown = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let is_data = |file: &Path| {
        file.extension().is_some_and(|found| {
            ["json", "yaml", "yml"].iter().any(|known| found.eq_ignore_ascii_case(known))
        })
    };
    let entries =
        WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown);
    let paths = entries.map(|entry| Ok(entry?.into_path())).collect::<Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|file| file.is_file() && is_data(file)).collect())
}

pub fn hcl_advice(file: &str) -> String {
    format!(
        "zonewise reads Nomad jobs as JSON, and this is HCL. Run: nomad job run -output {} | zonewise explain --nomad -f -",
        shell_word(file),
    )
}

fn is_hcl(path: &Path, start: &[u8]) -> bool {
    let start = String::from_utf8_lossy(start);
    let is_named_so = path.extension().is_some_and(|extension| extension == "hcl" || extension == "nomad");
    (is_named_so && !start.trim_start().starts_with('{'))
        || start.lines().any(|line| line.starts_with("job \""))
}

fn read_file(path: &Path, cluster: &mut Cluster) -> Result<Origin> {
    let mut text = text::open(path)?;
    let mut documents = Origins::default();
    let mut add = |document: Result<Document>| {
        let document = document?;
        cluster.merge(document.cluster);
        anyhow::Ok(documents.add(document.origin)?)
    };
    let explain = |error: serde_json::Error| match error.is_eof() {
        true => anyhow!("the file is cut short: {error}"),
        false => text::without_values(&error),
    };
    ensure!(
        !is_hcl(path, text.reader.fill_buf()?),
        hcl_advice(if path == Path::new("-") { "FILE".into() } else { title(path) }.as_str())
    );
    if text::is_json(&mut text)? {
        for document in serde_json::Deserializer::from_reader(text.reader).into_iter() {
            add(document.map_err(explain))?;
        }
    } else {
        text::yaml_documents(&mut text).try_for_each(add)?;
    }
    Ok(documents.into_whole())
}
