//! What would help. A cure is a change to the state, and is kept only if the filters then pass.
//!
//! The files here propose [`Step`]s freely: for the nodes that come nearest, one for each filter that
//! they fail. `review` weighs what each does to running pods, and only [`CureSearch::prove`] decides.

mod add_node;
pub(crate) mod budgets;
mod change;
mod choose;
mod commands;
mod cure;
mod disruptions;
pub(crate) mod drift;
mod drivers;
mod eviction;
mod labels;
mod neighbours;
mod new_volume;
mod nomad_change;
mod placement_rules;
mod pools;
mod priority;
mod remedy;
mod review;
pub(crate) mod spreading;
mod start_afresh;
mod step;
mod storage;
mod volumes;
pub(crate) mod webhooks;
pub(crate) mod workloads;
mod zone_labels;

pub use change::{Change, PodName, patched};
pub use choose::choose;
pub use cure::Cure;
pub use disruptions::delete_nodes;
pub use nomad_change::{ClientEdit, NomadChange};
pub(crate) use placement_rules::toleration_of;
pub(crate) use pools::raise_limits;
pub use remedy::{Harm, Remedy};
pub use step::{Proposal, Step};

use zonewise_model::text::{self};
use zonewise_model::{Kind, Labels, Str};
use zonewise_simulator::admission::quota::{self, Overrun};
use zonewise_simulator::admission::{self, Refusal};
use zonewise_simulator::autoscalers::karpenter::{PoolRule, PoolVerdict};
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::filters::{self, Filter, Findings};
use zonewise_simulator::goal::{Goal, Obstacle, Stuck};
use zonewise_simulator::state::{NodeId, Nodes, State};
use zonewise_topology::hints::Hints;
use zonewise_topology::kubectl::{Editable, OffLimits};

pub const MOST_NODES: usize = 8;
const MOST_COMBINATIONS: usize = 16;

/// What is known of the cluster besides its state.
pub struct Advisor<'c> {
    pub hints: Hints<'c>,
    /// The labels that `zonewise run` would add, by node.
    pub missing_labels: Vec<(Str, Labels)>,
}

pub struct CureSearch<'a> {
    pub goal: &'a Goal,
    pub advisor: &'a Advisor<'a>,
    /// Whether the state is a scenario's. A command is pasted into the cluster as it is today.
    pub is_hypothetical: bool,
}

/// One stuck pod, and a node to get it onto.
#[derive(Clone, Copy)]
struct Attempt<'a> {
    search: &'a CureSearch<'a>,
    pod: &'a Candidate,
    node: NodeId,
}

