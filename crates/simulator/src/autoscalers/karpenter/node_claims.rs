//! Nodes that Karpenter has asked for, and that are not there yet.

use zonewise_model::keys::{KARPENTER_POOL, ZONE};
use zonewise_model::{Condition, Kind, NodeClaim, Str, Time, text};

use super::pool::standard;
use super::{Fault, Offer, Pool, PoolRejection, PoolRule, PoolVerdict};
use crate::state::State;

const MOST_SHOWN: usize = 3;
/// A node joins within a minute or two. Karpenter itself gives up after 15, and then tries again.
const SECONDS_TO_JOIN: i64 = 300;

/// Why a pool's launches bring no node, and the object that shows it.
#[derive(Clone, Debug, PartialEq)]
pub struct LaunchFailure {
    pub kind: Kind,
    pub name: Str,
    /// Its type is the stage that was not reached.
    pub condition: Condition,
}

impl LaunchFailure {
    pub const LAUNCHED: &str = "Launched";
    pub const INITIALIZED: &str = "Initialized";

    fn of_pool(pool: &Pool<'_>) -> Option<Self> {
        let health = Condition::find(&pool.object.status.conditions, "NodeRegistrationHealthy");
        let condition = health.filter(|health| health.status == "False")?.clone();
        Some(Self {
            kind: Kind::NodePool,
            name: pool.name().clone(),
            condition,
        })
    }

    fn of_claim(state: &State<'_>, claim: &NodeClaim) -> Option<Self> {
        let stage = [Self::LAUNCHED, "Registered", Self::INITIALIZED]
            .into_iter()
            .find(|stage| !claim.has_reached(stage))?;
        let condition = Condition::find(&claim.status.conditions, stage).cloned();
        let condition = condition.unwrap_or(Condition {
            r#type: stage.into(),
            ..Condition::default()
        });
        let age = state
            .cluster
            .seconds_since(Time::parse(&claim.metadata.creation_timestamp));
        let is_refused =
            stage == Self::LAUNCHED && !matches!(condition.reason.as_str(), "" | "AwaitingReconciliation");
        (is_refused || age >= Some(SECONDS_TO_JOIN)).then(|| Self {
            kind: Kind::NodeClaim,
            name: claim.metadata.name.clone(),
            condition,
        })
    }

    fn rejection(self) -> PoolRejection {
        let (name, limit) = (&self.name, text::duration(SECONDS_TO_JOIN));
        let what = match (self.kind, self.condition.r#type.as_str()) {
            (Kind::NodePool, _) => "its nodes have failed to launch, or never register".to_owned(),
            (_, Self::LAUNCHED) => format!("the NodeClaim {name} failed to launch"),
            (_, Self::INITIALIZED) => {
                format!("the node of the NodeClaim {name} is not ready after over {limit}")
            }
            _ => format!("its nodes do not register: the NodeClaim {name} has not joined after over {limit}"),
        };
        let message = match self.condition.status.is_empty() {
            true => what,
            false => format!("{what} ({})", self.condition.explanation()),
        };
        PoolRejection::new(PoolRule::Launch, message, Fault::Launch(self))
    }
}

fn claims_of<'s>(state: &'s State<'_>, pool: &'s Str) -> impl Iterator<Item = &'s NodeClaim> {
    let claims = state
        .cluster
        .node_claims
        .iter()
        .filter(|claim| !claim.has_reached("Initialized"));
    claims.filter(move |claim| {
        claim.metadata.labels.get(KARPENTER_POOL) == Some(pool) && !claim.metadata.is_terminating()
    })
}

fn may_be_in(claim: &NodeClaim, zone: &Str) -> bool {
    let requirements = claim.spec.requirements().map(|written| standard(&written));
    claim.metadata.labels.get(ZONE).is_none_or(|own| own == zone)
        && requirements
            .filter(|wanted| wanted.key == ZONE)
            .all(|wanted| wanted.accepts(Some(zone)))
}

/// Takes away the offers in zones where the pool's launches fail. Where none is left, `rejected` gains why.
pub(super) fn unless_failing(
    state: &State<'_>,
    pool: &Pool<'_>,
    mut offers: Vec<Offer>,
    rejected: &mut Vec<PoolRejection>,
) -> Vec<Offer> {
    let mut first = None;
    for claim in claims_of(state, pool.name()) {
        let is_hit = |offer: &Offer| offer.offering.zone.iter().all(|zone| may_be_in(claim, zone));
        if let Some(failure) = LaunchFailure::of_claim(state, claim).filter(|_| offers.iter().any(is_hit)) {
            // Karpenter counts on that node, and asks for no other meanwhile.
            let stands_for_all = failure.condition.r#type != LaunchFailure::LAUNCHED;
            offers.retain(|offer| !is_hit(offer) && !stands_for_all);
            first.get_or_insert(failure);
        }
    }
    if let Some(failure) = LaunchFailure::of_pool(pool).filter(|_| !offers.is_empty()) {
        offers.clear();
        first.get_or_insert(failure);
    }
    rejected.extend(first.filter(|_| offers.is_empty()).map(LaunchFailure::rejection));
    offers
}

/// The NodeClaims that may be for the pod.
pub fn node_claim_notes(state: &State<'_>, verdicts: &[PoolVerdict]) -> Vec<String> {
    // The node on its way may be the one that has used up the limit.
    let is_open = |verdict: &&PoolVerdict| {
        verdict
            .rejected
            .iter()
            .all(|rejection| rejection.rule == PoolRule::Limit)
    };
    let notes = verdicts.iter().filter(is_open).flat_map(|verdict| {
        let may_be_for_it = |claim: &&NodeClaim| {
            verdict.zones.is_empty() || verdict.zones.iter().any(|zone| may_be_in(claim, zone))
        };
        claims_of(state, &verdict.pool)
            .filter(may_be_for_it)
            .map(|claim| describe(state, claim, &verdict.pool))
    });
    notes.take(MOST_SHOWN).collect()
}

fn describe(state: &State<'_>, claim: &NodeClaim, pool: &str) -> String {
    if let Some(failure) = LaunchFailure::of_claim(state, claim) {
        return format!("in the pool {pool}, {}", failure.rejection().message);
    }
    let zone = claim
        .metadata
        .labels
        .get(ZONE)
        .map(|zone| format!(", in {zone}"))
        .unwrap_or_default();
    let progress = match (
        claim.has_reached("Registered"),
        claim.has_reached(LaunchFailure::LAUNCHED),
    ) {
        (true, _) => "its node has joined, and is not ready yet",
        (_, true) => "its instance has launched, and has not joined yet",
        _ => "its instance is being launched",
    };
    format!(
        "the NodeClaim {} (pool {pool}{zone}) is on its way: {progress}",
        claim.metadata.name
    )
}
