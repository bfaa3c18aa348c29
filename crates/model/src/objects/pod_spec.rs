use crate::fields::{self, Fields, Spec};
use crate::matcher::Selector;
use crate::wire::wire;
use crate::{
    Affinity, ClaimSpec, Labels, NodeSelector, PodAffinityTerm, PreferredNodes, Present, Quantity, Resources,
    Spread, Str, Taint,
};

/// The only environment variables, image and arguments that are kept: the switch rules read them.
pub mod setting {
    pub const CNI_CUSTOM_NETWORK: &str = "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG";
    pub const CNI_LABEL: &str = "ENI_CONFIG_LABEL_DEF";
    pub const AUTOSCALER: &str = "cluster-autoscaler";
    pub const BALANCE: &str = "--balance-similar-node-groups";
    pub const IGNORE_ZONE_ID: &str = "--balancing-ignore-label=topology.k8s.aws/zone-id";
}

wire! {
    pub struct PodSpec {
        /// Set in templates only: a [`crate::Pod`] keeps its node apart, so that pods can share a spec.
        pub node_name: Str,
        pub node_selector: Labels,
        pub affinity: Option<Box<Affinity>>,
        pub tolerations: Vec<Toleration>,
        pub topology_spread_constraints: Vec<Spread>,
        pub containers: Vec<Container>,
        pub init_containers: Vec<Container>,
        pub overhead: Resources,
        pub resources: Demand,
        pub volumes: Vec<PodVolume>,
        pub host_network: bool,
        pub priority: i64,
        pub priority_class_name: Str,
        pub preemption_policy: Str,
        pub active_deadline_seconds: Option<i64>,
        pub scheduler_name: Str,
        pub runtime_class_name: Str,
        pub scheduling_gates: Vec<Reference>,
        pub resource_claims: Vec<Reference>,
        pub host_users: Option<bool>,
        pub os: Reference,
        /// The paths of the fields that were passed over and could matter: see [`crate::fields`]. A template has its workload's too.
        pub unmodelled_fields: Vec<Str>,
    }

    pub struct Reference {
        pub name: Str,
    }

    pub struct Toleration {
        pub key: Str,
        pub operator: Str,
        pub value: Str,
        pub effect: Str,
        /// `None` is for ever.
        pub toleration_seconds: Option<i64>,
    }

    pub struct Container {
        pub name: Str,
        pub image: Str,
        pub restart_policy: Str,
        pub restart_policy_rules: Vec<RestartRule>,
        pub resources: Demand,
        pub ports: Vec<Port>,
        pub env: Vec<Variable>,
        /// Only those that could set a variable that is kept.
        pub env_from: Vec<VariableSource>,
        pub command: Vec<Str>,
        pub args: Vec<Str>,
    }

    pub struct RestartRule {
        pub action: Str,
    }

    pub struct Demand {
        pub requests: Resources,
        pub limits: Resources,
    }

    pub struct Port {
        pub container_port: u16,
        pub host_port: u16,
        #[serde(rename = "hostIP")]
        pub host_ip: Str,
        pub protocol: Str,
    }

    pub struct Variable {
        pub name: Str,
        pub value: Str,
        pub value_from: Option<Present>,
    }

    pub struct VariableSource {
        pub prefix: Str,
    }

    pub struct PodVolume {
        pub name: Str,
        pub persistent_volume_claim: Option<ClaimSource>,
        pub ephemeral: Option<Box<EphemeralSource>>,
        pub empty_dir: Option<Present>,
        pub aws_elastic_block_store: Option<Present>,
        pub gce_persistent_disk: Option<Present>,
        pub iscsi: Option<Present>,
        pub rbd: Option<Present>,
    }

    pub struct ClaimSource {
        pub claim_name: Str,
    }

    pub struct EphemeralSource {
        pub volume_claim_template: ClaimTemplate,
    }

    pub struct ClaimTemplate {
        pub metadata: crate::Meta,
        pub spec: ClaimSpec,
    }
}

/// For how long admission lets a pod stay on a node that is not ready.
pub const DEFAULT_TOLERATION_SECONDS: i64 = 300;

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && match self.operator.as_str() {
                "Exists" => true,
                "" | "Equal" => self.value == taint.value,
                _ => false,
            }
    }
}

impl Spec for PodSpec {
    const FIELDS: Fields = fields::POD_SPEC;
}

impl PodSpec {
    pub fn required_node_affinity(&self) -> Option<&NodeSelector> {
        self.affinity.as_ref()?.node_affinity.required.as_ref()
    }

    /// `nodeSelector` and required node affinity together.
    pub fn required_nodes(&self) -> Selector {
        let affinity = self
            .required_node_affinity()
            .map_or_else(Selector::anything, NodeSelector::selector);
        Selector::equal_to(&self.node_selector).and(&affinity)
    }

