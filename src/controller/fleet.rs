//! All that the controller knows about nodes. Whatever changes here queues the nodes that it affects.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::channel::mpsc;
use kube::runtime::watcher::Event;
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::warn;
use zonewise_topology::labelling::{self, Evidence, Location, Policy, Problem, Query};
use zonewise_topology::model::Node;
use zonewise_topology::{Str, Style, ZoneTable};

use super::Settings;
use super::knowledge::Knowledge;
use super::lookup::{Answer, Lookup, Reply};
use super::outage::Outage;
use super::roll::Roll;
use super::tracked::Tracked;

/// What this process may do.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Standby,
    /// Leading, with the first check of a switch still to come.
    Checking,
    Leading,
}

/// Wakes the loops that wait for the fleet.
#[derive(Default)]
pub struct News {
    pub question: watch::Sender<()>,
    pub unknown_zone: watch::Sender<()>,
    pub table: watch::Sender<()>,
}

pub struct Fleet {
    nodes: BTreeMap<Str, Tracked>,
    unseen: HashSet<Str>,
    is_listed: bool,
    roll: Roll,
    pub knowledge: Knowledge,
    role: Role,
    recorded: Option<Style>,
    /// `None` where EC2 is never asked. Otherwise, whether it is asked by address too.
    asks: Option<bool>,
    started: Instant,
    triggers: mpsc::UnboundedSender<Str>,
    pub news: News,
    /// By account and operation.
    pub ec2_outages: BTreeMap<(usize, &'static str), Outage>,
}

impl Fleet {
    pub fn new(settings: &Settings) -> (Self, mpsc::UnboundedReceiver<Str>) {
        let (triggers, receiver) = mpsc::unbounded();
        let (started, mut knowledge) = (Instant::now(), Knowledge::new(1 + settings.roles.len()));
        settings.zone_map.iter().for_each(|table| knowledge.learn(0, table.clone(), started));
        let fleet = Self {
            nodes: BTreeMap::new(),
            unseen: HashSet::new(),
            is_listed: false,
            roll: Roll::default(),
            role: Role::Standby,
            recorded: None,
            asks: settings.zone_map.is_none().then_some(!settings.vpcs.is_empty()),
            news: News::default(),
            ec2_outages: BTreeMap::new(),
            knowledge,
            started,
            triggers,
        };
        (fleet, receiver)
    }

    pub fn tracked(&self) -> impl Iterator<Item = &Tracked> {
        self.nodes.values()
    }

    /// The record of `node`, unless another has taken its name.
    pub fn get_mut(&mut self, node: &Node) -> Option<&mut Tracked> {
        self.nodes.get_mut(node.name()).filter(|tracked| tracked.node.metadata.uid == node.metadata.uid)
    }

    pub fn get(&self, name: &str) -> Option<&Tracked> {
        self.nodes.get(name)
    }

    pub fn is_listed(&self) -> bool {
        self.is_listed && self.roll.is_listed
    }

    pub fn is_settled(&self) -> bool {
        self.is_listed() && self.tracked().all(|tracked| tracked.settled)
    }

    pub fn recorded(&self) -> Option<Style> {
        self.recorded
    }

    pub fn policy(&self) -> Policy {
        self.roll.census.policy(self.recorded)
    }

    /// In a cluster with no zone labels yet, the first check of a switch decides which style they start in.
    pub fn may_write(&self) -> bool {
        self.is_listed()
            && (self.role == Role::Leading || (self.role == Role::Checking && !self.roll.census.is_empty()))
    }

    pub fn locate(&self, tracked: &Tracked) -> Location {
        let evidence = match &tracked.lookup {
            Some(lookup) => self.knowledge.evidence(lookup.answer.as_ref()),
            None => self.knowledge.table_alone(),
        };
        let location = labelling::locate(&tracked.node, &self.knowledge.table, &evidence);
        // The zone may be newer than the table. Until that is fetched again, there is nothing to warn of.
        if matches!(location.problem, Some(Problem::UnknownZone(_)))
            && self.asks.is_some()
            && self.knowledge.predates(tracked.changed_at)
        {
            return labelling::locate(&tracked.node, &self.knowledge.table, &Evidence::Pending);
        }
        location
    }

    /// When a node last named a zone that no table has.
    pub fn unknown_zone_since(&self) -> Option<Instant> {
        self.tracked()
            .filter(|tracked| self.names_unknown_zone(tracked))
            .map(|tracked| tracked.changed_at)
            .max()
    }

    fn names_unknown_zone(&self, tracked: &Tracked) -> bool {
        let table = &self.knowledge.table;
        match tracked.lookup.as_ref().and_then(|lookup| lookup.answer.as_ref()) {
            Some(Answer::Found(sighting)) => !self.knowledge.lists(sighting),
            _ => labelling::named_zone(&tracked.node, table).is_some_and(|zone| !table.knows(zone)),
        }
    }

    pub fn queue(&mut self, name: &Str) {
        if let Some(tracked) = self.nodes.get_mut(name) {
            tracked.settled = false;
            if self.is_listed {
                let _ = self.triggers.unbounded_send(name.clone());
            }
        }
    }

    /// Queues a node whose zone may have changed.
    fn reconsider(&mut self, name: &Str) {
        if self.nodes.get(name).is_some_and(|tracked| self.names_unknown_zone(tracked)) {
            self.news.unknown_zone.send_replace(());
        }
        self.queue(name);
    }

    fn queue_all(&mut self) {
        self.nodes.keys().cloned().collect::<Vec<_>>().iter().for_each(|name| self.queue(name));
    }