impl CureSearch<'_> {
    fn attempt<'a>(&'a self, pod: &'a Candidate, node: NodeId) -> Attempt<'a> {
        Attempt {
            search: self,
            pod,
            node,
        }
    }

    /// `state` is as the stuck pod found it.
    pub fn propose(
        &self,
        state: &mut State<'_>,
        stuck: &Stuck,
        findings: &Findings,
        pools: &[PoolVerdict],
        missing: usize,
    ) -> Vec<Proposal> {
        let pod = &stuck.candidate;
        let first = match &stuck.obstacle {
            Obstacle::Refused(Refusal::OverQuota(_) | Refusal::Uncounted { .. }) => {
                return raise_quotas(state, pod, &quota::overruns(state, pod, missing), missing);
            }
            Obstacle::Refused(Refusal::Webhook {
                name,
                is_its_own: true,
            }) => {
                let hook = admission::webhooks::all(state).find(|hook| hook.webhook.name == *name);
                return Vec::from_iter(hook.map(|hook| Proposal(vec![webhooks::exempt_own_namespace(hook)])));
            }
            Obstacle::Refused(_) => return Vec::new(),
            Obstacle::Gated => vec![placement_rules::remove_gates(state, pod)],
            Obstacle::NoNode => Vec::new(),
        };
        let mut proposals = pools::proposals(self, state, pod, pools, missing);
        proposals.extend(
            neighbours::let_an_old_pod_go(self, state, pod)
                .into_iter()
                .map(Proposal),
        );
        for node in nearest_nodes(state, findings) {
            proposals.extend(self.for_node(state, pod, node));
        }
        // Where Karpenter runs, nobody adds a node by hand.
        if pools
            .iter()
            .all(|pool| pool.rejected.iter().any(|why| why.rule == PoolRule::NotRunning))
        {
            proposals.extend(add_node::proposals(self, state, pod, findings, missing));
        }
        for proposal in &mut proposals {
            proposal.0.splice(..0, first.iter().cloned());
        }
        let mut proposals: Vec<Proposal> = proposals
            .into_iter()
            .filter_map(|proposal| self.review(state, proposal))
            .collect();
        // The pods of the nearest node may have to stay, while those of a like node may go.
        for node in next_crowded_nodes(state, findings) {
            if proposals.iter().any(Proposal::is_harmless_move) {
                break;
            }
            let steps = neighbours::move_pods(self.attempt(pod, node), state)
                .map(|step| [first.clone(), vec![step]].concat());
            proposals.extend(steps.and_then(|steps| self.review(state, Proposal(steps))));
        }
        proposals
    }

    /// Why no cure makes room on a node, as a sentence.
    pub fn why_pods_stay(&self, state: &mut State<'_>, stuck: &Stuck, findings: &Findings) -> Option<String> {
        if matches!(stuck.obstacle, Obstacle::Refused(_)) {
            return None;
        }
        nearest_nodes(state, findings)
            .into_iter()
            .chain(next_crowded_nodes(state, findings))
            .find_map(|node| neighbours::why_pods_stay(self.attempt(&stuck.candidate, node), state))
    }

    /// The ways to make `node` pass: each takes one step for every filter that it fails.
    fn for_node(&self, state: &mut State<'_>, pod: &Candidate, node: NodeId) -> Vec<Proposal> {
        let attempt = self.attempt(pod, node);
        let (held, others): (Vec<Filter>, Vec<Filter>) = filters::failing(state, pod, node)
            .into_iter()
            .partition(neighbours::is_held_by_pods);
        let mut choices = Vec::from_iter(others.iter().map(|filter| self.ways_past(attempt, state, filter)));
        if !held.is_empty() {
            let each = Vec::from_iter(held.iter().map(|filter| self.ways_past(attempt, state, filter)));
            choices.push([neighbours::make_room(attempt, state), combinations(each)].concat());
        }
        combinations(choices).into_iter().map(Proposal).collect()
    }

    fn ways_past(&self, attempt: Attempt<'_>, state: &State<'_>, filter: &Filter) -> Vec<Vec<Step>> {
        let node = attempt.node;
        let steps = match filter {
            Filter::BlockedClaim(claim) => storage::unblock(attempt, state, claim),
            Filter::NodeLabels(labels) if labels.is_the_pods_own() => {
                labels::steps(self, state, labels, node)
            }
            Filter::NodeLabels(labels) => {
                let supply = zone_labels::supply(self, state, labels, node);
                supply
                    .into_iter()
                    .chain(volumes::reach(attempt, state, labels))
                    .collect()
            }
            Filter::Binding(binding) => volumes::provide(state, binding, node),
            Filter::Driver(driver) => storage::for_driver(attempt, state, driver),
            Filter::Cordon(_) => vec![placement_rules::uncordon(state, node)],
            Filter::Attraction(attraction) => placement_rules::relax_affinity(attempt, state, attraction),
            Filter::TopologySpread(spread) => placement_rules::relax_spread(attempt, state, spread),
            Filter::Resource(resource) => {
                Vec::from_iter(placement_rules::request_less(attempt, state, resource))
            }
            Filter::HostPort(_) | Filter::AttachLimit(_) | Filter::Feature(_) | Filter::Capacity(_) => {
                Vec::new()
            }
            // These two may need no step at all.
            Filter::Taints(taints) => {
                return Vec::from_iter(placement_rules::tolerate(attempt, state, taints));
            }
            Filter::Repulsion(repulsion) => {
                return Vec::from_iter(placement_rules::relax_anti_affinity(attempt, state, repulsion));
            }
        };
        steps.into_iter().map(|step| vec![step]).collect()
    }

    /// `state` is as it was before the goal was tried, `missing` pods short.
    pub fn prove(&self, state: &mut State<'_>, proposals: Vec<Proposal>, missing: usize) -> Vec<Cure> {
        let cures = choose(proposals, missing, |changes| self.missing_after(state, changes));
        cures
            .into_iter()
            .map(|cure| self.with_drivers(state, cure))
            .collect()
    }

    fn missing_after(&self, state: &mut State<'_>, changes: &[Change]) -> Option<usize> {
        state.trial(|state| Some(self.goal_after(state, changes)?.run(state).missing))
    }

    /// Makes the changes. `None` where one cannot be made.
    fn goal_after(&self, state: &mut State<'_>, changes: &[Change]) -> Option<Goal> {
        let mut goal = self.goal.clone();
        goal.clear_the_way(state);
        for change in changes {
            change.apply(state, &mut goal)?;
        }
        Some(goal)
    }
}

