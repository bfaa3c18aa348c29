/// A kind of reason for which an allocation is not placed. The manual says what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Rule {
    NodePool,
    Datacenter,
    NodeStatus,
    NotDescribed,
    Constraint,
    Driver,
    Device,
    Network,
    Resources,
    HostPort,
    HostVolume,
    CsiPlugin,
    CsiTopology,
    MaxVolumes,
    VolumeMissing,
    VolumeUnschedulable,
    StaleClaim,
    ClaimInUse,
    DistinctHosts,
    DistinctProperty,
}
