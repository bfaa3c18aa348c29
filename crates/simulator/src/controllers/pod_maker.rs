//! One workload with its controller: the pods that it has, and those that it would make next.

use std::sync::Arc;

use smol_str::format_smolstr;
use zonewise_model::{Kind, Labels, Meta, Owner, OwnerReference, PodSpec, Str, Workload};

use super::{Controller, Editing, Slot};
use crate::admission;
use crate::candidate::Candidate;
use crate::state::{PodId, State};

/// The value of a label that a controller has yet to make up.
pub(super) const NEW: &str = "new";
pub const REVISION_HASH: &str = "controller-revision-hash";

#[derive(Clone, Copy, PartialEq)]
pub enum Revision {
    /// The template is the one that the controller has been working from.
    Current,
    New,
}

pub struct PodMaker<'s> {
    pub state: &'s State<'s>,
    pub owner: Owner,
    pub workload: &'s Workload,
    pub controller: &'static dyn Controller,
    /// Its pods that have not finished.
    pub pods: Vec<PodId>,
    pub labels: Labels,
    pub(super) spec: Arc<PodSpec>,
}

impl<'s> PodMaker<'s> {
    pub fn new(state: &'s State<'_>, kind: Kind, workload: &'s Workload, revision: Revision) -> Self {
        let (owner, controller) = (Owner::new(kind, &workload.metadata), super::of(kind));
        let template = workload.template();
        let mut spec = PodSpec::clone(&template.spec);
        admission::complete(state, &owner.namespace, &mut spec);
        controller.adapt(&template.spec, &mut spec);
        let pods = match controller.editing() {
            Editing::FromNextRun => Vec::new(),
            _ => state.pods_of(&owner),
        };
        let labels = template.metadata.labels.clone();
        let mut maker = Self {
            state,
            owner,
            workload,
            controller,
            pods,
            labels,
            spec: Arc::new(spec),
        };
        maker.labels = maker.labels.with(controller.labels(&maker, revision));
        maker
    }

    pub fn next_pod(&self) -> Candidate {
        let name = format_smolstr!("{}-{NEW}", self.owner.name);
        self.pod(name, self.labels.clone(), self.spec.clone())
    }

    pub fn slots(&self) -> Option<Vec<Slot>> {
        self.controller.slots(self)
    }

    pub fn pod_for(&self, slot: Slot) -> Candidate {
        self.controller.pod_for(self, slot)
    }

    pub(super) fn pod(&self, name: Str, labels: Labels, spec: Arc<PodSpec>) -> Candidate {
        let owner = OwnerReference {
            api_version: self.owner.kind.api_version().into(),
            kind: self.owner.kind.name().into(),
            name: self.owner.name.clone(),
            controller: true,
            ..Default::default()
        };
        let metadata = Meta {
            labels,
            owner_references: [owner].into(),
            ..Meta::named(&self.owner.namespace, &name)
        };
        Candidate::new(self.state, metadata, spec)
    }

    /// For the controllers that keep ControllerRevisions.
    pub(super) fn revision_label(&self, revision: Revision) -> (&'static str, Str) {
        let recorded = Some(&self.workload.status.update_revision).filter(|hash| !hash.is_empty());
        let current = recorded.or_else(|| self.newest_label(REVISION_HASH));
        let hash = current.filter(|_| revision == Revision::Current);
        (REVISION_HASH, hash.cloned().unwrap_or(NEW.into()))
    }

    /// With no record of revisions, a pod that still waits is taken to be of the newest.
    pub(super) fn newest_label(&self, key: &str) -> Option<&Str> {
        let pods = self.pods.iter().map(|pod| self.state.pod(*pod));
        pods.max_by_key(|pod| pod.is_unscheduled())?
            .metadata
            .labels
            .get(key)
    }
}
