//! Nodes that Karpenter has asked for, and that are not there yet.

use zonewise_model::keys::{KARPENTER_POOL, ZONE};
use zonewise_model::{Condition, NodeClaim};

use super::pool::standard;
use super::{PoolRule, PoolVerdict};
use crate::state::State;

const MOST_SHOWN: usize = 3;

/// The NodeClaims that may be for the pod, and the pools whose nodes fail to join.
pub fn node_claim_notes(state: &State<'_>, verdicts: &[PoolVerdict]) -> Vec<String> {
    let mut notes = Vec::new();
    // The node on its way may be the one that has used up the limit.
    for verdict in verdicts.iter().filter(|verdict| {
        verdict
            .rejected
            .iter()
            .all(|rejection| rejection.rule == PoolRule::Limit)
    }) {
        let claims = state
            .cluster
            .node_claims
            .iter()
            .filter(|claim| may_be_for(claim, verdict));
        notes.extend(claims.map(|claim| describe(claim, &verdict.pool)));
        let pool = state.node_pool(&verdict.pool);
        let health =
            pool.and_then(|pool| Condition::find(&pool.status.conditions, "NodeRegistrationHealthy"));
        let unhealthy = health.filter(|health| health.status == "False");
        notes.extend(unhealthy.map(|why| {
            format!(
                "nodes of the pool {} have failed to launch or join ({})",
                verdict.pool,
                why.explanation()
            )
        }));
    }
    notes.truncate(MOST_SHOWN);
    notes
}

fn may_be_for(claim: &NodeClaim, verdict: &PoolVerdict) -> bool {
    let in_zone = |zone: &zonewise_model::Str| {
        let mut on_zone = claim
            .spec
            .requirements()
            .map(|written| standard(&written))
            .filter(|wanted| wanted.key == ZONE);
        claim.metadata.labels.get(ZONE).is_none_or(|own| own == zone)
            && on_zone.all(|wanted| wanted.accepts(Some(zone)))
    };
    claim.metadata.labels.get(KARPENTER_POOL) == Some(&verdict.pool)
        && !claim.metadata.is_terminating()
        && (verdict.zones.is_empty() || verdict.zones.iter().any(in_zone))
}

fn describe(claim: &NodeClaim, pool: &str) -> String {
    let zone = claim
        .metadata
        .labels
        .get(ZONE)
        .map(|zone| format!(", in {zone}"))
        .unwrap_or_default();
    let subject = format!("the NodeClaim {} (pool {pool}{zone})", claim.metadata.name);
    let is_failure = |launched: &&Condition| {
        launched.status != "True" && !matches!(launched.reason.as_str(), "" | "AwaitingReconciliation")
    };
    match Condition::find(&claim.status.conditions, "Launched").filter(is_failure) {
        Some(failure) => format!("{subject} failed to launch ({})", failure.explanation()),
        None if claim.has_reached("Registered") => {
            format!("{subject} is on its way: its node has joined, and is not ready yet")
        }
        None if claim.has_reached("Launched") => {
            format!("{subject} is on its way: its instance has launched, and has not joined yet")
        }
        None => format!("{subject} is on its way: its instance is being launched"),
    }
}
