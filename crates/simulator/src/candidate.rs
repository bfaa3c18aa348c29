//! A pod that is looking for a node.

use std::sync::Arc;

use smol_str::format_smolstr;
use zonewise_model::{Claim, ClaimTemplate, Meta, Owner, Pod, PodSpec, Str};

use crate::controllers::{self, Replaces};
use crate::state::{PodId, State};

#[derive(Clone, Debug)]
pub struct Candidate {
    pub pod: Pod,
    /// Set where the pod exists and waits. Otherwise it has yet to be created.
    pub id: Option<PodId>,
    /// Claims that will be created with it.
    pub new_claims: Vec<Claim>,
}

impl Candidate {
    pub fn waiting(state: &State<'_>, id: PodId) -> Self {
        Self {
            pod: state.pod(id).clone(),
            id: Some(id),
            new_claims: Vec::new(),
        }
    }

    /// A pod yet to be created. Its ephemeral volumes are too.
    pub fn new(state: &State<'_>, metadata: Meta, spec: Arc<PodSpec>) -> Self {
        let mut candidate = Self {
            pod: Pod {
                metadata,
                spec,
                ..Pod::default()
            },
            id: None,
            new_claims: Vec::new(),
        };
        candidate.renew_ephemeral_claims(state);
        candidate
    }

    /// A pod that is created again gets new claims from its templates, wherever the old ones were bound.
    pub fn renew_ephemeral_claims(&mut self, state: &State<'_>) {
        for volume in &self.pod.spec.clone().volumes {
            if let Some((source, name)) = volume.ephemeral.as_ref().zip(volume.claim_name(self.name()))
                && self.new_claim(&name).is_none()
            {
                self.add_claim(state, name, &source.volume_claim_template);
            }
        }
    }

    /// What a controller makes once `old` has gone. An ephemeral volume dies with its pod, and so pins nothing.
    pub fn replacing(state: &State<'_>, old: PodId) -> Self {
        let old = state.pod(old);
        let metadata = Meta {
            uid: Str::default(),
            deletion_timestamp: Str::default(),
            ..old.metadata.clone()
        };
        Self::new(state, metadata, old.spec.clone())
    }

    /// The `number`th of several pods that differ only in name.
    pub fn numbered(&self, state: &State<'_>, number: usize) -> Self {
        if number == 0 {
            return self.clone();
        }
        let name = format_smolstr!("{}-{number}", self.name());
        Self::new(
            state,
            Meta {
                name,
                ..self.pod.metadata.clone()
            },
            self.pod.spec.clone(),
        )
    }

    pub fn add_claim(&mut self, state: &State<'_>, name: Str, template: &ClaimTemplate) {
        let metadata = Meta {
            name,
            namespace: self.namespace().clone(),
            ..template.metadata.clone()
        };
        let mut claim = Claim {
            metadata,
            spec: template.spec.clone(),
            ..Claim::default()
        };
        if claim.class().is_none() {
            // Where the default class was not read, a predecessor's claim shows what it was.
            let predecessors = || {
                state
                    .claim(self.namespace(), &claim.metadata.name)?
                    .class()
                    .cloned()
            };
            let default = state
                .cluster
                .default_class()
                .map(|class| class.metadata.name.clone());
            claim.spec.storage_class_name = default.or_else(predecessors);
        }
        self.new_claims.push(claim);
    }

    pub fn name(&self) -> &Str {
        &self.pod.metadata.name
    }

    pub fn namespace(&self) -> &Str {
        &self.pod.metadata.namespace
    }

    pub fn spec(&self) -> &PodSpec {
        &self.pod.spec
    }

    pub fn is_daemon(&self) -> bool {
        let owner = Owner::controller_of(&self.pod.metadata);
        owner.is_some_and(|owner| controllers::of(owner.kind).replaces(None) == Replaces::OnItsNode)
    }

    pub fn new_claim(&self, name: &str) -> Option<&Claim> {
        self.new_claims.iter().find(|claim| claim.metadata.name == name)
    }

    pub fn claim<'s>(&'s self, state: &'s State<'_>, name: &str) -> Option<&'s Claim> {
        self.new_claim(name)
            .or_else(|| state.claim(self.namespace(), name))
    }
}
