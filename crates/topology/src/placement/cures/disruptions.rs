//! Cures that only a drain or a failed zone calls for.

use serde_json::json;

use super::{Change, Harm, Proposal, Step};
use crate::model::{Kind, Meta};
use crate::text::{self, shell_word};
use crate::{Str, kubectl};

/// More names than this do not make a command that anyone would check.
const MOST_IN_COMMAND: usize = 12;

pub fn relax_budget(budget: &Meta) -> Proposal {
    let Meta { namespace, name, .. } = budget.clone();
    let patch = json!({"spec": {"minAvailable": null, "maxUnavailable": 1}});
    let command = kubectl::merge_patch(Kind::PodDisruptionBudget, &namespace, &name, &patch);
    let message = format!("set maxUnavailable: 1 in the budget {}", budget.path());
    Proposal(vec![
        Step::new(
            "budget",
            Harm::Weakens,
            message,
            vec![Change::RelaxBudget { namespace, name }],
        )
        .command(command),
    ])
}

pub fn delete_nodes(nodes: Vec<Str>) -> Proposal {
    let targets: Vec<String> = nodes
        .iter()
        .map(|node| shell_word(&format!("node/{node}")))
        .collect();
    let command = (nodes.len() <= MOST_IN_COMMAND).then(|| format!("kubectl delete {}", targets.join(" ")));
    let message = format!("delete the {}", text::count(nodes.len(), "dead Node"));
    let warning =
        "First make sure that their instances are stopped, or a StatefulSet's pod may run twice.".to_owned();
    Proposal(vec![
        Step::new(
            "delete-nodes",
            Harm::Restart,
            message,
            vec![Change::DeleteNodes { nodes }],
        )
        .command(command)
        .warning(warning),
    ])
}
