//! A workload whose controller cannot create pods, or has given up.

use zonewise_model::keys::TEMPLATE_HASH;
use zonewise_model::{Kind, Owner, Workload};
use zonewise_simulator::admission::{Refusal, webhooks};
use zonewise_simulator::goal::{Goal, Question};
use zonewise_simulator::state::State;

use super::{Observation, Symptom};
use crate::cures::webhooks::{exempt_own_namespace, fail_open};
use crate::evidence::{self, Evidence, Sign, quoted_after};
use crate::{Cure, Reason};

pub(crate) fn of_failed_job(kind: Kind, workload: &Workload) -> Option<Observation> {
    let evidence = Evidence::of_condition(kind, &workload.metadata, workload.failure()?);
    Some(Observation::new(
        Symptom::JobFailed(evidence.reason.clone()),
        [evidence],
    ))
}

/// What a controller has recorded of pods that it could not create, while it still lacks some.
pub(crate) fn failure(state: &State<'_>, goal: &Goal) -> Option<Evidence> {
    let cluster = state.cluster;
    let (Question::Replicas { wanted, running }, Some(owner)) = (goal.question, &goal.owner) else {
        return None;
    };
    let hash = goal.first.pod.metadata.labels.get(TEMPLATE_HASH);
    let current = owner
        .replica_sets(cluster)
        .filter(|set| set.template_hash() == hash);
    let own = owner.workload(cluster).map(|workload| (owner.kind, workload));
    let workloads = Vec::from_iter(own.into_iter().chain(current.map(|set| (Kind::ReplicaSet, set))));
    let of_condition = |(kind, workload): &(Kind, &Workload)| {
        Some(Evidence::new(
            *kind,
            &workload.metadata,
            "ReplicaFailure",
            workload.replica_failure()?,
        ))
    };
    // Other controllers keep no condition. Their Event stays when the pod has been created after all.
    let of_event = |(kind, workload): &(Kind, &Workload)| {
        evidence::newest(cluster, *kind, &workload.metadata, &["FailedCreate"])
            .filter(|_| running + goal.waiting(state) < wanted)
            .map(Evidence::of_event)
    };
    workloads
        .iter()
        .find_map(of_condition)
        .or_else(|| workloads.iter().find_map(of_event))
}

pub(crate) fn observe(state: &State<'_>, goal: &Goal) -> Option<Observation> {
    let failure = failure(state, goal)?;
    let webhook =
        quoted_after(&failure.message, "webhook").filter(|_| failure.shows(Sign::WebhookUnreachable));
    let Some(name) = webhook.map(Into::into) else {
        return Some(Observation::new(Reason::ReplicaFailure, [failure]));
    };
    // Where its configuration was not read, the message still names its Service.
    let pod = &goal.first.pod.metadata;
    let is_its_own = state.cluster.services.iter().any(|service| {
        let host = format!("//{}.{}.svc", service.metadata.name, service.metadata.namespace);
        service.selects(pod) && failure.message.contains(&host)
    });
    let refusal = Refusal::Webhook { name, is_its_own };
    let (detail, cures) = past_webhook(state, &refusal);
    Some(
        Observation::new(Reason::Refused(refusal), [failure])
            .detail(detail)
            .cures(cures),
    )
}

/// What lies behind a webhook's refusal, and the cures that cannot be tried on the copy.
pub(crate) fn past_webhook(state: &State<'_>, refusal: &Refusal) -> (Option<String>, Vec<Cure>) {
    let Refusal::Webhook { name, is_its_own } = refusal else {
        return (None, Vec::new());
    };
    let Some(hook) = webhooks::all(state).find(|hook| hook.webhook.name == *name) else {
        let cure = format!(
            "see why the pods of the webhook {name} do not answer; if it blocks them itself, exempt their namespace or delete its configuration"
        );
        return (
            None,
            vec![Cure::unproven(cure).warning("Requests then pass without its checks.".to_owned())],
        );
    };
    let workloads = hook.workloads(state);
    let blocked = workloads
        .iter()
        .find(|(_, workload)| hook.may_match_creation(state, &workload.pod_metadata()));
    let (detail, first) = match (blocked, workloads.first()) {
        _ if *is_its_own => (
            Some("Nothing else that it matches can be created either.".into()),
            None,
        ),
        (Some((kind, workload)), _) => (
            Some(format!(
                "It also blocks its own pods, those of {}, so it will not come back by itself.",
                Owner::new(*kind, &workload.metadata)
            )),
            Some(Cure {
                is_proven: false,
                ..exempt_own_namespace(hook).into_cure()
            }),
        ),
        (None, Some((Kind::Deployment, workload))) => (None, Some(Cure::revive(&workload.metadata))),
        (None, _) => (None, None),
    };
    (detail, first.into_iter().chain([fail_open(hook)]).collect())
}
