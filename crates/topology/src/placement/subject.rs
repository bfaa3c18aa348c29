use std::sync::Arc;

use smol_str::format_smolstr;

use crate::Str;
use crate::matcher::Selector;
use crate::model::{
    ClaimSource, ClaimTemplate, Cluster, EphemeralSource, Kind, Labels, Pod, PodSpec, PodVolume, Toleration,
    Workload,
};

const TEMPLATE_HASH: &str = "pod-template-hash";

/// What is to be placed: a waiting pod, a bound pod's replacement, or a workload's next pod.
#[derive(Clone, Debug)]
pub struct Subject<'a> {
    pub(super) title: String,
    pub(super) namespace: Str,
    pub(super) labels: Labels,
    pub(super) spec: Arc<PodSpec>,
    /// `None` for a template.
    pub(super) pod: Option<&'a Pod>,
    /// The pods that give way to this one, and so do not count against it.
    pub(super) replaces: Vec<&'a Pod>,
}

impl<'a> Subject<'a> {
    /// A pod. If it is bound, the question is where its replacement could go.
    pub fn pod(pod: &'a Pod) -> Self {
        Self {
            title: pod.metadata.path(),
            namespace: pod.metadata.namespace.clone(),
            labels: pod.metadata.labels.clone(),
            spec: pod.spec.clone(),
            pod: Some(pod),
            replaces: if pod.is_bound() { vec![pod] } else { Vec::new() },
        }
    }

    /// The next pod that a workload would make, with what its controller and the API server add.
    pub fn template(cluster: &'a Cluster, kind: Kind, workload: &'a Workload) -> Self {
        let (namespace, name) = (&workload.metadata.namespace, &workload.metadata.name);
        let owns = |metadata: &crate::model::Meta| {
            let is_this =
                |owner: &crate::model::Owner| owner.workload_kind() == Some(kind) && owner.name == *name;
            metadata.namespace == *namespace && metadata.controller().is_some_and(is_this)
        };
        let mut spec = PodSpec::clone(&workload.template().spec);
        let mut labels = workload.template().metadata.labels.clone();
        let mut replaces = Vec::new();
        tolerate(&mut spec, "NoExecute", &["not-ready", "unreachable"]);
        match kind {
            Kind::DaemonSet => {
                tolerate(
                    &mut spec,
                    "NoSchedule",
                    &["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"],
                );
                if spec.host_network {
                    tolerate(&mut spec, "NoSchedule", &["network-unavailable"]);
                }
                replaces = cluster.pods.iter().filter(|pod| owns(&pod.metadata)).collect();
            }
            Kind::Deployment => {
                let sets = cluster.workloads_of(Kind::ReplicaSet).iter().filter(|set| owns(&set.metadata));
                let current = sets
                    .filter(|set| set.template().spec == workload.template().spec)
                    .max_by_key(|set| set.revision());
                let hash = current.and_then(|set| set.template().metadata.labels.get(TEMPLATE_HASH));
                labels = labels.with([(TEMPLATE_HASH, hash.map_or("new", Str::as_str))]);
            }
            Kind::StatefulSet => {
                let mut names = (u64::from(workload.spec.ordinals.start)..)
                    .map(|ordinal| format_smolstr!("{name}-{ordinal}"));
                let next = names
                    .find(|pod| cluster.pod(namespace, pod).is_none_or(|pod| !pod.is_bound()))
                    .unwrap_or_default();
                for template in &workload.spec.volume_claim_templates {
                    spec.volumes.retain(|volume| volume.name != template.metadata.name);
                    spec.volumes.push(claimed_volume(cluster, namespace, &next, template));
                }
            }
            _ => {}
        }
        let title = format!("{kind}/{}", workload.metadata.path());
        Self { title, namespace: namespace.clone(), labels, spec: Arc::new(spec), pod: None, replaces }
    }

    /// `namespace/name` for a pod, and `Kind/namespace/name` for a template.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// The pods that the subject's own spread and affinity rules ask about, by label.
    pub fn pod_selectors(&self) -> Vec<Selector> {
        let spreads = self.spec.topology_spread_constraints.iter().filter(|spread| spread.is_required());
        spreads
            .map(|spread| spread.selector(&self.labels))
            .chain(self.spec.required_pod_terms().map(|term| term.selector(&self.labels)))
            .collect()
    }

    pub(super) fn bound_to(&self) -> Option<&Str> {
        self.pod.filter(|pod| pod.is_bound()).map(|pod| &pod.node)
    }

    /// Whether `other` is still there once the subject is placed.
    pub(super) fn coexists_with(&self, other: &Pod) -> bool {
        // Pods are sorted in one list, so their addresses are too.
        self.pod.is_none_or(|pod| !std::ptr::eq(pod, other))
            && self
                .replaces
                .binary_search_by_key(&std::ptr::from_ref(other), |pod| std::ptr::from_ref(*pod))
                .is_err()
    }

    /// Subjects with equal keys get equal verdicts. `None` where the pod's identity plays a part.
    pub(super) fn twin_key(&self) -> Option<(Str, Labels, Arc<PodSpec>)> {
        let pod = self.pod.filter(|pod| pod.is_unscheduled() && pod.nominated_node.is_empty())?;
        let has_own_claim = pod.spec.volumes.iter().any(|volume| volume.ephemeral.is_some());
        (!has_own_claim).then(|| (self.namespace.clone(), self.labels.clone(), self.spec.clone()))
    }
}

fn tolerate(spec: &mut PodSpec, effect: &str, conditions: &[&str]) {
    spec.tolerations.extend(conditions.iter().map(|condition| Toleration {
        key: format_smolstr!("node.kubernetes.io/{condition}"),
        operator: "Exists".into(),
        value: Str::default(),
        effect: effect.into(),
    }));
}

/// A StatefulSet's pod takes up the claim that its ordinal left behind, or else gets a new one.
fn claimed_volume(cluster: &Cluster, namespace: &str, pod: &str, template: &ClaimTemplate) -> PodVolume {
    let name = template.metadata.name.clone();
    let claim_name = format_smolstr!("{name}-{pod}");
    if cluster.claim(namespace, &claim_name).is_some() {
        return PodVolume {
            name,
            persistent_volume_claim: Some(ClaimSource { claim_name }),
            ..Default::default()
        };
    }
    PodVolume {
        name,
        ephemeral: Some(Box::new(EphemeralSource { volume_claim_template: template.clone() })),
        ..Default::default()
    }
}