/// The nodes in use whose pods were all read.
fn known_nodes(state: &State<'_>) -> Nodes {
    let mut known = state.nodes_in_use();
    known.difference_with(&state.partly_read);
    known
}

fn nearest_nodes(state: &State<'_>, findings: &Findings) -> Vec<NodeId> {
    let mut nearest = findings.nearest(state, &known_nodes(state));
    nearest.truncate(MOST_NODES);
    nearest
}

/// After the nearest, the next nodes on which only other pods are in the way.
fn next_crowded_nodes(state: &State<'_>, findings: &Findings) -> Vec<NodeId> {
    let mut crowded = findings.passing_each(|filter| !neighbours::is_held_by_pods(filter));
    crowded.intersect_with(&known_nodes(state));
    crowded.difference_with(&findings.passing_all(0..findings.filters.len()));
    let mut take_nearest = || {
        let nearest = findings.nearest(state, &crowded);
        nearest.iter().for_each(|node| crowded.remove(*node));
        nearest
    };
    let rounds = std::iter::repeat_with(&mut take_nearest).take_while(|nodes| !nodes.is_empty());
    rounds.skip(1).flatten().take(MOST_NODES).collect()
}

/// Every way to take one of each choice's alternatives.
pub fn combinations(choices: Vec<Vec<Vec<Step>>>) -> Vec<Vec<Step>> {
    let mut combinations = vec![Vec::new()];
    for alternatives in choices {
        let extended = combinations
            .iter()
            .flat_map(|taken| alternatives.iter().map(move |next| join(taken, next)));
        combinations = extended.take(MOST_COMBINATIONS).collect();
    }
    combinations
}

/// One step can get past several filters.
fn join(taken: &[Step], next: &[Step]) -> Vec<Step> {
    let is_new = |step: &&Step| {
        taken
            .iter()
            .all(|earlier| earlier.cure.changes != step.cure.changes)
    };
    taken.iter().chain(next.iter().filter(is_new)).cloned().collect()
}

fn raise_quotas(state: &State<'_>, pod: &Candidate, overruns: &[Overrun], missing: usize) -> Vec<Proposal> {
    let raise = |of_one: &[Overrun]| {
        let quota = of_one[0].quota.clone();
        let needed = |overrun: &Overrun| (overrun.resource.clone(), overrun.used + overrun.wanted * missing);
        let hard: zonewise_model::Resources = of_one.iter().map(needed).collect();
        let amounts = text::and(
            hard.iter()
                .map(|(resource, amount)| format!("{resource}={amount}")),
        );
        let read = state
            .quotas(pod.namespace())
            .find(|read| read.metadata.name == quota);
        let command = read
            .ok_or_else(|| OffLimits::not_read(Kind::ResourceQuota, &quota))
            .and_then(|read| Editable::new(Kind::ResourceQuota, &read.metadata))
            .map(|quota| quota.merge_patch(&serde_json::json!({"spec": {"hard": hard}})));
        Step::new(
            Remedy::RaiseQuota,
            format!("raise the quota {quota} to {amounts}"),
            [Change::RaiseQuota { quota, hard }],
        )
        .edit(command)
        .warning(
            "A controller that has been refused retries with backoff, so it can take minutes to try again."
                .to_owned(),
        )
    };
    vec![Proposal(
        overruns.chunk_by(|a, b| a.quota == b.quota).map(raise).collect(),
    )]
}
