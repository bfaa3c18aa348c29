use serde::Serialize;

/// A kind of reason for which a pod does not start. The manual says what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[expect(missing_docs, reason = "the names are those of the manual")]
pub enum Rule {
    Cordon,
    Taint,
    NodeName,
    NodeSelector,
    NodeAffinity,
    Resources,
    HostPort,
    VolumeAffinity,
    VolumeLabel,
    StorageClass,
    NoVolume,
    ClaimNode,
    ClaimMissing,
    ClaimUnbound,
    ClaimUnusable,
    ClaimInUse,
    VolumeMissing,
    AttachLimit,
    TopologySpread,
    PodAffinity,
    PodAntiAffinity,
    ExistingAntiAffinity,
    // The rest are no filters of the scheduler's, so they play no part in `fits`.
    DriverMissing,
    SchedulingGate,
    Quota,
    LimitRange,
    RuntimeClass,
    PriorityClass,
    ReplicaFailure,
    NoNodes,
    NotJudged,
    // These come up only in a scenario.
    StatefulSet,
    ToleratesUnreachable,
    NoController,
    DisruptionBudget,
    // These come up only on Nomad.
    NodePool,
    Datacenter,
    NodeStatus,
    NotDescribed,
    Constraint,
    Driver,
    Device,
    Network,
    HostVolume,
    CsiPlugin,
    CsiTopology,
    MaxVolumes,
    VolumeUnschedulable,
    StaleClaim,
    DistinctHosts,
    DistinctProperty,
}
