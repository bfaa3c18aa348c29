//! Cures that only a drain or a failed zone calls for.

use serde_json::json;
use zonewise_model::text::{self, shell_word};
use zonewise_model::{Kind, Meta, Node};
use zonewise_topology::kubectl::Editable;

use super::{Change, Proposal, Remedy, Step};

/// More names than this do not make a command that anyone would check.
const MOST_IN_COMMAND: usize = 12;

/// `healthy` is how many ready pods the budget has when it stops the drain.
pub fn relax_budget(budget: &Meta, healthy: usize) -> Proposal {
    let Meta { namespace, name, .. } = budget.clone();
    let patch = json!({"spec": {"minAvailable": null, "maxUnavailable": 1}});
    let command = Editable::new(Kind::PodDisruptionBudget, budget).map(|budget| budget.merge_patch(&patch));
    let message = format!("set maxUnavailable: 1 in the budget {}", budget.path());
    let step = Step::new(
        Remedy::RelaxBudget,
        message,
        [Change::RelaxBudget { namespace, name }],
    )
    .edit(command);
    Proposal(vec![match healthy {
        1 => step.last_resort("a drain then ends the last ready pod under that budget"),
        _ => step.warning("From then on, any drain or autoscaler may evict one of its pods.".to_owned()),
    }])
}

/// `nodes` are as they were read: in a scenario that is only imagined, they are alive.
pub fn delete_nodes(nodes: &[&Node]) -> Proposal {
    let targets: Vec<String> = nodes
        .iter()
        .map(|node| shell_word(&format!("node/{}", node.name())))
        .collect();
    let are_dead = nodes.iter().all(|node| node.is_unreachable());
    let command =
        (are_dead && nodes.len() <= MOST_IN_COMMAND).then(|| format!("kubectl delete {}", targets.join(" ")));
    let when = if are_dead {
        ""
    } else {
        "once the zone has failed, "
    };
    let message = format!("{when}delete the {}", text::count(nodes.len(), "dead Node"));
    let warning = "That deletes all their pods. First make sure that their instances are stopped, \
                   or a StatefulSet's pod may run twice.";
    let nodes = nodes.iter().map(|node| node.name().clone()).collect();
    Proposal(vec![
        Step::new(Remedy::DeleteNodes, message, [Change::DeleteNodes { nodes }])
            .command(command)
            .warning(warning.to_owned()),
    ])
}
