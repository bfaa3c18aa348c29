//! The counts of a workload's part of the report.

use zonewise_simulator::scenario::{BySet, Odds, Phase, PodSet, Run, Sample, SetId};
use zonewise_simulator::state::{NodeId, State};

use super::gate::Say;
use super::{Reporter, Severity, Utilization, WorkloadOutcome, ZoneCount, notes, shift};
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
        let replaces = !self.disruption.replacement.nodes.is_clear();
        let mut rows = Vec::new();
        for (id, rest) in at_rest.into_iter_enumerated() {
            let (set, need, ending, (after, _)) = (
                run.set(id),
                self.needs[id],
                &typical.endings[id],
                typical.at_rest[id],
            );
            let (range, seed) = Severity::range(&odds.samples, typical, id, set, need);
            let severity = range.typical;
            let is_disturbed = after != set.before
                || !odds.is_certain(id)
                || ending.is_preempted
                || severity < Severity::Fine;
            if !(set.is_changed || rest.is_hit || is_disturbed) {
                continue;
            }
            let say = self.gate.say(state, run, set, &self.scenario.zone_fails, range);
            let has_other_indexes = ending.has_failed && set.retries.is_some_and(|job| job.is_per_index);
            // A real upgrade stops at its first blocker, and this one has gone on.
            let is_cut_short =
                replaces && !odds.always_drains() && (set.is_daemon() || odds.fewest(id) != set.before);
            // On a new node, a daemon that had no room races with the pods that move there.
            let has_waited = self.start.has_any(id, Phase::Pending) || run.has_any(id, Phase::Pending);
            let may_gain_pods = replaces && set.is_daemon() && has_waited;
            let is_modelled = !is_cut_short
                && !may_gain_pods
                && !has_other_indexes
                && !gaps::scenario::in_set(state, run, id).into_iter().any(withholds);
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
                decides: say == Say::Decides,
                accepted: say == Say::Accepted,
                fails: say == Say::Decides && severity <= self.gate.fail_on,
                changed: set.is_changed,
                batch: set.is_job(),
                provides: set.provides.iter().map(ToString::to_string).collect(),
                stops_for_minutes: (severity == Severity::Interrupted && ending.has_lost_a_node)
                    .then(|| notes::minutes_until_replaced(state, run, id))
                    .flatten(),
                utilization: utilization(state, set, rest.survivors, ending.serving),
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
        rows.sort_by_key(|row| {
            (
                row.outcome.severity,
                row.outcome.batch,
                row.outcome.quorum.is_none(),
                &run.set(row.set).title,
            )
        });
        rows
    }
}

/// The load stays, and fewer pods share it.
fn utilization(state: &State<'_>, set: &PodSet, survivors: usize, in_the_end: usize) -> Option<Utilization> {
    let autoscaler =
        state
            .cluster
            .pod_autoscaler_of(&set.kind, &set.metadata.namespace, &set.metadata.name)?;
    let before = autoscaler.cpu_utilization().filter(|_| survivors < set.before)? as usize;
    let shared_by = |pods: usize| (before * set.before + pods / 2).checked_div(pods);
    Some(Utilization {
        before,
        survivors: shared_by(survivors)?,
        after: shared_by(in_the_end)?,
    })
}
