//! What comes back when a zone fails, a node drains, or manifests are applied.
//!
//! Pods are grouped into `pod_sets`. A `run` lets `controllers` and the `scheduler` act on them through an
//! `outage` or a `drain`. `odds` compares runs in different orders, and one typical run is then reported.

mod causes;
mod consolidation;
mod controllers;
mod drafts;
mod drain;
mod notes;
mod odds;
mod outage;
mod pod_sets;
mod remedies;
mod report;
mod reporter;
mod run;
mod scenario;
mod scheduler;
mod shift;

pub use report::{Contents, Forecast, ServiceOutcome, Severity, WorkloadOutcome, ZoneCount};
pub use scenario::{PhysicalZone, Scale, Scenario, ScenarioError};

use zonewise_model::Str;

use crate::Explainer;
use odds::Odds;
use pod_sets::PodSets;
use reporter::Reporter;
use run::Run;
use scenario::{Disruption, PhysicalZones};

impl Explainer<'_> {
    /// The zones that have nodes, each by its ID where that is known.
    pub fn occupied_zones(&self) -> Vec<Str> {
        PhysicalZones::new(&self.state)
            .all
            .into_iter()
            .filter_map(|place| place.id.or(place.name))
            .collect()
    }

    /// Plays `scenario` out. The cluster stays as it is.
    pub fn what_if(&mut self, scenario: &Scenario) -> Result<Forecast, ScenarioError> {
        let Self { state, advisor, gaps } = self;
        let places = PhysicalZones::new(state);
        let disruption = Disruption::new(state, &places, scenario)?;
        let lost_zone = disruption
            .failed_zone
            .as_ref()
            .or(disruption.shifted_zone.as_ref());
        state.zones.unavailable = lost_zone.and_then(|zone| zone.name.clone().or(zone.id.clone()));
        let outcome = state.trial(|state| {
            let sets = PodSets::new(state, scenario)?;
            let mut odds = Odds::new(state, &sets, &disruption);
            let seed = odds.typical_seed();
            state.out_of_use = &(&disruption.dead | &disruption.shifted) | &disruption.drained;
            let start = Run::new(state, &sets, &disruption, seed);
            Ok(Reporter {
                scenario,
                places: &places,
                advisor,
                gaps,
                start,
                seed,
            }
            .outcome(state, &mut odds))
        });
        state.zones.unavailable = None;
        state.out_of_use.clear();
        outcome
    }
}
