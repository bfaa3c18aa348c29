//! What the controller remembers about one node, for as long as that keeps its uid.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::time::Instant;

use zonewise_model::keys::{REGION, ZONAL, ZONE, ZONE_ID};
use zonewise_model::{Node, text};
use zonewise_topology::labelling::{Assessment, Location, NodeState, Problem};

use super::queue::Rank;
use super::reverts::Reverts;
use super::{Changes, Patch, SeenNode, Warning};
use crate::controller::backoff::{Backoff, PATIENCE};

#[derive(Debug)]
pub struct Record {
    /// Only the watch changes this, so a late reply to a patch can never replace something newer.
    pub seen: SeenNode,
    unseen_write: Option<Write>,
    /// When the node first claimed the zone that it claims now.
    pub claims_zone_since: Instant,
    /// When it joined, or last changed in a way that matters.
    pub changed_at: Instant,
    pub state: NodeState,
    pub backoff: Backoff,
    /// When its last patch started, if that failed and the next one is a retry.
    pub failed_at: Option<Instant>,
    was_refused: bool,
    pub reverts: Reverts,
    last_warning: Option<String>,
    has_had_zone: bool,
    has_had_id: bool,
}

/// Labels that the API server has taken, and the watch has yet to show.
#[derive(Debug)]
struct Write {
    version: u64,
    changes: Changes,
}

impl Record {
    pub fn new(seen: SeenNode, now: Instant) -> Self {
        let mut record = Self {
            seen,
            unseen_write: None,
            claims_zone_since: now,
            changed_at: now,
            state: NodeState::Waiting,
            backoff: Backoff::default(),
            failed_at: None,
            was_refused: false,
            reverts: Reverts::default(),
            last_warning: None,
            has_had_zone: false,
            has_had_id: false,
        };
        record.note_labels();
        record
    }

    /// The node as it is, to the best of our knowledge.
    pub fn node(&self) -> Cow<'_, Node> {
        let Some(write) = &self.unseen_write else {
            return Cow::Borrowed(&self.seen.node);
        };
        let mut node = self.seen.node.clone();
        node.metadata.labels = node.metadata.labels.with(write.changes.iter().cloned());
        Cow::Owned(node)
    }

    /// Takes a later version from the watch. Says whether it differs in a way that matters.
    pub fn update(&mut self, seen: SeenNode) -> bool {
        let old = std::mem::replace(&mut self.seen, seen);
        let version = self.version();
        let has_caught_up = self
            .unseen_write
            .take_if(|write| write.version <= version)
            .is_some();
        self.note_labels();
        let new = &self.seen;
        has_caught_up
            || old.is_managed != new.is_managed
            || old.has_labels != new.has_labels
            || old.node.metadata.labels != new.node.metadata.labels
            || old.node.spec != new.node.spec
            || old.node.status != new.node.status
    }

    /// A list shows every write from before it began, even where a restore of etcd has set versions back.
    pub fn expect_list(&mut self) {
        if let Some(write) = &mut self.unseen_write {
            write.version = 0;
        }
    }

    pub fn rank(&self) -> Rank {
        match self.failed_at {
            Some(at) if at >= self.changed_at + PATIENCE => Rank::Failed(at),
            _ => Rank::Changed(Reverse(self.changed_at)),
        }
    }

    /// Says whether it is the first refusal since a patch landed.
    pub fn record_refusal(&mut self) -> bool {
        !std::mem::replace(&mut self.was_refused, true)
    }

    pub fn forget_failures(&mut self) {
        self.was_refused = false;
        self.backoff.reset();
        self.failed_at = None;
    }

    pub fn record_write(&mut self, changes: Changes, version: u64, now: Instant) {
        self.forget_failures();
        self.reverts.record_write(&changes, now);
        if version > self.version() {
            // Of two values for one key, `Labels::with` keeps the first.
            let earlier = self
                .unseen_write
                .take()
                .into_iter()
                .flat_map(|write| write.changes);
            self.unseen_write = Some(Write {
                version,
                changes: changes.into_iter().chain(earlier).collect(),
            });
        }
    }

    fn version(&self) -> u64 {
        self.seen.node.metadata.resource_version.parse().unwrap_or(0)
    }

    fn note_labels(&mut self) {
        self.has_had_zone |= self.seen.node.label(ZONE).is_some();
        self.has_had_id |= self.seen.node.label(ZONE_ID).is_some();
    }

    pub fn patch(&self, changes: Changes, now: Instant) -> Patch {
        let node = self.node();
        let repairs = |key: &str| match key {
            ZONE_ID => self.has_had_id,
            ZONE => self.has_had_zone && node.label(ZONE).is_none(),
            _ => false,
        };
        let read = ZONAL.into_iter().chain([REGION]);
        Patch {
            node: (&*node).into(),
            expected: read
                .map(|key| (key, node.metadata.labels.get(key).cloned()))
                .collect(),
            has_labels: self.seen.has_labels || self.unseen_write.is_some(),
            is_repair: changes.iter().any(|(key, _)| repairs(key)) && !self.reverts.is_backing_off(now),
            changes,
            started: now,
        }
    }

    /// What to warn of, unless the last warning said the same.
    pub fn new_warning(
        &mut self,
        assessment: &Assessment,
        location: &Location,
        now: Instant,
    ) -> Option<(Warning, String)> {
        let warning = match self.reverts.hold(&assessment.changes, now) {
            Some((key, _)) => Some((Warning::LabelContested, self.describe_reverts(key))),
            None => warning_about(assessment, location),
        };
        match warning {
            Some((_, note)) if self.last_warning.as_ref() == Some(&note) => None,
            Some((warning, note)) => {
                self.last_warning = Some(note.clone());
                Some((warning, note))
            }
            None => {
                if assessment.state == NodeState::Ok && !self.reverts.is_backing_off(now) {
                    self.last_warning = None;
                }
                None
            }
        }
    }

    fn describe_reverts(&self, key: &str) -> String {
        let writers = text::list(self.seen.node.writers_of(key), 3);
        let culprit = if writers.is_empty() {
            "another writer keeps removing it (a removal leaves no name: see the API server's audit log)"
                .into()
        } else {
            format!("{writers} keeps changing it")
        };
        format!("backing off from {key}, as {culprit}. Stop that writer from setting the label")
    }
}

fn warning_about(assessment: &Assessment, location: &Location) -> Option<(Warning, String)> {
    let warning = match (assessment.state, &location.problem) {
        (NodeState::Conflict, _) => Warning::ZoneConflict,
        (NodeState::Unresolved, Some(Problem::InstanceNotFound(_))) => Warning::InstanceNotFound,
        (NodeState::Unresolved, _) => Warning::ZoneUnresolved,
        _ => return None,
    };
    Some((warning, assessment.message.clone()?))
}
