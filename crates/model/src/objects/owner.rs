//! Which workload a pod belongs to.

use crate::keys::TEMPLATE_HASH;
use crate::{Cluster, Kind, Meta, Pod, Str, Workload};

/// The workload that a person would edit. It need not have been read.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Owner {
    pub kind: Kind,
    pub namespace: Str,
    pub name: Str,
}

impl Owner {
    pub fn new(kind: Kind, metadata: &Meta) -> Self {
        Self {
            kind,
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
        }
    }

    /// The pod's controller, or that one's Deployment or CronJob.
    pub fn of(cluster: &Cluster, pod: &Pod) -> Option<Self> {
        let direct = Self::controller_of(&pod.metadata)?;
        if let Some(workload) = direct.workload(cluster) {
            return Self::controller_of(&workload.metadata).or(Some(direct));
        }
        // A Deployment names its ReplicaSets after itself and their template's hash.
        let hash = pod.metadata.labels.get(TEMPLATE_HASH);
        let name = hash.and_then(|hash| direct.name.strip_suffix(hash.as_str())?.strip_suffix('-'));
        Some(
            match name.filter(|_| direct.kind == Kind::ReplicaSet).map(Str::from) {
                Some(name) => Self {
                    kind: Kind::Deployment,
                    name,
                    ..direct
                },
                None => direct,
            },
        )
    }

    pub fn controller_of(metadata: &Meta) -> Option<Self> {
        let owner = metadata.controller()?;
        Some(Self {
            kind: owner.workload_kind()?,
            namespace: metadata.namespace.clone(),
            name: owner.name.clone(),
        })
    }

    pub fn workload<'c>(&self, cluster: &'c Cluster) -> Option<&'c Workload> {
        cluster.workload(self.kind, &self.namespace, &self.name)
    }

    pub fn owns(&self, cluster: &Cluster, pod: &Pod) -> bool {
        Self::controller_of(&pod.metadata).as_ref() == Some(self)
            || Self::of(cluster, pod).as_ref() == Some(self)
    }

    pub fn replica_sets<'c>(&self, cluster: &'c Cluster) -> impl Iterator<Item = &'c Workload> {
        let sets = cluster.workloads_in(Kind::ReplicaSet, &self.namespace).iter();
        sets.filter(|set| Self::controller_of(&set.metadata).as_ref() == Some(self))
    }
}

impl Kind {
    /// The kind of workload that makes those of this kind.
    pub fn parent(self) -> Option<Self> {
        match self {
            Self::ReplicaSet => Some(Self::Deployment),
            Self::Job => Some(Self::CronJob),
            _ => None,
        }
    }
}

impl std::fmt::Display for Owner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}/{}", self.kind, self.namespace, self.name)
    }
}
