//! Versions and ranges, as Nomad's `version` and `semver` operators read them.
//!
//! The semver crate would refuse what nodes really report, such as `v1.5` and `5.15.0-105-generic`.

use std::cmp::Ordering;

use super::Nomad;

/// Such as `v1.10.0-beta.1+ent`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version<'a> {
    /// At least three: missing ones are 0.
    numbers: Vec<i64>,
    /// How many of them were written.
    written: usize,
    /// Empty for a release.
    prerelease: &'a str,
}

/// The operator that a range belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// It has `~>`, and a pre-release is in order only with pre-releases of the same version.
    Version,
    /// A pre-release is simply less than its release, and needs its `-`.
    Semver,
}

fn is_identifiers(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '~';
    text.split('.')
        .all(|part| !part.is_empty() && part.chars().all(is_allowed))
}

impl<'a> Version<'a> {
    /// Reads a node's version.
    pub fn parse(text: &'a str) -> Option<Self> {
        Self::parse_in(text, Dialect::Version)
    }

    fn parse_in(text: &'a str, dialect: Dialect) -> Option<Self> {
        let text = match text.split_once('+') {
            Some((text, build)) => is_identifiers(build).then_some(text)?,
            None => text,
        };
        let text = text.strip_prefix('v').unwrap_or(text);
        let (numbers, rest) = text.split_at(
            text.find(|c: char| !c.is_ascii_digit() && c != '.')
                .unwrap_or(text.len()),
        );
        let prerelease = match rest.strip_prefix('-').filter(|after| is_identifiers(after)) {
            Some(after) => after,
            None if rest.is_empty() || (dialect == Dialect::Version && is_identifiers(rest)) => rest,
            None => return None,
        };
        let mut numbers: Vec<i64> = numbers
            .split('.')
            .map(|number| number.parse().ok())
            .collect::<Option<_>>()?;
        let written = numbers.len();
        numbers.resize(written.max(3), 0);
        Some(Self {
            numbers,
            written,
            prerelease,
        })
    }

    /// Not `Ord`: with a fourth number on one side, Nomad passes over pre-releases, which is not transitive.
    pub fn compare(&self, other: &Self) -> Ordering {
        if self.numbers != other.numbers {
            let number =
                |version: &Self, position: usize| version.numbers.get(position).copied().unwrap_or(0);
            let positions = 0..self.numbers.len().max(other.numbers.len());
            return positions
                .clone()
                .map(|at| number(self, at))
                .cmp(positions.map(|at| number(other, at)));
        }
        match (self.prerelease, other.prerelease) {
            (ours, theirs) if ours.is_empty() || theirs.is_empty() => ours.is_empty().cmp(&theirs.is_empty()),
            (ours, theirs) => compare_prereleases(ours, theirs),
        }
    }
}

/// Numbers come before words. Unlike in Semantic Versioning, `rc` is later than `rc.a`.
fn compare_prereleases(ours: &str, theirs: &str) -> Ordering {
    let (mut ours, mut theirs) = (ours.split('.'), theirs.split('.'));
    loop {
        let number = |part: &str| part.parse::<i64>().ok();
        let against_the_end = |part| {
            if number(part).is_some() {
                Ordering::Greater
            } else {
                Ordering::Less
            }
        };
        let order = match (ours.next(), theirs.next()) {
            (None, None) => return Ordering::Equal,
            (Some(ours), None) => against_the_end(ours),
            (None, Some(theirs)) => against_the_end(theirs).reverse(),
            (Some(ours), Some(theirs)) => match (number(ours), number(theirs)) {
                (Some(ours), Some(theirs)) => ours.cmp(&theirs),
                (None, None) => ours.cmp(theirs),
                (ours, theirs) => ours.is_none().cmp(&theirs.is_none()),
            },
        };
        if order.is_ne() {
            return order;
        }
    }
}

/// Such as `>= 1.9, < 2.0`.
#[derive(Clone, Debug)]
pub struct Range<'a> {
    dialect: Dialect,
    bounds: Vec<(&'static str, Version<'a>)>,
}

impl<'a> Range<'a> {
    /// `None` where Nomad cannot read it either, and so takes no node.
    pub fn parse(text: &'a str, dialect: Dialect) -> Option<Self> {
        let bound = |text: &'a str| {
            let text = text.trim_ascii();
            let operator = ["~>", ">=", "<=", "!=", ">", "<", "=", ""]
                .into_iter()
                .find(|sign| text.starts_with(sign))?;
            let version = Version::parse_in(text[operator.len()..].trim_ascii(), dialect)?;
            (operator != "~>" || dialect == Dialect::Version).then_some((operator, version))
        };
        Some(Self {
            dialect,
            bounds: text.split(',').map(bound).collect::<Option<_>>()?,
        })
    }

    /// Whether `version` is within every bound.
    pub fn contains(&self, version: &Version<'_>) -> bool {
        self.bounds.iter().all(|(operator, bound)| {
            let order = version.compare(bound);
            let is_comparable = self.dialect == Dialect::Semver
                || version.prerelease.is_empty()
                || (!bound.prerelease.is_empty() && version.numbers == bound.numbers);
            match *operator {
                "" | "=" => order.is_eq(),
                "!=" => order.is_ne(),
                _ if !is_comparable => false,
                ">" => order.is_gt(),
                ">=" => order.is_ge(),
                "<" => order.is_lt(),
                "<=" => order.is_le(),
                _ => order.is_ge() && is_in_series(version, bound),
            }
        })
    }
}

/// `~>` lets only the last written number grow.
fn is_in_series(version: &Version<'_>, bound: &Version<'_>) -> bool {
    let last = bound.numbers.len() - 1;
    version.prerelease.is_empty() == bound.prerelease.is_empty()
        && version
            .numbers
            .get(last)
            .is_some_and(|number| *number >= bound.numbers[last])
        && version.numbers.starts_with(&bound.numbers[..bound.written - 1])
}

/// Servers are never older than their clients. `None` where no node shows its version.
fn has_client_of(nomad: &Nomad, least: [i64; 3]) -> Option<bool> {
    let versions = nomad
        .nodes
        .values()
        .filter_map(|node| Version::parse(node.nomad_version()));
    versions.map(|version| version.numbers[..] >= least[..]).max()
}

/// Whether the servers are known to take a node that has more CSI segments than a volume asks for.
pub fn takes_subsets(nomad: &Nomad) -> bool {
    has_client_of(nomad, [1, 9, 4]) == Some(true)
}

/// Whether the servers are taken to imply constraints on CNI plugins.
pub fn checks_cni_plugins(nomad: &Nomad) -> bool {
    has_client_of(nomad, [1, 8, 0]) != Some(false)
}
