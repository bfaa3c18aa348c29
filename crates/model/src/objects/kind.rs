//! The table of kinds. To add one, declare its type with `wire!` and give it a row here.
//! The compiler then asks how it is trimmed and validated, and who reads it.

use std::fmt;

use super::table::kinds;
use crate::*;

kinds! {
    // The cluster's list and its type = the kind (API version, plural, scope, further metadata to keep).
    one_kind {
        nodes: Node = Node("v1", "nodes", Cluster, []);
        /// Only the controller's state and the Cluster Autoscaler's status.
        config_maps: ConfigMap = ConfigMap("v1", "configmaps", Namespaced, []);
        pods: Pod = Pod("v1", "pods", Namespaced, [Uid, Labels]);
        volumes: Volume = PersistentVolume("v1", "persistentvolumes", Cluster, [Uid, Labels]);
        claims: Claim = PersistentVolumeClaim("v1", "persistentvolumeclaims", Namespaced, [Uid]);
        classes: StorageClass = StorageClass("storage.k8s.io/v1", "storageclasses", Cluster, [CreationTime]);
        csi_nodes: CsiNode = CSINode("storage.k8s.io/v1", "csinodes", Cluster, []);
        csi_drivers: CsiDriver = CSIDriver("storage.k8s.io/v1", "csidrivers", Cluster, []);
        services: Service = Service("v1", "services", Namespaced, []);
        slices: EndpointSlice = EndpointSlice("discovery.k8s.io/v1", "endpointslices", Namespaced, [Labels]);
        network_policies: NetworkPolicy = NetworkPolicy("networking.k8s.io/v1", "networkpolicies", Namespaced, []);
        budgets: DisruptionBudget = PodDisruptionBudget("policy/v1", "poddisruptionbudgets", Namespaced, [Generation]);
        pod_autoscalers: PodAutoscaler = HorizontalPodAutoscaler("autoscaling/v2", "horizontalpodautoscalers", Namespaced, []);
        /// Only those that a Service serves.
        api_services: ApiService = APIService("apiregistration.k8s.io/v1", "apiservices", Cluster, []);
        runtime_classes: RuntimeClass = RuntimeClass("node.k8s.io/v1", "runtimeclasses", Cluster, []);
        priority_classes: PriorityClass = PriorityClass("scheduling.k8s.io/v1", "priorityclasses", Cluster, []);
        limit_ranges: LimitRange = LimitRange("v1", "limitranges", Namespaced, []);
        quotas: ResourceQuota = ResourceQuota("v1", "resourcequotas", Namespaced, []);
        attachments: VolumeAttachment = VolumeAttachment("storage.k8s.io/v1", "volumeattachments", Cluster, []);
        storage_capacities: StorageCapacity = CSIStorageCapacity("storage.k8s.io/v1", "csistoragecapacities", Namespaced, []);
        device_classes: DeviceClass = DeviceClass("resource.k8s.io/v1", "deviceclasses", Cluster, []);
        /// Only those that tell of an obstacle. Live, only for the objects in question.
        events: Event = Event("v1", "events", Namespaced, []);
        node_pools: NodePool = NodePool("karpenter.sh/v1", "nodepools", Cluster, []);
        /// Only those whose node is not ready yet.
        node_claims: NodeClaim = NodeClaim("karpenter.sh/v1", "nodeclaims", Cluster, [Labels, CreationTime]);
    }
    // Kinds that share a type. The cluster has a list for each.
    by_kind {
        workloads: Workload = [
            Deployment("apps/v1", "deployments", Namespaced, [Labels]),
            StatefulSet("apps/v1", "statefulsets", Namespaced, [Labels]),
            DaemonSet("apps/v1", "daemonsets", Namespaced, [Labels]),
            ReplicaSet("apps/v1", "replicasets", Namespaced, []),
            Job("batch/v1", "jobs", Namespaced, [Labels]),
            CronJob("batch/v1", "cronjobs", Namespaced, [Labels]),
            ReplicationController("v1", "replicationcontrollers", Namespaced, []),
        ];
        node_classes: NodeClass = [
            EC2NodeClass("karpenter.k8s.aws/v1", "ec2nodeclasses", Cluster, []),
            NodeClass("eks.amazonaws.com/v1", "nodeclasses", Cluster, []),
        ];
        webhook_configurations: WebhookConfiguration = [
            MutatingWebhookConfiguration("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations", Cluster, []),
            ValidatingWebhookConfiguration("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations", Cluster, []),
        ];
        named: Named = [
            Namespace("v1", "namespaces", Cluster, [Uid, Labels]),
            ENIConfig("crd.k8s.amazonaws.com/v1alpha1", "eniconfigs", Cluster, []),
        ];
    }
}

/// Kubernetes's own API groups. A suffix would not do: add-ons use `k8s.io` too.
const BUILT_IN_GROUPS: [&str; 24] = [
    "",
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "apps",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "autoscaling",
    "batch",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "extensions",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
    "storagemigration.k8s.io",
];

pub(crate) fn is_built_in(group: &str) -> bool {
    BUILT_IN_GROUPS.contains(&group)
}

pub(crate) fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl Kind {
    pub const WORKLOADS: [Self; 6] = [
        Self::Deployment,
        Self::StatefulSet,
        Self::DaemonSet,
        Self::ReplicaSet,
        Self::Job,
        Self::CronJob,
    ];

    /// Goes by group and kind: other projects have their own `Node` and `StatefulSet`.
    pub fn identify(api_version: Option<&str>, name: &str) -> Option<Self> {
        let kind = Self::ALL.iter().copied().find(|kind| kind.name() == name)?;
        let is_its = |group| group == kind.group() || (kind == Self::Event && group == "events.k8s.io");
        api_version.map(group_of).is_none_or(is_its).then_some(kind)
    }

    pub fn group(self) -> &'static str {
        group_of(self.api_version())
    }

    /// Whether an add-on defines the kind, so that a cluster may not serve it.
    pub fn is_custom(self) -> bool {
        !is_built_in(self.group())
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
