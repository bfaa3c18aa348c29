//! Puts a pod on a node, as the scheduler and a CSI provisioner would.

use zonewise_model::keys::ZONE;
use zonewise_model::matcher::Requirement;
use zonewise_model::{
    AUTO_MODE_DRIVER, Claim, ClaimRef, CsiSource, EBS_DRIVER, EFS_DRIVER, Meta, NodeSelector,
    NodeSelectorTerm, Phase, Str, Volume, VolumeAffinity, VolumeSpec,
};

use crate::candidate::Candidate;
use crate::filters::{self, Filter};
use crate::state::{NodeId, PodId, State};

/// Binds `candidate` to `node`, with its volumes.
pub fn assume(state: &mut State<'_>, candidate: &Candidate, node: NodeId) -> PodId {
    provide_volumes(state, candidate, node);
    if let Some(waiting) = candidate.id {
        state.evict(waiting);
    }
    state.add_pod(candidate.pod.clone(), node)
}

/// Gives each of the candidate's claims that has none a volume that `node` can reach.
pub fn provide_volumes(state: &mut State<'_>, candidate: &Candidate, node: NodeId) {
    let claims = candidate
        .pod
        .claim_names()
        .filter_map(|name| candidate.claim(state, &name));
    let unbound: Vec<Claim> = claims.filter(|claim| !claim.is_bound()).cloned().collect();
    if !unbound.is_empty() {
        let filters = filters::of(state, candidate);
        let existing = |claim: &Claim| {
            filters.iter().find_map(|filter| match filter {
                Filter::Binding(binding) if binding.claim().metadata.name == claim.metadata.name => {
                    binding.pick(state, node).cloned()
                }
                _ => None,
            })
        };
        let volumes: Vec<Volume> = unbound
            .iter()
            .map(|claim| existing(claim).unwrap_or_else(|| provision(state, claim, node)))
            .collect();
        for (claim, volume) in unbound.into_iter().zip(volumes) {
            bind(state, claim, volume);
        }
    }
}

fn bind(state: &mut State<'_>, mut claim: Claim, mut volume: Volume) {
    let Meta {
        namespace, name, uid, ..
    } = claim.metadata.clone();
    volume.spec.claim_ref = Some(ClaimRef { namespace, name, uid });
    volume.status = Phase {
        phase: "Bound".into(),
    };
    claim.spec.volume_name = volume.metadata.name.clone();
    claim.status = volume.status.clone();
    state.put_claim(claim);
    state.put_volume(volume);
}

fn provision(state: &State<'_>, claim: &Claim, node: NodeId) -> Volume {
    let driver = claim.class().and_then(|class| state.class(class)?.driver());
    let name = format!("new-{}-{}", claim.metadata.namespace, claim.metadata.name);
    Volume {
        metadata: Meta::named("", &name),
        spec: VolumeSpec {
            node_affinity: match is_regional(state, claim, driver, node) {
                true => VolumeAffinity::default(),
                false => affinity_near(state, driver, node),
            },
            csi: driver.map(|driver| CsiSource {
                driver: driver.into(),
            }),
            ..VolumeSpec::default()
        },
        ..Volume::default()
    }
}

/// Whether a new volume serves every zone, as a shared file system does, or one whose driver has no topology.
pub fn is_regional(state: &State<'_>, claim: &Claim, driver: Option<&str>, node: NodeId) -> bool {
    let class = claim.class().and_then(|class| state.class(class));
    let registered = driver.and_then(|driver| state.csi_node(node)?.driver(driver));
    let is_shared = match (driver, registered) {
        (Some(EFS_DRIVER), _) => true,
        (Some(EBS_DRIVER | AUTO_MODE_DRIVER), _) => false,
        (_, Some(registered)) => registered.topology_keys.is_empty(),
        (_, None) => claim.spec.access_modes.iter().any(|mode| mode == "ReadWriteMany"),
    };
    is_shared && class.is_none_or(|class| class.allowed_topologies.is_empty())
}

/// The affinity of a volume that `driver` makes for `node`: the keys that it reports there, else the zone.
pub fn affinity_near(state: &State<'_>, driver: Option<&str>, node: NodeId) -> VolumeAffinity {
    let registered = driver.and_then(|driver| state.csi_node(node)?.driver(driver));
    let keys = registered.map_or_else(|| vec![ZONE.into()], |driver| driver.topology_keys.clone());
    let requirement = |key: Str| {
        Some(Requirement::one_of(
            key.clone(),
            [state.label(node, &key)?.clone()],
        ))
    };
    affinity_of(keys.into_iter().filter_map(requirement).collect())
}

pub fn affinity_of(match_expressions: Vec<Requirement>) -> VolumeAffinity {
    let term = Some(NodeSelectorTerm {
        match_expressions,
        ..Default::default()
    })
    .filter(|term| !term.is_empty());
    VolumeAffinity {
        required: term.map(|term| NodeSelector {
            node_selector_terms: vec![term],
        }),
    }
}
