//! Volumes and storage classes that name zones.

use foldhash::{HashMap, HashSet};
use serde_json::json;
use zonewise_model::keys::{EBS_ZONE, SWITCHED, ZONE_ID};
use zonewise_model::labels::is_valid_value;
use zonewise_model::{
    Cluster, CsiNode, EBS_DRIVER, Kind, Labels, StorageClass, Str, Volume, ZONE_SEPARATOR, ZoneLabels,
};

use super::cure::{NO_EXACT_CURE, list_both};
use super::shift::{Shift, Switch};
use super::{Finding, Rule, When};
use crate::kubectl::Editable;

pub(super) fn findings(switch: &Switch<'_>, cluster: &Cluster) -> Vec<Finding> {
    let migrated = cluster.csi_nodes.iter().all(CsiNode::migrates_ebs);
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
    let ephemeral: HashSet<&Str> = with_ephemeral.map(|claim| &claim.spec.volume_name).collect();

    let (mut findings, mut shifts) = (Vec::new(), HashMap::default());
    for volume in &cluster.volumes {
        let selector = if migrated {
            volume.migrated_affinity()
        } else {
            volume.affinity()
        };
        let shift = shifts
            .entry(selector)
            .or_insert_with_key(|selector| switch.shift(selector));
        if !shift.is_none() {
            findings.push(affinity(
                switch,
                volume,
                shift,
                ephemeral.contains(&volume.metadata.name),
            ));
        }
        findings.extend(zone_labels(switch, volume));
    }
    findings.extend(
        cluster
            .classes
            .iter()
            .filter_map(|class| allowed_topologies(switch, class)),
    );
    findings
}

fn affinity(switch: &Switch<'_>, volume: &Volume, shift: &Shift, is_ephemeral: bool) -> Finding {
    let key = if volume.driver() == Some(EBS_DRIVER) {
        EBS_ZONE
    } else {
        ZONE_ID
    };
    let (when, harm, fix) = match is_ephemeral {
        _ if shift.lost.is_empty() => (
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
    switch.finding(
        Rule::VolumeAffinity,
        format!("PersistentVolume/{}", volume.metadata.name),
        when,
        ("its nodeAffinity", shift, harm),
        fix,
    )
}

fn zone_labels(switch: &Switch<'_>, volume: &Volume) -> Option<Finding> {
    let shift_of = |labels: &Labels| {
        let labels = ZoneLabels::of(labels);
        switch.shift_by_node(labels.written(), |node| labels.on(node))
    };
    let (name, labels) = (&volume.metadata.name, &volume.metadata.labels);
    SWITCHED.iter().find_map(|key| labels.get(key))?;
    let shift = Some(shift_of(labels)).filter(|shift| !shift.is_none())?;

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
    let command = (fits_a_label && shift_of(&cured).is_none()).then(|| {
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
    let harm = if shift.lost.is_empty() {
        "its pod can be placed there"
    } else {
        "its pod cannot be placed again"
    };
    let finding = switch.finding(
        Rule::VolumeLabel,
        format!("PersistentVolume/{name}"),
        When::Reschedule,
        ("its zone label", &shift, harm),
        fix,
    );
    Some(finding.edit(command))
}

fn allowed_topologies(switch: &Switch<'_>, class: &StorageClass) -> Option<Finding> {
    let shift = Some(switch.shift(&class.allowed())).filter(|shift| !shift.is_none())?;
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
    let name = &class.metadata.name;
    let patch = json!({"allowedTopologies": cured.allowed_topologies});
    let command = switch
        .shift(&cured.allowed())
        .is_none()
        .then(|| Editable::new(Kind::StorageClass, &class.metadata).map(|class| class.merge_patch(&patch)));
    let fix = format!(
        "List each zone by both name and ID.{}",
        if command.is_some() { "" } else { NO_EXACT_CURE }
    );
    let harm = if shift.lost.is_empty() {
        "volumes can be made there"
    } else {
        "no volume is made there any more"
    };
    let finding = switch.finding(
        Rule::StorageClass,
        format!("StorageClass/{name}"),
        When::NewVolume,
        ("its allowedTopologies", &shift, harm),
        fix,
    );
    Some(finding.edit(command))
}
