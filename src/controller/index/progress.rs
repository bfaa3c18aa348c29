//! What the other loops ask of the index.

use std::borrow::Cow;
use std::time::Instant;

use zonewise_model::{Node, Str, Style, ZoneTable, keys};
use zonewise_topology::labelling::{Location, NodeState, Policy, Provider};
use zonewise_topology::pod_zones::{Accounts, ZoneIdTable};

use super::record::Record;
use super::{Index, Role};

impl Index {
    pub fn is_listed(&self) -> bool {
        self.is_listed
    }

    pub fn recorded_style(&self) -> Option<Style> {
        self.recorded_style
    }

    pub fn policy(&self) -> Policy {
        self.nodes.census().policy(self.recorded_style)
    }

    /// The pairs of the accounts that have answered.
    pub fn table(&self) -> &ZoneTable {
        self.resolver.table()
    }

    /// The pairs of all accounts, once all have answered.
    pub fn complete_table(&self) -> Option<&ZoneTable> {
        self.resolver.tables.is_complete().then(|| self.table())
    }

    /// The role of each account whose table is missing. `None` is the controller's own account.
    pub fn missing_tables(&self) -> impl Iterator<Item = Option<&Str>> {
        self.resolver.tables.missing()
    }

    pub fn managed_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.managed().map(|record| &record.seen.node)
    }

    pub fn locations(&self, now: Instant) -> impl Iterator<Item = (Cow<'_, Node>, Location)> {
        self.nodes.managed().map(move |record| {
            let node = record.node();
            let location = self.resolver.locate(&node, record.claims_zone_since, now);
            (node, location)
        })
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The zone IDs that pods should get, where `published` are those that they get now.
    pub fn zone_ids(&self, published: &ZoneIdTable, now: Instant) -> ZoneIdTable {
        let accounts = Accounts {
            roles: self.resolver.tables.roles().cloned().collect(),
            zones: self.table(),
            have_answered: self.resolver.tables.is_complete(),
        };
        // One that is about to get a zone label would cost two writes of the table, for a moment's use.
        let awaits_zone = |record: &Record| {
            record.seen.is_managed
                && record.state == NodeState::Outdated
                && record.node().label(keys::ZONE).is_none()
        };
        let records = self.nodes.all().filter(|record| !awaits_zone(record));
        let nodes = records.map(|record| {
            let node = record.node();
            let location = match record.seen.is_managed {
                true => self.resolver.locate(&node, record.claims_zone_since, now),
                false => self.resolver.locate_unasked(&node),
            };
            (node, location)
        });
        published.next(accounts, nodes)
    }

    /// Whether EC2 has answered for every account and every node.
    pub fn has_located_all(&self) -> bool {
        self.is_up_to_date() && self.awaiting_ec2.is_empty() && self.resolver.tables.is_complete()
    }

    pub fn count(&self, state: NodeState) -> usize {
        self.nodes
            .managed()
            .filter(|record| record.state == state)
            .count()
    }

    /// Whether the last poll took in every input.
    fn is_up_to_date(&self) -> bool {
        let has_terms = self.terms.is_some_and(|terms| terms.policy == self.policy());
        has_terms && self.dirty.is_empty() && !self.resolver.lookups.has_changes()
    }

    /// Whether EC2 has said all that it has to say, or is down.
    pub fn has_heard_ec2(&self, now: Instant) -> bool {
        // One account that is down is no reason to stop waiting for another.
        let waits_in_vain = || {
            self.resolver.is_down(now)
                && self
                    .awaiting_ec2
                    .iter()
                    .all(|node| !self.resolver.is_asking(node))
        };
        self.has_located_all() || (self.is_up_to_date() && waits_in_vain())
    }

    /// Whether nothing is left to do.
    pub fn is_settled(&self) -> bool {
        self.is_up_to_date() && self.awaiting_ec2.is_empty() && self.awaiting_patch.is_empty()
    }

    /// Whether nothing is left to do, but for what depends on something that is down.
    pub fn has_done_its_best(&self, now: Instant) -> bool {
        let keeps_failing = |name: &Str| {
            self.queue.backoff.is_down(now)
                || self
                    .nodes
                    .get(name)
                    .is_some_and(|record| record.backoff.is_down(now))
        };
        self.role == Role::Leader && self.has_heard_ec2(now) && self.awaiting_patch.iter().all(keeps_failing)
    }

    /// The nodes that need a patch, and the AWS nodes that lack a label.
    pub fn unlabelled(&self) -> impl Iterator<Item = &Str> {
        let wants_zone = self.policy().style().is_some();
        let is_unlabelled = move |record: &&Record| {
            let node = record.node();
            let lacks_label =
                node.label(keys::ZONE_ID).is_none() || (wants_zone && node.label(keys::ZONE).is_none());
            let is_ours = Provider::of(&node).is_aws() && !node.is_uninitialized();
            record.state == NodeState::Outdated || (is_ours && lacks_label)
        };
        self.nodes
            .managed()
            .filter(is_unlabelled)
            .map(|record| record.seen.node.name())
    }
}
