//! The status that the Cluster Autoscaler keeps in a ConfigMap.

use crate::wire::wire;
use crate::{Cluster, Str};

pub const AUTOSCALER_STATUS: &str = "cluster-autoscaler-status";
pub(crate) const KEY: &str = "status";

wire! {
    pub struct AutoscalerStatus {
        pub cluster_wide: ClusterWide,
        pub node_groups: Vec<NodeGroup>,
    }

    pub struct ClusterWide {
        pub health: GroupHealth,
    }

    pub struct NodeGroup {
        pub name: Str,
        pub health: GroupHealth,
        pub scale_up: ScaleUp,
    }

    pub struct GroupHealth {
        pub status: Str,
        pub cloud_provider_target: u64,
        pub max_size: Option<u64>,
    }

    pub struct ScaleUp {
        pub status: Str,
        pub backoff_info: BackoffInfo,
    }

    pub struct BackoffInfo {
        pub error_code: Str,
        pub error_message: Str,
    }
}

impl NodeGroup {
    pub fn is_full(&self) -> bool {
        self.health
            .max_size
            .is_some_and(|most| self.health.cloud_provider_target >= most)
    }
}

impl Cluster {
    /// `None` where there is no status. An error where it cannot be read.
    pub fn autoscaler_status(&self) -> Option<Result<AutoscalerStatus, String>> {
        let maps = self
            .config_maps
            .iter()
            .filter(|map| map.metadata.name == AUTOSCALER_STATUS);
        let status = maps
            .min_by_key(|map| map.metadata.namespace != "kube-system")?
            .data
            .get(KEY)?;
        Some(match status.starts_with("Cluster-autoscaler status at") {
            true => Ok(from_text(status)),
            false => serde_saphyr::from_str(status).map_err(|error| error.to_string()),
        })
    }
}

/// The form that versions before 1.30 write.
fn from_text(status: &str) -> AutoscalerStatus {
    let group = |text: &str| {
        let after = |marker: &str| {
            text.split_once(marker)?
                .1
                .split([' ', ',', ')', '\n'])
                .find(|word| !word.is_empty())
        };
        Some(NodeGroup {
            name: text.split_whitespace().next()?.into(),
            health: GroupHealth {
                status: after("Health:")?.into(),
                cloud_provider_target: after("cloudProviderTarget=")?.parse().ok()?,
                max_size: after("maxSize=")?.parse().ok(),
            },
            scale_up: ScaleUp {
                status: after("ScaleUp:")?.into(),
                ..ScaleUp::default()
            },
        })
    };
    let mut parts = status.split(" Name:");
    let health = parts
        .next()
        .and_then(|head| head.split_once("Health:")?.1.split_whitespace().next());
    let health = GroupHealth {
        status: health.unwrap_or_default().into(),
        ..GroupHealth::default()
    };
    AutoscalerStatus {
        cluster_wide: ClusterWide { health },
        node_groups: parts.filter_map(group).collect(),
    }
}
