//! Cures for a nodeSelector or a node affinity that a node does not meet.

use serde_json::{Value, json};
use zonewise_model::matcher::{NAME_FIELD, Operator, Requirement, Selector};
use zonewise_model::text::{self, shell_word};
use zonewise_model::{Kind, Labels, Str};
use zonewise_simulator::autoscalers::karpenter::standard_key;
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::filters::{LabelSource, NodeLabels};
use zonewise_simulator::state::{NodeId, State};
use zonewise_topology::kubectl;

use super::{Change, CureSearch, Remedy, Step, zone_labels};

const REQUIRED: &str = "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution";

pub fn steps(search: &CureSearch<'_>, state: &State<'_>, filter: &NodeLabels, node: NodeId) -> Vec<Step> {
    let mismatches = filter
        .selector(state)
        .mismatches(state.node(node).target())
        .unwrap_or_default();
    let nearest_term = mismatches.iter().min_by_key(|term| term.len());
    let unmet: Vec<&Requirement> = nearest_term
        .into_iter()
        .flatten()
        .map(|mismatch| mismatch.wanted)
        .collect();
    let steps = [
        zone_labels::supply(search, state, filter, node),
        correct(search, state, filter, &unmet),
        label(state, &unmet, node),
        drop_requirements(search, state, &filter.source, filter.selector(state), &unmet),
    ];
    steps.into_iter().flatten().collect()
}

/// A key, as a part of a JSON pointer.
pub fn escaped(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

fn pointer(key: &str) -> String {
    format!("/nodeSelector/{}", escaped(key))
}

/// Mends a misspelt key or value, or a zone written in the other style.
fn correct(
    search: &CureSearch<'_>,
    state: &State<'_>,
    filter: &NodeLabels,
    unmet: &[&Requirement],
) -> Option<Step> {
    let mut patch: Vec<Value> = Vec::new();
    let mut corrections = Vec::new();
    for wrong in unmet {
        let right = search.advisor.hints.correction(wrong)?;
        if matches!(filter.source, LabelSource::NodeSelector) {
            patch.extend(
                (right.key != wrong.key).then(|| json!({"op": "remove", "path": pointer(&wrong.key)})),
            );
            patch.push(json!({"op": "add", "path": pointer(&right.key), "value": right.values.first()?}));
        } else {
            let terms = &search
                .goal
                .first
                .spec()
                .required_node_affinity()?
                .node_selector_terms;
            let path = terms.iter().enumerate().find_map(|(term, listed)| {
                let position = listed
                    .match_expressions
                    .iter()
                    .position(|listed| listed == *wrong)?;
                Some(format!(
                    "{REQUIRED}/nodeSelectorTerms/{term}/matchExpressions/{position}"
                ))
            })?;
            patch.push(json!({"op": "replace", "path": path, "value": right}));
        }
        corrections.push(format!("{wrong} to {right}"));
    }
    let message = format!("in its {}, correct {}", filter.subject(), text::and(corrections));
    (!patch.is_empty()).then(|| search.patch(state, Remedy::CorrectTypo, message, patch))
}

/// Kubernetes, AWS and Karpenter set labels that state facts. Setting one by hand would only lie.
pub fn is_free_to_set(key: &str) -> bool {
    let prefix = key.split_once('/').map_or("", |(prefix, _)| prefix);
    let is_reserved = [
        "kubernetes.io",
        "k8s.io",
        "k8s.aws",
        "aws.com",
        "amazonaws.com",
        "karpenter.sh",
        "nvidia.com",
    ];
    key != NAME_FIELD && !is_reserved.iter().any(|domain| prefix.ends_with(domain))
}

fn label(state: &State<'_>, unmet: &[&Requirement], node: NodeId) -> Option<Step> {
    let pair = |wanted: &&Requirement| {
        let is_new = is_free_to_set(&wanted.key)
            && !wanted.key.starts_with('-')
            && state.label(node, &wanted.key).is_none()
            && wanted.operator == Operator::In;
        Some((
            wanted.key.clone(),
            wanted.values.first().filter(|_| is_new)?.clone(),
        ))
    };
    let labels: Labels = unmet
        .iter()
        .map(pair)
        .collect::<Option<_>>()
        .filter(|labels: &Labels| !labels.is_empty())?;
    let name = state.node(node).name().clone();
    let pairs: Vec<String> = labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let words: Vec<String> = pairs.iter().map(|pair| shell_word(pair)).collect();
    let command = format!(
        "kubectl label {} {}",
        kubectl::target(Kind::Node, "", &name),
        words.join(" ")
    );
    let message = format!(
        "label the node {name} with {}, if it is fit for that",
        text::and(&pairs)
    );
    Some(
        Step::new(
            Remedy::LabelNode,
            message,
            [Change::LabelNode { node: name, labels }],
        )
        .command(command)
        .warning("DaemonSets that select by such a label start or stop their pods there at once.".to_owned()),
    )
}

/// Takes back what the pod asks under a key that Karpenter reads as `key`.
pub fn drop_key(search: &CureSearch<'_>, state: &State<'_>, pod: &Candidate, key: &Str) -> Option<Step> {
    let selector = Selector::equal_to(&pod.spec().node_selector);
    let unmet: Vec<&Requirement> = selector
        .requirements()
        .filter(|wanted| standard_key(&wanted.key) == *key)
        .collect();
    match pod.spec().required_node_affinity().filter(|_| unmet.is_empty()) {
        Some(required) => drop_requirements(
            search,
            state,
            &LabelSource::NodeAffinity,
            &required.selector(),
            &[],
        ),
        None => drop_requirements(search, state, &LabelSource::NodeSelector, &selector, &unmet),
    }
}

fn drop_requirements(
    search: &CureSearch<'_>,
    state: &State<'_>,
    source: &LabelSource,
    selector: &Selector,
    unmet: &[&Requirement],
) -> Option<Step> {
    // An image runs on one kind of machine, and a DaemonSet's pod on one node.
    let is_vital = |wanted: &Requirement| {
        wanted.key.ends_with("kubernetes.io/arch")
            || wanted.key.ends_with("kubernetes.io/os")
            || wanted.key == NAME_FIELD
    };
    let (message, patch) = match source {
        LabelSource::NodeSelector if !unmet.iter().any(|wanted| is_vital(wanted)) => (
            format!("remove {} from its nodeSelector", text::and(unmet)),
            unmet
                .iter()
                .map(|wanted| json!({"op": "remove", "path": pointer(&wanted.key)}))
                .collect(),
        ),
        LabelSource::NodeAffinity if !selector.requirements().any(is_vital) => (
            "remove its required node affinity".to_owned(),
            vec![json!({"op": "remove", "path": REQUIRED})],
        ),
        _ => return None,
    };
    Some(search.patch(state, Remedy::DropSelector, message, patch))
}
