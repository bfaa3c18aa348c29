//! Spots the slips behind a requirement that no node meets.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use zonewise_model::matcher::{NAME_FIELD, Operator, Requirement, Selector};
use zonewise_model::{Node, Str, Style, ZoneTable, keys, text};

/// Every label key that nodes carry, with its values.
pub struct Hints<'a> {
    values: BTreeMap<&'a str, HashSet<&'a str>>,
    table: ZoneTable,
}

/// A value that no node has, and that looks like a mistake.
enum ValueSlip<'a> {
    /// A zone in this style, where nodes carry the other.
    Style(Style),
    Misspelling(&'a str),
}

pub fn closest<'a>(
    wanted: &str,
    known: impl IntoIterator<Item = &'a str>,
    most_edits: usize,
) -> Option<&'a str> {
    let wanted = wanted.to_lowercase();
    let near = known
        .into_iter()
        .filter(|known| known.len().abs_diff(wanted.len()) <= most_edits);
    let (edits, best) = near
        .map(|known| (strsim::osa_distance(&wanted, &known.to_lowercase()), known))
        .min()?;
    (edits <= most_edits).then_some(best)
}

fn needing_a_label(selector: &Selector) -> impl Iterator<Item = &Requirement> {
    let all = selector.requirements();
    all.filter(|wanted| !wanted.accepts(None) && wanted.key != NAME_FIELD)
}

/// `m5.large` and `m6.large`, or `pool-a` and `pool-b`, are two things and no slip.
pub fn differ_as_siblings_do(a: &str, b: &str) -> bool {
    let words = |text: &str| -> Vec<String> {
        text.split(|c: char| !c.is_alphabetic())
            .filter(|word| word.len() > 2)
            .map(str::to_lowercase)
            .collect()
    };
    let without_x = |text: &str| text.replace("xlarge", "large");
    !a.eq_ignore_ascii_case(b)
        && a.replace('_', "-") != b.replace('_', "-")
        && words(&without_x(a)) == words(&without_x(b))
}

impl<'a> Hints<'a> {
    pub fn new(nodes: &'a [Node], table: ZoneTable) -> Self {
        let mut values: HashMap<&str, HashSet<&str>> = HashMap::default();
        for (key, value) in nodes.iter().flat_map(|node| node.metadata.labels.iter()) {
            values.entry(key).or_default().insert(value);
        }
        Self {
            values: values.into_iter().collect(),
            table,
        }
    }

    /// Hints for a selector that a person wrote.
    pub fn about(&self, subject: &str, selector: &Selector) -> Vec<String> {
        let hint = |wanted: &Requirement| {
            // That no node has the key is plain from the selector's own reason.
            let has_more_to_say = wanted.key == keys::ZONE_ID || self.similar_key(&wanted.key).is_some();
            let about_key = self.about_key(subject, &wanted.key).filter(|_| has_more_to_say);
            about_key.or_else(|| self.about_values(subject, wanted))
        };
        needing_a_label(selector).filter_map(hint).collect()
    }

    /// Hints for a volume's selector. A driver wrote it, and drivers do not misspell.
    pub fn about_volume(&self, subject: &str, selector: &Selector) -> Vec<String> {
        let hint = |wanted: &Requirement| match self.value_slip(wanted) {
            Some((_, ValueSlip::Style(_))) => self.about_values(subject, wanted),
            _ if !self.lacks(&wanted.key) => None,
            _ if wanted.key == keys::ZONE_ID => self.about_key(subject, &wanted.key),
            _ => Some(format!(
                "{subject} uses the key {}, which no node has",
                wanted.key
            )),
        };
        needing_a_label(selector).filter_map(hint).collect()
    }

    /// A hint for a key that no node has.
    pub fn about_key(&self, subject: &str, key: &str) -> Option<String> {
        self.lacks(key).then(|| match self.similar_key(key) {
            _ if key == keys::ZONE_ID => {
                format!("{subject} uses {key}, which no node has yet: `zonewise run` adds it")
            }
            Some(similar) => {
                format!("{subject} uses the key {key}, which no node has: did you mean {similar}?")
            }
            None => format!("{subject} uses the key {key}, which no node has"),
        })
    }

    /// What was probably meant.
    pub fn correction(&self, wrong: &Requirement) -> Option<Requirement> {
        let key = if self.lacks(&wrong.key) {
            self.similar_key(&wrong.key)?.into()
        } else {
            wrong.key.clone()
        };
        let mut right = Requirement { key, ..wrong.clone() };
        right.values = match self.value_slip(&right) {
            Some((_, ValueSlip::Misspelling(value))) => vec![value.into()],
            Some((_, ValueSlip::Style(_))) => {
                let counterpart = |value: &Str| self.table.counterparts(value).cloned().exactly_one().ok();
                wrong.values.iter().map(counterpart).collect::<Option<_>>()?
            }
            None => wrong.values.clone(),
        };
        (right != *wrong).then_some(right)
    }

    fn lacks(&self, key: &str) -> bool {
        !self.values.is_empty() && !self.values.contains_key(key)
    }

    fn similar_key(&self, key: &str) -> Option<&'a str> {
        if key == keys::ZONE_ID {
            return None;
        }
        let known = || self.values.keys().copied();
        let same_ending = || {
            let alike = known().filter(|known| known.rsplit('/').next() == key.rsplit('/').next());
            alike.min_by_key(|known| strsim::osa_distance(key, known))
        };
        closest(key, known(), (key.len() / 4).min(3)).or_else(same_ending)
    }

    fn value_slip<'r>(&self, wanted: &'r Requirement) -> Option<(&'r Str, ValueSlip<'a>)> {
        let carried = self.values.get(wanted.key.as_str())?;
        if wanted.operator != Operator::In
            || wanted.values.iter().any(|value| carried.contains(value.as_str()))
        {
            return None;
        }
        let slip = |value: &Str| match self.table.style_of(value) {
            Some(style) => {
                let is_carried = |style| {
                    carried
                        .iter()
                        .any(|held| self.table.style_of(held) == Some(style))
                };
                (!is_carried(style) && is_carried(style.other())).then_some(ValueSlip::Style(style))
            }
            None if wanted.key == keys::HOSTNAME => None,
            None => {
                let others = carried
                    .iter()
                    .copied()
                    .filter(|held| !differ_as_siblings_do(value, held));
                closest(value, others, (value.len() / 4).min(2)).map(ValueSlip::Misspelling)
            }
        };
        wanted.values.iter().find_map(|value| Some((value, slip(value)?)))
    }

    fn about_values(&self, subject: &str, wanted: &Requirement) -> Option<String> {
        let key = &wanted.key;
        Some(match self.value_slip(wanted)? {
            (value, ValueSlip::Misspelling(similar)) => {
                format!("{subject} wants {key}={value}, which no node has: did you mean {similar}?")
            }
            (value, ValueSlip::Style(style)) => {
                let what = if style == Style::Name { "name" } else { "ID" };
                let other = text::list(self.table.counterparts(value), 3);
                let cure = if other.is_empty() {
                    other
                } else {
                    format!(": that zone is {other} there")
                };
                format!(
                    "{subject} uses the zone {what} {value}, but nodes carry zone {} under {key}{cure}",
                    style.other().plural()
                )
            }
        })
    }
}
