//! Nodes that could be added: a template for each zone, narrowed to what one pod needs.

use std::collections::BTreeSet;

use serde::Serialize;
use smol_str::format_smolstr;
use zonewise_model::keys::{BETA, BETA_REGION, EBS_ZONE, HOSTNAME, REGION, ZONE, ZONE_ID};
use zonewise_model::matcher::{NAME_FIELD, Selector};
use zonewise_model::{CsiNode, CsiNodeSpec, Labels, Meta, Node, NodeDriver, Resources, Str, Style, Taint};

use super::requirements::Requirements;
use crate::candidate::Candidate;
use crate::filters::{Filter, Need};
use crate::state::{NodeId, State, Zones};

/// Stands for a zone that has no node, and that no table names.
const ANOTHER_ZONE: &str = "another-zone";
/// No selector can name it, so no pod is pinned to it by luck.
const UNNAMED: &str = "<new>";
/// Selectors multiply their alternatives. More than this many add nothing in practice.
const MOST_ALTERNATIVES: usize = 32;

/// Any untainted node in one zone, as large as need be.
pub struct NodeTemplate {
    pub zone: TemplateZone,
    /// The ways in which it can be labelled: one for each ID that the zone's name has.
    labels: Vec<Requirements>,
}

#[derive(Clone, PartialEq)]
pub enum TemplateZone {
    Named(Str),
    Another,
    /// The cluster shows no zones.
    Unknown,
}

/// A node to add.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NewNode {
    /// All that it must carry, but for its host name.
    pub labels: Labels,
    /// What it must have free.
    pub allocatable: Resources,
    /// The CSI drivers that it must run.
    pub drivers: Vec<Str>,
    /// The features that its kubelet must declare.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub features: Vec<Str>,
    /// Only a pool's node has any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
}

/// The zones that a node could be added to: those of the cluster's region that it has, or that `filters` name.
/// Local and Wavelength zones count only where they have a node, or the pod asks for one.
pub fn templates(state: &State<'_>, filters: &[Filter]) -> Vec<NodeTemplate> {
    let zones = &state.zones;
    let pinning = filters
        .iter()
        .filter(|filter| matches!(filter, Filter::NodeLabels(_) | Filter::Binding(_)));
    let selectors: Vec<Selector> = pinning.map(|filter| filter.new_node_labels(state)).collect();
    let values_under = |is_wanted: &dyn Fn(&str) -> bool| -> BTreeSet<&Str> {
        let wanted = selectors.iter().flat_map(Selector::requirements);
        wanted
            .filter(|wanted| is_wanted(&wanted.key) && !wanted.accepts(None))
            .flat_map(|wanted| &wanted.values)
            .collect()
    };
    let named = values_under(&|key| zones.is_zone_key(key));
    let regions = values_under(&|key| key == REGION || key == BETA_REGION);

    let is_in_use = |zone: &&Str| {
        !Zones::is_at_the_edge(zone)
            || zones.occupied.contains(*zone)
            || named.contains(zone)
            || zones.table.counterparts(zone).any(|id| named.contains(id))
    };
    let is_unlisted =
        |zone: &&Str| !zone.is_empty() && !zones.table.knows(zone) && !zones.is_in_another_region(zone);
    let names: BTreeSet<&Str> = zones
        .regions
        .keys()
        .filter(is_in_use)
        .chain(named.iter().copied().filter(is_unlisted))
        .collect();

    let region_of = |zone: &Str| {
        let named_by_pod = || {
            regions
                .iter()
                .copied()
                .find(|region| zone.starts_with(region.as_str()))
        };
        zones
            .regions
            .get(zone)
            .and_then(Option::as_ref)
            .or_else(|| zones.regions.values().flatten().next())
            .or_else(named_by_pod)
    };
    let template = |zone, name: &Str| NodeTemplate {
        zone,
        labels: zone_labels(zones, name, &zones.ids(name), region_of(name)),
    };
    let mut templates: Vec<NodeTemplate> = names
        .into_iter()
        .map(|name| template(TemplateZone::Named(name.clone()), name))
        .collect();
    if templates.is_empty() {
        let mut unzoned = unnamed();
        for key in zonewise_model::keys::ZONAL {
            unzoned.offer(key, None);
        }
        templates.push(NodeTemplate {
            zone: TemplateZone::Unknown,
            labels: vec![unzoned],
        });
    } else if !zones.table_is_complete {
        templates.push(template(TemplateZone::Another, &ANOTHER_ZONE.into()));
    }
    templates
}

fn unnamed() -> Requirements {
    let mut labels = Requirements::default();
    labels.offer(HOSTNAME, Some(&UNNAMED.into()));
    labels.offer(NAME_FIELD, Some(&UNNAMED.into()));
    labels
}

