//! Features that a pod needs, and that a node has to declare.

use zonewise_model::{Rejection, Version, text};

use super::{Basis, Claims, Constraint, Need, Rule};
use crate::candidate::Candidate;
use crate::state::{NodeId, Nodes, PodId, State};

const SINCE: Version = Version(1, 36);

pub struct Feature(&'static str);

impl Constraint for Feature {
    fn all(state: &State<'_>, candidate: &Candidate, _: &Claims<'_>) -> Vec<Self> {
        let features = candidate.spec().node_features();
        features.filter(|_| state.version >= SINCE).map(Self).collect()
    }

    fn rule(&self) -> Rule {
        Rule::NodeFeature
    }

    fn basis(&self) -> Basis {
        Basis::Fixed
    }

    fn retain(&self, state: &State<'_>, nodes: &mut Nodes) {
        nodes.retain(|node| {
            state
                .node(node)
                .status
                .declared_features
                .iter()
                .any(|feature| feature == self.0)
        });
    }

    fn title(&self) -> String {
        format!("feature {}", self.0)
    }

    fn demand(&self, _: &State<'_>) -> String {
        format!("it needs a node that declares the feature {}", self.0)
    }

    fn fault(&self, _: &State<'_>, _: &Nodes) -> String {
        format!(
            "does not declare the feature {} in status.declaredFeatures, and the pod needs it",
            self.0
        )
    }

    fn rejections(&self, state: &State<'_>, nodes: &Nodes) -> Vec<Rejection> {
        let declared = |node| &state.node(node).status.declared_features;
        self.rule().rejects(state, nodes, declared, |declared| {
            let found = if declared.is_empty() {
                "none".into()
            } else {
                text::list(*declared, 5)
            };
            (format!("the pod needs the declared feature {}", self.0), found)
        })
    }

    fn holders(&self, _: &State<'_>, _: NodeId) -> Vec<PodId> {
        Vec::new()
    }

    fn new_node_needs(&self, _: &State<'_>) -> Need {
        Need::Feature(self.0.into())
    }
}
