//! The cluster's pods by the workload that looks after them, with those that the change would add.

use std::ops::Range;

use foldhash::HashMap;

pub use super::drafts::Role;
use zonewise_model::{Claim, Kind, Pod, Str};
use zonewise_simulator::admission;
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::controllers::owners::Owner;
use zonewise_simulator::controllers::{Controller, Revision};
use zonewise_simulator::state::{PodId, State};

use super::drafts::{Draft, Edit, Groups, daemons, edits, ordinals};
use super::scenario::{Scenario, ScenarioError};

pub type SetId = usize;
pub type MemberId = usize;

#[derive(Clone, Copy, PartialEq)]
pub enum Manager {
    /// It replaces a pod as soon as that is deleted. The limits are for a rollout.
    Replicas {
        max_surge: usize,
        max_unavailable: usize,
    },
    StatefulSet {
        is_ordered: bool,
    },
    DaemonSet,
    /// The pod is on its own.
    None,
    /// A controller that is not modelled.
    Unknown,
}

pub struct PodSet {
    pub title: String,
    pub namespace: Str,
    pub owner: Option<Owner>,
    pub manager: Manager,
    /// A StatefulSet's are in the order of their ordinals.
    pub members: Range<MemberId>,
    pub wanted: usize,
    pub before: usize,
    /// Whether the scenario applies or scales it.
    pub is_changed: bool,
    pub is_applied: bool,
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
    pub sets: Vec<PodSet>,
    pub members: Vec<Member>,
    /// By namespace and name: claims that come into being with the change.
    pub new_claims: HashMap<(Str, Str), Claim>,
    member_of_pod: Vec<Option<u32>>,
}

impl PodSets {
    pub fn new(state: &mut State<'_>, scenario: &Scenario) -> Result<Self, ScenarioError> {
        let edits = edits(state, scenario)?;
        let mut sets = Self::default();
        for (namespace, name) in &scenario.applied.claims {
            sets.new_claims.extend(
                state
                    .claim(namespace, name)
                    .map(|claim| ((namespace.clone(), name.clone()), claim.clone())),
            );
        }
        let mut groups = Groups::of(state);
        for owner in edits.keys() {
            groups.owned.entry(owner.clone()).or_default();
        }
        let mut owned: Vec<(Owner, Vec<PodId>)> = groups.owned.into_iter().collect();
        owned.sort_by(|a, b| a.0.cmp(&b.0));
        for (owner, pods) in owned {
            let edit = edits.get(&owner).copied();
            sets.add_workload(state, owner, &pods, edit);
        }
        for (title, pods) in groups.foreign {
            let drafts = pods
                .iter()
                .map(|pod| Draft::Existing(*pod, Role::Current))
                .collect();
            sets.add(
                state,
                PodSet::new(title, state.pod(pods[0]), Manager::Unknown, pods.len()),
                drafts,
            );
        }
        for id in groups.bare {
            sets.add_bare_pod(state, scenario, id);
        }
        Ok(sets)
    }

    pub fn member_of(&self, pod: PodId) -> Option<MemberId> {
        self.member_of_pod
            .get(pod.index())
            .copied()
            .flatten()
            .map(|member| member as usize)
    }

    pub fn set_of(&self, member: MemberId) -> &PodSet {
        &self.sets[self.members[member].set]
    }

    fn add_bare_pod(&mut self, state: &mut State<'_>, scenario: &Scenario, id: PodId) {
        let pod = state.pod(id);
        let mut set = PodSet::new(format!("Pod/{}", pod.metadata.path()), pod, Manager::None, 1);
        set.is_changed = scenario
            .applied
            .pods
            .contains(&(set.namespace.clone(), pod.metadata.name.clone()));
        let mut draft = Draft::Existing(id, Role::Current);
        if set.is_changed {
            let mut spec = (*pod.spec).clone();
            admission::complete(state, &set.namespace, &mut spec);
            draft = Draft::New(
                Box::new(Candidate::new(state, pod.metadata.clone(), spec.into())),
                Role::Current,
            );
            state.evict(id);
        }
        self.add(state, set, vec![draft]);
    }