    pub fn preferred_nodes(&self) -> &[PreferredNodes] {
        self.affinity
            .as_ref()
            .map_or(&[], |all| &all.node_affinity.preferred)
    }

    pub fn required_affinity(&self) -> &[PodAffinityTerm] {
        self.affinity
            .as_ref()
            .map_or(&[], |all| &all.pod_affinity.required)
    }

    pub fn required_anti_affinity(&self) -> &[PodAffinityTerm] {
        self.affinity
            .as_ref()
            .map_or(&[], |all| &all.pod_anti_affinity.required)
    }

    /// The required terms of pod affinity and anti-affinity.
    pub fn required_pod_terms(&self) -> impl Iterator<Item = &PodAffinityTerm> {
        self.required_affinity()
            .iter()
            .chain(self.required_anti_affinity())
    }

    pub fn preferred_pod_terms(&self) -> impl Iterator<Item = &PodAffinityTerm> {
        let both = self
            .affinity
            .iter()
            .flat_map(|all| [&all.pod_affinity, &all.pod_anti_affinity]);
        both.flat_map(|one| &one.preferred)
            .map(|term| &term.pod_affinity_term)
    }

    /// The selectors by which its required rules count other pods, where it has these `labels`.
    pub fn pod_selectors(&self, labels: &Labels) -> Vec<Selector> {
        let spreads = self
            .topology_spread_constraints
            .iter()
            .filter(|spread| spread.is_required());
        let terms = self.required_pod_terms().map(|term| term.selector(labels));
        spreads
            .map(|spread| spread.selector(labels))
            .chain(terms)
            .collect()
    }

    /// Adds tolerations for the taints by which Kubernetes marks these node `conditions`.
    pub fn tolerate_conditions(
        &mut self,
        effect: &str,
        conditions: &[&str],
        toleration_seconds: Option<i64>,
    ) {
        for condition in conditions {
            let key = smol_str::format_smolstr!("node.kubernetes.io/{condition}");
            self.tolerations.push(Toleration {
                key,
                operator: "Exists".into(),
                effect: effect.into(),
                value: Str::default(),
                toleration_seconds,
            });
        }
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.toleration_of(taint).is_some()
    }

    /// The first that matches, which is the one that says for how long.
    pub fn toleration_of(&self, taint: &Taint) -> Option<&Toleration> {
        self.tolerations
            .iter()
            .find(|toleration| toleration.tolerates(taint))
    }

    /// The taints among `taints` that keep this pod away.
    pub fn repelled_by<'a>(&self, taints: &'a [Taint]) -> impl Iterator<Item = &'a Taint> {
        taints.iter().filter(|taint| taint.repels(&self.tolerations))
    }

    /// The host ports that the pod holds for as long as it runs.
    pub fn host_ports(&self) -> impl Iterator<Item = &Port> {
        let sidecars = self
            .init_containers
            .iter()
            .filter(|container| container.is_sidecar());
        self.containers
            .iter()
            .chain(sidecars)
            .flat_map(|container| &container.ports)
    }

    /// The features that its node has to declare, from Kubernetes 1.36 on.
    pub fn node_features(&self) -> impl Iterator<Item = &'static str> {
        let mut rules = self
            .containers
            .iter()
            .chain(&self.init_containers)
            .flat_map(|one| &one.restart_policy_rules);
        let features = [
            rules
                .any(|rule| rule.action == "RestartAllContainers")
                .then_some("RestartAllContainersOnContainerExits"),
            (self.host_network && self.host_users == Some(false))
                .then_some("UserNamespacesHostNetworkSupport"),
        ];
        features.into_iter().flatten()
    }

    /// The name of every resource that the pod asks for, with repeats.
    pub fn resource_names(&self) -> impl Iterator<Item = &Str> {
        let containers = self
            .containers
            .iter()
            .chain(&self.init_containers)
            .map(|container| &container.resources);
        let lists = containers
            .chain([&self.resources])
            .flat_map(|demand| [&demand.requests, &demand.limits]);
        lists
            .chain([&self.overhead])
            .flat_map(|list| list.iter().map(|(name, _)| name))
    }

    /// How much of `resource` the scheduler sets aside for the pod.
    pub fn request(&self, resource: &str) -> Quantity {
        if resource == "pods" {
            return Quantity::ONE;
        }
        let stated = |container: &Container| container.resources.requests.get(resource).copied();
        // The API server fills a missing pod-level request from the containers, else from the limit.
        let none_stated = || {
            self.containers
                .iter()
                .chain(&self.init_containers)
                .all(|c| stated(c).is_none())
        };
        let limit = self
            .resources
            .limits
            .get(resource)
            .filter(|_| resource.starts_with("hugepages-") || none_stated());
        let pod_level = self.resources.requests.get(resource).or(limit).copied();
        let total = pod_level.unwrap_or_else(|| self.peak(stated));
        (total + self.overhead.amount(resource)).as_counted(resource)
    }

    /// The pod's limit, as quotas count it. Zero where it has none.
    pub fn limit(&self, resource: &str) -> Quantity {
        let of_containers = || self.peak(|container| container.resources.limits.get(resource).copied());
        match self
            .resources
            .limits
            .get(resource)
            .copied()
            .unwrap_or_else(of_containers)
        {
            Quantity::ZERO => Quantity::ZERO,
            limit => limit + self.overhead.amount(resource),
        }
    }

    /// The most that its containers add up to at any one time.
    fn peak(&self, stated: impl Fn(&Container) -> Option<Quantity>) -> Quantity {
        let of = |container: &Container| stated(container).unwrap_or_default();
        let mut sidecars = Quantity::ZERO;
        let mut init_peak = Quantity::ZERO;
        for container in &self.init_containers {
            init_peak = init_peak.max(sidecars + of(container));
            if container.is_sidecar() {
                sidecars = sidecars + of(container);
            }
        }
        self.containers
            .iter()
            .map(of)
            .fold(sidecars, |sum, one| sum + one)
            .max(init_peak)
    }

    /// Applies the API server's defaults, which templates lack, and drops what no decision reads.
    pub(crate) fn trim(&mut self) {
        for container in self.containers.iter_mut().chain(&mut self.init_containers) {
            container.trim(self.host_network);
        }
        self.volumes.retain(|volume| {
            volume.persistent_volume_claim.is_some() || volume.ends_with_pod() || volume.is_inline_disk()
        });
        self.volumes.shrink_to_fit();
        self.containers.shrink_to_fit();
        self.init_containers.shrink_to_fit();
        self.tolerations.shrink_to_fit();
        self.topology_spread_constraints.shrink_to_fit();
    }
}

