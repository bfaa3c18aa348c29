//! Which kinds the switch reads, and why.

use zonewise_model::Kind;

/// The worst that an object of some kind can mean for a switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stake {
    /// No rule reads it.
    None,
    /// It tells where the nodes are, which the controller knows already.
    Survey,
    /// It only ever leads to warnings, so the guard does not list it.
    Warns,
    /// It can hold the switch.
    Blocks,
    /// It is harmed as the labels change, so the guard lists it again at the last moment.
    HarmedAtOnce,
}

impl Stake {
    fn of(kind: Kind) -> Self {
        match kind {
            // The VPC CNI's DaemonSet is judged by its ENIConfigs.
            Kind::DaemonSet | Kind::NodePool | Kind::ENIConfig => Self::HarmedAtOnce,
            Kind::Pod
            | Kind::PersistentVolume
            | Kind::StorageClass
            | Kind::CSINode
            | Kind::CSIDriver
            | Kind::Deployment
            | Kind::StatefulSet
            | Kind::ReplicaSet
            | Kind::Job
            | Kind::CronJob
            | Kind::ReplicationController
            | Kind::Service
            | Kind::Namespace
            | Kind::RuntimeClass
            | Kind::NetworkPolicy
            | Kind::PodDisruptionBudget => Self::Blocks,
            Kind::PersistentVolumeClaim | Kind::EndpointSlice => Self::Warns,
            Kind::Node | Kind::ConfigMap => Self::Survey,
            Kind::PriorityClass
            | Kind::LimitRange
            | Kind::ResourceQuota
            | Kind::VolumeAttachment
            | Kind::CSIStorageCapacity
            | Kind::DeviceClass
            | Kind::HorizontalPodAutoscaler
            | Kind::APIService
            | Kind::Event
            | Kind::MutatingWebhookConfiguration
            | Kind::ValidatingWebhookConfiguration
            | Kind::NodeClaim
            | Kind::EC2NodeClass
            | Kind::NodeClass => Self::None,
        }
    }
}

/// The kinds with at least this much at stake.
pub fn kinds(least: Stake) -> impl Iterator<Item = Kind> {
    let all = Kind::ALL.iter().copied();
    all.filter(move |kind| Stake::of(*kind) >= least)
}
