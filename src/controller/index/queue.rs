//! The work queue of nodes that need a patch: first come, first served, and never two patches to one node.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use zonewise_topology::Str;

use super::earliest;
use crate::controller::backoff::Backoff;

pub const PATCHES_AT_ONCE: usize = 16;

#[derive(Debug, Default)]
pub struct Queue {
    /// It may still hold nodes that have been removed from `waiting`.
    order: VecDeque<Str>,
    waiting: BTreeSet<Str>,
    in_flight: BTreeSet<Str>,
    /// Nodes to look at again, and when.
    delayed: BTreeSet<(Instant, Str)>,
    delayed_until: BTreeMap<Str, Instant>,
    /// Shared by all nodes, so that an API server in trouble sees a few retries and not one a node.
    pub backoff: Backoff,
}

impl Queue {
    pub fn add(&mut self, node: &Str) {
        self.cancel_delay(node);
        if self.waiting.insert(node.clone()) {
            self.order.push_back(node.clone());
        }
    }

    pub fn delay(&mut self, node: &Str, until: Instant) {
        self.remove(node);
        self.delayed.insert((until, node.clone()));
        self.delayed_until.insert(node.clone(), until);
    }

    pub fn remove(&mut self, node: &Str) {
        self.cancel_delay(node);
        self.waiting.remove(node);
    }

    fn cancel_delay(&mut self, node: &Str) {
        if let Some(until) = self.delayed_until.remove(node) {
            self.delayed.remove(&(until, node.clone()));
        }
    }

    /// A node whose delay is over.
    pub fn pop_delayed(&mut self, now: Instant) -> Option<Str> {
        let (_, node) = self.delayed.first().filter(|(until, _)| *until <= now)?.clone();
        self.cancel_delay(&node);
        Some(node)
    }

    /// The next node to patch, if there is room. It is in flight until [`Self::finish`].
    pub fn start_next(&mut self, now: Instant) -> Option<Str> {
        if self.in_flight.len() >= PATCHES_AT_ONCE || self.backoff.retry_at(now).is_some() {
            return None;
        }
        while let Some(node) = self.order.pop_front() {
            // One that is in flight is looked at again when its reply comes.
            if self.waiting.remove(&node) && self.in_flight.insert(node.clone()) {
                return Some(node);
            }
        }
        None
    }

    pub fn finish(&mut self, node: &Str) {
        self.in_flight.remove(node);
    }

    pub fn next_poll(&self, now: Instant) -> Option<Instant> {
        let resume_at = self.backoff.retry_at(now).filter(|_| !self.waiting.is_empty());
        earliest([resume_at, self.delayed.first().map(|(until, _)| *until)])
    }
}
