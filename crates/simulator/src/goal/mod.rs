//! What has to happen for a pod or a workload to count as running, and how far that gets.

mod rollout;
mod workload;

pub use rollout::Rollout;
pub use workload::goals_of;

use zonewise_model::{Owner, Pod};

use crate::admission::{self, Refusal};
use crate::autoscalers::karpenter;
use crate::candidate::Candidate;
use crate::filters;
use crate::scheduler::{bind, score};
use crate::state::{PodId, State};

#[derive(Clone)]
pub struct Goal {
    pub question: Question,
    pub owner: Option<Owner>,
    /// Pods that are gone before the first arrives.
    pub leaving: Vec<PodId>,
    /// The one pod that `fits` is about.
    pub first: Candidate,
    pub arrivals: Arrivals,
    pub rollout: Option<Rollout>,
    /// Whether the pods come from a template. A pod that exists has been admitted, and so would its copy be.
    pub needs_admission: bool,
    /// Whether a pod that fits no node gets one from Karpenter, where a pool may launch it.
    pub may_launch: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Question {
    /// Can this waiting pod start?
    Waiting,
    /// Could this running pod be replaced?
    Replacement(PodId),
    /// Can the workload reach its replicas?
    Replicas { wanted: usize, running: usize },
}

#[derive(Clone)]
pub enum Arrivals {
    /// This many of the first.
    Copies(usize),
    Each(Vec<Candidate>),
}

/// A pod that does not start.
pub struct Stuck {
    pub candidate: Candidate,
    pub obstacle: Obstacle,
}

pub enum Obstacle {
    Refused(Refusal),
    Gated,
    NoNode,
}

pub struct Progress {
    /// How many of the arrivals do not start.
    pub missing: usize,
    pub first_stuck: Option<Stuck>,
}

impl Goal {
    /// For one pod that has been admitted.
    pub fn new(question: Question, owner: Option<Owner>, first: Candidate) -> Self {
        Self {
            question,
            owner,
            first,
            leaving: Vec::new(),
            arrivals: Arrivals::Copies(1),
            rollout: None,
            needs_admission: false,
            may_launch: false,
        }
    }

    /// A pod that the cluster lacks is taken for a new one.
    pub fn of_pod(state: &State<'_>, pod: &Pod) -> Self {
        let (question, leaving, first) = match state.pod_named(&pod.metadata.namespace, &pod.metadata.name) {
            Some(id) if pod.is_bound() => (
                Question::Replacement(id),
                vec![id],
                Candidate::replacing(state, id),
            ),
            Some(id) => (Question::Waiting, Vec::new(), Candidate::waiting(state, id)),
            None => (
                Question::Waiting,
                Vec::new(),
                Candidate::new(state, pod.metadata.clone(), pod.spec.clone()),
            ),
        };
        Self {
            leaving,
            ..Self::new(question, Owner::of(state.cluster, pod), first)
        }
    }

    /// How many of the pods that it replaces were waiting for a node.
    pub fn waiting(&self, state: &State<'_>) -> usize {
        self.leaving
            .iter()
            .filter(|pod| state.pod(**pod).is_unscheduled())
            .count()
    }

    pub fn count(&self) -> usize {
        match &self.arrivals {
            Arrivals::Copies(count) => *count,
            Arrivals::Each(pods) => pods.len(),
        }
    }

    pub fn candidates_mut(&mut self) -> impl Iterator<Item = &mut Candidate> {
        let each = match &mut self.arrivals {
            Arrivals::Copies(_) => &mut [][..],
            Arrivals::Each(pods) => pods,
        };
        each.iter_mut().chain([&mut self.first])
    }

    pub fn clear_the_way(&self, state: &mut State<'_>) {
        for pod in &self.leaving {
            state.evict(*pod);
        }
    }

    /// For the question where one pod could go. A DaemonSet's own pods give way to it.
    pub fn clear_the_way_for_one(&self, state: &mut State<'_>) {
        self.clear_the_way(state);
        let daemon_set = (self.owner.as_ref()).filter(|_| self.first.is_daemon() && self.needs_admission);
        for pod in daemon_set.map(|owner| state.pods_of(owner)).unwrap_or_default() {
            state.evict(pod);
        }
    }

    /// Places the arrivals one after another. `state` is left with all that started but the very last.
    pub fn run(&self, state: &mut State<'_>) -> Progress {
        self.clear_the_way(state);
        let mut old = self.rollout.iter().flat_map(|rollout| &rollout.old);
        let mut may_go = self.rollout.as_ref().map_or(0, |rollout| rollout.may_go);
        let mut outcome = Progress {
            missing: 0,
            first_stuck: None,
        };
        for number in 0..self.count() {
            for pod in old.by_ref().take(std::mem::take(&mut may_go)) {
                state.evict(*pod);
            }
            let candidate = match &self.arrivals {
                Arrivals::Copies(_) => self.first.numbered(state, number),
                Arrivals::Each(pods) => pods[number].clone(),
            };
            let is_needed_later = number + 1 < self.count() || outcome.first_stuck.is_some();
            let Err(obstacle) = self.start(state, &candidate, number, is_needed_later) else {
                may_go += 1;
                continue;
            };
            outcome.missing += 1;
            outcome.first_stuck.get_or_insert(Stuck { candidate, obstacle });
            if matches!(self.arrivals, Arrivals::Copies(_)) {
                outcome.missing = self.count() - number;
                break;
            }
        }
        outcome
    }

    fn start(
        &self,
        state: &mut State<'_>,
        candidate: &Candidate,
        number: usize,
        must_bind: bool,
    ) -> Result<(), Obstacle> {
        // A pod that stands in for one that waits has been past the webhooks.
        let exists = || number < self.waiting(state);
        if self.needs_admission
            && let Some(refusal) = admission::refusal(state, candidate)
            && !(matches!(refusal, Refusal::Webhook { .. }) && exists())
        {
            return Err(Obstacle::Refused(refusal));
        }
        if candidate.id.is_some() && !candidate.spec().scheduling_gates.is_empty() {
            return Err(Obstacle::Gated);
        }
        let mut nodes = filters::some_feasible(state, candidate, number);
        if nodes.is_clear() {
            let launched = self
                .may_launch
                .then(|| karpenter::launch(state, candidate))
                .flatten();
            nodes = state.only(launched.ok_or(Obstacle::NoNode)?);
        }
        if must_bind && let Some(node) = score::best(state, candidate, &nodes) {
            bind::assume(state, candidate, node);
        }
        Ok(())
    }
}
