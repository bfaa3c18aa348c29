//! Paces one way of asking one account about instances, and sizes the calls that name them.
//!
//! One bad instance fails a whole call that names it. So a failed call is followed by one of half the
//! size, and a good one by one of twice the size.

use std::time::{Duration, Instant};

use super::calls::Calls;
use super::{Batch, Call, LookupMethod};
use crate::aws::MOST_FILTER_VALUES;

/// EC2 allows an account 20 calls a second.
const SHORTEST_REST: Duration = Duration::from_millis(50);
/// Short enough that a new node is asked about within a second.
const LONGEST_REST: Duration = Duration::from_millis(800);
const REST_AFTER_SUSPECTS: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Lane {
    pub calls: Calls,
    /// How many instances the next call may name.
    pub room: usize,
    rest: Duration,
    rest_until: Option<Instant>,
}

impl Lane {
    pub fn new(method: &LookupMethod) -> Self {
        let room = match method {
            // Nothing says that these would succeed or fail together.
            LookupMethod::Ids(None) | LookupMethod::SuspectIds(_) => 1,
            _ => MOST_FILTER_VALUES,
        };
        Self {
            calls: Calls::default(),
            room,
            rest: SHORTEST_REST,
            rest_until: None,
        }
    }

    /// The earliest time for a call that is `wanted` then. `None` while one is in flight.
    pub fn next(&self, wanted: Instant) -> Option<Instant> {
        self.calls
            .next(self.rest_until.map_or(wanted, |until| until.max(wanted)))
    }

    pub fn widen(&mut self, answered: &Batch) {
        self.room = (2 * answered.queries.len()).clamp(self.room, MOST_FILTER_VALUES);
        self.rest = SHORTEST_REST;
    }

    pub fn narrow(&mut self, failed: &Batch) {
        self.room = failed.queries.len().div_ceil(2);
    }

    pub fn rest_briefly(&mut self, call: Call) {
        self.rest_until = Some(call.started + SHORTEST_REST);
    }

    /// The more instances in a row fail on their own, the likelier it is that all of EC2 is down.
    pub fn rest_after_failure(&mut self, call: Call, failed: &Batch) {
        let rest = match failed.method {
            LookupMethod::SuspectIds(_) => REST_AFTER_SUSPECTS,
            _ => self.rest,
        };
        self.rest_until = Some(call.started + rest);
        if failed.queries.len() == 1 {
            self.rest = (2 * self.rest).min(LONGEST_REST);
        }
    }
}
