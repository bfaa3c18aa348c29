//! Whether a disruption budget lets a pod go, as the eviction API decides it.

use std::rc::Rc;

use itertools::Itertools;
use zonewise_model::{CountOrShare, DisruptionBudget, DisruptionBudgetSpec, Owner};

use crate::controllers::{self, Wants};
use crate::state::{Namespaces, PodId, State};

/// A budget's count of its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Standing {
    pub healthy: usize,
    pub needed: usize,
    /// How many healthy pods may go. Below zero, how many are lacking.
    spare: i64,
    pub fault: Option<Fault>,
}

/// Why a budget allows no disruption, however many pods are healthy. Its words are a clause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Fault {
    #[error("it has neither minAvailable nor maxUnavailable")]
    NoField,
    #[error("that needs a count of replicas, and the controller of its pods has none to give")]
    NoScale,
    #[error("its status allows no disruption")]
    Recorded,
}

impl Standing {
    /// `expected` is how many pods their controllers want: `None` where one has no scale subresource.
    pub fn count(spec: &DisruptionBudgetSpec, healthy: usize, expected: Option<usize>) -> Self {
        let expected = expected.filter(|expected| *expected > 0).ok_or(Fault::NoScale);
        let needed = match (&spec.max_unavailable, &spec.min_available) {
            (Some(most), _) => expected.map(|all| all.saturating_sub(most.rounded_up_of(all))),
            (None, Some(CountOrShare::Count(least))) => Ok(*least),
            (None, Some(share)) => expected.map(|all| share.rounded_up_of(all)),
            (None, None) => Err(Fault::NoField),
        };
        let (fault, needed) = (needed.err(), needed.unwrap_or(0));
        Self {
            healthy,
            needed,
            spare: healthy as i64 - needed.min(i32::MAX as usize) as i64,
            fault,
        }
    }

    /// The budget's own status where the input has it, less the pods that `state` has lost since.
    pub fn of(state: &State<'_>, budget: &DisruptionBudget) -> Self {
        let mut pods = covered_by(state, budget).to_vec();
        pods.retain(|pod| state.is_real(*pod));
        let were_ready = || pods.iter().filter(|pod| state.pod(**pod).is_ready());
        let mut standing =
            Self::count(&budget.spec, were_ready().count(), expected(state, &pods)).checked(budget);
        standing.shift(-(were_ready().filter(|pod| !state.is_serving(**pod)).count() as i64));
        standing
    }

    /// What the budget's status says outranks what was counted here.
    #[must_use]
    pub fn checked(self, budget: &DisruptionBudget) -> Self {
        let status = &budget.status;
        let Some(allowed) = status.disruptions_allowed else {
            return self;
        };
        let surplus = status.current_healthy - status.desired_healthy;
        // The API server refuses until the status has caught up with the spec.
        let is_stale = status
            .observed_generation
            .is_some_and(|observed| observed < budget.metadata.generation);
        let is_held = is_stale || (allowed <= 0 && surplus > 0);
        let count = |number: i64| usize::try_from(number).unwrap_or(0);
        Self {
            healthy: count(status.current_healthy),
            needed: count(status.desired_healthy),
            spare: if allowed > 0 { allowed } else { surplus },
            fault: self
                .fault
                .filter(|_| allowed <= 0)
                .or(is_held.then_some(Fault::Recorded)),
        }
    }

    /// Some pods have become healthy or, below zero, have ceased to be.
    pub fn shift(&mut self, by: i64) {
        self.healthy = self.healthy.saturating_add_signed(by as isize);
        self.spare += by;
    }

    pub fn spare(self) -> i64 {
        self.spare
    }

    pub fn lets_go(self, spec: &DisruptionBudgetSpec, is_ready: bool) -> bool {
        let unready_pods_may_go =
            spec.unhealthy_pod_eviction_policy == "AlwaysAllow" || (self.spare >= 0 && self.needed > 0);
        (self.spare > 0 && self.fault.is_none()) || (!is_ready && unready_pods_may_go)
    }
}

/// One with no selector covers no pod, and one with an empty selector every pod of its namespace.
pub fn covered_by(state: &State<'_>, budget: &DisruptionBudget) -> Rc<Vec<PodId>> {
    let namespace = Namespaces::only(&budget.metadata.namespace);
    budget
        .spec
        .selector
        .as_ref()
        .map(|selector| state.selected(&selector.selector(), &namespace))
        .unwrap_or_default()
}

/// The replicas of the workloads behind `pods`. Where one was not read, its pods stand in.
fn expected(state: &State<'_>, pods: &[PodId]) -> Option<usize> {
    let pods = pods.iter().map(|pod| state.pod(*pod)).filter(|pod| !pod.finished);
    let by_owner = pods.counts_by(|pod| Owner::of(state.cluster, pod));
    let replicas = |(owner, pods): (Option<Owner>, usize)| {
        // The disruption controller expects no pod that has no controller.
        let Some(owner) = owner else { return Some(0) };
        let workload = owner.workload(state.cluster);
        match controllers::of(owner.kind).wants(workload.unwrap_or(&Default::default())) {
            Wants::Replicas(count) => Some(workload.map_or(pods, |_| count)),
            Wants::Tasks(_) | Wants::OnePerNode => None,
        }
    };
    by_owner.into_iter().map(replicas).sum()
}
