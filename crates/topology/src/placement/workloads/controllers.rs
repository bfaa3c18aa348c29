//! The pods that a workload's controller would make next.

use std::sync::Arc;

use smol_str::format_smolstr;

use super::owners::Owner;
use super::{Rollout, admission};
use crate::Str;
use crate::keys::TEMPLATE_HASH;
use crate::matcher::{NAME_FIELD, Requirement};
use crate::model::{
    self, ClaimSource, Kind, Labels, Meta, NodeSelector, NodeSelectorTerm, PodSpec, PodVolume, Workload,
};
use crate::placement::candidate::Candidate;
use crate::placement::goal::{Arrivals, Goal, Question};
use crate::placement::state::{Place, PodId, State};

const REVISION_HASH: &str = "controller-revision-hash";
/// The value of a label that a controller has yet to make up.
const NEW: &str = "new";
/// No cluster runs more, so further replicas change no verdict.
const MOST_PODS: usize = 150_001;
/// Of a workload that has all its replicas, this many are tried for replacement.
const MOST_REPLACEMENTS: usize = 50;

struct Controller<'s, 'c> {
    state: &'s State<'c>,
    owner: Owner,
    workload: &'c Workload,
    /// Its pods that have not finished.
    pods: Vec<PodId>,
    labels: Labels,
    spec: Arc<PodSpec>,
}

/// The questions to ask of a workload. It is stuck if any of them is.
pub fn goal_of<'c>(state: &State<'c>, kind: Kind, workload: &'c Workload) -> Vec<Goal> {
    let owner = Owner::new(kind, &workload.metadata);
    let pods = if kind == Kind::CronJob { Vec::new() } else { owner.pods(state) };
    let mut spec = PodSpec::clone(&workload.template().spec);
    if kind == Kind::DaemonSet {
        tolerate_as_a_daemon(&mut spec);
    }
    admission::complete(state, &owner.namespace, &mut spec);
    let labels = workload.template().metadata.labels.clone();
    let mut controller = Controller { state, owner, workload, pods, labels, spec: Arc::new(spec) };
    controller.labels = controller.labels.with(controller.own_labels());
    let mut goals = match kind {
        Kind::DaemonSet => vec![controller.daemon_set()],
        Kind::StatefulSet => controller.stateful_set(),
        _ => controller.alike_replicas(),
    };
    // Webhooks may have made more of a real pod than its template shows.
    let is_stuck_copy = |pod: &&PodId| state.pod(**pod).is_unscheduled() && controller.is_current(**pod);
    goals.extend(controller.pods.iter().find(is_stuck_copy).map(|pod| Goal::of_pod(state, state.pod(*pod))));
    goals
}

fn tolerate_as_a_daemon(spec: &mut PodSpec) {
    spec.tolerate_conditions("NoExecute", &["not-ready", "unreachable"]);
    spec.tolerate_conditions(
        "NoSchedule",
        &["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"],
    );
    if spec.host_network {
        spec.tolerate_conditions("NoSchedule", &["network-unavailable"]);
    }
}

impl Controller<'_, '_> {
    /// The labels that the controller adds, which `matchLabelKeys` can read.
    fn own_labels(&self) -> Vec<(&'static str, Str)> {
        let unless_set = |key, value: &Str| (key, self.labels.get(key).unwrap_or(value).clone());
        let job_labels = |name: &Str| {
            let names = ["job-name", "batch.kubernetes.io/job-name"].map(|key| unless_set(key, name));
            let uids = ["controller-uid", "batch.kubernetes.io/controller-uid"]
                .map(|key| unless_set(key, &NEW.into()));
            [names, uids].concat()
        };
        let revision = || {
            let recorded =
                Some(&self.workload.status.update_revision).filter(|revision| !revision.is_empty());
            recorded.or_else(|| self.newest_label(REVISION_HASH)).cloned().unwrap_or(NEW.into())
        };
        match self.owner.kind {
            Kind::Deployment => vec![(TEMPLATE_HASH, self.template_hash())],
            Kind::StatefulSet | Kind::DaemonSet => vec![(REVISION_HASH, revision())],
            Kind::Job => job_labels(&self.owner.name),
            Kind::CronJob => job_labels(&format_smolstr!("{}-{NEW}", self.owner.name)),
            _ => Vec::new(),
        }
    }

    fn template_hash(&self) -> Str {
        let sets: Vec<&Workload> = self.owner.replica_sets(self.state.cluster).collect();
        let hash = match sets
            .iter()
            .filter(|set| set.has_template_of(self.workload))
            .max_by_key(|set| set.revision())
        {
            Some(current) => current.template_hash(),
            None if sets.is_empty() => self.newest_label(TEMPLATE_HASH),
            None => None,
        };
        hash.cloned().unwrap_or(NEW.into())
    }

    /// With no record of revisions, a pod that still waits is taken to be of the newest.
    fn newest_label(&self, key: &str) -> Option<&Str> {
        let pods = self.pods.iter().map(|pod| self.state.pod(*pod));
        pods.max_by_key(|pod| pod.is_unscheduled())?.metadata.labels.get(key)
    }

    fn is_current(&self, pod: PodId) -> bool {
        let hash = self.state.pod(pod).metadata.labels.get(TEMPLATE_HASH);
        self.owner.kind != Kind::Deployment || hash.is_none() || hash == self.labels.get(TEMPLATE_HASH)
    }

    fn running(&self) -> Vec<PodId> {
        self.pods.iter().copied().filter(|pod| self.state.pod(*pod).is_running()).collect()
    }

    /// Its pods that wait: those made here take their place.
    fn waiting(&self) -> Vec<PodId> {
        self.pods.iter().copied().filter(|pod| self.state.place(*pod) == Place::Waiting).collect()
    }

