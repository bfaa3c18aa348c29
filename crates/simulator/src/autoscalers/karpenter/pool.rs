//! A NodePool, as a template for nodes.

use std::collections::BTreeSet;

use zonewise_model::keys::{
    BETA, BETA_REGION, COMPUTE_TYPE, EBS_ZONE, HOSTNAME, INSTANCE_TYPE, KARPENTER_POOL, REGION, ZONE, ZONE_ID,
};
use zonewise_model::matcher::{Operator, Requirement};
use zonewise_model::{Addon, Condition, Kind, NodeClass, NodePool, Quantity, Str, text};

use super::{Fault, PoolRejection, PoolRule};
use crate::autoscalers::requirements::Requirements;
use crate::candidate::Candidate;
use crate::state::{State, Zones};
use crate::words;

const ARCH: &str = "kubernetes.io/arch";
const OS: &str = "kubernetes.io/os";

const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
/// All the values that EC2 has under these keys.
const KNOWN_VALUES: [(&str, &[&str]); 3] = [
    (ARCH, &["amd64", "arm64"]),
    (OS, &["linux", "windows"]),
    (CAPACITY_TYPE, &["on-demand", "spot", "reserved"]),
];

/// Karpenter reads deprecated keys, and the EBS drivers' own, as the standard ones.
pub fn standard_key(key: &Str) -> Str {
    match key.as_str() {
        BETA | EBS_ZONE | "topology.ebs.csi.eks.amazonaws.com/zone" => ZONE.into(),
        BETA_REGION => REGION.into(),
        "beta.kubernetes.io/arch" => ARCH.into(),
        "beta.kubernetes.io/os" => OS.into(),
        "beta.kubernetes.io/instance-type" => INSTANCE_TYPE.into(),
        _ => key.clone(),
    }
}

pub fn standard(written: &Requirement) -> Requirement {
    Requirement {
        key: standard_key(&written.key),
        ..written.clone()
    }
}

/// A zone that a node can be launched in. `None` is not known.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Offering {
    pub zone: Option<Str>,
    pub id: Option<Str>,
}

impl Offering {
    pub fn under(&self, key: &str) -> Option<&Str> {
        match key {
            ZONE => self.zone.as_ref(),
            ZONE_ID => self.id.as_ref(),
            _ => None,
        }
    }

    fn meets(&self, labels: &Requirements) -> bool {
        [ZONE, ZONE_ID]
            .iter()
            .all(|key| self.under(key).is_none_or(|value| labels.accepts(key, value)))
    }
}

pub struct Pool<'s> {
    pub object: &'s NodePool,
    /// What the labels of its nodes can be.
    pub labels: Requirements,
    /// Its requirements, and its labels as requirements.
    declared: Vec<Requirement>,
    class: Option<&'s NodeClass>,
    state: &'s State<'s>,
}

impl<'s> Pool<'s> {
    /// Those that were read, the heaviest first.
    pub fn all(state: &'s State<'_>) -> Vec<Self> {
        let mut pools: Vec<Self> = state
            .node_pools()
            .filter(|pool| pool.is_read())
            .map(|pool| Self::new(state, pool))
            .collect();
        pools.sort_by_key(|pool| std::cmp::Reverse(pool.object.spec.weight));
        pools
    }

    fn new(state: &'s State<'_>, object: &'s NodePool) -> Self {
        let template = &object.spec.template;
        let class = &template.spec.node_class_ref.name;
        let mut labels = vec![
            (KARPENTER_POOL, object.metadata.name.clone()),
            ("karpenter.sh/registered", "true".into()),
            ("karpenter.sh/initialized", "true".into()),
        ];
        match object.class_kind() {
            Kind::NodeClass => labels.extend([
                ("eks.amazonaws.com/nodeclass", class.clone()),
                (COMPUTE_TYPE, "auto".into()),
            ]),
            _ => labels.push(("karpenter.k8s.aws/ec2nodeclass", class.clone())),
        }
        let labels = template.metadata.labels.with(labels);
        let as_requirements = labels
            .iter()
            .map(|(key, value)| Requirement::one_of(key.clone(), [value.clone()]));
        let declared: Vec<Requirement> = template
            .spec
            .requirements()
            .chain(as_requirements)
            .map(|written| standard(&written))
            .collect();

        let mut given: Vec<Requirement> = KNOWN_VALUES
            .iter()
            .map(|(key, values)| Requirement::one_of(*key, values.iter().copied()))
            .collect();
        given.extend([ZONE, ZONE_ID].map(Requirement::exists));
        given.extend(
            state
                .zones
                .regions
                .values()
                .flatten()
                .next()
                .map(|region| Requirement::one_of(REGION, [region.clone()])),
        );
        let mut labels = Requirements::default();
        for requirement in declared.iter().chain(&given) {
            labels.narrow(requirement);
        }
        Self {
            object,
            labels,
            declared,
            class: state.node_class(object.class_kind(), class),
            state,
        }
    }

