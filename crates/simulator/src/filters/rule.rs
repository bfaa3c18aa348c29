/// A kind of constraint on the nodes that a pod can have. The manual says what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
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
    /// No filter of the scheduler's, so it plays no part in `fits`.
    DriverMissing,
}
