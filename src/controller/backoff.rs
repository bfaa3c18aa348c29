//! How long to wait before a failed call to the API server or EC2 is made again.

use std::time::{Duration, Instant};

/// What has failed for this long counts as down, and `--once` stops waiting for it.
pub const PATIENCE: Duration = Duration::from_secs(15);

const SHORTEST_DELAY: Duration = Duration::from_millis(200);
const LONGEST_EARLY_DELAY: Duration = Duration::from_secs(2);
const LONGEST_DELAY: Duration = Duration::from_secs(15);
/// A failure that nobody has retried for this long says nothing about the present.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(45);

/// The delay grows with how long calls have been failing, not how often, so parallel callers can
/// share one. Work resumes within 2 s of a short outage, and within 15 s of a long one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff(Option<Failures>);

#[derive(Clone, Copy, Debug)]
struct Failures {
    first: Instant,
    last: Instant,
    retry_at: Instant,
}

impl Backoff {
    /// Records the failure of a call begun at `started`. Says whether it is the first in a row.
    pub fn fail(&mut self, started: Instant, now: Instant) -> bool {
        let earlier = self.recent(started);
        let first = earlier.map_or(started, |failures| failures.first);
        let age = now - first;
        let longest = if age < PATIENCE {
            LONGEST_EARLY_DELAY
        } else {
            LONGEST_DELAY
        };
        // The delay counts from the start of the call, so one that timed out is retried at once.
        let retry_at = started + (age / 2).clamp(SHORTEST_DELAY, longest);
        self.0 = Some(Failures {
            first,
            last: now,
            retry_at,
        });
        earlier.is_none()
    }

    /// Records a success. Says whether calls had been failing.
    pub fn reset(&mut self) -> bool {
        self.0.take().is_some()
    }

    /// When to try again, unless that is now.
    pub fn retry_at(&self, now: Instant) -> Option<Instant> {
        self.0.map(|failures| failures.retry_at).filter(|at| *at > now)
    }

    pub fn is_failing(&self, now: Instant) -> bool {
        self.recent(now).is_some()
    }

    /// Whether every call has failed for [`PATIENCE`].
    pub fn is_down(&self, now: Instant) -> bool {
        self.recent(now)
            .is_some_and(|failures| failures.last - failures.first >= PATIENCE)
    }

    fn recent(&self, now: Instant) -> Option<Failures> {
        self.0.filter(|failures| now < failures.last + FORGOTTEN_AFTER)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_stay_short_until_it_is_down_and_an_old_outage_is_forgotten() {
        let start = Instant::now();
        let mut now = start;
        let mut backoff = Backoff::default();
        assert!(backoff.fail(now, now));
        while now < start + Duration::from_secs(100) {
            let retry_at = backoff.retry_at(now).unwrap();
            assert_eq!(backoff.is_down(now), now - start >= PATIENCE);
            assert!(
                retry_at - now
                    <= if backoff.is_down(now) {
                        LONGEST_DELAY
                    } else {
                        LONGEST_EARLY_DELAY
                    }
            );
            now = retry_at;
            assert!(!backoff.fail(now, now));
        }
        now += FORGOTTEN_AFTER;
        assert!(!backoff.is_failing(now));
        assert!(backoff.fail(now, now));
        assert_eq!(backoff.retry_at(now), Some(now + SHORTEST_DELAY));
    }
}
