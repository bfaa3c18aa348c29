//! What would help. A cure is a change to the state, and is kept only if the filters then pass.
//!
//! The files here propose [`Step`]s freely: for the nodes that come nearest, one for each filter that
//! they fail. `review` weighs what each does to running pods, and only [`CureSearch::prove`] decides.

mod add_node;
mod change;
mod choose;
mod commands;
mod disruptions;
mod drivers;
mod eviction;
mod labels;
mod neighbours;
mod new_volume;
mod nomad_change;
mod placement_rules;
mod pools;
mod priority;
mod review;
mod storage;
mod volumes;

use serde::Serialize;

pub use change::{Change, PodName, patched};
pub use choose::choose;
pub use disruptions::{delete_nodes, relax_budget};
pub use nomad_change::{ClientEdit, NomadChange};

use zonewise_model::{Kind, Labels, Str, text};
use zonewise_simulator::admission::Refusal;
use zonewise_simulator::admission::quota::{self, Overrun};
use zonewise_simulator::autoscalers::karpenter::PoolVerdict;
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::filters::findings::Findings;
use zonewise_simulator::filters::{self, Filter};
use zonewise_simulator::goal::{Goal, Obstacle, Stuck};
use zonewise_simulator::state::{NodeId, Nodes, State};
use zonewise_topology::hints::Hints;
use zonewise_topology::kubectl::{Editable, OffLimits};

pub const MOST_NODES: usize = 8;
pub const MOST_COMBINATIONS: usize = 16;

/// A change that was shown to let the pod start.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cure {
    /// What to do, as a clause.
    pub message: String,
    /// What it costs, where it loses data or stops something.
    pub warning: Option<String>,
    /// A shell command that does it, where there is one.
    pub command: Option<String>,
    /// The same, for programs.
    pub changes: Vec<Change>,
}

impl std::fmt::Display for Cure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)?;
        if let Some(warning) = &self.warning {
            write!(f, ". {warning}")?;
        }
        match (&self.command, &self.warning) {
            (Some(command), Some(_)) => write!(f, " Run: {command}"),
            (Some(command), None) => write!(f, ": {command}"),
            (None, _) => Ok(()),
        }
    }
}

/// What a cure costs, the least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    /// It mends a slip, or adds what was always meant to be there.
    None,
    /// Something is briefly one pod short.
    Restart,
    /// It ends a pod, and what would show that to be harmless was not read.
    Unverified,
    /// It costs a node.
    Money,
    /// The pod gives up something that it asked for.
    Weakens,
    /// Another pod is left without a node.
    Displaces,
    /// Data has to be copied, with the pod down.
    CopiesData,
    /// It ends a Job, a pod that nothing replaces, or a workload's last ready pod.
    LastResort,
    LosesData,
}

/// All or part of a cure that has yet to be proven.
#[derive(Clone)]
pub struct Step {
    /// Steps of one kind are the same advice for different nodes.
    kind: &'static str,
    harm: Harm,
    is_last_resort: bool,
    cure: Cure,
}

impl Step {
    pub fn new(kind: &'static str, harm: Harm, message: impl Into<String>, changes: Vec<Change>) -> Self {
        Self {
            kind,
            harm,
            is_last_resort: false,
            cure: Cure {
                message: message.into(),
                warning: None,
                command: None,
                changes,
            },
        }
    }

    pub fn command(mut self, command: impl Into<Option<String>>) -> Self {
        self.cure.command = command.into();
        self
    }

    /// Its command, or why the object that it edits gets none.
    fn edit(self, command: Result<String, OffLimits>) -> Self {
        match command {
            Ok(command) => self.command(command),
            Err(reason) => self.warning(reason.to_string()),
        }
    }

    /// Adds a sentence to its warning.
    pub fn warning(mut self, warning: impl Into<Option<String>>) -> Self {
        let sentences = self.cure.warning.into_iter().chain(warning.into());
        self.cure.warning = sentences.reduce(|first, second| format!("{first} {second}"));
        self
    }

    /// Names what its command does besides, where it has one.
    fn side_effect(self, sentence: &str) -> Self {
        let warning = self.cure.command.is_some().then(|| sentence.to_owned());
        self.warning(warning)
    }

    /// Ranks it after every harmless cure, says `why` ahead of all else, and leaves nothing to paste.
    pub fn last_resort(mut self, why: &str) -> Self {
        let others = self.cure.warning.replace(text::last_resort(why));
        self.is_last_resort = true;
        self.warning(others).command(None)
    }
}

/// Steps that are taken together.
#[derive(Clone)]
pub struct Proposal(Vec<Step>);

impl From<Vec<Step>> for Proposal {
    fn from(steps: Vec<Step>) -> Self {
        Self(steps)
    }
}

