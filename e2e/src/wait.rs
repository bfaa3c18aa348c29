//! Polling, with deadlines that a loaded machine still meets.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use tokio::time::{sleep, timeout};

const DEADLINE: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Waits until `check` is true. Errors count as "not yet", and the last one is reported.
pub async fn eventually(what: &str, check: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    eventually_within(DEADLINE, what, check).await
}

/// [`eventually`], with a deadline of the caller's.
pub async fn eventually_within(
    deadline: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> Result<bool>,
) -> Result<()> {
    poll(deadline, what, async || Ok(check().await?.then_some(()))).await
}

/// Waits until `check` gives a value.
pub async fn eventually_some<T>(what: &str, check: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    poll(DEADLINE, what, check).await
}

async fn poll<T>(
    deadline: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> Result<Option<T>>,
) -> Result<T> {
    let started = Instant::now();
    let mut pause = FIRST_PAUSE;
    let mut last_error = None;
    while let Some(left) = deadline.checked_sub(started.elapsed()) {
        match timeout(left, check()).await {
            Ok(Ok(Some(value))) => return Ok(value),
            Ok(result) => last_error = result.err(),
            Err(_) => break,
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    let message = format!("waited {deadline:?} in vain for: {what}");
    Err(match last_error {
        Some(error) => error.context(message),
        None => anyhow!(message),
    })
}
