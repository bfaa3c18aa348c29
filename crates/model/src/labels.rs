use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Str;

/// A small immutable map that is cheap to share: the pods of one workload hold a single copy.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Labels<V = Str>(Option<Arc<[(Str, V)]>>);

impl<V> Labels<V> {
    pub fn get(&self, key: &str) -> Option<&V> {
        // Most keys differ in length, which makes a scan quicker than a binary search.
        self.pairs()
            .iter()
            .find(|(candidate, _)| candidate == key)
            .map(|(_, value)| value)
    }

    /// The pairs, by key.
    pub fn iter(&self) -> impl Iterator<Item = (&Str, &V)> {
        self.pairs().iter().map(|(key, value)| (key, value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    fn pairs(&self) -> &[(Str, V)] {
        self.0.as_deref().unwrap_or_default()
    }

    /// Of two pairs with one key, the first stays.
    fn from_pairs(mut pairs: Vec<(Str, V)>) -> Self {
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        pairs.dedup_by(|a, b| a.0 == b.0);
        Self((!pairs.is_empty()).then(|| pairs.into()))
    }
}

impl<V: Clone> Labels<V> {
    /// A copy with `changes` set.
    #[must_use]
    pub fn with(&self, changes: impl IntoIterator<Item = (impl Into<Str>, impl Into<V>)>) -> Self {
        let changes = changes.into_iter().map(|(key, value)| (key.into(), value.into()));
        Self::from_pairs(changes.chain(self.pairs().iter().cloned()).collect())
    }

    /// A copy with the `defaults` whose keys it lacks.
    #[must_use]
    pub fn or(&self, defaults: &Self) -> Self {
        Self::from_pairs([self.pairs(), defaults.pairs()].concat())
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        *self = Self::from_pairs(
            self.pairs()
                .iter()
                .filter(|(key, _)| keep(key))
                .cloned()
                .collect(),
        );
    }
}

impl Labels {
    /// The value under `key`, unless it is empty.
    pub fn value(&self, key: &str) -> Option<&Str> {
        self.get(key).filter(|value| !value.is_empty())
    }
}

impl<V> Default for Labels<V> {
    fn default() -> Self {
        Self(None)
    }
}

impl<K: Into<Str>, T: Into<V>, V> FromIterator<(K, T)> for Labels<V> {
    fn from_iter<I: IntoIterator<Item = (K, T)>>(pairs: I) -> Self {
        Self::from_pairs(
            pairs
                .into_iter()
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        )
    }
}

impl<V: Serialize> Serialize for Labels<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de, V: Deserialize<'de> + Default> Deserialize<'de> for Labels<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Pairs<V>(PhantomData<V>);
        impl<'de, V: Deserialize<'de> + Default> Visitor<'de> for Pairs<V> {
            type Value = Labels<V>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Labels<V>, A::Error> {
                let mut pairs = Vec::new();
                while let Some((key, value)) = map.next_entry::<Str, Option<V>>()? {
                    pairs.push((key, value.unwrap_or_default()));
                }
                // Of a key that is given twice, the later counts.
                pairs.reverse();
                Ok(Labels::from_pairs(pairs))
            }
        }
        deserializer.deserialize_map(Pairs(PhantomData))
    }
}

/// The most bytes in a value, or in a part of a key.
pub const LONGEST: usize = 63;

/// Whether `text` has bytes that `at_ends` accepts at its ends, and those or `between` inside.
pub fn is_word(text: &str, at_ends: fn(&u8) -> bool, between: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.len() <= LONGEST
        && bytes.first().is_some_and(at_ends)
        && bytes.last().is_some_and(at_ends)
        && bytes.iter().all(|byte| at_ends(byte) || between.contains(byte))
}

/// Whether `value` can be a label's value, or a CSI segment's.
pub fn is_valid_value(value: &str) -> bool {
    is_word(value, u8::is_ascii_alphanumeric, b"-_.")
}
