//! HorizontalPodAutoscalers.

use crate::wire::wire;
use crate::{Cluster, Meta, Str};

wire! {
    pub struct PodAutoscaler {
        pub metadata: Meta,
        pub spec: PodAutoscalerSpec,
        pub status: PodAutoscalerStatus,
    }

    pub struct PodAutoscalerSpec {
        pub scale_target_ref: ScaleTarget,
        pub min_replicas: Option<u32>,
        pub max_replicas: Option<u32>,
    }

    pub struct ScaleTarget {
        pub kind: Str,
        pub name: Str,
    }

    pub struct PodAutoscalerStatus {
        pub current_metrics: Vec<MetricStatus>,
        /// What `autoscaling/v1` has in place of metrics.
        #[serde(rename = "currentCPUUtilizationPercentage")]
        pub current_cpu_utilization: Option<u32>,
    }

    pub struct MetricStatus {
        #[serde(alias = "containerResource")]
        pub resource: ResourceMetric,
    }

    pub struct ResourceMetric {
        pub name: Str,
        pub current: MetricValue,
    }

    pub struct MetricValue {
        pub average_utilization: Option<u32>,
    }
}

impl PodAutoscaler {
    /// The number nearest to `replicas` that it allows. It leaves a workload alone that is scaled to zero.
    pub fn bound(&self, replicas: usize) -> usize {
        let least = self.spec.min_replicas.unwrap_or(1) as usize;
        let most = self.spec.max_replicas.map_or(usize::MAX, |most| most as usize);
        if replicas == 0 {
            0
        } else {
            replicas.min(most).max(least)
        }
    }

    /// What its pods use of their request for CPU, in percent. Memory seldom follows the load.
    pub fn cpu_utilization(&self) -> Option<u32> {
        let mut metrics = self.status.current_metrics.iter().map(|metric| &metric.resource);
        let cpu = metrics.find(|metric| metric.name == "cpu");
        cpu.and_then(|cpu| cpu.current.average_utilization)
            .or(self.status.current_cpu_utilization)
    }
}

impl Cluster {
    pub fn pod_autoscaler_of(&self, kind: &str, namespace: &str, name: &str) -> Option<&PodAutoscaler> {
        let first = self
            .pod_autoscalers
            .partition_point(|one| one.metadata.namespace.as_str() < namespace);
        let mut near = self.pod_autoscalers[first..]
            .iter()
            .take_while(|one| one.metadata.namespace == namespace);
        near.find(|one| one.spec.scale_target_ref.name == name && one.spec.scale_target_ref.kind == kind)
    }
}
