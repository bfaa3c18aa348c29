//! The filters of kube-scheduler, up to 1.36, one [`Filter`] for each constraint that a pod has.
//!
//! Only [`Constraint::retain`] decides, and it builds no text. The other methods describe what it decided.

mod affinity;
mod attach_limit;
mod binding;
mod capacity;
mod claims;
mod driver;
mod features;
mod findings;
mod labels;
mod rule;
mod spread;
mod storage_capacity;
mod taints;

pub use affinity::{Attraction, Repulsion};
pub use attach_limit::AttachLimit;
pub use binding::Binding;
pub use capacity::{HostPort, Resource};
pub use claims::{BlockedClaim, ClaimFault, Claims};
pub use driver::Driver;
pub use features::Feature;
pub use findings::Findings;
pub use labels::{LabelSource, NodeLabels};
pub use rule::Rule;
pub use spread::TopologySpread;
pub use storage_capacity::Capacity;
pub use taints::{Cordon, Taints};

use zonewise_model::matcher::Selector;
use zonewise_model::{Quantity, Rejection, Str};

use crate::candidate::Candidate;
use crate::state::{NodeId, Nodes, PodId, State};

/// What a constraint's verdict on a node rests on, and so what could change it.
#[derive(Clone, Copy, PartialEq)]
pub enum Basis {
    /// Nothing that another pod's leaving would change.
    Fixed,
    /// Where other pods are.
    OtherPods,
    /// Room that the node's pods use up.
    Room,
    /// Room that preemption cannot free: VolumeAttachments stay while the scheduler tries a node without its victims.
    Attachments,
    /// The scheduler does not ask whether a volume can be made. It picks a node, and then waits for ever.
    Provisioner,
}

/// What a node that does not exist yet must have.
pub enum Need {
    Nothing,
    Labels(Selector),
    Room(Str, Quantity),
    Driver(Str),
    Feature(Str),
}

pub trait Constraint {
    /// The candidate's constraints of this kind.
    fn all(state: &State<'_>, candidate: &Candidate, claims: &Claims<'_>) -> Vec<Self>
    where
        Self: Sized;

    fn rule(&self) -> Rule;

    fn basis(&self) -> Basis;

    /// Takes the nodes that it rejects out of `nodes`.
    fn retain(&self, state: &State<'_>, nodes: &mut Nodes);

    /// A column's heading.
    fn title(&self) -> String;

    /// What it asks for, as a clause: "it needs 6 CPUs free".
    fn demand(&self, state: &State<'_>) -> String;

    /// What is wrong with each of `nodes`, to follow "each node": "is short of CPU".
    fn fault(&self, state: &State<'_>, nodes: &Nodes) -> String;

    /// The same for one node, with the figures and the pods behind it.
    fn fault_in_detail(&self, state: &State<'_>, node: NodeId) -> String {
        self.fault(state, &state.only(node))
    }

    /// Why it rejects each of `nodes`, with what each has in place of what is wanted.
    fn rejections(&self, state: &State<'_>, nodes: &Nodes) -> Vec<Rejection>;

    /// The pods whose leaving would help on `node`, the best choice first.
    fn holders(&self, state: &State<'_>, node: NodeId) -> Vec<PodId>;

    fn new_node_needs(&self, state: &State<'_>) -> Need;
}

macro_rules! filters {
    ($($kind:ident),*) => {
        /// One constraint of any kind.
        pub enum Filter { $($kind($kind),)* }

        impl std::ops::Deref for Filter {
            type Target = dyn Constraint;

            fn deref(&self) -> &Self::Target {
                match self { $(Self::$kind(filter) => filter,)* }
            }
        }

        /// Every constraint of `candidate`. They hold for `state` as it is now.
        pub fn of(state: &State<'_>, candidate: &Candidate) -> Vec<Filter> {
            let claims = Claims::of(state, candidate);
            let mut filters = Vec::new();
            $(filters.extend($kind::all(state, candidate, &claims).into_iter().map(Filter::$kind));)*
            filters
        }
    };
}

// In the order in which a cause names them: what pins the pod comes before what other pods leave it.
filters! {
    BlockedClaim, NodeLabels, Binding, Driver, Feature, Cordon, Taints,
    Attraction, Repulsion, TopologySpread, Capacity, HostPort, AttachLimit, Resource
}

impl Filter {
    pub fn is_the_schedulers(&self) -> bool {
        self.basis() != Basis::Provisioner
    }

    pub fn is_about_room(&self) -> bool {
        matches!(self.basis(), Basis::Room | Basis::Attachments)
    }

    pub fn yields_to_preemption(&self) -> bool {
        matches!(self.basis(), Basis::OtherPods | Basis::Room)
    }

    pub fn new_node_labels(&self, state: &State<'_>) -> Selector {
        match self.new_node_needs(state) {
            Need::Labels(labels) => labels,
            _ => Selector::anything(),
        }
    }

    pub fn passing(&self, state: &State<'_>) -> Nodes {
        let mut nodes = state.all_nodes();
        self.retain(state, &mut nodes);
        nodes
    }

    pub fn passes(&self, state: &State<'_>, node: NodeId) -> bool {
        let mut nodes = state.only(node);
        self.retain(state, &mut nodes);
        !nodes.is_clear()
    }
}

/// The nodes on which `candidate` would start.
pub fn feasible(state: &State<'_>, candidate: &Candidate) -> Nodes {
    passing(state, &of(state, candidate), state.all_nodes())
}

/// Some of them, and none only if there is none. As the scheduler does, this looks at a part of a large
/// cluster first: another part for each `turn`.
pub fn some_feasible(state: &State<'_>, candidate: &Candidate, turn: usize) -> Nodes {
    const PART: usize = 128;
    let filters = of(state, candidate);
    let parts = state.node_count() / PART;
    if parts > 1 {
        let start = turn % parts * state.node_count() / parts;
        let mut part = state.no_nodes();
        part.insert_range(start..start + state.node_count() / parts);
        part.intersect_with(&state.all_nodes());
        let found = passing(state, &filters, part);
        if !found.is_clear() {
            return found;
        }
    }
    passing(state, &filters, state.all_nodes())
}

fn passing(state: &State<'_>, filters: &[Filter], mut nodes: Nodes) -> Nodes {
    for filter in filters {
        if !nodes.is_clear() {
            filter.retain(state, &mut nodes);
        }
    }
    nodes
}

/// The filters that keep `candidate` off `node`.
pub fn failing(state: &State<'_>, candidate: &Candidate, node: NodeId) -> Vec<Filter> {
    of(state, candidate)
        .into_iter()
        .filter(|filter| !filter.passes(state, node))
        .collect()
}

/// The nodes in use that `candidate` would fit if they had room.
pub fn feasible_but_for_room(state: &State<'_>, candidate: &Candidate) -> Nodes {
    let mut filters = of(state, candidate);
    filters.retain(|filter| !filter.is_about_room());
    passing(state, &filters, state.nodes_in_use())
}
