//! Whether a Nomad job places, why not, and what would help.
//!
//! Nomad stops at a node's first failure, and then skips the nodes of its class. Here every filter is
//! judged on every node. The smallest cause, the choice of cures, the grid and the [`Verdict`] are those of pods.

mod cause;
mod change;
mod cures;
mod demand;
mod filter;
mod fleet;
mod gaps;
mod grid;
mod implied;
mod plan;
mod rule;
mod typos;
mod words;

use zonewise_diagnosis::{Accepted, Answer, Change, Detail, Gap, Replicas, Verdict};
use zonewise_model::nomad::{Job, Nomad, version};
use zonewise_model::rejection::{self, Reason};
use zonewise_model::{NodeSet, Rejection, ZoneTable};
use zonewise_simulator::filters::Findings;

use demand::Demand;
use filter::{Filter, NodeFilter};
use fleet::{Fleet, Index};
use plan::{Placed, Plan};

use typos::Typos;

/// One task group of a job.
#[derive(Clone, Copy, Debug)]
pub struct TaskGroup<'c> {
    job: &'c Job,
    position: usize,
}

impl<'c> TaskGroup<'c> {
    pub fn all_of(job: &'c Job) -> impl Iterator<Item = Self> {
        (0..job.task_groups.len()).map(move |position| Self { job, position })
    }

    /// `namespace/job/group`.
    pub fn title(&self) -> String {
        format!(
            "{}/{}/{}",
            self.job.namespace(),
            self.job.id,
            self.job.task_groups[self.position].name
        )
    }
}

pub use gaps::GAP_CODES;

/// Explains any number of task groups against one cluster.
pub struct Explainer<'c> {
    index: Index<'c>,
    typos: Typos<'c>,
    zones: ZoneTable,
    gaps: Vec<Gap>,
    accepted: Accepted,
    checks_cni_plugins: bool,
}

impl<'c> Explainer<'c> {
    /// `zones` adds IDs to the names in the grid.
    pub fn new(nomad: &'c Nomad, zones: ZoneTable) -> Self {
        let index = Index::new(nomad);
        Self {
            typos: Typos::new(&index.nodes.raw),
            gaps: gaps::in_cluster(nomad),
            accepted: Accepted::default(),
            checks_cni_plugins: version::checks_cni_plugins(nomad),
            index,
            zones,
        }
    }

    #[must_use]
    pub fn accepting(self, accepted: Accepted) -> Self {
        Self { accepted, ..self }
    }

