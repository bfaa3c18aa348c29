//! What there is to say of a scenario besides its counts.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use zonewise_model::keys::{KARPENTER_POOL, NODE_GROUP};
use zonewise_model::matcher::Selector;
use zonewise_model::{Quantity, Resources, Str, Volume, text};
use zonewise_simulator::autoscalers::karpenter::Pool;
use zonewise_simulator::controllers::operators::Operator;
use zonewise_simulator::filters;
use zonewise_simulator::scenario::{Disruption, Phase, Run, Scenario, SetId, seconds_until_evicted};
use zonewise_simulator::state::{Namespaces, Nodes, State};

use super::counts::Row;
use super::{Contents, ServiceOutcome};

/// How long Kubernetes takes to mark a node unreachable, and how long it then takes for each node.
const SECONDS_UNTIL_TAINTED: i64 = 50;
const SECONDS_A_NODE: i64 = 10;

/// A Service that has endpoints, and all of them on the nodes that fail or are drained.
pub struct ExposedService {
    path: String,
    selector: Selector,
    namespace: Namespaces,
    /// Whether they all fail at once.
    fails: bool,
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
        let nodes = || {
            state
                .placed(&pods)
                .filter(|(pod, _)| state.pod(*pod).is_ready())
                .map(|(_, node)| node)
        };
        if nodes().next().is_some() && nodes().all(|node| disruption.empties(node)) {
            let fails = nodes().all(|node| disruption.dead.contains(node));
            let path = service.metadata.path();
            exposed.push(ExposedService {
                path,
                selector,
                namespace,
                fails,
            });
        }
    }
    exposed
}

impl ExposedService {
    /// `None` where its pods go in turn, or stay.
    pub fn outcome(self, state: &State<'_>, run: &Run<'_>) -> Option<ServiceOutcome> {
        let pods = state.selected(&self.selector, &self.namespace);
        let members = Vec::from_iter(pods.iter().filter_map(|pod| run.member_of(*pod)));
        let has_gap = self.fails
            || members
                .iter()
                .all(|member| run.dip(run.member(*member).set) == Some(0));
        // The operator moves the labels of the primary to another instance.
        let fails_over = |member| {
            run.set_of(member).operator == Some(Operator::CloudNativePg)
                && run.serving(run.member(member).set) > 0
        };
        has_gap.then(|| ServiceOutcome {
            service: self.path,
            recovers: members
                .iter()
                .any(|member| run.phase(*member) == Phase::Serving || fails_over(*member)),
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
        let first = run
            .in_phase(set, Phase::Pending)
            .next()
            .map(|member| run.candidate(state, member));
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

/// The pods that lose an emptyDir. The run has not been played.
pub fn with_empty_dir(state: &State<'_>, run: &Run<'_>, disruption: &Disruption) -> Vec<String> {
    let nodes = state.node_ids().filter(|node| disruption.empties(*node));
    let leaving = nodes
        .flat_map(|node| run.on(state, node))
        .filter(|member| !run.set_of(*member).is_daemon());
    let pods = leaving.map(|member| state.pod(run.pod(member)));
    let losing = pods.filter(|pod| pod.spec.volumes.iter().any(|volume| volume.empty_dir.is_some()));
    losing.map(|pod| pod.metadata.path()).sorted().collect()
}

pub fn empty_dirs(pods: &[String], disruption: &Disruption) -> Option<String> {
    let flag = if disruption.drained.is_clear() {
        ""
    } else {
        " kubectl drain stops at such a pod, unless it is given --delete-emptydir-data."
    };
    (!pods.is_empty() && disruption.moves_pods()).then(|| {
        format!(
            "The data in emptyDir volumes is lost for {}.{flag}",
            text::list(pods, 3)
        )
    })
}

pub fn grace_periods(disruption: &Disruption) -> Option<String> {
    let nodes = disruption.replacement.with_grace_period.count();
    (nodes > 0).then(|| format!("On {}, terminationGracePeriod ends in the deletion of any pod that a budget or do-not-disrupt holds.", text::count(nodes, "node")))
}

/// For a drain of all the nodes of a pool or a node group.
pub fn hint(state: &State<'_>, scenario: &Scenario, disruption: &Disruption) -> Option<String> {
    let selector = scenario
        .drain_selectors
        .first()
        .filter(|_| disruption.drained.count() > 1)?;
    let is_whole = |key: &str| {
        let mut names = disruption
            .drained
            .ones()
            .filter_map(|node| state.label(node, key))
            .unique();
        names.any(|name| {
            state
                .all_nodes()
                .ones()
                .all(|node| state.label(node, key) != Some(name) || disruption.drained.contains(node))
        })
    };
    let names_a_pool = selector
        .requirements()
        .any(|wanted| wanted.key.contains("pool") || wanted.key.contains("group"));
    let flag = text::shell_word(&format!("--replace={selector}"));
    (names_a_pool || is_whole(KARPENTER_POOL) || is_whole(NODE_GROUP)).then(|| {
        format!("That empties a whole pool at once, and replaces no node. For an upgrade, ask with {flag}.")
    })
}

pub fn failed_launches(state: &State<'_>, disruption: &Disruption, rows: &[Row]) -> Option<String> {
    let zone = disruption.failed_zone.as_ref()?.short();
    let has_launched = rows
        .iter()
        .any(|row| row.outcome.after_new_nodes > row.outcome.after)
        && !Pool::all(state).is_empty();
    has_launched.then(|| format!("Karpenter does not avoid a failed zone: each node that it tries in {zone} costs up to 15 minutes."))
}

fn seconds_until_replaced(state: &State<'_>, run: &Run<'_>, set: SetId) -> Option<i64> {
    seconds_until_evicted(
        state,
        run,
        run.in_phase(set, Phase::Serving)
            .find(|member| run.has_moved(*member))?,
    )
}

/// From the failure, for a pod that stays on its dead node for `seconds`.
fn minutes(seconds: i64) -> i64 {
    (seconds.max(0).saturating_add(SECONDS_UNTIL_TAINTED + 30) / 60).max(1)
}

pub fn minutes_until_replaced(state: &State<'_>, run: &Run<'_>, set: SetId) -> Option<i64> {
    seconds_until_replaced(state, run, set).map(minutes)
}

/// When the pods of a failed zone are replaced, with Kubernetes' default settings.
pub fn timing(state: &State<'_>, run: &Run<'_>, dead: &Nodes) -> Option<String> {
    let seconds: BTreeSet<i64> = run
        .sets()
        .filter(|(set, _)| {
            run.at_disruption(*set)
                .nodes
                .iter()
                .any(|node| dead.contains(*node))
        })
        .filter_map(|(set, _)| seconds_until_replaced(state, run, set))
        .collect();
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
        "Replacements are created {when} after the failure, with Kubernetes' default timings."
    ))
}
