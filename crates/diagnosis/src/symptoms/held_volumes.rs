//! A volume that only one node can have, and that another has.

use zonewise_model::keys::TEMPLATE_HASH;
use zonewise_model::{Addon, Kind, Owner, Pod, Volume, VolumeAttachment};
use zonewise_topology::kubectl;

use super::attachments::Suspect;
use super::{Held, Observation, Patient, Symptom, nodes, provisioning};
use crate::Cure;
use crate::evidence::{Evidence, Sign};

const ONE_WRITER: &str = "Do not force the volume off the other node: two pods would write to one disk.";

pub(super) fn observe(patient: &Patient<'_>, suspect: &Suspect<'_>) -> Option<Observation> {
    let Patient { state, pod, .. } = patient;
    let cluster = state.cluster;
    let is_reported = suspect.shows(Sign::MultiAttach);
    let needs_attaching = |driver: &str| {
        cluster
            .csi_driver(driver)
            .is_none_or(|known| known.spec.attach_required != Some(false))
    };
    let is_exclusive =
        |volume: &Volume| volume.is_exclusive() && volume.driver().is_some_and(needs_attaching);
    if !is_reported && !suspect.volume.is_some_and(is_exclusive) {
        return None;
    }
    let attachment = suspect
        .attachments
        .iter()
        .copied()
        .find(|one| one.spec.node_name != pod.node);
    let users = suspect
        .claim
        .iter()
        .flat_map(|claim| state.users_of_claim(&pod.metadata.namespace, claim));
    let holder = users
        .map(|user| state.pod(user))
        .filter(|user| user.is_bound() && !user.finished && user.node != pod.node)
        .filter(|user| attachment.is_none_or(|attachment| attachment.spec.node_name == user.node))
        .min_by_key(|user| user.is_starting);
    let detach_error = attachment.and_then(|attachment| {
        let error = attachment.status.detach_error.as_ref()?;
        Some(Evidence::new(
            Kind::VolumeAttachment,
            &attachment.metadata,
            "DetachError",
            &error.message,
        ))
    });
    let attached = attachment
        .filter(|_| suspect.errors.is_empty())
        .map(|attachment| {
            Evidence::new(
                Kind::VolumeAttachment,
                &attachment.metadata,
                "Attached",
                &format!("nodeName: {}", attachment.spec.node_name),
            )
        });
    let observation = |held| {
        let evidence = suspect
            .errors
            .iter()
            .cloned()
            .chain(detach_error.clone())
            .chain(attached.clone());
        Observation::new(
            Symptom::VolumeHeld {
                volume: suspect.name.clone(),
                held,
            },
            evidence,
        )
    };
    let Some(name) = attachment
        .map(|one| &one.spec.node_name)
        .or(holder.map(|holder| &holder.node))
    else {
        let cure = Cure::unproven(
            "find what has it with `kubectl get volumeattachments`, and stop the pod there; if that is an old pod of its own Deployment, set strategy Recreate",
        );
        return is_reported
            .then(|| observation(Held::Elsewhere).cures([cure.warning(ONE_WRITER.to_owned())]));
    };
    let silent = suspect
        .volume
        .and_then(Volume::driver)
        .filter(|driver| state.stopped(Addon::CsiController(driver)).is_some());
    let restart = silent.map(|driver| provisioning::silent_controller(state, Some(driver)).1);
    Some(
        match (state.node_named(name).map(|node| state.node(node)), holder) {
            (Some(node), _) if node.is_unreachable() => {
                let mut observation = observation(Held::OnDeadNode(name.clone()));
                observation.evidence.push(nodes::evidence_of(node));
                let detail = match holder {
                Some(holder) => format!("The pod {} there keeps it for as long as that pod exists.", holder.metadata.name),
                None => "Kubernetes detaches it by force 6 minutes after the last pod there has gone, unless that is turned off.".into(),
            };
                observation
                    .detail(detail)
                    .cures(restart)
                    .cures(nodes::give_up_on(node))
            }
            (None, _)
                if cluster.has_read(Kind::Node) && (holder.is_none() || cluster.has_all(Kind::Node)) =>
            {
                observation(Held::OnMissingNode(name.clone()))
                    .cures(restart)
                    // A dump may merely lack the node, which then still has the disk in use.
                    .cures(attachment.map(release).map(|cure| {
                        if cluster.has_all(Kind::Node) {
                            cure
                        } else {
                            cure.command(None)
                        }
                    }))
            }
            (_, Some(holder)) => by_pod(patient, holder, observation),
            (_, None) => {
                let cure = Cure::unproven(format!(
                    "if it does not come off within minutes, see the log of the driver's controller, and whether {name} still has it mounted"
                ));
                observation(Held::Unused(name.clone()))
                    .cures(restart)
                    .cures([cure.warning(ONE_WRITER.to_owned())])
            }
        },
    )
}

