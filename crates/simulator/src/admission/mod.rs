//! What the API server adds to a new pod, and why it may refuse one.

pub mod budgets;
mod limit_range;
pub mod quota;
mod refusal;
pub mod webhooks;

pub use refusal::Refusal;
use zonewise_model::{
    Cluster, DEFAULT_TOLERATION_SECONDS, Kind, Meta, PodSpec, PriorityClass, Str, Toleration,
};

use crate::candidate::Candidate;
use crate::state::State;

/// Every cluster has these two, whatever a dump shows.
pub const SYSTEM_PRIORITIES: [(&str, i64); 2] = [
    ("system-cluster-critical", 2_000_000_000),
    ("system-node-critical", 2_000_001_000),
];

pub fn complete(state: &State<'_>, namespace: &Str, spec: &mut PodSpec) {
    let cluster = state.cluster;
    spec.tolerate_conditions(
        "NoExecute",
        &["not-ready", "unreachable"],
        Some(DEFAULT_TOLERATION_SECONDS),
    );
    limit_range::apply_defaults(cluster, namespace, spec);
    if let Some(class) = priority_class(cluster, spec) {
        spec.priority = class.value;
        spec.priority_class_name = class.metadata.name;
        spec.preemption_policy = class.preemption_policy;
    }
    if cluster.nodes.iter().any(|node| node.is_of_eks()) {
        tolerate_extended_resources(spec);
    }
    if let Some(class) = cluster.runtime_class(&spec.runtime_class_name) {
        spec.node_selector = spec.node_selector.or(&class.scheduling.node_selector);
        spec.tolerations
            .extend(class.scheduling.tolerations.iter().cloned());
        spec.overhead = class.overhead.pod_fixed.clone();
    }
}

fn priority_class(cluster: &Cluster, spec: &PodSpec) -> Option<PriorityClass> {
    let name = &spec.priority_class_name;
    let mut classes = cluster.priority_classes.iter().cloned();
    if name.is_empty() {
        return classes
            .filter(|class| class.global_default)
            .min_by_key(|class| class.value);
    }
    let system = SYSTEM_PRIORITIES.into_iter().find(|(system, _)| system == name);
    let system = system.map(|(name, value)| PriorityClass {
        metadata: Meta::named("", name),
        value,
        ..PriorityClass::default()
    });
    classes.find(|class| class.metadata.name == *name).or(system)
}

/// EKS turns on ExtendedResourceToleration, so a pod that asks for a GPU tolerates the taint of that name.
fn tolerate_extended_resources(spec: &mut PodSpec) {
    let is_extended = |name: &&Str| name.contains('/') && !name.contains("kubernetes.io/");
    let toleration = |name: &Str| Toleration {
        key: name.clone(),
        operator: "Exists".into(),
        effect: "NoSchedule".into(),
        ..Toleration::default()
    };
    let tolerations = Vec::from_iter(spec.resource_names().filter(is_extended).map(toleration));
    spec.tolerations.extend(tolerations);
}

/// For a pod that [`complete`] has been through.
pub fn refusal(state: &State<'_>, candidate: &Candidate) -> Option<Refusal> {
    refusal_by_plugins(state, candidate).or_else(|| webhooks::refusal(state, candidate))
}

/// The same, but for webhooks.
pub fn refusal_by_plugins(state: &State<'_>, candidate: &Candidate) -> Option<Refusal> {
    let cluster = state.cluster;
    let spec = candidate.spec();
    let absence = |kind| cluster.has_read(kind).then(|| cluster.absence_of(kind));
    if !spec.priority_class_name.is_empty()
        && priority_class(cluster, spec).is_none()
        && let Some(absence) = absence(Kind::PriorityClass)
    {
        return Some(Refusal::NoPriorityClass(
            spec.priority_class_name.clone(),
            absence,
        ));
    }
    let name = &spec.runtime_class_name;
    let by_runtime_class = match cluster.runtime_class(name) {
        None if name.is_empty() => None,
        None => absence(Kind::RuntimeClass).map(|absence| Refusal::NoRuntimeClass(name.clone(), absence)),
        Some(class) => class.scheduling.node_selector.iter().find_map(|(key, needed)| {
            let own = spec.node_selector.get(key).filter(|own| *own != needed)?;
            let [class, key, own, needed] = [name, key, own, needed].map(Str::clone);
            Some(Refusal::SelectorConflict {
                class,
                key,
                own,
                needed,
            })
        }),
    };
    by_runtime_class
        .or_else(|| limit_range::refusal(cluster, candidate))
        .or_else(|| quota::refusal(state, candidate))
}
