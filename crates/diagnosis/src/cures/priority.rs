//! The cure that lets the scheduler preempt other pods.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::json;
use zonewise_simulator::admission::SYSTEM_PRIORITIES;
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::filters::{self, Filter, Findings};
use zonewise_simulator::goal::Arrivals;
use zonewise_simulator::scheduler::preemption;
use zonewise_simulator::state::{NodeId, Place, PodId, State};
use zonewise_simulator::words;

use super::eviction::{Objection, Objections};
use super::neighbours::{few_victims, is_held_by_pods};
use super::{Attempt, Change, CureSearch, Harm, MOST_NODES, Remedy, Step};

pub fn raise(attempt: Attempt<'_>, state: &mut State<'_>) -> Option<Step> {
    let Attempt { search, pod, node } = attempt;
    let resists = |filter: &Filter| is_held_by_pods(filter) && !filter.yields_to_preemption();
    if filters::failing(state, pod, node).iter().any(resists) {
        return None;
    }
    let victims = few_victims(state, pod, node, |state, other| {
        search.may_displace(state, pod, other) && state.place(other) == Place::On(node)
    })?;
    let highest = victims
        .iter()
        .map(|victim| state.pod(*victim).spec.priority)
        .max()
        .filter(|highest| *highest >= pod.spec().priority)?;
    let is_daemon = pod.is_daemon();
    let classes = state
        .cluster
        .priority_classes
        .iter()
        .filter(|class| class.preemption_policy != "Never");
    let above = classes
        .filter(|class| class.value > highest && class.value < SYSTEM_PRIORITIES[0].1)
        .min_by_key(|class| class.value);
    let class = above
        .map(|class| (class.metadata.name.as_str(), class.value))
        .or(is_daemon.then_some(SYSTEM_PRIORITIES[1]));
    let (what, priority) = match class {
        Some((name, value)) => (format!("priorityClassName: {name}"), value),
        None => (format!("a PriorityClass above {highest}"), highest + 1),
    };
    let command = class.and_then(|(name, _)| {
        search.patch_template(
            state,
            &[json!({"op": "add", "path": "/priorityClassName", "value": name})],
        )
    });
    let change = Change::RaisePriority {
        priority,
        victims: victims.iter().map(|victim| state.pod(*victim).into()).collect(),
    };
    let warning = format!(
        "The scheduler then evicts pods of lower priority, such as {}.",
        words::pod_names(state, victims.iter().copied(), 3)
    );
    // A DaemonSet has to run on every node, and priority is how Kubernetes sees to that.
    let harm = if is_daemon { Harm::None } else { Harm::Displaces };
    let message = format!("give it a higher priority ({what})");
    let step = Step::new(Remedy::RaisePriority, message, [change])
        .harm(harm)
        .warning(warning);
    // The review names what speaks against these victims. Preemption asks no budget, so even a doubt counts.
    if command.is_none() || doubts(state, &victims).weight().is_some() {
        return Some(step);
    }
    Some(match risk(search, state, pod, priority) {
        Some(risk) => step.warning(format!("It may choose others, and {risk}.")),
        None => step.command(command),
    })
}

fn doubts(state: &mut State<'_>, victims: &[PodId]) -> Objections {
    Objections::to_ending(state, victims).only(|objection| *objection != Objection::LocalData)
}

/// Why the scheduler's own choice of victims could do harm, as a clause. It takes a budget only as a
/// preference, and knows nothing of Jobs, annotations or a workload's last pod.
fn risk(search: &CureSearch<'_>, state: &mut State<'_>, pod: &Candidate, priority: i64) -> Option<String> {
    if !state.partly_read.is_clear() {
        return Some("not all of them were read".to_owned());
    }
    let too_many = || Some("there are too many to check".to_owned());
    let mut preemptors = preemptors(search, state, pod);
    if preemptors.len() > MOST_NODES {
        return too_many();
    }
    let mut choices = Vec::new();
    for pod in &mut preemptors {
        Arc::make_mut(&mut pod.pod.spec).priority = priority;
        let nodes = preemption::hopeful_nodes(state, pod, &Findings::new(state, pod));
        if nodes.count() > MOST_NODES {
            return too_many();
        }
        for node in nodes.ones() {
            choices.extend(choices_on(state, pod, node));
        }
    }
    // Each pod of the workload makes its own choice, so all could be taken.
    if preemptors.len() > 1 || search.goal.count() > 1 {
        choices = vec![choices.into_iter().flatten().sorted().dedup().collect()];
    }
    choices.iter().find_map(|victims| {
        let objections = doubts(state, victims);
        objections.weight().map(|_| objections.clause(state))
    })
}

/// `pod`, and the other pods of its workload that lack a node.
fn preemptors(search: &CureSearch<'_>, state: &State<'_>, pod: &Candidate) -> Vec<Candidate> {
    if let Arrivals::Each(pods) = &search.goal.arrivals {
        return pods.clone();
    }
    let siblings = search.goal.owner.iter().flat_map(|owner| state.pods_of(owner));
    let waiting = siblings.filter(|other| state.place(*other) == Place::Waiting && Some(*other) != pod.id);
    [pod.clone()]
        .into_iter()
        .chain(
            waiting
                .take(MOST_NODES)
                .map(|other| Candidate::waiting(state, other)),
        )
        .collect()
}

/// The most that the scheduler could evict from `node`: a pod that makes room alone, or all the others.
fn choices_on(state: &mut State<'_>, pod: &Candidate, node: NodeId) -> Vec<Vec<PodId>> {
    let failing = filters::failing(state, pod, node);
    let holders: Vec<PodId> = failing
        .iter()
        .flat_map(|filter| filter.holders(state, node))
        .collect();
    let mut exposed = state.pods_on(node).to_vec();
    exposed.retain(|other| {
        holders.contains(other)
            && state.is_real(*other)
            && state.pod(*other).spec.priority < pod.spec().priority
    });
    let (enough, others): (Vec<PodId>, Vec<PodId>) = exposed.into_iter().partition(|other| {
        state.trial(|state| {
            state.evict(*other);
            filters::failing(state, pod, node).is_empty()
        })
    });
    enough
        .into_iter()
        .map(|other| vec![other])
        .chain([others])
        .collect()
}
