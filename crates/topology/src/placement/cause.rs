//! Why a pod does not start, in one sentence and a few more.

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use super::candidate::Candidate;
use super::filters::{self, ClaimFault, Driver, Filter, LabelSource, NodeLabels, TopologySpread};
use super::findings::Findings;
use super::goal::Goal;
use super::state::{NodeId, Nodes, State};
use super::{Rule, preemption, words};
use crate::keys::COMPUTE_TYPE;
use crate::model::Kind;
use crate::text;

/// The smallest set of constraints that together leave no node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    /// Their rules.
    pub rules: Vec<Rule>,
    /// A clause that names them, and the objects behind them.
    pub summary: String,
    /// Sentences on what lies behind it, and on the nearest node.
    pub details: Vec<String>,
}

impl Cause {
    pub(super) fn plain(rule: Rule, summary: String) -> Self {
        Self { rules: vec![rule], summary, details: Vec::new() }
    }

    /// All of it, as a paragraph.
    pub fn message(&self) -> String {
        let sentences = [text::sentence(&self.summary)].into_iter().chain(self.details.iter().cloned());
        sentences.collect::<Vec<_>>().join(" ")
    }
}

impl Serialize for Cause {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut cause = serializer.serialize_struct("Cause", 2)?;
        cause.serialize_field("rules", &self.rules)?;
        cause.serialize_field("message", &self.message())?;
        cause.end()
    }
}

/// `positions` are those of [`Findings::smallest_cause`].
pub fn describe(
    state: &mut State<'_>,
    goal: &Goal,
    pod: &Candidate,
    findings: &Findings,
    positions: &[usize],
) -> Cause {
    let Some((last, leading)) = positions.split_last() else {
        let summary = if !state.out_of_use.is_clear() {
            "no node remains"
        } else if state.cluster.has_read(Kind::Node) {
            "the cluster has no nodes"
        } else {
            "the input has no Nodes"
        };
        return Cause::plain(Rule::NoNodes, summary.into());
    };
    let causes: Vec<&Filter> = positions.iter().map(|position| &findings.filters[*position]).collect();
    let left = findings.passing_all(leading.iter().copied());
    let mut rules: Vec<Rule> = causes.iter().map(|filter| filter.rule()).collect();
    rules.dedup();
    let mut cause = Cause { rules, summary: summary(state, pod, &causes, &left), details: Vec::new() };

    let rollout = blocked_rollout(state, goal, pod);
    let is_told_in_full = match &findings.filters[*last] {
        Filter::BlockedClaim(_) | Filter::Driver(_) | Filter::NodeLabels(_) => true,
        Filter::Repulsion(_) => rollout.is_some(),
        Filter::Resource(resource) => left.ones().all(|node| resource.is_too_small(state, node)),
        _ => false,
    };
    if let Some(rollout) = rollout {
        cause.summary = format!("the old pods of its own rollout are in the way: {}", cause.summary);
        cause.details.push(rollout);
    }
    for filter in &causes {
        match filter {
            Filter::NodeLabels(labels) => {
                cause.details.extend(behind_volume(state, pod, labels, causes.len()))
            }
            Filter::TopologySpread(spread) => cause.details.extend(behind_spread(state, findings, spread)),
            Filter::BlockedClaim(claim) => {
                if let ClaimFault::NotYetProvisioned { class } = &claim.fault {
                    cause.details.push(behind_immediate_claim(state, class, &claim.name, &mut cause.rules));
                }
            }
            _ => {}
        }
    }
    cause.details.extend(missed_fargate(state, pod, &causes, &left));
    if !is_told_in_full {
        cause.details.extend(nearest_node(state, findings, &left, *last));
    }
    if causes.iter().any(|filter| preemption::can_resolve(filter)) {
        cause.details.extend(preemption::outlook(state, pod, findings));
    }
    cause
}

