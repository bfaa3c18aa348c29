//! The IDs of nodes and pods, and sets of nodes.

use std::ops::{BitAnd, BitOr, Deref, DerefMut};

use fixedbitset::{Block, FixedBitSet};

index_vec::define_index_type! {
    /// Those that were read come first, by name.
    pub struct NodeId = u32;
    MAX_INDEX = u32::MAX as usize;
}

index_vec::define_index_type! {
    /// Those that were read come first, by namespace and name.
    pub struct PodId = u32;
    MAX_INDEX = u32::MAX as usize;
}

/// A value for each node.
pub type ByNode<T> = index_vec::IndexVec<NodeId, T>;

/// Some of the nodes, at one bit each. What names no single node is the bit set's own.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Nodes(FixedBitSet);

impl Nodes {
    pub fn none_of(count: usize) -> Self {
        Self(FixedBitSet::with_capacity(count))
    }

    pub fn ones(&self) -> impl DoubleEndedIterator<Item = NodeId> {
        self.0.ones().map(NodeId::new)
    }

    pub fn count(&self) -> usize {
        self.0.count_ones(..)
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.0.contains(node.index())
    }

    pub fn set(&mut self, node: NodeId, is_member: bool) {
        self.0.set(node.index(), is_member);
    }

    pub fn insert(&mut self, node: NodeId) {
        self.set(node, true);
    }

    pub fn remove(&mut self, node: NodeId) {
        self.set(node, false);
    }

    /// Keeps the nodes that `keep` accepts.
    pub fn retain(&mut self, keep: impl Fn(NodeId) -> bool) {
        for (position, block) in self.0.as_mut_slice().iter_mut().enumerate() {
            let mut left = *block;
            while left != 0 {
                let bit = left.trailing_zeros() as usize;
                left &= left - 1;
                let node = NodeId::new(position * Block::BITS as usize + bit);
                *block &= !(usize::from(!keep(node)) << bit);
            }
        }
    }
}

impl Extend<NodeId> for Nodes {
    fn extend<I: IntoIterator<Item = NodeId>>(&mut self, nodes: I) {
        self.0.extend(nodes.into_iter().map(NodeId::index));
    }
}

impl BitAnd for &Nodes {
    type Output = Nodes;

    fn bitand(self, other: Self) -> Nodes {
        Nodes(&self.0 & &other.0)
    }
}

impl BitOr for &Nodes {
    type Output = Nodes;

    fn bitor(self, other: Self) -> Nodes {
        Nodes(&self.0 | &other.0)
    }
}

impl Deref for Nodes {
    type Target = FixedBitSet;

    fn deref(&self) -> &FixedBitSet {
        &self.0
    }
}

impl DerefMut for Nodes {
    fn deref_mut(&mut self) -> &mut FixedBitSet {
        &mut self.0
    }
}