    fn pod(&self, name: Str, labels: Labels, spec: Arc<PodSpec>) -> Candidate {
        let owner = model::Owner {
            api_version: self.owner.kind.api_version().into(),
            kind: self.owner.kind.name().into(),
            name: self.owner.name.clone(),
            controller: true,
            ..Default::default()
        };
        let namespace = self.owner.namespace.clone();
        Candidate::new(
            self.state,
            Meta { name, namespace, labels, owner_references: [owner].into(), ..Meta::default() },
            spec,
        )
    }

    fn next_pod(&self) -> Candidate {
        self.pod(format_smolstr!("{}-{NEW}", self.owner.name), self.labels.clone(), self.spec.clone())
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
        let current: Vec<PodId> = running.iter().copied().filter(|pod| self.is_current(*pod)).collect();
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
        let question = Question::Replicas { wanted, running: current.len() };
        let arrivals = Arrivals::Copies((wanted - current.len()).min(MOST_PODS));
        let hash = self.labels.get(TEMPLATE_HASH).filter(|_| self.owner.kind == Kind::Deployment);
        let rollout = hash.and_then(|hash| Rollout::new(self.state, Some(self.workload), &running, hash));
        vec![Goal { rollout, ..self.goal(question, self.waiting(), self.next_pod(), arrivals) }]
    }

    fn stateful_set(&self) -> Vec<Goal> {
        let wanted = self.workload.replicas().max(1);
        let first = self.workload.spec.ordinals.start as usize;
        let ordinals = first..first + wanted.min(MOST_PODS);
        let existing = |ordinal: usize| {
            let pod = self.state.pod_named(&self.owner.namespace, &format!("{}-{ordinal}", self.owner.name));
            pod.filter(|pod| self.state.place(*pod) != Place::Gone)
        };
        let running = |ordinal: usize| existing(ordinal).filter(|pod| self.state.pod(*pod).is_running());
        let missing: Vec<usize> = ordinals.clone().filter(|ordinal| running(*ordinal).is_none()).collect();
        let Some(next) = missing.first() else {
            let replace = |ordinal| Some(self.replacing(running(ordinal)?, self.pod_of(ordinal)));
            return ordinals.rev().take(MOST_REPLACEMENTS).filter_map(replace).collect();
        };
        let mut arrivals: Vec<Candidate> = missing.iter().map(|ordinal| self.pod_of(*ordinal)).collect();
        // A pod that its old claims pin must not lose its place to one that could go anywhere.
        arrivals.sort_by_key(|pod| pod.new_claims.len());
        let question = Question::Replicas { wanted, running: ordinals.len() - missing.len() };
        let leaving = missing.iter().filter_map(|ordinal| existing(*ordinal)).collect();
        vec![self.goal(question, leaving, self.pod_of(*next), Arrivals::Each(arrivals))]
    }

    /// A StatefulSet's pod takes up the claims that its ordinal left behind, or else gets new ones.
    fn pod_of(&self, ordinal: usize) -> Candidate {
        let name = format_smolstr!("{}-{ordinal}", self.owner.name);
        let templates = &self.workload.spec.volume_claim_templates;
        let claim_name =
            |template: &model::ClaimTemplate| format_smolstr!("{}-{name}", template.metadata.name);
        let mut spec = PodSpec::clone(&self.spec);
        for template in templates {
            spec.volumes.retain(|volume| volume.name != template.metadata.name);
            spec.volumes.push(PodVolume {
                name: template.metadata.name.clone(),
                persistent_volume_claim: Some(ClaimSource { claim_name: claim_name(template) }),
                ..PodVolume::default()
            });
        }
        let labels = self.labels.with([
            ("statefulset.kubernetes.io/pod-name", name.clone()),
            ("apps.kubernetes.io/pod-index", format_smolstr!("{ordinal}")),
        ]);
        let mut pod = self.pod(name.clone(), labels, Arc::new(spec));
        // Where claims were not read, a pod that exists shows that its own do too.
        let has_unread_claims = !self.state.cluster.has_read(Kind::PersistentVolumeClaim)
            && self.state.pod_named(&self.owner.namespace, &name).is_some();
        for template in templates {
            if !has_unread_claims && self.state.claim(&self.owner.namespace, &claim_name(template)).is_none()
            {
                pod.add_claim(self.state, claim_name(template), template);
            }
        }
        pod
    }

    /// One pod for each node that its selector and tolerations allow, and that has none.
    fn daemon_set(&self) -> Goal {
        let state = self.state;
        let mut nodes = state.matching(&self.spec.required_nodes());
        nodes.difference_with(&state.repelling(&self.spec));
        let wanted = nodes.count_ones(..);
        let running = self.running();
        for (_, node) in state.placed(&running) {
            nodes.remove(node);
        }
        let question = Question::Replicas { wanted, running: wanted - nodes.count_ones(..) };
        let arrivals = match wanted {
            0 => Arrivals::Copies(1),
            _ => Arrivals::Each(nodes.ones().map(|node| self.daemon_on(state.node(node).name())).collect()),
        };
        self.goal(
            question,
            self.pods.iter().copied().filter(|pod| !running.contains(pod)).collect(),
            self.next_pod(),
            arrivals,
        )
    }

    fn daemon_on(&self, node: &Str) -> Candidate {
        let term = NodeSelectorTerm {
            match_fields: vec![Requirement::one_of(NAME_FIELD, [node.clone()])],
            ..Default::default()
        };
        let mut spec = PodSpec::clone(&self.spec);
        spec.affinity.get_or_insert_default().node_affinity.required =
            Some(NodeSelector { node_selector_terms: vec![term] });
        self.pod(format_smolstr!("{}-{node}", self.owner.name), self.labels.clone(), Arc::new(spec))
    }
}
