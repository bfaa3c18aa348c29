//! Whether one pod or workload starts, why not, and what would help.

pub(crate) mod diagnosis;
pub mod grid;
mod notes;
mod observed;
pub(crate) mod subject;
pub(crate) mod verdict;

use itertools::Itertools;
use zonewise_model::{Cluster, Kind, NodeSet, Pod, Rejection, Str};
use zonewise_simulator::filters::Findings;
use zonewise_simulator::goal::{Goal, Question, Rollout, goals_of};
use zonewise_simulator::state::State;
use zonewise_topology::hints::Hints;
use zonewise_topology::labelling::Survey;

use crate::cures::{Advisor, CureSearch};
use crate::gaps::{self, InputGaps};
use crate::symptoms::Observation;
use crate::{
    Accepted, Answer, Cause, Likeness, Reason, Replicas, Subject, Symptom, Verdict, ZoneOutage, symptoms,
};
use diagnosis::diagnose;
use observed::{ModelsPart, Observed};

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

    #[must_use]
    pub fn accepting(mut self, accepted: Accepted) -> Self {
        self.gaps.accepted = accepted;
        self
    }

    /// The zones that are down or shifted away from.
    pub fn outages(&self) -> Vec<ZoneOutage> {
        self.state
            .outages
            .iter()
            .map(|outage| ZoneOutage::new(&self.state, outage))
            .collect()
    }

    /// Whether the pod is unscheduled, stuck before its first start or stuck terminating, or could be for all that can be seen.
    pub fn needs_attention(&self, pod: &Pod) -> bool {
        let (state, metadata) = (&self.state, &pod.metadata);
        let is_stuck = || {
            state
                .pod_named(&metadata.namespace, &metadata.name)
                .is_some_and(|pod| symptoms::of_pod(state, pod).is_some())
        };
        let is_hidden = || {
            gaps::in_evidence_of(state.cluster, pod)
                .is_some_and(|gap| self.gaps.gap(state.cluster, gap).withholds)
        };
        pod.is_unscheduled() || (pod.is_in_transit() && (is_stuck() || is_hidden()))
    }

    /// The zones that were given, with those that the nodes show.
    pub fn zones(&self) -> &zonewise_model::ZoneTable {
        &self.state.zones.table
    }

    /// Subjects with equal keys get equal verdicts. `None` for one that is like no other.
    pub fn likeness(&self, subject: Subject<'c>) -> Option<Likeness> {
        subject.likeness(&self.state)
    }

    /// The `verdict` of [`Self::explain`]. It is far quicker.
    pub fn answer(&mut self, subject: Subject<'c>) -> Answer {
        let (goal, missing) = self.worst_goal(subject);
        if missing > 0 || observed::observe(&self.state, subject, &goal).is_some() {
            return Answer::Fail;
        }
        self.state.trial(|state| {
            state.heed_outages();
            goal.clear_the_way_for_one(state);
            Answer::new(
                false,
                &self
                    .gaps
                    .of_goal(state, &goal, &goal.first, &Findings::new(state, &goal.first)),
            )
        })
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
        let (diagnosis, proven) = self.state.trial(|state| {
            state.heed_outages();
            let mut diagnosis = diagnose(state, &search, &self.gaps, detail);
            let proven = search.prove(state, std::mem::take(&mut diagnosis.proposals), missing);
            (diagnosis, proven)
        });
        let mut verdict = Verdict {
            verdict: Answer::Pass,
            advice: Vec::new(),
            stuck_pod: None,
            evidence: diagnosis.evidence,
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
            reported: None,
            cures: diagnosis.unproven.around(proven),
            fits,
            rejected,
        };
        if let Some(observed) = observed::observe(&self.state, subject, &goal) {
            self.weigh(&mut verdict, subject, &goal, observed);
        }
        verdict
            .notes
            .extend(notes::of_subject(&self.state, subject).filter(|_| verdict.cause.is_none()));
        verdict.verdict = Answer::new(verdict.cause.is_some(), &verdict.gaps);
        verdict.advice = Verdict::advice_from(&verdict.cures, &verdict.notes);
        verdict
    }

    /// Brings what was observed into the model's verdict.
    fn weigh(&self, verdict: &mut Verdict, subject: Subject<'c>, goal: &Goal, observed: Observed) {
        let part = verdict.cause.as_ref().map_or(ModelsPart::None, |cause| {
            observed.models_part(&self.state, goal, cause)
        });
        let Observed {
            pod,
            observation:
                Observation {
                    mut cause,
                    evidence,
                    cures,
                },
        } = observed;
        let pod = pod
            .filter(|_| matches!(subject, Subject::Workload(..)))
            .map(|pod| self.state.pod(pod).metadata.path());
        verdict.reported = match (&cause.reason, evidence.first()) {
            (_, None) => None,
            _ if part == ModelsPart::Explains => None,
            (Reason::Observed(Symptom::SchedulerRefused), Some(refusal)) => {
                Some(format!("PodScheduled is False: {}", refusal.message))
            }
            (Reason::ReplicaFailure | Reason::Refused(_), Some(failure)) => {
                Some(format!("ReplicaFailure: {}", failure.message))
            }
            _ => None,
        };
        if cause.reason == Symptom::SchedulerRefused.into() && self.has_few_rights() {
            cause.reason = Reason::OutOfSight;
        }
        let of_model = std::mem::take(&mut verdict.evidence);
        let is_relevant = part != ModelsPart::None || !cause.is_past_scheduling();
        let (first, second) = if matches!(part, ModelsPart::LeadsAnother | ModelsPart::Explains) {
            (of_model, evidence)
        } else {
            (evidence, if is_relevant { of_model } else { Vec::new() })
        };
        verdict.evidence = first.into_iter().chain(second).unique().collect();
        verdict.cause = match part {
            ModelsPart::Explains => return,
            ModelsPart::LeadsAnother => {
                let link = pod.map_or("Besides,".into(), |pod| format!("Besides, {pod} is stuck:"));
                verdict.cause = verdict
                    .cause
                    .take()
                    .map(|own| own.followed_by(&link, Some(cause)));
                return;
            }
            ModelsPart::Follows => {
                Some(cause.followed_by("A new pod would be stuck too:", verdict.cause.take()))
            }
            ModelsPart::None => Some(cause),
        };
        // The rest of the verdict is about placing another pod.
        (verdict.cures, verdict.stuck_pod, verdict.pools) = (cures, pod, Vec::new());
        if verdict.cause.as_ref().is_some_and(Cause::is_past_scheduling) {
            verdict.notes.clear();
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

    fn has_few_rights(&self) -> bool {
        let cluster = self.state.cluster;
        let storage = [
            Kind::PersistentVolumeClaim,
            Kind::PersistentVolume,
            Kind::StorageClass,
        ];
        cluster.only_namespace_of(Kind::Pod).is_some()
            || storage.into_iter().any(|kind| cluster.was_refused(kind))
    }
}
