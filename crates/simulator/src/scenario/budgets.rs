//! The disruption budgets in one run. Each count follows its pods, so that asking costs the same for any number.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use index_vec::{IndexVec, index_vec};
use itertools::Itertools;
use zonewise_model::{CountOrShare, DisruptionBudgetSpec};

use super::{MemberId, PodSets, SetId};
use crate::admission::budgets::{self, Fault, Standing};
use crate::controllers::Replaces;
use crate::controllers::operators::{self, Operator};
use crate::state::State;

/// Which budgets cover which pods. A budget goes by its position among the cluster's.
#[derive(Default)]
pub struct Covers {
    of_member: IndexVec<MemberId, Vec<usize>>,
    /// By budget: how many pods their controllers want, and how it stands at the start.
    expected: Vec<Option<usize>>,
    at_start: Vec<Standing>,
}

impl Covers {
    pub fn new(state: &State<'_>, sets: &PodSets) -> Self {
        let mut covers = Self {
            of_member: index_vec![Vec::new(); sets.members.len()],
            ..Self::default()
        };
        let has_drain_cleaner = operators::has_drain_cleaner(state.cluster);
        for (position, budget) in state.cluster.budgets.iter().enumerate() {
            let members = budgets::covered_by(state, budget)
                .iter()
                .filter_map(|pod| sets.member_of(*pod))
                .collect_vec();
            members
                .iter()
                .for_each(|member| covers.of_member[*member].push(position));
            let members = || members.iter().map(|member| &sets.members[*member]);
            let covered = members()
                .map(|member| member.set)
                .unique()
                .map(|set| &sets.sets[set])
                .collect_vec();
            let managed = covered.iter().filter(|set| set.replaces != Replaces::Never);
            let expected = managed.map(|set| set.has_scale.then_some(set.wanted)).sum();
            let is_on_live_node = |pod| {
                state
                    .node_of(pod)
                    .is_none_or(|node| !state.node(node).is_unreachable())
            };
            let healthy = members()
                .filter(|member| {
                    member.exists && state.pod(member.pod).is_ready() && is_on_live_node(member.pod)
                })
                .count();

            let counted = Standing::count(&budget.spec, healthy, expected);
            let mut standing = counted.checked(budget);
            if covered.iter().any(|set| set.is_changed) {
                // Its status is about the replicas that there were.
                let is_held = standing.fault.filter(|fault| *fault == Fault::Recorded);
                standing = counted;
                standing.fault = counted.fault.or(is_held);
            } else if has_drain_cleaner && covered.iter().any(|set| set.operator == Some(Operator::Strimzi)) {
                standing = Standing::count(&one_at_a_time(), healthy, Some(members().count()));
            }
            covers.expected.push(expected);
            covers.at_start.push(standing);
        }
        covers
    }
}

fn one_at_a_time() -> DisruptionBudgetSpec {
    DisruptionBudgetSpec {
        max_unavailable: Some(CountOrShare::Count(1)),
        ..DisruptionBudgetSpec::default()
    }
}

#[derive(Clone)]
pub struct Budgets<'a> {
    covers: &'a Covers,
    standings: Vec<Standing>,
    /// Those that a cure has changed. `None` is deleted.
    edited: HashMap<usize, Option<Rc<DisruptionBudgetSpec>>>,
    /// The sets that a cure has given a budget of `maxUnavailable: 1`.
    pub(super) added: HashSet<SetId>,
    /// After a switchover: the member whose labels each one now has.
    relabelled: HashMap<MemberId, MemberId>,
}

impl<'a> Budgets<'a> {
    pub(super) fn new(covers: &'a Covers) -> Self {
        Self {
            covers,
            standings: covers.at_start.clone(),
            edited: HashMap::default(),
            added: HashSet::default(),
            relabelled: HashMap::default(),
        }
    }

    pub(super) fn labelled_as(&self, member: MemberId) -> MemberId {
        self.relabelled.get(&member).copied().unwrap_or(member)
    }

    fn ever_of(&self, member: MemberId) -> &'a [usize] {
        &self.covers.of_member[self.labelled_as(member)]
    }

    pub fn of(&self, member: MemberId) -> impl Iterator<Item = usize> {
        self.ever_of(member)
            .iter()
            .copied()
            .filter(|budget| !matches!(self.edited.get(budget), Some(None)))
    }

    pub fn standing(&self, budget: usize) -> Standing {
        self.standings[budget]
    }

    pub fn spec<'s>(&'s self, state: &'s State<'_>, budget: usize) -> &'s DisruptionBudgetSpec {
        self.edited
            .get(&budget)
            .and_then(Option::as_deref)
            .unwrap_or(&state.cluster.budgets[budget].spec)
    }

    pub(super) fn shift(&mut self, member: MemberId, by: i64) {
        for budget in self.ever_of(member) {
            self.standings[*budget].shift(by);
        }
    }

    /// Both serve, so no count changes.
    pub(super) fn swap(&mut self, one: MemberId, other: MemberId) {
        let labels = [(one, self.labelled_as(other)), (other, self.labelled_as(one))];
        self.relabelled.extend(labels);
    }

    pub(super) fn edit(&mut self, budget: usize, spec: Option<Rc<DisruptionBudgetSpec>>) {
        if let Some(spec) = &spec {
            self.recount(budget, spec, 0);
        }
        self.edited.insert(budget, spec);
    }

    /// The workload of `member` has gained it as a replica.
    pub(super) fn expect(&mut self, state: &State<'_>, member: MemberId) {
        for budget in self.ever_of(member) {
            self.recount(*budget, &self.spec(state, *budget).clone(), 1);
        }
    }

    fn recount(&mut self, budget: usize, spec: &DisruptionBudgetSpec, more: usize) {
        let old = self.standings[budget];
        let mut new = Standing::count(
            spec,
            old.healthy,
            self.covers.expected[budget].map(|expected| expected + more),
        );
        // Its controller fails on it for a reason that is out of sight, unless it has no replicas to count.
        let counts_replicas = !matches!(spec.min_available, Some(CountOrShare::Count(_)));
        new.fault = new.fault.or(old
            .fault
            .filter(|fault| *fault == Fault::Recorded && counts_replicas));
        self.standings[budget] = new;
    }
}
