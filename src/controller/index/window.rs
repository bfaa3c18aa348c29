//! The patches in flight, and when there is room for another.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use zonewise_model::Str;

pub const PATCHES_AT_ONCE: usize = 16;
/// A patch that has taken this long gives its place to another.
pub const SLOW: Duration = Duration::from_millis(250);
/// With this many in flight there is only one place. That bounds the load, and still lets a new node through.
pub const CROWDED: usize = 64;

#[derive(Debug, Default)]
pub struct Window {
    /// When each patch started, by its node's uid.
    in_flight: BTreeMap<Str, Instant>,
    last_start: Option<Instant>,
}

impl Window {
    pub fn holds(&self, uid: &str) -> bool {
        self.in_flight.contains_key(uid)
    }

    pub fn start(&mut self, uid: Str, now: Instant) {
        self.in_flight.insert(uid, now);
        self.last_start = Some(now);
    }

    pub fn finish(&mut self, uid: &str) {
        self.in_flight.remove(uid);
    }

    /// When to try the next patch, for an API server that takes none.
    pub fn next_probe(&self, now: Instant) -> Instant {
        self.last_start.map_or(now, |started| now.max(started + SLOW))
    }

    /// `now` if there is room, and else when a place is next given up.
    pub fn room_at(&self, now: Instant) -> Instant {
        let places = if self.in_flight.len() < CROWDED {
            PATCHES_AT_ONCE
        } else {
            1
        };
        let taken_until = self
            .in_flight
            .values()
            .map(|started| *started + SLOW)
            .filter(|until| *until > now);
        if taken_until.clone().count() < places {
            now
        } else {
            taken_until.min().unwrap_or(now)
        }
    }
}
