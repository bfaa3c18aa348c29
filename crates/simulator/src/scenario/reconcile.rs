//! What a controller does about its pods. Whatever it does leaves the set unsettled.

use fastrand::Rng;

use super::{MemberId, Members, Phase, Role, SetId};
use crate::admission;
use crate::controllers::{Replaces, RollingUpdate};
use crate::state::{PodId, State};

/// One pass of the set's controller.
pub fn pass(
    state: &mut State<'_>,
    members: &mut Members<'_>,
    rng: &mut Rng,
    set: SetId,
    limits: RollingUpdate,
) {
    let is_changed = members.set(set).is_changed;
    match members.set(set).replaces {
        Replaces::AtOnce if is_changed => roll_out(state, members, rng, set, limits),
        Replaces::WhenGone { in_order } => fill_slots(state, members, set, in_order),
        Replaces::OnItsNode | Replaces::Never if is_changed => fill_slots(state, members, set, false),
        _ => {}
    }
}

/// Lets go of the pods that were terminating already, and of those that the change leaves no place for.
pub fn remove_surplus(state: &mut State<'_>, members: &mut Members<'_>, rng: &mut Rng, set: SetId) {
    let pod_set = members.set(set);
    for member in Vec::from_iter(members.in_phase(set, Phase::Terminating)) {
        let node = state.node_of(members.pod(member));
        if !node.is_some_and(|node| state.node(node).is_unreachable()) {
            members.delete(state, member);
        }
    }
    if !pod_set.is_changed {
        return;
    }
    let is_surplus = |member: &MemberId| members.member(*member).role == Role::Surplus;
    let mut surplus: Vec<MemberId> = pod_set.members().filter(is_surplus).collect();
    if pod_set.replaces == Replaces::AtOnce {
        let live: Vec<MemberId> = live(members, set).collect();
        let excess = live.len().saturating_sub(pod_set.wanted);
        surplus.extend(first_to_go(state, members, rng, live, excess));
    }
    for member in surplus {
        members.enter(state, member, Phase::Gone);
    }
}

/// Whether admission lets it be created.
fn create(state: &mut State<'_>, members: &mut Members<'_>, member: MemberId) -> bool {
    // One that takes the place of a pod that was there is taken to pass as that did.
    let is_admitted = members.member(member).exists
        || admission::refusal(state, &members.candidate(state, member)).is_none();
    if is_admitted {
        members.enter(state, member, Phase::Pending);
    }
    is_admitted
}

fn live(members: &Members<'_>, set: SetId) -> impl Iterator<Item = MemberId> {
    let is_live = |member: &MemberId| {
        matches!(
            members.phase(*member),
            Phase::Pending | Phase::Running | Phase::Lingering
        )
    };
    members.set(set).members().filter(is_live)
}

fn first_to_go(
    state: &State<'_>,
    members: &Members<'_>,
    rng: &mut Rng,
    mut among: Vec<MemberId>,
    count: usize,
) -> Vec<MemberId> {
    let pods: Vec<PodId> = among.iter().map(|member| members.pod(*member)).collect();
    let order = RollingUpdate::order_of_stopping(state, &pods);
    rng.shuffle(&mut among);
    among.sort_by_key(|member| {
        (
            members.phase(*member) == Phase::Running,
            order(&members.pod(*member)),
        )
    });
    among.truncate(count);
    among
}

/// New pods come as far as the surge allows, and old ones go as far as availability does.
fn roll_out(
    state: &mut State<'_>,
    members: &mut Members<'_>,
    rng: &mut Rng,
    set: SetId,
    limits: RollingUpdate,
) {
    let wanted = members.set(set).wanted;
    let (old, new): (Vec<MemberId>, Vec<MemberId>) =
        live(members, set).partition(|member| members.is_outdated(*member));
    let new_running = new
        .iter()
        .filter(|member| members.phase(**member) == Phase::Running)
        .count();
    let may_go = limits.may_stop(wanted, old.len() + new_running).min(old.len());
    let room = limits.may_create(wanted, old.len() - may_go + new.len());
    if may_go > 0 {
        for member in first_to_go(state, members, rng, old, may_go) {
            members.enter(state, member, Phase::Gone);
        }
    }
    for member in Vec::from_iter(members.in_phase(set, Phase::Uncreated).take(room)) {
        if !create(state, members, member) {
            break;
        }
    }
}

fn fill_slots(state: &mut State<'_>, members: &mut Members<'_>, set: SetId, in_order: bool) {
    let mut all_run = true;
    let mut last_outdated = None;
    for member in members.set(set).members() {
        let role = members.member(member).role;
        match members.phase(member) {
            _ if role == Role::Successor && members.phase(member - 1) != Phase::Gone => {}
            Phase::Gone => {}
            Phase::Running if role == Role::Outdated => last_outdated = Some(member),
            Phase::Running => all_run &= members.is_ready(state, member),
            Phase::Uncreated if role == Role::Surplus => members.enter(state, member, Phase::Gone),
            Phase::Uncreated if all_run || !in_order => {
                create(state, members, member);
                all_run = false;
            }
            _ => all_run = false,
        }
    }
    if let Some(member) = last_outdated.filter(|_| all_run) {
        members.enter(state, member, Phase::Gone);
    }
}
