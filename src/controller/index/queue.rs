//! The work queue of nodes that need a patch. Nodes that fail or are slow never hold up a new one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use zonewise_model::Str;

use super::earliest;
use super::window::Window;
use crate::controller::backoff::Backoff;

/// While retries fail, all nodes together get one in this time.
const RETRY_EVERY: Duration = Duration::from_secs(1);

/// A node's place in the queue. The least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// By when it joined or changed, the latest first. In the order of arrival, a new node would wait
    /// for every slow one.
    Changed(Reverse<Instant>),
    /// It keeps failing, and last did then. Such nodes take turns.
    Failed(Instant),
}

/// Nodes in the order of a key.
#[derive(Debug)]
struct Line<K> {
    order: BTreeSet<(K, Str)>,
    keys: BTreeMap<Str, K>,
}

impl<K> Default for Line<K> {
    fn default() -> Self {
        Self {
            order: BTreeSet::new(),
            keys: BTreeMap::new(),
        }
    }
}

impl<K: Copy + Ord> Line<K> {
    fn insert(&mut self, node: &Str, key: K) {
        self.order.insert((key, node.clone()));
        self.keys.insert(node.clone(), key);
    }

    fn remove(&mut self, node: &Str) {
        if let Some(key) = self.keys.remove(node) {
            self.order.remove(&(key, node.clone()));
        }
    }

    fn first(&self) -> Option<&(K, Str)> {
        self.order.first()
    }
}

#[derive(Debug, Default)]
pub struct Queue {
    first_attempts: Line<Rank>,
    retries: Line<Rank>,
    /// Nodes to look at again, and when.
    delayed: Line<Instant>,
    /// `None` once a retry has succeeded, as whatever failed the others may be over too.
    next_retry: Option<Instant>,
    pub window: Window,
    /// Failing while first attempts find the API server unavailable. Only that it fails counts, not its delay.
    pub backoff: Backoff,
}

impl Queue {
    pub fn add(&mut self, node: &Str, rank: Rank, is_retry: bool) {
        self.remove(node);
        if is_retry {
            self.retries.insert(node, rank);
        } else {
            self.first_attempts.insert(node, rank);
        }
    }

    pub fn delay(&mut self, node: &Str, until: Instant) {
        self.remove(node);
        self.delayed.insert(node, until);
    }

    pub fn remove(&mut self, node: &Str) {
        self.first_attempts.remove(node);
        self.retries.remove(node);
        self.delayed.remove(node);
    }

    /// A node whose delay is over.
    pub fn pop_delayed(&mut self, now: Instant) -> Option<Str> {
        let (_, node) = self.delayed.first().filter(|(until, _)| *until <= now)?.clone();
        self.remove(&node);
        Some(node)
    }

    /// The next node to patch, if there is room.
    pub fn pop(&mut self, now: Instant) -> Option<Str> {
        if self.room_at(now) > now {
            return None;
        }
        let may_retry = self.next_retry.is_none_or(|at| at <= now);
        let retry = self.retries.first().filter(|_| may_retry);
        let (_, node) = self
            .first_attempts
            .first()
            .into_iter()
            .chain(retry)
            .min()?
            .clone();
        if self.retries.keys.contains_key(&node) {
            self.next_retry = self.next_retry.and(Some(now + RETRY_EVERY));
        }
        self.remove(&node);
        Some(node)
    }

    /// While the API server is in trouble, it sees a few patches and not one for each node.
    fn room_at(&self, now: Instant) -> Instant {
        if self.backoff.is_failing(now) {
            self.window.next_probe(now)
        } else {
            self.window.room_at(now)
        }
    }

    /// The nodes that wait for their turn at a retry.
    pub fn retries(&self) -> impl Iterator<Item = &Str> {
        self.retries.keys.keys()
    }

    pub fn pace_retries(&mut self, now: Instant) {
        self.next_retry.get_or_insert(now);
    }

    pub fn release_retries(&mut self) {
        self.next_retry = None;
    }

    pub fn next_poll(&self, now: Instant) -> Option<Instant> {
        let wanted = earliest([
            self.first_attempts.first().map(|_| now),
            self.retries.first().map(|_| self.next_retry.unwrap_or(now)),
        ]);
        earliest([
            wanted.map(|at| at.max(self.room_at(now))),
            self.delayed.first().map(|(until, _)| *until),
        ])
    }
}
