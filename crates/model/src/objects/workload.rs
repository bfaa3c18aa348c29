use std::sync::Arc;

use crate::fields::{self, Accounted, Fields, Spec};
use crate::keys::{TEMPLATE_HASH, ZONE};
use crate::wire::wire;
use crate::{
    ClaimTemplate, Condition, Kind, LabelSelector, Meta, OwnerReference, PodTemplate, Str, annotation,
};

wire! {
    /// A Deployment, StatefulSet, DaemonSet, ReplicaSet, Job, CronJob or ReplicationController.
    #[serde(from = "SavedWorkload")]
    pub struct Workload {
        pub metadata: Meta,
        pub spec: WorkloadSpec,
        pub status: WorkloadStatus,
        #[serde(skip)]
        pub(crate) lacks_spec: bool,
    }

    struct SavedWorkload {
        metadata: Meta,
        spec: Option<Accounted<WorkloadSpec>>,
        status: WorkloadStatus,
    }

    pub struct WorkloadSpec {
        pub replicas: Option<i64>,
        /// Only where it selects on the zone key.
        pub selector: Option<Box<LabelSelector>>,
        pub strategy: Option<Box<Strategy>>,
        pub paused: bool,
        pub suspend: bool,
        pub pod_management_policy: Str,
        pub update_strategy: Option<Box<Strategy>>,
        pub parallelism: Option<i64>,
        pub completions: Option<i64>,
        pub backoff_limit: Option<u32>,
        pub backoff_limit_per_index: Option<u32>,
        pub pod_failure_policy: Option<Box<PodFailurePolicy>>,
        pub pod_replacement_policy: Str,
        pub ordinals: Ordinals,
        pub template: PodTemplate,
        pub job_template: Option<Box<JobTemplate>>,
        pub volume_claim_templates: Vec<ClaimTemplate>,
    }

    pub struct Strategy {
        pub r#type: Str,
        pub rolling_update: RollingUpdate,
    }

    pub struct RollingUpdate {
        pub max_unavailable: Option<CountOrShare>,
        pub max_surge: Option<CountOrShare>,
        pub partition: u32,
    }

    pub struct Ordinals {
        pub start: u32,
    }

    pub struct JobTemplate {
        pub spec: WorkloadSpec,
    }

    pub struct PodFailurePolicy {
        pub rules: Vec<PodFailureRule>,
    }

    pub struct PodFailureRule {
        pub action: Str,
        pub on_exit_codes: Option<ExitCodes>,
        pub on_pod_conditions: Vec<ConditionPattern>,
    }

    pub struct ExitCodes {
        pub operator: Str,
        pub values: Vec<i32>,
    }

    pub struct ConditionPattern {
        pub r#type: Str,
        pub status: Str,
    }

    #[serde(from = "SavedBudget")]
    pub struct DisruptionBudget {
        pub metadata: Meta,
        pub spec: DisruptionBudgetSpec,
        pub status: DisruptionBudgetStatus,
    }

    struct SavedBudget {
        metadata: Meta,
        spec: Accounted<DisruptionBudgetSpec>,
        status: DisruptionBudgetStatus,
    }

    pub struct DisruptionBudgetStatus {
        /// The API server always sets it, so `None` means that the status was not read.
        pub disruptions_allowed: Option<i64>,
        pub current_healthy: i64,
        pub desired_healthy: i64,
        pub observed_generation: Option<i64>,
    }

    pub struct DisruptionBudgetSpec {
        pub selector: Option<LabelSelector>,
        pub min_available: Option<CountOrShare>,
        pub max_unavailable: Option<CountOrShare>,
        pub unhealthy_pod_eviction_policy: Str,
        /// See [`crate::fields`].
        pub unmodelled_fields: Vec<Str>,
    }

    pub struct WorkloadStatus {
        pub conditions: Vec<Condition>,
        pub update_revision: Str,
        pub succeeded: i64,
        pub failed: u32,
        /// Above zero once a controller has written the status.
        pub replicas: i64,
        pub ready_replicas: i64,
    }
}

/// `2`, or `25%`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize, strum::Display)]
#[serde(untagged, expecting = "expected a number or a percentage")]
pub enum CountOrShare {
    #[strum(transparent)]
    Count(usize),
    #[strum(transparent)]
    Share(Str),
}

impl CountOrShare {
    pub fn parse(text: &str) -> Option<Self> {
        match text.trim().strip_suffix('%') {
            Some(percent) => percent
                .parse::<u8>()
                .is_ok_and(|percent| percent <= 100)
                .then(|| Self::Share(text.trim().into())),
            None => text.trim().parse().ok().map(Self::Count),
        }
    }

    pub fn rounded_up_of(&self, total: usize) -> usize {
        self.hundredths_of(total).div_ceil(100)
    }

    /// In hundredths, so that the caller can round.
    fn hundredths_of(&self, total: usize) -> usize {
        match self {
            Self::Count(count) => count.saturating_mul(100),
            Self::Share(share) => share
                .trim_end_matches('%')
                .parse::<usize>()
                .unwrap_or(0)
                .saturating_mul(total),
        }
    }
}

impl Spec for WorkloadSpec {
    const FIELDS: Fields = fields::WORKLOAD_SPEC;
}

impl Spec for DisruptionBudgetSpec {
    const FIELDS: Fields = fields::BUDGET_SPEC;
}

