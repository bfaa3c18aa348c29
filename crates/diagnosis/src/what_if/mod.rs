//! What keeps serving when a zone fails, a node drains, or manifests are applied.
//!
//! The simulator plays the scenario out in many orders. One typical run is then reported, with causes and cures.

mod below_need;
mod blockers;
mod causes;
mod consolidation;
mod counts;
mod forecast;
mod notes;
mod remedies;
mod reporter;
mod severity;
mod shift;
mod trial;

pub use below_need::BelowNeed;
pub use forecast::{BlockedBy, Contents, Forecast, ServiceOutcome, WorkloadOutcome, ZoneCount};
pub use severity::Severity;
pub use zonewise_simulator::scenario::{PhysicalZone, Scale, Scenario, ScenarioError};

use zonewise_model::Str;
use zonewise_simulator::scenario::{Disruption, Odds, PhysicalZones, PodSets, Run};

use crate::Explainer;
use reporter::Reporter;
use severity::Need;
pub(crate) use severity::annotation_of;

impl Explainer<'_> {
    /// The zones that have nodes, each by its ID where that is known.
    pub fn occupied_zones(&self) -> Vec<Str> {
        let zones = PhysicalZones::new(&self.state).all.into_iter();
        zones.filter_map(|zone| zone.id.or(zone.name)).collect()
    }

    /// Plays `scenario` out. The cluster stays as it is.
    pub fn what_if(&mut self, scenario: &Scenario) -> Result<Forecast, ScenarioError> {
        let Self { state, advisor, gaps } = self;
        let zones = PhysicalZones::new(state);
        let disruption = Disruption::new(state, &zones, scenario)?;
        state.trial(|state| {
            let sets = PodSets::new(state, scenario)?;
            let (start, events) = (Run::new(state, &sets), disruption.events());
            let mut odds = Odds::new(state, &start, &events);
            let needs = &Need::all(state, &start);
            let reporter = Reporter {
                scenario,
                zones: &zones,
                disruption: &disruption,
                events: &events,
                advisor,
                gaps,
                start: &start,
                needs,
            };
            Ok(reporter.forecast(state, &mut odds))
        })
    }
}
