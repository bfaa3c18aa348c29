//! The version of Kubernetes whose rules hold.

use serde::{Deserialize, Serialize};

use crate::Cluster;

/// A major and a minor version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version(pub u32, pub u32);

impl Version {
    /// The newest Kubernetes that is modelled.
    pub const NEWEST: Self = Self(1, 36);

    /// ```
    /// use zonewise_model::Version;
    /// assert_eq!(Version::parse("v1.33.5-eks-113cf36"), Some(Version(1, 33)));
    /// ```
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.trim_start_matches('v').split('.').map(str::parse);
        Some(Self(numbers.next()?.ok()?, numbers.next()?.ok()?))
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

impl Cluster {
    /// The API server's version or, as that is never older, the newest kubelet's.
    pub fn version(&self) -> Version {
        let kubelets = self
            .nodes
            .iter()
            .map(|node| &node.status.node_info.kubelet_version);
        self.server_version
            .or_else(|| kubelets.filter_map(|text| Version::parse(text)).max())
            .unwrap_or(Version::NEWEST)
    }
}
