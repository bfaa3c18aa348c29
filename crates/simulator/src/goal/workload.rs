//! The questions to ask of a workload: can it reach its replicas or, where it has them all, replace one?

use zonewise_model::keys::TEMPLATE_HASH;
use zonewise_model::{Kind, Workload};

use super::{Arrivals, Goal, Question};
use crate::candidate::Candidate;
use crate::controllers::Rollout;
use crate::controllers::controller::{Controller, Revision};
use crate::state::{Place, PodId, State};

/// No cluster runs more, so further replicas change no verdict.
const MOST_PODS: usize = 150_001;
/// Of a workload that has all its replicas, this many are tried for replacement.
const MOST_REPLACEMENTS: usize = 50;

/// The questions to ask of a workload. It is stuck if any of them is.
pub fn goal_of<'c>(state: &State<'c>, kind: Kind, workload: &'c Workload) -> Vec<Goal> {
    let controller = Controller::new(state, kind, workload, Revision::Current);
    let mut goals = match kind {
        Kind::DaemonSet => vec![controller.daemon_set()],
        Kind::StatefulSet => controller.stateful_set(),
        _ => controller.alike_replicas(),
    };
    // Webhooks may have made more of a real pod than its template shows.
    let is_stuck_copy = |pod: &&PodId| state.pod(**pod).is_unscheduled() && controller.is_current(**pod);
    goals.extend(
        controller
            .pods
            .iter()
            .find(is_stuck_copy)
            .map(|pod| Goal::of_pod(state, state.pod(*pod))),
    );
    goals
}

impl Controller<'_, '_> {
    fn running(&self) -> Vec<PodId> {
        self.pods
            .iter()
            .copied()
            .filter(|pod| self.state.pod(*pod).is_running())
            .collect()
    }

    /// Its pods that wait: those made here take their place.
    fn waiting(&self) -> Vec<PodId> {
        self.pods
            .iter()
            .copied()
            .filter(|pod| self.state.place(*pod) == Place::Waiting)
            .collect()
    }

    fn goal(&self, question: Question, leaving: Vec<PodId>, first: Candidate, arrivals: Arrivals) -> Goal {
        Goal {
            question,
            owner: Some(self.owner.clone()),
            leaving,
            first,
            arrivals,
            rollout: None,
            needs_admission: true,
            may_launch: false,
        }
    }

    fn replacing(&self, old: PodId, new: Candidate) -> Goal {
        self.goal(Question::Replacement(old), vec![old], new, Arrivals::Copies(1))
    }

    fn alike_replicas(&self) -> Vec<Goal> {
        let running = self.running();
        let current: Vec<PodId> = running
            .iter()
            .copied()
            .filter(|pod| self.is_current(*pod))
            .collect();
        // A Job's pods can run one after another.
        let wanted = if matches!(self.owner.kind, Kind::Job | Kind::CronJob) {
            1
        } else {
            self.workload.replicas().max(1)
        };
        if current.len() >= wanted {
            return current
                .iter()
                .take(MOST_REPLACEMENTS)
                .map(|old| self.replacing(*old, self.next_pod()))
                .collect();
        }
        let question = Question::Replicas {
            wanted,
            running: current.len(),
        };
        let arrivals = Arrivals::Copies((wanted - current.len()).min(MOST_PODS));
        let hash = self
            .labels
            .get(TEMPLATE_HASH)
            .filter(|_| self.owner.kind == Kind::Deployment);
        let rollout = hash.and_then(|hash| Rollout::new(self.state, Some(self.workload), &running, hash));
        vec![Goal {
            rollout,
            ..self.goal(question, self.waiting(), self.next_pod(), arrivals)
        }]
    }

    fn stateful_set(&self) -> Vec<Goal> {
        let wanted = self.workload.replicas().max(1);
        let first = self.workload.spec.ordinals.start as usize;
        let ordinals = first..first + wanted.min(MOST_PODS);
        let existing = |ordinal: usize| {
            let pod = self
                .state
                .pod_named(&self.owner.namespace, &format!("{}-{ordinal}", self.owner.name));
            pod.filter(|pod| self.state.place(*pod) != Place::Gone)
        };
        let running = |ordinal: usize| existing(ordinal).filter(|pod| self.state.pod(*pod).is_running());
        let missing: Vec<usize> = ordinals
            .clone()
            .filter(|ordinal| running(*ordinal).is_none())
            .collect();
        let Some(next) = missing.first() else {
            let replace = |ordinal| Some(self.replacing(running(ordinal)?, self.pod_of(ordinal)));
            return ordinals
                .rev()
                .take(MOST_REPLACEMENTS)
                .filter_map(replace)
                .collect();
        };
        let mut arrivals: Vec<Candidate> = missing.iter().map(|ordinal| self.pod_of(*ordinal)).collect();
        // A pod that its old claims pin must not lose its place to one that could go anywhere.
        arrivals.sort_by_key(|pod| pod.new_claims.len());
        let question = Question::Replicas {
            wanted,
            running: ordinals.len() - missing.len(),
        };
        let leaving = missing.iter().filter_map(|ordinal| existing(*ordinal)).collect();
        vec![self.goal(question, leaving, self.pod_of(*next), Arrivals::Each(arrivals))]
    }

    /// One pod for each node that its selector and tolerations allow, and that has none.
    fn daemon_set(&self) -> Goal {
        let state = self.state;
        let mut nodes = self.daemon_nodes();
        let wanted = nodes.count();
        let running = self.running();
        for (_, node) in state.placed(&running) {
            nodes.remove(node);
        }
        let question = Question::Replicas {
            wanted,
            running: wanted - nodes.count(),
        };
        let arrivals = match wanted {
            0 => Arrivals::Copies(1),
            _ => Arrivals::Each(
                nodes
                    .ones()
                    .map(|node| self.daemon_on(state.node(node).name()))
                    .collect(),
            ),
        };
        self.goal(
            question,
            self.pods
                .iter()
                .copied()
                .filter(|pod| !running.contains(pod))
                .collect(),
            self.next_pod(),
            arrivals,
        )
    }
}
