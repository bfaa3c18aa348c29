//! The cluster's pods by the controller that looks after them, with those that the change would add.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use index_vec::{IndexVec, index_vec};

use zonewise_model::{Claim, Pod, Quorum, Str};

use super::budgets::Covers;
use super::drafts::Draft;
use super::keepers::{Keeper, check_size, edits, of_bare_pod, of_operator, of_rollout, of_workload};
use super::pod_set::Member;
use super::{BySet, MemberId, PodSet, Role, Scenario, ScenarioError, SetId, dependencies};
use crate::autoscalers::fleet::Fleet;
use crate::state::{ByNode, Namespaces, NodeId, Place, PodId, State};

#[derive(Default)]
pub struct PodSets {
    pub sets: BySet<PodSet>,
    pub members: IndexVec<MemberId, Member>,
    pub fleet: Fleet,
    pub(super) covers: Covers,
    /// By namespace and name: claims that come into being with the change.
    pub(super) new_claims: HashMap<(Str, Str), Claim>,
    /// For each node that was read, the members that DaemonSets keep there.
    pub(super) daemons: ByNode<Vec<MemberId>>,
    member_of_pod: IndexVec<PodId, Option<MemberId>>,
}

impl PodSets {
    pub fn new(state: &mut State<'_>, scenario: &Scenario) -> Result<Self, ScenarioError> {
        let edits = edits(state, scenario)?;
        let mut sets = Self {
            daemons: index_vec![Vec::new(); state.names.len()],
            ..Self::default()
        };
        for key in &scenario.applied.claims {
            sets.new_claims.extend(
                state
                    .claim(&key.0, &key.1)
                    .map(|claim| (key.clone(), claim.clone())),
            );
        }
        let mut kept: HashMap<Keeper, Vec<PodId>> =
            edits.keys().map(|keeper| (keeper.clone(), Vec::new())).collect();
        for pod in state.real_pods().filter(|pod| state.place(*pod) != Place::Gone) {
            if let Some(keeper) = Keeper::of(state, pod) {
                kept.entry(keeper).or_default().push(pod);
            }
        }
        check_size(state, &kept, &edits)?;
        for (keeper, pods) in BTreeMap::from_iter(kept) {
            let edit = edits.get(&keeper).copied();
            let (set, drafts) = match keeper {
                Keeper::Workload(owner) => of_workload(state, edit, owner, &pods),
                Keeper::Rollout { namespace, name } => of_rollout(state, edit, &namespace, &name, &pods),
                Keeper::Operator { kind, name, .. } => of_operator(state, &kind, &name, &pods),
                Keeper::Nobody(pod) => of_bare_pod(state, scenario, pod),
            };
            sets.add(state, set, drafts);
        }
        sets.join_quorums(state);
        sets.find_followers(state);
        dependencies::find(state, &mut sets);
        sets.covers = Covers::new(state, &sets);
        let pods = |members: &Vec<MemberId>| members.iter().map(|member| sets.members[*member].pod).collect();
        sets.fleet = Fleet::new(state, sets.daemons.iter().map(pods).collect());
        Ok(sets)
    }

    pub(super) fn member_of(&self, pod: PodId) -> Option<MemberId> {
        self.member_of_pod.get(pod).copied().flatten()
    }

    /// One of the set's newest pods, which stands for them all.
    pub(super) fn example<'s>(&self, state: &'s State<'_>, set: &PodSet) -> Option<&'s Pod> {
        let members = set.members().map(|member| &self.members[member]);
        let newest = members
            .min_by_key(|member| matches!(member.role, Role::Outdated | Role::Surplus | Role::Spare))?;
        Some(state.pod(newest.pod))
    }

    fn add(&mut self, state: &mut State<'_>, mut set: PodSet, drafts: Vec<Draft>) {
        set.members = self.members.len()..self.members.len() + drafts.len();
        set.service = self.sets.next_idx();
        for draft in drafts {
            let role = draft.role();
            let (pod, exists) = match draft {
                Draft::Existing(pod, _) => (pod, true),
                Draft::New(candidate, _) => {
                    let is_ephemeral =
                        |claim: &Claim| claim.metadata.name.starts_with(candidate.name().as_str());
                    for claim in candidate.new_claims.iter().filter(|claim| !is_ephemeral(claim)) {
                        self.new_claims.insert(
                            (candidate.namespace().clone(), claim.metadata.name.clone()),
                            claim.clone(),
                        );
                    }
                    (state.introduce(candidate.pod), false)
                }
            };
            let is_on_live_node = state
                .node_of(pod)
                .is_none_or(|node| !state.node(node).is_unreachable());
            let is_running = exists && state.pod(pod).is_running() && is_on_live_node;
            let is_broken = is_running && !state.pod(pod).is_ready();
            set.before += usize::from(is_running && !is_broken);
            set.is_broken |= is_broken;
            let member = self.members.push(Member {
                pod,
                set: set.service,
                role,
                exists,
                is_broken,
            });
            self.member_of_pod
                .resize(self.member_of_pod.len().max(pod.index() + 1), None);
            self.member_of_pod[pod] = Some(member);
            if set.is_daemon() && !matches!(role, Role::Outdated | Role::Kept | Role::Surplus) {
                home_of(state, pod)
                    .into_iter()
                    .for_each(|node| self.daemons[node].push(member));
            }
        }
        set.is_broken &= set.before == 0;
        self.sets.push(set);
    }

    fn find_followers(&mut self, state: &State<'_>) {
        for follower in self.sets.indices() {
            let Some(pod) = self.example(state, &self.sets[follower]) else {
                continue;
            };
            for term in pod.spec.required_affinity() {
                let followed = state.selected(
                    &term.selector(&pod.metadata.labels),
                    &Namespaces::of(term, &pod.metadata.namespace),
                );
                let sets = HashSet::from_iter(
                    followed
                        .iter()
                        .filter_map(|pod| Some(self.members[self.member_of(*pod)?].set)),
                );
                for set in sets {
                    self.sets[set]
                        .followers
                        .push((follower, term.topology_key.clone()));
                }
            }
        }
    }

    fn join_quorums(&mut self, state: &State<'_>) {
        let mut first_of_cluster = HashMap::<(Str, Quorum), SetId>::default();
        for id in self.sets.indices() {
            let set = &self.sets[id];
            let quorum = self
                .example(state, set)
                .filter(|_| set.has_identities())
                .and_then(Quorum::of);
            if let Some(quorum) = quorum.clone().filter(|quorum| quorum.cluster.is_some()) {
                self.sets[id].service = *first_of_cluster
                    .entry((set.metadata.namespace.clone(), quorum))
                    .or_insert(id);
            }
            self.sets[id].quorum = quorum;
        }
    }
}

/// The node of a DaemonSet's pod, which one that is not bound names in its affinity.
fn home_of(state: &State<'_>, pod: PodId) -> Option<NodeId> {
    state.node_of(pod).or_else(|| {
        let term = state
            .pod(pod)
            .spec
            .required_node_affinity()?
            .node_selector_terms
            .first()?;
        state
            .cluster
            .node_index(term.match_fields.first()?.values.first()?)
            .map(NodeId::new)
    })
}
