//! Finds the programs that the tests run, and installs those that are missing.

mod catalog;
mod download;

use std::env;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio::process::Command;

use crate::run;
use catalog::Package;
pub use catalog::Tool;

impl Tool {
    pub async fn path(self) -> Result<PathBuf> {
        Toolbox::from_env()?.find(self).await
    }

    pub async fn command(self) -> Result<Command> {
        Ok(Command::new(self.path().await?))
    }
}

/// Where programs are looked for, and where missing ones go.
pub struct Toolbox {
    /// Searched first, for the tool itself and then for a package manager that has it.
    pub search_path: Vec<PathBuf>,
    pub cache: PathBuf,
    /// Serves `https://HOST/PATH` as `MIRROR/HOST/PATH`, for upstream releases.
    pub mirror: Option<String>,
}

impl Toolbox {
    /// Reads `KUBEBUILDER_ASSETS`, `PATH`, `XDG_CACHE_HOME` and `E2E_DOWNLOAD_MIRROR`.
    pub fn from_env() -> Result<Self> {
        let lists = ["KUBEBUILDER_ASSETS", "PATH"].into_iter().filter_map(env::var_os);
        let user_cache = env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".cache")))
            .context("set HOME or XDG_CACHE_HOME, so that tools can be cached")?;
        Ok(Self {
            search_path: lists
                .flat_map(|list| env::split_paths(&list).collect::<Vec<_>>())
                .collect(),
            cache: user_cache.join("zonewise"),
            mirror: env::var("E2E_DOWNLOAD_MIRROR").ok(),
        })
    }

    /// The tool's path, after installing it if need be. Safe to call from many processes at once.
    pub async fn find(&self, tool: Tool) -> Result<PathBuf> {
        if let Some(path) = self.search(tool.program()) {
            return Ok(path);
        }
        // The link is made last, so an interrupted installation is never taken for a finished one.
        let link = self
            .cache
            .join("bin")
            .join(tool.release_name())
            .join(tool.program());
        if link.exists() {
            return Ok(link);
        }
        let _lock = self.lock().await?;
        if !link.exists() {
            let installed = self.install(tool).await.with_context(|| {
                format!(
                    "cannot install {}; put it on PATH or in KUBEBUILDER_ASSETS",
                    tool.program()
                )
            })?;
            empty_folder(link.parent().context("the link is in a folder")?)?;
            symlink(installed, &link)?;
        }
        Ok(link)
    }

    fn search(&self, program: &str) -> Option<PathBuf> {
        self.search_path
            .iter()
            .map(|folder| folder.join(program))
            .find(|path| path.is_file())
    }

    async fn lock(&self) -> Result<File> {
        fs::create_dir_all(&self.cache)?;
        let file = File::create(self.cache.join("lock"))?;
        Ok(tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await??)
    }

    async fn install(&self, tool: Tool) -> Result<PathBuf> {
        eprintln!("installing {} into {}", tool.program(), self.cache.display());
        let folder = self.cache.join("packages").join(tool.release_name());
        empty_folder(&folder)?;
        let package = tool.package();
        let Some(manager) = self.search(package.manager()) else {
            let release = tool
                .release()?
                .with_context(|| format!("it needs {}", package.manager()))?;
            return release.install(&folder, self.mirror.as_deref()).await;
        };
        let bin = match package {
            Package::Conda(spec) => conda(&manager, &spec, &folder).await?,
            Package::Python(spec) => venv(&manager, &spec, &folder).await?,
            Package::Debian(name) => unpack_deb(&manager, name, &folder).await?,
        };
        Ok(bin.join(tool.program()))
    }
}

fn empty_folder(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    Ok(fs::create_dir_all(folder)?)
}

async fn conda(micromamba: &Path, spec: &str, folder: &Path) -> Result<PathBuf> {
    let prefix = folder.join("env");
    let create = [
        "create",
        "--yes",
        "--quiet",
        "--override-channels",
        "--channel=conda-forge",
        spec,
        "--prefix",
    ];
    run(Command::new(micromamba).args(create).arg(&prefix))
        .await?
        .success()?;
    Ok(prefix.join("bin"))
}

async fn venv(python: &Path, spec: &str, folder: &Path) -> Result<PathBuf> {
    let bin = folder.join("bin");
    run(Command::new(python).args(["-m", "venv"]).arg(folder))
        .await?
        .success()?;
    run(Command::new(bin.join("pip"))
        .args(["install", "--quiet"])
        .args(spec.split(' ')))
    .await?
    .success()?;
    Ok(bin)
}

/// Unpacks a package without installing it. Package lists of our own make root unnecessary.
async fn unpack_deb(apt_get: &Path, name: &str, folder: &Path) -> Result<PathBuf> {
    let state = tempfile::tempdir()?;
    fs::create_dir(state.path().join("partial"))?;
    let options =
        ["Dir::State::Lists", "Dir::Cache"].map(|key| format!("-o{key}={}", state.path().display()));
    for action in [&["update"][..], &["download", name]] {
        run(Command::new(apt_get)
            .args(&options)
            .args(action)
            .current_dir(folder))
        .await?
        .success()?;
    }
    let deb = fs::read_dir(folder)?
        .next()
        .context("apt-get downloaded nothing")??
        .path();
    run(Command::new("dpkg").arg("--extract").arg(&deb).arg(folder))
        .await?
        .success()?;
    fs::remove_file(deb)?;
    Ok(folder.join("usr/bin"))
}
