//! A volume made by hand, for a class that provisions none.

use smol_str::format_smolstr;
use zonewise_model::keys::HOSTNAME;
use zonewise_model::matcher::Requirement;
use zonewise_model::{Claim, Meta, StorageClass, Volume, VolumeSpec};
use zonewise_simulator::scheduler::bind;
use zonewise_simulator::state::{NodeId, State};

use super::{Change, Remedy, Step};

pub fn create_volume(state: &State<'_>, claim: &Claim, class: &StorageClass, node: NodeId) -> Step {
    let host = state
        .label(node, HOSTNAME)
        .map(|host| Requirement::one_of(HOSTNAME, [host.clone()]));
    let labels = claim
        .spec
        .selector
        .as_ref()
        .map(|selector| selector.match_labels.clone())
        .unwrap_or_default();
    let volume = Volume {
        metadata: Meta {
            name: format_smolstr!("{}-{}-new", claim.metadata.namespace, claim.metadata.name),
            labels,
            ..Meta::default()
        },
        spec: VolumeSpec {
            node_affinity: bind::affinity_of(host.into_iter().collect()),
            storage_class_name: class.metadata.name.clone(),
            capacity: [("storage", claim.size())].into_iter().collect(),
            access_modes: claim.spec.access_modes.clone(),
            volume_mode: claim.spec.volume_mode.clone(),
            ..VolumeSpec::default()
        },
        ..Volume::default()
    };
    let place = if node < state.names.len() {
        state.node(node).name()
    } else {
        "the new node"
    };
    let message = format!(
        "create a volume of class {} with {} on {place}",
        class.metadata.name,
        claim.size()
    );
    Step::new(
        Remedy::CreateVolume,
        message,
        [Change::CreateVolume {
            volume: Box::new(volume),
        }],
    )
}
