use std::sync::Arc;

use super::{ClaimTemplate, Condition, Kind, LabelSelector, Labels, Meta, Owner, PodSpec, annotation, wire};
use crate::keys::ZONE;

wire! {
    /// A Deployment, StatefulSet, DaemonSet, ReplicaSet, Job, CronJob or ReplicationController.
    pub struct Workload {
        pub metadata: Meta,
        pub spec: WorkloadSpec,
        pub status: WorkloadStatus,
    }

    pub struct WorkloadSpec {
        pub replicas: Option<i64>,
        /// Only where it selects on the zone key.
        pub selector: Option<Box<LabelSelector>>,
        pub ordinals: Ordinals,
        pub template: PodTemplate,
        pub job_template: Option<Box<JobTemplate>>,
        pub volume_claim_templates: Vec<ClaimTemplate>,
    }

    pub struct Ordinals {
        pub start: u32,
    }

    pub struct JobTemplate {
        pub spec: WorkloadSpec,
    }

    pub struct PodTemplate {
        pub metadata: TemplateMeta,
        pub spec: Arc<PodSpec>,
    }

    pub struct TemplateMeta {
        pub labels: Labels,
    }

    pub struct DisruptionBudget {
        pub metadata: Meta,
        pub spec: DisruptionBudgetSpec,
    }

    pub struct DisruptionBudgetSpec {
        pub selector: Option<LabelSelector>,
    }

    pub struct WorkloadStatus {
        pub conditions: Vec<Condition>,
    }
}

impl Workload {
    pub fn template(&self) -> &PodTemplate {
        self.spec.job_template.as_ref().map_or(&self.spec.template, |job| &job.spec.template)
    }

    pub fn template_mut(&mut self) -> &mut PodTemplate {
        self.spec.job_template.as_mut().map_or(&mut self.spec.template, |job| &mut job.spec.template)
    }

    /// Whether this is a Job that will start no more pods.
    pub fn is_finished(&self) -> bool {
        self.status.conditions.iter().any(ends_job)
    }

    /// A ReplicaSet's place in its owner's history.
    pub fn revision(&self) -> Option<u64> {
        annotation::REVISIONS.iter().find_map(|key| self.metadata.annotations.get(key)?.parse().ok())
    }

    pub(crate) fn trim(&mut self) {
        self.spec.selector.take_if(|selector| !selector.mentions(ZONE));
        Arc::make_mut(&mut self.template_mut().spec).trim();
        self.metadata.labels = Labels::default();
        self.status.conditions.retain(ends_job);
        self.status.conditions.shrink_to_fit();
    }
}

fn ends_job(condition: &Condition) -> bool {
    condition.status == "True" && (condition.r#type == "Complete" || condition.r#type == "Failed")
}

impl Owner {
    /// The owner's kind, where it is one of Kubernetes's own workloads.
    pub fn workload_kind(&self) -> Option<Kind> {
        let api_version = Some(self.api_version.as_str()).filter(|version| !version.is_empty());
        Kind::identify(api_version, &self.kind).filter(|kind| Kind::WORKLOADS.contains(kind))
    }
}
