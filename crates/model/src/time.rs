//! Moments, as Kubernetes records them.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Str;

/// Whole seconds since 1970. The default is a moment that is not known, and comes before all others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Time(i64);

impl Time {
    pub fn from_unix(seconds: i64) -> Self {
        Self(seconds)
    }

    /// Text that is no timestamp, as in a file written by hand, is not known.
    pub fn parse(text: &str) -> Self {
        match text {
            "" => Self::default(),
            _ => Self(text.parse().map_or(0, jiff::Timestamp::as_second)),
        }
    }

    pub fn is_known(self) -> bool {
        self != Self::default()
    }

    /// `None` unless both are known.
    pub fn seconds_since(self, earlier: Self) -> Option<i64> {
        (self.is_known() && earlier.is_known()).then(|| self.0.saturating_sub(earlier.0))
    }

    pub(crate) fn less(self, seconds: i64) -> Self {
        Self(self.0.saturating_sub(seconds.max(0)).max(0))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&jiff::Timestamp::from_second(self.0).unwrap_or_default())
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Str::deserialize(deserializer).map(|text| Self::parse(&text))
    }
}
