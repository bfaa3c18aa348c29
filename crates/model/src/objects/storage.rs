use crate::keys::{BETA, BETA_REGION, EBS_ZONE, REGION, ZONE};
use crate::matcher::{NAME_FIELD, Requirement, Selector, Target};
use crate::wire::wire;
use crate::{LabelSelector, Labels, Meta, NodeSelector, Present, Quantity, Resources, Str, Time, annotation};

/// Joins the zones in a volume's zone label.
pub const ZONE_SEPARATOR: &str = "__";
/// The driver that serves EBS volumes, in-tree ones included.
pub const EBS_DRIVER: &str = "ebs.csi.aws.com";
/// The driver that serves EBS volumes in EKS Auto Mode.
pub const AUTO_MODE_DRIVER: &str = "ebs.csi.eks.amazonaws.com";
/// Reports a zone for its nodes, though most of its volumes serve the whole region.
pub const EFS_DRIVER: &str = "efs.csi.aws.com";
const EBS_IN_TREE: &str = "kubernetes.io/aws-ebs";

wire! {
    /// A PersistentVolume.
    pub struct Volume {
        pub metadata: Meta,
        pub spec: VolumeSpec,
        pub status: Phase,
    }

    pub struct VolumeSpec {
        pub node_affinity: VolumeAffinity,
        pub storage_class_name: Str,
        pub capacity: Resources,
        pub access_modes: Vec<Str>,
        pub volume_mode: Str,
        pub volume_attributes_class_name: Str,
        pub claim_ref: Option<ClaimRef>,
        pub csi: Option<CsiSource>,
        pub aws_elastic_block_store: Option<Present>,
        pub local: Option<Present>,
        pub host_path: Option<Present>,
    }

    pub struct VolumeAffinity {
        pub required: Option<NodeSelector>,
    }

    pub struct ClaimRef {
        pub namespace: Str,
        pub name: Str,
        pub uid: Str,
    }

    pub struct CsiSource {
        pub driver: Str,
    }

    pub struct Phase {
        pub phase: Str,
    }

    /// A PersistentVolumeClaim.
    pub struct Claim {
        pub metadata: Meta,
        pub spec: ClaimSpec,
        pub status: Phase,
    }

    pub struct ClaimSpec {
        pub volume_name: Str,
        pub storage_class_name: Option<Str>,
        pub access_modes: Vec<Str>,
        pub volume_mode: Str,
        pub volume_attributes_class_name: Str,
        pub resources: crate::Demand,
        pub selector: Option<LabelSelector>,
    }

    pub struct StorageClass {
        pub metadata: Meta,
        pub provisioner: Str,
        pub volume_binding_mode: Str,
        pub allowed_topologies: Vec<TopologyTerm>,
    }

    pub struct TopologyTerm {
        pub match_label_expressions: Vec<TopologyRequirement>,
    }

    pub struct TopologyRequirement {
        pub key: Str,
        pub values: Vec<Str>,
    }

    pub struct CsiNode {
        pub metadata: Meta,
        pub spec: CsiNodeSpec,
    }

    pub struct CsiNodeSpec {
        pub drivers: Vec<NodeDriver>,
    }

    pub struct NodeDriver {
        pub name: Str,
        pub topology_keys: Vec<Str>,
        pub allocatable: AttachLimit,
    }

    pub struct AttachLimit {
        pub count: Option<i64>,
    }

    pub struct CsiDriver {
        pub metadata: Meta,
        pub spec: CsiDriverSpec,
    }

    pub struct CsiDriverSpec {
        pub storage_capacity: bool,
        /// `None` is true.
        pub attach_required: Option<bool>,
    }

    pub struct VolumeAttachment {
        pub metadata: Meta,
        pub spec: AttachmentSpec,
        pub status: AttachmentStatus,
    }

    pub struct AttachmentStatus {
        pub attached: bool,
        pub attach_error: Option<VolumeError>,
        pub detach_error: Option<VolumeError>,
    }

    pub struct VolumeError {
        pub message: Str,
        pub time: Time,
    }

    /// A CSIStorageCapacity: what one class can still make in one topology segment.
    pub struct StorageCapacity {
        pub metadata: Meta,
        pub storage_class_name: Str,
        /// `None` is no node.
        pub node_topology: Option<LabelSelector>,
        pub capacity: Option<Quantity>,
        pub maximum_volume_size: Option<Quantity>,
    }

    pub struct AttachmentSpec {
        pub attacher: Str,
        pub node_name: Str,
        pub source: AttachmentSource,
    }

    pub struct AttachmentSource {
        pub persistent_volume_name: Str,
    }
}

