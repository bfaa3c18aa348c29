use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! kinds {
    ($($kind:ident: $api_version:literal, $plural:literal;)*) => {
        /// The kinds of object that reports read.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Kind { $($kind),* }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => stringify!($kind)),* }
            }

            pub fn api_version(self) -> &'static str {
                match self { $(Self::$kind => $api_version),* }
            }

            /// The resource's name in URLs and RBAC rules.
            pub fn plural(self) -> &'static str {
                match self { $(Self::$kind => $plural),* }
            }
        }
    };
}

kinds! {
    Node: "v1", "nodes";
    Namespace: "v1", "namespaces";
    ConfigMap: "v1", "configmaps";
    Pod: "v1", "pods";
    PersistentVolume: "v1", "persistentvolumes";
    PersistentVolumeClaim: "v1", "persistentvolumeclaims";
    StorageClass: "storage.k8s.io/v1", "storageclasses";
    CSINode: "storage.k8s.io/v1", "csinodes";
    CSIDriver: "storage.k8s.io/v1", "csidrivers";
    Deployment: "apps/v1", "deployments";
    StatefulSet: "apps/v1", "statefulsets";
    DaemonSet: "apps/v1", "daemonsets";
    ReplicaSet: "apps/v1", "replicasets";
    Job: "batch/v1", "jobs";
    CronJob: "batch/v1", "cronjobs";
    Service: "v1", "services";
    EndpointSlice: "discovery.k8s.io/v1", "endpointslices";
    NodePool: "karpenter.sh/v1", "nodepools";
    ENIConfig: "crd.k8s.amazonaws.com/v1alpha1", "eniconfigs";
}

fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl Kind {
    pub const WORKLOADS: [Self; 6] =
        [Self::Deployment, Self::StatefulSet, Self::DaemonSet, Self::ReplicaSet, Self::Job, Self::CronJob];

    /// Goes by group and kind: other projects have their own `Node` and `StatefulSet`.
    pub fn identify(api_version: Option<&str>, name: &str) -> Option<Self> {
        let kind = Self::ALL.iter().copied().find(|kind| kind.name() == name)?;
        api_version.is_none_or(|version| group_of(version) == kind.group()).then_some(kind)
    }

    pub fn group(self) -> &'static str {
        group_of(self.api_version())
    }

    /// Whether an add-on defines the kind, so that a cluster may not serve it.
    pub fn is_custom(self) -> bool {
        matches!(self, Self::NodePool | Self::ENIConfig)
    }

    pub fn is_namespaced(self) -> bool {
        Self::WORKLOADS.contains(&self)
            || matches!(
                self,
                Self::ConfigMap
                    | Self::Pod
                    | Self::PersistentVolumeClaim
                    | Self::Service
                    | Self::EndpointSlice
            )
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
