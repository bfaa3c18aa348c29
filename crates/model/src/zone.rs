//! Zones, and the table that pairs their names with their IDs.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Str;

/// The two ways to write a zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Style {
    /// `us-east-1a`: a different place in each account.
    Name,
    /// `use1-az6`: the same place in all accounts.
    Id,
}

impl Style {
    /// The style that this one is not.
    pub fn other(self) -> Self {
        match self {
            Self::Name => Self::Id,
            Self::Id => Self::Name,
        }
    }

    /// `name` or `id`, as in flags and stored state.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Name => "name",
            Self::Id => "id",
        }
    }

    /// `names` or `IDs`, as in a sentence.
    pub fn plural(self) -> &'static str {
        match self {
            Self::Name => "names",
            Self::Id => "IDs",
        }
    }

    /// Tells AWS zones from other values, such as racks, by their shape. It never says which zone.
    ///
    /// ```
    /// use zonewise_model::Style;
    /// assert_eq!(Style::by_shape("us-west-2-lax-1a"), Some(Style::Name));
    /// assert_eq!(Style::by_shape("use1-wl1-bos-wlz1"), Some(Style::Id));
    /// assert_eq!(Style::by_shape("rack-7"), None);
    /// ```
    pub fn by_shape(value: &str) -> Option<Self> {
        if !crate::labels::is_valid_value(value) {
            return None;
        }
        let parts: Vec<&str> = value.split('-').collect();
        fn numbered(part: &str) -> Option<&str> {
            let word = part.trim_end_matches(|c: char| c.is_ascii_digit());
            (word.len() < part.len()).then_some(word)
        }
        if numbered(parts[0]).is_some_and(|region| region.len() >= 3)
            && matches!(parts[1..].last().copied().and_then(numbered), Some("az" | "wlz"))
        {
            return Some(Self::Id);
        }
        let is_direction = |part: &&str| {
            ["east", "west", "north", "south", "central"]
                .iter()
                .any(|d| part.ends_with(d))
        };
        let after_direction = &parts[parts.iter().skip(1).position(is_direction)? + 2..];
        let number = after_direction
            .first()
            .filter(|part| part.starts_with(|c: char| c.is_ascii_digit()))?;
        let goes_beyond_region =
            after_direction.len() > 1 || number.ends_with(|c: char| c.is_ascii_lowercase());
        goes_beyond_region.then_some(Self::Name)
    }
}

/// A zone as one account sees it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Zone {
    /// Such as `us-east-1a`.
    pub name: Str,
    /// Such as `use1-az6`.
    pub id: Str,
    /// Such as `us-east-1`, where the source said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<Str>,
}

impl Zone {
    /// A zone of no stated region.
    pub fn new(name: impl Into<Str>, id: impl Into<Str>) -> Self {
        Self {
            name: name.into(),
            id: id.into(),
            region: None,
        }
    }

    /// The zone, written in `style`.
    pub fn written(&self, style: Style) -> &Str {
        match style {
            Style::Name => &self.name,
            Style::Id => &self.id,
        }
    }

    /// Whether every part can be a label's value, and name and ID are not swapped.
    pub fn is_well_formed(&self) -> bool {
        [&self.name, &self.id]
            .into_iter()
            .chain(&self.region)
            .all(|part| crate::labels::is_valid_value(part))
            && Style::by_shape(&self.name) != Some(Style::Id)
            && Style::by_shape(&self.id) != Some(Style::Name)
            && self.name != self.id
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.id)
    }
}

/// Sorted (name, ID) pairs. Across accounts, one name has several IDs and one ID several names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ZoneTable(BTreeSet<Zone>);

impl ZoneTable {
    /// Adds a pair. Of two equal pairs, the one that knows its region stays.
    pub fn insert(&mut self, zone: Zone) {
        let known = self
            .named(Style::Name, &zone.name)
            .find(|known| known.id == zone.id)
            .cloned();
        match known {
            Some(known) if known.region.is_some() => {}
            Some(known) => {
                self.0.remove(&known);
                self.0.insert(zone);
            }
            None => drop(self.0.insert(zone)),
        }
    }

    /// Every pair, by name.
    pub fn iter(&self) -> impl Iterator<Item = &Zone> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The pairs that are written `value` in `style`.
    pub fn named<'a>(&'a self, style: Style, value: &str) -> impl Iterator<Item = &'a Zone> {
        self.iter().filter(move |zone| zone.written(style) == value)
    }

    /// The other way to write `value`: one answer for each account that disagrees.
    pub fn counterparts<'a>(&'a self, value: &str) -> impl Iterator<Item = &'a Str> {
        let ids = self.named(Style::Name, value).map(|zone| &zone.id);
        ids.chain(self.named(Style::Id, value).map(|zone| &zone.name))
    }

    /// Whether `value` is a name or an ID in this table.
    pub fn knows(&self, value: &str) -> bool {
        self.counterparts(value).next().is_some()
    }

    /// The style of `value` by this table, else by its shape. `None` for a value that is no zone.
    pub fn style_of(&self, value: &str) -> Option<Style> {
        let listed = [Style::Name, Style::Id]
            .into_iter()
            .find(|style| self.named(*style, value).next().is_some());
        listed.or_else(|| Style::by_shape(value))
    }
}

impl Extend<Zone> for ZoneTable {
    fn extend<I: IntoIterator<Item = Zone>>(&mut self, zones: I) {
        zones.into_iter().for_each(|zone| self.insert(zone));
    }
}

impl FromIterator<Zone> for ZoneTable {
    fn from_iter<I: IntoIterator<Item = Zone>>(zones: I) -> Self {
        let mut table = Self::default();
        table.extend(zones);
        table
    }
}
