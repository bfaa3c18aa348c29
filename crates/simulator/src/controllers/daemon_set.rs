//! Keeps a pod on each node that its selector and tolerations allow.

use std::sync::Arc;

use foldhash::HashMap;
use smol_str::format_smolstr;
use zonewise_model::matcher::{NAME_FIELD, Requirement};
use zonewise_model::{Kind, NodeSelector, NodeSelectorTerm, PodSpec, Str, Workload};

use super::{Controller, Editing, PodMaker, Replaces, Revision, RollingUpdate, Slot, Wants};
use crate::candidate::Candidate;
use crate::state::{NodeId, PodId};

pub struct DaemonSet;

impl Controller for DaemonSet {
    fn wants(&self, _: &Workload) -> Wants {
        Wants::OnePerNode
    }

    fn replaces(&self, _: Option<&Workload>) -> Replaces {
        Replaces::OnItsNode
    }

    fn rolling_update(&self, workload: &Workload) -> Option<RollingUpdate> {
        RollingUpdate::in_place(Kind::DaemonSet, workload, 1)
    }

    fn editing(&self) -> Editing {
        Editing::ReplacesWaitingPods
    }

    fn labels(&self, maker: &PodMaker<'_>, revision: Revision) -> Vec<(&'static str, Str)> {
        vec![maker.revision_label(revision)]
    }

    fn adapt(&self, template: &PodSpec, spec: &mut PodSpec) {
        // It picks the nodes before admission, so a toleration from there opens none.
        spec.tolerations.clone_from(&template.tolerations);
        spec.tolerate_conditions("NoExecute", &["not-ready", "unreachable"], None);
        let conditions = [
            "disk-pressure",
            "memory-pressure",
            "pid-pressure",
            "unschedulable",
        ];
        spec.tolerate_conditions("NoSchedule", &conditions, None);
        if spec.host_network {
            spec.tolerate_conditions("NoSchedule", &["network-unavailable"], None);
        }
    }

    fn slots(&self, maker: &PodMaker<'_>) -> Option<Vec<Slot>> {
        let state = maker.state;
        // It does not see the selector that a RuntimeClass adds.
        let mut nodes = state.matching(&maker.workload.template().spec.required_nodes());
        nodes.difference_with(&state.repelling(&maker.spec));
        let mut pods = HashMap::<NodeId, PodId>::default();
        for (pod, node) in state.placed(&maker.pods) {
            // A node can also have one that is on its way out.
            if state.pod(pod).is_running() || !pods.contains_key(&node) {
                pods.insert(node, pod);
            }
        }
        Some(
            nodes
                .ones()
                .map(|node| Slot {
                    number: node.index(),
                    pod: pods.get(&node).copied(),
                })
                .collect(),
        )
    }

    fn pod_for(&self, maker: &PodMaker<'_>, slot: Slot) -> Candidate {
        let node = maker.state.node(NodeId::new(slot.number)).name();
        let term = NodeSelectorTerm {
            match_fields: vec![Requirement::one_of(NAME_FIELD, [node.clone()])],
            ..Default::default()
        };
        let mut spec = PodSpec::clone(&maker.spec);
        spec.affinity.get_or_insert_default().node_affinity.required = Some(NodeSelector {
            node_selector_terms: vec![term],
        });
        maker.pod(
            format_smolstr!("{}-{node}", maker.owner.name),
            maker.labels.clone(),
            Arc::new(spec),
        )
    }
}
