//! Constraints that are only a selector on nodes: the pod's own, and those that its volumes bring.

use zonewise_model::keys::{HOSTNAME, OUTPOST};
use zonewise_model::matcher::{NAME_FIELD, Operator, Requirement, Selector};
use zonewise_model::rejection::LabelMiss;
use zonewise_model::{CsiNode, Rejection, Str, ZoneLabels, text};

use super::{Basis, Claims, Constraint, Need, Rule};
use crate::candidate::Candidate;
use crate::state::{NodeId, Nodes, Outage, PodId, State};

pub struct NodeLabels {
    pub source: LabelSource,
    selector: Selector,
    reading: Reading,
}

pub enum LabelSource {
    NodeName,
    NodeSelector,
    NodeAffinity,
    VolumeAffinity {
        claim: Str,
        volume: Str,
    },
    VolumeLabel {
        claim: Str,
        volume: Str,
    },
    /// A volume is already being made for one node.
    SelectedNode {
        claim: Str,
    },
    /// A class that makes its volume before the pod has a node.
    ImmediateClass {
        class: Str,
    },
}

/// How the selector depends on the node.
enum Reading {
    Plain,
    /// It reads so where the CSI driver serves in-tree EBS volumes.
    Migrated(Selector),
    ZoneLabels(Box<ZoneLabels>),
}

impl NodeLabels {
    /// The selector as it reads on nodes of today's kind.
    pub fn selector(&self, state: &State<'_>) -> &Selector {
        let some_migrate = || state.node_ids().any(|node| migrates(state, node));
        match &self.reading {
            Reading::Migrated(migrated) if some_migrate() => migrated,
            _ => &self.selector,
        }
    }

    /// The only nodes that it can match, by name, if it lists them.
    pub fn hosts(&self) -> Option<Vec<&Str>> {
        let hosts = self
            .selector
            .only_values(NAME_FIELD)
            .or_else(|| self.selector.only_values(HOSTNAME));
        hosts.filter(|hosts| !hosts.is_empty())
    }

    /// The outage that has taken every zone which it can match.
    pub fn outage<'s>(&self, state: &'s State<'_>) -> Option<&'s Outage> {
        let outages: Option<Vec<&Outage>> = self
            .zones(state)?
            .into_iter()
            .map(|zone| state.outage_in(zone))
            .collect();
        outages?.pop()
    }

    /// A label that says where a node is, that it asks for, and that nodes lack which may be in the right place.
    pub fn missing_label(&self, state: &State<'_>) -> Option<(&Requirement, Nodes)> {
        let is_needed =
            |wanted: &&Requirement| state.zones.is_place_key(&wanted.key) && !wanted.accepts(None);
        let in_use = state.nodes_in_use();
        self.selector(state)
            .requirements()
            .filter(is_needed)
            .find_map(|wanted| {
                let mut nodes = &in_use
                    & &state.matching(&Selector::all_of([Requirement::new(
                        wanted.key.clone(),
                        Operator::DoesNotExist,
                        None::<Str>,
                    )]));
                nodes.retain(|node| {
                    state
                        .true_label(node, &wanted.key)
                        .is_none_or(|value| wanted.accepts(Some(&value)))
                });
                (!nodes.is_clear()).then_some((wanted, nodes))
            })
    }

    /// The only zones that it can match, if it lists them.
    pub fn zones(&self, state: &State<'_>) -> Option<Vec<&Str>> {
        let key = self
            .selector
            .requirements()
            .map(|wanted| &wanted.key)
            .find(|key| state.zones.is_zone_key(key))?;
        self.selector.only_values(key)
    }

    /// Whether the pod's spec makes the demand, and not its storage.
    pub fn is_the_pods_own(&self) -> bool {
        matches!(
            self.source,
            LabelSource::NodeName | LabelSource::NodeSelector | LabelSource::NodeAffinity
        )
    }

    pub fn is_tied_to_a_missing_node(&self, state: &State<'_>) -> bool {
        let exists = |host: &&Str| {
            state.node_named(host).is_some()
                || !state
                    .domains(&HOSTNAME.into())
                    .members(&Some((*host).clone()))
                    .is_empty()
        };
        self.hosts().is_some_and(|hosts| !hosts.iter().any(exists))
    }

