//! What a Job does once a pod has been evicted, preempted or lost with its node.

use zonewise_model::{PodFailureRule, WorkloadSpec};

const USUAL_BACKOFF_LIMIT: u32 = 6;
/// What a container mostly exits with when it is told to stop.
const SIGTERM: i32 = 143;

#[derive(Clone, Copy)]
pub struct Retries {
    /// How many lost pods it replaces, where those exit as usual, and where they show no exit code.
    allowed: [u32; 2],
    /// Whether a pod is replaced only once it has stopped, which a dead node never confirms.
    pub waits_for_end: bool,
    /// Whether other indexes go on when one has failed the Job.
    pub is_per_index: bool,
    /// `None` where a rule of its own fails it, whatever that limit.
    pub backoff_limit: Option<u32>,
}

impl Retries {
    /// `failed` pods have counted against the Job already.
    pub fn of(job: &WorkloadSpec, failed: u32) -> Self {
        let backoff_limit = job.backoff_limit.unwrap_or(match job.backoff_limit_per_index {
            Some(_) => u32::MAX,
            None => USUAL_BACKOFF_LIMIT,
        });
        let rules = || job.pod_failure_policy.iter().flat_map(|policy| &policy.rules);
        let allowed = |code| match rules()
            .find(|rule| matches(rule, code))
            .map(|rule| rule.action.as_str())
        {
            Some("Ignore") => u32::MAX,
            Some("FailJob" | "FailIndex") => 0,
            _ if job.backoff_limit_per_index == Some(0) => 0,
            _ => backoff_limit.saturating_sub(failed),
        };
        Self {
            allowed: [allowed(Some(SIGTERM)), allowed(None)],
            waits_for_end: job.pod_replacement_policy == "Failed" || job.pod_failure_policy.is_some(),
            is_per_index: job.backoff_limit_per_index.is_some(),
            backoff_limit: (job.backoff_limit_per_index != Some(0)
                && !rules().any(|rule| rule.action.starts_with("Fail") && matches(rule, Some(SIGTERM))))
            .then_some(backoff_limit),
        }
    }

    pub fn allowed(self, has_exit_code: bool) -> u32 {
        self.allowed[usize::from(!has_exit_code)]
    }
}

fn matches(rule: &PodFailureRule, exit_code: Option<i32>) -> bool {
    match &rule.on_exit_codes {
        Some(codes) => exit_code.is_some_and(|code| codes.values.contains(&code) == (codes.operator == "In")),
        None => (rule.on_pod_conditions.iter()).any(|pattern| {
            pattern.r#type == "DisruptionTarget" && ["", "True"].contains(&pattern.status.as_str())
        }),
    }
}
