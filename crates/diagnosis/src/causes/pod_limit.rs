//! On EKS, how many pods a node may run follows from its instance type.

use zonewise_simulator::filters::{Filter, Findings};
use zonewise_simulator::state::State;

use crate::Cure;

/// A node with prefix delegation, or with another network plugin, is given this many or more.
const USUAL_LIMIT: i64 = 110;

/// A sentence for the cause, and cures. `cause` has the positions of its filters.
pub fn advise(state: &State<'_>, findings: &Findings, cause: &[usize]) -> Option<(String, Vec<Cure>)> {
    let is_pod_count = |position: &&usize| matches!(&findings.filters[**position], Filter::Resource(resource) if resource.name == "pods");
    let limit = *cause.iter().find(is_pod_count)?;
    let others = findings.passing_all(cause.iter().copied().filter(|position| *position != limit));
    let node = state.node(others.ones().next()?);
    let most = node.status.allocatable.amount("pods").whole();
    let instance_type = node
        .label("node.kubernetes.io/instance-type")
        .filter(|_| node.is_of_eks() && most < USUAL_LIMIT)?;
    let why = format!(
        "On EKS that limit comes from the instance type: the network interfaces (ENIs) of a {instance_type} have addresses for {most} pods, DaemonSets' included."
    );
    let prefixes = Cure::unproven("turn on prefix delegation in the VPC CNI (ENABLE_PREFIX_DELEGATION), and replace the nodes with ones that have a higher max-pods")
        .warning("That needs Nitro instances. Nodes that exist keep their limit.".to_owned());
    Some((
        why,
        vec![
            prefixes,
            Cure::unproven(format!("use a larger instance type than {instance_type}")),
        ],
    ))
}