    /// The claim whose volume makes the demand.
    pub fn claim(&self) -> Option<&Str> {
        match &self.source {
            LabelSource::VolumeAffinity { claim, .. } | LabelSource::VolumeLabel { claim, .. } => Some(claim),
            _ => None,
        }
    }

    pub fn outpost(&self) -> Option<&Str> {
        self.selector.only_values(OUTPOST)?.first().copied()
    }

    /// What makes the demand, as messages name it.
    pub fn subject(&self) -> String {
        match &self.source {
            LabelSource::NodeName => "nodeName".into(),
            LabelSource::NodeSelector => "nodeSelector".into(),
            LabelSource::NodeAffinity => "node affinity".into(),
            LabelSource::VolumeAffinity { volume, .. } => format!("volume {volume}"),
            LabelSource::VolumeLabel { volume, .. } => format!("the zone label of volume {volume}"),
            LabelSource::SelectedNode { claim } => format!("the volume being made for claim {claim}"),
            LabelSource::ImmediateClass { class } => format!("class {class}"),
        }
    }

    fn on(&self, state: &State<'_>, node: NodeId) -> Option<&Selector> {
        match &self.reading {
            Reading::Migrated(migrated) if migrates(state, node) => Some(migrated),
            Reading::ZoneLabels(labels) => labels.on(state.node(node).target()),
            _ => Some(&self.selector),
        }
    }

    /// Where a volume is, to follow "is".
    pub fn whereabouts(&self, state: &State<'_>) -> String {
        let is_about_place =
            |wanted: &Requirement| state.zones.is_zone_key(&wanted.key) || wanted.key.ends_with("region");
        if let Some(outpost) = self.outpost() {
            format!("on the Outpost {outpost}")
        } else if let Some(hosts) = self.hosts() {
            format!("on the node {}", text::or(hosts))
        } else if let Some(zones) = self
            .zones(state)
            .filter(|_| self.selector.requirements().all(is_about_place))
        {
            format!(
                "in {}",
                text::or(zones.iter().map(|zone| state.zones.spell(zone)))
            )
        } else {
            format!("only for nodes with {}", self.selector)
        }
    }
}

fn migrates(state: &State<'_>, node: NodeId) -> bool {
    state.csi_node(node).is_some_and(CsiNode::migrates_ebs)
}

impl Constraint for NodeLabels {
    fn all(_: &State<'_>, candidate: &Candidate, claims: &Claims<'_>) -> Vec<Self> {
        let plain = |source, selector| NodeLabels {
            source,
            selector,
            reading: Reading::Plain,
        };
        let named = |node: &Str| Selector::all_of([Requirement::one_of(NAME_FIELD, [node.clone()])]);
        let mut filters = Vec::new();
        for bound in &claims.bound {
            let claim = bound.claim.metadata.name.clone();
            let volume = bound.volume.metadata.name.clone();
            filters.push(NodeLabels {
                source: LabelSource::VolumeAffinity {
                    claim: claim.clone(),
                    volume: volume.clone(),
                },
                selector: bound.volume.affinity(),
                reading: match bound.volume.is_in_tree_ebs() {
                    true => Reading::Migrated(bound.volume.migrated_affinity()),
                    false => Reading::Plain,
                },
            });
            // The scheduler reads the zone labels only of the claims that the pod names.
            if !bound.is_ephemeral && !bound.volume.metadata.labels.is_empty() {
                let labels = bound.volume.zone_labels();
                let selector = labels.written().clone();
                let reading = Reading::ZoneLabels(Box::new(labels));
                filters.push(NodeLabels {
                    source: LabelSource::VolumeLabel { claim, volume },
                    selector,
                    reading,
                });
            }
        }
        for (claim, _) in &claims.waiting {
            let source = LabelSource::SelectedNode {
                claim: claim.metadata.name.clone(),
            };
            filters.extend(claim.selected_node().map(|node| plain(source, named(node))));
        }
        for (_, class) in &claims.immediate {
            filters.push(plain(
                LabelSource::ImmediateClass {
                    class: class.metadata.name.clone(),
                },
                class.allowed(),
            ));
        }
        let spec = candidate.spec();
        if !spec.node_name.is_empty() {
            filters.push(plain(LabelSource::NodeName, named(&spec.node_name)));
        }
        filters.push(plain(
            LabelSource::NodeSelector,
            Selector::equal_to(&spec.node_selector),
        ));
        if let Some(required) = spec.required_node_affinity() {
            filters.push(plain(LabelSource::NodeAffinity, required.selector()));
        }
        filters.retain(|filter| {
            !filter.selector.is_anything() || matches!(filter.reading, Reading::Migrated(_))
        });
        filters
    }

