//! What keeps a pod from being evicted.

use zonewise_model::Str;

use super::{Essential, MemberId, Members, Phase, Step};
use crate::admission::budgets::Standing;
use crate::controllers::operators::{self, Operator};
use crate::state::State;

/// Why a pod stays on a node that is being emptied. Budgets go by their position among the cluster's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Blocker {
    #[strum(serialize = "disruption-budget")]
    Budget {
        budget: usize,
        standing: Standing,
        is_pod_ready: bool,
    },
    #[strum(serialize = "disruption-budget")]
    SeveralBudgets(Vec<usize>),
    /// CloudNativePG has no instance to switch over to.
    #[strum(serialize = "disruption-budget")]
    Primary {
        budget: usize,
        instances: usize,
    },
    /// A cure has added it.
    #[strum(serialize = "disruption-budget")]
    AddedBudget,
    NoController,
    #[strum(serialize = "tolerates-cordon")]
    ComesBack,
    Webhook(Str),
    DoNotDisrupt,
    /// Karpenter leaves a node alone whose pod could go nowhere else.
    TiedToNode,
    /// No kubelet confirms that the pod has stopped.
    #[strum(serialize = "node-down")]
    DeadNode,
}

/// What the eviction API answers.
pub(super) fn refusal(state: &State<'_>, members: &Members<'_>, member: MemberId) -> Option<Blocker> {
    let (set, phase) = (members.member(member).set, members.phase(member));
    if let Some(Essential::Webhook(name)) = members
        .hindrance(state, set, Step::Evict)
        .map(|dependency| &dependency.on)
    {
        return Some(Blocker::Webhook(name.clone()));
    }
    // No budget is asked about a pod that has not started.
    if phase == Phase::Starting || (phase == Phase::Unready && state.pod(members.pod(member)).is_starting) {
        return None;
    }
    let (budgets, is_pod_ready) = (&members.budgets, phase == Phase::Serving);
    let mut own = budgets.of(member);
    let Some(budget) = own.next() else {
        return (budgets.added.contains(&set) && is_pod_ready && members.serving(set) < members.wanted(set))
            .then_some(Blocker::AddedBudget);
    };
    if own.next().is_some() {
        return Some(Blocker::SeveralBudgets(budgets.of(member).collect()));
    }
    let standing = budgets.standing(budget);
    if standing.lets_go(budgets.spec(state, budget), is_pod_ready) {
        None
    } else if is_pod_ready && is_primary(state, members, member) {
        Some(Blocker::Primary {
            budget,
            instances: members.wanted(set),
        })
    } else {
        Some(Blocker::Budget {
            budget,
            standing,
            is_pod_ready,
        })
    }
}

fn is_primary(state: &State<'_>, members: &Members<'_>, member: MemberId) -> bool {
    members.set_of(member).operator == Some(Operator::CloudNativePg)
        && operators::is_primary(state.pod(members.pod(members.budgets.labelled_as(member))))
}

/// CloudNativePG moves the primary's role off a node that is cordoned, to an instance whose node is not.
pub(super) fn switch_over(state: &State<'_>, members: &mut Members<'_>, primary: MemberId) {
    let set = members.member(primary).set;
    let has_operator = members.hindrance(state, set, Step::Create).is_none();
    if !is_primary(state, members, primary) || !has_operator || members.missing(set).next().is_some() {
        return;
    }
    let is_safe = |other: &MemberId| {
        state
            .node_of(members.pod(*other))
            .is_some_and(|node| !state.out_of_use().contains(node) && !state.node(node).spec.unschedulable)
    };
    if let Some(replica) = members
        .set(set)
        .members()
        .find(|other| *other != primary && is_safe(other))
    {
        members.budgets.swap(primary, replica);
    }
}
