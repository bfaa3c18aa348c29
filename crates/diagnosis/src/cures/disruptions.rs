//! The cure that only a failed zone calls for.

use zonewise_model::Node;
use zonewise_model::text::{self, shell_word};

use super::{Change, Proposal, Remedy, Step};

/// More names than this do not make a command that anyone would check.
pub(super) const MOST_IN_COMMAND: usize = 12;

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
