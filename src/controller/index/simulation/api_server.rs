//! The API server's nodes, and the judge of every write to them.

use std::collections::BTreeMap;
use std::time::Duration;

use zonewise_model::keys::{BETA, ZONE, ZONE_ID};
use zonewise_model::{Labels, Node, Str, Style};

use super::cloud::AccountZone;
use crate::controller::index::{Input, Patch, PatchOutcome, SeenNode};

#[derive(Debug)]
pub struct Stored {
    pub node: Node,
    pub place: AccountZone,
}

/// What a watch shows.
#[derive(Clone)]
#[expect(
    clippy::large_enum_variant,
    reason = "nearly every change is of the large kind"
)]
pub enum Change {
    Applied(Node),
    Deleted(Str),
}

impl From<Change> for Input {
    fn from(change: Change) -> Self {
        match change {
            Change::Applied(node) => Self::NodeSeen(SeenNode {
                node,
                is_managed: true,
                has_labels: true,
            }),
            Change::Deleted(name) => Self::NodeDeleted(name),
        }
    }
}

/// What admission does to the patches of one node.
#[derive(Clone, Copy, Debug, Default)]
pub struct Admission {
    pub delay: Duration,
    pub failure: Option<fn() -> PatchOutcome>,
}

pub const FAILURES: [fn() -> PatchOutcome; 3] = [
    || PatchOutcome::Refused("a policy".into()),
    || PatchOutcome::Unavailable("a webhook's 503".into()),
    || PatchOutcome::Stale,
];

#[derive(Default)]
pub struct ApiServer {
    pub nodes: BTreeMap<Str, Stored>,
    /// A change's version is its position, counted from 1.
    pub history: Vec<Change>,
    pub recorded_style: Option<Style>,
    pub admission: BTreeMap<Str, Admission>,
    pub patches: usize,
    /// The patches that landed.
    pub writes: usize,
}

impl ApiServer {
    pub fn create(&mut self, name: Str, provider_id: Str, place: AccountZone) {
        self.delete(&name);
        let mut node = Node::default();
        node.metadata.name = name.clone();
        node.metadata.uid = format!("uid-{}", self.history.len()).into();
        node.spec.provider_id = provider_id;
        self.nodes.insert(name.clone(), Stored { node, place });
        self.edit(&name, |_| {});
    }

    pub fn delete(&mut self, name: &Str) {
        if self.nodes.remove(name).is_some() {
            self.history.push(Change::Deleted(name.clone()));
        }
    }

    pub fn edit(&mut self, name: &str, change: impl FnOnce(&mut Labels)) {
        let Some(Stored { node, .. }) = self.nodes.get_mut(name) else {
            return;
        };
        change(&mut node.metadata.labels);
        node.metadata.resource_version = (self.history.len() + 1).to_string().into();
        self.history.push(Change::Applied(node.clone()));
    }

    pub fn admission_of(&self, name: &str) -> Admission {
        self.admission.get(name).copied().unwrap_or_default()
    }

    pub fn patch(&mut self, patch: &Patch) -> PatchOutcome {
        self.patches += 1;
        if let Some(failure) = self.admission_of(&patch.node.name).failure {
            return failure();
        }
        let Some(Stored { node, place }) = self.nodes.get(&patch.node.name) else {
            return PatchOutcome::Stale;
        };
        let is_as_expected =
            |(key, value): &(&str, Option<Str>)| node.metadata.labels.get(key) == value.as_ref();
        if node.metadata.uid != patch.node.uid || !patch.expected.iter().all(is_as_expected) {
            return PatchOutcome::Stale;
        }
        for (key, value) in &patch.changes {
            let is_right = match (*key, node.label(key)) {
                (ZONE_ID, _) => value == place.id(),
                (ZONE | BETA, None) => value == place.id() || value == place.name(),
                (ZONE | BETA, Some(old)) => {
                    self.recorded_style == Some(Style::Id) && old == place.name() && value == place.id()
                }
                _ => false,
            };
            assert!(
                is_right,
                "a wrong write of {key}={value} to {node:?} in {place:?}"
            );
        }
        self.edit(&patch.node.name, |labels| {
            *labels = labels.with(patch.changes.iter().cloned())
        });
        self.writes += 1;
        PatchOutcome::Applied {
            version: self.history.len() as u64,
        }
    }
}
