//! The words by which other programs name a failure. Elsewhere, messages are only searched for names.
//!
//! A sign only picks among explanations and cures. Whether a pod is stuck never rests on one.

macro_rules! signs {
    ($($(#[$doc:meta])* $sign:ident: [$($words:literal),+ $(,)?],)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Sign { $($(#[$doc])* $sign,)* }

        impl Sign {
            pub fn is_in(self, message: &str) -> bool {
                match self { $(Self::$sign => [$($words),+].iter().any(|words| message.contains(words)),)* }
            }
        }
    };
}

signs! {
    // The attach-detach controller, the kubelet and CSI drivers.
    MultiAttach: ["Multi-Attach error", "VolumeInUse"],
    WrongZone: ["ZoneMismatch", "not in the same availability zone", "NodeAffinity check failed"],
    AttachLimit: ["Attachment limit exceeded", "AttachmentLimitExceeded"],
    StuckAttaching: ["stuck in attaching state", "expected device to be attached"],
    NoAttacher: ["waiting for external-attacher"],
    NoSuchVolume: ["InvalidVolume.NotFound", "code = NotFound"],
    UnregisteredDriver: ["not found in the list of registered CSI drivers", "does not contain driver"],
    /// A ConfigMap or a Secret, which is no disk.
    MissingSource: ["configmap \"", "secret \"", "configmap references", "references non-existent"],
    /// It follows from another failure.
    MountTimeout: ["Unable to attach or mount volumes"],

    // EC2, by way of the EBS driver.
    Denied: ["UnauthorizedOperation", "not authorized to perform", "AccessDenied"],
    NoCredentials: [
        "AssumeRoleWithWebIdentity", "NoCredentialProviders", "WebIdentityErr", "failed to refresh cached credentials",
        "no EC2 IMDS role found",
    ],
    KmsKey: ["KMS", "kms:"],
    Quota: ["VolumeLimitExceeded", "MaxIOPSLimitExceeded"],
    NoDiskCapacity: ["InsufficientVolumeCapacity"],
    NoSuchZone: ["InvalidZone.NotFound", "UnknownVolumeType"],
    NoTopology: ["no topology key found", "no available topology", "error generating accessibility requirements"],
    AccessMode: ["Volume capabilities", "MULTI_NODE"],
    NoSnapshot: ["InvalidSnapshot.NotFound", "error getting handle for DataSource"],
    BadParameter: ["InvalidParameter", "Invalid parameter"],

    // Network plugins.
    NoAddress: [
        "failed to assign an IP address", "no IP addresses available", "InsufficientFreeAddressesInSubnet",
        "InsufficientCidrBlocks",
    ],
    NoNetworkPlugin: ["cni plugin not initialized", "NetworkPluginNotReady", "127.0.0.1:50051"],

    // The API server.
    WebhookUnreachable: ["failed calling webhook"],

    // Karpenter.
    NoInstanceType: ["no instance type", "filtered out all"],
    NoOffering: ["required offering"],

    // The Cluster Autoscaler.
    GroupAtMaximum: ["max node group size reached"],
    GroupInBackoff: ["in backoff after failed scale-up"],
    GroupUnhealthy: ["not ready for scale-up"],
    ClusterAtMaximum: ["max cluster", "max total nodes"],
}

/// The name in quotes that follows `words`.
pub fn quoted_after<'m>(message: &'m str, words: &str) -> Option<&'m str> {
    let (name, _) = message
        .split_once(words)?
        .1
        .strip_prefix(" \"")?
        .split_once('"')?;
    Some(name)
}

/// The word that follows `words`.
pub fn word_after<'m>(message: &'m str, words: &str) -> Option<&'m str> {
    message.split_once(words)?.1.split_whitespace().next()
}
