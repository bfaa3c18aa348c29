//! What keeps Karpenter from consolidating one of its nodes.

use zonewise_model::annotation::DO_NOT_DISRUPT;
use zonewise_model::keys::KARPENTER_POOL;
use zonewise_model::{Str, text};
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::filters;
use zonewise_simulator::scenario::{Blocker, Run};
use zonewise_simulator::scheduler::{bind, score};
use zonewise_simulator::state::{NodeId, Nodes, State};

use super::blockers;

const MOST_NODES: usize = 10;

#[derive(Debug, thiserror::Error)]
enum Hindrance {
    #[error("the node has the annotation {DO_NOT_DISRUPT}")]
    ProtectedNode,
    #[error("the pool {0} has consolidationPolicy WhenEmpty")]
    OnlyWhenEmpty(Str),
    #[error("the pool {0} has consolidateAfter Never")]
    Never(Str),
    #[error("the pool {0} has a budget of 0 nodes")]
    NoBudget(Str),
    #[error("the pool {0} has a budget of 0 nodes on the schedule {1}")]
    NoBudgetAtTimes(Str, Str),
    #[error("{0} has the annotation {DO_NOT_DISRUPT}")]
    ProtectedPod(String),
    #[error("{0}")]
    Undrainable(String),
    #[error(
        "it takes the ephemeral volume of {0} to pin the replacement, although that volume dies with the pod \
         (its own fault, karpenter#2803), so it can at most swap the node for a cheaper one"
    )]
    EphemeralVolume(String),
    #[error("no other node takes {}, so it can at most swap the node for a cheaper one", text::list(.0, 3))]
    NoOtherNode(Vec<String>),
}

/// A sentence for each of Karpenter's nodes that is to be drained. The run has not been played.
pub fn notes(state: &mut State<'_>, run: &Run<'_>, drained: &Nodes) -> Vec<String> {
    let mut nodes = drained.clone();
    nodes.retain(|node| state.label(node, KARPENTER_POOL).is_some());
    let describe = |node| {
        let mut hindrances = in_settings(state, node);
        hindrances.extend(state.trial(|state| in_pods(state, run, node)));
        let clauses: Vec<String> = hindrances.iter().map(Hindrance::to_string).collect();
        let name = state.node(node).name();
        match clauses.is_empty() {
            true => format!("Nothing that was read keeps Karpenter from consolidating {name}."),
            false => format!("Karpenter will not consolidate {name}: {}.", clauses.join("; ")),
        }
    };
    nodes.ones().take(MOST_NODES).map(describe).collect()
}

/// Consolidation may launch one cheaper node in this one's place, so a pod is in the way only if that would not do either.
fn in_pods(state: &mut State<'_>, run: &Run<'_>, node: NodeId) -> Vec<Hindrance> {
    let (mut hindrances, mut moving, mut homeless) = (Vec::new(), Vec::new(), Vec::new());
    for member in run.on(state, node) {
        let pod = state.pod(run.pod(member));
        if pod.protection() == Some(DO_NOT_DISRUPT) {
            hindrances.push(Hindrance::ProtectedPod(pod.metadata.path()));
        }
        if !run.set_of(member).is_daemon() {
            let blocker = run
                .blocker(state, member)
                .filter(|blocker| *blocker != Blocker::NoController);
            hindrances.extend(blocker.map(|blocker| {
                Hindrance::Undrainable(blockers::describe(state, run, &blocker, &pod.metadata.path()))
            }));
            moving.push(run.pod(member));
        }
    }
    for pod in &moving {
        state.evict(*pod);
    }
    state.delete_node(node);
    for pod in moving {
        let replacement = Candidate::replacing(state, pod);
        let path = replacement.pod.metadata.path();
        let Some(home) = score::best(state, &replacement, &filters::feasible(state, &replacement)) else {
            homeless.push(path);
            continue;
        };
        let with_old_volumes = Candidate {
            new_claims: Vec::new(),
            ..replacement.clone()
        };
        if !replacement.new_claims.is_empty() && filters::feasible(state, &with_old_volumes).is_clear() {
            hindrances.push(Hindrance::EphemeralVolume(path));
        }
        bind::assume(state, &replacement, home);
    }
    hindrances.extend((!homeless.is_empty()).then_some(Hindrance::NoOtherNode(homeless)));
    hindrances
}

fn in_settings(state: &State<'_>, node: NodeId) -> Vec<Hindrance> {
    let protection = state.node(node).metadata.annotations.get(DO_NOT_DISRUPT);
    let mut hindrances = Vec::from_iter(
        protection
            .filter(|value| *value == "true")
            .map(|_| Hindrance::ProtectedNode),
    );
    let Some(pool) = state
        .label(node, KARPENTER_POOL)
        .and_then(|name| state.node_pool(name))
    else {
        return hindrances;
    };
    let (name, disruption) = (|| pool.metadata.name.clone(), &pool.spec.disruption);
    if disruption.consolidation_policy == "WhenEmpty" {
        hindrances.push(Hindrance::OnlyWhenEmpty(name()));
    }
    if disruption.consolidate_after == "Never" {
        hindrances.push(Hindrance::Never(name()));
    }
    for budget in &disruption.budgets {
        let applies =
            budget.reasons.is_empty() || budget.reasons.iter().any(|reason| reason == "Underutilized");
        if applies && budget.nodes.trim_end_matches('%') == "0" {
            hindrances.push(match budget.schedule.is_empty() {
                true => Hindrance::NoBudget(name()),
                false => Hindrance::NoBudgetAtTimes(name(), budget.schedule.clone()),
            });
        }
    }
    hindrances
}