impl Proposal {
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.0.iter().flat_map(|step| &step.cure.changes)
    }

    pub fn then(mut self, next: Self) -> Self {
        self.0.extend(next.0);
        self
    }

    /// Among last resorts, the usual order holds.
    fn rank(&self) -> (Option<Harm>, Option<Harm>, usize) {
        let usual = self.0.iter().map(|step| step.harm).max();
        let is_last_resort = self.0.iter().any(|step| step.is_last_resort);
        (
            usual.max(is_last_resort.then_some(Harm::LastResort)),
            usual,
            self.0.len(),
        )
    }

    fn is_harmless_move(&self) -> bool {
        self.kinds().contains(&neighbours::MOVE) && self.rank().0 <= Some(Harm::Restart)
    }

    fn kinds(&self) -> Vec<&'static str> {
        self.0.iter().map(|step| step.kind).collect()
    }

    fn cure(&self) -> Cure {
        let cures = || self.0.iter().map(|step| &step.cure);
        let join = |parts: Vec<&str>, between| Some(parts.join(between)).filter(|joined| !joined.is_empty());
        // Half of a cure's commands would pass for all of it.
        let commands: Option<Vec<&str>> = cures().map(|cure| cure.command.as_deref()).collect();
        let mut warnings: Vec<&str> = cures().filter_map(|cure| cure.warning.as_deref()).collect();
        warnings.dedup();
        Cure {
            message: cures()
                .map(|cure| cure.message.as_str())
                .collect::<Vec<_>>()
                .join("; and "),
            warning: join(warnings, " "),
            command: commands.and_then(|commands| join(commands, " && ")),
            changes: self.changes().cloned().collect(),
        }
    }
}

/// What is known of the cluster besides its state.
pub struct Advisor<'c> {
    pub hints: Hints<'c>,
    /// The labels that `zonewise run` would add, by node.
    pub missing_labels: Vec<(Str, Labels)>,
}

/// The search for one goal's cures.
pub struct CureSearch<'a> {
    pub goal: &'a Goal,
    pub advisor: &'a Advisor<'a>,
    /// Whether the state is a scenario's. A command is pasted into the cluster as it is today.
    pub is_hypothetical: bool,
}

impl CureSearch<'_> {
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
        // Where there are pools, nobody adds a node by hand.
        if pools.is_empty() {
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
            let steps = neighbours::move_pods(self, state, pod, node)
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
            .find_map(|node| neighbours::why_pods_stay(self, state, &stuck.candidate, node))
    }

    /// The ways to make `node` pass: each takes one step for every filter that it fails.
    fn for_node(&self, state: &mut State<'_>, pod: &Candidate, node: NodeId) -> Vec<Proposal> {
        let (held, others): (Vec<Filter>, Vec<Filter>) = filters::failing(state, pod, node)
            .into_iter()
            .partition(neighbours::is_held_by_pods);
        let mut choices: Vec<Vec<Vec<Step>>> = Vec::new();
        for filter in &others {
            choices.push(self.ways_past(state, pod, filter, node));
        }
        if !held.is_empty() {
            let each: Vec<_> = held
                .iter()
                .map(|filter| self.ways_past(state, pod, filter, node))
                .collect();
            choices.push([neighbours::make_room(self, state, pod, node), combinations(each)].concat());
        }
        combinations(choices).into_iter().map(Proposal).collect()
    }

    fn ways_past(&self, state: &State<'_>, pod: &Candidate, filter: &Filter, node: NodeId) -> Vec<Vec<Step>> {
        let single = |steps: Vec<Step>| steps.into_iter().map(|step| vec![step]).collect();
        match filter {
            Filter::BlockedClaim(claim) => single(storage::unblock(self, state, pod, claim, node)),
            Filter::NodeLabels(labels) if labels.is_the_pods_own() => {
                single(labels::steps(self, state, labels, node))
            }
            Filter::NodeLabels(labels) => single(
                [
                    Vec::from_iter(labels::run_zonewise(self, state, node)),
                    volumes::reach(self, state, pod, labels, node),
                ]
                .concat(),
            ),
            Filter::Binding(binding) => single(volumes::provide(state, binding, node)),
            Filter::Driver(driver) => single(Vec::from_iter(storage::install(state, &driver.driver))),
            Filter::Cordon(_) => single(vec![placement_rules::uncordon(state, node)]),
            Filter::Taints(taints) => {
                Vec::from_iter(placement_rules::tolerate(self, state, pod, taints, node))
            }
            Filter::Attraction(attraction) => single(placement_rules::relax_affinity(
                self, state, pod, attraction, node,
            )),
            Filter::Repulsion(repulsion) => Vec::from_iter(placement_rules::relax_anti_affinity(
                self, state, pod, repulsion, node,
            )),
            Filter::TopologySpread(spread) => {
                single(placement_rules::relax_spread(self, state, pod, spread, node))
            }
            Filter::Resource(resource) => single(Vec::from_iter(placement_rules::request_less(
                self, state, pod, resource, node,
            ))),
            Filter::HostPort(_) | Filter::AttachLimit(_) => Vec::new(),
        }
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
        state.trial(|state| {
            let mut goal = self.goal.clone();
            goal.clear_the_way(state);
            for change in changes {
                change.apply(state, &mut goal)?;
            }
            Some(goal.run(state).missing)
        })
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
    let is_firm = |position: &usize| !neighbours::is_held_by_pods(&findings.filters[*position]);
    let mut crowded = findings.passing_all((0..findings.filters.len()).filter(is_firm));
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
fn combinations(choices: Vec<Vec<Vec<Step>>>) -> Vec<Vec<Step>> {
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
            "quota",
            Harm::None,
            format!("raise the quota {quota} to {amounts}"),
            vec![Change::RaiseQuota { quota, hard }],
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
