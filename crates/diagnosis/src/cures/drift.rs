//! Cures for what keeps Karpenter from starting on a node.

use serde_json::json;
use zonewise_model::annotation::DO_NOT_DISRUPT;
use zonewise_model::text::{self, shell_word};
use zonewise_model::{Addon, Str};
use zonewise_simulator::scenario::Hold;
use zonewise_simulator::state::State;

use super::disruptions::MOST_IN_COMMAND;
use super::{Change, Cure, Proposal, Remedy, Step, pools};

const STARTS_AT_ONCE: &str = "Karpenter then starts on any node that has drifted already.";

pub fn proposals(state: &State<'_>, hold: &Hold, held: &[Str]) -> Vec<Proposal> {
    match hold {
        Hold::ProtectedNode => vec![unprotect(held)],
        &Hold::Budget {
            ref pool,
            unready,
            nodes,
            ..
        } => Vec::from_iter(raise_budgets(state, pool, unready, nodes)),
        Hold::Limits(pool) => {
            let warn = |Proposal(steps)| {
                Proposal(Vec::from_iter(
                    steps
                        .into_iter()
                        .map(|step: Step| step.side_effect(STARTS_AT_ONCE)),
                ))
            };
            pools::raise_limits(state, pool).into_iter().map(warn).collect()
        }
        Hold::NotRunning => Vec::new(),
    }
}

/// What cannot be tried on the copy.
pub fn untried(state: &State<'_>, hold: &Hold) -> Option<Cure> {
    match hold {
        Hold::NotRunning => state
            .stopped(Addon::Karpenter)
            .map(|karpenter| Cure::revive(&karpenter.metadata)),
        &Hold::Budget { allows, unready, .. } if allows > 0 => Some(Cure::unproven(format!(
            "repair or delete the {} that {} not ready",
            text::count(unready, "node"),
            if unready == 1 { "is" } else { "are" }
        ))),
        _ => None,
    }
}

fn unprotect(nodes: &[Str]) -> Proposal {
    let targets = Vec::from_iter(nodes.iter().map(|node| shell_word(&format!("node/{node}"))));
    let command = (nodes.len() <= MOST_IN_COMMAND)
        .then(|| format!("kubectl annotate {} {DO_NOT_DISRUPT}-", targets.join(" ")));
    let message = format!("remove the annotation from {}", text::list(nodes, 2));
    let step = Step::new(
        Remedy::AllowDisruption,
        message,
        [Change::AllowNodeDisruption {
            nodes: nodes.to_vec(),
        }],
    );
    Proposal(vec![step.command(command).warning(
        "Karpenter may then drain such a node at once, for drift or to consolidate.".to_owned(),
    )])
}

/// Just enough for one node at a time, which is how the upgrade was played.
fn raise_budgets(state: &State<'_>, name: &Str, unready: usize, nodes: usize) -> Option<Proposal> {
    let pool = state.node_pool(name)?;
    let (budgets, enough) = (&pool.spec.disruption.budgets, (unready + 1).to_string());
    let too_small = Vec::from_iter(
        budgets
            .iter()
            .enumerate()
            .filter(|(_, budget)| budget.limits_drift() && budget.allows(nodes) <= unready),
    );
    let patch = match &too_small[..] {
        [] => vec![json!({"op": "add", "path": "/spec/disruption/budgets", "value": [{"nodes": enough}]})],
        some => some
            .iter()
            .map(|(position, _)| json!({"op": "add", "path": format!("/spec/disruption/budgets/{position}/nodes"), "value": enough}))
            .collect(),
    };
    let message = format!("raise the budget of the pool {name} to nodes: \"{enough}\"");
    let step = pools::patch(state, Remedy::RelaxBudget, message, pool, patch).side_effect(STARTS_AT_ONCE);
    let frees_consolidation = too_small
        .iter()
        .any(|(_, budget)| budget.covers("Empty") || budget.covers("Underutilized"));
    Some(Proposal(vec![match frees_consolidation {
        true => step.side_effect("It may also consolidate nodes, which this budget has held back."),
        false => step,
    }]))
}
