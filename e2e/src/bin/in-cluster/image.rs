//! Builds the project's Dockerfile with buildah, on bases made from this machine: nothing is pulled.

use std::env;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use zonewise_e2e::{Command, project_root, run};

use crate::exec;
use crate::sandbox::SCRATCH;

pub const CA_BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";
pub const ZONEWISE: &str = "localhost/zonewise";
pub const PAUSE: &str = "localhost/pause";
/// The image [`PAUSE`] has it too, for pods that show their arguments.
pub const ECHO: &str = "/usr/bin/echo";
const BUILD_BASE: &str = "localhost/build-base";
const RUNTIME_BASE: &str = "localhost/runtime-base";

/// Builds the committed sources, and returns archives of that image and of a pod sandbox image.
pub async fn build() -> Result<[String; 2]> {
    // buildah would otherwise keep a lock in /etc/cni.
    fs::write(
        buildah_config(),
        format!("network.network_config_dir = '{SCRATCH}/buildah-networks'"),
    )?;
    let target = target_folder().await?;
    let toolchain = exec("rustc", &["--print", "sysroot"]).await?.trim().to_owned();
    let home = env::home_dir().context("HOME is not set")?;
    let cargo_home = env::var("CARGO_HOME").unwrap_or(format!("{}/.cargo", home.display()));

    make_build_base(&toolchain, &cargo_home).await?;
    let libraries = libraries_of(&format!("{target}/release/zonewise")).await?;
    commit(RUNTIME_BASE, &root_with("runtime", &libraries)?, &[]).await?;
    let mut tools = Vec::new();
    for program in ["/usr/bin/sleep", ECHO] {
        tools.extend(libraries_of(program).await?);
        tools.push(program.to_owned());
    }
    commit(
        PAUSE,
        &root_with("pause", &tools)?,
        &[r#"--entrypoint=["/usr/bin/sleep","infinity"]"#],
    )
    .await?;

    let mut build = buildah(&["build", "--isolation=chroot", "--pull-never", "--tag", ZONEWISE]);
    build.args([
        format!("--build-arg=BUILD_IMAGE={BUILD_BASE}"),
        format!("--build-arg=RUNTIME_IMAGE={RUNTIME_BASE}"),
        "--volume=/usr:/usr:ro".to_owned(),
        "--volume=/etc/alternatives:/etc/alternatives:ro".to_owned(),
        format!("--volume={toolchain}:{toolchain}:ro"),
        // Overlays, whose changes are dropped. Cargo's fingerprints hold the first path, so it stays.
        format!("--volume={cargo_home}:{cargo_home}:O"),
        format!("--volume={target}:/src/target:O"),
        committed_sources().await?,
    ]);
    let output = run(&mut build).await?;
    let log = format!("{}{}", output.stdout, output.stderr);
    output.success().context("building the Dockerfile")?;
    let compiled = log
        .lines()
        .filter_map(|line| line.trim().strip_prefix("Compiling ")?.split(' ').next());
    let compiled: Vec<_> = compiled.collect();
    ensure!(
        compiled.contains(&"zonewise"),
        "the image's binary was not built from its sources:\n{log}"
    );
    println!("     the image's build compiled {}", compiled.join(", "));

    Ok([archive(ZONEWISE).await?, archive(PAUSE).await?])
}

async fn target_folder() -> Result<String> {
    let metadata = exec("cargo", &["metadata", "--no-deps", "--format-version=1"]).await?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    Ok(metadata["target_directory"]
        .as_str()
        .context("cargo names no target folder")?
        .to_owned())
}

/// HEAD, with the present time on each file, so that cargo trusts nothing built from the work tree.
async fn committed_sources() -> Result<String> {
    let (archive, folder) = (format!("{SCRATCH}/sources.tar"), format!("{SCRATCH}/sources"));
    fs::create_dir(&folder)?;
    // Under sudo, the checkout belongs to another user.
    let trusted = format!("safe.directory={}", project_root().display());
    exec("git", &["-c", &trusted, "archive", "--output", &archive, "HEAD"]).await?;
    exec(
        "tar",
        &["--extract", "--touch", "--file", &archive, "--directory", &folder],
    )
    .await?;
    Ok(folder)
}

/// Stands in for the Rust image. It is nearly empty: the compilers are mounted into it.
async fn make_build_base(toolchain: &str, cargo_home: &str) -> Result<()> {
    let root = root_with("build", &[CA_BUNDLE.to_owned()])?;
    fs::create_dir(root.join("tmp"))?;
    for folder in ["bin", "lib", "lib64"] {
        symlink(format!("usr/{folder}"), root.join(folder))?;
    }
    let (path, home) = (
        format!("--env=PATH={toolchain}/bin:/usr/bin"),
        format!("--env=CARGO_HOME={cargo_home}"),
    );
    commit(BUILD_BASE, &root, &[&path, &home, "--env=CARGO_NET_OFFLINE=true"]).await
}

async fn libraries_of(program: &str) -> Result<Vec<String>> {
    let listing = exec("ldd", &[program]).await?;
    Ok(listing
        .split_whitespace()
        .filter(|word| word.starts_with('/'))
        .map(str::to_owned)
        .collect())
}

/// A root folder that holds copies of these files of this machine.
fn root_with(name: &str, files: &[String]) -> Result<PathBuf> {
    let root = Path::new(SCRATCH).join(format!("{name}-root"));
    for file in files {
        let copy = root.join(file.trim_start_matches('/'));
        fs::create_dir_all(copy.parent().context("a file is in a folder")?)?;
        fs::copy(file, copy)?;
    }
    Ok(root)
}

async fn commit(image: &str, root: &Path, config: &[&str]) -> Result<()> {
    let container = run(&mut buildah(&["from", "scratch"])).await?.success()?;
    let container = container.trim();
    run(buildah(&["copy", container]).arg(root).arg("/"))
        .await?
        .success()?;
    run(buildah(&["config"]).args(config).arg(container))
        .await?
        .success()?;
    run(&mut buildah(&["commit", "--rm", container, image]))
        .await?
        .success()
        .map(drop)
}

async fn archive(image: &str) -> Result<String> {
    let file = format!("{SCRATCH}/{}.tar", image.replace('/', "-"));
    run(&mut buildah(&[
        "push",
        image,
        &format!("docker-archive:{file}:{image}"),
    ]))
    .await?
    .success()?;
    Ok(file)
}

fn buildah(args: &[&str]) -> Command {
    let mut command = Command::new("buildah");
    command
        .arg("--storage-driver=vfs")
        .args(args)
        .env("CONTAINERS_CONF", buildah_config());
    command
}

fn buildah_config() -> String {
    format!("{SCRATCH}/containers.conf")
}
