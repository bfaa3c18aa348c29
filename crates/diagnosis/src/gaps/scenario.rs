//! Finds the gaps in the answer to a scenario.

use std::collections::BTreeMap;

use zonewise_model::{Addition, Kind, text};
use zonewise_simulator::controllers::Replaces;
use zonewise_simulator::scenario::{Disruption, Run, SetId};
use zonewise_simulator::state::State;
use zonewise_simulator::words;

use super::{Gap, InputGaps, Unjudged, pod};

/// What `explain` would leave open about the set's pods that were placed. Their count is then not certain.
pub fn in_placement(state: &State<'_>, run: &Run<'_>, set: SetId) -> Vec<Unjudged> {
    let placed = run.running(set).find(|member| run.has_moved(*member));
    let member = placed.or_else(|| run.pending(set).next());
    member.map_or_else(Vec::new, |member| {
        pod::in_placement(state, &run.candidate(state, member))
    })
}

/// `touched` are the sets that are reported.
pub fn list(
    state: &State<'_>,
    input: &InputGaps,
    run: &Run<'_>,
    disruption: &Disruption,
    touched: &[SetId],
) -> Vec<Gap> {
    let cluster = state.cluster;
    let sets = || touched.iter().map(|set| run.set(*set));
    let mut gaps = Vec::new();
    for set in sets().filter(|set| set.replaces == Replaces::Unknown) {
        let pods = words::pod_names(state, set.members().map(|member| run.pod(member)), 3);
        gaps.push(Unjudged::UnknownController {
            workload: set.title.clone(),
            pods,
        });
    }
    for (matters, kind, about) in [
        (
            !disruption.drained.is_clear(),
            Kind::PodDisruptionBudget,
            "disruption budgets",
        ),
        (
            !disruption.is_none(),
            Kind::Service,
            "which Services lose their endpoints",
        ),
        (sets().any(|set| set.is_changed), Kind::ResourceQuota, "quotas"),
    ] {
        gaps.extend(Unjudged::unless_read(cluster, kind, about).filter(|_| matters));
    }
    gaps.extend(
        cluster
            .predates(Addition::Strategies)
            .then_some(Unjudged::OldSnapshot),
    );
    if touched
        .iter()
        .any(|set| !run.set(*set).is_daemon() && run.shortfall(*set) > 0)
    {
        gaps.extend(pod::in_karpenter(state));
    }
    gaps.extend(input.of_scenario());

    let mut workloads_by_gap = BTreeMap::<Gap, Vec<&str>>::new();
    for set in touched {
        for gap in in_placement(state, run, *set) {
            workloads_by_gap
                .entry(input.gap(cluster, gap))
                .or_default()
                .push(&run.set(*set).title);
        }
    }
    let of_pods = workloads_by_gap.into_iter().map(|(gap, workloads)| Gap {
        message: format!("for {}: {}", text::list(workloads, 2), gap.message),
        ..gap
    });
    gaps.into_iter()
        .map(|gap| input.gap(cluster, gap))
        .chain(of_pods)
        .collect()
}
