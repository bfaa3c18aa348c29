//! Whether a disruption budget lets a pod go, as the eviction API decides it.

use std::rc::Rc;

use itertools::Itertools;
use zonewise_model::{DisruptionBudget, DisruptionBudgetSpec, Owner};

use crate::controllers::{self, Wants};
use crate::state::{Namespaces, PodId, State};

/// A budget's count of its pods.
#[derive(Clone, Copy)]
pub struct Standing {
    pub healthy: usize,
    pub needed: usize,
    /// How many healthy pods may go.
    allowed: usize,
}

impl Standing {
    /// `expected` is how many pods their controllers want.
    pub fn count(spec: &DisruptionBudgetSpec, healthy: usize, expected: usize) -> Self {
        let needed = match (&spec.max_unavailable, &spec.min_available) {
            (Some(most), _) => expected.saturating_sub(most.rounded_up_of(expected)),
            (None, Some(least)) => least.rounded_up_of(expected),
            // Such a budget allows no disruption.
            (None, None) => expected.max(healthy),
        };
        Self {
            healthy,
            needed,
            allowed: healthy.saturating_sub(needed),
        }
    }

    /// The budget's own status where the input has it, less the pods that `state` has lost since.
    pub fn of(state: &State<'_>, budget: &DisruptionBudget) -> Self {
        let mut pods = covered_by(state, budget).to_vec();
        pods.retain(|pod| state.is_real(*pod));
        let were_ready = || pods.iter().filter(|pod| state.pod(**pod).is_ready());
        let as_read = Self::recorded(budget)
            .unwrap_or_else(|| Self::count(&budget.spec, were_ready().count(), expected(state, &pods)));
        let lost = were_ready().filter(|pod| !state.is_serving(**pod)).count();
        Self {
            healthy: as_read.healthy.saturating_sub(lost),
            allowed: as_read.allowed.saturating_sub(lost),
            ..as_read
        }
    }

    fn recorded(budget: &DisruptionBudget) -> Option<Self> {
        let status = &budget.status;
        let count = |number: i64| usize::try_from(number).unwrap_or(0);
        let allowed = count(status.disruptions_allowed?);
        // The API server refuses until the status has caught up with the spec.
        let is_stale = status
            .observed_generation
            .is_some_and(|observed| observed < budget.metadata.generation);
        Some(Self {
            healthy: count(status.current_healthy),
            needed: count(status.desired_healthy),
            allowed: if is_stale { 0 } else { allowed },
        })
    }

    pub fn lets_go(self, spec: &DisruptionBudgetSpec, is_ready: bool) -> bool {
        let unready_pods_may_go = spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
            || (self.healthy >= self.needed && self.needed > 0);
        self.allowed > 0 || (!is_ready && unready_pods_may_go)
    }
}

pub fn covered_by(state: &State<'_>, budget: &DisruptionBudget) -> Rc<Vec<PodId>> {
    let selector = budget.spec.selector.clone().unwrap_or_default().selector();
    state.selected(&selector, &Namespaces::only(&budget.metadata.namespace))
}

/// The replicas of the workloads behind `pods`. Where one was not read, its pods stand in.
fn expected(state: &State<'_>, pods: &[PodId]) -> usize {
    let pods = pods.iter().map(|pod| state.pod(*pod)).filter(|pod| !pod.finished);
    let by_owner = pods.counts_by(|pod| Owner::of(state.cluster, pod));
    let replicas = |owner: Owner| match controllers::of(owner.kind).wants(owner.workload(state.cluster)?) {
        Wants::Replicas(count) => Some(count),
        Wants::Tasks(_) | Wants::OnePerNode => None,
    };
    by_owner
        .into_iter()
        .map(|(owner, pods)| owner.and_then(replicas).unwrap_or(pods))
        .sum()
}
