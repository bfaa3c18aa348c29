//! Whether one pod or workload starts, why not, and what would help.

pub(crate) mod diagnosis;
pub mod grid;
mod notes;
pub(crate) mod subject;
pub(crate) mod verdict;

use zonewise_model::keys::TEMPLATE_HASH;
use zonewise_model::{Cluster, Kind, NodeSet, Rejection, Str};
use zonewise_simulator::filters::Findings;
use zonewise_simulator::goal::{Goal, Question, Rollout, goals_of};
use zonewise_simulator::state::State;
use zonewise_topology::hints::Hints;
use zonewise_topology::labelling::Survey;

use crate::cures::{Advisor, CureSearch};
use crate::gaps::InputGaps;
use crate::{Likeness, Reason, Replicas, Subject, Verdict};
use diagnosis::diagnose;

/// How much of a [`Verdict`] to work out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// All but `cures` and `rejected`.
    CauseOnly,
    /// All but `rejected`, which takes time in proportion to the nodes.
    Summary,
    /// All of it.
    EveryReason,
}

/// Explains any number of pods and workloads against one cluster.
pub struct Explainer<'c> {
    pub state: State<'c>,
    pub(crate) advisor: Advisor<'c>,
    pub(crate) gaps: InputGaps,
}

impl<'c> Explainer<'c> {
    /// `known` gives the zones' names and IDs, where nodes do not show them.
    pub fn new(cluster: &'c Cluster, known: &zonewise_model::state::ControllerState) -> Self {
        let survey = Survey::new(&cluster.nodes, known);
        let state = State::new(cluster, &survey);
        Self {
            advisor: Advisor {
                hints: Hints::new(&cluster.nodes, survey.table.clone()),
                missing_labels: survey.missing_zone_labels(),
            },
            gaps: InputGaps::new(&state),
            state,
        }
    }

    /// Says that the cluster holds all pods only for `nodes`. Room is then not judged on the others.
    #[must_use]
    pub fn with_pods_only_of(mut self, nodes: &[Str]) -> Self {
        self.state.partly_read = self.state.all_nodes();
        for node in nodes
            .iter()
            .filter_map(|name| self.state.cluster.node_index(name))
        {
            self.state.partly_read.remove(node.into());
        }
        self
    }

    /// The zones that were given, with those that the nodes show.
    pub fn zones(&self) -> &zonewise_model::ZoneTable {
        &self.state.zones.table
    }

    /// Subjects with equal keys get equal verdicts. `None` for one that is like no other.
    pub fn likeness(&self, subject: Subject<'c>) -> Option<Likeness> {
        subject.likeness(&self.state)
    }

    /// Whether [`Self::explain`] would find a cause. It is far quicker, and builds no text.
    pub fn is_stuck(&mut self, subject: Subject<'c>) -> bool {
        let (goal, missing) = self.worst_goal(subject);
        missing > 0 || self.replica_failure(&goal).is_some() || self.is_refused_out_of_sight(&goal)
    }

    /// The nodes that the scheduler accepts for one pod.
    pub fn fits(&mut self, subject: Subject<'c>) -> NodeSet {
        let (goal, _) = self.worst_goal(subject);
        self.one_pod(&goal, Detail::Summary).0
    }

