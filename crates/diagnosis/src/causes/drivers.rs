//! Why a CSI driver does not run on a node, and what would make it.

use serde_json::json;
use zonewise_model::keys::COMPUTE_TYPE;
use zonewise_model::rejection::LabelMiss;
use zonewise_model::{AUTO_MODE_DRIVER, Addon, EBS_DRIVER, Kind, Owner, Str, Taint, text};
use zonewise_simulator::controllers::{PodMaker, Revision};
use zonewise_simulator::filters::Driver;
use zonewise_simulator::state::{NodeId, State};
use zonewise_topology::kubectl::Editable;
use zonewise_topology::restart::Restart;

use crate::cures::toleration_of;
use crate::{Change, Cure};

pub struct Absence {
    /// A sentence, where the input shows why.
    pub why: Option<String>,
    pub cure: Cure,
}

/// The driver that puts `key` on the nodes where it runs.
pub fn behind_label(state: &State<'_>, key: &str) -> Option<Str> {
    let named = key
        .strip_prefix("topology.")
        .and_then(|rest| Some(rest.split_once('/')?.0));
    let is_driver = |name: &&str| name.contains("csi") || state.cluster.csi_driver(name).is_some();
    named.filter(is_driver).map(Str::from)
}

/// EKS Auto Mode has an EBS driver of its own, and its nodes do not run the other.
pub fn cannot_run_on(state: &State<'_>, driver: &str, node: NodeId) -> bool {
    driver == EBS_DRIVER && state.label(node, COMPUTE_TYPE).is_some_and(|kind| kind == "auto")
}

pub fn absence(state: &State<'_>, driver: &Str, node: Option<NodeId>) -> Absence {
    let install = |message: String| {
        Cure::proven(
            message,
            vec![Change::InstallDriver {
                driver: driver.clone(),
            }],
        )
    };
    let general = install(
        match state.cluster.has_read(Kind::CSINode) && Driver::runs_anywhere(state, driver) {
            true => format!("run the CSI driver {driver} on every node"),
            false => format!("install the CSI driver {driver}"),
        },
    );
    if node.is_some_and(|node| cannot_run_on(state, driver, node)) {
        let why = format!(
            "The nodes of EKS Auto Mode do not run {driver}, but {}.",
            AUTO_MODE_DRIVER
        );
        let cure = format!(
            "create the volume and its claim again for the driver {}, with the same disk",
            AUTO_MODE_DRIVER
        );
        let retain =
            "First set the volume's reclaim policy to Retain, or deleting it deletes the disk.".to_owned();
        return Absence {
            why: Some(why),
            cure: Cure::unproven(cure).warning(retain),
        };
    }
    let Some((node, plugin)) = node.zip(state.cluster.addon(Addon::CsiNodePlugin(driver))) else {
        return Absence {
            why: None,
            cure: general,
        };
    };
    let (owner, name) = (
        Owner::new(Kind::DaemonSet, &plugin.metadata),
        state.node(node).name(),
    );
    let template = &plugin.template().spec;
    let next = PodMaker::new(state, Kind::DaemonSet, plugin, Revision::Current).next_pod();
    let taints: Vec<&Taint> = next.spec().repelled_by(&state.node(node).spec.taints).collect();
    let selector = template.required_nodes();
    if let Some(miss) = LabelMiss::of(&selector, state.node(node).target(), 0) {
        return Absence {
            why: Some(format!(
                "The driver's {owner} needs {}, which {name} does not meet.",
                miss.wanted()
            )),
            cure: install(format!("let {owner} select nodes such as {name}")),
        };
    } else if !taints.is_empty() {
        let tolerations = Vec::from_iter(taints.iter().copied().map(toleration_of));
        let path = "/spec/template/spec/tolerations";
        let patch = match template.tolerations.is_empty() {
            true => json!([{"op": "add", "path": path, "value": tolerations}]),
            false => tolerations
                .iter()
                .map(|one| json!({"op": "add", "path": format!("{path}/-"), "value": one}))
                .collect(),
        };
        let pods = Vec::from_iter(state.real_pods_of(&owner).map(|pod| state.pod(pod)));
        let restart = Restart::of(
            state.cluster,
            Kind::DaemonSet,
            plugin,
            &pods,
            state.partly_read.is_clear(),
        );
        let command = Editable::new(Kind::DaemonSet, &plugin.metadata)
            .ok()
            .filter(|_| restart.iter().all(|restart| !restart.is_outage));
        return Absence {
            why: Some(format!(
                "The driver's {owner} does not tolerate the taint {} of {name}.",
                text::and(&taints)
            )),
            cure: install(format!(
                "let {owner} tolerate {}, in its chart or add-on if it has one",
                text::and(&taints)
            ))
            .warning(restart.map(|restart| text::sentence(&restart.to_string())))
            .command(command.map(|plugin| plugin.json_patch(&patch))),
        };
    }
    let is_for_node = |pod: &_| {
        let pod = state.pod(*pod);
        pod.node == *name
            || (pod.is_unscheduled() && pod.spec.required_nodes().matches(state.node(node).target()))
    };
    let own = state
        .real_pods_of(&owner)
        .find(is_for_node)
        .filter(|pod| !state.is_up(*pod));
    let Some(pod) = own else {
        return Absence {
            why: None,
            cure: general,
        };
    };
    let path = state.pod(pod).metadata.path();
    let statuses = state
        .pod(pod)
        .trouble
        .iter()
        .flat_map(|status| status.containers());
    let fate = match statuses.into_iter().find_map(|container| container.obstacle()) {
        Some(waiting) => format!("is in {}", waiting.reason),
        None if state.pod(pod).is_bound() => "is not ready".into(),
        None => "is not scheduled".into(),
    };
    Absence {
        why: Some(format!("The driver's pod for {name}, {path}, {fate}.")),
        cure: install(format!(
            "get the driver's pod running: `zonewise explain {}` says what stops it",
            text::shell_word(&path)
        )),
    }
}
