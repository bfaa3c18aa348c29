//! Puts the constraints that leave a pod no node into words.

use zonewise_model::{Absence, Kind, Taint};
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::filters::{ClaimFault, Driver, Filter, Findings, LabelSource, NodeLabels, Rule};
use zonewise_simulator::goal::Goal;
use zonewise_simulator::scheduler::preemption;
use zonewise_simulator::state::{Nodes, Outage, OutageKind, State};
use zonewise_simulator::words;

use super::details::{
    behind_immediate_claim, behind_spread, behind_volume, blocked_rollout, missed_fargate, missing_label,
    nearest_node,
};

use super::{Cause, Reason, ZoneOutage, drivers};

/// `positions` are those of [`Findings::smallest_cause`].
pub fn describe(
    state: &mut State<'_>,
    goal: &Goal,
    pod: &Candidate,
    findings: &Findings,
    positions: &[usize],
) -> Cause {
    let Some((last, leading)) = positions.split_last() else {
        return Cause::from(if !state.out_of_use().is_clear() {
            Reason::NoNodeRemains
        } else if state.cluster.has_read(Kind::Node) {
            Reason::NoNodes
        } else {
            Reason::NoNodesInInput
        });
    };
    let causes: Vec<&Filter> = positions
        .iter()
        .map(|position| &findings.filters[*position])
        .collect();
    let left = findings.passing_all(leading.iter().copied());
    let mut rules: Vec<Rule> = causes.iter().map(|filter| filter.rule()).collect();
    let missing_label = missing_label(state, findings, &causes);
    let mut clause = match &missing_label {
        Some((clause, _)) => clause.clone(),
        None => summary(state, pod, &causes, &left),
    };
    let mut details = Vec::from_iter(missing_label.and_then(|(_, why)| why));

    let rollout = blocked_rollout(state, goal, pod);
    let is_told_in_full = match &findings.filters[*last] {
        Filter::BlockedClaim(_) | Filter::Driver(_) | Filter::Feature(_) | Filter::NodeLabels(_) => true,
        Filter::Repulsion(_) => rollout.is_some(),
        Filter::Resource(resource) => left.ones().all(|node| resource.is_too_small(state, node)),
        _ => false,
    };
    if let Some(rollout) = rollout {
        clause = format!("the old pods of its own rollout are in the way: {clause}");
        details.push(rollout);
    }
    for filter in &causes {
        match filter {
            Filter::NodeLabels(labels) => details.extend(behind_volume(state, pod, labels, causes.len())),
            Filter::TopologySpread(spread) => details.extend(behind_spread(state, findings, spread)),
            Filter::Driver(driver) => {
                let others = (0..findings.filters.len())
                    .filter(|position| findings.filters[*position].is_the_schedulers());
                let node = findings.passing_all(others).ones().chain(left.ones()).next();
                details.extend(drivers::absence(state, &driver.driver, node).why);
            }
            Filter::BlockedClaim(claim) => {
                if let ClaimFault::NotYetProvisioned { class } = &claim.fault {
                    details.push(behind_immediate_claim(state, class, &claim.name, &mut rules));
                }
            }
            _ => {}
        }
    }
    details.extend(missed_fargate(state, pod, &causes, &left));
    let mut unreached = causes.iter().filter_map(|filter| match filter {
        Filter::NodeLabels(labels) if !labels.is_the_pods_own() => labels.outage(state),
        _ => None,
    });
    details.extend(unreached.next().map(|outage| match outage.kind {
        OutageKind::Down { .. } => {
            "If the zone comes back, the pod starts there by itself, with its data.".to_owned()
        }
        OutageKind::Shifted => {
            "Once the shift has ended, the pod starts there by itself, with its data.".to_owned()
        }
    }));
    if !is_told_in_full {
        details.extend(nearest_node(state, findings, &left, *last));
    }
    if causes.iter().any(|filter| filter.yields_to_preemption()) {
        details.extend(preemption::outlook(state, pod, findings));
    }
    let rules = rules.into_iter().map(Into::into).collect();
    Cause {
        details,
        outages: outages(state, findings, &causes),
        ..Reason::Constraints { rules, clause }.into()
    }
}

