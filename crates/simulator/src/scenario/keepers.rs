//! Who looks after each pod, and what the scenario makes of that one's set.

use foldhash::HashMap;
use itertools::Itertools;
use zonewise_model::keys::{ROLLOUT_HASH, TEMPLATE_HASH};
use zonewise_model::{Kind, Meta, Owner, OwnerReference, Pod, ROLLOUT, Str, Workload};

use super::drafts::{self, Draft};
use super::{PodSet, Role, Scenario, ScenarioError};
use crate::admission;
use crate::candidate::Candidate;
use crate::controllers::operators::Conduct;
use crate::controllers::{self, MOST_ORDINALS, MOST_PODS, PodMaker, Replaces, Retries, Revision, Wants};
use crate::state::{PodId, State};

/// What looks after a pod.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Keeper {
    Workload(Owner),
    Rollout { namespace: Str, name: Str },
    Operator { kind: Str, namespace: Str, name: Str },
    Nobody(PodId),
}

/// What the scenario does to one workload.
#[derive(Clone, Copy, Default)]
pub struct Edit<'s> {
    replicas: Option<usize>,
    is_applied: bool,
    has_new_template: bool,
    rollout: Option<&'s Workload>,
}

impl Keeper {
    pub fn of(state: &State<'_>, id: PodId) -> Option<Self> {
        let pod = state.pod(id);
        let namespace = pod.metadata.namespace.clone();
        if let Some(name) = state.cluster.rollout_of(pod) {
            return Some(Self::Rollout { namespace, name });
        }
        match (Owner::of(state.cluster, pod), pod.metadata.controller()) {
            (Some(owner), _) => Some(Self::Workload(owner)),
            // A static pod is part of its node.
            (None, Some(controller)) if controller.kind == "Node" => None,
            (None, Some(controller)) => Some(Self::Operator {
                kind: controller.kind.clone(),
                namespace,
                name: controller.name.clone(),
            }),
            (None, None) => (!pod.metadata.is_terminating()).then_some(Self::Nobody(id)),
        }
    }
}

fn named_after(pod: &Pod, name: &Str) -> Meta {
    let Meta {
        namespace,
        labels,
        annotations,
        ..
    } = pod.metadata.clone();
    Meta {
        labels,
        annotations,
        ..Meta::named(&namespace, name)
    }
}

pub fn of_bare_pod(state: &mut State<'_>, scenario: &Scenario, id: PodId) -> (PodSet, Vec<Draft>) {
    let pod = state.pod(id);
    let Meta { namespace, name, .. } = &pod.metadata;
    let mut set = PodSet::new(Kind::Pod.name(), named_after(pod, name), Replaces::Never, 1);
    set.is_changed = scenario.applied.pods.contains(&(namespace.clone(), name.clone()));
    if !set.is_changed {
        return (set, vec![Draft::Existing(id, Role::Current)]);
    }
    let mut spec = (*pod.spec).clone();
    admission::complete(state, namespace, &mut spec);
    set.node_name = spec.node_name.clone();
    let draft = Draft::New(
        Candidate::new(state, pod.metadata.clone(), spec.into()).into(),
        Role::Current,
    );
    state.evict(id);
    (set, vec![draft])
}

pub fn of_operator(state: &State<'_>, kind: &str, name: &Str, pods: &[PodId]) -> (PodSet, Vec<Draft>) {
    let pod = state.pod(pods[0]);
    let conduct = Conduct::of(pod.metadata.controller().expect("an operator keeps it"), pod);
    let mut set = PodSet::new(kind, named_after(pod, name), conduct.replaces, 0);
    (set.operator, set.has_scale, set.is_modelled) =
        (Some(conduct.operator), conduct.has_scale, conduct.is_known);
    let drafts = match set.has_identities() {
        true => pods
            .iter()
            .map(|pod| Draft::Existing(*pod, Role::Current))
            .collect(),
        false => drafts::existing(state, pods),
    };
    set.wanted = drafts.len();
    (set, drafts)
}