fn summary(state: &State<'_>, pod: &Candidate, causes: &[&Filter], left: &Nodes) -> String {
    let (last, leading) = causes.split_last().expect("a cause has a filter");
    let node = node_noun(state);
    let mut clauses: Vec<String> = leading.iter().map(|filter| demand(state, pod, filter)).collect();
    let verdict = match (last, left.count_ones(..)) {
        (Filter::BlockedClaim(_), _) => last.demand(state),
        (Filter::Driver(_), _) if leading.is_empty() => {
            format!("{}, and no node runs that ({})", last.demand(state), Driver::others(state))
        }
        (Filter::NodeLabels(_) | Filter::Binding(_) | Filter::Attraction(_), _) => {
            clauses.push(demand(state, pod, last));
            match (last, leading.len()) {
                (Filter::NodeLabels(labels), 0) => nobody_matches(state, labels),
                (_, 0) => format!("no {node} meets that"),
                (_, 1) => format!("no {node} meets both"),
                _ => format!("no {node} meets all of these"),
            }
        }
        (_, 1) if leading.is_empty() => {
            format!("the only node, {}, {}", words::node_names(state, left, 1), last.fault(state, left))
        }
        _ if leading.is_empty() => format!("every {node} {}", last.fault(state, left)),
        (_, 1) if pins_to_one_node(leading) => format!("that node {}", last.fault(state, left)),
        (_, 1) => {
            format!("the only node left, {}, {}", words::node_names(state, left, 1), last.fault(state, left))
        }
        (_, count) => format!("each of the {count} nodes left {}", last.fault(state, left)),
    };
    if clauses.is_empty() { verdict } else { format!("{}, and {verdict}", clauses.join(", ")) }
}

