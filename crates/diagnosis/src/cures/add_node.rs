//! A new node, with the labels and the room that the pod needs.

use zonewise_model::keys::{EBS_ZONE, HOSTNAME, OUTPOST, ZONE, ZONE_ID};
use zonewise_model::matcher::NAME_FIELD;
use zonewise_model::text;
use zonewise_simulator::autoscalers::new_node::{self, NewNode, TemplateZone};
use zonewise_simulator::autoscalers::requirements::Requirements;
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::filters::{self, Filter, Findings};
use zonewise_simulator::scheduler::bind;
use zonewise_simulator::state::State;
use zonewise_simulator::words;

use super::{Change, CureSearch, Harm, Proposal, Remedy, Step};

const MOST_NEW_NODES: usize = 100;

struct Offer {
    zone: TemplateZone,
    node: NewNode,
    /// What it needs besides its zone, in words.
    needs: String,
    /// Whether the pod then fits it with no further change.
    is_enough: bool,
}

pub fn proposals(
    search: &CureSearch<'_>,
    state: &mut State<'_>,
    pod: &Candidate,
    findings: &Findings,
    missing: usize,
) -> Vec<Proposal> {
    let offers = offers(state, pod, &findings.filters);
    let Some(best) = offers.iter().find(|offer| offer.is_enough) else {
        return offers
            .iter()
            .flat_map(|offer| with_further_steps(search, state, pod, offer, &findings.filters))
            .collect();
    };
    let alike = offers
        .iter()
        .filter(|offer| offer.is_enough && offer.needs == best.needs);
    let mut zones: Vec<&TemplateZone> = alike.map(|offer| &offer.zone).collect();
    if zones.len() > 1 {
        zones.retain(|zone| **zone != TemplateZone::Another);
    }
    let one = step(state, &zones, best, &findings.filters);
    for_every_replica(state, pod, missing)
        .into_iter()
        .chain([one])
        .map(|step| Proposal(vec![step]))
        .collect()
}

/// Zones that have nodes come first: the cluster is known to have subnets there.
fn offers(state: &mut State<'_>, pod: &Candidate, filters: &[Filter]) -> Vec<Offer> {
    let mut offers = Vec::new();
    let mut templates = new_node::templates(state, filters);
    templates
        .retain(|template| !matches!(&template.zone, TemplateZone::Named(zone) if state.is_closed(zone)));
    for template in templates {
        let (node, labels) = template.narrow(state, filters);
        let is_enough = node.results(state, pod).into_iter().all(|passes| passes);
        offers.push(Offer {
            zone: template.zone,
            needs: needs(&node, &labels),
            node,
            is_enough,
        });
    }
    offers.sort_by_key(
        |offer| !matches!(&offer.zone, TemplateZone::Named(zone) if state.zones.occupied.contains(zone)),
    );
    offers
}

/// A node that the pod still fails, as where its claim has a fault, can be part of a cure.
fn with_further_steps(
    search: &CureSearch<'_>,
    state: &mut State<'_>,
    pod: &Candidate,
    offer: &Offer,
    filters: &[Filter],
) -> Vec<Proposal> {
    let add = step(state, &[&offer.zone], offer, filters);
    let mut proposals = state.trial(|state| {
        let node = offer.node.add_to(state);
        search.for_node(state, pod, node)
    });
    for proposal in &mut proposals {
        proposal.0.insert(0, add.clone());
    }
    proposals
}

