//! Topology spread constraints.
//!
//! Only node selectors and taints decide which domains count. A volume never does: it narrows
//! where the pod may go, while zones that it rules out still hold the minimum down.

use std::collections::BTreeMap;

use foldhash::HashMap;
use smol_str::format_smolstr;

use super::trial::{Outcome, Site, Trial};
use crate::model::Spread;
use crate::rejection::Reason;
use crate::text;

pub(super) fn outcomes<'t>(trial: &'t Trial<'_, '_>) -> Vec<Outcome<'t>> {
    let required: Vec<&Spread> =
        trial.subject.spec.topology_spread_constraints.iter().filter(|spread| spread.is_required()).collect();
    required.iter().map(|spread| outcome(trial, spread, &required)).collect()
}

/// Matching pods by domain. A domain with a node and no such pod counts as zero.
fn count<'t>(trial: &'t Trial<'_, '_>, spread: &Spread, all: &[&Spread]) -> HashMap<&'t str, i64> {
    let (index, subject) = (trial.index, trial.subject);
    let required_nodes = subject.spec.required_nodes();
    let domain_of = |node: &'t crate::model::Node| {
        let counts = all.iter().all(|spread| node.metadata.labels.get(&spread.topology_key).is_some())
            && (spread.node_affinity_policy == "Ignore" || required_nodes.matches(node.target()))
            && (spread.node_taints_policy != "Honor"
                || subject.spec.repelled_by(&node.spec.taints).next().is_none());
        node.target().get(&spread.topology_key).filter(|_| counts)
    };
    let domains: Vec<Option<&str>> = index.cluster.nodes.iter().map(domain_of).collect();
    let mut counts: HashMap<&str, i64> = domains.iter().flatten().map(|domain| (*domain, 0)).collect();

    // The scheduler counts no pod for a selector that asks for nothing.
    let selector = spread.selector(&subject.labels);
    let matching = if selector.is_anything() { Vec::new() } else { index.matching(&selector) };
    for placed in
        matching.iter().filter(|peers| *peers.namespace == subject.namespace).flat_map(|peers| &peers.pods)
    {
        if let Some(domain) = domains[placed.node]
            && !placed.pod.metadata.is_terminating()
            && subject.coexists_with(placed.pod)
        {
            *counts.entry(domain).or_default() += 1;
        }
    }
    counts
}

fn outcome<'t>(trial: &'t Trial<'_, '_>, spread: &'t Spread, all: &[&Spread]) -> Outcome<'t> {
    let key = &spread.topology_key;
    let counts = count(trial, spread, all);
    let selector = spread.selector(&trial.subject.labels);
    let itself = i64::from(selector.matches_labels(&trial.subject.labels));
    let too_few_domains = (counts.len() as i64) < spread.min_domains.unwrap_or(1);
    let least = if too_few_domains { 0 } else { counts.values().copied().min().unwrap_or(0) };

    let judge = |site: Site<'t>| {
        let Some(domain) = site.target.get(key) else { return (!site.target.is_open(key)).then_some(None) };
        let here = counts.get(domain).copied().unwrap_or(0);
        (here + itself - least > spread.max_skew).then(|| Some((trial.domain(domain, site), here)))
    };
    let emptiest: BTreeMap<&&str, _> = counts.iter().filter(|(_, count)| **count == least).collect();
    let floor = match spread.min_domains.filter(|_| too_few_domains) {
        Some(wanted) => {
            format!("0, as minDomains is {wanted} and only {} count", text::count(counts.len(), "domain"))
        }
        None => format!("{least} in {}", text::list(emptiest.keys(), 3)),
    };
    let subject = format!("topology spread on {key}");
    let describe = |miss: &Option<(&str, i64)>| match miss {
        None => {
            Reason::new("topology-spread", format!("{subject} needs that label"), format!("no label {key}"))
        }
        Some((domain, here)) => Reason::new(
            "topology-spread",
            format!(
                "{subject} of pods with {selector} allows maxSkew {} above the fewest ({floor})",
                spread.max_skew
            ),
            format_smolstr!("{here} in {domain}, so the skew would be {}", here + itself - least),
        ),
    };
    let title = format!("spread by {}", key.rsplit('/').next().unwrap_or(key));
    trial.check(title, judge, describe).hinting(trial.index.hints.about_key(&subject, key)).cured_by(
        move |nodes| {
            let domains = nodes.indices().filter_map(|node| trial.index.label(node, key));
            let skew =
                domains.map(|domain| counts.get(domain).copied().unwrap_or(0) + itself - least).min()?;
            Some(format!(
                "maxSkew {skew} would pass for {subject}, as would whenUnsatisfiable: ScheduleAnyway"
            ))
        },
    )
}
