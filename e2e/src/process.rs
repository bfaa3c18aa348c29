//! Child processes that never outlive the harness.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::process::{Child, Command};

use crate::eventually_some;

/// The leader of a process group, which kills the group when its standard input closes.
///
/// The kernel closes that pipe however the harness ends, `kill -9` included. The group is not the
/// terminal's, so Ctrl-C cannot take the watchdog first.
struct Watchdog(std::process::Child);

impl Watchdog {
    fn guard(command: &mut Command) -> Result<(Self, Child)> {
        let shell = std::process::Command::new("/bin/sh")
            .args(["-c", "read -r _; kill -s KILL 0"])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot start /bin/sh")?;
        let watchdog = Self(shell);
        let child = command
            .process_group(watchdog.0.id().try_into()?)
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot start {}", command.as_std().get_program().display()))?;
        Ok((watchdog, child))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // `wait` closes the pipe first.
        let _ = self.0.wait();
    }
}

/// What a finished program left.
#[derive(Debug)]
pub struct Output {
    /// `None` when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Standard output, if the program exited with 0.
    pub fn success(self) -> Result<String> {
        ensure!(
            self.code == Some(0),
            "exit code {:?}\n{}{}",
            self.code,
            self.stdout,
            self.stderr
        );
        Ok(self.stdout)
    }

    /// Checks that the program exited with 2, printed no report, and gave these words as its reason.
    #[track_caller]
    pub fn assert_refused(&self, words: &str) {
        assert_eq!(
            (self.code, self.stdout.as_str()),
            (Some(2), ""),
            "{}",
            self.stderr
        );
        assert!(
            self.stderr.contains(words),
            "{words:?} is not in {:?}",
            self.stderr
        );
    }

    /// Standard output as JSON, whatever the exit code.
    pub fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| format!("the output is not JSON: {self:?}"))
    }
}

/// Runs a program to its end.
pub async fn run(command: &mut Command) -> Result<Output> {
    run_with_input(command, "").await
}

/// Runs a program to its end, with `input` on its standard input.
pub async fn run_with_input(command: &mut Command, input: &str) -> Result<Output> {
    let mut stdin = NamedTempFile::new()?;
    stdin.write_all(input.as_bytes())?;
    command
        .stdin(stdin.reopen()?)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let (_watchdog, child) = Watchdog::guard(command)?;
    let output = child.wait_with_output().await?;
    Ok(Output {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    })
}

/// What a running process has used so far.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub cpu: Duration,
    pub rss_bytes: u64,
    pub peak_rss_bytes: u64,
}

/// A program in the background. Dropping this kills it, and its children.
pub struct Process {
    child: Child,
    pid: u32,
    _watchdog: Watchdog,
    log: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let log = NamedTempFile::with_prefix("zonewise-log-")?;
        command
            .stdin(Stdio::null())
            .stdout(log.as_file().try_clone()?)
            .stderr(log.as_file().try_clone()?);
        let (watchdog, child) = Watchdog::guard(command)?;
        let pid = child.id().context("a new child has an ID")?;
        Ok(Self {
            child,
            pid,
            _watchdog: watchdog,
            log,
        })
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Standard output and standard error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap_or_default()).into_owned()
    }

    /// The end of the log, to show beside a failure.
    pub fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<&str> = log.lines().collect();
        lines[lines.len().saturating_sub(40)..].join("\n")
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        // The child forgets its ID once reaped, so a reused ID is never signalled.
        let id = self.child.id().context("the process has ended")?;
        Ok(kill_process(
            Pid::from_raw(id.try_into()?).context("process ID 0")?,
            signal,
        )?)
    }

    /// Sends SIGKILL and waits for the end.
    pub async fn kill(&mut self) -> Result<()> {
        Ok(self.child.kill().await?)
    }

    /// Waits for the exit code, which is `None` when a signal ended the process.
    pub async fn wait(&mut self) -> Result<Option<i32>> {
        Ok(
            eventually_some("the process to end", async || Ok(self.child.try_wait()?))
                .await?
                .code(),
        )
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub fn usage(&self) -> Result<Usage> {
        /// Linux reports CPU time to user space in hundredths of a second.
        const TICK: Duration = Duration::from_millis(10);

        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.pid))?;
        let (_, after_name) = stat.rsplit_once(") ").context("unexpected /proc stat")?;
        let user_and_system = after_name.split(' ').skip(11).take(2);
        let ticks: u32 = user_and_system.map(str::parse::<u32>).sum::<Result<_, _>>()?;
        Ok(Usage {
            cpu: TICK * ticks,
            rss_bytes: self.memory("VmRSS:")?,
            peak_rss_bytes: self.memory("VmHWM:")?,
        })
    }

    /// The resident heap and stacks, without the pages of mapped files.
    pub fn anonymous_bytes(&self) -> Result<u64> {
        self.memory("RssAnon:")
    }

    fn memory(&self, field: &str) -> Result<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid))?;
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix(field))
            .context("the process has ended")?;
        Ok(line.trim_end_matches("kB").trim().parse::<u64>()? * 1024)
    }
}
