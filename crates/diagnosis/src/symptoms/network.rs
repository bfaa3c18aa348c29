//! A pod that gets no sandbox, mostly for want of an address.

use std::collections::BTreeSet;

use zonewise_model::{Event, text};
use zonewise_simulator::state::{NodeId, State};

use super::{Observation, Patient, Symptom};
use crate::Cure;
use crate::evidence::{Evidence, Sign};

/// The nodes on which a pod that is still starting got no address.
fn nodes_without_addresses(state: &State<'_>) -> BTreeSet<NodeId> {
    let failures = state
        .cluster
        .events
        .iter()
        .filter(|event| event.reason == "FailedCreatePodSandBox");
    let pods = failures
        .filter(|event| Sign::NoAddress.is_in(&event.message))
        .filter_map(|event| state.pod_named(&event.object.namespace, &event.object.name));
    pods.filter(|pod| state.pod(*pod).is_starting)
        .filter_map(|pod| state.node_of(pod))
        .collect()
}

pub(super) fn explain(patient: &Patient<'_>, event: &Event) -> Observation {
    let Patient { state, pod, node, .. } = patient;
    let (error, name) = (Evidence::of_event(event), &pod.node);
    if !error.shows(Sign::NoAddress) {
        let cure = match error.shows(Sign::NoNetworkPlugin) {
            true => format!("see why the network plugin's pod on {name}, such as aws-node, is not ready"),
            false => format!("see the logs of the network plugin and of the container runtime on {name}"),
        };
        return Observation::new(Symptom::Sandbox(name.clone()), [error]).cures([Cure::unproven(cure)]);
    }
    let zone = node.and_then(|node| state.zones.of_node[node].as_ref());
    let failing = nodes_without_addresses(state);
    let in_zone = failing
        .iter()
        .filter(|other| state.zones.of_node[**other].as_ref() == zone)
        .count();
    let detail = match zone {
        Some(zone) if in_zone > 1 => format!("{} in {zone} fail so, which points to the subnet and not to one node.", text::count(in_zone, "node")),
        _ => "The plugin does not say why: check the subnet's free addresses in EC2. If it has some, the node has used up \
              its network interfaces, or with prefix delegation no block of 16 is free.".into(),
    };
    let place = zone.map_or("that zone", |zone| zone);
    let cures = [
        Cure::unproven(format!(
            "add a subnet for pods in {place}, from a secondary CIDR if the VPC is full, and tag it kubernetes.io/role/cni=1 so that the VPC CNI finds it"
        )),
        Cure::unproven(
            "have the VPC CNI hold fewer spare addresses, with WARM_IP_TARGET and MINIMUM_IP_TARGET",
        )
        .warning("That restarts aws-node on every node, and pods can then start more slowly.".to_owned()),
    ];
    let symptom = Symptom::NoAddress {
        node: name.clone(),
        zone: zone.map(|zone| state.zones.spell(zone)),
    };
    Observation::new(symptom, [error]).detail(detail).cures(cures)
}
