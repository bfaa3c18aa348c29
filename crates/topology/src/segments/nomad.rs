use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use zonewise_model::matcher::{Selector, Target};
use zonewise_model::nomad::{Attachment, Node, Nomad, Unavailable, Volume, Writer, version};
use zonewise_model::rejection::{self, LabelMiss, Reason};
use zonewise_model::{Labels, NodeSet, Rejection, Str, Style, text};

use super::{Fit, PLUGIN_ABSENT, Violation, VolumeFit, reach, segment_reason, validate};

const STALE_CLAIM: &str = "stale-claim";
const UNSCHEDULABLE: &str = "volume-unschedulable";
const NODE_STATUS: &str = "node-status";
const MAX_VOLUMES: &str = "max-volumes";
const PLUGIN_UNHEALTHY: &str = "plugin-unhealthy";
const NO_TOPOLOGY: &str = "no-topology";

/// What to know before releasing a stale claim with `nomad system gc`.
pub const SYSTEM_GC_CAVEATS: &str = "That also purges the whole cluster's dead jobs, down nodes and ended \
    allocations, with their logs. If the claim stays, make sure that the disk is detached, deregister the \
    volume with -force, and register it again.";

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
    if !nomad.is_live && nomad.plugins.is_empty() && nomad.nodes.values().all(|node| !node.has_all_plugins) {
        let plugin = nomad
            .volumes
            .values()
            .next()
            .map_or("PLUGIN_ID".into(), |volume| volume.plugin.clone());
        return Err(NomadError::NoSegments(plugin));
    }
    if !nomad.is_live && nomad.volumes.is_empty() {
        return Err(NomadError::NoVolumes);
    }
    let (names, nodes): (Vec<Str>, Vec<&Node>) = nomad.named_nodes().into_iter().unzip();
    let judge = Judge {
        nomad,
        names: names.into(),
        attachments: nomad.attachments(),
        takes_subsets: version::takes_subsets(nomad),
        nodes,
    };
    let fit = |volume: &Volume| VolumeFit {
        volume: volume.title(),
        claim: None,
        fit: Arc::new(judge.fit(volume)),
    };
    Ok(nomad.volumes.values().map(fit).collect())
}

struct Judge<'a> {
    nomad: &'a Nomad,
    names: Arc<[Str]>,
    nodes: Vec<&'a Node>,
    attachments: HashMap<&'a str, Vec<Attachment<'a>>>,
    takes_subsets: bool,
}

#[derive(PartialEq, Eq, Hash)]
enum Miss<'a> {
    /// A rule, and words that follow "the volume".
    Volume(&'static str, &'a str),
    Unavailable(Unavailable),
    Unknown,
    Absent,
    Unhealthy,
    Full(usize),
    NoTopology,
    Segments(LabelMiss<'a>),
}

