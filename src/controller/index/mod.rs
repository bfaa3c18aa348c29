//! What the controller knows, and what follows from it.
//!
//! Nothing here does I/O or reads a clock. [`Index::apply`] takes what happened, and [`Index::poll`]
//! says what to do about it. They are apart so that a burst of inputs leads to one batch of calls.

mod account;
mod calls;
mod lane;
mod lookup;
mod lookups;
mod messages;
mod nodes;
mod progress;
mod queue;
mod record;
mod resolver;
mod reverts;
#[cfg(test)]
mod simulation;
mod tables;
#[cfg(test)]
mod tests;
mod window;

use std::collections::BTreeSet;
use std::time::Instant;

use tracing::{debug, info, warn};
use zonewise_model::{Str, Style};
use zonewise_topology::labelling::{Assessment, Location, Policy, Problem, assess};

pub use messages::*;
use nodes::Nodes;
use queue::Queue;
use resolver::Resolver;
pub use resolver::ZoneSource;

#[derive(Debug)]
pub struct Index {
    nodes: Nodes,
    resolver: Resolver,
    queue: Queue,
    role: Role,
    recorded_style: Option<Style>,
    started: Instant,
    is_listed: bool,
    /// Goes up whenever a node, or what is known of it, may have changed.
    revision: u64,
    /// Nodes to reconcile at the next poll.
    dirty: BTreeSet<Str>,
    /// The terms under which the others were reconciled.
    terms: Option<Terms>,
    awaiting_ec2: BTreeSet<Str>,
    awaiting_patch: BTreeSet<Str>,
}

/// What bears on every node at once, tables aside.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Terms {
    policy: Policy,
    may_write: bool,
    table_is_doubted: bool,
}

impl Index {
    pub fn new(source: ZoneSource, now: Instant) -> Self {
        Self {
            nodes: Nodes::default(),
            resolver: Resolver::new(source),
            queue: Queue::default(),
            role: Role::Standby,
            recorded_style: None,
            started: now,
            is_listed: false,
            revision: 0,
            dirty: BTreeSet::new(),
            terms: None,
            awaiting_ec2: BTreeSet::new(),
            awaiting_patch: BTreeSet::new(),
        }
    }

    pub fn apply(&mut self, input: Input, now: Instant) {
        match input {
            Input::ListStarted => self.nodes.start_list(),
            Input::NodeSeen(seen) => self.store(seen, now),
            Input::NodeDeleted(name) => self.remove(&name),
            Input::ListFinished => {
                for name in self.nodes.finish_list() {
                    self.remove(&name);
                }
                self.is_listed = true;
                info!(nodes = self.nodes.managed().count(), "listed the nodes");
            }
            Input::Role(role) => self.role = role,
            Input::StyleRecorded(style) => self.recorded_style = style,
            Input::Zones(call, reply) => {
                if self.resolver.tables.record(call, reply, now) {
                    self.follow_tables(now);
                }
            }
            Input::Instances(call, batch, reply) => self.resolver.lookups.record(call, &batch, reply, now),
            Input::Patched(patch, outcome) => self.record_patch(patch, outcome, now),
        }
    }

    /// What to do now. Call it after [`Self::apply`], and at [`Self::next_poll`].
    pub fn poll(&mut self, now: Instant) -> Vec<Effect> {
        let batches = self.resolver.lookups.poll(now).into_iter();
        let mut effects: Vec<Effect> = batches
            .map(|(call, batch)| Effect::DescribeInstances(call, batch))
            .collect();
        if self.is_listed {
            let terms = self.mark_dirty(now);
            self.revision += u64::from(!self.dirty.is_empty());
            while let Some(name) = self.dirty.pop_first() {
                self.reconcile(&name, terms, now, &mut effects);
            }
            while let Some(name) = self.queue.pop(now) {
                effects.extend(self.start_patch(&name, terms, now).map(Effect::Patch));
            }
        }
        effects.extend(self.resolver.poll_tables(now));
        effects
    }

    /// When there is next something to do, if no input comes first.
    pub fn next_poll(&self, now: Instant) -> Option<Instant> {
        earliest([self.resolver.next_poll(now), self.queue.next_poll(now)])
    }

    fn store(&mut self, seen: SeenNode, now: Instant) {
        let node = NodeRef::from(&seen.node);
        if self.nodes.get_same(&node).is_none() {
            self.remove(&node.name);
        }
        // The first tables are asked for at the start, and have the zones of the nodes that were there.
        let since = if self.is_listed { now } else { self.started };
        if !self.nodes.store(seen, self.resolver.table(), since) {
            return;
        }
        match self
            .nodes
            .get_mut(&node.name)
            .filter(|record| record.seen.is_managed)
        {
            Some(record) => {
                record.changed_at = now;
                self.resolver.follow(&record.seen.node, now);
                self.dirty.insert(node.name);
            }
            None => self.stop_managing(&node.name),
        }
    }

    fn remove(&mut self, name: &Str) {
        self.nodes.remove(name, self.resolver.table());
        self.stop_managing(name);
    }

    fn stop_managing(&mut self, name: &Str) {
        self.revision += 1;
        self.resolver.forget(name);
        self.queue.remove(name);
        self.dirty.remove(name);
        self.awaiting_ec2.remove(name);
        self.awaiting_patch.remove(name);
    }

    fn follow_tables(&mut self, now: Instant) {
        self.nodes.recount(self.resolver.table());
        for record in self.nodes.managed() {
            self.resolver.follow(&record.seen.node, now);
        }
        self.terms = None;
    }

