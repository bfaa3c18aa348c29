//! The cluster's pods by the workload that looks after them, with those that the change would add.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use index_vec::IndexVec;
use zonewise_model::{Claim, Owner, Str};

use super::{Scenario, ScenarioError};
use crate::admission;
use crate::candidate::Candidate;
use crate::controllers::{self, MOST_PODS, PodMaker, Replaces, Revision, RollingUpdate, Slot, Wants};
use crate::state::{Place, PodId, State};

index_vec::define_index_type! {
    pub struct SetId = u32;
    MAX_INDEX = u32::MAX as usize;
}
index_vec::define_index_type! {
    /// A pod of a set, and those that take its place in turn.
    pub struct MemberId = u32;
    MAX_INDEX = u32::MAX as usize;
}

pub type BySet<T> = IndexVec<SetId, T>;

pub struct PodSet {
    pub title: String,
    pub namespace: Str,
    pub owner: Option<Owner>,
    pub replaces: Replaces,
    pub rolling_update: RollingUpdate,
    /// In the order of their slots, if they have any.
    members: Range<usize>,
    pub wanted: usize,
    pub before: usize,
    /// Whether the scenario applies or scales it.
    pub is_changed: bool,
    pub is_applied: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Current,
    /// A rollout replaces it.
    Outdated,
    /// It takes the place of the member before it, once that has gone.
    Successor,
    /// The change leaves no place for it.
    Surplus,
}

pub struct Member {
    pub pod: PodId,
    pub set: SetId,
    pub role: Role,
    /// Whether it exists at the start.
    pub exists: bool,
}

#[derive(Default)]
pub struct PodSets {
    pub sets: BySet<PodSet>,
    pub members: IndexVec<MemberId, Member>,
    /// By namespace and name: claims that come into being with the change.
    pub(super) new_claims: HashMap<(Str, Str), Claim>,
    member_of_pod: IndexVec<PodId, Option<MemberId>>,
}

/// What the scenario does to one workload.
#[derive(Clone, Copy, Default)]
struct Edit {
    replicas: Option<usize>,
    is_applied: bool,
    has_new_template: bool,
}

/// A pod that exists, or one to be made.
enum Draft {
    Existing(PodId, Role),
    New(Box<Candidate>, Role),
}

impl PodSets {
    pub fn new(state: &mut State<'_>, scenario: &Scenario) -> Result<Self, ScenarioError> {
        let edits = edits(state, scenario)?;
        let mut sets = Self::default();
        for key in &scenario.applied.claims {
            sets.new_claims.extend(
                state
                    .claim(&key.0, &key.1)
                    .map(|claim| (key.clone(), claim.clone())),
            );
        }
        let mut owned: HashMap<Owner, Vec<PodId>> =
            edits.keys().map(|owner| (owner.clone(), Vec::new())).collect();
        let (mut foreign, mut bare) = (BTreeMap::<String, Vec<PodId>>::new(), Vec::new());
        for id in state.real_pods().filter(|pod| state.place(*pod) != Place::Gone) {
            let pod = state.pod(id);
            match (Owner::of(state.cluster, pod), pod.metadata.controller()) {
                (Some(owner), _) => owned.entry(owner).or_default().push(id),
                _ if pod.metadata.is_terminating() => {}
                // A static pod is part of its node.
                (None, Some(controller)) if controller.kind == "Node" => {}
                (None, Some(controller)) => {
                    let title = format!(
                        "{}/{}/{}",
                        controller.kind, pod.metadata.namespace, controller.name
                    );
                    foreign.entry(title).or_default().push(id);
                }
                (None, None) => bare.push(id),
            }
        }
        for (owner, pods) in BTreeMap::from_iter(owned) {
            sets.add_workload(state, edits.get(&owner).copied(), owner, &pods);
        }
        for (title, pods) in foreign {
            let set = PodSet::new(
                title,
                &state.pod(pods[0]).metadata.namespace,
                Replaces::Unknown,
                pods.len(),
            );
            let drafts = existing(state, &pods, Role::Current);
            sets.add(state, set, drafts);
        }
        for id in bare {
            sets.add_bare_pod(state, scenario, id);
        }
        Ok(sets)
    }

