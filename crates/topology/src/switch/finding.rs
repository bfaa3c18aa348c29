use serde::Serialize;
use strum::{IntoStaticStr, VariantArray};
use zonewise_model::Str;

use crate::kubectl::OffLimits;

/// What a finding is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr, VariantArray, Serialize)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum Rule {
    /// A PersistentVolume's `nodeAffinity`.
    VolumeAffinity,
    /// A PersistentVolume's zone label.
    VolumeLabel,
    /// A StorageClass's `allowedTopologies`.
    StorageClass,
    /// A pod's `nodeSelector` or required node affinity, or what a RuntimeClass or Namespace adds to it.
    NodeSelector,
    /// A selector on the zone label that pods copy from their node.
    PodSelector,
    /// A selector inside a custom resource.
    CustomResource,
    /// A CSI driver that reports the standard key itself.
    CsiCollision,
    /// Karpenter or EKS Auto Mode.
    Karpenter,
    /// The VPC CNI's custom networking.
    VpcCni,
    /// Preferred affinity or spread.
    PreferredAffinity,
    /// Spread or pod affinity, in the moment when styles are mixed.
    MixedSpread,
    /// The Cluster Autoscaler.
    Autoscaler,
    /// EndpointSlices that keep the old zones.
    EndpointSlices,
    /// A kubelet that sets the standard key itself.
    KubeletLabels,
    /// A CSI driver whose later releases collide.
    CsiUpgrade,
    /// Something that names zones in a style that no node holds.
    AlreadyUnmatched,
}

impl Rule {
    /// Whether its findings hold a switch.
    pub fn severity(self) -> Severity {
        match self {
            Self::VolumeAffinity
            | Self::VolumeLabel
            | Self::StorageClass
            | Self::NodeSelector
            | Self::PodSelector
            | Self::CustomResource
            | Self::CsiCollision
            | Self::Karpenter
            | Self::VpcCni => Severity::Blocker,
            Self::PreferredAffinity
            | Self::MixedSpread
            | Self::Autoscaler
            | Self::EndpointSlices
            | Self::KubeletLabels
            | Self::CsiUpgrade
            | Self::AlreadyUnmatched => Severity::Warning,
        }
    }

    /// The rules that hold a switch. Each can be accepted, and has a metric.
    pub fn blockers() -> impl Iterator<Item = Self> {
        let all = Self::VARIANTS.iter().copied();
        all.filter(|rule| rule.severity() == Severity::Blocker)
    }

    /// The rule's name in reports, flags and metrics.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// Whether a finding holds the switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It does, unless its rule is accepted.
    Blocker,
    /// It does not.
    Warning,
}

/// When the harm shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, Serialize)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum When {
    /// As the labels change.
    Now,
    /// When a pod next needs a node.
    Reschedule,
    /// When a kubelet or a driver next starts.
    Restart,
    /// When a volume is next made.
    NewVolume,
    /// When a node next joins.
    NewNode,
}

impl When {
    /// As reports spell it.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// One thing that a switch would break or disturb.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// What it is about.
    pub rule: Rule,
    /// Whether it holds the switch.
    pub severity: Severity,
    /// Whether it is a blocker whose rule was accepted.
    pub accepted: bool,
    /// `Kind/name` or `Kind/namespace/name`.
    pub object: String,
    /// When the harm shows.
    pub when: When,
    /// The harm.
    pub message: String,
    /// The cure.
    pub fix: String,
    /// A shell command that applies the cure, and is right both before and after the switch.
    pub command: Option<String>,
    /// A pod, by namespace and name, that alone keeps the finding true. It lets a re-check skip the others.
    #[serde(skip)]
    pub witness: Option<(Str, Str)>,
}

impl Finding {
    pub(super) fn new(
        rule: Rule,
        object: impl Into<String>,
        when: When,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        let (object, message, fix) = (object.into(), message.into(), fix.into());
        Self {
            rule,
            severity: rule.severity(),
            accepted: false,
            object,
            when,
            message,
            fix,
            command: None,
            witness: None,
        }
    }

    /// Adds the command, or says in the fix why the object gets none.
    pub(super) fn edit(mut self, command: Option<Result<String, OffLimits>>) -> Self {
        match command {
            Some(Ok(command)) => self.command = Some(command),
            Some(Err(reason)) => self.fix += &format!(" {reason}"),
            None => {}
        }
        self
    }

    /// Whether it keeps the switch from going ahead.
    pub fn holds(&self) -> bool {
        self.severity == Severity::Blocker && !self.accepted
    }
}
