//! The pods that a workload has, and those that its controller would add.

use foldhash::HashSet;
use zonewise_model::keys::TEMPLATE_HASH;

use super::{PodSet, Role};
use crate::candidate::Candidate;
use crate::controllers::{PodMaker, REVISION_HASH, RollingUpdate, Slot};
use crate::state::{PodId, State};

/// A pod that exists, or one to be made.
pub enum Draft {
    Existing(PodId, Role),
    New(Box<Candidate>, Role),
}

impl Draft {
    pub fn role(&self) -> Role {
        let (Self::Existing(_, role) | Self::New(_, role)) = self;
        *role
    }
}

fn staying(state: &State<'_>, pods: &[PodId]) -> Vec<PodId> {
    Vec::from_iter(
        pods.iter()
            .copied()
            .filter(|pod| !state.pod(*pod).metadata.is_terminating()),
    )
}

pub fn existing(state: &State<'_>, pods: &[PodId]) -> Vec<Draft> {
    staying(state, pods)
        .into_iter()
        .map(|pod| Draft::Existing(pod, Role::Current))
        .collect()
}

/// For a set whose pods are interchangeable.
pub fn spare(state: &State<'_>, drafts: &[Draft]) -> Option<Draft> {
    let like = match drafts.iter().rfind(|draft| draft.role() != Role::Outdated)? {
        Draft::Existing(pod, _) => Candidate::replacing(state, *pod),
        Draft::New(candidate, _) => (**candidate).clone(),
    };
    Some(Draft::New(
        like.numbered(state, drafts.len() + 1).into(),
        Role::Spare,
    ))
}

pub fn copies(maker: &PodMaker<'_>, set: &mut PodSet, pods: &[PodId]) -> Vec<Draft> {
    let (state, workload) = (maker.state, maker.workload);
    let pods = staying(state, pods);
    let has_other_hash = |pod: PodId| {
        let [own, current] =
            [&state.pod(pod).metadata.labels, &maker.labels].map(|labels| labels.get(TEMPLATE_HASH));
        own.zip(current).is_some_and(|(own, current)| own != current)
    };
    let is_old = |pod: &PodId| !workload.spec.paused && (set.has_new_template || has_other_hash(*pod));
    let (old, current): (Vec<PodId>, Vec<PodId>) = pods.iter().copied().partition(is_old);
    // A paused Deployment scales the ReplicaSet that it has, and makes none.
    let next = match pods.last().filter(|_| workload.spec.paused) {
        Some(pod) => Candidate::replacing(state, *pod),
        None => maker.next_pod(),
    };
    if workload.spec.paused && pods.is_empty() && set.has_new_template {
        set.wanted = 0;
    }
    let mut numbers = 1..;
    let mut make =
        |like: &Candidate, role| Draft::New(like.numbered(state, numbers.next().unwrap_or(0)).into(), role);

    let mut drafts = existing(state, &current);
    set.rolling_update = maker
        .controller
        .rolling_update(workload)
        .filter(|_| !old.is_empty());
    if set.rolling_update.is_some() {
        drafts.extend(old.iter().map(|pod| Draft::Existing(*pod, Role::Outdated)));
        // A Deployment scales its old ReplicaSet first, and only then rolls.
        let more = if current.is_empty() && set.is_changed {
            set.wanted.saturating_sub(old.len())
        } else {
            0
        };
        let like_old = Candidate::replacing(state, old[0]);
        drafts.extend((0..more).map(|_| make(&like_old, Role::Outdated)));
        drafts.extend((current.len()..set.wanted).map(|_| make(&next, Role::Incoming)));
    } else {
        drafts.extend(
            old.iter()
                .flat_map(|pod| [Draft::Existing(*pod, Role::Kept), make(&next, Role::Successor)]),
        );
        drafts.extend(
            (pods.len()..set.wanted)
                .filter(|_| set.is_changed)
                .map(|_| make(&next, Role::Current)),
        );
    }
    drafts
}

pub fn in_slots(maker: &PodMaker<'_>, set: &mut PodSet, slots: &[Slot], pods: &[PodId]) -> Vec<Draft> {
    let (state, workload) = (maker.state, maker.workload);
    let rolls = maker
        .controller
        .rolling_update(workload)
        .filter(|_| set.is_changed);
    let strategy = workload.spec.update_strategy.as_ref();
    let partition = strategy.map_or(0, |strategy| strategy.rolling_update.partition as usize);
    let latest = Some(&workload.status.update_revision).filter(|revision| !revision.is_empty());
    let is_old = |pod: PodId| {
        let own = state.pod(pod).metadata.labels.get(REVISION_HASH);
        set.has_new_template || own.zip(latest).is_some_and(|(own, latest)| own != latest)
    };
    let old = if rolls.is_some() {
        Role::Outdated
    } else {
        Role::Kept
    };
    let mut drafts = Vec::new();
    for (position, slot) in slots.iter().enumerate() {
        let new = |role| Draft::New(maker.pod_for(*slot).into(), role);
        match slot.pod {
            Some(pod) if position >= partition && is_old(pod) => {
                drafts.extend([Draft::Existing(pod, old), new(Role::Successor)])
            }
            Some(pod) => drafts.push(Draft::Existing(pod, Role::Current)),
            None => drafts.push(new(Role::Current)),
        }
    }
    let in_slots: HashSet<PodId> = slots.iter().filter_map(|slot| slot.pod).collect();
    drafts.extend(
        pods.iter()
            .filter(|pod| !in_slots.contains(pod))
            .map(|pod| Draft::Existing(*pod, Role::Surplus)),
    );
    if set.is_daemon() {
        set.rolling_update = rolls.map(|_| RollingUpdate::of_daemon_set(workload, slots.len()));
    } else {
        set.rolling_update = rolls;
        let next = slots.last().map(|last| Slot {
            number: last.number + 1,
            pod: None,
        });
        drafts.extend(next.map(|slot| Draft::New(maker.pod_for(slot).into(), Role::Spare)));
    }
    drafts
}
