//! Evicts the pods of some nodes, within their disruption budgets.

use std::borrow::Cow;

use zonewise_model::{CountOrShare, DisruptionBudget};
use zonewise_simulator::admission::budgets::Standing;
use zonewise_simulator::state::{Namespaces, State};
use zonewise_simulator::words;

use super::pod_sets::{Manager, MemberId};
use super::run::{Pace, Phase, Run};

/// Why a pod cannot be evicted.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blocker {
    /// `budget` is a position among the cluster's.
    Budget {
        budget: usize,
        healthy: usize,
        needed: usize,
    },
    SeveralBudgets(Vec<usize>),
    NoController,
}

impl Blocker {
    /// A clause.
    pub fn describe(&self, state: &State<'_>, pods: &str) -> String {
        let name = |budget: &usize| state.cluster.budgets[*budget].metadata.path();
        match self {
            Self::Budget {
                budget,
                healthy,
                needed,
            } => {
                let spec = &state.cluster.budgets[*budget].spec;
                let setting = spec
                    .max_unavailable
                    .as_ref()
                    .map(|most| format!("maxUnavailable {most}"));
                let setting = setting
                    .or_else(|| {
                        spec.min_available
                            .as_ref()
                            .map(|least| format!("minAvailable {least}"))
                    })
                    .unwrap_or_default();
                format!(
                    "the budget {} ({setting}) does not let {pods} go: it needs {needed} healthy, and has {healthy}",
                    name(budget)
                )
            }
            Self::SeveralBudgets(budgets) => {
                words::overlapping_budgets(&Vec::from_iter(budgets.iter().map(name)), pods)
            }
            Self::NoController => format!(
                "no controller would replace {pods}, so kubectl drain stops unless it is given --force"
            ),
        }
    }
}

impl Run<'_> {
    /// The pods that a drain has yet to evict.
    pub fn left_to_drain(&self, state: &State<'_>) -> Vec<MemberId> {
        let pods = self
            .disruption
            .drained
            .ones()
            .flat_map(|node| state.pods_on(node));
        let is_evicted = |member: &MemberId| {
            self.sets.set_of(*member).manager != Manager::DaemonSet && self.phases[*member] == Phase::Running
        };
        pods.filter_map(|pod| self.member_of(*pod))
            .filter(is_evicted)
            .collect()
    }

    pub fn drain(&mut self, state: &mut State<'_>) {
        // A pod that tolerates the cordon can come straight back, and a drain evicts each pod only once.
        let mut left = self.left_to_drain(state);
        while !left.is_empty() {
            self.rng.shuffle(&mut left);
            let before = left.len();
            left.retain(|member| {
                if self.phases[*member] == Phase::Running && self.blocker(state, *member).is_some() {
                    return true;
                } else if self.phases[*member] == Phase::Running {
                    self.delete(state, *member);
                }
                if self.pace == Pace::PodByPod {
                    self.settle(state);
                }
                false
            });
            self.settle_all(state);
            if left.len() == before {
                return;
            }
        }
    }

    pub fn blocker(&self, state: &State<'_>, member: MemberId) -> Option<Blocker> {
        if self.sets.set_of(member).manager == Manager::None {
            return Some(Blocker::NoController);
        }
        let pod = state.pod(self.pod(member));
        let (position, budget) = match state.cluster.budgets_of(pod).collect::<Vec<_>>()[..] {
            [] => return None,
            [only] => only,
            ref several => {
                return Some(Blocker::SeveralBudgets(
                    several.iter().map(|(position, _)| *position).collect(),
                ));
            }
        };
        let (healthy, expected) = self.health(state, budget);
        let mut spec = Cow::Borrowed(&budget.spec);
        if self.relaxed_budgets.contains(&position) {
            spec.to_mut().max_unavailable = Some(CountOrShare::Count(1));
        }
        let standing = Standing::count(&spec, healthy, expected);
        let may_go = standing.lets_go(&spec, self.is_healthy(state, member));
        (!may_go).then_some(Blocker::Budget {
            budget: position,
            healthy,
            needed: standing.needed,
        })
    }

    pub fn has_budget(&self, state: &State<'_>, member: MemberId) -> bool {
        state
            .cluster
            .budgets_of(state.pod(self.pod(member)))
            .next()
            .is_some()
    }

    fn is_healthy(&self, state: &State<'_>, member: MemberId) -> bool {
        self.phases[member] == Phase::Running
            && (self.has_moved[member] || !state.pod(self.pod(member)).is_unready)
    }

    /// How many of the budget's pods are healthy, and how many their controllers want.
    fn health(&self, state: &State<'_>, budget: &DisruptionBudget) -> (usize, usize) {
        let selector = budget.spec.selector.clone().unwrap_or_default().selector();
        let pods = state.selected(&selector, &Namespaces::only(&budget.metadata.namespace));
        let members = || {
            pods.iter()
                .filter_map(|pod| self.member_of(*pod).filter(|member| self.pod(*member) == *pod))
        };
        let mut sets: Vec<usize> = members().map(|member| self.sets.members[member].set).collect();
        sets.sort_unstable();
        sets.dedup();
        (
            members().filter(|member| self.is_healthy(state, *member)).count(),
            sets.iter().map(|set| self.sets.sets[*set].wanted).sum(),
        )
    }
}