fn zone_labels(zones: &Zones, zone: &Str, ids: &[Str], region: Option<&Str>) -> Vec<Requirements> {
    // What is unknown gets a stand-in, which no selector names by luck.
    let unknown = format_smolstr!("{zone}-unknown");
    let pairs: Vec<(Str, Str)> = match ids {
        [] if Style::by_shape(zone) == Some(Style::Id) => vec![(unknown, zone.clone())],
        [] => vec![(zone.clone(), unknown)],
        ids => ids.iter().map(|id| (zone.clone(), id.clone())).collect(),
    };
    let labels = |(name, id): (Str, Str)| {
        let standard = if zones.style == Style::Id { &id } else { &name };
        let mut labels = unnamed();
        labels.fix(ZONE, standard);
        labels.fix(ZONE_ID, &id);
        labels.offer(BETA, Some(standard));
        for key in zones.aliases.iter().map(Str::as_str).chain([EBS_ZONE]) {
            labels.offer(key, Some(&name));
        }
        labels.offer(REGION, region);
        labels.offer(BETA_REGION, region);
        labels
    };
    pairs.into_iter().map(labels).collect()
}

impl NodeTemplate {
    /// A pool's node in one zone, whose other labels are within `requirements`.
    pub fn of_pool(zones: &Zones, zone: Option<&Str>, id: Option<&Str>, requirements: &Requirements) -> Self {
        let name = zone.cloned().unwrap_or(ANOTHER_ZONE.into());
        let region = requirements.values(REGION).and_then(|regions| regions.first());
        let mut labels = zone_labels(zones, &name, &Vec::from_iter(id.cloned()), region);
        for alternative in &mut labels {
            alternative.fill_from(requirements);
            for key in &zones.retired_keys {
                alternative.offer(key, None);
            }
        }
        Self {
            zone: TemplateZone::Named(name),
            labels,
        }
    }

    /// The node that comes nearest to what `filters` ask for, and what its labels can be. A filter that
    /// this zone cannot meet is passed over: running the filters on the node shows that.
    pub fn narrow(&self, state: &State<'_>, filters: &[Filter]) -> (NewNode, Requirements) {
        let mut alternatives = self.labels.clone();
        let mut allocatable = Vec::new();
        let (mut drivers, mut features) = (Vec::new(), Vec::new());
        for filter in filters {
            match filter.new_node_needs(state) {
                Need::Nothing => {}
                Need::Room(resource, amount) => allocatable.push((resource, amount)),
                Need::Driver(driver) => drivers.push(driver),
                Need::Feature(feature) => features.push(feature),
                Need::Labels(wanted) => {
                    let narrowed = alternatives
                        .iter()
                        .flat_map(|labels| labels.alternatives(&wanted));
                    let narrowed: Vec<Requirements> = narrowed.take(MOST_ALTERNATIVES).collect();
                    if !narrowed.is_empty() {
                        alternatives = narrowed;
                    }
                }
            }
        }
        let requirements = alternatives.swap_remove(0);
        let mut labels = requirements.example();
        labels.retain(|key| key != HOSTNAME && key != NAME_FIELD);
        (
            NewNode {
                labels,
                allocatable: allocatable.into_iter().collect(),
                drivers,
                features,
                taints: Vec::new(),
            },
            requirements,
        )
    }
}

impl NewNode {
    /// Its drivers register as they have on other nodes, but with no attach limit.
    pub fn add_to(&self, state: &mut State<'_>) -> NodeId {
        let name = format_smolstr!("new-node-{}", state.node_count() - state.names.len() + 1);
        let mut node = Node::default();
        node.metadata.labels = self.labels.with([(HOSTNAME, name.clone())]);
        node.metadata.name = name.clone();
        node.spec.taints = self.taints.clone();
        node.status.allocatable = self.allocatable.clone();
        node.status.declared_features = self.features.clone();

        let csi_nodes = &state.cluster.csi_nodes;
        let registration = |driver: &Str| {
            let elsewhere = csi_nodes.iter().find_map(|csi_node| csi_node.driver(driver));
            let topology_keys =
                elsewhere.map_or_else(|| vec![ZONE.into()], |known| known.topology_keys.clone());
            NodeDriver {
                name: driver.clone(),
                topology_keys,
                ..NodeDriver::default()
            }
        };
        let migrated = csi_nodes.iter().find(|csi_node| csi_node.migrates_ebs());
        let annotations = migrated
            .map(|csi_node| csi_node.metadata.annotations.clone())
            .unwrap_or_default();
        let csi_node = CsiNode {
            metadata: Meta {
                name,
                annotations,
                ..Meta::default()
            },
            spec: CsiNodeSpec {
                drivers: self.drivers.iter().map(registration).collect(),
            },
        };
        state.add_node(node, Some(csi_node))
    }

    /// For each of the candidate's filters, whether the node passes it.
    pub fn results(&self, state: &mut State<'_>, candidate: &Candidate) -> Vec<bool> {
        state.trial(|state| {
            let node = self.add_to(state);
            crate::filters::of(state, candidate)
                .iter()
                .map(|filter| filter.passes(state, node))
                .collect()
        })
    }
}
