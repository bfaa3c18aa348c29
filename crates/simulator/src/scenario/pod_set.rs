//! The pods that one controller looks after.

use std::ops::Range;

use index_vec::IndexVec;
use zonewise_model::{Meta, Owner, Quorum, Str};

use super::{Dependency, Essential};
use crate::controllers::operators::Operator;
use crate::controllers::{Replaces, Retries, RollingUpdate};
use crate::state::PodId;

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
    /// `Kind/name` make its title, with the namespace between them.
    pub kind: Str,
    /// That of its workload or, where that was not read, its name with the labels and annotations of a pod.
    pub metadata: Meta,
    pub title: String,
    pub owner: Option<Owner>,
    pub replaces: Replaces,
    /// Set where its outdated pods are being replaced.
    pub rolling_update: Option<RollingUpdate>,
    /// Whether its strategy is to stop all its pods before it starts any.
    pub recreates: bool,
    pub retries: Option<Retries>,
    pub operator: Option<Operator>,
    /// Whether its controller tells a budget how many pods it wants.
    pub has_scale: bool,
    /// `false` where `replaces` is a guess.
    pub is_modelled: bool,
    /// The node that its template names, which bypasses the scheduler.
    pub node_name: Str,
    /// In the order of their slots, if they have any.
    pub(super) members: Range<usize>,
    pub wanted: usize,
    /// How many pods served at the start.
    pub before: usize,
    /// Whether it has pods on nodes, and none of them was ready.
    pub is_broken: bool,
    /// Whether the scenario applies or scales it.
    pub is_changed: bool,
    pub is_applied: bool,
    pub has_new_template: bool,
    pub quorum: Option<Quorum>,
    /// The first of the sets that serve as one, as the voters of a quorum do. Mostly, this one.
    pub service: SetId,
    pub provides: Vec<Essential>,
    pub dependencies: Vec<Dependency>,
    /// The sets whose pods have to be near its own, each with the key of that affinity. They draw its new pods too.
    pub(super) followers: Vec<(SetId, Str)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Current,
    /// A rollout replaces it.
    Outdated,
    /// It has an earlier template, and stays until something else deletes it.
    Kept,
    /// A Deployment's new pod, which comes when the surge allows.
    Incoming,
    /// It takes the place of the member before it.
    Successor,
    /// The change leaves no place for it.
    Surplus,
    /// The pod that one more replica would be.
    Spare,
}

pub struct Member {
    pub pod: PodId,
    pub set: SetId,
    pub role: Role,
    /// Whether it exists at the start.
    pub exists: bool,
    /// Whether it was not ready, for no fault of its node. Nothing says that its replacement would be.
    pub is_broken: bool,
}

impl PodSet {
    pub(super) fn new(kind: &str, metadata: Meta, replaces: Replaces, wanted: usize) -> Self {
        Self {
            title: format!("{kind}/{}", metadata.path()),
            kind: kind.into(),
            metadata,
            owner: None,
            replaces,
            rolling_update: None,
            recreates: false,
            retries: None,
            operator: None,
            has_scale: true,
            is_modelled: true,
            node_name: Str::default(),
            members: 0..0,
            wanted,
            before: 0,
            is_broken: false,
            is_changed: false,
            is_applied: false,
            has_new_template: false,
            quorum: None,
            service: SetId::new(0),
            provides: Vec::new(),
            dependencies: Vec::new(),
            followers: Vec::new(),
        }
    }

    pub fn members(&self) -> impl DoubleEndedIterator<Item = MemberId> + ExactSizeIterator + use<> {
        self.members.clone().map(MemberId::new)
    }

    pub fn is_daemon(&self) -> bool {
        self.replaces == Replaces::OnItsNode
    }

    pub fn is_job(&self) -> bool {
        self.retries.is_some()
    }

    /// Whether each pod has a name of its own, and so is replaced only once it is gone.
    pub fn has_identities(&self) -> bool {
        matches!(self.replaces, Replaces::WhenGone { .. })
    }

    /// With fewer serving pods than this, it has ended short.
    pub fn whole(&self) -> usize {
        match self.is_changed {
            true => self.wanted,
            // It may have had more than it wants, on the way to that.
            false if self.rolling_update.is_some() || self.has_identities() => self.before.min(self.wanted),
            false => self.before,
        }
    }
}