    pub fn name(&self) -> &'s Str {
        &self.object.metadata.name
    }

    pub fn class_title(&self) -> String {
        format!(
            "the {} {}",
            self.object.class_kind(),
            self.object.spec.template.spec.node_class_ref.name
        )
    }

    pub fn declares(&self, key: &str) -> bool {
        self.declared.iter().any(|declared| declared.key == key)
    }

    /// Every instance has these labels, so a pool need not declare them.
    pub fn is_well_known(&self, key: &str) -> bool {
        let of_instances: &[&str] = match self.object.class_kind() {
            Kind::NodeClass => &[
                "eks.amazonaws.com/instance-",
                "eks.amazonaws.com/capacity-reservation-",
            ],
            _ => &["karpenter.k8s.aws/"],
        };
        [
            ZONE,
            ZONE_ID,
            REGION,
            ARCH,
            OS,
            INSTANCE_TYPE,
            CAPACITY_TYPE,
            "node.kubernetes.io/windows-build",
        ]
        .contains(&key)
            || of_instances.iter().any(|prefix| key.starts_with(prefix))
    }

    /// Whether its nodes can have the label, or else can do without.
    pub fn can_set(&self, wanted: &Requirement) -> bool {
        wanted.accepts(None)
            || (wanted.key != HOSTNAME && (self.declares(&wanted.key) || self.is_well_known(&wanted.key)))
    }

    /// Its side of a conflict over `key`, as a clause.
    pub fn describe(&self, key: &str) -> String {
        let declared = text::and(self.declared.iter().filter(|declared| declared.key == key));
        match self.labels.values(key) {
            _ if !declared.is_empty() => format!("the pool has {declared}"),
            Some(values) => format!("a node can have only {}", text::or(values)),
            None => "every node that Karpenter launches has that label".into(),
        }
    }

    /// The values that it lists under `key`, whether or not it can launch with them.
    pub fn listed(&self, key: &str) -> impl Iterator<Item = &Str> {
        let is_listed = self
            .declared
            .iter()
            .any(|declared| declared.key == key && declared.operator == Operator::In);
        let has_few = is_listed || [ARCH, CAPACITY_TYPE].contains(&key);
        // Without a reservation, nothing is offered as reserved.
        self.labels
            .values(key)
            .filter(|_| has_few)
            .into_iter()
            .flatten()
            .filter(move |value| is_listed || *value != "reserved")
    }

    pub fn knows_subnets(&self) -> bool {
        self.class.is_some_and(|class| !class.status.subnets.is_empty())
    }

    /// Where its subnets are. Where they were not read: any zone of the cluster, or that `labels` name.
    pub fn subnets(&self, labels: &Requirements) -> Vec<Offering> {
        let zones = &self.state.zones;
        let with_id = |zone: &Str, id: &Str| {
            let id = Some(id.clone())
                .filter(|id| !id.is_empty())
                .or_else(|| zones.ids(zone).into_iter().next());
            Offering {
                zone: Some(zone.clone()),
                id,
            }
        };
        let offerings: BTreeSet<Offering> = match self.class.filter(|_| self.knows_subnets()) {
            Some(class) => class
                .status
                .subnets
                .iter()
                .map(|subnet| with_id(&subnet.zone, &subnet.zone_id))
                .collect(),
            None => {
                let in_use = zones
                    .regions
                    .keys()
                    .filter(|zone| !Zones::is_at_the_edge(zone) || zones.occupied.contains(*zone));
                let named = labels
                    .values(ZONE)
                    .into_iter()
                    .flatten()
                    .filter(|zone| !zones.is_in_another_region(zone));
                in_use
                    .chain(named)
                    .map(|zone| with_id(zone, &Str::default()))
                    .collect()
            }
        };
        Vec::from_iter(offerings)
    }

    /// Where it can launch a node with these labels.
    pub fn offerings(&self, labels: &Requirements) -> Vec<Offering> {
        let mut offerings = self.subnets(labels);
        let is_closed = |offering: &Offering| {
            let Some(name) = &offering.zone else { return false };
            // Another account's zone of that name may be the one that is down.
            let id = offering
                .id
                .as_ref()
                .filter(|_| self.state.zones.ids(name).len() > 1);
            self.state.closed_zone() == Some(name) || self.state.is_closed(id.unwrap_or(name))
        };
        offerings.retain(|offering| offering.meets(labels) && !is_closed(offering));
        if offerings.is_empty() && !self.knows_subnets() && labels.values(ZONE).is_none() {
            let id = labels.values(ZONE_ID).and_then(|ids| ids.first().cloned());
            offerings.push(Offering { zone: None, id });
        }
        offerings
    }

    pub(super) fn no_subnet(&self, labels: &Requirements, is_asked_for: bool) -> PoolRejection {
        let table = &self.state.zones;
        let spell = |zones: &BTreeSet<Str>| text::or(zones.iter().map(|zone| table.spell(zone)));
        let all = self.subnets(labels);
        let subnets: Vec<&Str> = all.iter().flat_map(|subnet| &subnet.zone).collect();
        let mut offered = all.iter().filter(|subnet| subnet.meets(labels));
        if let Some(zone) = offered.find_map(|subnet| subnet.zone.as_ref()) {
            let message = format!("the node has to be in {}, which is out of use", table.spell(zone));
            return PoolRejection::new(PoolRule::NoSubnet, message, Fault::Other);
        }
        let (need, zones) = match (labels.values(ZONE), labels.values(ZONE_ID)) {
            (Some(names), Some(ids)) if names.iter().any(|name| subnets.contains(&name)) => {
                let message = format!(
                    "the node has to be in {}, and also in {}",
                    spell(names),
                    spell(ids)
                );
                return PoolRejection::new(PoolRule::Requirement, message, Fault::Other);
            }
            (Some(names), _) => (
                format!("the node has to be in {}", spell(names)),
                names.iter().cloned().collect(),
            ),
            (None, Some(ids)) => {
                let names = ids.iter().flat_map(|id| table.table.counterparts(id));
                (
                    format!("the node has to be in {}", spell(ids)),
                    names.cloned().collect(),
                )
            }
            (None, None) => (
                "the pod and the pool together rule out each zone".into(),
                Vec::new(),
            ),
        };
        let message = match self.knows_subnets() {
            true => format!(
                "{need}, and {} has subnets only in {}",
                self.class_title(),
                text::and(subnets)
            ),
            false => format!("{need}, and the cluster's region has no such zone"),
        };
        PoolRejection::new(PoolRule::NoSubnet, message, Fault::Subnet { zones, is_asked_for })
    }

    /// Why Karpenter passes over the pool altogether.
    pub fn why_unready(&self) -> Option<String> {
        let unready = |conditions: &[Condition]| {
            let ready = Condition::find(conditions, "Ready").filter(|ready| ready.status != "True")?;
            Some(ready.explanation())
        };
        let class_is_missing = self.class.is_none() && self.state.cluster.has_all(self.object.class_kind());
        if self.object.metadata.is_terminating() {
            Some("the pool is being deleted".into())
        } else if let Some(replicas) = self.object.spec.replicas {
            Some(format!(
                "the pool is static: it keeps {replicas} replicas, whatever pods wait"
            ))
        } else if let Some(why) = self.class.and_then(|class| unready(&class.status.conditions)) {
            Some(format!("{} is not Ready ({why})", self.class_title()))
        } else if let Some(why) = unready(&self.object.status.conditions) {
            Some(format!("the pool is not Ready ({why})"))
        } else {
            (class_is_missing && self.object.status.conditions.is_empty())
                .then(|| format!("{} does not exist", self.class_title()))
        }
    }

    /// On EKS Auto Mode, AWS runs Karpenter.
    pub(super) fn stopped(&self) -> Option<PoolRejection> {
        let karpenter = self
            .state
            .stopped(Addon::Karpenter)
            .filter(|_| self.object.class_kind() != Kind::NodeClass)?;
        let message = format!(
            "Karpenter is not running, so no node will come: its Deployment {} has no ready pod",
            karpenter.metadata.path()
        );
        Some(PoolRejection::new(PoolRule::NotRunning, message, Fault::Other))
    }

    /// What rules the pod out, whatever labels it asks for.
    pub(super) fn refusals(&self, pod: &Candidate) -> Vec<PoolRejection> {
        let unready = self
            .why_unready()
            .map(|why| PoolRejection::new(PoolRule::Readiness, why, Fault::Other));
        let mut refusals = Vec::from_iter(unready);
        for (key, _) in self.labels.iter().filter(|(_, allowed)| !allowed.is_possible()) {
            let declared = text::and(self.declared.iter().filter(|declared| declared.key == *key));
            let message = format!("the pool has {declared}, which no node can meet");
            refusals.push(PoolRejection::new(PoolRule::Requirement, message, Fault::Other));
        }
        for (resource, limit) in self.object.spec.limits.iter() {
            let used = self.object.status.resources.amount(resource);
            let request = pod.spec().request(resource);
            // No instance is smaller than this.
            let needed = if matches!(resource.as_str(), "cpu" | "memory" | "nodes") {
                request.max(Quantity::ONE)
            } else {
                request
            };
            if used + needed > *limit {
                let number = |quantity: Quantity| words::number(resource, quantity.readable());
                let message = format!(
                    "the pool's limit for {resource} is {}, {} is in use, and the pod needs {}",
                    number(*limit),
                    number(used),
                    number(needed)
                );
                refusals.push(PoolRejection::new(
                    PoolRule::Limit,
                    message,
                    Fault::Limit {
                        resource: resource.clone(),
                        used,
                        needed,
                    },
                ));
            }
        }
        let taints: Vec<_> = pod
            .spec()
            .repelled_by(&self.object.spec.template.spec.taints)
            .cloned()
            .collect();
        if !taints.is_empty() {
            let message = format!(
                "the pod does not tolerate the pool's taint {}",
                text::and(&taints)
            );
            refusals.push(PoolRejection::new(
                PoolRule::Taint,
                message,
                Fault::Taints(taints),
            ));
        }
        refusals
    }
}
