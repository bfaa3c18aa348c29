//! What keeps serving when a zone fails, a node drains, or manifests are applied.
//!
//! The simulator plays the scenario out in many orders. One typical run is then reported, with causes and cures.

mod below_need;
mod blockers;
mod causes;
mod consolidation;
mod counts;
mod fixes;
mod forecast;
mod gate;
mod holds;
mod notes;
mod precautions;
mod remedies;
mod reporter;
mod severity;
mod shift;
mod trial;

pub use below_need::BelowNeed;
pub use forecast::{
    Assessment, BlockedBy, Contents, Fix, Forecast, ServiceOutcome, Utilization, WorkloadOutcome, ZoneCount,
};
pub use gate::{Baseline, Gate};
pub use severity::Severity;
pub use zonewise_simulator::scenario::{PhysicalZone, Scale, Scenario, ScenarioError};

use zonewise_model::Str;
use zonewise_simulator::scenario::{Disruption, Event, Odds, PhysicalZones, PodSets, Run, Sample};
use zonewise_simulator::state::State;

use crate::{Answer, Explainer};
use reporter::Reporter;
use severity::Need;
pub(crate) use severity::annotation_of;

impl Explainer<'_> {
    /// The zones that have nodes, each by its ID where that is known.
    pub fn occupied_zones(&self) -> Vec<Str> {
        let zones = PhysicalZones::new(&self.state).all.into_iter();
        zones.filter_map(|zone| zone.id.or(zone.name)).collect()
    }

    /// Plays `scenario` out, where every workload decides. The cluster stays as it is.
    pub fn what_if(&mut self, scenario: &Scenario) -> Result<Forecast, ScenarioError> {
        Ok(self
            .assess(
                scenario,
                std::slice::from_ref(&scenario.zone_fails),
                &Gate::default(),
            )?
            .scenarios
            .remove(0))
    }

    /// Plays `scenario` out, once for each of the `failing` zones, and looks for fixes.
    pub fn assess(
        &mut self,
        scenario: &Scenario,
        failing: &[Option<Str>],
        gate: &Gate,
    ) -> Result<Assessment, ScenarioError> {
        let Self { state, advisor, gaps } = self;
        let zones = &PhysicalZones::new(state);
        let variants = variants(state, zones, scenario, failing)?;
        state.trial(|state| {
            let sets = PodSets::new(state, scenario)?;
            let start = &Run::new(state, &sets);
            gate.check(state, start)?;
            let needs = &Need::all(state, start);
            let play = |(scenario, disruption): &(Scenario, Disruption)| {
                let events = disruption.events();
                let mut odds = Odds::new(state, start, &events);
                let reporter = Reporter {
                    scenario,
                    zones,
                    disruption,
                    events: &events,
                    advisor,
                    gaps,
                    start,
                    needs,
                    gate,
                };
                Played {
                    forecast: reporter.forecast(state, &mut odds),
                    events,
                    odds,
                }
            };
            let played = Vec::from_iter(variants.iter().map(play));
            let fixes = fixes::Search {
                start,
                needs,
                zones,
                played: &played,
            }
            .run(state);
            let scenarios = Vec::from_iter(played.into_iter().map(|played| played.forecast));
            let changed = gate.baseline.as_ref().map(|_| "changed".to_owned());
            Ok(Assessment {
                verdict: scenarios
                    .iter()
                    .map(|forecast| forecast.verdict)
                    .min()
                    .unwrap_or(Answer::Unknown),
                scope: changed
                    .into_iter()
                    .chain(gate.filter())
                    .reduce(|first, second| format!("{first} and {second}")),
                scenarios,
                fixes,
            })
        })
    }

    /// How the workloads fare in the disruption of `scenario`, without its changes. Manifests must not have been applied yet.
    pub fn baseline(
        &mut self,
        scenario: &Scenario,
        failing: &[Option<Str>],
    ) -> Result<Baseline, ScenarioError> {
        let unchanged = Scenario {
            applied: Default::default(),
            scales: Vec::new(),
            ..scenario.clone()
        };
        let zones = PhysicalZones::new(&self.state);
        let variants = variants(&mut self.state, &zones, &unchanged, failing)?;
        self.state.trial(|state| {
            let sets = PodSets::new(state, &unchanged)?;
            let start = Run::new(state, &sets);
            let needs = Need::all(state, &start);
            let of_variant = |(scenario, disruption): (Scenario, Disruption)| {
                let events = disruption.events();
                let mut odds = Odds::new(state, &start, &events);
                let seed = odds.typical_seed();
                odds.samples
                    .push(Sample::take(state, &start.with_seed(seed), &events, seed));
                let typical = odds.samples.last().expect("it was just added");
                let ranges = start
                    .sets()
                    .map(|(id, set)| (set, Severity::range(&odds.samples, typical, id, set, needs[id]).0));
                let harmed = ranges.filter(|(_, range)| range.worst < Severity::Fine);
                (
                    scenario.zone_fails,
                    harmed.map(|(set, range)| (set.title.clone(), range)).collect(),
                )
            };
            Ok(Baseline(variants.into_iter().map(of_variant).collect()))
        })
    }
}

/// A scenario that has been reported on.
struct Played {
    forecast: Forecast,
    events: Vec<Event>,
    odds: Odds,
}

fn variants(
    state: &mut State<'_>,
    zones: &PhysicalZones,
    scenario: &Scenario,
    failing: &[Option<Str>],
) -> Result<Vec<(Scenario, Disruption)>, ScenarioError> {
    let variant = |zone: &Option<Str>| {
        let scenario = Scenario {
            zone_fails: zone.clone(),
            ..scenario.clone()
        };
        Disruption::new(state, zones, &scenario).map(|disruption| (scenario, disruption))
    };
    failing.iter().map(variant).collect()
}
