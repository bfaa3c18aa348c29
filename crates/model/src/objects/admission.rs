//! The objects that the API server consults when it admits a pod.

use crate::matcher::{Operator, Requirement};
use crate::wire::wire;
use crate::{Labels, Meta, Resources, Str, Toleration};

wire! {
    /// Admission merges its `scheduling` and `overhead` into each pod that names it.
    pub struct RuntimeClass {
        pub metadata: Meta,
        pub scheduling: Scheduling,
        pub overhead: Overhead,
    }

    pub struct Scheduling {
        pub node_selector: Labels,
        pub tolerations: Vec<Toleration>,
    }

    pub struct Overhead {
        pub pod_fixed: Resources,
    }

    pub struct PriorityClass {
        pub metadata: Meta,
        pub value: i64,
        pub global_default: bool,
        pub preemption_policy: Str,
    }

    /// Dynamic resource allocation can serve an extended resource from its devices.
    pub struct DeviceClass {
        pub metadata: Meta,
        pub spec: DeviceClassSpec,
    }

    pub struct DeviceClassSpec {
        pub extended_resource_name: Str,
    }

    pub struct LimitRange {
        pub metadata: Meta,
        pub spec: LimitRangeSpec,
    }

    pub struct LimitRangeSpec {
        pub limits: Vec<LimitRangeItem>,
    }

    pub struct LimitRangeItem {
        pub r#type: Str,
        pub default: Resources,
        pub default_request: Resources,
        pub min: Resources,
        pub max: Resources,
        pub max_limit_request_ratio: Resources,
    }

    pub struct ResourceQuota {
        pub metadata: Meta,
        pub spec: QuotaSpec,
        pub status: QuotaStatus,
    }

    pub struct QuotaSpec {
        pub hard: Resources,
        pub scopes: Vec<Str>,
        pub scope_selector: ScopeSelector,
    }

    pub struct ScopeSelector {
        pub match_expressions: Vec<ScopeRequirement>,
    }

    pub struct ScopeRequirement {
        pub scope_name: Str,
        pub operator: Operator,
        pub values: Vec<Str>,
    }

    pub struct QuotaStatus {
        pub used: Resources,
    }
}

impl DeviceClass {
    pub fn serves(&self, resource: &str) -> bool {
        let implied = resource.strip_prefix("deviceclass.resource.kubernetes.io/");
        self.spec.extended_resource_name == resource || implied == Some(&self.metadata.name)
    }
}

impl ResourceQuota {
    /// All that a pod must be, for the quota to count it.
    pub fn scopes(&self) -> impl Iterator<Item = Requirement> {
        let selected = self.spec.scope_selector.match_expressions.iter().cloned();
        let selected = selected.map(|scope| Requirement {
            key: scope.scope_name,
            operator: scope.operator,
            values: scope.values,
        });
        self.spec
            .scopes
            .iter()
            .cloned()
            .map(Requirement::exists)
            .chain(selected)
    }
}
