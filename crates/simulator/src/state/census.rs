//! How many of a selector's pods each node has. For a large workload, it is kept up to date and not counted afresh.

use std::cell::RefCell;

use foldhash::HashMap;
use zonewise_model::matcher::Selector;

use super::{ByNode, Namespaces, NodeId, PodId, State};

/// Past this many, the log of moves starts afresh, and every census with it.
const MOST_MOVES: usize = 1 << 20;

#[derive(Default)]
pub struct Censuses {
    moves: Vec<PodId>,
    by_selector: RefCell<HashMap<(Selector, Namespaces), Census>>,
}

#[derive(Default)]
struct Census {
    /// How many moves it has taken in.
    seen: usize,
    /// Where each of the selector's pods is counted.
    counted_on: Vec<Option<NodeId>>,
    by_node: ByNode<i64>,
}

impl Censuses {
    pub fn note_move(&mut self, pod: PodId) {
        if self.by_selector.get_mut().is_empty() {
            return;
        } else if self.moves.len() == MOST_MOVES {
            *self = Self::default();
        }
        self.moves.push(pod);
    }
}

impl State<'_> {
    /// Gives `add` nodes with numbers of `pods` on them, which are the selector's. Terminating ones do not count.
    pub fn count_by_node(
        &self,
        selector: &Selector,
        namespaces: &Namespaces,
        pods: &[PodId],
        mut add: impl FnMut(NodeId, i64),
    ) {
        let node_of = |pod: PodId| {
            self.node_of(pod)
                .filter(|_| !self.pod(pod).metadata.is_terminating())
        };
        if pods.len() < self.node_count().max(256) {
            for node in pods.iter().copied().filter_map(node_of) {
                add(node, 1);
            }
            return;
        }
        let moves = &self.censuses.moves;
        let mut by_selector = self.censuses.by_selector.borrow_mut();
        let census = by_selector
            .entry((selector.clone(), namespaces.clone()))
            .or_default();
        let unseen = &moves[std::mem::replace(&mut census.seen, moves.len())..];
        let first_new = if unseen.len() > pods.len() {
            0
        } else {
            census.counted_on.len()
        };
        let moved = unseen
            .iter()
            .take_while(|_| first_new > 0)
            .filter_map(|pod| pods.binary_search(pod).ok());
        census.counted_on.resize(pods.len(), None);
        census
            .by_node
            .resize(census.by_node.len().max(self.node_count()), 0);
        for position in moved.chain(first_new..pods.len()) {
            let now = node_of(pods[position]);
            if let Some(before) = std::mem::replace(&mut census.counted_on[position], now) {
                census.by_node[before] -= 1;
            }
            if let Some(now) = now {
                census.by_node[now] += 1;
            }
        }
        for (node, count) in census.by_node.iter_enumerated().filter(|(_, count)| **count > 0) {
            add(node, *count);
        }
    }
}
