//! Whether the other zones can make up for one that traffic is shifted away from.

use foldhash::HashMap;
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::controllers::Replaces;
use zonewise_simulator::filters::{self, Findings};
use zonewise_simulator::goal::{Arrivals, Goal, Question};
use zonewise_simulator::scenario::{Disruption, Phase, Run, SetId};
use zonewise_simulator::scheduler::bind;
use zonewise_simulator::state::{NodeId, Nodes, State};

use crate::Cause;
use crate::explain::diagnosis::cause_of;

/// How many of the set's pods the disruption leaves alone. A shift takes no endpoint from a Service that has no other.
pub fn survivors(run: &Run<'_>, disruption: &Disruption, set: SetId) -> usize {
    if disruption.is_none() {
        return run
            .in_phase(set, Phase::Serving)
            .filter(|member| !run.has_moved(*member))
            .count();
    }
    let spared_by = |harm: &dyn Fn(NodeId) -> bool| {
        run.at_disruption(set)
            .nodes
            .iter()
            .filter(|node| !harm(**node))
            .count()
    };
    match spared_by(&|node| disruption.hits(node)) {
        0 => spared_by(&|node| disruption.empties(node)),
        left => left,
    }
}

/// Adds a pod for each that stops serving. By set: how many start, and why not all.
pub fn scale_up(
    state: &mut State<'_>,
    run: &Run<'_>,
    shifted: &Nodes,
) -> HashMap<SetId, (usize, Option<Cause>)> {
    let mut results = HashMap::default();
    for (set, pod_set) in run
        .sets()
        .filter(|(_, set)| set.replaces == Replaces::AtOnce && !set.is_job())
    {
        let lost = run
            .at_disruption(set)
            .nodes
            .iter()
            .filter(|node| shifted.contains(**node))
            .count();
        let Some(member) = run.in_phase(set, Phase::Serving).next().filter(|_| lost > 0) else {
            continue;
        };
        let first = Candidate::replacing(state, run.pod(member)).numbered(state, 1);
        let question = Question::Replicas {
            wanted: pod_set.wanted + lost,
            running: pod_set.wanted,
        };
        let goal = Goal {
            arrivals: Arrivals::Copies(lost),
            ..Goal::new(question, pod_set.owner.clone(), first)
        };
        let progress = goal.run(state);
        // A goal does not bind its last pod, which the next set has to find there.
        let last = goal.first.numbered(state, lost);
        let node = filters::some_feasible(state, &last, set.index()).ones().next();
        if let Some(node) = node.filter(|_| progress.missing == 0) {
            bind::assume(state, &last, node);
        }
        let cause = (progress.first_stuck)
            .map(|stuck| cause_of(state, &goal, &stuck, &Findings::new(state, &stuck.candidate)));
        results.insert(set, (lost - progress.missing, cause));
    }
    results
}
