//! Runs the `zonewise` binary, out of reach of any real cluster or AWS account.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use crate::ec2::REGION_NAME;
use crate::net::http_get;
use crate::{Output, Port, Process, Signal, eventually, run};

/// The binary, with an environment that inherits nothing.
#[derive(Clone)]
pub struct Zonewise {
    env: BTreeMap<String, OsString>,
}

impl Zonewise {
    pub fn new(kubeconfig: impl AsRef<Path>, ec2_url: impl AsRef<str>) -> Self {
        Self::offline()
            .env("KUBECONFIG", kubeconfig.as_ref())
            .env("AWS_ENDPOINT_URL", ec2_url.as_ref())
    }

    /// With no cluster, and an AWS endpoint at which nothing can listen.
    pub fn offline() -> Self {
        let env = [
            ("HOME", "/nonexistent"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_ENDPOINT_URL", "http://127.0.0.1:0"),
            ("AWS_REGION", REGION_NAME),
            ("AWS_ACCESS_KEY_ID", "dummy"),
            ("AWS_SECRET_ACCESS_KEY", "dummy"),
        ];
        Self {
            env: env
                .into_iter()
                .map(|(key, value)| (key.to_owned(), value.into()))
                .collect(),
        }
    }

    pub fn env(mut self, key: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(key.to_owned(), value.as_ref().to_owned());
        self
    }

    pub fn without_env(mut self, key: &str) -> Self {
        self.env.remove(key);
        self
    }

    /// `ZONEWISE_BIN`, or else the binary that was built with the same profile as this program.
    pub fn binary() -> Result<PathBuf> {
        let path = match env::var_os("ZONEWISE_BIN") {
            Some(path) => PathBuf::from(path),
            None => {
                let this = env::current_exe()?;
                let profile = this.ancestors().nth(if is_test() { 5 } else { 1 });
                profile
                    .context("this program is not in a target folder")?
                    .join("zonewise")
            }
        };
        ensure!(
            path.is_file(),
            "{} is missing: run `cargo build`, or set ZONEWISE_BIN",
            path.display()
        );
        Ok(path)
    }

    pub fn command(&self, args: &[&str]) -> Result<Command> {
        let mut command = Command::new(Self::binary()?);
        command.env_clear().envs(&self.env).args(args);
        Ok(command)
    }

    pub async fn output(&self, args: &[&str]) -> Result<Output> {
        run(&mut self.command(args)?).await
    }

    /// Starts `zonewise run` with these flags and a listener.
    pub fn spawn(&self, flags: &[&str]) -> Result<Controller> {
        let port = Port::reserve()?;
        let process = Process::spawn(
            self.command(&["run", "--listen", &port.address().to_string()])?
                .args(flags),
        )?;
        Ok(Controller { process, port })
    }

    /// Like [`Zonewise::spawn`], and waits until the controller is ready.
    pub async fn start(&self, flags: &[&str]) -> Result<Controller> {
        let controller = self.spawn(flags)?;
        eventually("the controller to be ready", async || {
            Ok(controller.status("/readyz").await? == 200)
        })
        .await?;
        Ok(controller)
    }
}

/// Cargo keeps test programs in `build/PACKAGE/HASH/out`, below the binaries.
fn is_test() -> bool {
    env::current_exe().is_ok_and(|this| this.parent().is_some_and(|folder| folder.ends_with("out")))
}

/// A running `zonewise run`.
pub struct Controller {
    pub process: Process,
    port: Port,
}

impl Controller {
    pub fn log(&self) -> String {
        self.process.log()
    }

    pub async fn wait_for_log(&self, text: &str) -> Result<()> {
        eventually(&format!("{text:?} in the log"), async || {
            Ok(self.log().contains(text))
        })
        .await
    }

    pub async fn status(&self, path: &str) -> Result<u16> {
        Ok(http_get(&self.port.http_url(), path).await?.0)
    }

    pub async fn metrics(&self) -> Result<String> {
        Ok(http_get(&self.port.http_url(), "/metrics").await?.1)
    }

    /// The sum of the series of this name that have all these labels.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Result<f64> {
        let is_wanted = |series: &str| {
            series.split('{').next() == Some(name)
                && labels
                    .iter()
                    .all(|(key, value)| series.contains(&format!("{key}=\"{value}\"")))
        };
        let metrics = self.metrics().await?;
        let samples = metrics.lines().filter_map(|line| line.rsplit_once(' '));
        samples
            .filter(|(series, _)| is_wanted(series))
            .map(|(_, value)| Ok(value.parse::<f64>()?))
            .sum()
    }

    pub async fn wait_for_metric(
        &self,
        name: &str,
        labels: &[(&str, &str)],
        value: impl Into<f64>,
    ) -> Result<()> {
        let wanted = value.into();
        eventually(&format!("{name}{labels:?} to be {wanted}"), async || {
            let found = self.metric(name, labels).await?;
            ensure!(found == wanted, "it is {found}");
            Ok(true)
        })
        .await
    }

    /// Waits until the controller counts this many nodes in a state, such as `conflict`.
    pub async fn wait_for_nodes(&self, state: &str, count: u32) -> Result<()> {
        self.wait_for_metric("zonewise_nodes", &[("state", state)], count)
            .await
    }

    pub async fn is_leader(&self) -> Result<bool> {
        Ok(self.metric("zonewise_leader", &[]).await? == 1.0)
    }

    /// Sends SIGTERM, and returns the exit code.
    pub async fn terminate(&mut self) -> Result<Option<i32>> {
        self.process.signal(Signal::TERM)?;
        self.process.wait().await
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        // The test runner shows this only if the test failed.
        if is_test() {
            eprintln!(
                "--- the log of controller {} ends:\n{}",
                self.process.pid(),
                self.process.log_tail()
            );
        }
    }
}
