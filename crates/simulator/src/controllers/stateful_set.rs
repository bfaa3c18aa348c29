//! Keeps a pod, and its claims, for each ordinal.

use std::sync::Arc;

use foldhash::HashMap;
use smol_str::format_smolstr;
use zonewise_model::{ClaimSource, ClaimTemplate, Kind, PodSpec, PodVolume, Str, Workload};

use super::{Controller, Editing, MOST_PODS, PodMaker, Replaces, Revision, RollingUpdate, Slot, Wants};
use crate::candidate::Candidate;
use crate::state::PodId;

pub struct StatefulSet;

impl Controller for StatefulSet {
    fn wants(&self, workload: &Workload) -> Wants {
        Wants::Replicas(workload.replicas())
    }

    fn replaces(&self, workload: Option<&Workload>) -> Replaces {
        // OrderedReady is the default.
        let in_order = workload.is_none_or(|set| set.spec.pod_management_policy != "Parallel");
        Replaces::WhenGone { in_order }
    }

    fn rolling_update(&self, workload: &Workload) -> Option<RollingUpdate> {
        RollingUpdate::in_place(Kind::StatefulSet, workload, workload.replicas())
    }

    fn editing(&self) -> Editing {
        Editing::KeepsWaitingPods
    }

    fn labels(&self, maker: &PodMaker<'_>, revision: Revision) -> Vec<(&'static str, Str)> {
        vec![maker.revision_label(revision)]
    }

    fn slots(&self, maker: &PodMaker<'_>) -> Option<Vec<Slot>> {
        let with_ordinal = |pod: &PodId| Some((maker.state.pod(*pod).ordinal()?, *pod));
        let pods: HashMap<usize, PodId> = maker.pods.iter().filter_map(with_ordinal).collect();
        let ordinals =
            (maker.workload.spec.ordinals.start as usize..).take(maker.workload.replicas().min(MOST_PODS));
        Some(
            ordinals
                .map(|number| Slot {
                    number,
                    pod: pods.get(&number).copied(),
                })
                .collect(),
        )
    }

    /// It takes up the claims that its ordinal left behind, or else gets new ones.
    fn pod_for(&self, maker: &PodMaker<'_>, Slot { number, .. }: Slot) -> Candidate {
        let name = format_smolstr!("{}-{number}", maker.owner.name);
        let templates = &maker.workload.spec.volume_claim_templates;
        let claim_name = |template: &ClaimTemplate| format_smolstr!("{}-{name}", template.metadata.name);
        let mut spec = PodSpec::clone(&maker.spec);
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
        let labels = maker.labels.with([
            ("statefulset.kubernetes.io/pod-name", name.clone()),
            ("apps.kubernetes.io/pod-index", format_smolstr!("{number}")),
        ]);
        let mut pod = maker.pod(name.clone(), labels, Arc::new(spec));
        // Where claims were not read, a pod that exists shows that its own do too.
        let has_unread_claims = !maker.state.cluster.has_read(Kind::PersistentVolumeClaim)
            && maker.state.pod_named(&maker.owner.namespace, &name).is_some();
        for template in templates {
            if !has_unread_claims
                && maker
                    .state
                    .claim(&maker.owner.namespace, &claim_name(template))
                    .is_none()
            {
                pod.add_claim(maker.state, claim_name(template), template);
            }
        }
        pod
    }
}
