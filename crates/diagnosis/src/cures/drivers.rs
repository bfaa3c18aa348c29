//! The scheduler does not ask where a CSI driver runs. A cure is certain only if every node that it may pick does.

use std::collections::BTreeSet;

use zonewise_model::Str;
use zonewise_simulator::filters::{self, Filter};
use zonewise_simulator::state::State;

use super::{Change, Cure, CureSearch};
use crate::causes::drivers::absence;

impl CureSearch<'_> {
    /// `cure`, and a step for each driver that a node lacks to which the pod could then go.
    pub(super) fn with_drivers(&self, state: &mut State<'_>, cure: Cure) -> Cure {
        if self.goal.first.pod.claim_names().next().is_none() {
            return cure;
        }
        let lacking = state
            .trial(|state| self.drivers_lacking_after(state, &cure.changes))
            .unwrap_or_default();
        let installs = lacking.iter().map(|driver| absence(state, driver, None).cure);
        Cure::joined(&Vec::from_iter([cure].into_iter().chain(installs)))
    }

    fn drivers_lacking_after(&self, state: &mut State<'_>, changes: &[Change]) -> Option<BTreeSet<Str>> {
        let goal = self.goal_after(state, changes)?;
        // Preemption may clear any node, and not only the one that was tried.
        let preempts = changes
            .iter()
            .any(|change| matches!(change, Change::RaisePriority { .. }));
        let is_firm =
            |filter: &&Filter| filter.is_the_schedulers() && !(preempts && filter.yields_to_preemption());
        let filters = filters::of(state, &goal.first);
        let mut nodes = state.all_nodes();
        for filter in filters.iter().filter(is_firm) {
            filter.retain(state, &mut nodes);
        }
        let lacking = filters.iter().filter_map(|filter| match filter {
            Filter::Driver(driver) if !nodes.is_subset(&filter.passing(state)) => Some(driver.driver.clone()),
            _ => None,
        });
        Some(lacking.collect())
    }
}
