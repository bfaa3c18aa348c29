//! How one set has fared in one run.

use itertools::Itertools;

use super::{MemberId, Phase, Run, SetId};
use crate::controllers::operators::Operator;
use crate::filters::Claims;
use crate::state::State;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ending {
    pub serving: usize,
    pub shortfall: usize,
    /// With the sets that serve as one with it, as are the next three.
    pub serving_together: usize,
    /// The fewest at any moment, once it was up.
    pub lowest: usize,
    /// The fewest that served once any had stopped: while the changes settled, and from then on.
    pub dip_in_change: Option<usize>,
    pub dip: Option<usize>,
    pub shortfall_in_change: usize,
    /// Whether the pods that it lacks are all tied to what was lost: by a volume, their identity or a one-a-zone rule.
    pub is_tied: bool,
    pub is_below_budget: bool,
    pub has_failed: bool,
    pub is_preempted: bool,
    /// Whether one of its pods was on a node that failed.
    pub has_lost_a_node: bool,
    /// Whether an upgrade took more nodes for it than the like ones.
    pub has_needed_a_node: bool,
}

impl Ending {
    pub fn of(state: &State<'_>, run: &Run<'_>, set: SetId) -> Self {
        let (milestone, shortfall, dip) = (run.at_disruption(set), run.shortfall(set), run.dip(set));
        let is_tied = || {
            let newly_missing =
                |member: &MemberId| !run.is_as_read(*member) || run.phase(*member) == Phase::Lingering;
            let mut missing = run
                .missing(set)
                .filter(|member| run.set(set).is_changed || newly_missing(member))
                .peekable();
            milestone.shortfall == 0
                && missing.peek().is_some()
                && missing.all(|member| is_tied(state, run, member))
        };
        Self {
            serving: run.serving(set),
            serving_together: run.serving_together(set),
            lowest: [milestone.dip, dip]
                .into_iter()
                .flatten()
                .fold(milestone.serving_together, usize::min),
            dip_in_change: milestone.dip,
            shortfall_in_change: milestone.shortfall,
            is_tied: shortfall > 0 && is_tied(),
            is_below_budget: shortfall > 0 && is_below_budget(run, set),
            has_failed: run.has_failed(set),
            has_needed_a_node: run.leftovers.launched_for.contains(&set),
            is_preempted: run.preemptor_of(set).is_some(),
            has_lost_a_node: milestone.nodes.iter().any(|node| run.is_dead(*node)),
            shortfall,
            dip,
        }
    }
}

/// CloudNativePG's budgets count together, as a failover moves a pod from one to the other.
fn is_below_budget(run: &Run<'_>, set: SetId) -> bool {
    let budgets = run
        .set(set)
        .members()
        .flat_map(|member| run.budgets.of(member))
        .unique();
    let standings = budgets
        .map(|budget| run.budgets.standing(budget))
        .filter(|standing| standing.fault.is_none());
    match run.set(set).operator {
        Some(Operator::CloudNativePg) => {
            run.serving(set) < standings.map(|standing| standing.needed).sum::<usize>()
        }
        _ => standings.into_iter().any(|standing| standing.spare() < 0),
    }
}

fn is_tied(state: &State<'_>, run: &Run<'_>, member: MemberId) -> bool {
    let (id, set) = (run.member(member).set, run.set_of(member));
    match run.phase(member) {
        Phase::Terminating | Phase::Lingering => set.has_identities(),
        // It waits for one before it, which has to be tied itself.
        Phase::Uncreated => {
            set.has_identities()
                && run
                    .missing(id)
                    .any(|other| other < member && run.phase(other) != Phase::Uncreated)
        }
        Phase::Pending => is_held_by_volume(state, run, member) || has_no_zone_left(state, run, member),
        _ => false,
    }
}

fn is_held_by_volume(state: &State<'_>, run: &Run<'_>, member: MemberId) -> bool {
    let pod = run.candidate(state, member);
    Claims::of(state, &pod).bound.iter().any(|bound| {
        state
            .matching(&bound.volume.reach())
            .is_disjoint(&state.nodes_in_use())
    })
}

fn has_no_zone_left(state: &State<'_>, run: &Run<'_>, member: MemberId) -> bool {
    let pod = state.pod(run.pod(member));
    let mut terms = pod.spec.required_anti_affinity().iter();
    terms.any(|term| {
        let key = &term.topology_key;
        let siblings = run
            .set_of(member)
            .members()
            .filter(|other| run.phase(*other).is_on_live_node());
        let taken = || {
            siblings
                .filter_map(|other| state.label(state.node_of(run.pod(other))?, key))
                .collect_vec()
        };
        state.zones.is_zone_key(key)
            && term
                .selector(&pod.metadata.labels)
                .matches_labels(&pod.metadata.labels)
            && {
                let (taken, open) = (
                    taken(),
                    &state.nodes_in_use() & &state.matching(&pod.spec.required_nodes()),
                );
                open.ones()
                    .all(|node| state.label(node, key).is_some_and(|zone| taken.contains(&zone)))
            }
    })
}
