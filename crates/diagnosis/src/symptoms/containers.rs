//! Trouble that is not ours: an image, a crash, a probe. It is quoted, and no more.

use zonewise_model::{ContainerStatus, Kind, Terminated};
use zonewise_topology::kubectl;

use super::{Observation, Patient, Symptom};
use crate::evidence::Evidence;

/// Warnings of the kubelet that stop a pod, and that no other file explains.
const FAILURES: [&str; 5] = [
    "Failed",
    "FailedCreatePodContainer",
    "FailedPostStartHook",
    "FailedPrepareDynamicResources",
    "InspectFailed",
];

fn ending(end: &Terminated) -> String {
    format!(
        "{}, exit code {}",
        if end.reason.is_empty() {
            "Error"
        } else {
            &end.reason
        },
        end.exit_code
    )
}

fn of_container(patient: &Patient<'_>, container: &ContainerStatus) -> Option<Observation> {
    let Patient { pod, .. } = patient;
    let end = container
        .state
        .terminated
        .as_ref()
        .filter(|end| end.exit_code != 0);
    let of_pod = |reason: &str, message: &str| Evidence::new(Kind::Pod, &pod.metadata, reason, message);
    let status = match (container.obstacle(), end) {
        (Some(waiting), _) => of_pod(&waiting.reason, &waiting.message),
        (_, Some(end)) => of_pod("Terminated", &ending(end)),
        _ => return None,
    };
    let last_end = container.last_state.terminated.as_ref().filter(|_| end.is_none());
    let line = match last_end {
        Some(end) => format!("{}; it last ended with {}", status.reason, ending(end)),
        None => status.line(),
    };
    let target = kubectl::target(Kind::Pod, &pod.metadata.namespace, &pod.metadata.name);
    let next = match container.has_started() {
        true => format!(
            "Placement is not the trouble: see the log of that container, or `kubectl describe {target}`."
        ),
        false => format!("Placement is not the trouble: see `kubectl describe {target}`."),
    };
    // A pull that is in backoff no longer says why it failed.
    let pull = patient
        .events
        .iter()
        .find(|event| event.reason == "Failed" && !event.message.is_empty());
    let pull = pull
        .filter(|_| !container.has_started())
        .map(|event| Evidence::of_event(event));
    let name = container.name.clone();
    Some(
        Observation::new(
            Symptom::Container { name, line },
            [status].into_iter().chain(pull),
        )
        .detail(next),
    )
}

/// What the pod's status shows to have failed.
pub(super) fn of_failure(patient: &Patient<'_>) -> Option<Observation> {
    let Patient { pod, status, .. } = patient;
    let of_containers = || {
        status
            .containers()
            .find_map(|container| of_container(patient, container))
    };
    if !status.has_failed() {
        return of_containers();
    } else if status.reason.is_empty()
        && let Some(observation) = of_containers()
    {
        return Some(observation);
    }
    let reason = if status.reason.is_empty() {
        &status.phase
    } else {
        &status.reason
    };
    let failure = Evidence::new(Kind::Pod, &pod.metadata, reason, &status.message);
    let failed = Observation::new(Symptom::PodFailed(failure.line()), [failure]);
    Some(
        failed.detail(
            "A pod that has failed never runs again. Only its controller can make another.".to_owned(),
        ),
    )
}

/// For a pod against which nothing else was found.
pub(super) fn of_delay(patient: &Patient<'_>) -> Option<Observation> {
    let Patient {
        pod, status, overdue, ..
    } = patient;
    if !pod.is_starting {
        // A probe fails for a while at most starts.
        let probe = patient.newest(&["Unhealthy"]).map(Evidence::of_event);
        let keeps_failing =
            probe.is_some() && status.containers().any(|container| container.restart_count > 0);
        let condition = status
            .unreadiness()
            .map(|ready| Evidence::of_condition(Kind::Pod, &pod.metadata, ready));
        let evidence = probe
            .or_else(|| patient.any_warning())
            .into_iter()
            .chain(condition);
        return (overdue.is_some() || keeps_failing)
            .then(|| Observation::new(Symptom::Unready(*overdue), evidence).not_placement());
    }
    if let Some(failure) = patient.newest(&FAILURES).map(Evidence::of_event) {
        return Some(Observation::new(Symptom::Kubelet(failure.line()), [failure]).not_placement());
    }
    let symptom = Symptom::Starting {
        node: pod.node.clone(),
        seconds: (*overdue)?,
    };
    let warning = patient.any_warning();
    let running = status
        .init_container_statuses
        .iter()
        .rfind(|container| container.state.running.is_some());
    let (detail, condition) = match (running, &warning) {
        (Some(init), _) => (format!("Its init container {} is still running, so placement is not the trouble.", init.name), None),
        (None, Some(_)) => (String::new(), None),
        (None, None) => (
            "No Warning in the input says why. A large image or a slow mount raises none: see the kubelet's log.".into(),
            status.containers().find_map(|container| container.state.waiting.as_ref()),
        ),
    };
    let waiting =
        condition.map(|waiting| Evidence::new(Kind::Pod, &pod.metadata, &waiting.reason, &waiting.message));
    Some(
        Observation::new(symptom, warning.into_iter().chain(waiting))
            .detail(Some(detail).filter(|text| !text.is_empty())),
    )
}
