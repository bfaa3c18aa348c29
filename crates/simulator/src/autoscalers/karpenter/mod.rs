//! Whether Karpenter will launch a node for a pod, and why not.
//!
//! A pool is a template of [`Requirements`], which the pod's own narrow. Instance types and EC2's capacity
//! are not in the cluster, so "no" is certain and "may" is only may.

mod launch;
mod like_its_own;
mod node_claims;
mod pool;
mod topology;
mod wants;

use std::collections::BTreeSet;

use serde::Serialize;

pub use launch::launch;
pub use like_its_own::{has_room_for_twin, launch_like_its_own, release};
pub use node_claims::{LaunchFailure, node_claim_notes};
pub use pool::{Offering, Pool, standard_key};

use zonewise_model::matcher::Requirement;
use zonewise_model::{Quantity, Str, Taint, Version, text};

use super::requirements::Requirements;
use crate::candidate::Candidate;
use crate::filters;
use crate::state::State;
use topology::Topology;
use wants::{Source, Wants};

/// The version whose rules hold where the cluster does not show one.
pub const ASSUMED_VERSION: Version = Version(1, 13);

/// What one NodePool would do for a pod.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolVerdict {
    pub pool: Str,
    /// Whether nothing in the cluster rules a launch out.
    pub may_launch: bool,
    /// The zones that it may launch in.
    pub zones: Vec<Str>,
    /// Every reason why it will not. Empty where it may.
    pub rejected: Vec<PoolRejection>,
    /// Set where the scheduler would not put the pod on the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    #[serde(skip)]
    pub(super) offers: Vec<Offer>,
}

/// One reason why a pool launches no node.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PoolRejection {
    pub rule: PoolRule,
    /// A clause, which sentences may follow.
    pub message: String,
    #[serde(skip)]
    pub fault: Fault,
}

/// A kind of reason for which a pool launches no node. The manual says what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum PoolRule {
    Ignored,
    NotRunning,
    InstanceType,
    Launch,
    Readiness,
    Limit,
    Taint,
    Requirement,
    UndeclaredLabel,
    Volume,
    NoSubnet,
    Spread,
    Affinity,
    AntiAffinity,
}

/// What a cure would have to change.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    Limit {
        resource: Str,
        used: Quantity,
        needed: Quantity,
    },
    Taints(Vec<Taint>),
    /// The pool's labels cannot meet `wanted`.
    Label {
        wanted: Requirement,
        is_the_pods_own: bool,
    },
    /// None of the zones has a subnet.
    Subnet {
        zones: Vec<Str>,
        is_asked_for: bool,
    },
    Launch(LaunchFailure),
    /// `phantoms` holds each zone where no pool can launch, with a pool that declares it.
    Spread {
        position: usize,
        phantoms: Vec<(Str, Str)>,
    },
    Other,
}

/// A node that a pool may launch.
#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    offering: Offering,
    labels: Requirements,
}

impl PoolVerdict {
    /// For what Karpenter itself has said of the pod.
    pub fn overrule(&mut self, rejection: PoolRejection) {
        (self.may_launch, self.warning) = (false, None);
        self.zones.clear();
        self.offers.clear();
        self.rejected.push(rejection);
    }

    /// To follow the pool's name.
    pub fn outcome(&self) -> String {
        match &self.zones[..] {
            _ if !self.may_launch => "will not launch one".into(),
            [] => "may launch a node".into(),
            zones => format!("may launch a node in {}", text::or(zones)),
        }
    }
}

impl PoolRejection {
    pub fn new(rule: PoolRule, message: String, fault: Fault) -> Self {
        Self { rule, message, fault }
    }
}

/// One verdict for each pool that was read, in the order in which Karpenter tries them.
pub fn judge(state: &State<'_>, pod: &Candidate) -> Vec<PoolVerdict> {
    let pools = Pool::all(state);
    if pools.is_empty() {
        return Vec::new();
    }
    let filters = filters::of(state, pod);
    let ignored = wants::why_ignored(state, pod, &filters);
    let alternatives = Wants::alternatives(state, pod);
    let topologies: Vec<Topology<'_>> = alternatives
        .iter()
        .map(|wants| Topology::new(state, pod, wants, &filters, &pools))
        .collect();
    let verdict = |pool: &Pool<'_>| {
        let mut rejected: Vec<PoolRejection> = ignored
            .iter()
            .cloned()
            .chain(pool.stopped())
            .chain(pool.refusals(pod))
            .collect();
        let tries: Vec<_> = alternatives
            .iter()
            .zip(&topologies)
            .map(|(wants, topology)| try_pool(pool, wants, topology))
            .collect();
        if tries.iter().all(Result::is_err) {
            for rejection in tries.iter().filter_map(|tried| tried.as_ref().err()).flatten() {
                if !rejected.contains(rejection) {
                    rejected.push(rejection.clone());
                }
            }
        }
        let offers: Vec<Offer> = tries
            .into_iter()
            .flatten()
            .flatten()
            .filter(|_| rejected.is_empty())
            .collect();
        let offers = node_claims::unless_failing(state, pool, offers, &mut rejected);
        let zones: BTreeSet<Str> = offers
            .iter()
            .filter_map(|offer| offer.offering.zone.clone())
            .collect();
        PoolVerdict {
            pool: pool.name().clone(),
            may_launch: rejected.is_empty(),
            zones: Vec::from_iter(zones),
            rejected,
            warning: None,
            offers,
        }
    };
    pools.iter().map(verdict).collect()
}