    fn demands(&self, job: &'c Job) -> Vec<Demand<'c>> {
        job.task_groups
            .iter()
            .map(|group| Demand::new(job, group, self.checks_cni_plugins))
            .collect()
    }

    /// The `verdict` of [`Self::explain`], which is quicker for a group that is stuck.
    pub fn answer(&self, group: TaskGroup<'c>) -> Answer {
        let plan = plan::plan(Fleet::new(&self.index), &self.demands(group.job));
        match plan.outcomes[group.position].stuck {
            Some(_) => Answer::Fail,
            None => self.explain(group, Detail::CauseOnly).verdict,
        }
    }

    /// Judges one group, together with the others of its job.
    pub fn explain(&self, group: TaskGroup<'c>, detail: Detail) -> Verdict {
        let demands = self.demands(group.job);
        let plan = plan::plan(Fleet::new(&self.index), &demands);
        let (demand, outcome) = (&demands[group.position], &plan.outcomes[group.position]);
        let first = plan
            .start
            .findings(demand.filters_for(&plan.start, outcome.first_index()));
        let stuck = outcome
            .stuck
            .as_ref()
            .map(|(state, index)| (state, stuck_findings(state, demand, *index)));
        let (state, findings) = stuck
            .as_ref()
            .map_or((&plan.start, &first), |(state, findings)| (*state, findings));

        let mut cause = stuck.as_ref().map(|_| cause::describe(state, findings));
        let fits = NodeSet::new(
            &self.index.names,
            first.passing_all(0..first.filters.len()).ones(),
        );
        if let Some(cause) = cause.as_mut().filter(|_| outcome.placed == 0 && !fits.is_empty()) {
            cause
                .details
                .push("It would fit alone: the job's other groups take those nodes.".into());
        }
        let cures = match cause {
            Some(_) if detail != Detail::CauseOnly => {
                let search = cures::GroupCures {
                    state,
                    findings,
                    demand,
                    outcome,
                    typos: &self.typos,
                };
                let after = |changes: &[Change]| self.missing_after(changes, &demands, group.position, &plan);
                zonewise_diagnosis::cures::choose(search.propose(), outcome.missing(), after)
            }
            _ => Vec::new(),
        };
        let notes = self.hints(demand);
        let is_about_room = |position: usize| findings.filters[position].is_about_room();
        let is_short_of_room = cause.is_some() && findings.smallest_cause().into_iter().any(is_about_room);
        let grid = grid::draw(state, findings, &self.zones);
        let gaps = self.gaps.iter().cloned().chain(gaps::in_group(
            state,
            demand,
            &findings.filters,
            is_short_of_room,
            outcome.outdated > 0,
        ));
        let gaps = Vec::from_iter(gaps.map(|gap| self.accepted.waive(gap)));
        Verdict {
            verdict: Answer::new(cause.is_some(), &gaps),
            reported: None,
            evidence: Vec::new(),
            stuck_pod: None,
            advice: Verdict::advice_from(&cures, &notes),
            replaces: outcome.replaces.map(|allocation| allocation.title().to_owned()),
            replicas: replicas(outcome),
            pools: Vec::new(),
            rejected: if detail == Detail::EveryReason {
                self.rejections(&plan.start, &first)
            } else {
                Vec::new()
            },
            zones: grid.open_zones(),
            gaps,
            cause,
            cures,
            notes,
            fits,
            grid,
        }
    }

    /// `None` where the changes cannot be made, or leave another group worse off.
    fn missing_after(
        &self,
        changes: &[Change],
        demands: &[Demand<'c>],
        group: usize,
        before: &Plan<'_>,
    ) -> Option<usize> {
        let mut state = Fleet::new(&self.index);
        let mut demands = demands.to_vec();
        for change in changes {
            let Change::Nomad(change) = change else {
                return None;
            };
            change::apply(change, &mut state, &mut demands, group)?;
        }
        let after = plan::plan(state, &demands).outcomes;
        let harms_none = after
            .iter()
            .zip(&before.outcomes)
            .all(|(after, before)| after.missing() <= before.missing());
        harms_none.then(|| after[group].missing())
    }

    fn rejections(&self, state: &Fleet<'_>, findings: &Findings<Filter>) -> Vec<Rejection> {
        let of_filter = |(position, filter): (usize, &Filter)| {
            let (nodes, need) = (findings.rejected_by(position), filter.demand(state));
            let misses = nodes.ones().map(|node| (node, filter.found(state, node)));
            rejection::group(&self.index.names, misses, |found| {
                Reason::new(filter.rule().into(), &need, found)
            })
        };
        findings.filters.iter().enumerate().flat_map(of_filter).collect()
    }

    /// A slip matters even where it lets every node pass, as with `!=`.
    fn hints(&self, demand: &Demand<'_>) -> Vec<String> {
        let hint = |filter: &Filter| match filter {
            Filter::Node(NodeFilter::Constraint(constraint, None)) => {
                Some(self.typos.in_constraint(constraint)?.hint)
            }
            _ => None,
        };
        demand.filters.iter().filter_map(hint).collect()
    }
}

fn stuck_findings(state: &Fleet<'_>, demand: &Demand<'_>, index: usize) -> Findings<Filter> {
    let findings = state.findings(demand.filters_for(state, index));
    if !demand.job.is_system() {
        return findings;
    }
    // The nodes that got their allocation are no part of the question.
    let mut without = state.all_nodes();
    without.retain(|node| !state.usage(node).groups.contains(&demand.group.name));
    Findings::of(findings.passing, findings.filters, without)
}

fn replicas(outcome: &Placed<'_>) -> Option<Replicas> {
    let Placed {
        wanted,
        running,
        outdated,
        ..
    } = *outcome;
    (wanted > 1 && outcome.replaces.is_none()).then(|| Replicas {
        wanted,
        running,
        reachable: wanted - outcome.missing(),
        outdated,
    })
}
