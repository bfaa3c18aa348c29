//! The label keys that zonewise reads and writes.

/// The standard zone key. It holds a zone's name or, after a switch, its ID.
pub const ZONE: &str = "topology.kubernetes.io/zone";
/// The zone's ID, which means the same place in every account.
pub const ZONE_ID: &str = "topology.k8s.aws/zone-id";
/// The deprecated twin of [`ZONE`]. The AWS cloud-controller-manager copies it over [`ZONE`].
pub const BETA: &str = "failure-domain.beta.kubernetes.io/zone";
/// The EBS driver's own key. It always holds a name.
pub const EBS_ZONE: &str = "topology.ebs.csi.aws.com/zone";
/// The EBS driver sets it on the nodes and volumes of an Outpost.
pub const OUTPOST: &str = "topology.ebs.csi.aws.com/outpost-id";
/// The standard region key.
pub const REGION: &str = "topology.kubernetes.io/region";
/// The deprecated twin of [`REGION`].
pub const BETA_REGION: &str = "failure-domain.beta.kubernetes.io/region";
/// The key that tells one node from all others.
pub const HOSTNAME: &str = "kubernetes.io/hostname";
/// Marks a node that Karpenter launched.
pub const KARPENTER_POOL: &str = "karpenter.sh/nodepool";
/// Is `auto` on the nodes of EKS Auto Mode.
pub const COMPUTE_TYPE: &str = "eks.amazonaws.com/compute-type";
/// Tells the pods of one revision of a Deployment from those of another.
pub const TEMPLATE_HASH: &str = "pod-template-hash";

/// The annotation whose change makes Kubernetes write a Service's EndpointSlices again.
pub const REFRESHED_AT: &str = "zonewise/zones-refreshed-at";

/// The keys that say which zone a node is in, the most telling first.
pub const ZONAL: [&str; 4] = [ZONE, BETA, EBS_ZONE, ZONE_ID];
/// The keys whose values a switch of style rewrites.
pub const SWITCHED: [&str; 2] = [ZONE, BETA];

/// Every node label that labelling or the switch rules read.
pub const READ_BY_CONTROLLER: [&str; 8] = [
    ZONE,
    BETA,
    EBS_ZONE,
    ZONE_ID,
    REGION,
    BETA_REGION,
    KARPENTER_POOL,
    COMPUTE_TYPE,
];

/// The API group of zonewise's own custom resource.
pub const OWN_GROUP: &str = "zonewise.internal";
/// The same as [`TEMPLATE_HASH`], for an Argo Rollout.
pub const ROLLOUT_HASH: &str = "rollouts-pod-template-hash";
/// Names the managed node group of a node of EKS.
pub const NODE_GROUP: &str = "eks.amazonaws.com/nodegroup";
/// The node's type of instance.
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
