//! Reads what `-f` names.

mod logs;
pub(super) mod text;
pub mod zone_map;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use walkdir::WalkDir;
use zonewise_model::text::{count, list, shell_word};
use zonewise_model::{Cluster, Document, Foreign, Kind, Origin, Origins};

use crate::report;

const NOTHING_USABLE: &str = "no Kubernetes or Nomad object that zonewise reads; give it the output of `zonewise snapshot`, \
                              `kubectl get -o json` or `nomad job inspect`";

fn title(path: &Path) -> String {
    if path == Path::new("-") {
        "standard input".into()
    } else {
        path.display().to_string()
    }
}

pub fn read(paths: &[PathBuf]) -> Result<Cluster> {
    let mut cluster = Cluster::default();
    let mut origins = Origins::default();
    for path in paths {
        let before = cluster.recognised;
        origins
            .add(read_path(path, &mut cluster)?)
            .with_context(|| title(path))?;
        ensure!(cluster.recognised > before, "{}: {NOTHING_USABLE}", title(path));
    }
    let titles = || paths.iter().map(|path| title(path)).join(", ");
    let has_selectors = cluster.custom.iter().next().is_some();
    ensure!(
        !cluster.coverage.is_empty() || !cluster.nomad.is_empty() || has_selectors,
        "{}: {NOTHING_USABLE}",
        titles()
    );
    cluster.sort();
    Ok(cluster)
}

/// Every object counts here, as one that is not modelled has to be named.
pub fn read_manifests(paths: &[PathBuf]) -> Result<Cluster> {
    let mut manifests = Cluster::default();
    for path in paths {
        let before = manifests.objects_seen();
        read_path(path, &mut manifests)?;
        ensure!(
            manifests.objects_seen() > before,
            "{}: no Kubernetes object to apply",
            title(path)
        );
    }
    manifests.sort();
    Ok(manifests)
}

fn read_path(path: &Path, cluster: &mut Cluster) -> Result<Origin> {
    if path.is_dir() {
        read_folder(path, cluster)
    } else {
        read_file(path, cluster).with_context(|| title(path))
    }
}

/// One cluster's dump may be a document, a file or a folder, so each is held against its like.
fn read_folder(path: &Path, cluster: &mut Cluster) -> Result<Origin> {
    let (files, mut passed_over) = files_under(path)?;
    let mut folders = Origins::default();
    for in_one_folder in files.chunk_by(|a, b| a.parent() == b.parent()) {
        let mut origins = Origins::default();
        for file in in_one_folder {
            let before = cluster.recognised;
            match read_file(file, cluster) {
                Ok(origin) if cluster.recognised > before => {
                    origins.add(origin).with_context(|| title(file))?
                }
                Err(error) if is_ours(file) => return Err(error.context(title(file))),
                _ => passed_over.push(file.clone()),
            }
        }
        folders.add(origins.into_whole()).with_context(|| title(path))?;
    }
    if !passed_over.is_empty() {
        let names = passed_over
            .iter()
            .map(|file| file.strip_prefix(path).unwrap_or(file).display());
        report::note(&format!(
            "passing over {} in {} with nothing that zonewise reads: {}",
            count(passed_over.len(), "file"),
            title(path),
            list(names, 3),
        ));
    }
    Ok(folders.into_whole())
}

/// The JSON and YAML files, and the links that lead nowhere. Hidden ones are editors' and archivers' litter.
fn files_under(folder: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let is_shown = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let is_data = |file: &Path| {
        file.extension().is_some_and(|found| {
            ["json", "yaml", "yml"]
                .iter()
                .any(|known| found.eq_ignore_ascii_case(known))
        })
    };
    let (mut files, mut broken_links) = (Vec::new(), Vec::new());
    for entry in WalkDir::new(folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_shown)
    {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_data(entry.path()) => {
                files.push(entry.into_path())
            }
            Ok(_) => {}
            Err(error) => match error.path().filter(|path| path.is_symlink()) {
                Some(link) => broken_links.push(link.to_owned()),
                None => return Err(error.into()),
            },
        }
    }
    Ok((files, broken_links))
}

/// Whether a file that could not be read shows a kind that zonewise reads. One that cannot be opened may have any.
fn is_ours(path: &Path) -> bool {
    let Ok(file) = std::fs::File::open(path) else {
        return true;
    };
    // A warning may stand before JSON, and YAML may be damaged in one document and go on to one of ours.
    let names_our_kind = |line: Vec<u8>| {
        let line = String::from_utf8_lossy(&line);
        let name = line
            .strip_prefix("kind:")
            .or(line.trim_start().strip_prefix(r#""kind":"#));
        let kind = name.and_then(|name| Kind::identify(None, name.trim().trim_matches(['"', ','])));
        kind.is_some_and(|kind| kind != Kind::ConfigMap)
    };
    let probe = || text::each_document(text::open(path)?, |Foreign| Ok(()));
    // What a failed kubectl leaves behind.
    let is_named_for_a_kind = Kind::ALL
        .iter()
        .any(|kind| path.file_stem().is_some_and(|stem| stem == kind.plural()));
    let is_failed_dump = is_named_for_a_kind && file.metadata().is_ok_and(|file| file.len() == 0);
    is_failed_dump
        || probe().is_err_and(|error| error.to_string().contains(Foreign::IS_KNOWN))
        || BufReader::new(file)
            .split(b'\n')
            .map_while(Result::ok)
            .any(names_our_kind)
}

pub fn hcl_advice(file: &str) -> String {
    format!(
        "zonewise reads Nomad jobs as JSON, and this is HCL. Run: nomad job run -output {} | zonewise explain --nomad -f -",
        shell_word(file),
    )
}

fn is_hcl(path: &Path, start: &[u8]) -> bool {
    let start = String::from_utf8_lossy(start);
    let is_named_so = path
        .extension()
        .is_some_and(|extension| extension == "hcl" || extension == "nomad");
    (is_named_so && !start.trim_start().starts_with('{'))
        || start.lines().any(|line| line.starts_with("job \""))
}

fn read_file(path: &Path, cluster: &mut Cluster) -> Result<Origin> {
    let mut text = text::open(path)?;
    let name = if path == Path::new("-") {
        "FILE".into()
    } else {
        title(path)
    };
    ensure!(!is_hcl(path, text.reader.fill_buf()?), hcl_advice(&name));
    let mut origins = Origins::default();
    text::each_document(text, |document: Document| {
        cluster.merge(document.cluster);
        Ok(origins.add(document.origin)?)
    })?;
    Ok(origins.into_whole())
}