    /// Adds the nodes that EC2, the passing of time or a change of terms bears on.
    fn mark_dirty(&mut self, now: Instant) -> Terms {
        self.dirty.extend(self.resolver.lookups.take_changed());
        self.dirty
            .extend(std::iter::from_fn(|| self.queue.pop_delayed(now)));
        let may_write = match self.role {
            Role::Standby => false,
            // In a cluster with no zone labels yet, that check decides which style they start in.
            Role::BeforeFirstCheck => !self.nodes.census().is_empty(),
            Role::Leader => true,
        };
        let terms = Terms {
            policy: self.policy(),
            may_write,
            table_is_doubted: self.resolver.update_doubt(),
        };
        if self.terms.replace(terms) != Some(terms) {
            debug!(?terms, "reconciling every node");
            self.dirty
                .extend(self.nodes.managed().map(|record| record.seen.node.name().clone()));
        }
        terms
    }

    fn assess(&self, name: &Str, policy: Policy, now: Instant) -> Option<(Location, Assessment)> {
        let record = self.nodes.get(name).filter(|record| record.seen.is_managed)?;
        let node = record.node();
        let location = self.resolver.locate(&node, record.claims_zone_since, now);
        let assessment = assess(&node, &location, self.resolver.table(), policy);
        Some((location, assessment))
    }

    /// Works out how a node's labels stand, and queues it if they need a patch.
    fn reconcile(&mut self, name: &Str, terms: Terms, now: Instant, effects: &mut Vec<Effect>) {
        let Some((location, assessment)) = self.assess(name, terms.policy, now) else {
            return;
        };
        let Some(record) = self.nodes.get_mut(name) else {
            return;
        };
        debug!(node = name.as_str(), state = ?assessment.state, changes = ?assessment.changes, "reconciled");
        record.state = assessment.state;
        self.resolver
            .check_zone_is_known(&record.seen.node, record.claims_zone_since);

        let held_until = record
            .reverts
            .hold(&assessment.changes, now)
            .map(|(_, until)| until);
        let needs_patch = !assessment.changes.is_empty();
        include(
            &mut self.awaiting_ec2,
            name,
            location.problem == Some(Problem::Pending),
        );
        include(
            &mut self.awaiting_patch,
            name,
            needs_patch && held_until.is_none(),
        );
        if !terms.may_write {
            self.queue.remove(name);
            return;
        }
        if let Some((warning, note)) = record.new_warning(&assessment, &location, now) {
            effects.push(Effect::Warn((&record.seen.node).into(), warning, note));
        }
        effects.extend(held_until.map(|_| Effect::BackedOff));
        if !needs_patch {
            record.forget_failures();
        }
        // One that is in flight is looked at again when its reply comes.
        let is_in_flight = self.queue.window.holds(&record.seen.node.metadata.uid);
        match held_until.or(record.backoff.retry_at(now)) {
            _ if !needs_patch || is_in_flight => self.queue.remove(name),
            Some(until) => self.queue.delay(name, until),
            None => self.queue.add(name, record.rank(), record.failed_at.is_some()),
        }
    }

    fn start_patch(&mut self, name: &Str, terms: Terms, now: Instant) -> Option<Patch> {
        let (_, assessment) = self
            .assess(name, terms.policy, now)
            .filter(|(_, assessment)| !assessment.changes.is_empty())?;
        let patch = self.nodes.get(name)?.patch(assessment.changes, now);
        self.queue.window.start(patch.node.uid.clone(), now);
        Some(patch)
    }

    fn record_patch(&mut self, patch: Patch, outcome: PatchOutcome, now: Instant) {
        let name = &patch.node.name;
        self.queue.window.finish(&patch.node.uid);
        self.dirty.insert(name.clone());
        let Some(record) = self.nodes.get_same(&patch.node) else {
            return;
        };
        let was_retry = record.failed_at.is_some();
        let first_failure = match outcome {
            PatchOutcome::Applied { version } => {
                record.record_write(patch.changes, version, now);
                self.queue.backoff.reset();
                if was_retry {
                    self.queue.release_retries();
                }
                return;
            }
            // The first is a lost race, and tried again only if the watch shows no change after all.
            PatchOutcome::Stale | PatchOutcome::NotSent if !record.backoff.is_failing(now) => {
                record.backoff.fail(now, now);
                return;
            }
            PatchOutcome::Stale | PatchOutcome::NotSent => None,
            PatchOutcome::Refused(error) => record.record_refusal().then_some(error),
            // A retry says nothing about the API server, as a webhook may answer so for this node alone.
            PatchOutcome::Unavailable(_) if was_retry => None,
            PatchOutcome::Unavailable(error) => self.queue.backoff.fail(patch.started, now).then_some(error),
        };
        record.backoff.fail(patch.started, now);
        record.failed_at = Some(patch.started);
        self.queue.pace_retries(now);
        if was_retry {
            self.fail_waiting_retries(patch.started, now);
        }
        if let Some(error) = first_failure {
            warn!(
                node = name.as_str(),
                "cannot label the node, and will try again: {error}"
            );
        }
    }

    /// A retry stands for those behind it. Otherwise `--once` would wait for turns that are minutes away.
    fn fail_waiting_retries(&mut self, started: Instant, now: Instant) {
        for name in self.queue.retries() {
            if let Some(record) = self.nodes.get_mut(name) {
                record.backoff.fail(started, now);
            }
        }
    }
}

fn include(set: &mut BTreeSet<Str>, name: &Str, is_member: bool) {
    if is_member {
        set.insert(name.clone());
    } else {
        set.remove(name);
    }
}

fn earliest(times: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    times.into_iter().flatten().min()
}
