//! The filters of kube-scheduler 1.34, one [`Filter`] for each constraint that a pod has.
//!
//! Only [`Constraint::retain`] decides, and it builds no text. The other methods describe what it decided.

mod affinity;
mod attach_limit;
mod binding;
mod capacity;
mod claims;
mod driver;
pub mod findings;
mod labels;
mod rule;
mod spread;
mod taints;

pub use affinity::{Attraction, Repulsion};
pub use attach_limit::AttachLimit;
pub use binding::Binding;
pub use capacity::{HostPort, Resource};
pub use claims::{BlockedClaim, ClaimFault, Claims};
pub use driver::Driver;
pub use labels::{LabelSource, NodeLabels};
pub use rule::Rule;
pub use spread::TopologySpread;
pub use taints::{Cordon, Taints};

use zonewise_model::Rejection;
use zonewise_model::matcher::Selector;

use crate::candidate::Candidate;
use crate::state::{NodeId, Nodes, PodId, State};

pub trait Constraint {
    fn rule(&self) -> Rule;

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
    fn holders(&self, _state: &State<'_>, _node: NodeId) -> Vec<PodId> {
        Vec::new()
    }

    /// The labels that it needs on a new node.
    fn new_node_labels(&self, _state: &State<'_>) -> Selector {
        Selector::anything()
    }
}

/// In the order in which a cause names them: what pins the pod comes before what other pods leave it.
pub enum Filter {
    BlockedClaim(BlockedClaim),
    NodeLabels(NodeLabels),
    Binding(Binding),
    Driver(Driver),
    Cordon(Cordon),
    Taints(Taints),
    Attraction(Attraction),
    Repulsion(Repulsion),
    TopologySpread(TopologySpread),
    HostPort(HostPort),
    AttachLimit(AttachLimit),
    Resource(Resource),
}

impl std::ops::Deref for Filter {
    type Target = dyn Constraint;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::BlockedClaim(filter) => filter,
            Self::NodeLabels(filter) => filter,
            Self::Binding(filter) => filter,
            Self::Driver(filter) => filter,
            Self::Cordon(filter) => filter,
            Self::Taints(filter) => filter,
            Self::Attraction(filter) => filter,
            Self::Repulsion(filter) => filter,
            Self::TopologySpread(filter) => filter,
            Self::HostPort(filter) => filter,
            Self::AttachLimit(filter) => filter,
            Self::Resource(filter) => filter,
        }
    }
}

impl Filter {
    /// The scheduler does not ask whether a volume can be made. It picks a node, and then waits for ever.
    pub fn is_the_schedulers(&self) -> bool {
        !matches!(self, Self::Driver(_))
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

/// Every constraint of `candidate`. They hold for `state` as it is now.
pub fn of(state: &State<'_>, candidate: &Candidate) -> Vec<Filter> {
    let claims = Claims::of(state, candidate);
    let bindings = binding::filters(state, &claims);
    let mut filters: Vec<Filter> = claims.blocked.iter().cloned().map(Filter::BlockedClaim).collect();
    filters.extend(
        labels::filters(candidate, &claims)
            .into_iter()
            .map(Filter::NodeLabels),
    );
    filters.extend(bindings.iter().cloned().map(Filter::Binding));
    filters.extend(
        driver::filters(state, &claims, &bindings)
            .into_iter()
            .map(Filter::Driver),
    );
    filters.extend(Cordon::of(candidate).map(Filter::Cordon));
    filters.push(Filter::Taints(Taints::of(candidate)));
    filters.extend(
        affinity::attractions(state, candidate)
            .into_iter()
            .map(Filter::Attraction),
    );
    filters.extend(
        affinity::repulsions(state, candidate)
            .into_iter()
            .map(Filter::Repulsion),
    );
    filters.extend(
        spread::filters(state, candidate)
            .into_iter()
            .map(Filter::TopologySpread),
    );
    filters.extend(
        capacity::host_ports(state, candidate)
            .into_iter()
            .map(Filter::HostPort),
    );
    filters.extend(
        attach_limit::filters(state, candidate)
            .into_iter()
            .map(Filter::AttachLimit),
    );
    filters.extend(
        capacity::resources(state, candidate)
            .into_iter()
            .map(Filter::Resource),
    );
    filters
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
