//! What might keep enough of a workload's pods serving when some are lost.

use itertools::Itertools;
use zonewise_model::Pod;
use zonewise_simulator::controllers::Replaces;
use zonewise_simulator::scenario::{MemberId, Phase, PhysicalZones, Run, SetId};
use zonewise_simulator::state::State;

use super::Need;
use crate::Cure;
use crate::cures::{Step, budgets, spreading, workloads};

/// The best first. `run` has not been played.
pub fn against_zones(
    state: &State<'_>,
    run: &Run<'_>,
    zones: &PhysicalZones,
    id: SetId,
    need: Need,
) -> Vec<Cure> {
    let set = run.set(id);
    let Some(pod) = newest_pod(state, run, id) else {
        return Vec::new();
    };
    if pod
        .spec
        .volumes
        .iter()
        .any(|volume| volume.persistent_volume_claim.is_some())
        && set.has_identities()
    {
        return Vec::from_iter(move_volumes(state, run, zones, id, need));
    }
    // More pods would be a matter for the application, where each has an identity.
    let one_more = (need.pods >= set.wanted && set.replaces == Replaces::AtOnce)
        .then(|| workloads::add_replica(state, set));
    let with_spread = |is_hard| {
        Cure::of_steps(
            one_more
                .iter()
                .cloned()
                .chain([spreading::over_zones(state, set, pod, is_hard)]),
        )
    };
    match set.replaces == Replaces::Never || set.operator.is_some() {
        true => Vec::new(),
        false => [true, false].map(with_spread).into(),
    }
}

fn newest_pod<'s>(state: &'s State<'_>, run: &Run<'_>, set: SetId) -> Option<&'s Pod> {
    run.set(set)
        .members()
        .rfind(|member| !run.is_outdated(*member))
        .map(|member| state.pod(run.pod(member)))
}

pub fn soften_spread(state: &State<'_>, run: &Run<'_>, set: SetId) -> Option<Cure> {
    let pod = newest_pod(state, run, set).filter(|_| run.set(set).operator.is_none())?;
    Some(Cure::of_steps([spreading::soften(state, run.set(set), pod)?]))
}

pub fn against_drains(state: &State<'_>, run: &Run<'_>, id: SetId) -> Option<Cure> {
    let member = run.set(id).members().next().filter(|member| {
        run.budgets.of(*member).next().is_none() && run.set(id).has_scale && run.set(id).wanted > 1
    })?;
    Some(Cure::of_steps([budgets::add(state, run, member)]))
}

/// From the zone with the most pods to that with the fewest, until no zone has too many.
fn move_volumes(
    state: &State<'_>,
    run: &Run<'_>,
    zones: &PhysicalZones,
    id: SetId,
    need: Need,
) -> Option<Cure> {
    let mut by_zone: Vec<Vec<MemberId>> = vec![Vec::new(); zones.all.len()];
    let together = run
        .sets()
        .filter(|(_, other)| other.service == run.set(id).service);
    for member in together.flat_map(|(other, _)| run.in_phase(other, Phase::Serving)) {
        by_zone[zones.position(state, state.node_of(run.pod(member))?)?].push(member);
    }
    let is_a_zone = |zone: &usize| zones.all[*zone].name.is_some() || zones.all[*zone].id.is_some();
    let mut steps: Vec<Step> = Vec::new();
    loop {
        let (fewest, most) = (0..by_zone.len())
            .filter(is_a_zone)
            .minmax_by_key(|zone| by_zone[*zone].len())
            .into_option()?;
        if by_zone[most].len() + need.pods <= need.before {
            return (!steps.is_empty()).then(|| Cure::of_steps(steps));
        } else if by_zone[most].len() <= by_zone[fewest].len() + 1 {
            return None;
        }
        let member = by_zone[most].pop()?;
        by_zone[fewest].push(member);
        let nodes = zones
            .of_node
            .indices()
            .filter(|node| zones.of_node[*node] == fewest);
        let noun = if need.quorum.is_some() { "voter" } else { "pod" };
        steps.push(spreading::move_with_volumes(
            state,
            state.pod(run.pod(member)),
            noun,
            zones.all[fewest].short(),
            nodes,
        )?);
    }
}
