//! Imagines a new node in each zone.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::format_smolstr;

use crate::keys::{BETA, BETA_REGION, EBS_ZONE, HOSTNAME, REGION, ZONAL, ZONE, ZONE_ID};
use crate::labelling::Survey;
use crate::matcher::Selector;
use crate::model::Labels;
use crate::{Str, Style};

/// A zone that a node could be added to.
pub(super) struct Candidate {
    pub zone: Str,
    pub ids: Vec<Str>,
    /// The ways in which a new node there could be labelled.
    pub labelings: Vec<Labels>,
}

/// What existing nodes show about how zones are labelled.
pub(super) struct ZoneFacts<'a> {
    survey: &'a Survey<'a>,
    /// Each node's zone.
    pub of_node: Vec<Option<&'a str>>,
    regions: BTreeMap<&'a str, Option<&'a Str>>,
    /// Other keys that repeat the zone's name on every node, as CSI drivers' own keys do.
    aliases: Vec<&'a Str>,
    some_lack_beta: bool,
}

impl<'a> ZoneFacts<'a> {
    pub fn new(survey: &'a Survey<'a>) -> Self {
        let of_node: Vec<Option<&str>> =
            survey.nodes.iter().map(|(node, location)| survey.zone_of(node, location)).collect();
        let mut regions: BTreeMap<&str, _> =
            survey.table.iter().map(|zone| (zone.name.as_str(), zone.region.as_ref())).collect();
        let mut repeats_name = BTreeMap::new();
        for ((node, _), zone) in survey.nodes.iter().zip(&of_node) {
            let Some(zone) = zone else { continue };
            let region = regions.entry(zone).or_default();
            *region = region.or(node.region());
            for (key, value) in node
                .metadata
                .labels
                .iter()
                .filter(|(key, _)| key.ends_with("zone") && !ZONAL.contains(&key.as_str()))
            {
                *repeats_name.entry(key).or_insert(true) &= value == zone;
            }
        }
        Self {
            aliases: repeats_name.into_iter().filter_map(|(key, always)| always.then_some(key)).collect(),
            some_lack_beta: survey.nodes.is_empty()
                || survey.nodes.iter().any(|(node, _)| node.label(BETA).is_none()),
            survey,
            of_node,
            regions,
        }
    }

    /// Every zone that the table, the nodes or `selectors` mention, by name.
    pub fn candidates(&self, selectors: &[Selector]) -> Vec<Candidate> {
        let is_zonal = |key: &Str| ZONAL.contains(&key.as_str()) || self.aliases.contains(&key);
        let requirements = selectors
            .iter()
            .flat_map(Selector::requirements)
            .filter(|requirement| is_zonal(&requirement.key));
        let mentioned = requirements.flat_map(|requirement| &requirement.values).map(Str::as_str);
        let unknown = mentioned.filter(|value| !value.is_empty() && !self.survey.table.knows(value));
        let zones: BTreeSet<&str> = self.regions.keys().copied().chain(unknown).collect();
        zones.into_iter().map(|zone| self.candidate(zone)).collect()
    }

    fn candidate(&self, zone: &str) -> Candidate {
        let table = &self.survey.table;
        let ids: Vec<Str> = table.named(Style::Name, zone).map(|known| known.id.clone()).collect();
        // A stand-in that no selector names: what is unknown must not match by luck.
        let unknown = format_smolstr!("<{zone}>");
        let pairs: Vec<(Str, Str)> = match table.style_of(zone) {
            _ if !ids.is_empty() => ids.iter().map(|id| (zone.into(), id.clone())).collect(),
            Some(Style::Id) => vec![(unknown, zone.into())],
            _ => vec![(zone.into(), unknown)],
        };
        let region = self.regions.get(zone).copied().flatten();
        let mut labelings = Vec::new();
        for (name, id) in pairs {
            let standard =
                if self.survey.policy.style() == Some(Style::Id) { id.clone() } else { name.clone() };
            let own = [
                (ZONE, standard.clone()),
                (ZONE_ID, id),
                (EBS_ZONE, name.clone()),
                (HOSTNAME, "<new>".into()),
            ];
            let labels = Labels::from_iter(own)
                .with(self.aliases.iter().map(|key| ((*key).clone(), name.clone())))
                .with(region.map(|region| (REGION, region.clone())));
            labelings.push(
                labels.with([(BETA, standard)]).with(region.map(|region| (BETA_REGION, region.clone()))),
            );
            labelings.extend(self.some_lack_beta.then_some(labels));
        }
        Candidate { zone: zone.into(), ids, labelings }
    }
}