    pub fn explain(&mut self, subject: Subject<'c>, detail: Detail) -> Verdict {
        let (mut goal, missing) = self.worst_goal(subject);
        if goal.question == Question::Waiting && missing > 0 {
            goal.rollout = Rollout::around(&self.state, &goal.first.pod);
        }
        let (fits, rejected) = self.one_pod(&goal, detail);
        let search = CureSearch {
            goal: &goal,
            advisor: &self.advisor,
            is_hypothetical: false,
        };
        let mut diagnosis = diagnose(&mut self.state, &search, &self.gaps, detail);
        let cures = search.prove(&mut self.state, diagnosis.proposals, missing);

        let cause = &mut diagnosis.cause;
        let reported = match (
            cause.as_ref().map(|cause| &cause.reason),
            self.replica_failure(&goal),
        ) {
            (Some(Reason::Refused(_)), _) | (Some(_), None) => None,
            (_, Some(failure)) => {
                cause.get_or_insert_with(|| Reason::ReplicaFailure.into());
                Some(format!("ReplicaFailure: {failure}"))
            }
            (None, None) => self
                .scheduling_failure(&goal)
                .map(|message| format!("PodScheduled is False: {message}")),
        };
        if cause.is_none() && self.is_refused_out_of_sight(&goal) {
            *cause = Some(Reason::OutOfSight.into());
        }
        Verdict {
            advice: Verdict::advice_from(&cures, &diagnosis.notes),
            replaces: match goal.question {
                Question::Replacement(old) => Some(self.state.pod(old).metadata.path()),
                _ => None,
            },
            replicas: match goal.question {
                Question::Replicas { wanted, running } => Some(Replicas {
                    wanted,
                    running,
                    outdated: goal.rollout.as_ref().map_or(0, |rollout| rollout.old.len()),
                    reachable: (running + goal.count() - missing).min(wanted),
                }),
                _ => None,
            },
            zones: diagnosis.grid.open_zones(),
            cause: diagnosis.cause,
            notes: diagnosis.notes,
            gaps: diagnosis.gaps,
            grid: diagnosis.grid,
            pools: diagnosis.pools,
            reported,
            cures,
            fits,
            rejected,
        }
    }

    /// The first of the subject's goals that falls short, and by how many pods. Else the first.
    fn worst_goal(&mut self, subject: Subject<'c>) -> (Goal, usize) {
        let state = &mut self.state;
        let mut goals = match subject {
            Subject::Workload(kind, workload) => goals_of(state, kind, workload),
            Subject::Pod(pod) => vec![Goal::of_pod(state, pod)],
        };
        let falls_short = |(position, goal): (usize, &Goal)| {
            Some((position, state.trial(|state| goal.run(state).missing))).filter(|(_, missing)| *missing > 0)
        };
        let (position, missing) = goals.iter().enumerate().find_map(falls_short).unwrap_or((0, 0));
        (goals.swap_remove(position), missing)
    }

    fn one_pod(&mut self, goal: &Goal, detail: Detail) -> (NodeSet, Vec<Rejection>) {
        self.state.trial(|state| {
            goal.clear_the_way_for_one(state);
            let findings = Findings::new(state, &goal.first);
            let mut rejected = Vec::new();
            for position in findings
                .schedulers_filters()
                .filter(|_| detail == Detail::EveryReason)
            {
                let nodes = findings.rejected_by(position);
                if !nodes.is_clear() {
                    rejected.extend(findings.filters[position].rejections(state, &nodes));
                }
            }
            (NodeSet::new(&state.names, findings.fits().ones()), rejected)
        })
    }

    /// With few rights, the scheduler's refusal outweighs what little could be checked.
    fn is_refused_out_of_sight(&self, goal: &Goal) -> bool {
        let cluster = self.state.cluster;
        let storage = [
            Kind::PersistentVolumeClaim,
            Kind::PersistentVolume,
            Kind::StorageClass,
        ];
        let has_few_rights = cluster.only_namespace_of(Kind::Pod).is_some()
            || storage.into_iter().any(|kind| cluster.was_refused(kind));
        has_few_rights && self.scheduling_failure(goal).is_some()
    }

    /// What a controller has recorded of pods that it could not create, while it still lacks some.
    fn replica_failure(&self, goal: &Goal) -> Option<&'c Str> {
        let cluster = self.state.cluster;
        let owner = goal
            .owner
            .as_ref()
            .filter(|_| matches!(goal.question, Question::Replicas { .. }))?;
        let hash = goal.first.pod.metadata.labels.get(TEMPLATE_HASH);
        let current = owner
            .replica_sets(cluster)
            .filter(|set| set.template_hash() == hash);
        owner
            .workload(cluster)
            .into_iter()
            .chain(current)
            .find_map(|workload| workload.replica_failure())
    }

    /// What the scheduler has recorded of the pod, or of one of the workload's.
    fn scheduling_failure(&self, goal: &Goal) -> Option<&str> {
        let waiting = goal
            .first
            .id
            .iter()
            .chain(&goal.leaving)
            .map(|pod| self.state.pod(*pod));
        waiting
            .filter(|pod| pod.is_unscheduled())
            .find_map(|pod| pod.unschedulable.as_deref())
    }
}