    pub(super) fn member_of(&self, pod: PodId) -> Option<MemberId> {
        self.member_of_pod.get(pod).copied().flatten()
    }

    fn add_bare_pod(&mut self, state: &mut State<'_>, scenario: &Scenario, id: PodId) {
        let pod = state.pod(id);
        let metadata = &pod.metadata;
        let mut set = PodSet::new(
            format!("Pod/{}", metadata.path()),
            &metadata.namespace,
            Replaces::Never,
            1,
        );
        set.is_changed = (scenario.applied.pods).contains(&(set.namespace.clone(), metadata.name.clone()));
        let mut draft = Draft::Existing(id, Role::Current);
        if set.is_changed {
            let mut spec = (*pod.spec).clone();
            admission::complete(state, &set.namespace, &mut spec);
            draft = Draft::New(
                Candidate::new(state, metadata.clone(), spec.into()).into(),
                Role::Current,
            );
            state.evict(id);
        }
        self.add(state, set, vec![draft]);
    }

    fn add_workload(&mut self, state: &mut State<'_>, edit: Option<Edit>, owner: Owner, pods: &[PodId]) {
        let controller = controllers::of(owner.kind);
        let mut workload = owner.workload(state.cluster).cloned();
        let mut drafts = existing(state, pods, Role::Current);
        let replaces = controller.replaces(workload.as_ref());
        let mut set = PodSet::new(owner.to_string(), &owner.namespace, replaces, drafts.len());
        set.is_changed = edit.is_some();
        let edit = edit.unwrap_or_default();
        set.is_applied = edit.is_applied;
        if let Some(workload) = &mut workload {
            workload.spec.replicas = edit.replicas.map(|count| count as i64).or(workload.spec.replicas);
            let wants = controller.wants(workload);
            let rolling_update = controller.rolling_update(workload);
            set.rolling_update = rolling_update.unwrap_or_default();
            if let Wants::Replicas(count) = wants {
                set.wanted = count;
            }
            // Whatever else is missing from an unchanged workload has its own reasons, but an ordinal waits its turn.
            if set.is_changed || matches!(replaces, Replaces::WhenGone { .. }) {
                let revision = if edit.has_new_template {
                    Revision::New
                } else {
                    Revision::Current
                };
                let maker = PodMaker::new(state, owner.kind, workload, revision);
                let rolls = edit.has_new_template && rolling_update.is_some();
                let slots = maker.slots();
                set.wanted = wants.count().unwrap_or(slots.iter().flatten().count());
                drafts = match slots {
                    Some(slots) => in_slots(&maker, &slots, pods, rolls),
                    None => copies(&maker, set.wanted, pods, rolls),
                };
            }
        }
        set.owner = Some(owner);
        self.add(state, set, drafts);
    }

    fn add(&mut self, state: &mut State<'_>, mut set: PodSet, drafts: Vec<Draft>) {
        set.members = self.members.len()..self.members.len() + drafts.len();
        for draft in drafts {
            let (pod, role, exists) = match draft {
                Draft::Existing(pod, role) => (pod, role, true),
                Draft::New(candidate, role) => {
                    let is_ephemeral =
                        |claim: &Claim| claim.metadata.name.starts_with(candidate.name().as_str());
                    for claim in candidate.new_claims.iter().filter(|claim| !is_ephemeral(claim)) {
                        let key = (set.namespace.clone(), claim.metadata.name.clone());
                        self.new_claims.insert(key, claim.clone());
                    }
                    (state.introduce(candidate.pod), role, false)
                }
            };
            set.before += usize::from(exists && state.pod(pod).is_running());
            let member = self.members.push(Member {
                pod,
                set: self.sets.next_idx(),
                role,
                exists,
            });
            self.member_of_pod
                .resize(self.member_of_pod.len().max(pod.index() + 1), None);
            self.member_of_pod[pod] = Some(member);
        }
        self.sets.push(set);
    }
}

