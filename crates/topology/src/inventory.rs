//! What clusters have in each zone ID.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use serde::Serialize;
use zonewise_model::keys::{HOSTNAME, ZONAL, ZONE_ID};
use zonewise_model::{Cluster, Kind, Str, Style, Volume};

use crate::labelling::{Provider, Survey};

/// The report of `zonewise zones`.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Inventory {
    /// The clusters' names, in the order given.
    pub clusters: Vec<String>,
    /// Each zone ID in which a cluster has nodes.
    pub zones: Vec<ZoneRow>,
    /// What the rows leave out, by cluster.
    pub unplaced: BTreeMap<String, Unplaced>,
}

/// One zone ID.
#[derive(Clone, Debug, Serialize)]
pub struct ZoneRow {
    /// Such as `use1-az6`.
    pub id: Str,
    /// The clusters that have nodes there.
    pub clusters: BTreeMap<String, Presence>,
}

/// What one cluster has in one zone ID.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Presence {
    /// The zone's names there: several, where the nodes belong to several accounts.
    pub names: BTreeSet<Str>,
    /// Its nodes.
    pub nodes: usize,
    /// The pods on them that have not finished.
    pub pods: usize,
    /// The PersistentVolumes that are tied to this zone, or to a node in it.
    pub volumes: usize,
}

/// What a cluster has that is in no row.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unplaced {
    /// Nodes on AWS whose zone ID is not known. They could be in any zone.
    pub nodes_without_id: Vec<Str>,
    /// How many nodes show no sign of being on AWS.
    pub other_nodes: usize,
    /// How many volumes are tied to a zone or a node that no row can be told to have.
    pub volumes: usize,
    /// The kinds that were not read, and so count as 0.
    pub not_read: Vec<Kind>,
}

/// A zone name that stands for several IDs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AmbiguousName<'a> {
    /// Such as `us-east-1a`.
    pub name: &'a Str,
    /// Each ID, with the clusters in which the name means it.
    pub meanings: BTreeMap<&'a Str, Vec<&'a str>>,
}

impl Inventory {
    /// Adds a cluster. `survey` is that of its nodes.
    pub fn add(&mut self, name: &str, cluster: &Cluster, survey: &Survey<'_>) {
        let mut count = Count::of_nodes(survey);
        count.add_pods(cluster);
        count.add_volumes(cluster);
        let kinds = [Kind::Pod, Kind::PersistentVolume];
        count.unplaced.not_read = kinds
            .into_iter()
            .filter(|kind| !cluster.has_read(*kind))
            .collect();

        for (id, presence) in count.zones {
            let row = self
                .zones
                .binary_search_by(|row| row.id.cmp(id))
                .unwrap_or_else(|position| {
                    self.zones.insert(
                        position,
                        ZoneRow {
                            id: id.clone(),
                            clusters: BTreeMap::new(),
                        },
                    );
                    position
                });
            self.zones[row].clusters.insert(name.to_owned(), presence);
        }
        self.unplaced.insert(name.to_owned(), count.unplaced);
        self.clusters.push(name.to_owned());
    }

    /// The zones that only some of the clusters occupy.
    pub fn partly_occupied(&self) -> impl Iterator<Item = &ZoneRow> {
        self.zones
            .iter()
            .filter(|row| row.clusters.len() < self.clusters.len())
    }

    /// Whether all the clusters are known to occupy the same zone IDs.
    pub fn is_aligned(&self) -> bool {
        let all_are_placed = self
            .unplaced
            .values()
            .all(|unplaced| unplaced.nodes_without_id.is_empty());
        self.clusters.len() < 2
            || (all_are_placed && !self.zones.is_empty() && self.partly_occupied().next().is_none())
    }

    /// The names that mean different places.
    pub fn ambiguous_names(&self) -> Vec<AmbiguousName<'_>> {
        let mut names = BTreeMap::<&Str, BTreeMap<&Str, Vec<&str>>>::new();
        for row in &self.zones {
            for (cluster, presence) in &row.clusters {
                for name in &presence.names {
                    names
                        .entry(name)
                        .or_default()
                        .entry(&row.id)
                        .or_default()
                        .push(cluster);
                }
            }
        }
        let ambiguous = names.into_iter().filter(|(_, meanings)| meanings.len() > 1);
        ambiguous
            .map(|(name, meanings)| AmbiguousName { name, meanings })
            .collect()
    }
}

