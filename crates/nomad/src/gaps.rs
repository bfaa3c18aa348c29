//! What a verdict on a task group does not cover.

use zonewise_diagnosis::Gap;
use zonewise_model::nomad::{Nomad, version};
use zonewise_model::text;

use crate::demand::Demand;
use crate::filter::{Filter, NodeFilter};
use crate::fleet::Fleet;
use crate::implied::uses_numa;

/// Its name is the gap's code.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
enum Unjudged {
    /// What the server would not give.
    #[error("{0}")]
    Refused(String),
    #[error("resources and networks on {}, for which the input has none", text::count(*.0, "node"))]
    NodeResources(usize),
    #[error(
        "what other allocations hold: add the output of `nomad operator api '/v1/allocations?namespace=*&resources=true'`"
    )]
    Allocations,
    #[error(
        "the servers' version: before 1.9.4 a node's CSI segments had to equal the volume's, and not only include them"
    )]
    ServerVersion,
    #[error("the constraints of its devices, and which of them are in use")]
    Devices,
    #[error("the CPU time that goes with its cores")]
    Cores,
    #[error("a regular expression with \\p or \\Q, which every node is taken to match")]
    RegularExpression,
    #[error("room for its canaries, which start beside the allocations that they replace")]
    Canaries,
    #[error("NUMA")]
    Numa,
    #[error("the other regions of a multiregion job")]
    Multiregion,
    #[error("the state, the access mode and the claims of its dynamic host volume")]
    DynamicHostVolume,
    #[error(
        "claims and MaxVolumes, where a volume comes from the list: add `nomad volume status -json VOLUME`"
    )]
    VolumeClaims,
    #[error("the order of placing, which can matter with several distinct_property constraints")]
    OrderOfPlacing,
    #[error("preemption, which may evict allocations of a lower priority")]
    Preemption,
}

/// Every code that a gap in a verdict can have.
pub const GAP_CODES: &[&str] = <Unjudged as strum::VariantNames>::VARIANTS;

impl From<Unjudged> for Gap {
    fn from(gap: Unjudged) -> Self {
        use Unjudged::{Allocations, NodeResources, ServerVersion, VolumeClaims};
        // What saved files merely lack withholds nothing.
        let withholds = !matches!(gap, NodeResources(_) | Allocations | ServerVersion | VolumeClaims);
        Self {
            message: gap.to_string(),
            code: gap.into(),
            withholds,
        }
    }
}

/// What the input lacks, whatever the job.
pub fn in_cluster(nomad: &Nomad) -> Vec<Gap> {
    let mut gaps = Vec::from_iter(nomad.withheld.iter().cloned().map(Unjudged::Refused));
    let described = || nomad.nodes.values().filter(|node| node.is_described);
    let unmeasured = described().filter(|node| node.node_resources.is_none()).count();
    if unmeasured > 0 {
        gaps.push(Unjudged::NodeResources(unmeasured));
    }
    let mut live = nomad
        .allocations
        .values()
        .filter(|allocation| !allocation.has_ended());
    if !nomad.is_live
        && (nomad.allocations.is_empty() || live.any(|allocation| allocation.resources.is_none()))
    {
        gaps.push(Unjudged::Allocations);
    }
    gaps.into_iter().map(Gap::from).collect()
}

/// `filters` are those of one of its allocations. `is_short_of_room` says that room is part of the cause, and
/// `is_updated` that running allocations have to be replaced.
pub fn in_group(
    state: &Fleet<'_>,
    demand: &Demand<'_>,
    filters: &[Filter],
    is_short_of_room: bool,
    is_updated: bool,
) -> Vec<Gap> {
    let nomad = state.index.nomad;
    let Demand { job, group, .. } = demand;
    let resources = || group.tasks.iter().map(|task| &task.resources);
    let is_dynamic = |name| {
        state.index.nodes.iter().any(|node| {
            node.host_volumes
                .get(name)
                .is_some_and(|volume| !volume.id.is_empty())
        })
    };
    let mounts = |is_csi| {
        group
            .volumes
            .values()
            .filter(move |request| request.is_csi() == is_csi)
    };
    let sources: Vec<_> = mounts(false).map(|request| request.source_for(0)).collect();
    let has_csi = filters
        .iter()
        .any(|filter| matches!(filter, Filter::MaxVolumes { .. }));
    let properties = filters
        .iter()
        .filter(|filter| matches!(filter, Filter::DistinctProperty { .. }))
        .count();
    let has_topology = filters
        .iter()
        .any(|filter| matches!(filter, Filter::Node(NodeFilter::Topology { .. })));
    let gaps = [
        (
            has_topology && !version::takes_subsets(nomad),
            Unjudged::ServerVersion,
        ),
        (
            resources().any(|asked| !asked.devices.is_empty()),
            Unjudged::Devices,
        ),
        (resources().any(|asked| asked.cores > 0), Unjudged::Cores),
        (filters.iter().any(|filter| matches!(filter, Filter::Node(NodeFilter::Constraint(constraint, _)) if constraint.is_unjudged())), Unjudged::RegularExpression),
        (is_updated && group.update.canary.or(job.update.canary) > Some(0), Unjudged::Canaries),
        (group.tasks.iter().any(uses_numa), Unjudged::Numa),
        (job.multiregion.is_some(), Unjudged::Multiregion),
        (
            sources.iter().any(|name| is_dynamic(name)),
            Unjudged::DynamicHostVolume,
        ),
        (
            has_csi && nomad.volumes.values().any(|volume| !volume.has_claims()),
            Unjudged::VolumeClaims,
        ),
        (properties > 1 && demand.count > 1, Unjudged::OrderOfPlacing),
        (
            is_short_of_room && !nomad.allocations.is_empty(),
            Unjudged::Preemption,
        ),
    ];
    gaps.into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, gap)| gap.into())
        .collect()
}
