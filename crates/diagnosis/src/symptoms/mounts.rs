//! A volume that the kubelet cannot mount.

use zonewise_model::{Event, Kind, Str};
use zonewise_simulator::filters::Driver;

use super::{Observation, Patient, Symptom};
use crate::Cure;
use crate::causes::drivers;
use crate::evidence::{Evidence, Sign, quoted_after, word_after};

pub(super) fn observe(patient: &Patient<'_>) -> Option<Observation> {
    let is_failure = |event: &&&Event| ["FailedMount", "FailedMapVolume"].contains(&event.reason.as_str());
    let failures = patient.events.iter().filter(is_failure);
    let Some(event) = failures.min_by_key(|event| Sign::MountTimeout.is_in(&event.message)) else {
        return without_driver(patient, Vec::new()).filter(|_| patient.overdue.is_some());
    };
    let error = Evidence::of_event(event);
    let volume = quoted_after(&event.message, "volume").map_or("(unnamed)".into(), Str::from);
    if error.shows(Sign::MissingSource) {
        return Some(Observation::new(Symptom::Kubelet(error.line()), [error]).not_placement());
    }
    let may_be_the_driver = error
        .first_of(&[Sign::UnregisteredDriver, Sign::MountTimeout])
        .is_some();
    may_be_the_driver
        .then(|| without_driver(patient, vec![error.clone()]))
        .flatten()
        .or_else(|| {
            let cure = format!(
                "mend what the message names; the logs of the kubelet and of the CSI driver on {} have more",
                patient.pod.node
            );
            Some(Observation::new(Symptom::VolumeMount(volume), [error]).cures([Cure::unproven(cure)]))
        })
}

/// Where the CSI driver of one of its volumes has not registered on its node.
pub(super) fn without_driver(patient: &Patient<'_>, errors: Vec<Evidence>) -> Option<Observation> {
    let Patient { state, pod, node, .. } = patient;
    let volume = |claim: Str| state.volume(&state.claim(&pod.metadata.namespace, &claim)?.spec.volume_name);
    let is_named = |driver: &str| {
        errors
            .iter()
            .any(|error| error.shows(Sign::UnregisteredDriver) && error.message.contains(driver))
    };
    let is_absent = |driver: &str| {
        state.cluster.has_read(Kind::CSINode)
            && node.is_some_and(|node| !Driver::runs_on(state, driver, node))
    };
    let mut drivers = pod
        .claim_names()
        .filter_map(volume)
        .filter_map(|volume| volume.driver());
    // An inline volume has no claim.
    let quoted = || {
        errors
            .iter()
            .find_map(|error| word_after(&error.message, "driver name"))
    };
    let driver = Str::from(
        drivers
            .find(|driver| is_named(driver) || is_absent(driver))
            .or_else(quoted)?,
    );
    let absence = drivers::absence(state, &driver, *node);
    let symptom = Symptom::DriverMissing {
        driver,
        node: pod.node.clone(),
    };
    let mut observation = Observation::new(symptom, errors).detail(absence.why);
    observation.cures.push(Cure {
        is_proven: false,
        ..absence.cure
    });
    Some(observation)
}
