//! The questions to ask of a workload: can it reach its replicas or, where it has them all, replace one?

use zonewise_model::keys::TEMPLATE_HASH;
use zonewise_model::{Kind, Workload};

use super::rollout::is_outdated;
use super::{Arrivals, Goal, Question, Rollout};
use crate::candidate::Candidate;
use crate::controllers::{MOST_PODS, PodMaker, Revision, Slot, Wants};
use crate::state::{Place, PodId, State};

/// Of a workload that has all its replicas, this many are tried for replacement.
const MOST_REPLACEMENTS: usize = 50;

/// The workload is stuck if any of them is.
pub fn goals_of(state: &State<'_>, kind: Kind, workload: &Workload) -> Vec<Goal> {
    // One that is scaled to zero is asked about its first pod.
    let mut workload = workload.clone();
    workload.spec.replicas = Some(workload.replicas().max(1) as i64);
    let maker = PodMaker::new(state, kind, &workload, Revision::Current);
    let mut goals = match (maker.controller.wants(&workload), maker.slots()) {
        (Wants::OnePerNode, slots) => vec![on_every_node(&maker, &slots.unwrap_or_default())],
        (_, Some(slots)) => in_every_slot(&maker, &slots),
        (Wants::Replicas(count) | Wants::Tasks(count), None) => copies(&maker, count.max(1)),
    };
    // Webhooks may have made more of a real pod than its template shows.
    let mut pods = maker.pods.iter().map(|pod| state.pod(*pod));
    let stuck = pods.find(|pod| pod.is_unscheduled() && !is_outdated(pod, maker.labels.get(TEMPLATE_HASH)));
    goals.extend(stuck.map(|pod| Goal::of_pod(state, pod)));
    goals
}

fn goal(
    maker: &PodMaker<'_>,
    question: Question,
    leaving: Vec<PodId>,
    first: Candidate,
    arrivals: Arrivals,
) -> Goal {
    Goal {
        leaving,
        arrivals,
        needs_admission: true,
        ..Goal::new(question, Some(maker.owner.clone()), first)
    }
}

fn replacing(maker: &PodMaker<'_>, old: PodId, new: Candidate) -> Goal {
    goal(
        maker,
        Question::Replacement(old),
        vec![old],
        new,
        Arrivals::Copies(1),
    )
}

fn running_in(maker: &PodMaker<'_>, slot: &Slot) -> Option<PodId> {
    slot.pod.filter(|pod| maker.state.pod(*pod).is_running())
}

fn copies(maker: &PodMaker<'_>, wanted: usize) -> Vec<Goal> {
    let (state, hash) = (maker.state, maker.labels.get(TEMPLATE_HASH));
    let mut current = maker.pods.clone();
    current.retain(|pod| state.pod(*pod).is_running() && !is_outdated(state.pod(*pod), hash));
    let running = current.len();
    if running >= wanted {
        let replace = |old| replacing(maker, old, maker.next_pod());
        return current.into_iter().take(MOST_REPLACEMENTS).map(replace).collect();
    }
    // The pods that are made here take the place of those that wait.
    let mut waiting = maker.pods.clone();
    waiting.retain(|pod| state.place(*pod) == Place::Waiting);
    let arrivals = Arrivals::Copies((wanted - running).min(MOST_PODS));
    vec![Goal {
        rollout: Rollout::to(state, &maker.owner, hash),
        ..goal(
            maker,
            Question::Replicas { wanted, running },
            waiting,
            maker.next_pod(),
            arrivals,
        )
    }]
}

fn in_every_slot(maker: &PodMaker<'_>, slots: &[Slot]) -> Vec<Goal> {
    let empty: Vec<&Slot> = slots
        .iter()
        .filter(|slot| running_in(maker, slot).is_none())
        .collect();
    let mut arrivals: Vec<Candidate> = empty.iter().map(|slot| maker.pod_for(**slot)).collect();
    let Some(first) = arrivals.first().cloned() else {
        let replace = |slot: &Slot| Some(replacing(maker, slot.pod?, maker.pod_for(*slot)));
        return slots
            .iter()
            .rev()
            .take(MOST_REPLACEMENTS)
            .filter_map(replace)
            .collect();
    };
    // A pod that its old claims pin must not lose its place to one that could go anywhere.
    arrivals.sort_by_key(|pod| pod.new_claims.len());
    let question = Question::Replicas {
        wanted: maker.workload.replicas(),
        running: slots.len() - empty.len(),
    };
    let leaving = empty.iter().filter_map(|slot| slot.pod).collect();
    vec![goal(maker, question, leaving, first, Arrivals::Each(arrivals))]
}

fn on_every_node(maker: &PodMaker<'_>, slots: &[Slot]) -> Goal {
    let empty = slots.iter().filter(|slot| running_in(maker, slot).is_none());
    let missing: Vec<Candidate> = empty.map(|slot| maker.pod_for(*slot)).collect();
    let question = Question::Replicas {
        wanted: slots.len(),
        running: slots.len() - missing.len(),
    };
    // One that suits no node is stuck, and its template shows why.
    let arrivals = if slots.is_empty() {
        Arrivals::Copies(1)
    } else {
        Arrivals::Each(missing)
    };
    let mut leaving = maker.pods.clone();
    leaving.retain(|pod| !maker.state.pod(*pod).is_running());
    goal(maker, question, leaving, maker.next_pod(), arrivals)
}
