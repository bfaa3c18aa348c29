use anyhow::Result;
use zonewise_e2e::{Command, Process, Signal, eventually, eventually_some};

/// Set when this test program runs itself, to be the harness that gets killed.
const AS_VICTIM: &str = "E2E_AS_VICTIM";

/// Starts a shell that starts a `sleep`, and returns the shell with the ID of the `sleep`.
async fn shell_with_child() -> Result<(Process, u32)> {
    let shell = Process::spawn(Command::new("sh").args(["-c", "sleep 600 & echo sleeping $!; wait"]))?;
    let sleeper = sleeper_in(&shell).await?;
    Ok((shell, sleeper))
}

async fn sleeper_in(process: &Process) -> Result<u32> {
    eventually_some("the ID of the sleep", async || {
        let log = process.log();
        Ok(log
            .split_once("sleeping ")
            .and_then(|(_, rest)| rest.split_once('\n')?.0.parse().ok()))
    })
    .await
}

/// A zombie counts as ended: reaping an orphan is up to the machine's init.
fn is_alive(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[tokio::test]
async fn dropping_a_process_ends_its_children_too() -> Result<()> {
    let (shell, sleeper) = shell_with_child().await?;
    assert!(is_alive(sleeper));
    drop(shell);
    eventually("the sleep to end", async || Ok(!is_alive(sleeper))).await
}

#[tokio::test]
async fn no_process_outlives_a_harness_that_is_killed() -> Result<()> {
    if std::env::var_os(AS_VICTIM).is_some() {
        let (mut shell, sleeper) = shell_with_child().await?;
        println!("sleeping {sleeper}");
        return shell.wait().await.map(drop);
    }
    for signal in [Signal::KILL, Signal::TERM] {
        let mut this_test = Command::new(std::env::current_exe()?);
        let victim = Process::spawn(
            this_test
                .args(["no_process_outlives", "--nocapture"])
                .env(AS_VICTIM, "1"),
        )?;
        let sleeper = sleeper_in(&victim).await?;
        assert!(is_alive(sleeper));
        victim.signal(signal)?;
        eventually("the sleep to end", async || Ok(!is_alive(sleeper))).await?;
    }
    Ok(())
}
