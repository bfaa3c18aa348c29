//! What a pod's claims ask of a node.

use std::borrow::Cow;

use super::Subject;
use super::binding::{self, Unbound};
use super::index::Index;
use super::trial::{Outcome, Trial};
use crate::matcher::Selector;
use crate::model::{Claim, ClaimTemplate, Cluster, CsiNode, Kind, PodVolume, StorageClass, Volume};
use crate::rejection::Reason;
use crate::{NodeSet, text};

/// One of the pod's claims, as the scheduler finds it.
pub(super) enum Resolved<'a> {
    /// `ephemeral` claims escape the check of the volume's zone labels.
    Bound { volume: &'a Volume, ephemeral: bool },
    /// It gets its volume once the pod has a node.
    Unbound(Box<Unbound<'a>>),
    /// A claim yet to be made, which gets its volume before the pod gets a node.
    Eager { name: String, class: &'a StorageClass },
    /// It keeps the pod off every node.
    Stuck { name: String, rule: &'static str, why: String, cure: String },
    /// The input has too little to tell.
    Unknown(String),
}

impl Resolved<'_> {
    pub fn driver(&self) -> Option<&str> {
        match self {
            Self::Bound { volume, .. } => volume.driver(),
            Self::Unbound(unbound) => unbound.class.driver(),
            Self::Eager { class, .. } => class.driver(),
            Self::Stuck { .. } | Self::Unknown(_) => None,
        }
    }
}

pub(super) fn resolve<'a>(index: &Index<'a>, subject: &Subject<'a>) -> Vec<Resolved<'a>> {
    let resolve = |volume: &PodVolume| match (&volume.ephemeral, subject.pod.filter(|pod| !pod.is_bound())) {
        // An ephemeral volume dies with its pod, so a replacement starts from the template.
        (Some(source), None) => {
            Some(future_claim(index.cluster, subject, volume, &source.volume_claim_template))
        }
        (_, pod) => Some(existing_claim(
            index,
            subject,
            volume,
            &volume.claim_name(pod.map_or("", |pod| &pod.metadata.name))?,
        )),
    };
    subject.spec.volumes.iter().filter_map(resolve).collect()
}

fn future_claim<'a>(
    cluster: &'a Cluster,
    subject: &Subject<'_>,
    volume: &PodVolume,
    template: &ClaimTemplate,
) -> Resolved<'a> {
    let name = format!("the new claim for {}", volume.name);
    let claim =
        Claim { metadata: template.metadata.clone(), spec: template.spec.clone(), ..Default::default() };
    let default =
        || cluster.classes.iter().find(|class| class.is_default()).map(|class| &class.metadata.name);
    let present =
        || cluster.claim(&subject.namespace, &volume.claim_name(&subject.pod?.metadata.name)?)?.class();
    let class_name = claim.class().or_else(default).or_else(present).cloned().unwrap_or_default();
    match cluster.class(&class_name) {
        Some(class) if class.waits_for_pod() => {
            Resolved::Unbound(Box::new(Unbound::new(cluster, name, Cow::Owned(claim), class)))
        }
        Some(class) => Resolved::Eager { name, class },
        None if class_name.is_empty() || !cluster.has_read(Kind::StorageClass) => {
            Resolved::Unknown(format!("{name}: its storage class is not known"))
        }
        None => Resolved::Stuck {
            name,
            rule: "claim-unbound",
            why: format!("needs the storage class {class_name}, which does not exist"),
            cure: format!("create the storage class {class_name}"),
        },
    }
}