/// The same, with what the scheduler would make of each pool's node.
pub fn judge_and_compare(state: &mut State<'_>, pod: &Candidate) -> Vec<PoolVerdict> {
    let mut verdicts = judge(state, pod);
    for verdict in &mut verdicts {
        verdict.warning = launch::schedulers_objection(state, pod, verdict);
    }
    verdicts
}

fn try_pool(
    pool: &Pool<'_>,
    wants: &Wants,
    topology: &Topology<'_>,
) -> Result<Vec<Offer>, Vec<PoolRejection>> {
    let mut rejected = Vec::new();
    let mut labels = pool.labels.clone();
    for (source, wanted) in &wants.requirements {
        match labels
            .intersect(std::slice::from_ref(wanted))
            .filter(|_| pool.can_set(wanted))
        {
            Some(narrowed) => labels = narrowed,
            None => rejected.push(label_rejection(pool, wants, source, wanted)),
        }
    }
    let mut offerings = pool.offerings(&labels);
    if offerings.is_empty() {
        rejected.push(pool.no_subnet(&labels, wants.names_a_zone()));
    }
    rejected.extend(topology.narrow(pool, &mut labels, &mut offerings));
    if !rejected.is_empty() {
        return Err(rejected);
    }
    Ok(offerings
        .into_iter()
        .map(|offering| Offer {
            offering,
            labels: labels.clone(),
        })
        .collect())
}

fn label_rejection(pool: &Pool<'_>, wants: &Wants, source: &Source, wanted: &Requirement) -> PoolRejection {
    let is_the_pods_own = matches!(source, Source::Pod);
    let fault = Fault::Label {
        wanted: wanted.clone(),
        is_the_pods_own,
    };
    let rule = if is_the_pods_own {
        PoolRule::Requirement
    } else {
        PoolRule::Volume
    };
    let need = format!("{source} needs {wanted}");
    if !pool.can_set(wanted) {
        let rule = if is_the_pods_own {
            PoolRule::UndeclaredLabel
        } else {
            rule
        };
        return PoolRejection::new(
            rule,
            format!("{need}, and the pool does not declare that label"),
            fault,
        );
    }
    if pool.labels.intersect(std::slice::from_ref(wanted)).is_none() {
        return PoolRejection::new(rule, format!("{need}, and {}", pool.describe(&wanted.key)), fault);
    }
    let others = wants
        .requirements
        .iter()
        .filter(|(_, other)| other.key == wanted.key && other != wanted);
    let mut sides: Vec<String> = others
        .map(|(source, other)| format!("{source} needs {other}"))
        .collect();
    sides.extend(pool.declares(&wanted.key).then(|| pool.describe(&wanted.key)));
    PoolRejection::new(rule, format!("{need}, and {}", text::and(sides)), fault)
}

/// A sentence for the cause.
pub fn outlook(verdicts: &[PoolVerdict]) -> Option<String> {
    let nearest = verdicts
        .iter()
        .min_by_key(|verdict| (verdict.rejected.len(), verdict.warning.is_some()))?;
    let pool = &nearest.pool;
    Some(match (nearest.rejected.first(), &nearest.warning) {
        (None, None) => format!("Karpenter may launch a node for it, from the pool {pool}."),
        (None, Some(warning)) => format!("Karpenter may launch a node from the pool {pool}, but {warning}."),
        (Some(rejection), _) if matches!(rejection.rule, PoolRule::Ignored | PoolRule::NotRunning) => {
            text::sentence(&rejection.message)
        }
        (Some(rejection), _) if verdicts.len() == 1 => {
            format!(
                "Karpenter's pool {pool} will launch no node for it: {}.",
                rejection.message
            )
        }
        (Some(rejection), _) => format!(
            "Karpenter will launch no node for it. In the nearest pool, {pool}, {}.",
            rejection.message
        ),
    })
}
