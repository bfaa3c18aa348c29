//! Label keys, spelt out apart from the product's so that a slip in those fails a test.

pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const ZONE_ID: &str = "topology.k8s.aws/zone-id";
pub const BETA: &str = "failure-domain.beta.kubernetes.io/zone";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const EBS_KEY: &str = "topology.ebs.csi.aws.com/zone";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
