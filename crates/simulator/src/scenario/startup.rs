//! A pod that has a node serves once its volumes are attached.

use zonewise_model::{Claim, Str};

use super::{MemberId, Members, Phase, Role, Step};
use crate::state::{PodId, State};

/// The claims whose volumes only one node at a time can have.
pub(super) fn exclusive_claims<'s>(state: &'s State<'_>, pod: PodId) -> impl Iterator<Item = &'s Claim> {
    let pod = state.pod(pod);
    let sources = pod
        .spec
        .volumes
        .iter()
        .filter_map(|volume| volume.persistent_volume_claim.as_ref());
    sources
        .filter_map(|source| state.claim(&pod.metadata.namespace, &source.claim_name))
        .filter(|claim| {
            let modes = state
                .volume(&claim.spec.volume_name)
                .map(|volume| &volume.spec.access_modes);
            let modes = modes
                .filter(|modes| !modes.is_empty())
                .unwrap_or(&claim.spec.access_modes);
            let is_attached = |driver: &str| {
                state
                    .cluster
                    .csi_driver(driver)
                    .is_none_or(|known| known.spec.attach_required != Some(false))
            };
            !modes.is_empty()
                && modes.iter().all(|mode| mode == "ReadWriteOnce")
                && state
                    .attachment_for(claim)
                    .is_some_and(|attachment| is_attached(&attachment.driver))
        })
}

/// A pod on another node that has one of the member's volumes, and the name of that claim.
pub fn holder_of_volume(state: &State<'_>, members: &Members<'_>, member: MemberId) -> Option<(PodId, Str)> {
    let pod = members.pod(member);
    exclusive_claims(state, pod).find_map(|claim| {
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
