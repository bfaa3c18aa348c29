//! Wall time, CPU time and peak memory of one process.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use zonewise_e2e::{Command, Process, Usage, Zonewise};

/// A command that took longer than this is not run again.
const LONG: f64 = 4.0;

/// The arguments of each report, as they are typed.
pub const REPORTS: [&str; 4] = ["nodes", "plan", "explain -A", "segments -A"];

/// A report exits with 1 when it finds something.
pub const REPORT_CODES: &[i32] = &[0, 1];

/// In seconds and mebibytes.
#[derive(Clone, Copy)]
pub struct Cost {
    pub wall: f64,
    pub cpu: f64,
    pub peak_memory: f64,
}

impl Cost {
    pub fn new(wall: Duration, usage: Usage) -> Self {
        let peak_memory = usage.peak_rss_bytes as f64 / f64::from(1 << 20);
        Self {
            wall: wall.as_secs_f64(),
            cpu: usage.cpu.as_secs_f64(),
            peak_memory,
        }
    }

    pub fn median(costs: &[Self]) -> Self {
        Self {
            wall: median(costs.iter().map(|cost| cost.wall)),
            cpu: median(costs.iter().map(|cost| cost.cpu)),
            peak_memory: median(costs.iter().map(|cost| cost.peak_memory)),
        }
    }
}

/// With an even count, the higher of the middle two.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median cost of a command that exits with one of these codes. Its output goes to a file.
pub async fn command(command: &mut Command, codes: &[i32], runs: usize) -> Result<Cost> {
    let mut costs: Vec<Cost> = Vec::new();
    while costs.len() < runs && costs.iter().all(|cost| cost.wall < LONG) {
        costs.push(once(command, codes).await?);
    }
    Ok(Cost::median(&costs))
}

/// The kernel forgets a process's peak memory when it ends, so this samples up to the last hundredth.
async fn once(command: &mut Command, codes: &[i32]) -> Result<Cost> {
    let started = Instant::now();
    let mut process = Process::spawn(command)?;
    let mut usage = Usage {
        cpu: Duration::ZERO,
        rss_bytes: 0,
        peak_rss_bytes: 0,
    };
    while process.is_running() {
        usage = process.usage().unwrap_or(usage);
        // Tokio's timer is too coarse for commands that take a few milliseconds.
        std::thread::sleep(started.elapsed() / 100);
    }
    let cost = Cost::new(started.elapsed(), usage);
    let code = process.wait().await?;
    ensure!(
        code.is_some_and(|code| codes.contains(&code)),
        "{command:?} gave {code:?}:\n{}",
        process.log_tail()
    );
    Ok(cost)
}

pub fn report(zonewise: &Zonewise, args: &str) -> Result<Command> {
    zonewise.command(&args.split(' ').collect::<Vec<_>>())
}
