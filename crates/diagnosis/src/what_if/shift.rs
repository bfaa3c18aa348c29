//! Whether the other zones can make up for one that traffic is shifted away from.

use foldhash::HashMap;
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::filters;
use zonewise_simulator::filters::findings::Findings;
use zonewise_simulator::goal::{Arrivals, Goal, Question};
use zonewise_simulator::scheduler::bind;
use zonewise_simulator::state::State;

use super::pod_sets::{Manager, SetId};
use super::run::Run;
use crate::Cause;
use crate::explain::diagnosis;

impl Run<'_> {
    /// How many of the set's pods the disruption leaves alone. A shift takes no endpoint from a Service that has no other.
    pub fn survivors(&self, set: SetId) -> usize {
        let disruption = self.disruption;
        if disruption.is_none() {
            return self
                .running(set)
                .filter(|member| !self.has_moved[*member])
                .count();
        }
        let nodes = &self.at_disruption[set];
        match nodes.iter().filter(|node| !disruption.hits(**node)).count() {
            0 => nodes
                .iter()
                .filter(|node| !disruption.dead.contains(**node) && !disruption.drained.contains(**node))
                .count(),
            left => left,
        }
    }

    /// Adds a pod for each that stops serving. By set: how many start, and why not all.
    pub fn scale_up(&self, state: &mut State<'_>) -> HashMap<SetId, (usize, Option<Cause>)> {
        let mut results = HashMap::default();
        for (set, pod_set) in self
            .sets
            .sets
            .iter()
            .enumerate()
            .filter(|(_, set)| matches!(set.manager, Manager::Replicas { .. }))
        {
            let lost = self.at_disruption[set]
                .iter()
                .filter(|node| self.disruption.shifted.contains(**node))
                .count();
            let Some(member) = self.running(set).next().filter(|_| lost > 0) else {
                continue;
            };
            let first = Candidate::replacing(state, self.pod(member)).numbered(state, 1);
            let goal = Goal {
                question: Question::Replicas {
                    wanted: pod_set.wanted + lost,
                    running: pod_set.wanted,
                },
                owner: pod_set.owner.clone(),
                leaving: Vec::new(),
                first: first.clone(),
                arrivals: Arrivals::Copies(lost),
                rollout: None,
                needs_admission: false,
                may_launch: false,
            };
            let outcome = goal.run(state);
            // A goal does not bind its last pod, which the next set has to find there.
            let last = first.numbered(state, lost);
            if let Some(node) = filters::some_feasible(state, &last, set)
                .ones()
                .next()
                .filter(|_| outcome.missing == 0)
            {
                bind::assume(state, &last, node);
            }
            let cause = outcome.first_stuck.map(|stuck| {
                diagnosis::cause_of(state, &goal, &stuck, &Findings::new(state, &stuck.candidate))
            });
            results.insert(set, (lost - outcome.missing, cause));
        }
        results
    }
}
