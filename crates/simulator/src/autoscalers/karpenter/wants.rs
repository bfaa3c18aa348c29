//! What a pod asks of a new node's labels, as Karpenter reads it.

use zonewise_model::keys::{HOSTNAME, ZONE, ZONE_ID};
use zonewise_model::matcher::{Requirement, Selector};
use zonewise_model::{Str, Version};

use super::pool::standard;
use super::{ASSUMED_VERSION, Fault, PoolRejection, PoolRule};
use crate::autoscalers::requirements::Requirements;
use crate::candidate::Candidate;
use crate::filters::{ClaimFault, Claims, Filter};
use crate::state::State;

/// Up to this version, a volume's zone also narrowed the domains that a spread counts.
const LAST_WITH_VOLUMES_IN_SPREAD: Version = Version(1, 8);
/// Terms of affinity and of volumes multiply. No real pod comes near this.
const MOST_ALTERNATIVES: usize = 256;

#[derive(Clone, strum::Display)]
pub enum Source {
    #[strum(to_string = "the pod")]
    Pod,
    #[strum(to_string = "the volume {0}")]
    Volume(Str),
    #[strum(to_string = "the storage class {0}")]
    Class(Str),
}

/// One term of the pod's node affinity, with one term of each of its volumes.
#[derive(Clone)]
pub struct Wants {
    pub requirements: Vec<(Source, Requirement)>,
    /// The labels of the domains from which a spread takes its minimum.
    pub spread_labels: Requirements,
    /// The nodes whose pods a spread counts.
    pub counted_nodes: Selector,
}

impl Wants {
    pub fn names_a_zone(&self) -> bool {
        self.requirements
            .iter()
            .any(|(_, wanted)| [ZONE, ZONE_ID].contains(&wanted.key.as_str()))
    }

    /// In the order in which Karpenter tries them.
    pub fn alternatives(state: &State<'_>, pod: &Candidate) -> Vec<Self> {
        let own = pod.spec().required_nodes();
        let volumes = volume_alternatives(state, pod);
        let volumes_narrow_spread =
            state.karpenter_version.unwrap_or(ASSUMED_VERSION) <= LAST_WITH_VOLUMES_IN_SPREAD;
        let mut alternatives = Vec::new();
        for (position, term) in own.terms.iter().enumerate() {
            for of_volumes in &volumes {
                let narrowing = of_volumes
                    .iter()
                    .filter(|_| volumes_narrow_spread)
                    .map(|(_, wanted)| wanted.clone());
                let narrowing = Selector::all_of(narrowing);
                let mut spread_labels = Requirements::default();
                for wanted in term.iter().chain(narrowing.requirements()) {
                    spread_labels.narrow(&standard(wanted));
                }
                // A term that has failed is dropped from the pod, and so no longer selects nodes.
                let remaining = own.terms[position..]
                    .iter()
                    .map(|term| term.iter().map(standard).collect());
                let requirements = term
                    .iter()
                    .map(|wanted| (Source::Pod, standard(wanted)))
                    .chain(of_volumes.iter().cloned());
                alternatives.push(Self {
                    requirements: requirements.collect(),
                    spread_labels,
                    counted_nodes: Selector {
                        terms: remaining.collect(),
                    }
                    .and(&narrowing),
                });
            }
        }
        alternatives.truncate(MOST_ALTERNATIVES);
        alternatives
    }
}

fn volume_alternatives(state: &State<'_>, pod: &Candidate) -> Vec<Vec<(Source, Requirement)>> {
    let claims = Claims::of(state, pod);
    let bound = claims.bound.iter().map(|bound| {
        let mut affinity = bound.volume.affinity();
        for term in affinity.terms.iter_mut().filter(|_| bound.volume.is_local()) {
            term.retain(|wanted| wanted.key != HOSTNAME);
        }
        (Source::Volume(bound.volume.metadata.name.clone()), affinity)
    });
    let unbound = claims
        .waiting
        .iter()
        .chain(&claims.immediate)
        .map(|(_, class)| (Source::Class(class.metadata.name.clone()), class.allowed()));
    let mut alternatives = vec![Vec::new()];
    for (source, selector) in bound
        .chain(unbound)
        .filter(|(_, selector)| !selector.terms.is_empty())
    {
        let extend = |earlier: &Vec<(Source, Requirement)>, term: &Vec<Requirement>| {
            earlier
                .iter()
                .cloned()
                .chain(term.iter().map(|wanted| (source.clone(), standard(wanted))))
                .collect()
        };
        let pairs = alternatives
            .iter()
            .flat_map(|earlier| selector.terms.iter().map(move |term| extend(earlier, term)));
        alternatives = pairs.take(MOST_ALTERNATIVES).collect();
    }
    alternatives
}

/// Why Karpenter does not look at the pod at all.
pub fn why_ignored(state: &State<'_>, pod: &Candidate, filters: &[Filter]) -> Option<PoolRejection> {
    let spec = pod.spec();
    let blocked = filters.iter().find(|filter| match filter {
        Filter::BlockedClaim(claim) => !matches!(claim.fault, ClaimFault::InUse { .. } | ClaimFault::Foreign),
        _ => false,
    });
    if let Some(claim) = blocked {
        let message = format!("Karpenter ignores the pod while {}", claim.demand(state));
        return Some(PoolRejection::new(PoolRule::Volume, message, Fault::Other));
    }
    let mut terms = spec
        .required_node_affinity()
        .into_iter()
        .flat_map(|required| &required.node_selector_terms);
    let selector = spec.required_nodes();
    let why = if pod.is_daemon() {
        "the pods of a DaemonSet"
    } else if terms.any(|term| !term.match_fields.is_empty()) {
        "a pod whose node affinity has matchFields"
    } else if selector.mentions(&[HOSTNAME]) || !spec.node_name.is_empty() {
        "a pod that selects nodes by name"
    } else if selector.terms.is_empty() {
        "a pod whose node affinity matches nothing"
    } else if !spec.resource_claims.is_empty() {
        "a pod with resourceClaims, by default"
    } else if !pod.pod.nominated_node.is_empty() {
        "a pod for which preemption is making room"
    } else {
        return None;
    };
    Some(PoolRejection::new(
        PoolRule::Ignored,
        format!("Karpenter ignores {why}"),
        Fault::Other,
    ))
}
