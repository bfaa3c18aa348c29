//! Every applied object is accounted for: it is modelled, has no effect, or is a gap.

use serde_json::Value;

use super::kind::group_of;
use super::rollout;
use crate::{PodAutoscaler, PodAutoscalerSpec, ROLLOUT, ScaleTarget, Workload};

/// What applying an object would do, where the model has no kind for it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Effect {
    #[default]
    None,
    Rollout(Box<Workload>),
    /// KEDA's ScaledObject makes one.
    Autoscaler(Box<PodAutoscaler>),
    MayMakePods,
}

/// Kubernetes's own kinds that neither make a pod nor decide where one runs, by API group.
const INERT: [(&str, &[&str]); 8] = [
    ("", &["Endpoints", "PodTemplate", "Secret", "ServiceAccount"]),
    ("apiextensions.k8s.io", &["CustomResourceDefinition"]),
    (
        "certificates.k8s.io",
        &["CertificateSigningRequest", "ClusterTrustBundle"],
    ),
    ("coordination.k8s.io", &["Lease"]),
    (
        "flowcontrol.apiserver.k8s.io",
        &["FlowSchema", "PriorityLevelConfiguration"],
    ),
    ("networking.k8s.io", &["Ingress", "IngressClass"]),
    (
        "rbac.authorization.k8s.io",
        &["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"],
    ),
    ("storage.k8s.io", &["VolumeAttributesClass"]),
];

pub(super) fn is_inert(api_version: &str, kind: &str) -> bool {
    INERT
        .iter()
        .any(|(group, kinds)| *group == group_of(api_version) && kinds.contains(&kind))
}

impl Effect {
    pub(super) fn of_custom(group: &str, kind: &str, metadata: &Value, spec: &Value) -> Self {
        match (group, kind) {
            (rollout::GROUP, ROLLOUT) => rollout::as_deployment(metadata, spec)
                .map_or(Self::MayMakePods, |one| Self::Rollout(one.into())),
            ("keda.sh", "ScaledObject") => Self::Autoscaler(of_scaled_object(spec).into()),
            // One with an empty spec still gets its operator's default of a pod.
            _ if kind.ends_with("Cluster") || speaks_of_pods(spec) => Self::MayMakePods,
            _ => Self::None,
        }
    }
}

fn of_scaled_object(spec: &Value) -> PodAutoscaler {
    let count = |field: &str| spec[field].as_u64().and_then(|count| u32::try_from(count).ok());
    let target = |field: &str| spec["scaleTargetRef"][field].as_str();
    let spec = PodAutoscalerSpec {
        scale_target_ref: ScaleTarget {
            kind: target("kind").unwrap_or("Deployment").into(),
            name: target("name").unwrap_or_default().into(),
        },
        min_replicas: count("minReplicaCount"),
        max_replicas: count("maxReplicaCount").or(Some(100)),
    };
    PodAutoscaler {
        spec,
        ..PodAutoscaler::default()
    }
}

/// Whether it has replicas, instances or a pod template, under any of the names that operators give those.
fn speaks_of_pods(value: &Value) -> bool {
    const PARTS: [&str; 4] = ["replica", "instances", "podtemplate", "podspec"];
    const WORDS: [&str; 9] = [
        "containers",
        "container",
        "image",
        "imagename",
        "members",
        "nodesets",
        "storage",
        "requests",
        "shards",
    ];
    let is_telling = |(key, value): (&String, &Value)| {
        let key = key.to_ascii_lowercase();
        // Its keys are the user's own.
        let is_free_map = key.ends_with("labels") || key.ends_with("annotations");
        WORDS.contains(&key.as_str())
            || PARTS.iter().any(|part| key.contains(part))
            || (!is_free_map && speaks_of_pods(value))
    };
    match value {
        Value::Object(fields) => fields.iter().any(is_telling),
        Value::Array(items) => items.iter().any(speaks_of_pods),
        _ => false,
    }
}
