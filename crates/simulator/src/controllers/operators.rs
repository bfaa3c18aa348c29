//! The controllers of custom resources that make pods themselves.

use zonewise_model::{Cluster, Kind, OwnerReference, Pod, Workload};

use super::Replaces;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Strimzi,
    CloudNativePg,
    Other,
}

/// What is known of how an operator looks after its pods.
#[derive(Clone, Copy)]
pub struct Conduct {
    pub operator: Operator,
    pub replaces: Replaces,
    /// A budget needs that for `maxUnavailable`, or for a percentage.
    pub has_scale: bool,
    /// `false` where `replaces` is a guess.
    pub is_known: bool,
}

const BY_NAME: Replaces = Replaces::WhenGone { in_order: false };

impl Conduct {
    pub fn of(owner: &OwnerReference, pod: &Pod) -> Self {
        let has_claim = pod
            .spec
            .volumes
            .iter()
            .any(|volume| volume.persistent_volume_claim.is_some());
        let known = |operator, replaces, has_scale| Self {
            operator,
            replaces,
            has_scale,
            is_known: true,
        };
        match (owner.group(), owner.kind.as_str()) {
            ("core.strimzi.io", "StrimziPodSet") => known(Operator::Strimzi, BY_NAME, false),
            ("postgresql.cnpg.io", "Cluster") => known(Operator::CloudNativePg, BY_NAME, true),
            ("apps.kruise.io", "CloneSet") => known(Operator::Other, Replaces::AtOnce, true),
            ("apps.kruise.io", "StatefulSet") => known(Operator::Other, BY_NAME, true),
            ("apps.kruise.io", "DaemonSet") => known(Operator::Other, Replaces::OnItsNode, false),
            // Two pods on one claim would be two writers, so no operator replaces such a pod while it exists.
            _ if has_claim => known(Operator::Other, BY_NAME, true),
            _ => Self {
                is_known: false,
                ..known(Operator::Other, Replaces::AtOnce, true)
            },
        }
    }
}

impl Operator {
    /// The Deployments that run it. None proves nothing: it may have another name.
    pub fn deployments(self, cluster: &Cluster) -> impl Iterator<Item = &Workload> {
        let names: &[&str] = match self {
            Self::Strimzi => &["strimzi-cluster-operator"],
            Self::CloudNativePg => &["cloudnative-pg", "cnpg-controller-manager"],
            Self::Other => &[],
        };
        named(cluster, names)
    }
}

/// It refuses each eviction of a Kafka pod, and has Strimzi restart that pod whatever its budget says.
pub fn has_drain_cleaner(cluster: &Cluster) -> bool {
    named(cluster, &["strimzi-drain-cleaner"]).any(|cleaner| cleaner.replicas() > 0)
}

/// Whether CloudNativePG has made the pod its cluster's primary.
pub fn is_primary(pod: &Pod) -> bool {
    let roles = ["cnpg.io/instanceRole", "role"].into_iter();
    roles
        .filter_map(|key| pod.metadata.labels.get(key))
        .any(|role| role == "primary")
}

fn named<'c>(cluster: &'c Cluster, names: &[&str]) -> impl Iterator<Item = &'c Workload> {
    let all = cluster.workloads_of(Kind::Deployment).iter();
    all.filter(move |one| names.iter().any(|name| one.metadata.name.contains(name)))
}
