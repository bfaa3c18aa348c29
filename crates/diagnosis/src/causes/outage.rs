//! An outage that is under way, in words. It is said before all else.

use serde::Serialize;
use zonewise_model::{Str, text};
use zonewise_simulator::state::{Outage, OutageKind, State};

/// A zone that is down, or that traffic is shifted away from.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ZoneOutage {
    pub zone: Str,
    pub rule: &'static str,
    /// A sentence.
    pub message: String,
}

impl ZoneOutage {
    pub(crate) fn new(state: &State<'_>, outage: &Outage) -> Self {
        let zone = match &outage.id {
            Some(id) => format!("{} ({id})", outage.zone),
            None => state.zones.spell(&outage.zone),
        };
        let (rule, message) = match outage.kind {
            OutageKind::Shifted => (
                "zonal-shift",
                format!(
                    "A zonal shift is moving traffic away from {zone}, so nothing new should start there."
                ),
            ),
            OutageKind::Down { unreachable, since } => {
                let who = match (unreachable, outage.nodes.count()) {
                    (1, 1) => "its only node has".into(),
                    (some, all) if some == all => format!("all its {all} nodes have"),
                    (some, all) => format!("{some} of its {all} nodes have"),
                };
                let how_long = state.cluster.seconds_since(since).filter(|seconds| *seconds > 0);
                let state = how_long.map_or("become unreachable".into(), |seconds| {
                    format!("been unreachable for {}", text::duration(seconds))
                });
                ("zone-down", format!("The zone {zone} is down: {who} {state}."))
            }
        };
        Self {
            zone: outage.zone.clone(),
            rule,
            message,
        }
    }
}