pub fn of_rollout(
    state: &State<'_>,
    edit: Option<Edit<'_>>,
    namespace: &Str,
    name: &Str,
    pods: &[PodId],
) -> (PodSet, Vec<Draft>) {
    let mut drafts = drafts::existing(state, pods);
    let rollout = edit
        .and_then(|edit| edit.rollout.cloned())
        .or_else(|| state.cluster.rollout(namespace, name));
    let metadata = rollout.as_ref().map_or_else(
        || named_after(state.pod(pods[0]), name),
        |one| one.metadata.clone(),
    );
    let mut set = PodSet::new(ROLLOUT, metadata, Replaces::AtOnce, drafts.len());
    set.owner = pods
        .first()
        .and_then(|pod| Owner::of(state.cluster, state.pod(*pod)));
    if let Some((edit, mut rollout)) = edit.zip(rollout) {
        (set.is_changed, set.is_applied, set.has_new_template) = (true, true, edit.has_new_template);
        set.wanted = rollout.replicas();
        let current = pods
            .first()
            .and_then(|pod| state.pod(*pod).metadata.labels.get(ROLLOUT_HASH));
        let hash = current
            .filter(|_| !edit.has_new_template)
            .cloned()
            .unwrap_or("new".into());
        let labels = &mut rollout.template_mut().metadata.labels;
        *labels = labels.with([(ROLLOUT_HASH, hash)]);
        drafts = drafts::copies(
            &PodMaker::new(state, Kind::Deployment, &rollout, Revision::New),
            &mut set,
            pods,
        );
        let owner = OwnerReference {
            kind: ROLLOUT.into(),
            name: name.clone(),
            controller: true,
            ..OwnerReference::default()
        };
        for draft in &mut drafts {
            if let Draft::New(candidate, _) = draft {
                candidate.pod.metadata.owner_references = [owner.clone()].into();
            }
        }
    }
    drafts.extend(drafts::spare(state, &drafts));
    (set, drafts)
}

