use super::{Meta, annotation, wire};
use crate::Str;

const SERVICE_NAME: &str = "kubernetes.io/service-name";
const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";

wire! {
    pub struct Service {
        pub metadata: Meta,
        pub spec: ServiceSpec,
    }

    pub struct ServiceSpec {
        pub traffic_distribution: Str,
    }

    pub struct EndpointSlice {
        pub metadata: Meta,
        /// One for each zone that the slice has endpoints in.
        pub endpoints: Vec<Endpoint>,
    }

    pub struct Endpoint {
        pub zone: Str,
    }
}

impl Service {
    /// Whether kube-proxy keeps this Service's traffic within a zone.
    pub fn routes_by_zone(&self) -> bool {
        let modes = annotation::TOPOLOGY_MODES.iter().filter_map(|key| self.metadata.annotations.get(key));
        !self.spec.traffic_distribution.is_empty()
            || modes.into_iter().any(|mode| mode.eq_ignore_ascii_case("auto"))
    }
}

impl EndpointSlice {
    /// The Service whose change makes Kubernetes write this slice again.
    pub fn service(&self) -> Option<&Str> {
        let manager = self.metadata.labels.get(MANAGED_BY);
        let built_in = manager.is_none_or(|manager| manager == "endpointslice-controller.k8s.io");
        self.metadata.labels.get(SERVICE_NAME).filter(|_| built_in)
    }

    pub(super) fn trim(&mut self) {
        self.metadata.labels.retain(|key| key == SERVICE_NAME || key == MANAGED_BY);
        self.endpoints.sort_by(|a, b| a.zone.cmp(&b.zone));
        self.endpoints.dedup();
        self.endpoints.shrink_to_fit();
    }
}
