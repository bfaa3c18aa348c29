//! The pods that a workload's controller would make next.

use std::sync::Arc;

use smol_str::format_smolstr;
use zonewise_model as model;
use zonewise_model::keys::TEMPLATE_HASH;
use zonewise_model::matcher::{NAME_FIELD, Requirement};
use zonewise_model::{
    ClaimSource, Kind, Labels, Meta, NodeSelector, NodeSelectorTerm, PodSpec, PodVolume, Str, Workload,
};

use super::owners::Owner;
use crate::admission;
use crate::candidate::Candidate;
use crate::state::{Nodes, PodId, State};

const REVISION_HASH: &str = "controller-revision-hash";
/// The value of a label that a controller has yet to make up.
const NEW: &str = "new";

#[derive(Clone, Copy, PartialEq)]
pub enum Revision {
    /// The template is the one that the controller has been working from.
    Current,
    New,
}

pub struct Controller<'s, 'c> {
    pub state: &'s State<'c>,
    pub owner: Owner,
    pub workload: &'c Workload,
    /// Its pods that have not finished.
    pub pods: Vec<PodId>,
    pub labels: Labels,
    spec: Arc<PodSpec>,
}

fn tolerate_as_a_daemon(spec: &mut PodSpec) {
    spec.tolerate_conditions("NoExecute", &["not-ready", "unreachable"], None);
    spec.tolerate_conditions(
        "NoSchedule",
        &[
            "disk-pressure",
            "memory-pressure",
            "pid-pressure",
            "unschedulable",
        ],
        None,
    );
    if spec.host_network {
        spec.tolerate_conditions("NoSchedule", &["network-unavailable"], None);
    }
}

impl<'s, 'c> Controller<'s, 'c> {
    pub fn new(state: &'s State<'c>, kind: Kind, workload: &'c Workload, revision: Revision) -> Self {
        let owner = Owner::new(kind, &workload.metadata);
        let pods = if kind == Kind::CronJob {
            Vec::new()
        } else {
            owner.pods(state)
        };
        let mut spec = PodSpec::clone(&workload.template().spec);
        admission::complete(state, &owner.namespace, &mut spec);
        if kind == Kind::DaemonSet {
            // Its controller picks the nodes before admission, so a toleration from there opens none.
            spec.tolerations.clone_from(&workload.template().spec.tolerations);
            tolerate_as_a_daemon(&mut spec);
        }
        let labels = workload.template().metadata.labels.clone();
        let mut controller = Self {
            state,
            owner,
            workload,
            pods,
            labels,
            spec: Arc::new(spec),
        };
        controller.labels = controller.labels.with(controller.own_labels(revision));
        controller
    }

    /// The labels that the controller adds, which `matchLabelKeys` can read.
    fn own_labels(&self, revision: Revision) -> Vec<(&'static str, Str)> {
        let unless_set = |key, value: &Str| (key, self.labels.get(key).unwrap_or(value).clone());
        let job_labels = |name: &Str| {
            let names = ["job-name", "batch.kubernetes.io/job-name"].map(|key| unless_set(key, name));
            let uids = ["controller-uid", "batch.kubernetes.io/controller-uid"]
                .map(|key| unless_set(key, &NEW.into()));
            [names, uids].concat()
        };
        let current_revision = || {
            let recorded =
                Some(&self.workload.status.update_revision).filter(|revision| !revision.is_empty());
            recorded
                .or_else(|| self.newest_label(REVISION_HASH))
                .cloned()
                .unwrap_or(NEW.into())
        };
        match self.owner.kind {
            Kind::Deployment if revision == Revision::New => vec![(TEMPLATE_HASH, NEW.into())],
            Kind::StatefulSet | Kind::DaemonSet if revision == Revision::New => {
                vec![(REVISION_HASH, NEW.into())]
            }
            Kind::Deployment => vec![(TEMPLATE_HASH, self.template_hash())],
            Kind::StatefulSet | Kind::DaemonSet => vec![(REVISION_HASH, current_revision())],
            Kind::Job => job_labels(&self.owner.name),
            Kind::CronJob => job_labels(&format_smolstr!("{}-{NEW}", self.owner.name)),
            _ => Vec::new(),
        }
    }

    fn template_hash(&self) -> Str {
        let sets: Vec<&Workload> = self.owner.replica_sets(self.state.cluster).collect();
        let hash = match sets
            .iter()
            .filter(|set| self.workload.spec.paused || set.has_template_of(self.workload))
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
        pods.max_by_key(|pod| pod.is_unscheduled())?
            .metadata
            .labels
            .get(key)
    }

    pub fn is_current(&self, pod: PodId) -> bool {
        let hash = self.state.pod(pod).metadata.labels.get(TEMPLATE_HASH);
        self.owner.kind != Kind::Deployment || hash.is_none() || hash == self.labels.get(TEMPLATE_HASH)
    }

    fn pod(&self, name: Str, labels: Labels, spec: Arc<PodSpec>) -> Candidate {
        let owner = model::OwnerReference {
            api_version: self.owner.kind.api_version().into(),
            kind: self.owner.kind.name().into(),
            name: self.owner.name.clone(),
            controller: true,
            ..Default::default()
        };
        let namespace = self.owner.namespace.clone();
        Candidate::new(
            self.state,
            Meta {
                name,
                namespace,
                labels,
                owner_references: [owner].into(),
                ..Meta::default()
            },
            spec,
        )
    }

    pub fn next_pod(&self) -> Candidate {
        self.pod(
            format_smolstr!("{}-{NEW}", self.owner.name),
            self.labels.clone(),
            self.spec.clone(),
        )
    }

    /// A StatefulSet's pod takes up the claims that its ordinal left behind, or else gets new ones.
    pub fn pod_of(&self, ordinal: usize) -> Candidate {
        let name = format_smolstr!("{}-{ordinal}", self.owner.name);
        let templates = &self.workload.spec.volume_claim_templates;
        let claim_name =
            |template: &model::ClaimTemplate| format_smolstr!("{}-{name}", template.metadata.name);
        let mut spec = PodSpec::clone(&self.spec);
        for template in templates {
            spec.volumes
                .retain(|volume| volume.name != template.metadata.name);
            spec.volumes.push(PodVolume {
                name: template.metadata.name.clone(),
                persistent_volume_claim: Some(ClaimSource {
                    claim_name: claim_name(template),
                }),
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
            if !has_unread_claims
                && self
                    .state
                    .claim(&self.owner.namespace, &claim_name(template))
                    .is_none()
            {
                pod.add_claim(self.state, claim_name(template), template);
            }
        }
        pod
    }

    /// The nodes that a DaemonSet's selector and tolerations allow.
    pub fn daemon_nodes(&self) -> Nodes {
        // The controller does not see the selector that a RuntimeClass adds.
        let mut nodes = self
            .state
            .matching(&self.workload.template().spec.required_nodes());
        nodes.difference_with(&self.state.repelling(&self.spec));
        nodes
    }

    pub fn daemon_on(&self, node: &Str) -> Candidate {
        let term = NodeSelectorTerm {
            match_fields: vec![Requirement::one_of(NAME_FIELD, [node.clone()])],
            ..Default::default()
        };
        let mut spec = PodSpec::clone(&self.spec);
        spec.affinity.get_or_insert_default().node_affinity.required = Some(NodeSelector {
            node_selector_terms: vec![term],
        });
        self.pod(
            format_smolstr!("{}-{node}", self.owner.name),
            self.labels.clone(),
            Arc::new(spec),
        )
    }
}
