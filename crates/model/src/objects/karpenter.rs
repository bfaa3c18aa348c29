//! Karpenter's objects, which EKS Auto Mode has too.

use smol_str::format_smolstr;

use crate::matcher::{Operator, Requirement};
use crate::wire::wire;
use crate::{
    Cluster, Condition, CountOrShare, Kind, Meta, PodSpec, Resources, Str, Taint, TemplateMeta, Version,
};

/// The end of the repository of Karpenter's image.
pub(crate) const IMAGE: &str = "karpenter/controller";
pub const APP_NAME: &str = "app.kubernetes.io/name";
const APP_VERSION: &str = "app.kubernetes.io/version";

wire! {
    pub struct NodePool {
        pub metadata: Meta,
        pub spec: NodePoolSpec,
        pub status: NodePoolStatus,
    }

    pub struct NodePoolSpec {
        pub template: NodeClaimTemplate,
        pub limits: Resources,
        pub weight: i32,
        /// Set in a static pool.
        pub replicas: Option<i64>,
        pub disruption: PoolDisruption,
    }

    pub struct PoolDisruption {
        pub consolidation_policy: Str,
        pub consolidate_after: Str,
        pub budgets: Vec<NodeBudget>,
    }

    pub struct NodeBudget {
        pub nodes: Str,
        pub schedule: Str,
        pub reasons: Vec<Str>,
    }

    pub struct NodeClaimTemplate {
        pub metadata: TemplateMeta,
        pub spec: NodeClaimSpec,
    }

    pub struct NodeClaimSpec {
        pub requirements: Vec<Requirement>,
        pub taints: Vec<Taint>,
        pub node_class_ref: NodeClassRef,
        pub termination_grace_period: Str,
    }

    pub struct NodeClassRef {
        pub kind: Str,
        pub name: Str,
    }

    pub struct NodePoolStatus {
        pub conditions: Vec<Condition>,
        pub resources: Resources,
    }

    /// An EC2NodeClass, or EKS Auto Mode's NodeClass. Its spec can hold secrets, and none of it is kept.
    pub struct NodeClass {
        pub metadata: Meta,
        pub status: NodeClassStatus,
    }

    pub struct NodeClassStatus {
        pub conditions: Vec<Condition>,
        pub subnets: Vec<Subnet>,
    }

    pub struct Subnet {
        pub zone: Str,
        #[serde(rename = "zoneID")]
        pub zone_id: Str,
    }

    pub struct NodeClaim {
        pub metadata: Meta,
        pub spec: NodeClaimSpec,
        pub status: NodeClaimStatus,
    }

    pub struct NodeClaimStatus {
        pub conditions: Vec<Condition>,
        pub node_name: Str,
    }
}

impl NodePool {
    /// A snapshot of format 1 has only its name.
    pub fn is_read(&self) -> bool {
        self.spec != NodePoolSpec::default()
    }

    pub fn class_kind(&self) -> Kind {
        match self.spec.template.spec.node_class_ref.kind.as_str() {
            "NodeClass" => Kind::NodeClass,
            _ => Kind::EC2NodeClass,
        }
    }
}

impl NodeBudget {
    /// Whether it bounds drift for good. One with a schedule only delays.
    pub fn limits_drift(&self) -> bool {
        self.schedule.is_empty() && self.covers("Drifted")
    }

    pub fn covers(&self, reason: &str) -> bool {
        self.reasons.is_empty() || self.reasons.iter().any(|own| own == reason)
    }

    /// How many of a pool's `nodes` may be disrupted at once.
    pub fn allows(&self, nodes: usize) -> usize {
        CountOrShare::parse(&self.nodes)
            .unwrap_or(CountOrShare::Share("10%".into()))
            .rounded_up_of(nodes)
    }
}

impl NodeClaimSpec {
    /// Its requirements, with Karpenter's `Gte` and `Lte` put in Kubernetes' own operators.
    pub fn requirements(&self) -> impl Iterator<Item = Requirement> {
        self.requirements.iter().map(|written| {
            let bound = written.values.first().and_then(|bound| bound.parse::<i64>().ok());
            let (operator, bound) = match (written.operator.as_ref(), bound) {
                ("Gte", Some(..=0)) => return Requirement::exists(written.key.clone()),
                ("Gte", Some(bound)) => (Operator::Gt, bound - 1),
                ("Lte", Some(bound)) => (Operator::Lt, bound.saturating_add(1)),
                _ => return written.clone(),
            };
            Requirement {
                key: written.key.clone(),
                operator,
                values: vec![format_smolstr!("{bound}")],
            }
        })
    }
}

impl NodeClaim {
    /// Of one whose node has come up, only what decides how that node ends.
    pub(crate) fn trim(&mut self) {
        self.status
            .conditions
            .retain(|condition| condition.r#type == "Initialized");
        self.metadata.labels = Default::default();
        self.spec = NodeClaimSpec {
            termination_grace_period: self.spec.termination_grace_period.clone(),
            ..NodeClaimSpec::default()
        };
    }

    pub fn has_reached(&self, stage: &str) -> bool {
        Condition::find(&self.status.conditions, stage).is_some_and(|condition| condition.status == "True")
    }
}

impl Meta {
    pub(crate) fn is_karpenters(&self) -> bool {
        self.labels.get(APP_NAME).is_some_and(|name| name == "karpenter")
    }
}

impl Cluster {
    pub fn node_class(&self, kind: Kind, name: &str) -> Option<&NodeClass> {
        self.node_classes
            .get(&kind)?
            .iter()
            .find(|class| class.metadata.name == name)
    }

    /// The major and minor version, from the image of its Deployment or pods, or else from the chart's label.
    pub fn karpenter_version(&self) -> Option<Version> {
        let of_image = |spec: &PodSpec| {
            spec.containers
                .iter()
                .find_map(|container| Version::parse(container.image.strip_prefix(IMAGE)?.strip_prefix(':')?))
        };
        let deployments = || self.workloads_of(Kind::Deployment).iter();
        let templates = deployments().map(|deployment| &deployment.template().spec);
        let from_label = || {
            deployments()
                .filter(|deployment| deployment.metadata.is_karpenters())
                .find_map(|deployment| Version::parse(deployment.metadata.labels.get(APP_VERSION)?))
        };
        templates
            .chain(self.pods.iter().map(|pod| &pod.spec))
            .find_map(|spec| of_image(spec))
            .or_else(from_label)
    }
}