fn existing_claim<'a>(
    index: &Index<'a>,
    subject: &Subject<'a>,
    source: &PodVolume,
    claim_name: &str,
) -> Resolved<'a> {
    let (cluster, ephemeral) = (index.cluster, source.ephemeral.is_some());
    let name = format!("claim {}/{claim_name}", subject.namespace);
    let stuck = |rule, why: &str, cure: &str| Resolved::Stuck {
        name: name.clone(),
        rule,
        why: why.to_owned(),
        cure: cure.to_owned(),
    };
    let or_add = |kind: Kind, cure: String| {
        if cluster.has_read(kind) { cure } else { format!("add {} to the input: it has none", kind.plural()) }
    };

    let Some(claim) = cluster.claim(&subject.namespace, claim_name) else {
        let cure = if ephemeral {
            format!("wait for kube-controller-manager to create {name}")
        } else {
            format!("create {name}")
        };
        return stuck("claim-missing", "does not exist", &or_add(Kind::PersistentVolumeClaim, cure));
    };
    let is_foreign = |pod: &crate::model::Pod| {
        claim.metadata.controller().map(|owner| &owner.uid) != Some(&pod.metadata.uid)
    };
    if ephemeral && subject.pod.is_some_and(|pod| !pod.metadata.uid.is_empty() && is_foreign(pod)) {
        return stuck(
            "claim-unusable",
            "was not created for this pod",
            &format!("delete {name}, or rename the pod's volume"),
        );
    }
    if claim.metadata.is_terminating() {
        return stuck("claim-unusable", "is being deleted", &format!("create {name} again once it is gone"));
    }
    if claim.status.phase == "Lost" {
        return stuck(
            "claim-unusable",
            &format!("has lost its volume {}", claim.spec.volume_name),
            "restore the volume, or replace the claim",
        );
    }
    if claim.spec.access_modes.iter().any(|mode| mode == "ReadWriteOncePod") {
        let uses = |volume: &PodVolume| {
            volume.persistent_volume_claim.as_ref().is_some_and(|used| used.claim_name == claim_name)
        };
        let mut others = index
            .placed
            .iter()
            .map(|placed| placed.pod)
            .filter(|pod| pod.metadata.namespace == subject.namespace);
        if let Some(user) =
            others.find(|pod| !ephemeral && pod.spec.volumes.iter().any(uses) && subject.coexists_with(pod))
        {
            let user = user.metadata.path();
            return stuck(
                "claim-in-use",
                &format!("is ReadWriteOncePod, and {user} uses it"),
                &format!("stop {user} first"),
            );
        }
    }
    let volume_name = &claim.spec.volume_name;
    if claim.is_bound() {
        return cluster
            .volume(volume_name)
            .map(|volume| Resolved::Bound { volume, ephemeral })
            .unwrap_or_else(|| {
                let cure = or_add(Kind::PersistentVolume, format!("restore the volume {volume_name}"));
                stuck(
                    "volume-missing",
                    &format!("is bound to the volume {volume_name}, which does not exist"),
                    &cure,
                )
            });
    }
    let class_name = claim.class().filter(|name| !name.is_empty());
    let why = match (class_name, class_name.and_then(|name| cluster.class(name))) {
        _ if !volume_name.is_empty() => format!("names the volume {volume_name}, but is not bound to it yet"),
        (_, Some(class)) if class.waits_for_pod() => {
            return Resolved::Unbound(Box::new(Unbound::new(cluster, name, Cow::Borrowed(claim), class)));
        }
        (Some(class), Some(_)) => format!(
            "is not bound, and its class {class} has volumeBindingMode Immediate: the provisioner picks the zone first"
        ),
        (Some(class), None) => {
            let cure = or_add(Kind::StorageClass, format!("create the storage class {class}"));
            return stuck(
                "claim-unbound",
                &format!("is not bound, and its class {class} does not exist"),
                &cure,
            );
        }
        (None, _) => "is not bound, and has no storage class".to_owned(),
    };
    stuck("claim-unbound", &why, &format!("see the events of {name} for why it has no volume"))
}

/// Every selector that the claims bring, for the zones that they mention.
pub(super) fn selectors(claims: &[Resolved<'_>]) -> Vec<Selector> {
    let of = |claim: &Resolved<'_>| match claim {
        Resolved::Bound { volume, .. } => vec![volume.affinity(), volume.zone_labels().written().clone()],
        Resolved::Unbound(unbound) => unbound.selectors(),
        Resolved::Eager { class, .. } => vec![class.allowed()],
        Resolved::Stuck { .. } | Resolved::Unknown(_) => Vec::new(),
    };
    claims.iter().flat_map(of).collect()
}

