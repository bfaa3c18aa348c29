use zonewise_model::{Cluster, Kind, Str, text};
use zonewise_simulator::autoscalers::karpenter::ASSUMED_VERSION;

use super::Gap;

/// Each kind of gap in an answer about Kubernetes. Its name is the gap's code.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error, strum::IntoStaticStr, strum::VariantNames,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Unjudged {
    #[error("{about}: no {} were read", text::or(.kinds.iter().map(|kind| kind.plural())))]
    NotRead { about: String, kinds: Vec<Kind> },
    #[error("what other pods use: the input has no Pods")]
    NoPods,
    #[error("existing nodes: the input has no Nodes")]
    NoNodes,
    #[error("all that depends on nodes, which may not be listed")]
    NodesRefused,
    #[error("namespaceSelector: the labels of Namespaces were not read")]
    NamespaceLabels,
    #[error("how full the nodes are: the input has only the pods of the namespace {0}")]
    OneNamespace(Str),
    #[error(
        "pods outside the namespace {0}, which may not be listed: the room that they take, and their anti-affinity"
    )]
    #[strum(serialize = "one-namespace")]
    OtherNamespacesRefused(Str),
    #[error("{} on nodes that the input lacks", text::count(*.0, "pod"))]
    MissingNodes(usize),
    #[error("{} on nodes that the input lacks, for spread and affinity", text::count(*.0, "pod"))]
    #[strum(serialize = "missing-nodes")]
    PeersOnMissingNodes(usize),
    #[error(
        "the room on, and the anti-affinity of pods on, {} already ruled out; --all-reasons reads them too",
        text::count(*.0, "node")
    )]
    NodesRuledOut(usize),
    #[error("{0}, which this old snapshot lacks")]
    #[strum(serialize = "old-snapshot")]
    OldSnapshotLacks(&'static str),
    #[error(
        "what this old snapshot lacks: tolerationSeconds, podManagementPolicy, strategies and Services' selectors"
    )]
    OldSnapshot,

    #[error("the scheduler {0}: this is the verdict of the default one")]
    OtherScheduler(Str),
    #[error("scheduling gates ({}): the pod waits until they are removed", text::list(.0, 5))]
    SchedulingGates(Vec<Str>),
    #[error("device claims in resourceClaims ({})", text::list(.0, 5))]
    DeviceClaims(Vec<Str>),
    #[error("whether dynamic resource allocation serves {0}, which no node lists")]
    UnlistedResource(Str),
    #[error("whether a free device of its DeviceClass serves {0}, on a node that lists none")]
    #[strum(serialize = "device-claims")]
    DeviceClass(Str),
    #[error("gang scheduling: the pod starts only with the rest of its schedulingGroup")]
    GangScheduling,
    #[error("the {} {}, which this version does not model", if .0.len() == 1 { "field" } else { "fields" }, text::list(.0, 5))]
    UnmodelledField(Vec<Str>),
    #[error("whether the scheduler picks a node that does not run {0}, whose kubelet would refuse the pod")]
    OperatingSystem(Str),
    #[error("whether the webhook {0}, which fails closed and has no endpoint, matches the pod")]
    WebhookMatch(Str),
    #[error("Events, which you may not list: they say why a pod does not start")]
    EventsRefused,
    #[error("what Kubernetes has reported of it: the input has no Events")]
    NoEvents,
    #[error("tolerations with Gt or Lt: they count as tolerating nothing")]
    NumericTolerations,
    #[error("how pods that preemption has nominated change spread and affinity")]
    NominatedPods,
    #[error("the namespace's node selector {0}, which holds only where PodNodeSelector is turned on")]
    NamespaceNodeSelector(Str),
    #[error("its controller, which is not modelled: it is taken to replace a pod at once")]
    UnknownController,
    #[error("whether its operator runs, which the input does not show")]
    OperatorNotSeen,
    #[error("the annotation {0}, which cannot be {1:?}")]
    BadAnnotation(&'static str, Str),
    #[error("what {} would do, which this version does not model", text::list(.0, 3))]
    UnmodelledObject(Vec<String>),
    #[error("what is left of the change once the API server refuses part of it: {0}")]
    OverQuota(String),
    #[error("{}, taken to make no pod", text::list(.0, 3))]
    InertObject(Vec<String>),
    #[error(
        "whether its pool has a type of instance that takes the pod: it is larger than any that the pool runs"
    )]
    InstanceSize,
    #[error("what the node groups {} would add: their nodes cannot be told", text::list(.0, 3))]
    NodeGroups(Vec<Str>),

    #[error("conflicts and attach limits of the inline disk {0}")]
    InlineDisk(Str),
    #[error("the claim {0}: which of the existing volumes it gets")]
    ClasslessClaim(Str),
    #[error("whether its replicas all land on one node, as only one can attach the ReadWriteOnce claim {0}")]
    SharedVolume(Str),
    #[error("the storage capacity that {0} reports: no csistoragecapacities were read")]
    StorageCapacity(Str),
    #[error("the zone that the Immediate class {0} picks")]
    ImmediateClass(Str),
    #[error("whether the scheduler picks a node that lacks the driver {0}, where it would hang")]
    DriverOnSomeNodes(Str),
    #[error("volumes of {0} that are attached with no pod: the pod would take a node's last attachment")]
    LastAttachment(Str),

    #[error("what Karpenter would launch: the NodePools {} were not read, but for their names", text::list(.0, 3))]
    NodePools(Vec<Str>),
    #[error("which zones have a subnet: the status of {} was not read", text::list(.0, 3))]
    Subnets(Vec<String>),
    #[error("Karpenter's version, which the input does not show: {ASSUMED_VERSION} is assumed")]
    KarpenterVersion,
    #[error("cures for more than {most} of the {short} workloads that end short")]
    FurtherCures { most: usize, short: usize },
}

impl Unjudged {
    /// `None` where `kind` was read.
    pub fn unless_read(cluster: &Cluster, kind: Kind, about: &str) -> Option<Self> {
        (!cluster.has_read(kind)).then(|| Self::NotRead {
            about: about.into(),
            kinds: vec![kind],
        })
    }

    pub fn into_gap(self, cluster: &Cluster) -> Gap {
        Gap {
            message: self.to_string(),
            code: (&self).into(),
            withholds: self.withholds(cluster),
        }
    }

    /// What a plain dump or an old snapshot merely lacks withholds nothing. What was refused does.
    fn withholds(&self, cluster: &Cluster) -> bool {
        match self {
            Self::NotRead { kinds, .. } => kinds.iter().any(|kind| cluster.was_refused(*kind)),
            Self::NoPods => cluster.was_refused(Kind::Pod),
            Self::NamespaceLabels => cluster.was_refused(Kind::Namespace),
            Self::StorageCapacity(_) => cluster.was_refused(Kind::CSIStorageCapacity),
            Self::LastAttachment(_) => cluster.was_refused(Kind::VolumeAttachment),
            Self::NoNodes
            | Self::NoEvents
            | Self::OldSnapshot
            | Self::OldSnapshotLacks(_)
            | Self::NodesRuledOut(_)
            | Self::NodePools(_)
            | Self::Subnets(_)
            | Self::KarpenterVersion
            | Self::OperatorNotSeen
            | Self::InertObject(_)
            | Self::NodeGroups(_)
            | Self::FurtherCures { .. } => false,
            _ => true,
        }
    }
}
