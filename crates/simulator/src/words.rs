//! Pieces of English that filters, causes and cures share.

use zonewise_model::keys::HOSTNAME;
use zonewise_model::{Quantity, text};

use crate::state::{Nodes, PodId, State};

/// `3.7 CPUs`, `40Gi of memory`.
pub fn amount(resource: &str, quantity: Quantity) -> String {
    match resource {
        "cpu" if quantity == Quantity::ONE => "1 CPU".into(),
        "cpu" if quantity < Quantity::ONE && quantity > Quantity::ZERO => format!("{quantity} of CPU"),
        "cpu" => format!("{} CPUs", number(resource, quantity)),
        "pods" => format!("room for {}", text::count(quantity.whole() as usize, "pod")),
        _ if resource.contains('/') => format!("{quantity} {resource}"),
        _ => format!("{quantity} of {resource}"),
    }
}

/// The same without its unit, where that is clear.
pub fn number(resource: &str, quantity: Quantity) -> String {
    if resource == "cpu" && quantity >= Quantity::ONE {
        quantity.decimal()
    } else {
        quantity.to_string()
    }
}

/// What a topology key divides the nodes into: `zone`, `node`, `rack`.
pub fn domain_noun(key: &str) -> &str {
    match key.rsplit('/').next().unwrap_or(key) {
        _ if key == HOSTNAME => "node",
        "zone-id" => "zone",
        last => last,
    }
}

/// A pod is on a node, and in a zone.
pub fn preposition(key: &str) -> &'static str {
    if key == HOSTNAME { "on" } else { "in" }
}

pub fn overlapping_budgets(budgets: &[String], pods: &str) -> String {
    format!(
        "the API server refuses to evict {pods}, as the budgets {} overlap",
        text::and(budgets)
    )
}

pub fn node_names(state: &State<'_>, nodes: &Nodes, most: usize) -> String {
    text::list(nodes.ones().map(|node| state.node(node).name()), most)
}

pub fn pod_names(state: &State<'_>, pods: impl IntoIterator<Item = PodId>, most: usize) -> String {
    let (real, made): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| state.is_real(*pod));
    let real = text::list(real.iter().map(|pod| state.pod(*pod).metadata.path()), most);
    let made = if made.is_empty() {
        String::new()
    } else {
        text::count(made.len(), "new pod")
    };
    text::and([real, made].into_iter().filter(|part| !part.is_empty()))
}
