//! A volume that does not get attached to its pod's node.

use zonewise_model::keys::ZONE;
use zonewise_model::{Addon, Kind, Owner, Str, Volume, VolumeAttachment};
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::controllers::{self, Replaces};
use zonewise_simulator::filters::{self, Filter, LabelSource};
use zonewise_simulator::state::NodeId;
use zonewise_topology::kubectl;

use super::{Observation, Patient, Symptom, Why, held_volumes, provisioning};
use crate::Cure;
use crate::evidence::{Evidence, Sign, quoted_after};

/// One of the pod's volumes. The input may have no more of it than its name in an Event.
pub(super) struct Suspect<'s> {
    pub name: Str,
    pub claim: Option<Str>,
    pub volume: Option<&'s Volume>,
    pub attachments: Vec<&'s VolumeAttachment>,
    pub errors: Vec<Evidence>,
}

impl Suspect<'_> {
    pub fn shows(&self, sign: Sign) -> bool {
        self.errors.iter().any(|error| error.shows(sign))
    }
}

/// `None` where the volume has been attached.
fn suspect<'s>(patient: &Patient<'s>, name: Str, claim: Option<Str>) -> Option<Suspect<'s>> {
    let Patient {
        state, pod, events, ..
    } = patient;
    let all = state.cluster.attachments.iter();
    let attachments: Vec<_> = all
        .filter(|one| one.spec.source.persistent_volume_name == name)
        .collect();
    let own = attachments.iter().find(|one| one.spec.node_name == pod.node);
    let event = events.iter().find(|event| {
        let is_about_attaching = match event.reason.as_str() {
            "FailedMount" => Sign::WrongZone.is_in(&event.message),
            reason => ["FailedAttachVolume", "SuccessfulAttachVolume"].contains(&reason),
        };
        is_about_attaching && quoted_after(&event.message, "volume") == Some(&name)
    });
    if own.is_some_and(|own| own.status.attached) || event.is_some_and(|event| !event.is_warning) {
        return None;
    }
    let recorded = own.and_then(|own| {
        let error = own.status.attach_error.as_ref()?;
        Some(Evidence::new(
            Kind::VolumeAttachment,
            &own.metadata,
            "AttachError",
            &error.message,
        ))
    });
    let errors = event
        .map(|event| Evidence::of_event(event))
        .into_iter()
        .chain(recorded)
        .collect();
    Some(Suspect {
        volume: state.volume(&name),
        name,
        claim,
        attachments,
        errors,
    })
}

pub(super) fn observe(patient: &Patient<'_>) -> Option<Observation> {
    let Patient { state, pod, .. } = patient;
    let bound = |claim: Str| {
        Some((
            state
                .claim(&pod.metadata.namespace, &claim)?
                .spec
                .volume_name
                .clone(),
            Some(claim),
        ))
    };
    let failures = patient
        .events
        .iter()
        .filter(|event| event.reason == "FailedAttachVolume");
    let named = failures
        .clone()
        .filter_map(|event| Some((quoted_after(&event.message, "volume")?.into(), None)));
    let mut suspects = pod
        .claim_names()
        .filter_map(bound)
        .chain(named)
        .filter_map(|(name, claim)| suspect(patient, name, claim));
    let found = suspects.find_map(|suspect| {
        // Events last an hour, and VolumeAttachments and other pods can show the cause without them.
        (!suspect.errors.is_empty() || patient.overdue.is_some()).then(|| explain(patient, suspect))?
    });
    found.or_else(|| {
        let event = failures
            .into_iter()
            .find(|event| quoted_after(&event.message, "volume").is_none())?;
        let errors = vec![Evidence::of_event(event)];
        explain(
            patient,
            Suspect {
                name: "(unnamed)".into(),
                claim: None,
                volume: None,
                attachments: Vec::new(),
                errors,
            },
        )
    })
}

fn explain(patient: &Patient<'_>, suspect: Suspect<'_>) -> Option<Observation> {
    in_another_zone(patient, &suspect)
        .or_else(|| held_volumes::observe(patient, &suspect))
        .or_else(|| refused(patient, suspect))
}

/// Nothing has started in it, so a new pod can take its place at no cost.
fn start_over(patient: &Patient<'_>, message: &str) -> Cure {
    let owner = Owner::of(patient.state.cluster, patient.pod).map(|owner| controllers::of(owner.kind));
    let is_replaced =
        owner.is_some_and(|owner| !owner.runs_to_completion() && owner.replaces(None) != Replaces::OnItsNode);
    Cure::unproven(message).command(kubectl::evict(patient.pod).filter(|_| is_replaced))
}

/// Where the volume's affinity puts it, if that rules the node out.
fn whereabouts(patient: &Patient<'_>, suspect: &Suspect<'_>, node: NodeId) -> Option<String> {
    let Patient { state, id, .. } = patient;
    filters::failing(state, &Candidate::waiting(state, *id), node)
        .iter()
        .find_map(|filter| match filter {
            Filter::NodeLabels(labels) => match &labels.source {
                LabelSource::VolumeAffinity { volume, .. } if *volume == suspect.name => {
                    let only_lacks_label = labels
                        .missing_label(state)
                        .is_some_and(|(_, nodes)| nodes.contains(node));
                    (!only_lacks_label).then(|| labels.whereabouts(state))
                }
                _ => None,
            },
            _ => None,
        })
}