fn release(attachment: &VolumeAttachment) -> Cure {
    let name = &attachment.metadata.name;
    let cure = match attachment.metadata.is_terminating() {
        true => Cure::unproven(format!(
            "detach the disk in EC2, and then remove the finalizer of the VolumeAttachment {name}"
        )),
        false => Cure::unproven(format!(
            "delete the VolumeAttachment {name}, so that the driver detaches the disk"
        ))
        .command(format!(
            "kubectl delete {}",
            kubectl::target(Kind::VolumeAttachment, "", name)
        )),
    };
    cure.warning(nodes::TWO_WRITERS.to_owned())
}

fn by_pod(patient: &Patient<'_>, holder: &Pod, observation: impl Fn(Held) -> Observation) -> Observation {
    let Patient { state, pod, .. } = patient;
    let owner = Owner::of(state.cluster, pod).filter(|owner| owner.owns(state.cluster, holder));
    let (name, node) = (holder.metadata.name.clone(), holder.node.clone());
    let revision = |pod: &Pod| pod.metadata.labels.get(TEMPLATE_HASH).cloned();
    let own_volumes = |owner: &Owner| {
        Cure::unproven(format!(
            "give each replica a volume of its own, as a StatefulSet does, or scale {owner} to 1"
        ))
    };
    let shared = Cure::unproven("move the data to a ReadWriteMany volume, such as EFS");
    match owner {
        _ if holder.metadata.is_terminating() => observation(Held::ByPod {
            pod: name.clone(),
            node,
        })
        .detail("That pod is Terminating, and the volume moves once it has gone.".to_owned())
        .cures([
            Cure::unproven(format!("if {name} does not go, run `zonewise explain` on it"))
                .warning(ONE_WRITER.to_owned()),
        ]),
        Some(owner) if revision(pod) != revision(holder) => {
            let has_several = owner
                .workload(state.cluster)
                .is_some_and(|workload| workload.replicas() > 1);
            let recreate = Cure::unproven(format!(
                "set strategy Recreate on {owner}, in place of rollingUpdate, so that the old pod stops first"
            ))
            .warning(
                "The workload is then down at each rollout, this one included, until the new pod is ready."
                    .to_owned(),
            );
            observation(Held::ByOldPod { pod: name, node })
                .detail(
                    "The rollout stops the old pod only once the new one is ready, so it is deadlocked."
                        .to_owned(),
                )
                .cures([recreate])
                .cures(has_several.then(|| own_volumes(&owner)))
        }
        Some(owner) => observation(Held::ByPod { pod: name, node })
            .detail(format!(
                "All replicas of {owner} use that one claim, so they can run only on one node."
            ))
            .cures([own_volumes(&owner), shared]),
        None => {
            let together = Cure::unproven(format!(
                "put both on one node, with a required pod affinity to {name}"
            ))
            .warning("Two pods then write to one disk, so they have to be made for that.".to_owned());
            let stop = Cure::unproven(format!("stop {name}, if it no longer needs the volume"))
                .warning(ONE_WRITER.to_owned());
            observation(Held::ByPod { pod: name, node }).cures([stop, together, shared])
        }
    }
}