impl Container {
    pub(crate) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    fn trim(&mut self, host_network: bool) {
        let Demand { requests, limits } = &mut self.resources;
        if limits.iter().any(|(name, _)| requests.get(name).is_none()) {
            *requests = requests.or(limits);
        }
        self.ports.retain_mut(|port| {
            let container_port = std::mem::take(&mut port.container_port);
            if host_network && port.host_port == 0 {
                port.host_port = container_port;
            }
            port.host_port != 0
        });
        self.env.retain(|variable| {
            [setting::CNI_CUSTOM_NETWORK, setting::CNI_LABEL].contains(&variable.name.as_str())
        });
        self.env_from.retain(|source| {
            [setting::CNI_CUSTOM_NETWORK, setting::CNI_LABEL]
                .iter()
                .any(|name| name.starts_with(source.prefix.as_str()))
        });
        self.env_from.shrink_to_fit();
        self.args.append(&mut self.command);
        if self.image.contains(setting::AUTOSCALER) {
            let line = self.args.join(" ").replace("-label ", "-label=");
            let flags = line
                .split_whitespace()
                .filter(|word| word.starts_with(setting::BALANCE) || *word == setting::IGNORE_ZONE_ID);
            self.args = flags.map(Str::from).collect();
        } else {
            // Of Karpenter's image the tag is kept, and not the registry.
            let version = self
                .image
                .find(super::karpenter::IMAGE)
                .and_then(|start| self.image[start..].split('@').next());
            self.image = version.map(Str::from).unwrap_or_default();
            self.args = Vec::new();
        }
        self.command = Vec::new();
        self.ports.shrink_to_fit();
        self.env.shrink_to_fit();
    }
}

impl Port {
    pub fn protocol(&self) -> &str {
        if self.protocol.is_empty() {
            "TCP"
        } else {
            &self.protocol
        }
    }

    pub fn clashes_with(&self, other: &Self) -> bool {
        let on_all_addresses = |port: &Self| port.host_ip.is_empty() || port.host_ip == "0.0.0.0";
        self.host_port == other.host_port
            && self.protocol() == other.protocol()
            && (on_all_addresses(self) || on_all_addresses(other) || self.host_ip == other.host_ip)
    }
}

impl PodVolume {
    /// Whether its data goes when the pod does.
    pub fn ends_with_pod(&self) -> bool {
        self.empty_dir.is_some() || self.ephemeral.is_some()
    }

    /// A disk named in the pod itself, which the scheduler checks for conflicts.
    pub fn is_inline_disk(&self) -> bool {
        [
            &self.aws_elastic_block_store,
            &self.gce_persistent_disk,
            &self.iscsi,
            &self.rbd,
        ]
        .iter()
        .any(|disk| disk.is_some())
    }

    /// The claim behind this volume, in a pod called `pod`.
    pub fn claim_name(&self, pod: &str) -> Option<Str> {
        match (&self.persistent_volume_claim, &self.ephemeral) {
            (Some(source), _) => Some(source.claim_name.clone()),
            (_, Some(_)) => Some(smol_str::format_smolstr!("{pod}-{}", self.name)),
            _ => None,
        }
    }
}
