//! All that the controller knows about nodes. Whatever changes here queues the nodes that it affects.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc;
use kube::runtime::watcher::Event;
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::warn;
use zonewise_topology::labelling::{self, Evidence, Location, NodeState, Policy, Problem, Query};
use zonewise_topology::model::Node;
use zonewise_topology::{Str, Style, ZoneTable, keys};

use super::Settings;
use super::contest::Contest;
use super::knowledge::{Answer, Knowledge};
use super::outage::Outage;
use super::roll::Roll;

/// One node, for as long as it keeps its uid.
pub struct Tracked {
    pub node: Arc<Node>,
    /// As of its last reconcile.
    pub state: NodeState,
    /// Whether a reconcile has found nothing more to do for now.
    pub settled: bool,
    /// The labels that it has been seen with, so that a restored one can be told from a new one.
    has_had: [bool; 2],
    pub last_warning: Option<String>,
    pub contest: Contest,
    pub patch_outage: Outage,
    pub lookup: Option<Lookup>,
    /// When it last changed in a way that matters.
    changed_at: Instant,
}

/// A question to EC2 about a node.
pub struct Lookup {
    pub query: Query,
    pub answer: Option<Answer>,
    /// When to ask next, if ever.
    pub due: Option<Instant>,
    pub pause: Duration,
}

/// The labels in [`Tracked::has_had`].
const RESTORED: [&str; 2] = [keys::ZONE, keys::ZONE_ID];

/// What this process may do.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Standby,
    /// Leading, with the first check of a switch still to come.
    Checking,
    Leading,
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
    /// Tells the EC2 loops that there may be something to ask.
    pub curiosity: watch::Sender<()>,
    /// Tells the state keeper that the table has changed.
    pub learning: watch::Sender<()>,
    /// How long EC2 has been failing, as of its last call.
    pub ec2_down_for: Duration,
}

fn version(node: &Node) -> Option<u64> {
    node.metadata.resource_version.parse().ok()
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
            curiosity: watch::Sender::new(()),
            learning: watch::Sender::new(()),
            ec2_down_for: Duration::ZERO,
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
            Some(Answer::Found { account, zone_name, .. }) => !self.knowledge.lists(*account, zone_name),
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
        self.learning.send_replace(());
        self.queue_all();
    }

    /// Records EC2's answer about `node`.
    pub fn answer(&mut self, node: &Node, query: &Query, answer: Answer) {
        if answer == Answer::Refused && !std::mem::replace(&mut self.knowledge.unconfirmed, true) {
            self.adjust(|fleet| fleet.look_for_contradiction(None));
        }
        let Some(lookup) = self
            .get_mut(node)
            .and_then(|tracked| tracked.lookup.as_mut())
            .filter(|lookup| lookup.query == *query)
        else {
            return;
        };
        // EC2 is eventually consistent, so "not found" is asked again, ever more rarely.
        lookup.pause = (lookup.pause * 2).clamp(Duration::from_secs(1), Duration::from_secs(300));
        lookup.due =
            matches!(answer, Answer::NotFound | Answer::Ambiguous).then(|| Instant::now() + lookup.pause);
        if lookup.answer.replace(answer.clone()) != Some(answer) {
            self.queue(node.name());
            if self.nodes.get(node.name()).is_some_and(|tracked| self.names_unknown_zone(tracked)) {
                self.curiosity.send_replace(());
            }
        }
    }

    /// Stops trusting the table once a node that EC2 did not vouch for contradicts it.
    fn look_for_contradiction(&mut self, only: Option<&Str>) {
        if !self.knowledge.unconfirmed || !self.knowledge.is_complete() || self.knowledge.doubted {
            return;
        }
        let contradicts = |tracked: &&Tracked| {
            let vouched = tracked
                .lookup
                .as_ref()
                .is_some_and(|lookup| matches!(lookup.answer, Some(Answer::Found { .. })));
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
            Event::Apply(node)
                if self.get_mut(&node).is_some_and(|known| version(&node) < version(&known.node)) => {}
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
        if let Some(tracked) = self.get_mut(&node).filter(|tracked| version(&tracked.node) <= version(&node))
        {
            tracked.set(Arc::new(node));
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
        tracked.set(node);
        tracked.changed_at = changed_at;
        // A node that was found by address keeps that answer once its labels say where it is.
        let keeps = |lookup: &Lookup| {
            query
                .as_ref()
                .map_or(matches!(lookup.answer, Some(Answer::Found { .. })), |query| *query == lookup.query)
        };
        let is_new = !tracked.lookup.as_ref().is_some_and(keeps);
        if is_new {
            tracked.lookup = query.map(|query| Lookup {
                query,
                answer: None,
                due: Some(changed_at),
                pause: Duration::ZERO,
            });
        }
        if is_new || self.names_unknown_zone(&self.nodes[&name]) {
            self.curiosity.send_replace(());
        }
        self.look_for_contradiction(Some(&name));
        self.queue(&name);
    }
}

impl Tracked {
    fn new(node: Arc<Node>) -> Self {
        Self {
            node,
            state: NodeState::Waiting,
            settled: false,
            has_had: [false; 2],
            last_warning: None,
            contest: Contest::default(),
            patch_outage: Outage::default(),
            lookup: None,
            changed_at: Instant::now(),
        }
    }

    /// Whether writing `key` mends a wrong ID or restores a deleted label, and so is more than routine.
    pub fn is_repair(&self, key: &str) -> bool {
        let had = RESTORED.iter().zip(self.has_had).any(|(restored, had)| *restored == key && had);
        had && (key == keys::ZONE_ID || self.node.label(key).is_none())
    }

    fn set(&mut self, node: Arc<Node>) {
        for (had, key) in self.has_had.iter_mut().zip(RESTORED) {
            *had |= node.label(key).is_some();
        }
        self.node = node;
    }
}
