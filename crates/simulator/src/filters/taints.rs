//! Cordons and taints.

use std::collections::BTreeSet;
use std::sync::Arc;

use zonewise_model::rejection::{self, Reason};
use zonewise_model::{PodSpec, Rejection, Taint, text};

use super::{Constraint, Rule};
use crate::candidate::Candidate;
use crate::state::{NodeId, Nodes, State};

pub struct Cordon;

impl Cordon {
    /// Kubernetes puts this taint on a cordoned node.
    pub const TAINT: &str = "node.kubernetes.io/unschedulable";

    pub fn of(candidate: &Candidate) -> Option<Self> {
        let taint = Taint {
            key: Self::TAINT.into(),
            effect: "NoSchedule".into(),
            ..Taint::default()
        };
        (!candidate.spec().tolerates(&taint)).then_some(Self)
    }
}

impl Constraint for Cordon {
    fn rule(&self) -> Rule {
        Rule::Cordon
    }

    fn retain(&self, state: &State<'_>, nodes: &mut Nodes) {
        nodes.difference_with(&state.cordoned());
    }

    fn title(&self) -> String {
        "not cordoned".into()
    }

    fn demand(&self, state: &State<'_>) -> String {
        let cordoned = &state.cordoned() & &state.nodes_in_use();
        let names = crate::words::node_names(state, &cordoned, 2);
        match cordoned.count() {
            1 => format!("the node {names} is cordoned"),
            _ => format!("the nodes {names} are cordoned"),
        }
    }

    fn fault(&self, _: &State<'_>, _: &Nodes) -> String {
        "is cordoned".into()
    }

    fn rejections(&self, state: &State<'_>, nodes: &Nodes) -> Vec<Rejection> {
        rejection::group(&state.names, nodes.ones().map(|node| (node, ())), |()| {
            Reason::new(
                self.rule().into(),
                "the pod needs a node that is not cordoned",
                "spec.unschedulable=true",
            )
        })
    }
}

pub struct Taints {
    spec: Arc<PodSpec>,
}

impl Taints {
    pub fn of(candidate: &Candidate) -> Self {
        Self {
            spec: candidate.pod.spec.clone(),
        }
    }

    pub fn untolerated<'s>(&self, state: &'s State<'_>, node: NodeId) -> Vec<&'s Taint> {
        self.spec.repelled_by(&state.node(node).spec.taints).collect()
    }

    fn name_all(&self, state: &State<'_>, nodes: &Nodes) -> (usize, String) {
        let taints = nodes.ones().flat_map(|node| self.untolerated(state, node));
        let names: BTreeSet<String> = taints.map(Taint::key_and_value).collect();
        (names.len(), text::list(names, 3))
    }
}

impl Constraint for Taints {
    fn rule(&self) -> Rule {
        Rule::Taint
    }

    fn retain(&self, state: &State<'_>, nodes: &mut Nodes) {
        nodes.difference_with(&state.repelling(&self.spec));
    }

    fn title(&self) -> String {
        "taints".into()
    }

    fn demand(&self, state: &State<'_>) -> String {
        let (count, names) = self.name_all(state, &(&state.repelling(&self.spec) & &state.nodes_in_use()));
        format!(
            "it does not tolerate the {} {names}",
            if count == 1 { "taint" } else { "taints" }
        )
    }

    fn fault(&self, state: &State<'_>, nodes: &Nodes) -> String {
        format!(
            "has a taint that the pod does not tolerate ({})",
            self.name_all(state, nodes).1
        )
    }

    fn rejections(&self, state: &State<'_>, nodes: &Nodes) -> Vec<Rejection> {
        let misses = nodes.ones().map(|node| (node, self.untolerated(state, node)));
        rejection::group(&state.names, misses, |taints| {
            Reason::new(
                self.rule().into(),
                "the pod needs a toleration for each taint",
                text::list(taints, usize::MAX),
            )
        })
    }
}
