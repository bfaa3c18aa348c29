//! Whether the node watch is up.

use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use tokio::sync::watch;

use crate::controller::connection::LONGEST_SILENCE;

#[derive(Clone)]
pub struct WatchHealth {
    status: watch::Sender<Status>,
    errors: Counter,
}

#[derive(Clone, Copy, Debug)]
enum Status {
    /// When the API server granted the first and the last of an unbroken run of lists and watches.
    Up {
        since: Instant,
        last_granted: Instant,
    },
    Down {
        since: Instant,
    },
}

impl Status {
    fn down_for(self, now: Instant) -> Duration {
        match self {
            // A healthy watch is granted afresh before that much time is over.
            Self::Up { last_granted, .. } => (now - last_granted).saturating_sub(LONGEST_SILENCE),
            Self::Down { since } => now - since,
        }
    }

    fn after_failure(self, now: Instant) -> Self {
        Self::Down {
            since: now - self.down_for(now),
        }
    }

    fn after_grant(self, now: Instant) -> Self {
        match self {
            Self::Up { since, .. } => Self::Up {
                since,
                last_granted: now,
            },
            Self::Down { .. } => Self::Up {
                since: now,
                last_granted: now,
            },
        }
    }
}

impl WatchHealth {
    pub fn new(errors: Counter) -> Self {
        Self {
            status: watch::Sender::new(Status::Down {
                since: Instant::now(),
            }),
            errors,
        }
    }

    pub fn granted(&self) {
        self.status
            .send_modify(|status| *status = status.after_grant(Instant::now()));
    }

    pub fn failed(&self) {
        self.errors.inc();
        self.status
            .send_modify(|status| *status = status.after_failure(Instant::now()));
    }

    pub fn up_for(&self) -> Duration {
        match *self.status.borrow() {
            Status::Up { since, .. } => since.elapsed(),
            Status::Down { .. } => Duration::ZERO,
        }
    }

    pub fn down_for(&self) -> Duration {
        self.status.borrow().down_for(Instant::now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_is_down_from_its_first_failure_or_once_it_is_overdue() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let up = Status::Down { since: start }.after_grant(at(1));
        assert_eq!(up.down_for(at(41)), Duration::ZERO);
        assert_eq!(up.down_for(at(11) + LONGEST_SILENCE), Duration::from_secs(10));
        let down = up.after_failure(at(5)).after_failure(at(200));
        assert_eq!(down.down_for(at(305)), Duration::from_secs(300));
        assert_eq!(down.after_grant(at(306)).down_for(at(307)), Duration::ZERO);
    }
}