fn summary(state: &State<'_>, pod: &Candidate, causes: &[&Filter], left: &Nodes) -> String {
    let (last, leading) = causes.split_last().expect("a cause has a filter");
    let node = node_noun(state);
    let is_fence = |filter: &&Filter| only_fences_off_pools(state, filter, last, left);
    let has_fence = leading.iter().any(is_fence);
    let leading = &Vec::from_iter(leading.iter().copied().filter(|filter| !is_fence(filter)))[..];
    let mut clauses: Vec<String> = leading.iter().map(|filter| demand(state, pod, filter)).collect();
    let verdict = match (last, left.count()) {
        (Filter::BlockedClaim(_), _) => last.demand(state),
        (Filter::Driver(_), _) if leading.is_empty() => {
            format!(
                "{}, and no node runs that ({})",
                last.demand(state),
                Driver::others(state)
            )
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
        (_, 1) if has_fence && !pins_to_one_node(leading) => format!(
            "the only node that it may use, {}, {}",
            words::node_names(state, left, 1),
            last.fault(state, left)
        ),
        (_, count @ 2..) if has_fence => format!(
            "each of the {count} nodes that it may use {}",
            last.fault(state, left)
        ),
        (Filter::Feature(_), _) if leading.is_empty() => {
            format!("{}, and no {node} does", last.demand(state))
        }
        (_, 1) if leading.is_empty() => {
            format!(
                "the only {node}, {}, {}",
                words::node_names(state, left, 1),
                last.fault(state, left)
            )
        }
        _ if leading.is_empty() => format!("every {node} {}", last.fault(state, left)),
        (_, 1) if pins_to_one_node(leading) => format!("that node {}", last.fault(state, left)),
        (_, 1) => {
            format!(
                "the only node left, {}, {}",
                words::node_names(state, left, 1),
                last.fault(state, left)
            )
        }
        (_, count) => format!("each of the {count} nodes left {}", last.fault(state, left)),
    };
    if clauses.is_empty() {
        verdict
    } else {
        format!("{}, and {verdict}", clauses.join(", "))
    }
}

/// Taints that keep other pools for other pods are beside the point, where the pod's own nodes are only full.
fn only_fences_off_pools(state: &State<'_>, filter: &Filter, last: &Filter, left: &Nodes) -> bool {
    let Filter::Taints(taints) = filter else {
        return false;
    };
    let are_full = match last {
        Filter::Resource(resource) => left.ones().any(|node| !resource.is_too_small(state, node)),
        other => other.is_about_room() || matches!(other, Filter::Repulsion(_)),
    };
    are_full
        && state.nodes_in_use().ones().all(|node| {
            taints
                .untolerated(state, node)
                .into_iter()
                .all(Taint::reserves_the_node)
        })
}

/// Those whose nodes the pod could have had, or that hold its spread down.
fn outages(state: &State<'_>, findings: &Findings, causes: &[&Filter]) -> Vec<ZoneOutage> {
    let is_spread = causes.iter().any(|filter| filter.rule() == Rule::TopologySpread);
    let plays_a_part = |outage: &&Outage| {
        let mut nodes = outage.nodes.clone();
        for (filter, passing) in findings.filters.iter().zip(&findings.passing) {
            if matches!(
                filter,
                Filter::BlockedClaim(_) | Filter::NodeLabels(_) | Filter::Binding(_)
            ) {
                nodes.intersect_with(passing);
            }
        }
        is_spread || !nodes.is_clear()
    };
    state
        .outages
        .iter()
        .filter(plays_a_part)
        .map(|outage| ZoneOutage::new(state, outage))
        .collect()
}

fn node_noun(state: &State<'_>) -> &'static str {
    if state.out_of_use().is_clear() {
        "node"
    } else {
        "remaining node"
    }
}

fn pins_to_one_node(filters: &[&Filter]) -> bool {
    matches!(filters, [Filter::NodeLabels(labels)] if labels.hosts().is_some_and(|hosts| hosts.len() == 1))
}

fn demand(state: &State<'_>, pod: &Candidate, filter: &Filter) -> String {
    match filter {
        Filter::NodeLabels(labels)
            if pod.is_daemon()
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
        |zones: Vec<&zonewise_model::Str>| zones.iter().all(|zone| state.zones.is_in_another_region(zone));
    if labels.is_tied_to_a_missing_node(state) {
        match state.cluster.absence_of(Kind::Node) {
            Absence::DoesNotExist => "that node no longer exists".into(),
            Absence::NotInInput => "that node is gone (it is not in the input)".into(),
        }
    } else if let Some(outage) = labels.outage(state) {
        match outage.kind {
            OutageKind::Down { .. } => "that zone is down".into(),
            OutageKind::Shifted => "traffic is shifted away from there".into(),
        }
    } else if labels.zones(state).is_some_and(is_elsewhere) {
        "that is in another region, where this cluster can have no node".into()
    } else if matches!(
        labels.source,
        LabelSource::VolumeAffinity { .. } | LabelSource::VolumeLabel { .. }
    ) {
        let has_node = |zone: &&zonewise_model::Str| {
            let occupied = &state.zones.occupied;
            occupied.contains(*zone)
                || state
                    .zones
                    .table
                    .counterparts(zone)
                    .any(|name| occupied.contains(name))
        };
        let is_empty_zone = labels
            .zones(state)
            .is_some_and(|zones| !zones.iter().any(has_node));
        if is_empty_zone {
            "no node is there".into()
        } else {
            format!("no {node} can reach it")
        }
    } else {
        format!("no {node} has that")
    }
}
