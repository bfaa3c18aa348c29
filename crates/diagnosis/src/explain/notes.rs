//! Remarks that are no cures: likely slips, and what can still go wrong once the pod has a node.

use itertools::Itertools;
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::filters::{Claims, Driver, Filter, Findings};
use zonewise_simulator::state::State;
use zonewise_simulator::words;
use zonewise_topology::hints::Hints;

fn typos(state: &State<'_>, hints: &Hints<'_>, findings: &Findings) -> Vec<String> {
    let mut notes = Vec::new();
    for filter in findings.rejecting().map(|position| &findings.filters[position]) {
        match filter {
            Filter::NodeLabels(labels) if labels.is_the_pods_own() => {
                notes.extend(hints.about(&labels.subject(), labels.selector(state)))
            }
            Filter::NodeLabels(labels) if labels.outpost().is_none() => {
                notes.extend(
                    hints
                        .about_volume(&labels.subject(), labels.selector(state))
                        .into_iter()
                        .next(),
                );
            }
            Filter::Binding(binding) => {
                notes.extend(hints.about(&filter.title(), &binding.class().allowed()))
            }
            Filter::Attraction(attraction) => {
                notes.extend(hints.about_key("pod affinity", attraction.topology_key()))
            }
            Filter::TopologySpread(spread) => {
                notes.extend(hints.about_key("topology spread", &spread.spread.topology_key))
            }
            _ => {}
        }
    }
    notes
}

pub fn list(
    state: &State<'_>,
    hints: Option<&Hints<'_>>,
    pod: &Candidate,
    findings: &Findings,
) -> Vec<String> {
    let mut notes = hints
        .map(|hints| typos(state, hints, findings))
        .unwrap_or_default();
    let claims = Claims::of(state, pod);
    for (claim, class) in &claims.immediate {
        notes.push(format!(
            "class {} has volumeBindingMode Immediate, so the provisioner picks the zone of the claim {} and the pod \
             has to follow; WaitForFirstConsumer lets the scheduler pick",
            class.metadata.name, claim.metadata.name,
        ));
    }
    let fits = findings.fits();
    let bound = claims.bound.iter().filter_map(|bound| bound.volume.driver());
    let waiting = claims
        .waiting
        .iter()
        .filter_map(|(_, class)| Driver::of(state, class));
    for driver in bound.chain(waiting.filter(|driver| Driver::runs_anywhere(state, driver))) {
        let mut lacking = fits.clone();
        lacking.retain(|node| {
            state
                .csi_node(node)
                .is_none_or(|csi_node| csi_node.driver(driver).is_none())
        });
        if !lacking.is_clear() && !state.cluster.csi_nodes.is_empty() {
            let nodes = words::node_names(state, &lacking, 5);
            notes.push(format!("the driver {driver} is not registered on {nodes}: its volumes cannot be mounted there until it runs"));
        }
    }
    notes.into_iter().unique().collect()
}
