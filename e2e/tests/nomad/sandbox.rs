//! Keeps Nomad from the network and from the machine.
//!
//! A client probes addresses, makes cgroups and leaves executors behind, so each test runs itself again
//! in namespaces of its own, where there is only loopback.

use std::env;

use anyhow::{Context, Result, ensure};
use zonewise_e2e::{Command, Tool, run};

const INSIDE: &str = "ZONEWISE_NOMAD_SANDBOX";

pub async fn run_inside(test: impl AsyncFnOnce() -> Result<()>) -> Result<()> {
    // Being process 1 shows that the namespaces are new, so that the variable alone cannot mount over a host.
    if std::process::id() == 1 && env::var_os(INSIDE).is_some() {
        // With no cgroups in sight, Nomad uses none. A user namespace cannot unmount them, only cover them.
        let seal = "ip link set lo up && mount -t tmpfs tmpfs /run && \
                    { umount --lazy /sys/fs/cgroup || mount -t ramfs ramfs /sys/fs/cgroup; }";
        let path = format!("{}:/usr/sbin:/sbin", env::var("PATH")?);
        run(Command::new("/bin/sh").args(["-c", seal]).env("PATH", path))
            .await?
            .success()
            .context("sealing the sandbox")?;
        return test().await;
    }
    // Installing needs the network.
    Tool::Nomad.path().await?;
    let name = std::thread::current()
        .name()
        .context("a test's thread has its name")?
        .to_owned();
    let mut unshare = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        unshare.arg("--map-root-user");
    }
    unshare.args([
        "--net",
        "--mount",
        "--pid",
        "--fork",
        "--mount-proc",
        "--kill-child",
    ]);
    unshare
        .arg(env::current_exe()?)
        .args(["--exact", &name, "--nocapture"])
        .env(INSIDE, "1");
    let output = run(&mut unshare).await?.success()?;
    ensure!(output.contains("1 passed"), "the test did not run:\n{output}");
    print!("{output}");
    Ok(())
}
