//! What the controllers and the scheduler do as a list of [`Event`]s unfolds.
//!
//! A [`Scenario`] becomes [`PodSets`] and events. A [`Run`] plays those out in one order, and [`Odds`] compares many.

mod chance;
mod disruption;
mod drain;
mod members;
mod odds;
mod outage;
mod pod_sets;
mod reconcile;
mod request;
mod run;
mod scheduling;

pub use disruption::{Disruption, PhysicalZone, PhysicalZones};
pub use drain::Blocker;
pub use members::{Members, Phase};
pub use odds::Odds;
pub use outage::seconds_until_evicted;
pub use pod_sets::{BySet, MemberId, PodSet, PodSets, Role, SetId};
pub use request::{Scale, Scenario, ScenarioError};
pub use run::{Event, Run};
