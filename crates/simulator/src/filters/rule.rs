use std::hash::Hash;

use zonewise_model::matcher::Selector;
use zonewise_model::rejection::{self, LabelMiss, Reason, Rejection};

use crate::state::{NodeId, Nodes, State};

/// A kind of constraint on the nodes that a pod can have. The manual says what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Rule {
    Cordon,
    Taint,
    NodeName,
    NodeSelector,
    NodeAffinity,
    NodeFeature,
    Resources,
    HostPort,
    VolumeAffinity,
    VolumeLabel,
    StorageClass,
    NoVolume,
    StorageCapacity,
    ClaimNode,
    ClaimMissing,
    ClaimUnbound,
    ClaimUnusable,
    ClaimInUse,
    VolumeMissing,
    AttachLimit,
    TopologySpread,
    PodAffinity,
    PodAntiAffinity,
    ExistingAntiAffinity,
    /// No filter of the scheduler's, so it plays no part in `fits`.
    DriverMissing,
}

impl Rule {
    /// Groups `nodes` by their `miss`. `words` gives, for each miss, what is needed and what was found.
    pub(super) fn rejects<M: Eq + Hash>(
        self,
        state: &State<'_>,
        nodes: &Nodes,
        miss: impl Fn(NodeId) -> M,
        words: impl Fn(&M) -> (String, String),
    ) -> Vec<Rejection> {
        rejection::group(
            &state.names,
            nodes.ones().map(|node| (node, miss(node))),
            |miss| {
                let (need, found) = words(miss);
                Reason::new(self.into(), need, found)
            },
        )
    }

    /// The same for the selector that `subject` has `on` each node.
    pub(super) fn rejects_by_labels<'s>(
        self,
        state: &State<'_>,
        nodes: &Nodes,
        subject: &str,
        on: impl Fn(NodeId) -> Option<&'s Selector>,
    ) -> Vec<Rejection> {
        let miss = |node| LabelMiss::of(on(node)?, state.node(node).target(), state.node_count());
        let misses = nodes.ones().filter_map(|node| Some((node, miss(node)?)));
        rejection::group(&state.names, misses, |miss| miss.reason(self.into(), subject))
    }
}