pub fn of_workload(
    state: &State<'_>,
    edit: Option<Edit<'_>>,
    owner: Owner,
    pods: &[PodId],
) -> (PodSet, Vec<Draft>) {
    let controller = controllers::of(owner.kind);
    let mut workload = owner.workload(state.cluster).cloned();
    let mut drafts = drafts::existing(state, pods);
    let metadata = workload.as_ref().map_or_else(
        || named_after(state.pod(pods[0]), &owner.name),
        |one| one.metadata.clone(),
    );
    let mut set = PodSet::new(
        owner.kind.name(),
        metadata,
        controller.replaces(workload.as_ref()),
        drafts.len(),
    );
    set.has_scale = !set.is_daemon() && !controller.runs_to_completion();
    set.retries = controller
        .runs_to_completion()
        .then(|| retries(state, workload.as_ref(), pods));
    set.is_changed = edit.is_some();
    let edit = edit.unwrap_or_default();
    (set.is_applied, set.has_new_template) = (edit.is_applied, edit.has_new_template);
    if let Some(workload) = &mut workload {
        workload.spec.replicas = edit.replicas.map(|count| count as i64).or(workload.spec.replicas);
        set.node_name = workload.template().spec.node_name.clone();
        set.recreates = workload
            .spec
            .strategy
            .as_ref()
            .is_some_and(|strategy| strategy.r#type == "Recreate");
        let wants = controller.wants(workload);
        if let Wants::Replicas(count) = wants {
            set.wanted = count;
        }
        // Whatever else is missing from an unchanged workload has its own reasons, but an ordinal waits its turn.
        if set.is_changed || set.has_identities() || is_rolling(state, pods) {
            let revision = if edit.has_new_template {
                Revision::New
            } else {
                Revision::Current
            };
            let maker = PodMaker::new(state, owner.kind, workload, revision);
            let slots = maker.slots();
            set.wanted = if workload.spec.suspend {
                0
            } else {
                wants.count().unwrap_or(slots.iter().flatten().count())
            };
            drafts = match slots {
                Some(slots) => drafts::in_slots(&maker, &mut set, &slots, pods),
                None => drafts::copies(&maker, &mut set, pods),
            };
        }
        if set.has_scale && set.replaces == Replaces::AtOnce {
            drafts.extend(drafts::spare(state, &drafts));
        }
    }
    set.owner = Some(owner);
    (set, drafts)
}

/// Those of the pods' own Job or, where that was not read, of the CronJob above it.
fn retries(state: &State<'_>, workload: Option<&Workload>, pods: &[PodId]) -> Retries {
    let own = pods
        .first()
        .and_then(|pod| Owner::controller_of(&state.pod(*pod).metadata)?.workload(state.cluster));
    let unread = Workload::default();
    let job = own.or(workload).unwrap_or(&unread);
    Retries::of(
        job.spec
            .job_template
            .as_ref()
            .map_or(&job.spec, |template| &template.spec),
        job.status.failed,
    )
}

pub fn edits<'s>(
    state: &State<'_>,
    scenario: &'s Scenario,
) -> Result<HashMap<Keeper, Edit<'s>>, ScenarioError> {
    let mut edits = HashMap::<Keeper, Edit<'s>>::default();
    let applied = |has_new_template, rollout| Edit {
        replicas: None,
        is_applied: true,
        has_new_template,
        rollout,
    };
    for (owner, has_new_template) in &scenario.applied.workloads {
        edits.insert(Keeper::Workload(owner.clone()), applied(*has_new_template, None));
    }
    for (rollout, has_new_template) in &scenario.applied.rollouts {
        let Meta { namespace, name, .. } = rollout.metadata.clone();
        edits.insert(
            Keeper::Rollout { namespace, name },
            applied(*has_new_template, Some(rollout)),
        );
    }
    for scale in &scenario.scales {
        if scale.workload.workload(state.cluster).is_none() {
            return Err(ScenarioError::UnknownWorkload(scale.workload.to_string()));
        }
        edits
            .entry(Keeper::Workload(scale.workload.clone()))
            .or_default()
            .replicas = Some(scale.replicas);
    }
    Ok(edits)
}

pub fn check_size(
    state: &State<'_>,
    kept: &HashMap<Keeper, Vec<PodId>>,
    edits: &HashMap<Keeper, Edit<'_>>,
) -> Result<(), ScenarioError> {
    let (mut pods, mut ordinals) = (0_usize, 0_usize);
    for (keeper, existing) in kept {
        let edit = edits.get(keeper);
        let (kind, workload) = match keeper {
            Keeper::Workload(owner) => (owner.kind, owner.workload(state.cluster)),
            _ => (Kind::Deployment, edit.and_then(|edit| edit.rollout)),
        };
        let own = workload.and_then(|workload| controllers::of(kind).wants(workload).count());
        let wanted = edit.and_then(|edit| edit.replicas).or(own).unwrap_or(0);
        pods = pods.saturating_add(if edit.is_some() || is_rolling(state, existing) {
            wanted
        } else {
            0
        });
        ordinals = ordinals.saturating_add(if kind == Kind::StatefulSet {
            wanted.saturating_sub(existing.len())
        } else {
            0
        });
    }
    match (pods > MOST_PODS, ordinals > MOST_ORDINALS) {
        (true, _) => Err(ScenarioError::TooManyPods),
        (_, true) => Err(ScenarioError::TooManyOrdinals),
        _ => Ok(()),
    }
}

/// Whether the pods are of several of a Deployment's templates.
fn is_rolling(state: &State<'_>, pods: &[PodId]) -> bool {
    !pods
        .iter()
        .map(|pod| state.pod(*pod).metadata.labels.get(TEMPLATE_HASH))
        .all_equal()
}
