//! The API's several ways to select, and how each becomes a [`Selector`].

use crate::matcher::{Operator, Requirement, Selector};
use crate::wire::wire;
use crate::{Labels, Str};

wire! {
    pub struct NodeSelector {
        pub node_selector_terms: Vec<NodeSelectorTerm>,
    }

    pub struct NodeSelectorTerm {
        pub match_expressions: Vec<Requirement>,
        pub match_fields: Vec<Requirement>,
    }

    pub struct LabelSelector {
        pub match_labels: Labels,
        pub match_expressions: Vec<Requirement>,
    }

    pub struct Affinity {
        pub node_affinity: NodeAffinity,
        pub pod_affinity: PodAffinity,
        pub pod_anti_affinity: PodAffinity,
    }

    pub struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Option<NodeSelector>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        pub preferred: Vec<PreferredNodes>,
    }

    pub struct PreferredNodes {
        pub weight: i32,
        pub preference: NodeSelectorTerm,
    }

    pub struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Vec<PodAffinityTerm>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        pub preferred: Vec<PreferredPods>,
    }

    pub struct PreferredPods {
        pub weight: i32,
        pub pod_affinity_term: PodAffinityTerm,
    }

    pub struct PodAffinityTerm {
        pub topology_key: Str,
        pub label_selector: Option<LabelSelector>,
        pub namespaces: Vec<Str>,
        pub namespace_selector: Option<LabelSelector>,
        pub match_label_keys: Vec<Str>,
        pub mismatch_label_keys: Vec<Str>,
    }

    pub struct Spread {
        pub topology_key: Str,
        pub max_skew: i64,
        pub min_domains: Option<i64>,
        pub when_unsatisfiable: Str,
        pub label_selector: Option<LabelSelector>,
        pub match_label_keys: Vec<Str>,
        pub node_affinity_policy: Str,
        pub node_taints_policy: Str,
    }
}

impl NodeSelectorTerm {
    pub fn is_empty(&self) -> bool {
        self.match_expressions.is_empty() && self.match_fields.is_empty()
    }
}

impl NodeSelector {
    /// An empty term matches no node, so it is no alternative.
    pub fn selector(&self) -> Selector {
        let terms = self.node_selector_terms.iter().filter(|term| !term.is_empty());
        Selector {
            terms: terms
                .map(|term| [&term.match_expressions[..], &term.match_fields].concat())
                .collect(),
        }
    }
}

impl LabelSelector {
    pub fn mentions(&self, key: &str) -> bool {
        self.match_labels.get(key).is_some() || self.match_expressions.iter().any(|wanted| wanted.key == key)
    }

    pub fn selector(&self) -> Selector {
        Selector::equal_to(&self.match_labels).and(&Selector::all_of(self.match_expressions.iter().cloned()))
    }
}

/// An absent label selector matches no pod.
fn pods_selected_by(selector: Option<&LabelSelector>) -> Selector {
    selector.map_or_else(Selector::nothing, LabelSelector::selector)
}

/// Compares each of `keys` with the value that the pod itself has.
fn like_own<'a>(keys: &'a [Str], operator: Operator, own: &'a Labels) -> impl Iterator<Item = Requirement> {
    let requirement = move |key: &Str| {
        Some(Requirement {
            key: key.clone(),
            operator: operator.clone(),
            values: vec![own.get(key)?.clone()],
        })
    };
    keys.iter().filter_map(requirement)
}

impl PodAffinityTerm {
    /// The pods that the term selects, for a pod with the labels `own`.
    pub fn selector(&self, own: &Labels) -> Selector {
        let written = pods_selected_by(self.label_selector.as_ref());
        let keyed = like_own(&self.match_label_keys, Operator::In, own).chain(like_own(
            &self.mismatch_label_keys,
            Operator::NotIn,
            own,
        ));
        // The API server merges these keys in when it creates a pod, and never again.
        let is_merged = |new: &Requirement| {
            written
                .requirements()
                .any(|old| (&old.key, &old.operator, old.values.len()) == (&new.key, &new.operator, 1))
        };
        written.and(&Selector::all_of(
            keyed.filter(|requirement| !is_merged(requirement)),
        ))
    }
}

impl Spread {
    pub fn is_required(&self) -> bool {
        self.when_unsatisfiable != "ScheduleAnyway"
    }

    /// The pods that the constraint counts, for a pod with the labels `own`.
    pub fn selector(&self, own: &Labels) -> Selector {
        let written = pods_selected_by(self.label_selector.as_ref());
        let keyed = like_own(&self.match_label_keys, Operator::In, own);
        written.and(&Selector::all_of(
            keyed.filter(|new| written.requirements().all(|old| old != new)),
        ))
    }
}
