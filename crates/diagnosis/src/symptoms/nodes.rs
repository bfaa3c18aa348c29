//! Pods whose node is down or gone, and pods that do not finish terminating.

use zonewise_model::text::{self, shell_word};
use zonewise_model::{Kind, Meta, Node, Owner, Pod, Taint, Time};
use zonewise_simulator::controllers::{self, Replaces};
use zonewise_simulator::state::{PodId, State};
use zonewise_topology::kubectl;

use super::{Observation, Symptom};
use crate::Cure;
use crate::evidence::{self, Evidence, PATIENCE_SECONDS};

const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

pub(super) const TWO_WRITERS: &str = "First confirm in EC2 that the instance is stopped or terminated. If it still \
    runs, two pods can write to one disk, or act under one name, and corrupt the data.";

pub(super) fn evidence_of(node: &Node) -> Evidence {
    let metadata = Meta::named("", node.name());
    match node.unreadiness() {
        Some(ready) => Evidence::of_condition(Kind::Node, &metadata, ready),
        None => Evidence::new(Kind::Node, &metadata, "Unreachable", Taint::UNREACHABLE),
    }
}

/// The ways to tell Kubernetes that an unreachable node is off.
pub(super) fn give_up_on(node: &Node) -> Vec<Cure> {
    let (name, target) = (node.name(), kubectl::target(Kind::Node, "", node.name()));
    let taint = Cure::unproven(format!("once {name} is off, mark it out of service"))
        .warning(format!(
            "{TWO_WRITERS} All its pods are deleted, and their volumes detached at once."
        ))
        .command(format!(
            "kubectl taint {target} {}",
            shell_word(&format!("{OUT_OF_SERVICE}=nodeshutdown:NoExecute"))
        ));
    let delete = Cure::unproven(format!("once {name} is off, delete the Node"))
        .warning(format!(
            "{TWO_WRITERS} All its pods are deleted, and their volumes detached after 6 minutes."
        ))
        .command(format!("kubectl delete {target}"));
    (!node.has_taint(OUT_OF_SERVICE))
        .then_some(taint)
        .into_iter()
        .chain([delete])
        .collect()
}

fn replaces(state: &State<'_>, pod: &Pod) -> Option<Replaces> {
    Owner::of(state.cluster, pod)
        .map(|owner| controllers::of(owner.kind).replaces(owner.workload(state.cluster)))
}

fn what_follows(state: &State<'_>, pod: &Pod) -> Option<String> {
    match replaces(state, pod)? {
        Replaces::WhenGone { .. } => Some("Its StatefulSet does not replace it until it is gone.".into()),
        Replaces::AtOnce => {
            Some("Its controller does not wait for it, but it keeps any volume that it has.".into())
        }
        _ => None,
    }
}

pub(super) fn of_terminating(state: &State<'_>, id: PodId) -> Option<Observation> {
    let (cluster, pod) = (state.cluster, state.pod(id));
    let Meta {
        namespace,
        name,
        finalizers,
        deletion_timestamp,
        ..
    } = &pod.metadata;
    let node = state.node_named(&pod.node).map(|node| state.node(node));
    if let Some(node) = node.filter(|node| node.is_unreachable() && !pod.finished) {
        let force = Cure::unproven(format!("once {} is off, force-delete the pod", node.name()))
            .warning(format!("{TWO_WRITERS} Its volumes are detached after 6 minutes."))
            .command(format!(
                "kubectl delete {} --force --grace-period=0",
                kubectl::target(Kind::Pod, namespace, name)
            ));
        let observation = Observation::new(
            Symptom::TerminatingOnDeadNode(pod.node.clone()),
            [evidence_of(node)],
        );
        return Some(
            observation
                .detail(what_follows(state, pod))
                .cures(give_up_on(node))
                .cures([force]),
        );
    }
    let overdue = cluster
        .seconds_since(Time::parse(deletion_timestamp))
        .filter(|seconds| *seconds >= PATIENCE_SECONDS)?;
    let kill =
        evidence::newest(cluster, Kind::Pod, &pod.metadata, &["FailedKillPod"]).map(Evidence::of_event);
    let of_node = node.filter(|node| node.is_down()).map(evidence_of);
    let deletion = Evidence::new(
        Kind::Pod,
        &pod.metadata,
        "Terminating",
        &format!("deletionTimestamp: {deletion_timestamp}"),
    );
    let has_stopped = pod.finished || !pod.is_bound() || (kill.is_none() && of_node.is_none());
    let (detail, cure) = match &finalizers[..] {
        [_, ..] if has_stopped => (
            format!("It waits for the finalizer {}.", text::and(finalizers)),
            Cure::unproven("see that the controller behind the finalizer runs or, if that is gone for good, remove the finalizer")
                .warning("Removing it skips the clean-up that it stands for.".to_owned()),
        ),
        _ => (
            "Its kubelet has not confirmed that it has stopped.".into(),
            Cure::unproven(format!("see the kubelet's log on {}, and restart the kubelet or replace the node", pod.node))
                .warning("Do not force-delete the pod while it may still run: two pods could write to one disk.".to_owned()),
        ),
    };
    let observation = Observation::new(
        Symptom::Terminating(overdue),
        kill.into_iter().chain(of_node).chain([deletion]),
    );
    Some(
        observation
            .detail(detail)
            .detail(what_follows(state, pod))
            .cures([cure]),
    )
}

pub(super) fn of_lost_node(state: &State<'_>, id: PodId) -> Option<Observation> {
    let (cluster, pod) = (state.cluster, state.pod(id));
    let Some(node) = state.node_of(id).map(|node| state.node(node)) else {
        let gone = Observation::new(Symptom::NodeGone(pod.node.clone()), []);
        // The node may have joined between the two lists.
        let is_settled = pod
            .trouble
            .as_ref()
            .is_some_and(|status| cluster.seconds_since(status.start_time) >= Some(PATIENCE_SECONDS));
        return (cluster.has_all(Kind::Node) && is_settled)
            .then(|| gone.detail("Kubernetes deletes such a pod within a minute or so.".to_owned()));
    };
    let is_unreachable = node.is_unreachable();
    // A node that has just joined is not ready for a while.
    let unready_for = cluster.seconds_since(
        node.unreadiness()
            .map(|ready| ready.last_transition_time)
            .unwrap_or_default(),
    );
    if !is_unreachable && (unready_for < Some(PATIENCE_SECONDS) || pod.trouble.is_none()) {
        return None;
    }
    let observation = Observation::new(
        Symptom::NodeDown {
            node: pod.node.clone(),
            is_unreachable,
        },
        [evidence_of(node)],
    );
    if !is_unreachable {
        let repair = Cure::unproven(format!(
            "repair what the kubelet of {} reports, or drain the node and replace it",
            pod.node
        ));
        return Some(observation.cures([repair]));
    }
    let toleration = pod
        .spec
        .toleration_of(&Taint::of(Taint::UNREACHABLE, "NoExecute"));
    let detail = match (
        replaces(state, pod),
        toleration.map(|toleration| toleration.toleration_seconds),
    ) {
        (Some(Replaces::OnItsNode), _) => "As a DaemonSet's pod, it goes only with its Node.".into(),
        (_, Some(None)) => "It tolerates that for ever, so nothing replaces it while the Node exists.".into(),
        (_, seconds) => format!(
            "Kubernetes evicts it {} after the node was lost.",
            text::duration(seconds.flatten().unwrap_or(0))
        ),
    };
    Some(observation.detail(detail).cures(give_up_on(node)))
}