    /// Makes a change, and queues every node if that alters what may be written.
    fn adjust(&mut self, change: impl FnOnce(&mut Self)) {
        let terms = |fleet: &Self| (fleet.policy(), fleet.may_write(), fleet.knowledge.doubted);
        let before = terms(self);
        change(self);
        if terms(self) != before {
            self.queue_all();
        }
    }

    pub fn set_role(&mut self, role: Role) {
        self.adjust(|fleet| fleet.role = role);
    }

    pub fn set_recorded(&mut self, style: Option<Style>) {
        self.adjust(|fleet| fleet.recorded = style);
    }

    pub fn learn(&mut self, account: usize, table: ZoneTable, asked_at: Instant) {
        self.knowledge.learn(account, table, asked_at);
        self.roll.recount(&self.knowledge.table);
        self.look_for_contradiction(None);
        self.news.table.send_replace(());
        self.queue_all();
    }

    pub fn lookups(&self) -> impl Iterator<Item = (&Arc<Node>, &Lookup)> {
        self.tracked().filter_map(|tracked| Some((&tracked.node, tracked.lookup.as_ref()?)))
    }

    /// Records what one account said about `node`.
    pub fn reply(&mut self, node: &Node, query: &Query, account: usize, reply: Reply) {
        if reply == Reply::Refused && !std::mem::replace(&mut self.knowledge.unconfirmed, true) {
            self.adjust(|fleet| fleet.look_for_contradiction(None));
        }
        let lookup = self.get_mut(node).and_then(|tracked| tracked.lookup.as_mut());
        if lookup.filter(|lookup| lookup.query == *query).is_some_and(|lookup| lookup.record(account, reply))
        {
            self.reconsider(node.name());
        }
        self.news.question.send_replace(());
    }

    /// Puts up to `most` of the questions that `account` refused to it again.
    pub fn reopen(&mut self, account: usize, most: usize) {
        let lookups = self.nodes.values_mut().filter_map(|tracked| tracked.lookup.as_mut());
        lookups.map(|lookup| lookup.reopen(account)).filter(|reopened| *reopened).take(most).for_each(drop);
    }

    /// Stops trusting the table once a node that EC2 did not vouch for contradicts it.
    fn look_for_contradiction(&mut self, only: Option<&Str>) {
        if !self.knowledge.unconfirmed || !self.knowledge.is_complete() || self.knowledge.doubted {
            return;
        }
        let contradicts = |tracked: &&Tracked| {
            let vouched = tracked.lookup.as_ref().is_some_and(Lookup::is_found);
            !vouched && labelling::contradicts(&tracked.node, &self.knowledge.table)
        };
        let witness = match only {
            Some(name) => self.nodes.get(name).filter(contradicts),
            None => self.tracked().find(contradicts),
        };
        if let Some(witness) = witness {
            warn!(
                node = witness.node.name().as_str(),
                "this node's zone ID contradicts the table, which is no longer trusted for IDs"
            );
            self.knowledge.doubted = true;
        }
    }

    /// Follows the watch of all nodes.
    pub fn follow_all(&mut self, event: &Event<Arc<Node>>) {
        self.adjust(|fleet| fleet.roll.follow(event, &fleet.knowledge.table));
    }

    /// Follows the watch of managed nodes.
    pub fn follow_managed(&mut self, event: Event<Arc<Node>>) {
        match event {
            Event::Init => self.unseen = self.nodes.keys().cloned().collect(),
            Event::InitApply(node) => {
                self.unseen.remove(node.name());
                self.adjust(|fleet| fleet.store(node));
            }
            // Our own patch is already in the record, and events from before it may still arrive.
            Event::Apply(node) if self.get_mut(&node).is_some_and(|known| known.is_ahead_of(&node)) => {}
            Event::Apply(node) => self.adjust(|fleet| fleet.store(node)),
            Event::Delete(node) => drop(self.nodes.remove(node.name())),
            Event::InitDone => {
                std::mem::take(&mut self.unseen).iter().for_each(|name| drop(self.nodes.remove(name)));
                self.is_listed = true;
                // Only now does the reconciler's store have the nodes that joined while the watch was down.
                self.queue_all();
            }
        }
    }

    /// Records a patch that the API server took, unless the watch has already shown something later.
    pub fn patched(&mut self, node: Node) {
        if let Some(tracked) = self.get_mut(&node).filter(|tracked| !tracked.is_ahead_of(&node)) {
            tracked.update(Arc::new(node));
        }
    }

    fn store(&mut self, node: Arc<Node>) {
        let name = node.name().clone();
        let changed_at = if self.is_listed { Instant::now() } else { self.started };
        let query = self.asks.and_then(|by_address| Query::about(&node, &self.knowledge.table, by_address));
        if let Some(tracked) = self.get_mut(&node) {
            let old = std::mem::replace(&mut tracked.node, node.clone());
            if (&old.metadata.labels, &old.spec, &old.status)
                == (&node.metadata.labels, &node.spec, &node.status)
            {
                return;
            }
        } else {
            self.nodes.insert(name.clone(), Tracked::new(node.clone()));
        }
        let Some(tracked) = self.nodes.get_mut(&name) else { return };
        tracked.update(node);
        tracked.changed_at = changed_at;
        // A node that was found by address keeps that answer once its labels say where it is.
        let keeps =
            |lookup: &Lookup| query.as_ref().map_or(lookup.is_found(), |query| *query == lookup.query);
        if !tracked.lookup.as_ref().is_some_and(keeps) {
            tracked.lookup = query.map(|query| Lookup::new(query, self.knowledge.accounts()));
            self.news.question.send_replace(());
        }
        self.look_for_contradiction(Some(&name));
        self.reconsider(&name);
    }
}