pub(super) fn outcomes<'t>(trial: &'t Trial<'_, '_>, claims: &[Resolved<'_>]) -> Vec<Outcome<'t>> {
    let (mut outcomes, mut unbound) = (Vec::new(), Vec::new());
    for claim in claims {
        match claim {
            Resolved::Bound { volume, ephemeral } => {
                outcomes.push(affinity(trial, volume));
                outcomes.extend((!ephemeral).then(|| zone_labels(trial, volume)).flatten());
            }
            Resolved::Unbound(claim) => unbound.push(&**claim),
            Resolved::Eager { class, .. } => {
                outcomes.push(trial.check_labels(
                    "storage-class",
                    &format!("class {}", class.metadata.name),
                    &class.allowed(),
                ));
            }
            Resolved::Stuck { name, rule, why, cure } => {
                outcomes.push(
                    trial
                        .check(name, |_| Some(()), |()| Reason::new(rule, format!("{name} {why}"), ""))
                        .hinting([cure.clone()]),
                );
            }
            Resolved::Unknown(_) => {}
        }
    }
    outcomes.extend(binding::outcomes(trial, unbound));
    outcomes
}

fn affinity<'t>(trial: &Trial<'_, '_>, volume: &Volume) -> Outcome<'t> {
    let (subject, written, migrated) =
        (format!("volume {}", volume.metadata.name), volume.affinity(), volume.migrated_affinity());
    let csi_nodes = &trial.index.csi_nodes;
    let migrates =
        |csi_node: &Option<&CsiNode>| volume.is_in_tree_ebs() && csi_node.is_some_and(CsiNode::migrates_ebs);
    let on_new_nodes = if csi_nodes.iter().any(migrates) { &migrated } else { &written };
    let on = |node: usize| if migrates(&csi_nodes[node]) { &migrated } else { &written };
    trial
        .check(
            &subject,
            |site| trial.label_miss(site.node.map_or(on_new_nodes, on), site),
            |miss| miss.reason("volume-affinity", &subject),
        )
        .hinting(trial.index.hints.about(&subject, on_new_nodes))
}

fn zone_labels<'t>(trial: &Trial<'_, '_>, volume: &Volume) -> Option<Outcome<'t>> {
    let (subject, labels) =
        (format!("the zone label of volume {}", volume.metadata.name), volume.zone_labels());
    if labels.written().is_anything() {
        return None;
    }
    let outcome = trial.check(
        format!("label of {}", volume.metadata.name),
        |site| trial.label_miss(labels.on(site.target)?, site),
        |miss| miss.reason("volume-label", &subject),
    );
    Some(outcome.hinting(trial.index.hints.about(&subject, labels.written())))
}

/// What can still go wrong after the scheduler has chosen one of `fits`.
pub(super) fn advice(trial: &Trial<'_, '_>, claims: &[Resolved<'_>], fits: &NodeSet) -> Vec<String> {
    let index = trial.index;
    let mut advice = Vec::new();
    for claim in claims {
        if let Resolved::Eager { name, class } = claim {
            advice.push(format!(
                "class {} has volumeBindingMode Immediate, so the provisioner picks the zone of {name} and the pod has to follow; \
                 WaitForFirstConsumer lets the scheduler pick",
                class.metadata.name,
            ));
        }
        let Some(driver) =
            claim.driver().filter(|driver| !driver.contains('/') && !index.cluster.csi_nodes.is_empty())
        else {
            continue;
        };
        let lacks =
            |node: &usize| index.csi_nodes[*node].is_none_or(|csi_node| csi_node.driver(driver).is_none());
        let lacking: Vec<_> = (0..index.names.len())
            .filter(|node| fits.is_empty() || fits.contains(*node))
            .filter(lacks)
            .collect();
        if !lacking.is_empty() {
            let nodes = text::list(lacking.iter().map(|node| &index.names[*node]), 5);
            advice.push(format!("the driver {driver} is not registered on {nodes}: its volumes cannot be mounted there until it runs"));
        }
    }
    advice
}
