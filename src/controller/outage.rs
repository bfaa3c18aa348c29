//! One backoff for every dependency.

use std::time::Duration;

use tokio::time::Instant;

/// How long a call may stay silent while all is well.
pub const BRISK: Duration = Duration::from_secs(4);
/// The same, once it looks as if the other side may just be slow.
pub const PATIENT: Duration = Duration::from_secs(20);

/// Goes by how long calls have been failing, not how often, so that parallel callers can share it.
/// Work resumes within 5 s of a short outage, and within 30 s of a long one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outage {
    since: Option<Instant>,
    retry_at: Option<Instant>,
}

impl Outage {
    /// Records the failure of a call begun at `started`. Says whether it is the outage's first.
    pub fn fail(&mut self, started: Instant) -> bool {
        // An outage that nobody has been retrying ended unseen.
        if self.retry_at.is_some_and(|at| started > at + 2 * PATIENT) {
            self.end();
        }
        let is_first = self.since.is_none();
        self.since.get_or_insert(started);
        let longest = if self.age() < Duration::from_secs(15) {
            Duration::from_secs(2)
        } else {
            Duration::from_secs(15)
        };
        let pause =
            (self.age() / 2).clamp(Duration::from_millis(200), longest).mul_f64(0.75 + fastrand::f64() / 4.0);
        // A call that timed out has done its waiting.
        self.retry_at = Some(started + pause);
        is_first
    }

    /// Records a success. Says whether there had been an outage.
    pub fn end(&mut self) -> bool {
        std::mem::take(self).since.is_some()
    }

    pub fn age(&self) -> Duration {
        self.since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// When to try again, unless that is now.
    pub fn retry_at(&self) -> Option<Instant> {
        self.retry_at.filter(|at| *at > Instant::now())
    }

    pub async fn wait(self) {
        if let Some(at) = self.retry_at() {
            tokio::time::sleep_until(at).await;
        }
    }

    pub fn needs_patience(&self) -> bool {
        self.age() > Duration::from_secs(11)
    }

    pub fn timeout(&self) -> Duration {
        if self.needs_patience() { PATIENT } else { BRISK }
    }
}
