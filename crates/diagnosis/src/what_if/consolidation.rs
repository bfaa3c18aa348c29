//! What keeps Karpenter from consolidating one of its nodes.

use zonewise_model::keys::KARPENTER_POOL;
use zonewise_model::{NodePool, annotation, text};
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::filters;
use zonewise_simulator::scheduler::bind;
use zonewise_simulator::state::{NodeId, State};

use super::pod_sets::Manager;
use super::run::Run;

const MOST_NODES: usize = 10;

impl Run<'_> {
    /// A sentence for each of Karpenter's nodes that is to be drained. The run has not been played.
    pub fn consolidation(&self, state: &mut State<'_>) -> Vec<String> {
        let nodes: Vec<NodeId> = self
            .disruption
            .drained
            .ones()
            .filter(|node| state.label(*node, KARPENTER_POOL).is_some())
            .collect();
        let describe = |node: &NodeId| {
            let blockers = [
                settings(state, *node),
                state.trial(|state| self.pods_in_the_way(state, *node)),
            ]
            .concat();
            let name = state.node(*node).name();
            match blockers.is_empty() {
                true => format!("Nothing that was read keeps Karpenter from consolidating {name}."),
                false => format!("Karpenter will not consolidate {name}: {}.", blockers.join("; ")),
            }
        };
        nodes.iter().take(MOST_NODES).map(describe).collect()
    }

    /// Consolidation may launch one cheaper node in this one's place, so a pod is in the way only if that would not do either.
    fn pods_in_the_way(&self, state: &mut State<'_>, node: NodeId) -> Vec<String> {
        let members: Vec<usize> = state
            .pods_on(node)
            .iter()
            .filter_map(|pod| self.member_of(*pod))
            .collect();
        let mut blockers = Vec::new();
        for member in &members {
            let pod = &state.pod(self.pod(*member)).metadata;
            if pod
                .annotations
                .get(annotation::DO_NOT_DISRUPT)
                .is_some_and(|value| value != "false")
            {
                blockers.push(format!(
                    "{} has the annotation {}",
                    pod.path(),
                    annotation::DO_NOT_DISRUPT
                ));
            }
            if !matches!(
                self.sets.set_of(*member).manager,
                Manager::None | Manager::DaemonSet
            ) {
                blockers.extend(
                    self.blocker(state, *member)
                        .map(|blocker| blocker.describe(state, &pod.path())),
                );
            }
        }
        let moving: Vec<_> = members
            .iter()
            .filter(|member| self.sets.set_of(**member).manager != Manager::DaemonSet)
            .map(|member| self.pod(*member))
            .collect();
        for pod in &moving {
            state.evict(*pod);
        }
        state.delete_node(node);
        let mut homeless = Vec::new();
        for pod in moving {
            let replacement = Candidate::replacing(state, pod);
            let path = replacement.pod.metadata.path();
            let nodes = filters::feasible(state, &replacement);
            let with_old_volumes = Candidate {
                new_claims: Vec::new(),
                ..replacement.clone()
            };
            if !nodes.is_clear()
                && !replacement.new_claims.is_empty()
                && filters::feasible(state, &with_old_volumes).is_clear()
            {
                blockers.push(format!(
                    "it takes the ephemeral volume of {path} to pin the replacement, although that volume dies with the pod \
                     (its own fault, karpenter#2803), so it can at most swap the node for a cheaper one"
                ));
            }
            match bind::preferred(state, &replacement, &nodes) {
                Some(home) => drop(bind::assume(state, &replacement, home)),
                None => homeless.push(path),
            }
        }
        if !homeless.is_empty() {
            blockers.push(format!(
                "no other node takes {}, so it can at most swap the node for a cheaper one",
                text::list(homeless, 3)
            ));
        }
        blockers
    }
}

fn settings(state: &State<'_>, node: NodeId) -> Vec<String> {
    let mut blockers = Vec::new();
    if state
        .node(node)
        .metadata
        .annotations
        .get(annotation::DO_NOT_DISRUPT)
        .is_some_and(|value| value == "true")
    {
        blockers.push(format!(
            "the node has the annotation {}",
            annotation::DO_NOT_DISRUPT
        ));
    }
    let is_its_pool = |pool: &&NodePool| state.label(node, KARPENTER_POOL) == Some(&pool.metadata.name);
    let Some(pool) = state.node_pools().find(is_its_pool) else {
        return blockers;
    };
    let name = &pool.metadata.name;
    let disruption = &pool.spec.disruption;
    if disruption.consolidation_policy == "WhenEmpty" {
        blockers.push(format!("the pool {name} has consolidationPolicy WhenEmpty"));
    }
    if disruption.consolidate_after == "Never" {
        blockers.push(format!("the pool {name} has consolidateAfter Never"));
    }
    for budget in &disruption.budgets {
        if budget.nodes.trim_end_matches('%') == "0"
            && (budget.reasons.is_empty() || budget.reasons.iter().any(|reason| reason == "Underutilized"))
        {
            let when = if budget.schedule.is_empty() {
                String::new()
            } else {
                format!(" on the schedule {}", budget.schedule)
            };
            blockers.push(format!("the pool {name} has a budget of 0 nodes{when}"));
        }
    }
    blockers
}
