//! What a verdict on a task group does not cover.

use zonewise_model::nomad::{Nomad, version};
use zonewise_model::text;

use crate::demand::Demand;
use crate::filter::{Filter, NodeFilter};
use crate::fleet::Fleet;
use crate::implied::uses_numa;

/// What the input lacks, whatever the job.
pub fn in_cluster(nomad: &Nomad) -> Vec<String> {
    let mut gaps = nomad.withheld.clone();
    let described = || nomad.nodes.values().filter(|node| node.is_described);
    let unmeasured = described().filter(|node| node.node_resources.is_none()).count();
    if unmeasured > 0 {
        gaps.push(format!(
            "resources and networks on {}, for which the input has none",
            text::count(unmeasured, "node")
        ));
    }
    let mut live = nomad
        .allocations
        .values()
        .filter(|allocation| !allocation.has_ended());
    if !nomad.is_live
        && (nomad.allocations.is_empty() || live.any(|allocation| allocation.resources.is_none()))
    {
        gaps.push(
            "what other allocations hold: add the output of `nomad operator api '/v1/allocations?namespace=*&resources=true'`".into(),
        );
    }
    gaps
}

/// `filters` are those of one of its allocations, and `is_short_of_room` says that room is part of the cause.
pub fn in_group(
    state: &Fleet<'_>,
    demand: &Demand<'_>,
    filters: &[Filter],
    is_short_of_room: bool,
) -> Vec<String> {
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
            "the servers' version: before 1.9.4 a node's CSI segments had to equal the volume's, and not only include them",
        ),
        (
            resources().any(|asked| !asked.devices.is_empty()),
            "the constraints of its devices, and which of them are in use",
        ),
        (
            resources().any(|asked| asked.cores > 0),
            "the CPU time that goes with its cores",
        ),
        (group.tasks.iter().any(uses_numa), "NUMA"),
        (
            job.multiregion.is_some(),
            "the other regions of a multiregion job",
        ),
        (
            sources.iter().any(|name| is_dynamic(name)),
            "the state, the access mode and the claims of its dynamic host volume",
        ),
        (
            has_csi && nomad.volumes.values().any(|volume| !volume.has_claims()),
            "claims and MaxVolumes, where a volume comes from the list: add `nomad volume status -json VOLUME`",
        ),
        (
            properties > 1 && demand.count > 1,
            "the order of placing, which can matter with several distinct_property constraints",
        ),
        (
            is_short_of_room && !nomad.allocations.is_empty(),
            "preemption, which may evict allocations of a lower priority",
        ),
    ];
    gaps.into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, gap)| gap.to_owned())
        .collect()
}