impl PodSet {
    fn new(title: String, namespace: &Str, replaces: Replaces, wanted: usize) -> Self {
        Self {
            title,
            namespace: namespace.clone(),
            owner: None,
            replaces,
            rolling_update: RollingUpdate::default(),
            members: 0..0,
            wanted,
            before: 0,
            is_changed: false,
            is_applied: false,
        }
    }

    pub fn members(&self) -> impl Iterator<Item = MemberId> + use<> {
        self.members.clone().map(MemberId::new)
    }

    pub fn is_daemon(&self) -> bool {
        self.replaces == Replaces::OnItsNode
    }

    /// With fewer running pods than this, it has ended short.
    pub fn needed(&self) -> usize {
        if self.is_changed { self.wanted } else { self.before }
    }
}

fn edits(state: &State<'_>, scenario: &Scenario) -> Result<HashMap<Owner, Edit>, ScenarioError> {
    let mut edits = HashMap::<Owner, Edit>::default();
    for (owner, has_new_template) in scenario.applied.workloads.iter().cloned() {
        let edit = edits.entry(owner).or_default();
        (edit.is_applied, edit.has_new_template) = (true, has_new_template);
    }
    for scale in &scenario.scales {
        if scale.workload.workload(state.cluster).is_none() {
            return Err(ScenarioError::UnknownWorkload(scale.workload.to_string()));
        }
        edits.entry(scale.workload.clone()).or_default().replicas = Some(scale.replicas);
    }
    let asked = |(owner, edit): (&Owner, &Edit)| {
        edit.replicas.or_else(|| {
            controllers::of(owner.kind)
                .wants(owner.workload(state.cluster)?)
                .count()
        })
    };
    if edits.iter().filter_map(asked).fold(0, usize::saturating_add) > MOST_PODS {
        return Err(ScenarioError::TooManyPods);
    }
    Ok(edits)
}

fn existing(state: &State<'_>, pods: &[PodId], role: Role) -> Vec<Draft> {
    let staying = pods
        .iter()
        .filter(|pod| !state.pod(**pod).metadata.is_terminating());
    staying.map(|pod| Draft::Existing(*pod, role)).collect()
}

fn copies(maker: &PodMaker<'_>, wanted: usize, pods: &[PodId], rolls: bool) -> Vec<Draft> {
    let mut drafts = existing(
        maker.state,
        pods,
        if rolls { Role::Outdated } else { Role::Current },
    );
    let missing = if rolls {
        wanted
    } else {
        wanted.saturating_sub(drafts.len())
    };
    let next = maker.next_pod();
    drafts.extend(
        (1..=missing).map(|number| Draft::New(next.numbered(maker.state, number).into(), Role::Current)),
    );
    drafts
}

fn in_slots(maker: &PodMaker<'_>, slots: &[Slot], pods: &[PodId], rolls: bool) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for slot in slots {
        let new = |role| Draft::New(maker.pod_for(*slot).into(), role);
        match slot.pod {
            Some(old) if rolls => drafts.extend([Draft::Existing(old, Role::Outdated), new(Role::Successor)]),
            Some(old) => drafts.push(Draft::Existing(old, Role::Current)),
            None => drafts.push(new(Role::Current)),
        }
    }
    let in_slots: HashSet<PodId> = slots.iter().filter_map(|slot| slot.pod).collect();
    let surplus = pods.iter().filter(|pod| !in_slots.contains(pod));
    drafts.extend(surplus.map(|pod| Draft::Existing(*pod, Role::Surplus)));
    drafts
}