    fn rule(&self) -> Rule {
        match self.source {
            LabelSource::NodeName => Rule::NodeName,
            LabelSource::NodeSelector => Rule::NodeSelector,
            LabelSource::NodeAffinity => Rule::NodeAffinity,
            LabelSource::VolumeAffinity { .. } => Rule::VolumeAffinity,
            LabelSource::VolumeLabel { .. } => Rule::VolumeLabel,
            LabelSource::SelectedNode { .. } => Rule::ClaimNode,
            LabelSource::ImmediateClass { .. } => Rule::StorageClass,
        }
    }

    fn basis(&self) -> Basis {
        Basis::Fixed
    }

    fn retain(&self, state: &State<'_>, nodes: &mut Nodes) {
        let allowed = match self.reading {
            Reading::Plain => state.matching(&self.selector),
            _ => state.matching_volume(|node| self.on(state, node)),
        };
        nodes.intersect_with(&allowed);
    }

    fn title(&self) -> String {
        match &self.source {
            LabelSource::VolumeLabel { volume, .. } => format!("label of {volume}"),
            LabelSource::SelectedNode { claim } => format!("node of claim {claim}"),
            _ => self.subject(),
        }
    }

    fn demand(&self, state: &State<'_>) -> String {
        let selector = &self.selector;
        match (&self.source, self.hosts()) {
            (
                LabelSource::VolumeAffinity { claim, volume } | LabelSource::VolumeLabel { claim, volume },
                _,
            ) => {
                format!(
                    "its volume {volume} (claim {claim}) is {}",
                    self.whereabouts(state)
                )
            }
            (LabelSource::SelectedNode { claim }, hosts) => {
                format!(
                    "its claim {claim} is tied to the node {}",
                    text::or(hosts.unwrap_or_default())
                )
            }
            (LabelSource::ImmediateClass { class }, _) => {
                format!("its class {class} makes volumes only for {selector}")
            }
            (_, Some(hosts)) if selector.requirements().count() == 1 && hosts.len() <= 3 => {
                format!("it can run only on {}", text::or(hosts))
            }
            (LabelSource::NodeAffinity, _) if selector.terms.is_empty() => {
                "its node affinity has only empty terms".into()
            }
            (LabelSource::NodeAffinity, _) => format!("its node affinity needs {selector}"),
            _ => format!("its nodeSelector needs {selector}"),
        }
    }

    fn fault(&self, state: &State<'_>, nodes: &Nodes) -> String {
        match &self.source {
            LabelSource::VolumeAffinity { volume, .. } | LabelSource::VolumeLabel { volume, .. } => {
                format!("cannot reach the volume {volume}")
            }
            LabelSource::SelectedNode { claim } => {
                format!("is not the node that the claim {claim} is tied to")
            }
            _ => {
                let miss = nodes
                    .ones()
                    .next()
                    .and_then(|node| LabelMiss::of(&self.selector, state.node(node).target(), 0));
                format!(
                    "lacks {}",
                    miss.map_or_else(|| self.selector.to_string(), |miss| miss.wanted())
                )
            }
        }
    }

    fn rejections(&self, state: &State<'_>, nodes: &Nodes) -> Vec<Rejection> {
        self.rule()
            .rejects_by_labels(state, nodes, &self.subject(), |node| self.on(state, node))
    }

    fn new_node_needs(&self, state: &State<'_>) -> Need {
        Need::Labels(match &self.reading {
            Reading::ZoneLabels(labels) => labels.on_standard_keys().clone(),
            _ => self.selector(state).clone(),
        })
    }

    fn holders(&self, _: &State<'_>, _: NodeId) -> Vec<PodId> {
        Vec::new()
    }
}
