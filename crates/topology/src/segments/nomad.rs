use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Fit, PLUGIN_ABSENT, Violation, VolumeFit, reach, segment_reason, validate};
use crate::matcher::Target;
use crate::model::Labels;
use crate::model::nomad::{Node, Nomad, Volume};
use crate::rejection::{self, LabelMiss, Reason};
use crate::{NodeSet, Str, Style, text};

/// Why Nomad's output is not enough for a verdict.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages describe the variants")]
pub enum NomadError {
    #[error(
        "the input has no CSI data for any Nomad node (`nomad node status -json` prints none without a node ID); \
         add the output of `nomad plugin status -json {0}`, or of `nomad node status -json NODE_ID`"
    )]
    NoSegments(Str),
    #[error("the input has no Nomad volume; add the output of `nomad volume status -json`")]
    NoVolumes,
}

pub(super) fn volumes(nomad: &Nomad) -> Result<Vec<VolumeFit>, NomadError> {
    if nomad.is_empty() {
        return Ok(Vec::new());
    }
    if nomad.plugins.is_empty() && nomad.nodes.values().all(|node| !node.described) {
        let plugin = nomad.volumes.values().next().map_or("PLUGIN_ID".into(), |volume| volume.plugin.clone());
        return Err(NomadError::NoSegments(plugin));
    }
    if nomad.volumes.is_empty() {
        return Err(NomadError::NoVolumes);
    }
    let mut nodes: Vec<(&Str, &Node)> =
        nomad.nodes.iter().map(|(id, node)| (node.name.as_ref().unwrap_or(id), node)).collect();
    nodes.sort_by_key(|(name, _)| *name);
    let names = nodes.iter().map(|(name, _)| (*name).clone()).collect();
    let nodes: Vec<&Node> = nodes.into_iter().map(|(_, node)| node).collect();
    let judge = |(name, volume): (&String, &Volume)| VolumeFit {
        volume: name.clone(),
        fit: Arc::new(fit(nomad, volume, &nodes, &names)),
    };
    Ok(nomad.volumes.iter().map(judge).collect())
}

#[derive(PartialEq, Eq, Hash)]
enum Miss<'a> {
    Unknown,
    Absent,
    Unhealthy,
    NoTopology,
    Segments(LabelMiss<'a>),
}

fn fit(nomad: &Nomad, volume: &Volume, nodes: &[&Node], names: &Arc<[Str]>) -> Fit {
    let plugin_id = &volume.plugin;
    let topologies: Vec<Option<&Labels>> =
        volume.topologies.iter().map(|topology| Some(&topology.as_ref()?.segments)).collect();
    let selector = reach(topologies.iter().copied());
    let segments_of = |index: usize| nodes[index].plugins.get(plugin_id)?.segments();

    let mut misses = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        let Some(plugin) = node.plugins.get(plugin_id) else {
            misses.push((
                index,
                if node.described || nomad.plugins.contains(plugin_id) {
                    Miss::Absent
                } else {
                    Miss::Unknown
                },
            ));
            continue;
        };
        misses.extend((!plugin.is_healthy()).then_some((index, Miss::Unhealthy)));
        let miss = match plugin.segments() {
            Some(segments) => LabelMiss::of(&selector, Target::new(&names[index], segments), nodes.len())
                .map(Miss::Segments),
            None => (!topologies.is_empty()).then_some(Miss::NoTopology),
        };
        misses.extend(miss.map(|miss| (index, miss)));
    }
    let needs_plugin = || format!("the volume needs the plugin {plugin_id}");
    let rejected = rejection::group(names, misses, |miss| match miss {
        Miss::Unknown => Reason::new("not-described", needs_plugin(), "no CSI data in the input"),
        Miss::Absent => Reason::new(PLUGIN_ABSENT, needs_plugin(), "no such plugin"),
        Miss::Unhealthy => Reason::new("plugin-unhealthy", needs_plugin(), "it, but unhealthy"),
        Miss::NoTopology | Miss::Segments(_) if selector.terms.is_empty() => {
            Reason::new("no-topology", "the volume's topologies are all null, which matches no node", "")
        }
        Miss::NoTopology => Reason::new(
            "missing-key",
            format!("the volume needs {selector}"),
            "a plugin that reports no topology",
        ),
        Miss::Segments(miss) => segment_reason(miss, "the volume"),
    });
    let fits = NodeSet::spared_by(names, &rejected);

    let mut advice = Vec::new();
    let only_a_subset = |index: &usize| !topologies.is_empty() && !topologies.contains(&segments_of(*index));
    let refused_before: Vec<&Str> = fits.indices().filter(only_a_subset).map(|index| &names[index]).collect();
    if !refused_before.is_empty() {
        advice.push(format!(
            "Nomad servers before 1.9.4 would refuse {}: they demand that the node's segments equal the volume's",
            text::list(refused_before, 5),
        ));
    }
    if fits.is_empty() {
        advice.extend(style_mix_ups(&topologies, (0..nodes.len()).filter_map(segments_of)));
        advice.push(match selector.is_anything() || selector.terms.is_empty() {
            true if rejected.iter().any(|rejection| rejection.rule == "no-topology") => "register the volume again, with its topology".into(),
            true => format!("run the plugin {plugin_id} on a node"),
            false => format!("run the plugin {plugin_id} on a node with {selector}, or register the volume with segments that a node reports"),
        });
    }
    let violations = topologies.iter().flatten().flat_map(|segments| validate(segments));
    let breaking = violations.filter(|violation| !matches!(violation, Violation::MixedPrefixes(..)));
    advice.extend(breaking.map(|violation| format!("the volume breaks the CSI specification: {violation}")));
    Fit { fits, rejected, advice }
}

/// Keys under which the volume has a zone's ID and nodes have names, or the reverse.
fn style_mix_ups<'a>(
    topologies: &[Option<&Labels>],
    nodes: impl Iterator<Item = &'a Labels>,
) -> BTreeSet<String> {
    let reported: BTreeMap<&Str, &Str> = nodes.flat_map(Labels::iter).collect();
    let mix_up = |(key, value): (&Str, &Str)| {
        let (ours, theirs) = (Style::by_shape(value)?, Style::by_shape(reported.get(key)?)?);
        (ours != theirs).then(|| {
            format!(
                "the volume's {key}={value} is written as zone {} are, but nodes report zone {}",
                ours.plural(),
                theirs.plural()
            )
        })
    };
    topologies.iter().flatten().flat_map(|segments| segments.iter()).filter_map(mix_up).collect()
}
