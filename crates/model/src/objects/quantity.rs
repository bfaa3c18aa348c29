use std::fmt;
use std::ops::{Add, Mul, Sub};
use std::str::FromStr;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Labels;

/// Amounts by resource name.
pub type Resources = Labels<Quantity>;

impl Resources {
    /// Zero where it is not listed.
    pub fn amount(&self, resource: &str) -> Quantity {
        self.get(resource).copied().unwrap_or_default()
    }
}

/// A Kubernetes quantity, rounded up to thousandths as the API server does.
///
/// ```
/// use zonewise_model::Quantity;
/// assert_eq!("0.5Gi".parse::<Quantity>(), "536870912".parse());
/// assert_eq!("1.5".parse::<Quantity>().unwrap().to_string(), "1500m");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Quantity(i128);

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

impl Quantity {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(1000);
    /// Kubernetes caps quantities here, which also keeps our sums from overflowing.
    const MAX: u128 = i64::MAX as u128 * 1000;

    /// As the scheduler counts `resource`: in whole numbers, rounded up, for everything but CPU.
    #[must_use]
    pub fn as_counted(self, resource: &str) -> Self {
        if resource == "cpu" {
            self
        } else {
            Self((self.0 + 999).div_euclid(1000) * 1000)
        }
    }

    /// Rounded down to whole mebibytes, where it is a long run of digits that nobody could read.
    #[must_use]
    pub fn readable(self) -> Self {
        const MEBIBYTE: i128 = 1000 << 20;
        let is_round = self.0 % MEBIBYTE == 0 || self.0 % 1_000_000_000 == 0;
        if is_round || self.0 < 16 * MEBIBYTE {
            self
        } else {
            Self(self.0 / MEBIBYTE * MEBIBYTE)
        }
    }

    /// Up to whole gibibytes for memory and storage, and else to a whole number.
    #[must_use]
    pub fn rounded_up(self, resource: &str) -> Self {
        let unit = if matches!(resource, "memory" | "ephemeral-storage") {
            1000 << 30
        } else {
            1000
        };
        Self((self.0 + unit - 1).div_euclid(unit) * unit)
    }

    /// Rounded down.
    pub fn whole(self) -> i64 {
        (self.0 / 1000) as i64
    }

    /// `1.5`, where [`fmt::Display`] gives `1500m`.
    pub fn decimal(self) -> String {
        (self.0 as f64 / 1000.0).to_string()
    }

    #[must_use]
    pub fn times(self, factor: Self) -> Self {
        Self(self.0.saturating_mul(factor.0) / 1000)
    }

    pub fn per_mille_of(self, whole: Self) -> i64 {
        (self.0 * 1000 / whole.0.max(1)).clamp(0, i32::MAX.into()) as i64
    }

    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (number, suffix) = unsigned.split_at(
            unsigned
                .find(|c: char| !c.is_ascii_digit() && c != '.')
                .unwrap_or(unsigned.len()),
        );
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 {
            return None;
        }
        let push_digit =
            |sum: u128, digit: char| sum.checked_mul(10)?.checked_add(digit.to_digit(10)?.into());
        let digits = whole.chars().chain(fraction.chars()).try_fold(0, push_digit)?;
        let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
        let (factor, exponent) = match (position(&BINARY), position(&DECIMAL)) {
            (Some(index), _) => (1024u128.pow(index as u32 + 1), 0),
            (_, Some(index)) => (1, 3 * index as i32 - 9),
            _ => (1, suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into()),
        };
        let shift = exponent + 3 - i32::try_from(fraction.len()).ok()?;
        let (scaled, power) = (
            digits.saturating_mul(factor),
            10u128.saturating_pow(shift.unsigned_abs()),
        );
        let thousandths = if shift >= 0 {
            scaled.saturating_mul(power)
        } else {
            scaled.div_ceil(power)
        };
        let size = thousandths.min(Self::MAX) as i128;
        Some(Self(if text.starts_with('-') { -size } else { size }))
    }
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text.trim()).ok_or_else(|| format!("{text:?} is not a quantity such as 500m or 2Gi"))
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 % 1000 != 0 {
            return write!(f, "{}m", self.0);
        }
        let whole = self.0 / 1000;
        let binary = BINARY
            .iter()
            .zip(1..)
            .map(|(suffix, power)| (1024i128.pow(power), *suffix));
        let decimal = DECIMAL[4..]
            .iter()
            .zip(1..)
            .map(|(suffix, power)| (1000i128.pow(power), *suffix));
        let exact = binary
            .chain(decimal)
            .filter(|(unit, _)| whole != 0 && whole % unit == 0);
        let (unit, suffix) = exact.max().unwrap_or((1, ""));
        write!(f, "{}{suffix}", whole / unit)
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Mul<usize> for Quantity {
    type Output = Self;

    fn mul(self, count: usize) -> Self {
        Self(self.0 * count as i128)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextOrNumber;
        impl Visitor<'_> for TextOrNumber {
            type Value = Quantity;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a quantity such as 500m or 2Gi")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
                text.parse().map_err(E::custom)
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }
        }
        deserializer.deserialize_any(TextOrNumber)
    }
}
