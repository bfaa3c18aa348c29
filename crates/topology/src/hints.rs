//! Spots the slips behind a requirement that no node meets.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use crate::matcher::{NAME_FIELD, Operator, Requirement, Selector};
use crate::model::Node;
use crate::{Style, ZoneTable, keys, text};

/// Every label key that nodes carry, with its values.
pub(crate) struct Hints<'a> {
    values: BTreeMap<&'a str, HashSet<&'a str>>,
    table: &'a ZoneTable,
}

fn closest<'a>(wanted: &str, known: impl IntoIterator<Item = &'a str>, most_edits: usize) -> Option<&'a str> {
    let wanted = wanted.to_lowercase();
    let near = known.into_iter().filter(|known| known.len().abs_diff(wanted.len()) <= most_edits);
    let (edits, best) =
        near.map(|known| (strsim::osa_distance(&wanted, &known.to_lowercase()), known)).min()?;
    (edits <= most_edits).then_some(best)
}

impl<'a> Hints<'a> {
    pub fn new(nodes: &'a [Node], table: &'a ZoneTable) -> Self {
        let mut values: HashMap<&str, HashSet<&str>> = HashMap::default();
        for (key, value) in nodes.iter().flat_map(|node| node.metadata.labels.iter()) {
            values.entry(key).or_default().insert(value);
        }
        Self { values: values.into_iter().collect(), table }
    }

    pub fn about(&self, subject: &str, selector: &Selector) -> Vec<String> {
        let needs_label = |wanted: &&Requirement| !wanted.accepts(None) && wanted.key != NAME_FIELD;
        let hint = |wanted: &Requirement| {
            self.about_key(subject, &wanted.key).or_else(|| self.about_values(subject, wanted))
        };
        selector.requirements().filter(needs_label).filter_map(hint).collect()
    }

    /// A hint for a key that no node has.
    pub fn about_key(&self, subject: &str, key: &str) -> Option<String> {
        if self.values.is_empty() || self.values.contains_key(key) {
            return None;
        }
        let last_part = |key: &'_ str| key.rsplit('/').next().map(str::to_owned);
        let same_ending = || {
            self.values
                .keys()
                .copied()
                .filter(|known| last_part(known) == last_part(key))
                .min_by_key(|known| strsim::osa_distance(key, known))
        };
        let similar = closest(key, self.values.keys().copied(), (key.len() / 4).min(3)).or_else(same_ending);
        Some(match similar {
            _ if key == keys::ZONE_ID => {
                format!("{subject} uses {key}, which no node has yet: `zonewise run` adds it")
            }
            Some(similar) => {
                format!("{subject} uses the key {key}, which no node has: did you mean {similar}?")
            }
            None => format!("{subject} uses the key {key}, which no node has"),
        })
    }

    fn about_values(&self, subject: &str, wanted: &Requirement) -> Option<String> {
        let (key, carried) = self.values.get_key_value(wanted.key.as_str())?;
        if wanted.operator != Operator::In
            || wanted.values.iter().any(|value| carried.contains(value.as_str()))
        {
            return None;
        }
        wanted.values.iter().find_map(|value| match self.table.style_of(value) {
            Some(style) => {
                if !carried.iter().all(|held| self.table.style_of(held) != Some(style)) {
                    return None;
                }
                carried.iter().find(|held| self.table.style_of(held).is_some())?;
                let what = if style == Style::Name { "name" } else { "ID" };
                let other = text::list(self.table.counterparts(value), 3);
                let cure = if other.is_empty() { other } else { format!(": that zone is {other} there") };
                Some(format!(
                    "{subject} uses the zone {what} {value}, but nodes carry zone {} under {key}{cure}",
                    style.other().plural()
                ))
            }
            None if *key == keys::HOSTNAME => None,
            None => {
                let similar = closest(value, carried.iter().copied(), (value.len() / 4).min(2))?;
                Some(format!("{subject} wants {key}={value}, which no node has: did you mean {similar}?"))
            }
        })
    }
}
