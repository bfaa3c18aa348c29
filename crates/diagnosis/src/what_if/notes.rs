//! What there is to say of a scenario besides its counts.

use std::collections::{BTreeMap, BTreeSet};

use zonewise_model::matcher::Selector;
use zonewise_model::{Quantity, Resources, Str, Volume, text};
use zonewise_simulator::filters;
use zonewise_simulator::scenario::{Disruption, MemberId, Phase, Run, seconds_until_evicted};
use zonewise_simulator::state::{Namespaces, Nodes, State};

use super::{Contents, ServiceOutcome};

/// How long Kubernetes takes to mark a node unreachable, and how long it then takes for each node.
const SECONDS_UNTIL_TAINTED: i64 = 50;
const SECONDS_A_NODE: i64 = 10;

/// A Service that has endpoints, and all of them on the nodes that fail or are drained.
pub struct ExposedService {
    path: String,
    selector: Selector,
    namespace: Namespaces,
}

/// `state` is as it was read.
pub fn contents(state: &State<'_>, disruption: &Disruption) -> Option<Contents> {
    let mut nodes = state.all_nodes();
    nodes.retain(|node| disruption.hits(node));
    let is_only_there = |volume: &&Volume| {
        let reaching = state.matching(&volume.reach());
        !reaching.is_clear() && reaching.is_subset(&nodes)
    };
    (!disruption.is_none()).then(|| Contents {
        nodes: nodes.count(),
        pods: nodes.ones().map(|node| state.pods_on(node).len()).sum(),
        volumes: state.cluster.volumes.iter().filter(is_only_there).count(),
    })
}

/// `state` is as it was read.
pub fn exposed_services(state: &State<'_>, disruption: &Disruption) -> Vec<ExposedService> {
    let mut exposed = Vec::new();
    for service in (state.cluster.services.iter()).filter(|service| !service.spec.selector.is_empty()) {
        let selector = Selector::equal_to(&service.spec.selector);
        let namespace = Namespaces::only(&service.metadata.namespace);
        let pods = state.selected(&selector, &namespace);
        let mut endpoints = state
            .placed(&pods)
            .filter(|(pod, _)| state.pod(*pod).is_running())
            .peekable();
        if endpoints.peek().is_some() && endpoints.all(|(_, node)| disruption.empties(node)) {
            let path = service.metadata.path();
            exposed.push(ExposedService {
                path,
                selector,
                namespace,
            });
        }
    }
    exposed
}

impl ExposedService {
    /// `None` where a budget may keep a pod on its node, or have them go in turn.
    pub fn outcome(
        self,
        state: &State<'_>,
        run: &Run<'_>,
        disruption: &Disruption,
    ) -> Option<ServiceOutcome> {
        let pods = state.selected(&self.selector, &self.namespace);
        let members = pods.iter().filter_map(|pod| run.member_of(*pod));
        let running: Vec<MemberId> = members
            .filter(|member| run.phase(*member) == Phase::Running)
            .collect();
        let pod = |member: &MemberId| state.pod(run.pod(*member));
        let has_budget = |member| state.cluster.budgets_of(pod(member)).next().is_some();
        let may_have_no_gap = disruption.dead.is_clear() && running.iter().any(has_budget);
        (!may_have_no_gap).then_some(ServiceOutcome {
            service: self.path,
            recovers: !running.is_empty(),
        })
    }
}

/// The requests of the pods that would start if there were room.
pub fn lacks(state: &State<'_>, run: &Run<'_>) -> Resources {
    let mut sums = BTreeMap::<Str, Quantity>::new();
    for (set, _) in run
        .sets()
        .filter(|(id, set)| !set.is_daemon() && run.shortfall(*id) > 0)
    {
        let first = run.pending(set).next().map(|member| run.candidate(state, member));
        let Some(pod) = first.filter(|pod| !filters::feasible_but_for_room(state, pod).is_clear()) else {
            continue;
        };
        for name in BTreeSet::from_iter(pod.spec().resource_names().cloned().chain(["pods".into()])) {
            let sum = sums.entry(name.clone()).or_default();
            *sum = *sum + pod.spec().request(&name) * run.shortfall(set);
        }
    }
    sums.into_iter()
        .filter(|(_, sum)| *sum > Quantity::ZERO)
        .collect()
}

/// When the pods of a failed zone are replaced, with Kubernetes' default settings.
pub fn timing(state: &State<'_>, run: &Run<'_>, dead: &Nodes) -> Option<String> {
    let seconds: BTreeSet<i64> = run
        .sets()
        .filter(|(set, _)| run.at_disruption(*set).iter().any(|node| dead.contains(*node)))
        .filter_map(|(set, _)| run.running(set).find(|member| run.has_moved(*member)))
        .filter_map(|member| seconds_until_evicted(state, run, member))
        .collect();
    let minutes = |seconds: i64| (seconds.max(0).saturating_add(SECONDS_UNTIL_TAINTED + 30) / 60).max(1);
    let first = minutes(*seconds.first()?);
    let last = minutes(
        seconds
            .last()?
            .saturating_add(SECONDS_A_NODE * (dead.count() as i64 - 1)),
    );
    let when = match first == last {
        true => format!("about {}", text::count(first as usize, "minute")),
        false => format!("{first} to {last} minutes"),
    };
    Some(format!(
        "Replacements are created {when} after the failure, with Kubernetes' default timings. Until then only the survivors serve."
    ))
}
