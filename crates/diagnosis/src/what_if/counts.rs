//! The counts of a workload's part of the report.

use zonewise_simulator::scenario::{BySet, Odds, Phase, Run, Sample, SetId};
use zonewise_simulator::state::{NodeId, State};

use super::{Reporter, Severity, WorkloadOutcome, ZoneCount, shift};
use crate::gaps;

/// A workload's part of the report.
pub struct Row {
    pub set: SetId,
    pub outcome: WorkloadOutcome,
    /// The run that shows what harms it.
    pub seed: u64,
}

/// How one set stands on the nodes that exist.
pub struct AtRest {
    is_hit: bool,
    survivors: usize,
    outdated: usize,
    zones: Vec<ZoneCount>,
}

impl Reporter<'_> {
    /// `at_start` has the nodes of the pods that served before anything changed.
    pub(super) fn count_at_rest(
        &self,
        state: &State<'_>,
        run: &Run<'_>,
        at_start: &BySet<Vec<NodeId>>,
    ) -> BySet<AtRest> {
        let disruption = self.disruption;
        let count = |(set, after): (SetId, Vec<NodeId>)| {
            let at_disruption = &run.at_disruption(set).nodes;
            let before = if disruption.is_none() {
                &at_start[set]
            } else {
                at_disruption
            };
            let mut zones = vec![ZoneCount::default(); self.zones.all.len()];
            let position = |node: &NodeId| self.zones.position(state, *node);
            before
                .iter()
                .filter_map(position)
                .for_each(|zone| zones[zone].before += 1);
            after
                .iter()
                .filter_map(position)
                .for_each(|zone| zones[zone].after += 1);
            let was_hit = |member| {
                state
                    .node_named(&state.pod(run.pod(member)).node)
                    .is_some_and(|node| disruption.hits(node))
            };
            let is_touched =
                |member| run.has_moved(member) || (run.phase(member) != Phase::Serving && was_hit(member));
            AtRest {
                is_hit: at_disruption.iter().any(|node| disruption.hits(*node))
                    || run.set(set).members().any(is_touched),
                survivors: shift::survivors(run, disruption, set),
                outdated: run.count_outdated(set, Phase::Serving),
                zones,
            }
        };
        run.nodes_by_set(state)
            .into_iter_enumerated()
            .map(count)
            .collect()
    }

    /// Those of the workloads that the scenario touches, the worst first. `typical` is how `run` has ended.
    pub(super) fn rows(
        &self,
        state: &State<'_>,
        run: &Run<'_>,
        odds: &Odds,
        typical: &Sample,
        at_rest: BySet<AtRest>,
    ) -> Vec<Row> {
        let withholds = |gap| self.gaps.gap(state.cluster, gap).withholds;
        let is_fully_read =
            !self.lacks_budgets(state) && !gaps::scenario::in_input(self.gaps, self.scenario).any(withholds);
        let mut rows = Vec::new();
        for (id, rest) in at_rest.into_iter_enumerated() {
            let (set, need, ending, (after, _)) = (
                run.set(id),
                self.needs[id],
                &typical.endings[id],
                typical.at_rest[id],
            );
            let usual = Severity::in_run(typical, id, set, need);
            let (severity, seed) = match Severity::at_worst(odds, id, set, need) {
                Some((worst, seed)) if worst.is_harm() && !usual.is_harm() => (Severity::AtRisk, seed),
                _ => (usual, typical.seed),
            };
            let is_disturbed = after != set.before
                || !odds.is_certain(id)
                || ending.is_preempted
                || severity < Severity::Fine;
            if !(set.is_changed || rest.is_hit || is_disturbed) {
                continue;
            }
            let has_other_indexes = ending.has_failed && set.retries.is_some_and(|job| job.is_per_index);
            let is_modelled =
                !has_other_indexes && !gaps::scenario::in_set(state, run, id).into_iter().any(withholds);
            let outcome = WorkloadOutcome {
                workload: set.title.clone(),
                wanted: set.wanted,
                needs: need.pods,
                quorum: need.quorum,
                lowest: ending.lowest,
                before: set.before,
                survivors: rest.survivors,
                after,
                after_new_nodes: ending.serving,
                after_nodes_deleted: None,
                at_worst: odds.fewest(id),
                outdated: rest.outdated,
                can_add: None,
                certain: odds.is_certain(id) && is_fully_read && is_modelled,
                severity,
                zones: rest.zones,
                cause: None,
                advice: Vec::new(),
                cures: Vec::new(),
            };
            rows.push(Row {
                set: id,
                outcome,
                seed,
            });
        }
        rows.sort_by_key(|row| (row.outcome.severity, &run.set(row.set).title));
        rows
    }
}
