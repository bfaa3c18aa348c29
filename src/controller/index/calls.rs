//! Paces one kind of call to one account: one at a time, with backoff.

use std::time::{Duration, Instant};

use super::Call;
use crate::controller::backoff::Backoff;

const SHORTEST_TIMEOUT: Duration = Duration::from_secs(4);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug, Default)]
pub struct Calls {
    /// When the call in flight started.
    in_flight: Option<Instant>,
    /// How long the last reply took. The timeout follows it, so that slow is not taken for dead.
    latency: Duration,
    pub backoff: Backoff,
}

impl Calls {
    /// The earliest time for a call that is `wanted` then. `None` while one is in flight.
    pub fn next(&self, wanted: Instant) -> Option<Instant> {
        self.in_flight
            .is_none()
            .then(|| self.backoff.retry_at(wanted).unwrap_or(wanted))
    }

    pub fn start(&mut self, account: usize, now: Instant) -> Call {
        self.in_flight = Some(now);
        Call {
            account,
            started: now,
            timeout: (2 * self.latency).clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT),
        }
    }

    /// Ends a call that says nothing about the next.
    pub fn end(&mut self, call: Call) {
        self.in_flight.take_if(|started| *started == call.started);
    }

    /// Says whether calls had been failing.
    pub fn succeed(&mut self, call: Call, now: Instant) -> bool {
        self.end(call);
        self.latency = now - call.started;
        self.backoff.reset()
    }

    /// Says whether the failure is worth a log line: the first, and each once EC2 counts as down.
    pub fn fail(&mut self, call: Call, now: Instant) -> bool {
        self.end(call);
        self.backoff.fail(call.started, now) || self.backoff.is_down(now)
    }
}
