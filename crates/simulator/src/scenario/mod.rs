//! What the controllers and the scheduler do as a list of [`Event`]s unfolds.
//!
//! A [`Scenario`] becomes [`PodSets`] and events. A [`Run`] plays those out in one order, and [`Odds`] compares many.

mod budgets;
mod chance;
mod dependencies;
mod disruption;
mod drafts;
mod drain;
mod ending;
mod event;
mod eviction;
mod keepers;
mod members;
mod odds;
mod outage;
mod pod_set;
mod pod_sets;
mod reconcile;
mod replacement;
mod request;
mod run;
mod scheduling;
mod startup;
mod upgrade;

pub use dependencies::{Dependency, Essential, Step};
pub use disruption::{Disruption, PhysicalZone, PhysicalZones};
pub use ending::Ending;
pub use event::Event;
pub use eviction::Blocker;
pub use members::{Members, Phase};
pub use odds::{Odds, Sample};
pub use outage::seconds_until_evicted;
pub use pod_set::{BySet, MemberId, PodSet, Role, SetId};
pub use pod_sets::PodSets;
pub use replacement::{Hold, Replacement};
pub use request::{Scale, Scenario, ScenarioError};
pub use run::{Milestone, Run};
pub use startup::holder_of_volume;