impl From<SavedWorkload> for Workload {
    fn from(saved: SavedWorkload) -> Self {
        let lacks_spec = saved.spec.is_none();
        let Accounted { spec, unmodelled } = saved.spec.unwrap_or_default();
        let mut workload = Self {
            metadata: saved.metadata,
            lacks_spec,
            spec,
            status: saved.status,
        };
        Arc::make_mut(&mut workload.template_mut().spec)
            .unmodelled_fields
            .extend(unmodelled);
        workload
    }
}

impl From<SavedBudget> for DisruptionBudget {
    fn from(saved: SavedBudget) -> Self {
        let Accounted { mut spec, unmodelled } = saved.spec;
        spec.unmodelled_fields.extend(unmodelled);
        Self {
            metadata: saved.metadata,
            spec,
            status: saved.status,
        }
    }
}

impl Workload {
    pub fn template(&self) -> &PodTemplate {
        self.spec
            .job_template
            .as_ref()
            .map_or(&self.spec.template, |job| &job.spec.template)
    }

    /// The namespace and the labels of its pods.
    pub fn pod_metadata(&self) -> Meta {
        Meta {
            labels: self.template().metadata.labels.clone(),
            ..Meta::named(&self.metadata.namespace, "")
        }
    }

    pub fn template_mut(&mut self) -> &mut PodTemplate {
        self.spec
            .job_template
            .as_mut()
            .map_or(&mut self.spec.template, |job| &mut job.spec.template)
    }

    pub fn replicas(&self) -> usize {
        self.spec
            .replicas
            .map_or(1, |replicas| replicas.clamp(0, i32::MAX.into()) as usize)
    }

    /// How many pods above its replicas a Deployment may have during a rollout, and how many it may be short.
    pub fn surge_and_unavailable(&self) -> (usize, usize) {
        let strategy = self.spec.strategy.as_deref().cloned().unwrap_or_default();
        let (limits, usual) = (strategy.rolling_update, CountOrShare::Share("25%".into()));
        let surge = limits
            .max_surge
            .as_ref()
            .unwrap_or(&usual)
            .rounded_up_of(self.replicas());
        match (
            surge,
            limits
                .max_unavailable
                .unwrap_or(usual)
                .hundredths_of(self.replicas())
                / 100,
        ) {
            _ if strategy.r#type == "Recreate" => (0, self.replicas()),
            // Otherwise the rollout could never take a step.
            (0, 0) => (0, 1),
            both => both,
        }
    }

    /// How many of its `pods` a changed template stops before their replacements are ready.
    /// `None` where it leaves them as they are.
    pub fn stopped_at_once(&self, kind: Kind, pods: usize) -> Option<usize> {
        let update = self.spec.update_strategy.as_deref().cloned().unwrap_or_default();
        let total = if kind == Kind::DaemonSet {
            pods
        } else {
            self.replicas()
        };
        let most = update.rolling_update.max_unavailable;
        match kind {
            Kind::Deployment => Some(self.surge_and_unavailable().1),
            Kind::StatefulSet | Kind::DaemonSet if update.r#type != "OnDelete" => {
                Some(most.map_or(1, |most| most.rounded_up_of(total)))
            }
            _ => None,
        }
    }

    /// A ReplicaSet's mark on its pods.
    pub fn template_hash(&self) -> Option<&Str> {
        self.template().metadata.labels.get(TEMPLATE_HASH)
    }

    /// Why its controller could not create a pod.
    pub fn replica_failure(&self) -> Option<&Str> {
        self.status
            .conditions
            .iter()
            .find(|condition| is_replica_failure(condition))
            .map(|condition| &condition.message)
    }

    /// The condition of a Job that has failed for good.
    pub fn failure(&self) -> Option<&Condition> {
        Condition::find(&self.status.conditions, "Failed").filter(|failed| failed.status == "True")
    }

    /// Whether this is a Job that will start no more pods.
    pub fn is_finished(&self) -> bool {
        self.status.conditions.iter().any(ends_job)
    }

    /// A ReplicaSet's place in its owner's history.
    pub fn revision(&self) -> Option<u64> {
        annotation::REVISIONS
            .iter()
            .find_map(|key| self.metadata.annotations.get(key)?.parse().ok())
    }

    pub fn trim(&mut self) {
        self.spec.selector.take_if(|selector| !selector.mentions(ZONE));

        Arc::make_mut(&mut self.template_mut().spec).trim();
        self.status
            .conditions
            .retain(|condition| ends_job(condition) || is_replica_failure(condition));
        for condition in &mut self.status.conditions {
            *condition = condition.timeless();
            condition.message = crate::redact::message(if ends_job(condition) {
                ""
            } else {
                &condition.message
            });
        }
        self.status.conditions.shrink_to_fit();
    }
}

fn is_replica_failure(condition: &Condition) -> bool {
    condition.status == "True" && condition.r#type == "ReplicaFailure"
}

fn ends_job(condition: &Condition) -> bool {
    condition.status == "True" && (condition.r#type == "Complete" || condition.r#type == "Failed")
}

impl OwnerReference {
    /// The owner's kind, where it is one of Kubernetes's own workloads.
    pub fn workload_kind(&self) -> Option<Kind> {
        let api_version = Some(self.api_version.as_str()).filter(|version| !version.is_empty());
        Kind::identify(api_version, &self.kind)
            .filter(|kind| Kind::WORKLOADS.contains(kind) || *kind == Kind::ReplicationController)
    }
}