fn node_noun(state: &State<'_>) -> &'static str {
    if state.out_of_use.is_clear() { "node" } else { "remaining node" }
}

fn pins_to_one_node(filters: &[&Filter]) -> bool {
    matches!(filters, [Filter::NodeLabels(labels)] if labels.hosts().is_some_and(|hosts| hosts.len() == 1))
}

fn demand(state: &State<'_>, pod: &Candidate, filter: &Filter) -> String {
    let is_daemon =
        pod.pod.metadata.controller().is_some_and(|owner| owner.workload_kind() == Some(Kind::DaemonSet));
    match filter {
        Filter::NodeLabels(labels)
            if is_daemon
                && matches!(labels.source, LabelSource::NodeAffinity)
                && labels.hosts().is_some() =>
        {
            format!("as a DaemonSet's pod {}", filter.demand(state))
        }
        _ => filter.demand(state),
    }
}

fn nobody_matches(state: &State<'_>, labels: &NodeLabels) -> String {
    let node = node_noun(state);
    let is_elsewhere =
        |zones: Vec<&crate::Str>| zones.iter().all(|zone| state.zones.is_in_another_region(zone));
    if labels.is_tied_to_a_missing_node(state) {
        let absence = state.cluster.absence_of(Kind::Node);
        format!(
            "that node {}",
            if absence == "does not exist" { "no longer exists" } else { "is gone (it is not in the input)" }
        )
    } else if labels.zones(state).is_some_and(is_elsewhere) {
        "that is in another region, where this cluster can have no node".into()
    } else if matches!(labels.source, LabelSource::VolumeAffinity { .. } | LabelSource::VolumeLabel { .. }) {
        let has_node = |zone: &&crate::Str| {
            let occupied = &state.zones.occupied;
            occupied.contains(*zone)
                || state.zones.table.counterparts(zone).any(|name| occupied.contains(name))
        };
        let is_empty_zone = labels.zones(state).is_some_and(|zones| !zones.iter().any(has_node));
        if is_empty_zone { "no node is there".into() } else { format!("no {node} can reach it") }
    } else {
        format!("no {node} has that")
    }
}

/// Says so where the pod would start if its Deployment's old pods were gone.
fn blocked_rollout(state: &mut State<'_>, goal: &Goal, pod: &Candidate) -> Option<String> {
    let rollout = goal.rollout.as_ref()?;
    let is_in_the_way = state.trial(|state| {
        for old in &rollout.old {
            state.evict(*old);
        }
        !filters::feasible(state, pod).is_clear()
    });
    let allows = match rollout.unavailable {
        0 => "maxUnavailable lets none go first".to_owned(),
        count => format!("maxUnavailable lets only {count} go first"),
    };
    let owner = goal.owner.as_ref().filter(|_| is_in_the_way)?;
    Some(format!(
        "{owner} stops an old pod only once a new one runs, as {allows}, so the rollout is deadlocked."
    ))
}

fn behind_volume(state: &State<'_>, pod: &Candidate, labels: &NodeLabels, causes: usize) -> Option<String> {
    let (LabelSource::VolumeAffinity { claim, .. } | LabelSource::VolumeLabel { claim, .. }) = &labels.source
    else {
        return None;
    };
    if labels.outpost().is_some() {
        return Some("Only a node on that Outpost can attach it: a plain node in its zone cannot.".into());
    }
    let class = state.class(pod.claim(state, claim)?.class()?)?;
    (causes > 1 && class.provisions() && !class.waits_for_pod()).then(|| {
        format!(
            "Its class {} has volumeBindingMode Immediate, so the volume's zone was chosen without regard to the pod. \
             WaitForFirstConsumer prevents that.",
            class.metadata.name
        )
    })
}

fn behind_immediate_claim(state: &State<'_>, class: &str, claim: &str, rules: &mut Vec<Rule>) -> String {
    let driver = state.class(class).and_then(|class| Driver::of(state, class));
    match driver.filter(|driver| !Driver::runs_anywhere(state, driver)) {
        Some(driver) => {
            rules.push(Rule::DriverMissing);
            format!("It can never be made: no node runs the driver {driver} ({}).", Driver::others(state))
        }
        None => format!("The Events of the claim {claim} say why the provisioner has not made it."),
    }
}

/// Explains a minimum that is lower than the pod's own nodes would make it.
fn behind_spread(state: &State<'_>, findings: &Findings, spread: &TopologySpread) -> Option<String> {
    let noun = spread.noun();
    if spread.domain_count() == 0 {
        return None;
    }
    if let Some(wanted) = spread.spread.min_domains.filter(|_| spread.has_too_few_domains()) {
        return Some(format!(
            "Until there are {wanted} {noun}s, the scheduler counts the missing ones as empty."
        ));
    }
    let emptiest = spread.emptiest(state);
    let (domain, nodes) = emptiest.first()?;
    let mut members = state.no_nodes();
    members.extend(nodes.iter().copied());
    if members.is_subset(&state.out_of_use) {
        return Some(format!(
            "The {noun} {domain} is out of use, but still counts as a spread domain and holds the minimum down."
        ));
    }
    let shuts_out = |position: &usize| {
        matches!(findings.filters[*position], Filter::Cordon(_) | Filter::Taints(_))
            && findings.passing[*position].is_disjoint(&members)
    };
    let fault = findings.filters[(0..findings.filters.len()).find(shuts_out)?].fault(state, &members);
    let who = if noun == "node" { "it" } else { "each node there" };
    Some(format!(
        "The {noun} {domain} counts as a spread domain and holds the minimum down, although {who} {fault}."
    ))
}

/// Fargate's webhook takes over the pods that a profile selects. Any other is left to nodes that it cannot use.
fn missed_fargate(state: &State<'_>, pod: &Candidate, causes: &[&Filter], left: &Nodes) -> Option<String> {
    let is_fargate = |node: NodeId| {
        state.node(node).spec.taints.iter().any(|taint| taint.key == COMPUTE_TYPE && taint.value == "fargate")
    };
    let is_tainted = causes.iter().any(|filter| filter.rule() == Rule::Taint);
    let has_missed =
        is_tainted && pod.spec().scheduler_name != "fargate-scheduler" && left.ones().all(is_fargate);
    has_missed.then(|| {
        format!(
            "Those are Fargate nodes, each made for one pod, so a toleration would not help. No Fargate profile \
             selected this pod when it was created: add one for the namespace {}, then create the pod again.",
            pod.namespace()
        )
    })
}

/// What the nearest of `left` lacks, unless the summary has said it all.
fn nearest_node(state: &State<'_>, findings: &Findings, left: &Nodes, last: usize) -> Option<String> {
    let node = *findings.nearest(state, left).first()?;
    let mut failing: Vec<usize> = findings.failing_on(node).collect();
    failing.sort_by_key(|position| *position != last);
    // An anti-affinity among siblings works both ways, and need not be said twice.
    if findings.filters[last].rule() == Rule::PodAntiAffinity {
        failing.retain(|position| findings.filters[*position].rule() != Rule::ExistingAntiAffinity);
    }
    let mut faults: Vec<String> =
        failing.iter().map(|position| findings.filters[*position].fault_in_detail(state, node)).collect();
    faults.dedup();
    let (first, others) = faults.split_first()?;
    let name = state.node(node).name();
    let is_only = left.count_ones(..) == 1;
    let all_else = (0..findings.filters.len()).filter(|position| *position != last);
    let is_only_hope = !is_only && findings.passing_all(all_else).count_ones(..) == 1;
    let subject = if is_only { "That node".to_owned() } else { format!("The nearest node, {name},") };
    let adds_figures = *first != findings.filters[last].fault(state, &state.only(node));
    let mut sentences = Vec::new();
    match (is_only_hope, adds_figures) {
        (true, true) => sentences.push(format!("Only {name} meets all else. It {first}.")),
        (true, false) => sentences.push(format!("Only {name} meets all else.")),
        (false, true) => sentences.push(format!("{subject} {first}.")),
        (false, false) => {}
    }
    for fault in others.iter().take(3) {
        sentences.push(match sentences.is_empty() {
            true => format!("{subject} has more against it: it {fault}."),
            false => format!("Also, it {fault}."),
        });
    }
    (!sentences.is_empty()).then(|| sentences.join(" "))
}
