//! Keeps count of the styles that all nodes hold, those outside `--selector` included.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kube::runtime::watcher::Event;
use zonewise_topology::labelling::Census;
use zonewise_topology::model::Node;
use zonewise_topology::{Str, ZoneTable};

#[derive(Default)]
pub struct Roll {
    nodes: HashMap<Str, Arc<Node>>,
    /// During a list, the nodes that it has not shown yet.
    unseen: HashSet<Str>,
    pub census: Census,
    pub is_listed: bool,
}

impl Roll {
    pub fn follow(&mut self, event: &Event<Arc<Node>>, table: &ZoneTable) {
        let gone = match event {
            Event::Init => {
                self.unseen = self.nodes.keys().cloned().collect();
                None
            }
            Event::InitApply(node) | Event::Apply(node) => {
                self.unseen.remove(node.name());
                self.census.add(node, table);
                self.nodes.insert(node.name().clone(), node.clone())
            }
            Event::Delete(node) => self.nodes.remove(node.name()),
            Event::InitDone => {
                std::mem::take(&mut self.unseen).iter().for_each(|name| drop(self.nodes.remove(name)));
                self.is_listed = true;
                self.recount(table);
                None
            }
        };
        gone.inspect(|node| self.census.remove(node, table));
    }

    pub fn recount(&mut self, table: &ZoneTable) {
        self.census = Census::of(self.nodes.values().map(Arc::as_ref), table);
    }
}
