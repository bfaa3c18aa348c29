use super::*;

/// One object of any kind that reports read.
#[derive(Clone, Debug)]
pub enum Object {
    Node(Node),
    Pod(Pod),
    Volume(Volume),
    Claim(Claim),
    Class(StorageClass),
    CsiNode(CsiNode),
    CsiDriver(CsiDriver),
    Workload(Kind, Workload),
    Service(Service),
    Slice(EndpointSlice),
    ConfigMap(ConfigMap),
    /// A Namespace, NodePool or ENIConfig.
    Named(Kind, Named),
}

impl Object {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Node(_) => Kind::Node,
            Self::Pod(_) => Kind::Pod,
            Self::Volume(_) => Kind::PersistentVolume,
            Self::Claim(_) => Kind::PersistentVolumeClaim,
            Self::Class(_) => Kind::StorageClass,
            Self::CsiNode(_) => Kind::CSINode,
            Self::CsiDriver(_) => Kind::CSIDriver,
            Self::Service(_) => Kind::Service,
            Self::Slice(_) => Kind::EndpointSlice,
            Self::ConfigMap(_) => Kind::ConfigMap,
            Self::Workload(kind, _) | Self::Named(kind, _) => *kind,
        }
    }

    /// `None` for a node, which has metadata of its own shape.
    pub(super) fn metadata_mut(&mut self) -> Option<&mut Meta> {
        match self {
            Self::Node(_) => None,
            Self::Pod(Pod { metadata, .. })
            | Self::Volume(Volume { metadata, .. })
            | Self::Claim(Claim { metadata, .. })
            | Self::Class(StorageClass { metadata, .. })
            | Self::CsiNode(CsiNode { metadata, .. })
            | Self::CsiDriver(CsiDriver { metadata, .. })
            | Self::Workload(_, Workload { metadata, .. })
            | Self::Service(Service { metadata, .. })
            | Self::Slice(EndpointSlice { metadata, .. })
            | Self::ConfigMap(ConfigMap { metadata, .. })
            | Self::Named(_, Named { metadata }) => Some(metadata),
        }
    }
}
