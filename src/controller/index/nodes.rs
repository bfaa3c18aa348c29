//! Every node of the cluster, and the styles that they hold.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use zonewise_model::{Str, ZoneTable};
use zonewise_topology::labelling::{Census, named_zone};

use super::record::Record;
use super::{NodeRef, SeenNode};

/// Nodes outside `--selector` are here too, as they show which style the cluster uses.
#[derive(Debug, Default)]
pub struct Nodes {
    records: BTreeMap<Str, Box<Record>>,
    /// During a list, the nodes that it has not shown yet.
    unlisted: BTreeSet<Str>,
    census: Census,
}

impl Nodes {
    pub fn census(&self) -> &Census {
        &self.census
    }

    pub fn all(&self) -> impl Iterator<Item = &Record> {
        self.records.values().map(Box::as_ref)
    }

    pub fn managed(&self) -> impl Iterator<Item = &Record> {
        self.all().filter(|record| record.seen.is_managed)
    }

    pub fn get(&self, name: &str) -> Option<&Record> {
        self.records.get(name).map(Box::as_ref)
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Record> {
        self.records.get_mut(name).map(Box::as_mut)
    }

    /// The record of `node`, unless another has taken its name.
    pub fn get_same(&mut self, node: &NodeRef) -> Option<&mut Record> {
        self.get_mut(&node.name)
            .filter(|record| record.seen.node.metadata.uid == node.uid)
    }

    /// Adds or updates a node. Says whether that changes anything that matters.
    pub fn store(&mut self, seen: SeenNode, table: &ZoneTable, now: Instant) -> bool {
        let name = seen.node.name().clone();
        self.unlisted.remove(&name);
        self.census.add(&seen.node, table);
        let Some(record) = self.records.get_mut(&name) else {
            self.records.insert(name, Box::new(Record::new(seen, now)));
            return true;
        };
        let old = &record.seen.node;
        self.census.remove(old, table);
        if old.spec.provider_id != seen.node.spec.provider_id
            || named_zone(old, table) != named_zone(&seen.node, table)
        {
            record.claims_zone_since = now;
        }
        record.update(seen)
    }

    pub fn remove(&mut self, name: &str, table: &ZoneTable) {
        if let Some(record) = self.records.remove(name) {
            self.census.remove(&record.seen.node, table);
        }
    }

    pub fn start_list(&mut self) {
        self.unlisted = self.records.keys().cloned().collect();
        for record in self.records.values_mut() {
            record.expect_list();
        }
    }

    /// The nodes that the list did not show.
    pub fn finish_list(&mut self) -> BTreeSet<Str> {
        std::mem::take(&mut self.unlisted)
    }

    /// The table tells zones from other values, so a new one can change the count.
    pub fn recount(&mut self, table: &ZoneTable) {
        self.census = Census::of(self.records.values().map(|record| &record.seen.node), table);
    }
}
