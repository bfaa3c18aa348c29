//! Finds the gaps in the answer to a scenario.

use std::collections::BTreeMap;

use itertools::Itertools;
use zonewise_model::{Addition, CountOrShare, Kind, annotation, text};
use zonewise_simulator::admission::quota;
use zonewise_simulator::scenario::{Disruption, Essential, Phase, Run, Scenario, SetId};
use zonewise_simulator::state::State;

use super::{Gap, InputGaps, Unjudged, pod};
use crate::what_if::annotation_of;

/// What is left open for every workload.
pub fn in_input(input: &InputGaps, scenario: &Scenario) -> impl Iterator<Item = Unjudged> {
    input.of_scenario().chain(unmodelled_objects(scenario))
}

fn unmodelled_objects(scenario: &Scenario) -> Option<Unjudged> {
    let objects = &scenario.applied.unmodelled;
    (!objects.is_empty()).then(|| Unjudged::UnmodelledObject(objects.clone()))
}

/// What is left open about one set. Its count is then not certain.
pub fn in_set(state: &State<'_>, run: &Run<'_>, id: SetId) -> Vec<Unjudged> {
    let set = run.set(id);
    let placed = set
        .members()
        .find(|member| run.has_moved(*member) && run.phase(*member).is_on_live_node());
    let member = placed.or_else(|| run.in_phase(id, Phase::Pending).next());
    let mut gaps = member.map_or_else(Vec::new, |member| match placed {
        Some(_) => pod::in_placement(
            state,
            &run.before_binding(state, member),
            state.node_of(run.pod(member)),
        ),
        None => pod::in_placement(state, &run.candidate(state, member), None),
    });
    if placed.is_some() && set.operator.is_some() {
        gaps.extend((!set.is_modelled).then_some(Unjudged::UnknownController));
        gaps.extend(
            set.dependencies
                .iter()
                .all(|one| one.on != Essential::Operator)
                .then_some(Unjudged::OperatorNotSeen),
        );
    }
    gaps.extend(run.has_guessed_size(id).then_some(Unjudged::InstanceSize));
    for dependency in set
        .dependencies
        .iter()
        .filter(|one| one.is_doubtful && member.is_some())
    {
        if let Essential::Webhook(name) = &dependency.on
            && dependency.servers.iter().all(|server| run.serving(*server) == 0)
        {
            gaps.push(Unjudged::WebhookMatch(name.clone()));
        }
    }
    let need = annotation_of(state, run, set, annotation::MIN_AVAILABLE)
        .filter(|text| CountOrShare::parse(text).is_none());
    gaps.extend(need.map(|text| Unjudged::BadAnnotation(annotation::MIN_AVAILABLE, text)));
    gaps
}

/// `reported` has each set with whether it decides. A gap about one that does not withholds nothing.
pub fn list(
    state: &State<'_>,
    input: &InputGaps,
    run: &Run<'_>,
    disruption: &Disruption,
    scenario: &Scenario,
    reported: &[(SetId, bool)],
) -> Vec<Gap> {
    let cluster = state.cluster;
    let touched = &reported.iter().map(|(set, _)| *set).collect_vec();
    let is_placing = |set: &SetId| {
        run.has_any(*set, Phase::Pending) || run.set(*set).members().any(|member| run.has_moved(member))
    };
    let places_pods = reported.iter().any(|(set, decides)| *decides && is_placing(set));
    let mut gaps = Vec::from_iter(unmodelled_objects(scenario));
    gaps.extend(quota::exceeded_by(state, &scenario.applied).map(Unjudged::OverQuota));

    for (matters, kind, about) in [
        (
            disruption.moves_pods(),
            Kind::PodDisruptionBudget,
            "disruption budgets",
        ),
        (
            !disruption.is_none(),
            Kind::Service,
            "which Services lose their endpoints",
        ),
        (
            touched.iter().any(|set| run.set(*set).is_changed),
            Kind::ResourceQuota,
            "quotas",
        ),
    ] {
        gaps.extend(Unjudged::unless_read(cluster, kind, about).filter(|_| matters));
    }
    gaps.extend(pod::unread_webhooks(cluster).filter(|_| places_pods));
    gaps.extend(in_budgets(state, run, touched).filter(|_| disruption.moves_pods()));
    gaps.extend(
        cluster
            .predates(Addition::Strategies)
            .then_some(Unjudged::OldSnapshot),
    );
    let has_launched = state.node_count() > cluster.nodes.len();
    if has_launched
        || touched
            .iter()
            .any(|set| !run.set(*set).is_daemon() && run.has_any(*set, Phase::Pending))
    {
        gaps.extend(pod::in_karpenter(state));
        let groups = &run.fleet().unmapped_groups;
        gaps.extend((!groups.is_empty()).then(|| Unjudged::NodeGroups(groups.clone())));
    }
    let inert = &scenario.applied.inert;
    gaps.extend((!inert.is_empty()).then(|| Unjudged::InertObject(inert.clone())));

    let mut workloads_by_gap = BTreeMap::<Gap, Vec<&str>>::new();
    for (set, decides) in reported {
        for gap in in_set(state, run, *set) {
            let mut gap = input.gap(cluster, gap);
            // A replacement that does not start could stop a drain.
            gap.withholds &= *decides || disruption.moves_pods();
            workloads_by_gap
                .entry(gap)
                .or_default()
                .push(&run.set(*set).title);
        }
    }
    let of_sets = workloads_by_gap.into_iter().map(|(gap, workloads)| Gap {
        message: format!("for {}: {}", text::list(workloads, 2), gap.message),
        ..gap
    });
    let of_other_pods = input
        .of_scenario()
        .map(|gap| input.gap(cluster, gap))
        .map(|gap| Gap {
            withholds: gap.withholds && (places_pods || disruption.moves_pods()),
            ..gap
        });
    gaps.into_iter()
        .map(|gap| input.gap(cluster, gap))
        .chain(of_other_pods)
        .chain(of_sets)
        .collect()
}

fn in_budgets(state: &State<'_>, run: &Run<'_>, touched: &[SetId]) -> Option<Unjudged> {
    let budgets = touched
        .iter()
        .flat_map(|set| run.set(*set).members())
        .flat_map(|member| run.budgets.of(member));
    let fields = budgets
        .dedup()
        .flat_map(|budget| &state.cluster.budgets[budget].spec.unmodelled_fields);
    let fields = fields.unique().cloned().collect_vec();
    (!fields.is_empty()).then_some(Unjudged::UnmodelledField(fields))
}
