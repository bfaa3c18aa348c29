//! Volumes and storage classes that name zones.

use foldhash::HashSet;
use serde_json::json;
use zonewise_model::keys::{EBS_ZONE, SWITCHED, ZONE_ID};
use zonewise_model::labels::is_valid_value;
use zonewise_model::{
    Cluster, CsiNode, EBS_DRIVER, Kind, Labels, StorageClass, Str, Volume, ZONE_SEPARATOR, ZoneLabels,
};

use super::check::{Check, Checked, Selection, Shifted};
use super::cure::{NO_EXACT_CURE, list_both};
use super::{Finding, Rule, When};
use crate::kubectl::Editable;

impl Checked for Volume {
    fn checks() -> impl IntoIterator<Item = Check<Self>> {
        let as_written = |volume: &Self| vec![volume.affinity().into()];
        let as_migrated = |volume: &Self| vec![volume.migrated_affinity().into()];
        [
            Check::new(Rule::VolumeAffinity, as_written, affinity).only_if(|cluster| !migrates_ebs(cluster)),
            Check::new(Rule::VolumeAffinity, as_migrated, affinity).only_if(migrates_ebs),
            Check::new(
                Rule::VolumeLabel,
                |volume: &Self| by_labels(&volume.metadata.labels),
                zone_labels,
            ),
        ]
    }
}

impl Checked for StorageClass {
    fn checks() -> impl IntoIterator<Item = Check<Self>> {
        let allowed = |class: &Self| vec![class.allowed().into()];
        [Check::new(Rule::StorageClass, allowed, allowed_topologies)]
    }
}

fn migrates_ebs(cluster: &Cluster) -> bool {
    cluster.csi_nodes.iter().all(CsiNode::migrates_ebs)
}

fn by_labels(labels: &Labels) -> Vec<Selection> {
    let has_zone = SWITCHED.iter().any(|key| labels.get(key).is_some());
    Vec::from_iter(has_zone.then(|| Selection::VolumeLabels(ZoneLabels::of(labels))))
}

/// The names of the volumes that end with a running pod.
pub(super) fn ephemeral_volumes(cluster: &Cluster) -> HashSet<&Str> {
    let with_ephemeral = cluster
        .pods
        .iter()
        .filter(|pod| pod.is_bound() && !pod.finished)
        .flat_map(|pod| {
            let names = pod
                .spec
                .volumes
                .iter()
                .filter(|volume| volume.ephemeral.is_some())
                .filter_map(|volume| volume.claim_name(&pod.metadata.name));
            names.filter_map(|name| cluster.claim(&pod.metadata.namespace, &name))
        });
    with_ephemeral.map(|claim| &claim.spec.volume_name).collect()
}

fn affinity(found: &Shifted<'_>, volume: &Volume) -> Finding {
    let name = &volume.metadata.name;
    let key = if volume.driver() == Some(EBS_DRIVER) {
        EBS_ZONE
    } else {
        ZONE_ID
    };
    let (when, harm, fix) = match found.ephemeral_volumes.contains(name) {
        _ if found.shift.lost.is_empty() => (
            When::Reschedule,
            "its pod can be placed there, where today it cannot",
            format!("If that is the aim, pass --accept {}.", Rule::VolumeAffinity.as_str()),
        ),
        true => (
            When::Restart,
            "the kubelet checks it again when it mounts this ephemeral volume, and the pod then fails",
            "The volume ends with its pod: replace the pod once its class makes volumes that do not use this key.".to_owned(),
        ),
        false => (
            When::Reschedule,
            "its pod cannot be placed again, and fails its mount check when the kubelet restarts",
            format!("nodeAffinity cannot be edited. Set the reclaim policy to Retain, then re-create the PersistentVolume with its affinity on {key}."),
        ),
    };
    found.finding(
        format!("PersistentVolume/{name}"),
        when,
        "its nodeAffinity",
        harm,
        &fix,
    )
}

fn zone_labels(found: &Shifted<'_>, volume: &Volume) -> Finding {
    let (switch, labels) = (found.switch, &volume.metadata.labels);
    let both = |zones: &Str| {
        list_both(
            switch,
            &zones.split(ZONE_SEPARATOR).map(Str::from).collect::<Vec<_>>(),
        )
        .join(ZONE_SEPARATOR)
    };
    let cured: Labels = SWITCHED
        .iter()
        .filter_map(|key| Some((*key, both(labels.get(key)?))))
        .collect();
    let fits_a_label = cured.iter().all(|(_, value)| is_valid_value(value));
    let is_exact = || by_labels(&cured).iter().all(|one| one.shift(switch).is_none());
    let command = (fits_a_label && is_exact()).then(|| {
        Editable::new(Kind::PersistentVolume, &volume.metadata)
            .map(|volume| volume.merge_patch(&json!({"metadata": {"labels": cured}})))
    });
    let fix = match &command {
        Some(_) => format!("List both name and ID in the label, joined by {ZONE_SEPARATOR}."),
        None if fits_a_label => {
            format!("List both name and ID in the label, joined by {ZONE_SEPARATOR}.{NO_EXACT_CURE}")
        }
        None => format!(
            "Names and IDs together are too long for a label: re-create the volume with nodeAffinity on {ZONE_ID}, and no zone label."
        ),
    };
    let object = format!("PersistentVolume/{}", volume.metadata.name);
    let harm = found.harm("its pod cannot be placed again", "its pod can be placed there");
    let finding = found.finding(object, When::Reschedule, "its zone label", harm, &fix);
    finding.edit(command)
}

fn allowed_topologies(found: &Shifted<'_>, class: &StorageClass) -> Finding {
    let switch = found.switch;
    // The key has to stay: a driver can only provision by keys that it reports itself.
    let mut cured = class.clone();
    for allowed in cured
        .allowed_topologies
        .iter_mut()
        .flat_map(|term| &mut term.match_label_expressions)
    {
        if SWITCHED.contains(&allowed.key.as_str()) {
            allowed.values = list_both(switch, &allowed.values);
        }
    }
    let patch = json!({"allowedTopologies": cured.allowed_topologies});
    let command = switch
        .shift(&cured.allowed())
        .is_none()
        .then(|| Editable::new(Kind::StorageClass, &class.metadata).map(|class| class.merge_patch(&patch)));
    let fix = format!(
        "List each zone by both name and ID.{}",
        if command.is_some() { "" } else { NO_EXACT_CURE }
    );
    let object = format!("StorageClass/{}", class.metadata.name);
    let harm = found.harm("no volume is made there any more", "volumes can be made there");
    let finding = found.finding(object, When::NewVolume, "its allowedTopologies", harm, &fix);
    finding.edit(command)
}
