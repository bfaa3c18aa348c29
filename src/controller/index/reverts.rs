//! Backs off from another writer that keeps undoing a node's labels.

use std::time::{Duration, Instant};

use super::Changes;

/// A label is put back this often without delay: a person or a restarting kubelet is no fight.
const FREE_REVERTS: u32 = 4;
const FIRST_DELAY: Duration = Duration::from_secs(5);
const LONGEST_DELAY: Duration = Duration::from_secs(600);
/// The count starts afresh once a label has stayed for this long beyond the delay.
const FORGIVEN_AFTER: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub struct Reverts {
    written: Changes,
    last_write: Option<Instant>,
    count: u32,
}

impl Reverts {
    fn delay(&self) -> Duration {
        match self.count.checked_sub(FREE_REVERTS) {
            None => Duration::ZERO,
            Some(extra) => (FIRST_DELAY * 2u32.pow(extra.min(10))).min(LONGEST_DELAY),
        }
    }

    fn are_forgiven(&self, now: Instant) -> bool {
        self.last_write
            .is_some_and(|last| now > last + self.delay() + FORGIVEN_AFTER)
    }

    pub fn is_backing_off(&self, now: Instant) -> bool {
        self.count >= FREE_REVERTS && !self.are_forgiven(now)
    }

    fn reverted_key(&self, changes: &Changes) -> Option<&'static str> {
        changes
            .iter()
            .find(|change| self.written.contains(change))
            .map(|(key, _)| *key)
    }

    /// The key for which `changes` have to wait, and until when.
    pub fn hold(&self, changes: &Changes, now: Instant) -> Option<(&'static str, Instant)> {
        let until = self.last_write? + self.delay();
        (until > now).then_some((self.reverted_key(changes)?, until))
    }

    pub fn record_write(&mut self, changes: &Changes, now: Instant) {
        if self.are_forgiven(now) {
            *self = Self::default();
        }
        self.count += u32::from(self.reverted_key(changes).is_some());
        self.written
            .retain(|(key, _)| changes.iter().all(|(changed, _)| changed != key));
        self.written.extend_from_slice(changes);
        self.written.shrink_to_fit();
        self.last_write = Some(now);
    }
}
