use zonewise_model::{Str, text};

/// What Kubernetes shows to be wrong. Its words are a clause, and its name is that of its rule.
#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Symptom {
    #[error("its ReadWriteOnce volume {volume} is {held}")]
    VolumeHeld { volume: Str, held: Held },
    #[error("its volume {volume} is {place}, and cannot be used from its node {node}")]
    VolumeZone {
        volume: Str,
        place: String,
        node: String,
    },
    #[error("its volume {volume} cannot be attached to its node {node}{why}")]
    VolumeAttach { volume: Str, node: Str, why: Why },
    #[error("its volume {0} cannot be mounted")]
    VolumeMount(Str),
    #[error("its volume needs the CSI driver {driver}, which does not run on its node {node}")]
    DriverMissing { driver: Str, node: Str },
    #[error("the volume of its claim {claim} could not be made{why}")]
    Provisioning { claim: Str, why: Why },
    #[error("the network plugin has no IP address for it on its node {node}{}", zone.as_ref().map(|zone| format!(": the subnet in {zone} has probably run out")).unwrap_or_default())]
    NoAddress { node: Str, zone: Option<String> },
    #[error("its node {0} cannot set up the pod's sandbox and network")]
    Sandbox(Str),
    #[error("its node {node} is {}", if *.is_unreachable { "unreachable" } else { "not ready" })]
    NodeDown { node: Str, is_unreachable: bool },
    #[error("its node {0} no longer exists")]
    #[strum(serialize = "node-down")]
    NodeGone(Str),
    #[error("it stays Terminating, as its node {0} is unreachable and cannot confirm that it has stopped")]
    #[strum(serialize = "terminating")]
    TerminatingOnDeadNode(Str),
    #[error("it is still Terminating, {} after its grace period", text::duration(*.0))]
    Terminating(i64),
    #[error("its container {name} does not run ({line})")]
    Container { name: Str, line: String },
    #[error("the kubelet cannot start it ({0})")]
    #[strum(serialize = "container")]
    Kubelet(String),
    #[error("it has failed ({0})")]
    PodFailed(String),
    #[error("it has been starting on its node {node} for {}", text::duration(*.seconds))]
    Starting { node: Str, seconds: i64 },
    #[error("it runs, and is not ready{}", .0.map(|seconds| format!(" after {}", text::duration(seconds))).unwrap_or_default())]
    Unready(Option<i64>),
    #[error("the scheduler has refused it, although it passes the checks that are modelled")]
    SchedulerRefused,
    #[error("the Job has failed ({0}), and starts no more pods")]
    JobFailed(Str),
}

/// What has a volume that only one node can have.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Held {
    #[error("held on another node, {node}, by the old pod {pod} of its own rolling update")]
    ByOldPod { pod: Str, node: Str },
    #[error("held on another node, {node}, by the pod {pod}")]
    ByPod { pod: Str, node: Str },
    #[error("still attached to the node {0}, which is unreachable")]
    OnDeadNode(Str),
    #[error("still attached to the node {0}, which is gone")]
    OnMissingNode(Str),
    #[error("still attached to the node {0}, where no pod uses it")]
    Unused(Str),
    #[error("attached to another node")]
    Elsewhere,
}

/// A clause that ends another, where the evidence has one to give.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Why(pub Option<String>);

impl std::fmt::Display for Why {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.iter().try_for_each(|why| write!(f, ": {why}"))
    }
}

impl Symptom {
    /// Whether it is of a pod that has a node, or is on its way out.
    pub fn is_past_scheduling(&self) -> bool {
        !matches!(
            self,
            Self::Provisioning { .. } | Self::SchedulerRefused | Self::JobFailed(_)
        )
    }
}
