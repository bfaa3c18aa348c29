//! Notices another writer that keeps undoing a node's labels.

use std::time::Duration;

use tokio::time::Instant;
use zonewise_topology::Str;

/// A label is put back this often without delay: a person or a restarting kubelet is no fight.
const FREE_ROUNDS: u32 = 4;
const CALM: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Contest {
    /// What was written since the node was last left in peace.
    written: Vec<(&'static str, Str)>,
    last_write: Option<Instant>,
    rounds: u32,
}

impl Contest {
    fn pause(&self) -> Duration {
        match self.rounds.checked_sub(FREE_ROUNDS) {
            None => Duration::ZERO,
            Some(extra) => (Duration::from_secs(5) * 2u32.pow(extra.min(10))).min(LONGEST_PAUSE),
        }
    }

    /// Whether there is no fight, or it has been over for a while.
    pub fn is_calm(&self) -> bool {
        self.rounds < FREE_ROUNDS || self.is_over()
    }

    fn is_over(&self) -> bool {
        self.last_write.is_some_and(|last| last.elapsed() > self.pause() + CALM)
    }

    /// The key among `changes` that was written before, and undone.
    pub fn undone(&self, changes: &[(&'static str, Str)]) -> Option<&'static str> {
        changes.iter().find(|change| self.written.contains(change)).map(|(key, _)| *key)
    }

    /// How long to hold `changes` back.
    pub fn delay(&self, changes: &[(&'static str, Str)]) -> Option<Duration> {
        self.undone(changes)?;
        self.pause().checked_sub(self.last_write?.elapsed()).filter(|delay| !delay.is_zero())
    }

    pub fn record(&mut self, changes: &[(&'static str, Str)]) {
        if self.is_over() {
            *self = Self::default();
        }
        self.rounds += u32::from(self.undone(changes).is_some());
        self.written.retain(|(key, _)| changes.iter().all(|(changed, _)| changed != key));
        self.written.extend_from_slice(changes);
        self.last_write = Some(Instant::now());
    }
}
