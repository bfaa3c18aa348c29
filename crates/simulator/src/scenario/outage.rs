//! What becomes of the pods on nodes that are unreachable.

use index_vec::index_vec;
use zonewise_model::keys::HOSTNAME;
use zonewise_model::{DEFAULT_TOLERATION_SECONDS, Pod, Taint};

use super::chance::{Chance, Pace};
use super::{BySet, MemberId, Members, Phase, Step};
use crate::autoscalers::karpenter;
use crate::state::{NodeId, Nodes, Place, State};

/// With more dead nodes than this, they are emptied several at a time.
const MOST_WAVES: usize = 20;

/// The nodes are all down at once. Returns their pods, in the waves in which they are evicted.
pub(super) fn begin(
    state: &mut State<'_>,
    members: &mut Members<'_>,
    chance: &mut Chance,
    nodes: &Nodes,
) -> Vec<Vec<MemberId>> {
    state.take_out_of_use(nodes);
    members.miss_those_on(state, nodes);
    let mut dead: Vec<NodeId> = nodes.ones().collect();
    chance.rng.shuffle(&mut dead);
    let mut by_node: Vec<Vec<MemberId>> = Vec::new();
    for node in dead {
        let taints = ["NoSchedule", "NoExecute"].map(|effect| Taint::of(Taint::UNREACHABLE, effect));
        state.edit_node_spec(node, |spec| spec.taints.extend(taints));
        by_node.push(
            members
                .on(state, node)
                .filter(|member| members.phase(*member).is_on_live_node())
                .collect(),
        );
    }
    for member in by_node.iter().flatten() {
        members.set_phase(*member, Phase::Lingering);
    }
    // With every node down, Kubernetes takes itself to be the one that is cut off, and evicts nothing.
    if state.are_all_nodes_down() {
        return Vec::new();
    }
    match chance.pace {
        Pace::NodeByNode => by_node
            .chunks(by_node.len().div_ceil(MOST_WAVES).max(1))
            .map(<[_]>::concat)
            .collect(),
        Pace::AllAtOnce => vec![by_node.concat()],
        Pace::PodByPod => one_of_each_set_at_a_time(members, by_node.concat()),
    }
}

fn one_of_each_set_at_a_time(members: &Members<'_>, stranded: Vec<MemberId>) -> Vec<Vec<MemberId>> {
    let mut taken: BySet<usize> = index_vec![0; members.sets().count()];
    let mut waves: Vec<Vec<MemberId>> = Vec::new();
    for member in stranded {
        let taken = &mut taken[members.member(member).set];
        let wave = MOST_WAVES.min(*taken);
        *taken += 1;
        waves.resize(waves.len().max(wave + 1), Vec::new());
        waves[wave].push(member);
    }
    waves
}

/// How long the pod stays on an unreachable node. `None` is for ever.
pub fn seconds_until_evicted(state: &State<'_>, members: &Members<'_>, member: MemberId) -> Option<i64> {
    let spec = &state.pod(members.pod(member)).spec;
    match spec.toleration_of(&Taint::of(Taint::UNREACHABLE, "NoExecute")) {
        _ if members.set_of(member).is_daemon() => None,
        Some(toleration) => toleration.toleration_seconds,
        None => Some(DEFAULT_TOLERATION_SECONDS),
    }
}

pub(super) fn evict(state: &mut State<'_>, members: &mut Members<'_>, member: MemberId) {
    let is_refused = members
        .hindrance(state, members.member(member).set, Step::Delete)
        .is_some();
    if members.phase(member) != Phase::Lingering
        || is_refused
        || seconds_until_evicted(state, members, member).is_none()
    {
        return;
    }
    let (id, set) = (members.pod(member), members.set_of(member));
    let is_awaited = set.has_identities() || set.retries.is_some_and(|job| job.waits_for_end);
    let holds_volume = || !is_awaited && state.exclusive_claims(state.pod(id)).next().is_some();
    if let Some(node) = state
        .node_of(id)
        .filter(|_| is_seen_from_other_zones(state, state.pod(id)) || holds_volume())
    {
        let mut terminating = state.pod(id).clone();
        terminating.metadata.deletion_timestamp = "evicted".into();
        state.add_pod(terminating, node);
    }
    match is_awaited {
        true => members.enter(state, member, Phase::Terminating),
        false => members.delete(state, member),
    }
}

pub(super) fn delete_nodes(state: &mut State<'_>, members: &mut Members<'_>, dead: &Nodes) {
    for node in dead.ones() {
        for pod in state.pods_on(node).to_vec() {
            state.evict(pod);
        }
        karpenter::release(state, node);
        state.delete_node(node);
    }
    for member in members.all() {
        let is_freed = matches!(members.phase(member), Phase::Terminating | Phase::Lingering)
            && state.place(members.pod(member)) == Place::Gone;
        if is_freed && members.set_of(member).is_daemon() {
            members.enter(state, member, Phase::Gone);
        } else if is_freed {
            members.delete(state, member);
        }
    }
}

/// An evicted pod stays, Terminating. Spread no longer counts it, but affinity and anti-affinity do.
fn is_seen_from_other_zones(state: &State<'_>, pod: &Pod) -> bool {
    let is_local = |key: &str| key == HOSTNAME || state.zones.is_zone_key(key);
    let mut repels = pod.spec.required_anti_affinity().iter();
    !pod.spec.required_affinity().is_empty() || repels.any(|term| !is_local(&term.topology_key))
}
