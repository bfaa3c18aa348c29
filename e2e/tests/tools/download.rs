//! The path for a machine without micromamba, against a local file server.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use axum::Router;
use http::{StatusCode, Uri};
use tempfile::TempDir;
use zonewise_e2e::{Command, Server, Tool, Toolbox, run};

const PROGRAM: &str = "#!/bin/sh\necho downloaded\n";
const ARCH: &str = if cfg!(target_arch = "aarch64") {
    "arm64"
} else {
    "amd64"
};

/// Serves a folder's files by their names alone, to a toolbox that finds nothing on its own.
struct Upstream {
    files: TempDir,
    requests: Arc<AtomicUsize>,
    toolbox: Toolbox,
    _cache: TempDir,
    _server: Server,
}

impl Upstream {
    async fn start() -> Result<Self> {
        let (files, cache, requests) = (TempDir::new()?, TempDir::new()?, Arc::<AtomicUsize>::default());
        let (folder, counter) = (files.path().to_owned(), requests.clone());
        let server = Server::start(Router::new().fallback(move |uri: Uri| {
            counter.fetch_add(1, Ordering::Relaxed);
            let name = uri.path().rsplit('/').next().unwrap_or_default();
            std::future::ready(fs::read(folder.join(name)).map_err(|_| StatusCode::NOT_FOUND))
        }))
        .await?;
        let toolbox = Toolbox {
            search_path: Vec::new(),
            cache: cache.path().to_owned(),
            mirror: Some(server.url()),
        };
        Ok(Self {
            files,
            requests,
            toolbox,
            _cache: cache,
            _server: server,
        })
    }

    fn file(&self, name: &str) -> PathBuf {
        self.files.path().join(name)
    }

    async fn shell(&self, script: &str) -> Result<()> {
        run(Command::new("sh").args(["-ec", script]).current_dir(&self.files))
            .await?
            .success()
            .map(drop)
    }

    /// As Kubernetes publishes: the bare program, and a bare digest beside it.
    async fn publish_kubectl(&self) -> Result<()> {
        fs::write(self.file("kubectl"), PROGRAM)?;
        self.shell("sha256sum kubectl | head -c 64 > kubectl.sha256")
            .await
    }
}

async fn output_of(program: &Path) -> Result<String> {
    run(&mut Command::new(program)).await?.success()
}

#[tokio::test]
async fn a_program_is_downloaded_once_however_many_ask_at_once() -> Result<()> {
    let upstream = Upstream::start().await?;
    upstream.publish_kubectl().await?;

    let paths = futures::future::try_join_all((0..4).map(|_| upstream.toolbox.find(Tool::Kubectl))).await?;

    for path in paths {
        assert_eq!(output_of(&path).await?, "downloaded\n");
    }
    assert_eq!(
        upstream.requests.load(Ordering::Relaxed),
        2,
        "one for the digest and one for the program"
    );
    Ok(())
}

#[tokio::test]
async fn an_archive_is_checked_against_its_own_line_of_the_list_and_unpacked() -> Result<()> {
    let upstream = Upstream::start().await?;
    fs::write(upstream.file("etcd"), PROGRAM)?;
    let stem = format!("etcd-v3.6.5-linux-{ARCH}");
    let pack = format!(
        "install -D etcd {stem}/etcd; tar czf {stem}.tar.gz {stem}; sha256sum etcd *.gz > SHA256SUMS"
    );
    upstream.shell(&pack).await?;

    assert_eq!(
        output_of(&upstream.toolbox.find(Tool::Etcd).await?).await?,
        "downloaded\n"
    );
    Ok(())
}

#[tokio::test]
async fn a_download_with_a_bad_checksum_is_refused_and_not_cached() -> Result<()> {
    let upstream = Upstream::start().await?;
    upstream.publish_kubectl().await?;
    fs::write(upstream.file("kubectl"), "#!/bin/sh\necho damaged\n")?;

    let error = upstream
        .toolbox
        .find(Tool::Kubectl)
        .await
        .expect_err("the digest differs");
    assert!(format!("{error:#}").contains("has the checksum"), "{error:#}");

    upstream.publish_kubectl().await?;
    assert_eq!(
        output_of(&upstream.toolbox.find(Tool::Kubectl).await?).await?,
        "downloaded\n"
    );
    Ok(())
}

#[tokio::test]
async fn a_missing_release_says_how_to_supply_the_program() -> Result<()> {
    let upstream = Upstream::start().await?;
    let error = format!(
        "{:#}",
        upstream
            .toolbox
            .find(Tool::KubeApiserver)
            .await
            .expect_err("nothing is published")
    );
    assert!(
        error.contains("kube-apiserver") && error.contains("KUBEBUILDER_ASSETS") && error.contains("404"),
        "{error}"
    );
    Ok(())
}

#[tokio::test]
async fn a_program_on_the_search_path_is_used_without_a_download() -> Result<()> {
    let mut upstream = Upstream::start().await?;
    upstream.publish_kubectl().await?;
    upstream
        .toolbox
        .search_path
        .push(upstream.files.path().to_owned());

    assert_eq!(
        upstream.toolbox.find(Tool::Kubectl).await?,
        upstream.file("kubectl")
    );
    assert_eq!(upstream.requests.load(Ordering::Relaxed), 0);
    Ok(())
}
