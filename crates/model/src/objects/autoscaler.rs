//! The status that the Cluster Autoscaler keeps in a ConfigMap.

use crate::wire::wire;
use crate::{Cluster, Str};

pub const AUTOSCALER_STATUS: &str = "cluster-autoscaler-status";
pub(crate) const KEY: &str = "status";

wire! {
    struct Status {
        node_groups: Vec<NodeGroup>,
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

impl Cluster {
    /// `None` where there is no status. An error where it cannot be read.
    pub fn node_groups(&self) -> Option<Result<Vec<NodeGroup>, String>> {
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
            false => serde_saphyr::from_str(status)
                .map(|status: Status| status.node_groups)
                .map_err(|error| error.to_string()),
        })
    }
}

/// The form that versions before 1.30 write.
fn from_text(status: &str) -> Vec<NodeGroup> {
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
    status.split(" Name:").skip(1).filter_map(group).collect()
}
