//! Which pods a drain has yet to evict, and what stops it.

use std::borrow::Cow;

use itertools::Itertools;
use zonewise_model::{CountOrShare, DisruptionBudget, Str};

use super::{MemberId, Members, Phase};
use crate::admission::budgets::{self, Standing};
use crate::controllers::Replaces;
use crate::state::{Nodes, PodId, State};
use crate::words;

/// Why a pod cannot be evicted. Its name is that of its rule.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
pub enum Blocker {
    #[strum(serialize = "disruption-budget")]
    Budget {
        namespace: Str,
        name: Str,
        setting: String,
        healthy: usize,
        needed: usize,
    },
    #[strum(serialize = "disruption-budget")]
    SeveralBudgets(Vec<String>),
    #[strum(serialize = "no-controller")]
    NoController,
}

impl Blocker {
    /// A clause.
    pub fn describe(&self, pods: &str) -> String {
        match self {
            Self::Budget {
                namespace,
                name,
                setting,
                healthy,
                needed,
            } => format!(
                "the budget {namespace}/{name} ({setting}) does not let {pods} go: it needs {needed} healthy, and has {healthy}"
            ),
            Self::SeveralBudgets(budgets) => words::overlapping_budgets(budgets, pods),
            Self::NoController => {
                format!(
                    "no controller would replace {pods}, so kubectl drain stops unless it is given --force"
                )
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct Drain {
    nodes: Nodes,
    /// By namespace and name.
    relaxed_budgets: Vec<(Str, Str)>,
}

impl Drain {
    pub fn add(&mut self, nodes: &Nodes) {
        self.nodes.union_with(nodes);
    }

    pub fn relax(&mut self, namespace: &Str, name: &Str) {
        self.relaxed_budgets.push((namespace.clone(), name.clone()));
    }

    pub fn left(&self, state: &State<'_>, members: &Members<'_>) -> Vec<MemberId> {
        let there = self.nodes.ones().flat_map(|node| members.on(state, node));
        there
            .filter(|member| !members.set_of(*member).is_daemon() && members.phase(*member) == Phase::Running)
            .collect()
    }

    pub fn blocker(&self, state: &State<'_>, members: &Members<'_>, member: MemberId) -> Option<Blocker> {
        if members.set_of(member).replaces == Replaces::Never {
            return Some(Blocker::NoController);
        }
        let budgets = state.cluster.budgets_of(state.pod(members.pod(member)));
        let budget = match budgets.map(|(_, budget)| budget).collect::<Vec<_>>()[..] {
            [] => return None,
            [only] => only,
            ref several => {
                return Some(Blocker::SeveralBudgets(
                    several.iter().map(|budget| budget.metadata.path()).collect(),
                ));
            }
        };
        let (namespace, name) = (budget.metadata.namespace.clone(), budget.metadata.name.clone());
        let mut spec = Cow::Borrowed(&budget.spec);
        if self.relaxed_budgets.contains(&(namespace.clone(), name.clone())) {
            spec.to_mut().max_unavailable = Some(CountOrShare::Count(1));
        }
        let (healthy, expected) = health(state, members, budget);
        let standing = Standing::count(&spec, healthy, expected);
        (!standing.lets_go(&spec, members.is_ready(state, member))).then(|| {
            let setting = match (&budget.spec.max_unavailable, &budget.spec.min_available) {
                (Some(most), _) => format!("maxUnavailable {most}"),
                (None, Some(least)) => format!("minAvailable {least}"),
                (None, None) => String::new(),
            };
            Blocker::Budget {
                namespace,
                name,
                setting,
                healthy,
                needed: standing.needed,
            }
        })
    }
}

/// How many of the budget's pods are healthy, and how many their controllers want.
fn health(state: &State<'_>, members: &Members<'_>, budget: &DisruptionBudget) -> (usize, usize) {
    let pods = budgets::covered_by(state, budget);
    let member = |pod: &PodId| members.member_of(*pod).filter(|one| members.pod(*one) == *pod);
    let covered = || pods.iter().filter_map(member);
    let sets = covered().map(|member| members.member(member).set).unique();
    let healthy = covered()
        .filter(|member| members.is_ready(state, *member))
        .count();
    (healthy, sets.map(|set| members.set(set).wanted).sum())
}
