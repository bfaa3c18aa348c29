use zonewise_model::{Absence, Str, text};

use super::quota::Overrun;

/// Why a pod is not created. Its words are a clause.
#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
pub enum Refusal {
    #[error("its PriorityClass {0} {1}")]
    #[strum(serialize = "priority-class")]
    NoPriorityClass(Str, Absence),
    #[error("its RuntimeClass {0} {1}")]
    #[strum(serialize = "runtime-class")]
    NoRuntimeClass(Str, Absence),
    #[error("its nodeSelector has {key}={own}, and its RuntimeClass {class} needs {needed}")]
    #[strum(serialize = "runtime-class")]
    SelectorConflict {
        class: Str,
        key: Str,
        own: Str,
        needed: Str,
    },
    #[error("the LimitRange {range} refuses {subject}: {violation}")]
    #[strum(serialize = "limit-range")]
    LimitRange {
        range: Str,
        subject: String,
        violation: String,
    },
    #[error("the quota {quota} counts {resource}, which its container {container} does not set")]
    #[strum(serialize = "quota")]
    Uncounted {
        quota: Str,
        resource: Str,
        container: Str,
    },
    #[error("{}", text::list(.0, 1))]
    #[strum(serialize = "quota")]
    OverQuota(Vec<Overrun>),
    #[error("the webhook {name} {}", if *.is_its_own { "blocks its own pods: it fails closed, and has no endpoint until one of them runs" } else { "fails closed and has no endpoint, so the API server refuses to create the pod" })]
    #[strum(serialize = "webhook")]
    Webhook { name: Str, is_its_own: bool },
}
