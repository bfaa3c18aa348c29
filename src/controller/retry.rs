//! Retries for the loops around the index, and word of those that are getting nowhere.

use std::time::Instant;

use tokio::sync::watch;
use tracing::warn;

use super::backoff::Backoff;
use crate::cluster::access;

/// Hears of failures that waiting has not cured, or cannot. Only `--once` acts on them.
#[derive(Clone, Default)]
pub struct Setbacks(watch::Sender<Option<String>>);

impl Setbacks {
    pub fn report(&self, message: String) {
        self.0
            .send_if_modified(|first| first.is_none() && first.replace(message).is_none());
    }

    pub async fn first(&self) -> String {
        let mut reports = self.0.subscribe();
        let first = reports.wait_for(Option::is_some).await;
        first.ok().and_then(|first| first.clone()).unwrap_or_default()
    }

    /// `task` completes "cannot ...".
    pub fn retry(&self, task: &'static str) -> Retry {
        Retry {
            task,
            backoff: Backoff::default(),
            setbacks: self.clone(),
        }
    }
}

pub struct Retry {
    task: &'static str,
    backoff: Backoff,
    setbacks: Setbacks,
}

impl Retry {
    /// Repeats `call` until it succeeds.
    pub async fn until_ok<T>(mut self, mut call: impl AsyncFnMut() -> kube::Result<T>) -> T {
        loop {
            let started = Instant::now();
            match call().await {
                Ok(value) => return value,
                Err(error) => self.after_api_error(started, &error).await,
            }
        }
    }

    pub async fn after_api_error(&mut self, started: Instant, error: &kube::Error) {
        let message = access::explain(error);
        if matches!(access::status(error), Some(401 | 403 | 404)) {
            self.setbacks.report(format!("cannot {}: {message}", self.task));
        }
        self.after_failure(started, &message).await;
    }

    /// Logs the failure of a call begun at `started`, and returns when it is time for the next.
    pub async fn after_failure(&mut self, started: Instant, message: &str) {
        let now = Instant::now();
        let is_first = self.backoff.fail(started, now);
        if self.backoff.is_down(now) {
            self.setbacks.report(format!("cannot {}: {message}", self.task));
        }
        if is_first || self.backoff.is_down(now) {
            warn!("cannot {}, and will try again: {message}", self.task);
        }
        tokio::time::sleep_until(self.backoff.retry_at(now).unwrap_or(now).into()).await;
    }

    pub fn reset(&mut self) {
        self.backoff.reset();
    }
}