fn in_another_zone(patient: &Patient<'_>, suspect: &Suspect<'_>) -> Option<Observation> {
    let Patient { state, pod, node, .. } = patient;
    let place = node.and_then(|node| whereabouts(patient, suspect, node));
    if place.is_none() && !suspect.shows(Sign::WrongZone) {
        return None;
    }
    let zone = node.and_then(|node| state.zones.of_node[node].as_ref());
    let symptom = Symptom::VolumeZone {
        volume: suspect.name.clone(),
        place: place.clone().unwrap_or("in another zone".into()),
        node: zone.map_or(pod.node.to_string(), |zone| {
            format!("{} in {}", pod.node, state.zones.spell(zone))
        }),
    };
    let observation = Observation::new(symptom, suspect.errors.clone());
    let label = node.and_then(|node| state.label(node, ZONE));
    let is_wrong = |(label, zone): &(&Str, &Str)| label != zone && !state.zones.ids(zone).contains(label);
    if let Some((label, _)) = label.zip(zone).filter(is_wrong) {
        let relabel = Cure::unproven(
            "correct the node's zone label (`zonewise nodes` shows it), and then delete the pod",
        );
        return Some(
            observation
                .detail(format!(
                    "The node is labelled {ZONE}={label}, which misled the scheduler."
                ))
                .cures([relabel]),
        );
    }
    let template = Owner::of(state.cluster, pod)
        .and_then(|owner| owner.workload(state.cluster))
        .map(|one| one.template());
    Some(match place {
        Some(_) if template.is_some_and(|template| !template.spec.node_name.is_empty()) => observation
            .detail("Its template sets nodeName, which bypasses the scheduler.".to_owned())
            .cures([Cure::unproven("remove nodeName from its template")]),
        Some(_) => observation.cures([start_over(
            patient,
            "delete the pod, and let the scheduler place a new one by its volume",
        )]),
        None => {
            let fault = match suspect
                .volume
                .is_some_and(|volume| volume.affinity().is_anything())
            {
                true => {
                    "The PersistentVolume has no nodeAffinity, so the scheduler does not know the disk's zone."
                }
                false => "The PersistentVolume's nodeAffinity does not name the zone that the disk is in.",
            };
            let recreate = Cure::unproven(
                "create the PersistentVolume again with a nodeAffinity for the disk's zone, which `aws ec2 describe-volumes` shows, and then delete the pod",
            );
            let retain =
                "First set its reclaim policy to Retain, or deleting it deletes the disk.".to_owned();
            let pin = Cure::unproven(format!(
                "pin the pod to the disk's zone, with a nodeSelector on {ZONE}"
            ));
            observation
                .detail(fault.to_owned())
                .cures([recreate.warning(retain), pin])
        }
    })
}

fn refused(patient: &Patient<'_>, suspect: Suspect<'_>) -> Option<Observation> {
    use Sign::{AttachLimit, Denied, NoAttacher, NoCredentials, NoSuchVolume, StuckAttaching};
    let Patient { state, pod, .. } = patient;
    let (driver, node) = (suspect.volume.and_then(Volume::driver), &pod.node);
    let is_awaited = suspect.attachments.iter().any(|one| one.spec.node_name == *node);
    let has_no_controller =
        driver.is_some_and(|driver| state.stopped(Addon::CsiController(driver)).is_some());
    let signs = [
        AttachLimit,
        NoCredentials,
        Denied,
        NoSuchVolume,
        StuckAttaching,
        NoAttacher,
    ];
    let found = signs.into_iter().find(|sign| suspect.shows(*sign));
    let (why, cure) = match found {
        None if suspect.errors.is_empty() && !(is_awaited && has_no_controller) => return None,
        None if suspect.shows(Sign::UnregisteredDriver) => return super::mounts::without_driver(patient, suspect.errors),
        Some(AttachLimit) => (
            Some("the instance has no attachment left".into()),
            start_over(patient, "delete the pod so that it can get another node, and lower the attach limit that the driver reports")
                .warning("Network interfaces can use up attachments too: the EBS driver has --reserved-volume-attachments for that. The new pod may get the same node until then.".to_owned()),
        ),
        Some(NoSuchVolume) => (
            Some("the disk, or the instance, does not exist".into()),
            Cure::unproven("look for the disk in EC2; if it has been deleted, restore it from a snapshot into a new claim"),
        ),
        Some(StuckAttaching) => (
            Some("EC2 does not finish attaching it".into()),
            Cure::unproven(format!("wait for the driver to detach it and try again; if that repeats, drain {node} and replace it")),
        ),
        Some(Denied | NoCredentials) => {
            let (why, cure) = provisioning::lacking_rights(suspect.errors.first()?);
            (Some(why), cure)
        }
        _ if found.is_some() || has_no_controller => {
            let (why, cure) = provisioning::silent_controller(state, driver);
            (Some(why), cure)
        }
        _ => (None, Cure::unproven("see the log of the CSI driver's controller, which attaches volumes")),
    };
    let symptom = Symptom::VolumeAttach {
        volume: suspect.name,
        node: node.clone(),
        why: Why(why),
    };
    Some(Observation::new(symptom, suspect.errors).cures([cure]))
}
