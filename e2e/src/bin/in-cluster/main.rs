//! `make test-in-cluster`: the image and the chart on a real kubelet with containerd. Needs root.
//!
//! The program installs what it needs, and then runs itself again inside namespaces of its own.

mod csi;
mod image;
mod kubelet;
mod release;
mod sandbox;
mod story;

use anyhow::{Context, Result, ensure};
use zonewise_e2e::{Command, Tool, project_root, run};

/// Each file that we need, and the Debian package that has it.
const SYSTEM_PACKAGES: [(&str, &str); 6] = [
    ("/usr/bin/buildah", "buildah"),
    ("/usr/bin/containerd", "containerd"),
    ("/usr/sbin/runc", "runc"),
    ("/usr/lib/cni/loopback", "containernetworking-plugins"),
    ("/sbin/ip", "iproute2"),
    (image::CA_BUNDLE, "ca-certificates"),
];

#[tokio::main]
async fn main() -> Result<()> {
    ensure!(
        rustix::process::geteuid().is_root(),
        "a kubelet needs root: run this as root"
    );
    if sandbox::is_inside() {
        sandbox::seal().await?;
        return story::tell().await;
    }
    prepare().await?;
    sandbox::run_self_inside().await
}

/// Everything that needs a network, which the sandbox lacks.
async fn prepare() -> Result<()> {
    let missing = SYSTEM_PACKAGES
        .iter()
        .filter(|(file, _)| !std::path::Path::new(file).exists());
    let packages: Vec<_> = missing.map(|&(_, package)| package).collect();
    if !packages.is_empty() {
        println!("installing {}", packages.join(", "));
        exec("apt-get", &["update"]).await?;
        let mut install = Command::new("apt-get");
        install
            .args(["install", "--yes", "--no-install-recommends"])
            .args(packages);
        run(install.env("DEBIAN_FRONTEND", "noninteractive"))
            .await?
            .success()?;
    }

    use Tool::{Etcd, Helm, KubeApiserver, KubeControllerManager, KubeScheduler, Kubectl, Kubelet};
    for tool in [
        Etcd,
        KubeApiserver,
        KubeScheduler,
        KubeControllerManager,
        Kubelet,
        Kubectl,
        Helm,
    ] {
        tool.path().await?;
    }

    // The image's build starts from this target folder, and so compiles no dependency again.
    let mut build = Command::new("cargo");
    build
        .args(["build", "--release", "--locked"])
        .current_dir(project_root());
    ensure!(build.status().await?.success(), "the release build failed");
    Ok(())
}

/// Runs a program that must succeed, and returns what it printed.
async fn exec(program: &str, args: &[&str]) -> Result<String> {
    let output = run(Command::new(program).args(args).current_dir(project_root())).await?;
    output
        .success()
        .with_context(|| format!("{program} {}", args.join(" ")))
}