    fn add_workload(&mut self, state: &mut State<'_>, owner: Owner, pods: &[PodId], edit: Option<Edit>) {
        let mut workload = owner.workload(state.cluster).cloned();
        if let Some((workload, replicas)) = workload.as_mut().zip(edit.and_then(|edit| edit.replicas)) {
            workload.spec.replicas = Some(replicas as i64);
        }
        let existing = |role| {
            pods.iter()
                .filter(|pod| !state.pod(**pod).metadata.is_terminating())
                .map(move |pod| Draft::Existing(*pod, role))
        };
        let has_new_template = edit.is_some_and(|edit| edit.has_new_template);
        let revision = if has_new_template {
            Revision::New
        } else {
            Revision::Current
        };
        let controller = |workload| Controller::new(state, owner.kind, workload, revision);
        let (wanted, drafts) = match (&workload, owner.kind) {
            (Some(workload), Kind::StatefulSet) => (
                workload.replicas(),
                ordinals(state, &controller(workload), workload, pods, has_new_template),
            ),
            (Some(workload), Kind::DaemonSet) if edit.is_some() => {
                daemons(state, &controller(workload), pods, has_new_template)
            }
            (Some(workload), kind) if edit.is_some() => {
                let runs_at_once = workload.spec.parallelism.map_or(1, |count| count.max(0) as usize);
                let wanted = if matches!(kind, Kind::Job | Kind::CronJob) {
                    runs_at_once
                } else {
                    workload.replicas()
                };
                let rolls = has_new_template && kind == Kind::Deployment;
                let mut drafts: Vec<Draft> =
                    existing(if rolls { Role::Outdated } else { Role::Current }).collect();
                let next = controller(workload).next_pod();
                let missing = if rolls {
                    wanted
                } else {
                    wanted.saturating_sub(drafts.len())
                };
                drafts.extend(
                    (1..=missing)
                        .map(|number| Draft::New(Box::new(next.numbered(state, number)), Role::Current)),
                );
                (wanted, drafts)
            }
            (Some(workload), Kind::Deployment | Kind::ReplicaSet) => {
                (workload.replicas(), existing(Role::Current).collect())
            }
            _ => (existing(Role::Current).count(), existing(Role::Current).collect()),
        };
        let manager = match (owner.kind, &workload) {
            (Kind::StatefulSet, _) => Manager::StatefulSet {
                is_ordered: workload.is_none_or(|set| set.spec.pod_management_policy != "Parallel"),
            },
            (Kind::DaemonSet, _) => Manager::DaemonSet,
            (_, Some(workload)) => Manager::Replicas {
                max_surge: workload.max_surge(),
                max_unavailable: workload.max_unavailable(),
            },
            (_, None) => Manager::Replicas {
                max_surge: 0,
                max_unavailable: 0,
            },
        };
        let set = PodSet {
            title: owner.to_string(),
            namespace: owner.namespace.clone(),
            owner: Some(owner),
            is_changed: edit.is_some(),
            is_applied: edit.is_some_and(|edit| edit.is_applied),
            members: 0..0,
            before: 0,
            manager,
            wanted,
        };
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
                        self.new_claims.insert(
                            (set.namespace.clone(), claim.metadata.name.clone()),
                            claim.clone(),
                        );
                    }
                    (state.introduce(candidate.pod), role, false)
                }
            };
            set.before += usize::from(exists && state.pod(pod).is_running());
            if self.member_of_pod.len() <= pod.index() {
                self.member_of_pod.resize(pod.index() + 1, None);
            }
            self.member_of_pod[pod.index()] = Some(self.members.len() as u32);
            self.members.push(Member {
                pod,
                set: self.sets.len(),
                role,
                exists,
            });
        }
        self.sets.push(set);
    }
}

impl PodSet {
    fn new(title: String, pod: &Pod, manager: Manager, wanted: usize) -> Self {
        Self {
            title,
            namespace: pod.metadata.namespace.clone(),
            owner: None,
            manager,
            members: 0..0,
            wanted,
            before: 0,
            is_changed: false,
            is_applied: false,
        }
    }

    /// With fewer running pods than this, it has ended short.
    pub fn needed(&self) -> usize {
        if self.is_changed { self.wanted } else { self.before }
    }
}
