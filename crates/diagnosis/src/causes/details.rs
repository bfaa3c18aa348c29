//! What lies behind a cause, in the cases that people really meet.

use itertools::Itertools;
use zonewise_model::keys::{BETA, BETA_REGION, COMPUTE_TYPE};
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::filters::{
    self, Driver, Filter, Findings, LabelSource, NodeLabels, Rule, TopologySpread,
};
use zonewise_simulator::goal::Goal;
use zonewise_simulator::state::{NodeId, Nodes, State};

use super::drivers;

/// Says so where the pod would start if its Deployment's old pods were gone.
pub fn blocked_rollout(state: &mut State<'_>, goal: &Goal, pod: &Candidate) -> Option<String> {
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

pub fn behind_volume(
    state: &State<'_>,
    pod: &Candidate,
    labels: &NodeLabels,
    causes: usize,
) -> Option<String> {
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

pub fn behind_immediate_claim(state: &State<'_>, class: &str, claim: &str, rules: &mut Vec<Rule>) -> String {
    match Driver::missing_for(state, class) {
        Some(driver) => {
            rules.push(Rule::DriverMissing);
            format!(
                "It can never be made: no node runs the driver {driver} ({}).",
                Driver::others(state)
            )
        }
        None => format!("The Events of the claim {claim} say why the provisioner has not made it."),
    }
}

/// Explains a minimum that is lower than the pod's own nodes would make it.
pub fn behind_spread(state: &State<'_>, findings: &Findings, spread: &TopologySpread) -> Option<String> {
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
    let members = state.nodes(nodes.iter().copied());
    if members.is_subset(state.out_of_use()) {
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
pub fn missed_fargate(
    state: &State<'_>,
    pod: &Candidate,
    causes: &[&Filter],
    left: &Nodes,
) -> Option<String> {
    let is_fargate = |node: NodeId| {
        state
            .node(node)
            .spec
            .taints
            .iter()
            .any(|taint| taint.key == COMPUTE_TYPE && taint.value == "fargate")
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
pub fn nearest_node(state: &State<'_>, findings: &Findings, left: &Nodes, last: usize) -> Option<String> {
    let node = *findings.nearest(state, left).first()?;
    let mut failing: Vec<usize> = findings.failing_on(node).collect();
    failing.sort_by_key(|position| *position != last);
    // An anti-affinity among siblings works both ways, and need not be said twice.
    if findings.filters[last].rule() == Rule::PodAntiAffinity {
        failing.retain(|position| findings.filters[*position].rule() != Rule::ExistingAntiAffinity);
    }
    let fault = |position: &usize| findings.filters[*position].fault_in_detail(state, node);
    let faults: Vec<String> = failing.iter().map(fault).dedup().collect();
    let (first, others) = faults.split_first()?;
    let name = state.node(node).name();
    let is_only = left.count() == 1;
    let all_else = (0..findings.filters.len()).filter(|position| *position != last);
    let is_only_hope = !is_only && findings.passing_all(all_else).count() == 1;
    let subject = if is_only {
        "That node".to_owned()
    } else {
        format!("The nearest node, {name},")
    };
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

/// Where nodes are in the right place, or may be, and only lack the label: the clause, and why they lack it.
pub fn missing_label(
    state: &State<'_>,
    findings: &Findings,
    causes: &[&Filter],
) -> Option<(String, Option<String>)> {
    let Filter::NodeLabels(labels) = causes.last()? else {
        return None;
    };
    let (wanted, mut nodes) = labels.missing_label(state)?;
    let has_key = |node| state.label(node, &wanted.key).is_some();
    let is_on_none = !state.node_ids().any(has_key);
    let is_another = |filter: &Filter| {
        causes[..causes.len() - 1]
            .iter()
            .any(|cause| std::ptr::eq(*cause, filter))
    };
    nodes.intersect_with(&findings.passing_each(is_another));
    // Where other nodes have the label, one of unknown zone that lacks it is no lead.
    nodes.retain(|node| is_on_none || state.true_label(node, &wanted.key).is_some());
    let node = nodes.ones().next()?;
    let place = state
        .true_label(node, &wanted.key)
        .filter(|_| wanted.values.len() == 1)
        .map(|place| format!(" in {place}"))
        .unwrap_or_default();
    let who = match nodes.count() {
        _ if is_on_none => "no node has".into(),
        1 => format!("the node {}{place} lacks", state.node(node).name()),
        count => format!("the {count} nodes{place} lack"),
    };
    let subject = match &labels.source {
        LabelSource::VolumeAffinity { volume, .. } | LabelSource::VolumeLabel { volume, .. } => {
            format!("volume {volume}")
        }
        _ => labels.subject(),
    };
    let mut clause = format!("its {subject} needs the label {}, which {who}", wanted.key);
    let driver = drivers::behind_label(state, &wanted.key);
    if let Some(driver) = &driver {
        clause += &format!(": the CSI driver {driver} sets it, and is not running there");
    }
    let why = match driver {
        Some(driver) => drivers::absence(state, &driver, Some(node)).why,
        None => [BETA, BETA_REGION]
            .contains(&wanted.key.as_str())
            .then(|| "That key is deprecated, and newer nodes no longer get it.".to_owned()),
    };
    Some((clause, why))
}
