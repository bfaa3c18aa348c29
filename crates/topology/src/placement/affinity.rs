//! Required pod affinity and anti-affinity: the subject's own, and that of pods already placed.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::index::Placed;
use super::trial::{Outcome, Site, Trial};
use crate::model::{Pod, PodAffinityTerm};
use crate::rejection::Reason;

pub(super) fn outcomes<'t>(trial: &'t Trial<'_, '_>) -> Vec<Outcome<'t>> {
    let mut outcomes = Vec::new();
    if let Some(affinity) = &trial.subject.spec.affinity {
        outcomes.extend(attraction(trial, &affinity.pod_affinity.required));
        for term in &affinity.pod_anti_affinity.required {
            let (key, selector) = (&term.topology_key, term.selector(&trial.subject.labels));
            let need = format!("pod anti-affinity needs a {key} with no pod that has {selector}");
            let outcome =
                repulsion(trial, "pod-anti-affinity", "anti-affinity", &need, key, selected(trial, term));
            outcomes.push(outcome.cured_by(move |_| {
                Some(format!("it would fit with its anti-affinity on {key} preferred, not required"))
            }));
        }
    }
    let (index, subject) = (trial.index, trial.subject);
    let mut by_key: BTreeMap<&str, Vec<Placed<'_>>> = BTreeMap::new();
    for repellers in index.repellers() {
        if repellers.selector.matches_labels(&subject.labels)
            && index.term_covers(repellers.term, repellers.namespace, &subject.namespace)
        {
            by_key.entry(&repellers.term.topology_key).or_default().extend(&repellers.pods);
        }
    }
    for (key, pods) in by_key {
        let need = format!("the anti-affinity of other pods keeps this one out of their {key}");
        outcomes.push(repulsion(trial, "existing-anti-affinity", "others' anti-affinity", &need, key, pods));
    }
    outcomes
}

/// The placed pods that one of the subject's terms selects.
fn selected<'a>(trial: &Trial<'_, 'a>, term: &PodAffinityTerm) -> Vec<Placed<'a>> {
    let matching = trial.index.matching(&term.selector(&trial.subject.labels));
    let covered = matching
        .into_iter()
        .filter(|peers| trial.index.term_covers(term, &trial.subject.namespace, peers.namespace));
    covered.flat_map(|peers| peers.pods.iter().copied()).collect()
}

/// One of `pods` for each domain of `key` that holds any: the first by name.
fn by_domain<'a>(trial: &Trial<'_, 'a>, key: &str, pods: &[Placed<'a>]) -> HashMap<&'a str, &'a Pod> {
    let mut domains: HashMap<&str, &Pod> = HashMap::default();
    for placed in pods.iter().filter(|placed| trial.subject.coexists_with(placed.pod)) {
        if let Some(domain) = trial.index.label(placed.node, key) {
            let first = domains.entry(domain).or_insert(placed.pod);
            *first =
                std::cmp::min_by_key(*first, placed.pod, |pod| (&pod.metadata.namespace, &pod.metadata.name));
        }
    }
    domains
}

fn repulsion<'t, 'a>(
    trial: &'t Trial<'_, 'a>,
    rule: &'static str,
    title: &str,
    need: &str,
    key: &str,
    pods: Vec<Placed<'a>>,
) -> Outcome<'t> {
    let taken = by_domain(trial, key, &pods);
    let judge = |site: Site<'t>| {
        let domain = site.target.get(key)?;
        let holder = &taken.get(domain)?.metadata;
        Some((trial.domain(domain, site), &holder.namespace, &holder.name))
    };
    trial.check(title, judge, |(domain, namespace, name)| {
        Reason::new(rule, need, format!("{namespace}/{name} in {domain}"))
    })
}

fn attraction<'t>(trial: &'t Trial<'_, '_>, terms: &[PodAffinityTerm]) -> Vec<Outcome<'t>> {
    let (index, subject) = (trial.index, trial.subject);
    let Some(first) = terms.first() else { return Vec::new() };
    let selectors: Vec<_> = terms.iter().map(|term| term.selector(&subject.labels)).collect();
    let meets_all = |namespace, labels| {
        let meets = |(term, selector): (_, &crate::matcher::Selector)| {
            selector.matches_labels(labels) && index.term_covers(term, &subject.namespace, namespace)
        };
        terms.iter().zip(&selectors).all(meets)
    };
    // One pod has to meet every term: two pods that meet one each do not count.
    let mut partners = selected(trial, first);
    partners.retain(|placed| meets_all(&placed.pod.metadata.namespace, &placed.pod.metadata.labels));
    let domains: Vec<_> = terms.iter().map(|term| by_domain(trial, &term.topology_key, &partners)).collect();
    // The first of a set of pods that attract each other may go anywhere.
    let is_first = domains.iter().all(HashMap::is_empty) && meets_all(&subject.namespace, &subject.labels);
    let wanted = selectors.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ");

    let outcome = |(term, domains): (&PodAffinityTerm, &HashMap<&str, &Pod>)| {
        let key = &term.topology_key;
        let judge = |site: Site<'t>| match site.target.get(key) {
            Some(domain) => {
                (!is_first && !domains.contains_key(domain)).then(|| Some(trial.domain(domain, site)))
            }
            None => (!site.target.is_open(key) || (!is_first && domains.is_empty())).then_some(None),
        };
        let describe = |domain: &Option<&str>| {
            let found =
                domain.map_or_else(|| format!("no label {key}"), |domain| format!("no such pod in {domain}"));
            Reason::new(
                "pod-affinity",
                format!("pod affinity needs a {key} with a pod that has {wanted}"),
                found,
            )
        };
        let no_partner = (domains.is_empty() && !is_first)
            .then(|| format!("start a pod with {wanted} first: pod affinity finds none"));
        trial
            .check("pod affinity", judge, describe)
            .hinting(index.hints.about_key("pod affinity", key).or(no_partner))
    };
    terms.iter().zip(&domains).map(outcome).collect()
}
