//! Remarks that are no cures: likely slips, and what can still go wrong once the pod has a node.

use itertools::Itertools;
use zonewise_model::{Pod, text};
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::filters::{Claims, Driver, Filter, Findings};
use zonewise_simulator::state::State;
use zonewise_simulator::words;
use zonewise_topology::hints::Hints;

use crate::Subject;

fn typos(state: &State<'_>, hints: &Hints<'_>, findings: &Findings) -> Vec<String> {
    let mut notes = Vec::new();
    for filter in findings.rejecting().map(|position| &findings.filters[position]) {
        match filter {
            Filter::NodeLabels(labels) if labels.is_the_pods_own() => {
                notes.extend(hints.about(&labels.subject(), labels.selector(state)))
            }
            // The cause names a label that nodes only lack.
            Filter::NodeLabels(labels)
                if labels.outpost().is_none() && labels.missing_label(state).is_none() =>
            {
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

/// For a subject that nothing stops, and that does not run all the same.
pub fn of_subject(state: &State<'_>, subject: Subject<'_>) -> Option<String> {
    let since = |pod: &Pod| {
        let seconds = state.cluster.seconds_since(pod.trouble.as_ref()?.start_time)?;
        Some(format!(", {} after it got its node", text::duration(seconds)))
    };
    match subject {
        Subject::Workload(kind, workload) if workload.spec.suspend => Some(format!(
            "the {kind} is suspended, so it starts no pod until spec.suspend is false"
        )),
        Subject::Workload(..) => None,
        Subject::Pod(pod) if pod.metadata.is_terminating() => {
            Some("the pod is Terminating, and is not overdue yet".into())
        }
        Subject::Pod(pod) => pod.trouble.as_ref().map(|_| {
            let state = if pod.is_starting {
                "is still starting"
            } else {
                "is not ready"
            };
            format!(
                "the pod {state}{}; with no error, it counts as stuck after 5 minutes",
                since(pod).unwrap_or_default()
            )
        }),
    }
}
