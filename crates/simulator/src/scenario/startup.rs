//! A pod that has a node serves once its volumes are attached.

use zonewise_model::Str;

use super::{MemberId, Members, Phase, Role, Step};
use crate::state::{PodId, State};

/// A pod on another node that has one of the member's volumes, and the name of that claim.
pub fn holder_of_volume(state: &State<'_>, members: &Members<'_>, member: MemberId) -> Option<(PodId, Str)> {
    let pod = members.pod(member);
    state.exclusive_claims(state.pod(pod)).find_map(|claim| {
        let users = state.users_of_claim(&claim.metadata.namespace, &claim.metadata.name);
        let holds = |user: PodId| {
            members
                .member_of(user)
                .is_none_or(|other| members.phase(other) != Phase::Starting)
        };
        let (holder, _) = state
            .placed(&users)
            .find(|(user, node)| Some(*node) != state.node_of(pod) && holds(*user))?;
        Some((holder, claim.metadata.name.clone()))
    })
}

/// For a member that is starting.
pub(super) fn try_to_start(state: &mut State<'_>, members: &mut Members<'_>, member: MemberId) -> bool {
    let (own, set) = (members.member(member), members.set_of(member));
    if members.hindrance(state, own.set, Step::Start).is_some()
        || holder_of_volume(state, members, member).is_some()
    {
        return false;
    }
    let has_old_template = own.exists || own.role == Role::Outdated || !set.has_new_template;
    let stays_broken = (own.is_broken || (set.is_broken && has_old_template)) && !members.has_surprises;
    members.set_phase(
        member,
        if stays_broken {
            Phase::Unready
        } else {
            Phase::Serving
        },
    );
    // A DaemonSet that surges stops the old pod once the new one is ready.
    if own.role == Role::Successor && !stays_broken && members.phase(member - 1).is_wanted() {
        members.enter(state, member - 1, Phase::Gone);
    }
    true
}
