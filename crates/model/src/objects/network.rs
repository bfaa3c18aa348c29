use crate::keys::ZONE;
use crate::wire::wire;
use crate::{LabelSelector, Labels, Meta, Str, annotation};

const SERVICE_NAME: &str = "kubernetes.io/service-name";
const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";

wire! {
    pub struct Service {
        pub metadata: Meta,
        pub spec: ServiceSpec,
    }

    pub struct ServiceSpec {
        pub traffic_distribution: Str,
        pub selector: Labels,
    }

    pub struct NetworkPolicy {
        pub metadata: Meta,
        /// Empty unless it selects on the zone key.
        pub spec: NetworkPolicySpec,
    }

    pub struct NetworkPolicySpec {
        pub pod_selector: LabelSelector,
        pub ingress: Vec<NetworkRule>,
        pub egress: Vec<NetworkRule>,
    }

    pub struct NetworkRule {
        pub from: Vec<NetworkPeer>,
        pub to: Vec<NetworkPeer>,
    }

    pub struct NetworkPeer {
        pub pod_selector: LabelSelector,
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

impl NetworkPolicy {
    /// Each selector on pods, with its JSON pointer.
    pub fn pod_selectors(&self) -> Vec<(String, &LabelSelector)> {
        let mut selectors = vec![("/spec/podSelector".to_owned(), &self.spec.pod_selector)];
        for (direction, side, rules) in [
            ("ingress", "from", &self.spec.ingress),
            ("egress", "to", &self.spec.egress),
        ] {
            for (rule_index, rule) in rules.iter().enumerate() {
                let peers = if side == "from" { &rule.from } else { &rule.to };
                for (index, peer) in peers.iter().enumerate() {
                    let path = format!("/spec/{direction}/{rule_index}/{side}/{index}/podSelector");
                    selectors.push((path, &peer.pod_selector));
                }
            }
        }
        selectors
    }

    pub(crate) fn trim(&mut self) {
        if !self
            .pod_selectors()
            .iter()
            .any(|(_, selector)| selector.mentions(ZONE))
        {
            self.spec = NetworkPolicySpec::default();
        }
    }
}

impl Service {
    pub fn selects(&self, pod: &Meta) -> bool {
        let selector = &self.spec.selector;
        self.metadata.namespace == pod.namespace
            && !selector.is_empty()
            && selector
                .iter()
                .all(|(key, value)| pod.labels.get(key) == Some(value))
    }

    /// What its selector says of the zone key.
    pub fn pod_selector(&self) -> LabelSelector {
        let mut match_labels = self.spec.selector.clone();
        match_labels.retain(|key| key == ZONE);
        LabelSelector {
            match_labels,
            match_expressions: Vec::new(),
        }
    }

    /// Whether kube-proxy keeps this Service's traffic within a zone.
    pub fn routes_by_zone(&self) -> bool {
        let modes = annotation::TOPOLOGY_MODES
            .iter()
            .filter_map(|key| self.metadata.annotations.get(key));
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

    pub(crate) fn trim(&mut self) {
        self.metadata
            .labels
            .retain(|key| key == SERVICE_NAME || key == MANAGED_BY);
        self.endpoints.sort_by(|a, b| a.zone.cmp(&b.zone));
        self.endpoints.dedup();
        self.endpoints.shrink_to_fit();
    }
}