impl Volume {
    pub fn class(&self) -> &Str {
        self.metadata
            .annotations
            .get(annotation::STORAGE_CLASS)
            .unwrap_or(&self.spec.storage_class_name)
    }

    pub fn size(&self) -> Quantity {
        self.spec.capacity.amount("storage")
    }

    /// Whether only one node at a time can attach it.
    pub fn is_exclusive(&self) -> bool {
        let modes = &self.spec.access_modes;
        !modes.is_empty() && modes.iter().all(|mode| mode.starts_with("ReadWriteOnce"))
    }

    pub fn is_local(&self) -> bool {
        self.spec.local.is_some() || self.spec.host_path.is_some()
    }

    pub fn is_in_tree_ebs(&self) -> bool {
        self.spec.aws_elastic_block_store.is_some()
    }

    /// The CSI driver that mounts the volume.
    pub fn driver(&self) -> Option<&str> {
        self.spec
            .csi
            .as_ref()
            .map(|csi| csi.driver.as_str())
            .or(self.is_in_tree_ebs().then_some(EBS_DRIVER))
    }

    /// The nodes that `nodeAffinity` allows. Kubernetes passes over `matchFields` here.
    pub fn affinity(&self) -> Selector {
        let mut selector = self
            .spec
            .node_affinity
            .required
            .as_ref()
            .map_or_else(Selector::anything, NodeSelector::selector);
        selector
            .terms
            .iter_mut()
            .for_each(|term| term.retain(|requirement| requirement.key != NAME_FIELD));
        selector
    }

    /// [`Self::affinity`] as it reads on a node where in-tree EBS has migrated to CSI.
    pub fn migrated_affinity(&self) -> Selector {
        let mut selector = self.affinity();
        if !self.is_in_tree_ebs() {
            return selector;
        }
        let in_affinity = [ZONE, BETA].into_iter().find(|key| selector.mentions(&[key]));
        let in_labels = [ZONE, BETA]
            .into_iter()
            .find(|key| self.metadata.labels.get(key).is_some());
        let zone_key = in_affinity.or(in_labels).unwrap_or(ZONE);
        for requirement in selector.terms.iter_mut().flatten() {
            if requirement.key == zone_key {
                requirement.key = EBS_ZONE.into();
            } else if requirement.key == BETA_REGION && zone_key == BETA {
                requirement.key = REGION.into();
            }
        }
        match self
            .metadata
            .labels
            .get(zone_key)
            .filter(|_| in_affinity.is_none())
        {
            Some(zones) => selector.and(&Selector::all_of([Requirement::one_of(
                EBS_ZONE,
                zones.split(ZONE_SEPARATOR),
            )])),
            None => selector,
        }
    }

    /// What its affinity and its zone labels together ask of a node that has the standard keys.
    pub fn reach(&self) -> Selector {
        self.affinity().and(self.zone_labels().on_standard_keys())
    }

    pub fn zone_labels(&self) -> ZoneLabels {
        ZoneLabels::of(&self.metadata.labels)
    }
}

/// What a volume's zone and region labels ask of a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ZoneLabels {
    /// One selector for each set of deprecated keys that a node may carry: see [`Self::on`].
    by_beta_keys: [Selector; 4],
}

impl ZoneLabels {
    pub const KEYS: [&str; 4] = [BETA, BETA_REGION, ZONE, REGION];

