//! Cordons and taints.

use std::collections::BTreeSet;
use std::sync::Arc;

use zonewise_model::{PodSpec, Rejection, Taint, text};

use super::{Basis, Claims, Constraint, Need, Rule};
use crate::candidate::Candidate;
use crate::state::{NodeId, Nodes, PodId, State};

pub struct Cordon;

impl Constraint for Cordon {
    fn all(_: &State<'_>, candidate: &Candidate, _: &Claims<'_>) -> Vec<Self> {
        let taint = Taint::of(Taint::UNSCHEDULABLE, "NoSchedule");
        Vec::from_iter((!candidate.spec().tolerates(&taint)).then_some(Self))
    }

    fn rule(&self) -> Rule {
        Rule::Cordon
    }

    fn basis(&self) -> Basis {
        Basis::Fixed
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
        let need = "the pod needs a node that is not cordoned";
        let words = |_: &()| (need.into(), "spec.unschedulable=true".into());
        self.rule().rejects(state, nodes, |_| (), words)
    }

    fn holders(&self, _: &State<'_>, _: NodeId) -> Vec<PodId> {
        Vec::new()
    }

    fn new_node_needs(&self, _: &State<'_>) -> Need {
        Need::Nothing
    }
}

pub struct Taints {
    spec: Arc<PodSpec>,
}

impl Taints {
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
    fn all(_: &State<'_>, candidate: &Candidate, _: &Claims<'_>) -> Vec<Self> {
        let spec = candidate.pod.spec.clone();
        vec![Self { spec }]
    }

    fn rule(&self) -> Rule {
        Rule::Taint
    }

    fn basis(&self) -> Basis {
        Basis::Fixed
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
        let need = "the pod needs a toleration for each taint";
        let words = |taints: &Vec<&Taint>| (need.into(), text::list(taints, usize::MAX));
        self.rule()
            .rejects(state, nodes, |node| self.untolerated(state, node), words)
    }

    fn holders(&self, _: &State<'_>, _: NodeId) -> Vec<PodId> {
        Vec::new()
    }

    fn new_node_needs(&self, _: &State<'_>) -> Need {
        Need::Nothing
    }
}