/// One cluster, while it is being counted.
#[derive(Default)]
struct Count<'a> {
    zones: BTreeMap<&'a Str, Presence>,
    id_by_node: HashMap<&'a str, &'a Str>,
    id_by_hostname: HashMap<&'a str, &'a Str>,
    /// Where each claim is mounted, by namespace and name.
    id_by_claim: HashMap<(Str, Str), &'a Str>,
    unplaced: Unplaced,
}

impl<'a> Count<'a> {
    fn of_nodes(survey: &'a Survey<'_>) -> Self {
        let mut count = Self::default();
        let style_of = |zone: &str| survey.table.style_of(zone);
        for (node, location) in &survey.nodes {
            let zone = survey
                .zone_of(node, location)
                .filter(|zone| style_of(zone).is_some());
            let mut labels = [ZONE_ID]
                .into_iter()
                .chain(ZONAL)
                .filter_map(|key| node.label(key));
            let id = location
                .id
                .as_ref()
                .or_else(|| labels.find(|id| style_of(id) == Some(Style::Id)));
            let provider = Provider::of(node);
            match id {
                Some(id) => {
                    let presence = count.zones.entry(id).or_default();
                    presence.nodes += 1;
                    presence.names.extend(
                        zone.filter(|zone| style_of(zone) == Some(Style::Name))
                            .map(Str::from),
                    );
                    count.id_by_node.insert(node.name(), id);
                    count
                        .id_by_hostname
                        .insert(node.label(HOSTNAME).unwrap_or(node.name()), id);
                }
                None if provider.is_aws() || (provider == Provider::Silent && zone.is_some()) => {
                    count.unplaced.nodes_without_id.push(node.name().clone());
                }
                None => count.unplaced.other_nodes += 1,
            }
        }
        count
    }

    fn add_pods(&mut self, cluster: &Cluster) {
        for pod in cluster.pods.iter().filter(|pod| !pod.finished) {
            let Some(&id) = self.id_by_node.get(pod.node.as_str()) else {
                continue;
            };
            self.zones.entry(id).or_default().pods += 1;
            for claim in pod.claim_names() {
                self.id_by_claim
                    .insert((pod.metadata.namespace.clone(), claim), id);
            }
        }
    }

    fn add_volumes(&mut self, cluster: &Cluster) {
        for volume in &cluster.volumes {
            let Some(candidates) = self.candidates_for(volume) else {
                continue;
            };
            let claim = volume
                .spec
                .claim_ref
                .as_ref()
                .map(|claim| (claim.namespace.clone(), claim.name.clone()));
            let id = match candidates[..] {
                [id] => Some(id),
                // With nodes of several accounts, only the node that mounts it tells which is meant.
                _ => claim
                    .and_then(|claim| self.id_by_claim.get(&claim).copied())
                    .filter(|id| candidates.contains(id)),
            };
            match id {
                Some(id) => self.zones.entry(id).or_default().volumes += 1,
                None => self.unplaced.volumes += 1,
            }
        }
    }

    /// The rows that a volume may belong in. `None` where it is tied to no one zone or node.
    fn candidates_for(&self, volume: &Volume) -> Option<Vec<&'a Str>> {
        let reach = volume.reach();
        let only_value = |key: &str| match reach.only_values(key)?[..] {
            [value] => Some(value),
            _ => None,
        };
        if let Some(hostname) = only_value(HOSTNAME) {
            return Some(
                self.id_by_hostname
                    .get(hostname.as_str())
                    .copied()
                    .into_iter()
                    .collect(),
            );
        }
        // CSI drivers have zone keys of their own.
        let keys = reach.requirements().map(|requirement| requirement.key.as_str());
        let zone = [ZONE_ID]
            .into_iter()
            .chain(keys.filter(|key| key.ends_with("zone")))
            .find_map(only_value)?;
        let rows = self
            .zones
            .iter()
            .filter(|(id, presence)| **id == zone || presence.names.contains(zone));
        Some(rows.map(|(id, _)| *id).collect())
    }
}
