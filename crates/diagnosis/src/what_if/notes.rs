//! What there is to say of a scenario besides its counts.

use std::collections::BTreeSet;

use zonewise_model::matcher::Selector;
use zonewise_model::{Kind, Quantity, Resources, text};
use zonewise_simulator::state::{Namespaces, PodId, State};

use super::odds::nodes_but_for_room;
use super::pod_sets::Manager;
use super::report::{Contents, ServiceOutcome};
use super::run::{Phase, Run};
use super::scenario::Disruption;

/// How long Kubernetes takes to mark a node unreachable, and how long it then takes for each node.
const SECONDS_UNTIL_TAINTED: i64 = 50;
const SECONDS_A_NODE: i64 = 10;

/// `state` is as it was read.
pub fn contents(state: &State<'_>, disruption: &Disruption) -> Option<Contents> {
    let mut nodes = state.all_nodes();
    nodes.retain(|node| disruption.hits(node));
    let mut elsewhere = state.all_nodes();
    elsewhere.difference_with(&nodes);
    let is_only_there = |volume: &&zonewise_model::Volume| {
        let reaching = state.matching(&volume.reach());
        !reaching.is_clear() && reaching.is_disjoint(&elsewhere)
    };
    (!disruption.is_none()).then(|| Contents {
        nodes: nodes.count(),
        pods: nodes.ones().map(|node| state.pods_on(node).len()).sum(),
        volumes: state.cluster.volumes.iter().filter(is_only_there).count(),
    })
}

/// The Services that have endpoints, and all of them on the nodes that fail or are drained. `state` is as it was read.
pub fn exposed_services(state: &State<'_>, disruption: &Disruption) -> Vec<(String, Selector, Namespaces)> {
    let mut exposed = Vec::new();
    for service in state
        .cluster
        .services
        .iter()
        .filter(|service| !service.spec.selector.is_empty())
    {
        let selector = Selector::equal_to(&service.spec.selector);
        let namespace = Namespaces::only(&service.metadata.namespace);
        let pods = state.selected(&selector, &namespace);
        let mut nodes = state
            .placed(&pods)
            .filter(|(pod, _)| state.pod(*pod).is_running())
            .map(|(_, node)| node)
            .peekable();
        if nodes.peek().is_some()
            && nodes.all(|node| disruption.dead.contains(node) || disruption.drained.contains(node))
        {
            exposed.push((service.metadata.path(), selector, namespace));
        }
    }
    exposed
}

impl Run<'_> {
    pub fn services(
        &self,
        state: &State<'_>,
        exposed: Vec<(String, Selector, Namespaces)>,
    ) -> Vec<ServiceOutcome> {
        let running = |pod: &PodId| {
            self.member_of(*pod)
                .filter(|member| self.phases[*member] == Phase::Running)
        };
        let outcome = |(service, selector, namespace)| {
            let members: Vec<usize> = state
                .selected(&selector, &namespace)
                .iter()
                .filter_map(running)
                .collect();
            // A budget may keep one on its node, or have them go in turn.
            let may_have_no_gap = self.disruption.dead.is_clear()
                && members.iter().any(|member| self.has_budget(state, *member));
            (!may_have_no_gap).then_some(ServiceOutcome {
                service,
                recovers: !members.is_empty(),
            })
        };
        exposed.into_iter().filter_map(outcome).collect()
    }

    /// The requests of the pods that would start if there were room.
    pub fn lacks(&self, state: &State<'_>) -> Resources {
        let mut sums = std::collections::BTreeMap::<zonewise_model::Str, Quantity>::new();
        for set in (0..self.sets.sets.len())
            .filter(|set| self.sets.sets[*set].manager != Manager::DaemonSet && self.shortfall(*set) > 0)
        {
            let Some(member) = self.pending(set).next() else {
                continue;
            };
            let candidate = self.candidate(state, member);
            if nodes_but_for_room(state, &candidate).is_clear() {
                continue;
            }
            let names: BTreeSet<zonewise_model::Str> = candidate
                .spec()
                .resource_names()
                .cloned()
                .chain(["pods".into()])
                .collect();
            for name in names {
                let sum = sums.entry(name.clone()).or_default();
                *sum = *sum + candidate.spec().request(&name) * self.shortfall(set);
            }
        }
        sums.into_iter()
            .filter(|(_, sum)| *sum > Quantity::ZERO)
            .collect()
    }

    /// When the pods of a failed zone are replaced, with Kubernetes' default settings.
    pub fn timing(&self, state: &State<'_>) -> Option<String> {
        let was_there = |member: &usize| {
            let set = self.sets.members[*member].set;
            self.has_moved[*member]
                && self.at_disruption[set]
                    .iter()
                    .any(|node| self.disruption.dead.contains(*node))
        };
        let first_of_each_set = (0..self.sets.sets.len())
            .filter_map(|set| self.running(set).find(|member| self.has_moved[*member]));
        let seconds: BTreeSet<i64> = first_of_each_set
            .filter(was_there)
            .filter_map(|member| self.seconds_until_evicted(state, member))
            .collect();
        let minutes = |seconds: i64| {
            (SECONDS_UNTIL_TAINTED
                .saturating_add(seconds.max(0))
                .saturating_add(30)
                / 60)
                .max(1)
        };
        let first = minutes(*seconds.first()?);
        let last = minutes(
            seconds
                .last()?
                .saturating_add(SECONDS_A_NODE * (self.disruption.dead.count() as i64 - 1)),
        );
        let when = if first == last {
            format!("about {}", text::count(first as usize, "minute"))
        } else {
            format!("{first} to {last} minutes")
        };
        Some(format!(
            "Replacements are created {when} after the failure, with Kubernetes' default timings. Until then only the survivors serve."
        ))
    }

    pub fn gaps(&self, state: &State<'_>, touched: &[usize]) -> Vec<String> {
        let cluster = state.cluster;
        let sets = || touched.iter().map(|set| &self.sets.sets[*set]);
        let mut gaps = Vec::new();
        for set in sets().filter(|set| set.manager == Manager::Unknown) {
            let pods = zonewise_simulator::words::pod_names(
                state,
                set.members.clone().map(|member| self.pod(member)),
                3,
            );
            gaps.push(format!(
                "{}, whose controller is not modelled ({pods})",
                set.title
            ));
        }
        let mut unread = |kind: Kind, matters: bool, what: &str| {
            gaps.extend(
                (matters && !cluster.has_read(kind))
                    .then(|| format!("{what}: no {} were read", kind.plural())),
            );
        };
        unread(
            Kind::PodDisruptionBudget,
            !self.disruption.drained.is_clear(),
            "disruption budgets",
        );
        unread(
            Kind::Service,
            !self.disruption.is_none(),
            "which Services lose their endpoints",
        );
        unread(Kind::ResourceQuota, sets().any(|set| set.is_changed), "quotas");
        if cluster.oldest_format == Some(1) {
            gaps.push("what this old snapshot lacks: tolerationSeconds, podManagementPolicy, strategies and Services' selectors".into());
        }
        if touched
            .iter()
            .any(|set| self.sets.sets[*set].manager != Manager::DaemonSet && self.shortfall(*set) > 0)
        {
            gaps.extend(zonewise_simulator::autoscalers::karpenter::gaps(state));
        }
        gaps
    }
}
