//! Keeps the kubelet and containerd from changing the machine.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, bail, ensure};
use tokio::signal::unix::{SignalKind, signal};
use zonewise_e2e::{Command, eventually};

use crate::exec;

/// Private to the sandbox, and gone with it.
pub const SCRATCH: &str = "/run/scratch";
/// The kubelet refuses a loopback address for its node.
pub const NODE_ADDRESS: &str = "192.0.2.10";
/// The first address of the control plane's Service range: `kubernetes.default`.
pub const API_SERVICE_ADDRESS: &str = "10.96.0.1";

const INSIDE: &str = "--inside-sandbox";
/// The kubelet insists on writing these.
const KUBELET_SYSCTLS: [&str; 3] = ["vm/overcommit_memory", "kernel/panic", "kernel/panic_on_oops"];

/// Being process 1 shows that the namespaces are new, so that the flag alone cannot mount over a host.
pub fn is_inside() -> bool {
    std::process::id() == 1 && env::args().any(|arg| arg == INSIDE)
}

/// Every process of the sandbox ends with its first one. Only cgroups outlast it.
pub async fn run_self_inside() -> Result<()> {
    let cgroups_before = container_cgroups();
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut sandbox = Command::new("unshare")
        .args([
            "--net",
            "--mount",
            "--uts",
            "--pid",
            "--fork",
            "--mount-proc",
            "--kill-child",
        ])
        .arg(env::current_exe()?)
        .arg(INSIDE)
        .env("TMPDIR", SCRATCH)
        .spawn()?;
    let status = tokio::select! {
        status = sandbox.wait() => Some(status?),
        _ = interrupt.recv() => None,
        _ = terminate.recv() => None,
    };
    if status.is_none() {
        sandbox.kill().await?;
    }

    // Backwards, so that children go before their parents.
    for cgroup in container_cgroups()
        .iter()
        .rev()
        .filter(|cgroup| !cgroups_before.contains(*cgroup))
    {
        let removed = async || Ok(fs::remove_dir(cgroup).map(|()| true)?);
        eventually(&format!("{} to be removed", cgroup.display()), removed).await?;
    }
    let Some(status) = status else {
        bail!("interrupted")
    };
    ensure!(status.success(), "the test failed");
    Ok(())
}

/// containerd's cgroups: `k8s.io` and its children, at the top (cgroup v2) or in each hierarchy (v1).
fn container_cgroups() -> BTreeSet<PathBuf> {
    let top = Path::new("/sys/fs/cgroup");
    let parents = folders_in(top)
        .chain([top.to_owned()])
        .map(|hierarchy| hierarchy.join("k8s.io"));
    parents
        .filter(|parent| parent.is_dir())
        .flat_map(|parent| folders_in(&parent).chain([parent]))
        .collect()
}

fn folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
}

/// Hides the folders that a node writes, freezes the kernel's settings, and brings up the addresses.
pub async fn seal() -> Result<()> {
    for folder in ["/run", "/var/lib", "/var/log"] {
        // Not `exec`, which needs the scratch folder.
        let status = Command::new("mount")
            .args(["--types", "tmpfs", "tmpfs", folder])
            .status()
            .await?;
        ensure!(status.success(), "cannot mount over {folder}");
    }
    fs::create_dir(SCRATCH)?;

    exec("mount", &["--bind", "--read-only", "/proc/sys", "/proc/sys"]).await?;
    for sysctl in KUBELET_SYSCTLS {
        let stand_in = format!("{SCRATCH}/{}", sysctl.replace('/', "."));
        fs::write(&stand_in, "0\n")?;
        exec("mount", &["--bind", &stand_in, &format!("/proc/sys/{sysctl}")]).await?;
    }

    exec("ip", &["link", "set", "lo", "up"]).await?;
    for address in [NODE_ADDRESS, API_SERVICE_ADDRESS] {
        exec("ip", &["address", "add", address, "dev", "lo"]).await?;
    }
    Ok(())
}