impl Judge<'_> {
    fn fit(&self, volume: &Volume) -> Fit {
        let selector = reach(volume.topologies());
        let stale = self
            .nomad
            .writers(volume)
            .find(Writer::is_stale)
            .map(|writer| writer.describe_stale());
        let unschedulable = volume.unschedulable();
        let misses = (0..self.nodes.len()).flat_map(|index| {
            let of_volume = [(STALE_CLAIM, &stale), (UNSCHEDULABLE, &unschedulable)]
                .map(|(rule, words)| Some(Miss::Volume(rule, words.as_deref()?)));
            let of_node = self.misses(volume, &selector, index);
            let all = of_volume.into_iter().flatten().chain(of_node);
            all.map(move |miss| (index, miss))
        });
        let rejected = rejection::group(&self.names, misses, |miss| reason(miss, volume, &selector));
        let fits = NodeSet::spared_by(&self.names, &rejected);

        let mut advice = if fits.is_empty() {
            self.cures(volume, &selector, &rejected)
        } else {
            self.gaps(volume, &fits)
        };
        let violations = volume.topologies().into_iter().flatten().flat_map(validate);
        let breaking = violations.filter(|violation| !matches!(violation, Violation::MixedPrefixes(..)));
        advice.extend(
            breaking.map(|violation| format!("the volume breaks the CSI specification: {violation}")),
        );
        Fit {
            fits,
            rejected,
            advice,
        }
    }

    fn misses<'a>(&'a self, volume: &Volume, selector: &'a Selector, index: usize) -> Vec<Miss<'a>> {
        let node = self.nodes[index];
        let mut misses = Vec::from_iter(node.unavailable().map(Miss::Unavailable));
        let Some(plugin) = node.plugins.get(&volume.plugin) else {
            let is_known = node.has_all_plugins || self.nomad.plugins.contains(&volume.plugin);
            misses.push(if is_known { Miss::Absent } else { Miss::Unknown });
            return misses;
        };
        misses.extend((!plugin.is_healthy()).then_some(Miss::Unhealthy));
        let attachments = self.attachments.get(node.id.as_str()).into_iter().flatten();
        let of_plugin = attachments
            .map(|attached| attached.volume)
            .filter(|other| other.plugin == volume.plugin);
        let attached: BTreeSet<_> = of_plugin.map(|other| (other.namespace(), &other.id)).collect();
        // One that is attached there already takes no further place.
        if plugin.is_full_with(attached.len()) && !attached.contains(&(volume.namespace(), &volume.id)) {
            misses.push(Miss::Full(attached.len()));
        }
        misses.extend(match plugin.segments() {
            Some(segments) => LabelMiss::of(
                selector,
                Target::new(&self.names[index], segments),
                self.nodes.len(),
            )
            .map(Miss::Segments),
            None => (!volume.topologies().is_empty()).then_some(Miss::NoTopology),
        });
        misses
    }

    fn segments_of(&self, volume: &Volume, index: usize) -> Option<&Labels> {
        self.nodes[index].plugins.get(&volume.plugin)?.segments()
    }

    /// What may still keep the volume from the nodes that it fits.
    fn gaps(&self, volume: &Volume, fits: &NodeSet) -> Vec<String> {
        let topologies = volume.topologies();
        let only_a_subset =
            |index: &usize| !topologies.is_empty() && !topologies.contains(&self.segments_of(volume, *index));
        let refused: Vec<&Str> = fits
            .indices()
            .filter(only_a_subset)
            .map(|index| &self.names[index])
            .collect();
        let mut gaps = Vec::new();
        if !refused.is_empty() && !self.takes_subsets {
            gaps.push(format!(
                "Nomad servers before 1.9.4 would refuse {}: they demand that the node's segments equal the volume's",
                text::list(refused, 5),
            ));
        }
        if fits.indices().any(|index| self.nodes[index].status.is_empty()) {
            gaps.push(
                "whether the nodes are ready was not checked: add the output of `nomad node status -json`"
                    .into(),
            );
        }
        if !volume.has_claims() {
            let id = text::shell_word(&volume.id);
            gaps.push(format!(
                "its claims were not checked: add the output of `nomad volume status -json {id}`"
            ));
        }
        gaps
    }

    fn cures(&self, volume: &Volume, selector: &Selector, rejected: &[Rejection]) -> Vec<String> {
        let plugin = &volume.plugin;
        let breaks = |rules: &[&str]| rejected.iter().any(|rejection| rules.contains(&rejection.rule));
        let segments = (0..self.nodes.len()).filter_map(|index| self.segments_of(volume, index));
        let mut cures = Vec::from_iter(style_mix_ups(&volume.topologies(), segments));
        if breaks(&[STALE_CLAIM]) {
            cures.push(format!(
                "release the stale claim with `nomad system gc`. {}",
                SYSTEM_GC_CAVEATS.trim_end_matches('.')
            ));
        }
        if breaks(&[UNSCHEDULABLE]) {
            cures.push(format!(
                "see what ails the plugin: nomad plugin status {}",
                text::shell_word(plugin)
            ));
        }
        let of_nodes = || {
            rejected
                .iter()
                .filter(|rejection| ![STALE_CLAIM, UNSCHEDULABLE].contains(&rejection.rule))
        };
        let of_place = of_nodes()
            .filter(|rejection| ![NODE_STATUS, MAX_VOLUMES, PLUGIN_UNHEALTHY].contains(&rejection.rule));
        let in_place = NodeSet::spared_by(&self.names, of_place);
        let with = if selector.is_anything() {
            String::new()
        } else {
            format!(" with {selector}")
        };
        if breaks(&[NO_TOPOLOGY]) {
            cures.push("register the volume again, with its topology".into());
        } else if in_place.is_empty() {
            cures.push(format!("run the plugin {plugin} on a node{with}"));
        } else if NodeSet::spared_by(&self.names, of_nodes()).is_empty() {
            let nodes = text::list(in_place.iter(), 5);
            cures.push(format!(
                "only {nodes} can reach it: mend what is listed above, or add a node{with}"
            ));
        }
        cures
    }
}

fn reason(miss: &Miss<'_>, volume: &Volume, selector: &Selector) -> Reason {
    let needs_plugin = || format!("the volume needs the plugin {}", volume.plugin);
    match miss {
        Miss::Volume(rule, words) => Reason::new(rule, format!("the volume {words}"), ""),
        Miss::Unavailable(why) => Reason::new(
            NODE_STATUS,
            "the volume needs a node that is ready and eligible",
            why.describe(),
        ),
        Miss::Unknown => Reason::new("not-described", needs_plugin(), "no CSI data in the input"),
        Miss::Absent => Reason::new(PLUGIN_ABSENT, needs_plugin(), "no such plugin"),
        Miss::Unhealthy => Reason::new(PLUGIN_UNHEALTHY, needs_plugin(), "it, but unhealthy"),
        Miss::Full(count) => Reason::new(
            MAX_VOLUMES,
            format!(
                "the volume needs a node below the MaxVolumes of {}",
                volume.plugin
            ),
            format!("reached it, with {}", text::count(*count, "volume")),
        ),
        Miss::NoTopology | Miss::Segments(_) if selector.terms.is_empty() => Reason::new(
            NO_TOPOLOGY,
            "the volume's topologies are all null, which matches no node",
            "",
        ),
        Miss::NoTopology => Reason::new(
            "missing-key",
            format!("the volume needs {selector}"),
            "a plugin that reports no topology",
        ),
        Miss::Segments(miss) => segment_reason(miss, "the volume"),
    }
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
    topologies
        .iter()
        .flatten()
        .flat_map(|segments| segments.iter())
        .filter_map(mix_up)
        .collect()
}