    pub fn of(labels: &Labels) -> Self {
        let selector = |has_beta: bool, has_beta_region: bool| {
            Selector::all_of(Self::KEYS.into_iter().filter_map(|key| {
                let values: Vec<&str> = labels.get(key)?.split(ZONE_SEPARATOR).map(str::trim).collect();
                let key = match key {
                    BETA if !has_beta => ZONE,
                    BETA_REGION if !has_beta_region => REGION,
                    key => key,
                };
                // The scheduler passes over a label that it cannot split.
                (!values.contains(&"")).then(|| Requirement::one_of(key, values))
            }))
        };
        Self {
            by_beta_keys: [
                selector(false, false),
                selector(true, false),
                selector(false, true),
                selector(true, true),
            ],
        }
    }

    /// The labels, as written.
    pub fn written(&self) -> &Selector {
        &self.by_beta_keys[3]
    }

    /// What holds on a node that has only the standard keys.
    pub fn on_standard_keys(&self) -> &Selector {
        &self.by_beta_keys[0]
    }

    /// What holds on `node`. A node with no zone or region label at all is exempt, and one
    /// without a deprecated key answers with the standard one.
    pub fn on(&self, node: Target<'_>) -> Option<&Selector> {
        let has = Self::KEYS.map(|key| node.get(key).is_some());
        has.contains(&true)
            .then(|| &self.by_beta_keys[usize::from(has[0]) + 2 * usize::from(has[1])])
    }
}

impl Claim {
    pub fn class(&self) -> Option<&Str> {
        self.metadata
            .annotations
            .get(annotation::STORAGE_CLASS)
            .or(self.spec.storage_class_name.as_ref())
    }

    /// The scheduler goes by the annotation. The phase says the same in a dump that has none.
    pub fn is_bound(&self) -> bool {
        let completed = self
            .metadata
            .annotations
            .get(annotation::BIND_COMPLETED)
            .is_some();
        !self.spec.volume_name.is_empty() && (completed || self.status.phase == "Bound")
    }

    /// The node that a volume is already being made for.
    pub fn selected_node(&self) -> Option<&Str> {
        self.metadata.annotations.get(annotation::SELECTED_NODE)
    }

    pub fn size(&self) -> Quantity {
        self.spec.resources.requests.amount("storage")
    }
}

impl StorageClass {
    pub fn is_default(&self) -> bool {
        annotation::DEFAULT_CLASS.iter().any(|key| {
            self.metadata
                .annotations
                .get(key)
                .is_some_and(|value| value == "true")
        })
    }

    pub fn waits_for_pod(&self) -> bool {
        self.volume_binding_mode == "WaitForFirstConsumer"
    }

    pub fn provisions(&self) -> bool {
        !self.provisioner.is_empty() && self.provisioner != "kubernetes.io/no-provisioner"
    }

    /// The CSI driver that makes the class's volumes.
    pub fn driver(&self) -> Option<&str> {
        self.provisions().then(|| {
            if self.provisioner == EBS_IN_TREE {
                EBS_DRIVER
            } else {
                &self.provisioner
            }
        })
    }

    /// The nodes that `allowedTopologies` allows.
    pub fn allowed(&self) -> Selector {
        if self.allowed_topologies.is_empty() {
            return Selector::anything();
        }
        let requirement =
            |allowed: &TopologyRequirement| Requirement::one_of(allowed.key.clone(), allowed.values.clone());
        let terms = self
            .allowed_topologies
            .iter()
            .map(|term| &term.match_label_expressions)
            .filter(|term| !term.is_empty());
        Selector {
            terms: terms.map(|term| term.iter().map(requirement).collect()).collect(),
        }
    }
}

impl StorageCapacity {
    pub fn largest_volume(&self) -> Option<Quantity> {
        self.maximum_volume_size.or(self.capacity)
    }
}

impl CsiNode {
    pub fn driver(&self, name: &str) -> Option<&NodeDriver> {
        self.spec.drivers.iter().find(|driver| driver.name == name)
    }

    /// Whether the CSI driver serves this node's in-tree EBS volumes.
    pub fn migrates_ebs(&self) -> bool {
        let plugins = self.metadata.annotations.get(annotation::MIGRATED_PLUGINS);
        plugins.is_some_and(|plugins| plugins.split(',').any(|plugin| plugin == EBS_IN_TREE))
    }
}
