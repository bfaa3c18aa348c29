//! The add-ons that pods depend on, and how to tell their workloads.

use super::karpenter::IMAGE;
use crate::{APP_NAME, Cluster, Kind, Workload, setting};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addon<'a> {
    Dns,
    Karpenter,
    ClusterAutoscaler,
    /// What makes and attaches the volumes of this CSI driver.
    CsiController(&'a str),
    /// What mounts them.
    CsiNodePlugin(&'a str),
}

impl Addon<'_> {
    pub fn kind(self) -> Kind {
        match self {
            Self::CsiNodePlugin(_) => Kind::DaemonSet,
            _ => Kind::Deployment,
        }
    }

    fn is(self, workload: &Workload) -> bool {
        let (name, template) = (&workload.metadata.name, workload.template());
        let has_image = |part: &str| {
            template
                .spec
                .containers
                .iter()
                .any(|one| one.image.contains(part))
        };
        let is_of = |driver: &str| {
            // `ebs` for ebs.csi.aws.com, and `longhorn` for driver.longhorn.io.
            let word = driver.split('.').find(|word| !["csi", "driver"].contains(word));
            let is_auto_modes = driver == crate::AUTO_MODE_DRIVER;
            !is_auto_modes && word.is_some_and(|word| format!("-{name}-").contains(&format!("-{word}-")))
        };
        match self {
            Self::Dns => {
                let names = ["k8s-app", APP_NAME]
                    .into_iter()
                    .filter_map(|key| template.metadata.labels.get(key));
                names
                    .chain([name])
                    .any(|name| name == "kube-dns" || name == "coredns")
            }
            Self::Karpenter => {
                let is_named = template
                    .metadata
                    .labels
                    .get(APP_NAME)
                    .is_some_and(|app| app == "karpenter");
                workload.metadata.is_karpenters() || is_named || has_image(IMAGE)
            }
            Self::ClusterAutoscaler => has_image(setting::AUTOSCALER) || name.ends_with(setting::AUTOSCALER),
            Self::CsiController(driver) => {
                is_of(driver) && name.contains("csi") && name.contains("controller")
            }
            Self::CsiNodePlugin(driver) => {
                is_of(driver) && (name.contains("csi") || name.ends_with("node")) && !name.contains("win")
            }
        }
    }
}

impl Cluster {
    /// The workload that runs `addon`. `None` proves nothing: it may have another name, or run elsewhere.
    pub fn addon(&self, addon: Addon<'_>) -> Option<&Workload> {
        self.workloads_of(addon.kind())
            .iter()
            .find(|workload| addon.is(workload))
    }
}