/// One node after another, until each of the `missing` replicas has one.
fn for_every_replica(state: &mut State<'_>, pod: &Candidate, missing: usize) -> Option<Step> {
    if !(2..=MOST_NEW_NODES).contains(&missing) {
        return None;
    }
    let added: Vec<Offer> = state.trial(|state| {
        let mut added = Vec::new();
        for number in 1..=missing {
            let replica = pod.numbered(state, MOST_NEW_NODES + number);
            let node = match filters::feasible(state, &replica).ones().next() {
                Some(node) => node,
                None => {
                    let filters = filters::of(state, &replica);
                    let offer = offers(state, &replica, &filters)
                        .into_iter()
                        .find(|offer| offer.is_enough)?;
                    let node = offer.node.add_to(state);
                    added.push(offer);
                    node
                }
            };
            bind::assume(state, &replica, node);
        }
        Some(added)
    })?;
    let needs = &added.first().filter(|_| added.len() > 1)?.needs;
    let mut places: Vec<String> = added.iter().map(|offer| place(state, &[&offer.zone])).collect();
    places.sort();
    let places = text::and(
        places
            .chunk_by(|a, b| a == b)
            .map(|alike| format!("{}{}", alike.len(), alike[0])),
    );
    let message = format!("add {} nodes ({places}), each with {needs}", added.len());
    let changes = added.iter().map(|offer| Change::AddNode(offer.node.clone()));
    Some(Step::new(Remedy::AddNode, message, changes))
}

fn step(state: &State<'_>, zones: &[&TemplateZone], offer: &Offer, filters: &[Filter]) -> Step {
    let outpost = offer
        .node
        .labels
        .get(OUTPOST)
        .map(|outpost| format!(" on the Outpost {outpost}"))
        .unwrap_or_default();
    let mut message = format!("add a node{outpost}{} with {}", place(state, zones), offer.needs);
    let mut harm = Harm::Money;
    for filter in filters {
        let Filter::Resource(resource) = filter else {
            continue;
        };
        let largest = (state.node_ids().take(state.names.len()))
            .map(|node| state.allocatable(node, &resource.name))
            .max()
            .unwrap_or_default();
        if largest < resource.request && largest > Default::default() {
            message += &format!(
                " (the largest now has {})",
                words::amount(&resource.name, largest.readable())
            );
            // A request many times any node's size is likelier a slip than a need.
            harm = if largest * 8 < resource.request {
                Harm::Displaces
            } else {
                harm
            };
        }
    }
    Step::new(Remedy::AddNode, message, [Change::AddNode(offer.node.clone())]).harm(harm)
}

/// With a space in front, unless it is empty.
fn place(state: &State<'_>, zones: &[&TemplateZone]) -> String {
    let name = |zone: &&TemplateZone| match zone {
        TemplateZone::Named(zone) if zones.len() > 2 => Some(zone.to_string()),
        TemplateZone::Named(zone) => Some(state.zones.spell(zone)),
        TemplateZone::Another if state.zones.occupied.len() == 2 => {
            Some("a third zone (one that has no node yet)".into())
        }
        TemplateZone::Another => Some("a zone that has no node yet".into()),
        TemplateZone::Unknown => None,
    };
    let names = text::or(zones.iter().filter_map(name));
    if names.is_empty() {
        names
    } else {
        format!(" in {names}")
    }
}

fn needs(node: &NewNode, labels: &Requirements) -> String {
    // A node in the zone has these by itself.
    let is_given = |key: &str| [ZONE, ZONE_ID, EBS_ZONE, HOSTNAME, NAME_FIELD].contains(&key);
    let mut needs = Vec::new();
    for (key, allowed) in labels
        .iter()
        .filter(|(key, allowed)| !allowed.may_be_absent && !is_given(key))
    {
        needs.push(match (allowed.values(), node.labels.get(key)) {
            (Some(values), _) if values.len() > 1 => format!("{key} in ({})", text::list(values, 4)),
            (None, Some(example)) if example.starts_with("new-") => {
                format!("the label {key} (a new value will do)")
            }
            (_, example) => format!("{key}={}", example.cloned().unwrap_or_default()),
        });
    }
    needs.extend(
        node.features
            .iter()
            .map(|feature| format!("a kubelet that declares {feature}")),
    );
    let room = node
        .allocatable
        .iter()
        .filter(|(resource, _)| *resource != "pods");
    let room: Vec<String> = room
        .map(|(resource, amount)| words::amount(resource, *amount))
        .collect();
    let free = match room.len() {
        0 => "room for one pod".into(),
        _ => format!("{} free", text::and(&room)),
    };
    match room.len() > 1 && !needs.is_empty() {
        true => format!("{}, and {free}", needs.join(", ")),
        false => text::and(needs.iter().chain([&free])),
    }
}
