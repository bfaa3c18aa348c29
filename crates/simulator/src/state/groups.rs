//! Nodes that look alike to a constraint, so that it is judged once for all of them.

use std::hash::Hash;

use foldhash::HashMap;

use super::{ByNode, NodeId};

#[derive(Clone, Debug)]
pub struct Groups<K> {
    keys: Vec<K>,
    members: Vec<Vec<NodeId>>,
    positions: HashMap<K, usize>,
    of_node: ByNode<usize>,
}

impl<K: Clone + Eq + Hash> Groups<K> {
    /// `keys` has one key for each node, in order.
    pub fn new(keys: impl Iterator<Item = K>) -> Self {
        let mut groups = Self {
            keys: Vec::new(),
            members: Vec::new(),
            positions: HashMap::default(),
            of_node: ByNode::new(),
        };
        for key in keys {
            groups.push(key);
        }
        groups
    }

    pub fn push(&mut self, key: K) {
        let position = *self.positions.entry(key).or_insert_with_key(|key| {
            self.keys.push(key.clone());
            self.members.push(Vec::new());
            self.keys.len() - 1
        });
        self.members[position].push(self.of_node.push(position));
    }

    /// Takes back the last [`Self::push`].
    pub fn pop(&mut self) {
        let Some(position) = self.of_node.pop() else {
            return;
        };
        self.members[position].pop();
        // Only a group that the node itself began can be empty now, and that is the last.
        if self.members[position].is_empty() {
            self.members.pop();
            self.positions.remove(&self.keys.remove(position));
        }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &[NodeId])> {
        self.keys.iter().zip(self.members.iter().map(Vec::as_slice))
    }

    pub fn members(&self, key: &K) -> &[NodeId] {
        self.positions
            .get(key)
            .map_or(&[], |position| &self.members[*position])
    }

    pub fn members_at(&self, position: usize) -> &[NodeId] {
        &self.members[position]
    }

    pub fn position_of(&self, node: NodeId) -> usize {
        self.of_node[node]
    }

    pub fn key(&self, position: usize) -> &K {
        &self.keys[position]
    }
}
