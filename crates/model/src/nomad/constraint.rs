//! What a constraint asks of a node.

use std::cmp::Ordering;
use std::fmt;

use regex_lite::Regex;

use super::version::{Dialect, Range, Version};
use super::{Constraint, Node};

/// The targets that are no attribute and no meta key.
pub const NODE_TARGETS: [&str; 5] = [
    "${node.unique.id}",
    "${node.unique.name}",
    DATACENTER,
    "${node.class}",
    "${node.pool}",
];
pub const DATACENTER: &str = "${node.datacenter}";

pub fn is_target(side: &str) -> bool {
    side.starts_with("${")
}

/// `rack`, for `${meta.rack}` and the prefix `meta`.
pub fn key_of<'a>(target: &'a str, prefix: &str) -> Option<&'a str> {
    let key = target
        .strip_prefix("${")?
        .strip_prefix(prefix)?
        .strip_prefix('.')?;
    Some(key.strip_suffix('}').unwrap_or(key))
}

/// One side of a constraint on this node. A target that Nomad does not know is simply not set.
pub fn resolve<'a>(side: &'a str, node: &'a Node) -> Option<&'a str> {
    match side {
        _ if !is_target(side) => Some(side),
        "${node.unique.id}" => Some(&node.id),
        "${node.unique.name}" => Some(&node.name),
        DATACENTER => Some(&node.datacenter),
        "${node.class}" => Some(&node.node_class),
        "${node.pool}" => Some(node.pool()),
        _ => match key_of(side, "attr") {
            Some(key) => node.attributes.get(key).map(AsRef::as_ref),
            None => node.meta.get(key_of(side, "meta")?).map(AsRef::as_ref),
        },
    }
}

/// An operator with its right side, read once for all nodes.
enum Test<'a> {
    Equal(&'a str),
    Order(fn(Ordering) -> bool, &'a str),
    Version(Range<'a>),
    Regex(Regex),
    Unjudged,
    ContainsAll(&'a str),
    ContainsAny(&'a str),
}

impl<'a> Test<'a> {
    /// A fault completes "the constraint ...".
    fn new(operand: &str, right: &'a str) -> Result<Self, &'static str> {
        let range = |dialect| {
            Range::parse(right, dialect)
                .map(Self::Version)
                .ok_or("has no valid range of versions")
        };
        Ok(match operand {
            "" | "=" | "==" | "is" => Self::Equal(right),
            "<" => Self::Order(Ordering::is_lt, right),
            "<=" => Self::Order(Ordering::is_le, right),
            ">" => Self::Order(Ordering::is_gt, right),
            ">=" => Self::Order(Ordering::is_ge, right),
            "version" => range(Dialect::Version)?,
            "semver" => range(Dialect::Semver)?,
            "regexp" if is_beyond_us(right) => Self::Unjudged,
            "regexp" => {
                Self::Regex(Regex::new(right).map_err(|_| "has a regular expression that cannot be read")?)
            }
            "set_contains" | "set_contains_all" => Self::ContainsAll(right),
            "set_contains_any" => Self::ContainsAny(right),
            _ => return Err("has an operator that Nomad does not know"),
        })
    }

    fn accepts(&self, left: &str) -> bool {
        let contains = |wanted: &str| left.split(',').any(|item| item.trim() == wanted.trim());
        match self {
            Self::Equal(right) => left == *right,
            Self::Order(holds, right) => compare(left, right).is_some_and(holds),
            Self::Version(range) => Version::parse(left).is_some_and(|version| range.contains(&version)),
            Self::Regex(regex) => regex.is_match(left),
            Self::Unjudged => true,
            Self::ContainsAll(right) => right.split(',').all(contains),
            Self::ContainsAny(right) => right.split(',').any(contains),
        }
    }
}

/// Go has Unicode classes and quoted text, and our regular expressions have neither.
fn is_beyond_us(pattern: &str) -> bool {
    [r"\p", r"\P", r"\Q"]
        .iter()
        .any(|escape| pattern.contains(escape))
        && Regex::new(pattern).is_err()
}

/// As integers, else as floats, else as text.
fn compare(left: &str, right: &str) -> Option<Ordering> {
    if let (Ok(left), Ok(right)) = (left.parse::<i64>(), right.parse::<i64>()) {
        return Some(left.cmp(&right));
    }
    match (left.parse::<f64>(), right.parse::<f64>()) {
        (Ok(left), Ok(right)) => left.partial_cmp(&right),
        _ => Some(left.cmp(right)),
    }
}

impl Constraint {
    /// Whether a node meets it. `distinct_hosts` and `distinct_property` are not for this.
    pub fn matcher(&self) -> impl Fn(&Node) -> bool {
        let fixed = (!is_target(&self.right)).then(|| Test::new(&self.operand, &self.right).ok());
        move |node| {
            let (left, right) = (resolve(&self.left, node), resolve(&self.right, node));
            match (self.operand.as_str(), left, right, &fixed) {
                ("is_set", ..) => left.is_some(),
                ("is_not_set", ..) => left.is_none(),
                ("!=" | "not", ..) => left.unwrap_or_default() != right.unwrap_or_default(),
                (_, Some(left), _, Some(fixed)) => fixed.as_ref().is_some_and(|test| test.accepts(left)),
                (operand, Some(left), Some(right), None) => {
                    Test::new(operand, right).is_ok_and(|test| test.accepts(left))
                }
                _ => false,
            }
        }
    }

    /// Why no node can meet it, whatever it has.
    pub fn fault(&self) -> Option<&'static str> {
        let needs_no_test = matches!(self.operand.as_str(), "is_set" | "is_not_set" | "!=" | "not");
        Test::new(&self.operand, &self.right)
            .err()
            .filter(|_| !needs_no_test && !is_target(&self.right))
    }

    /// Whether every node that has its target is taken to meet it.
    pub fn is_unjudged(&self) -> bool {
        self.operand == "regexp" && is_beyond_us(&self.right)
    }

    pub fn is_equality(&self) -> bool {
        matches!(self.operand.as_str(), "" | "=" | "==" | "is") && !is_target(&self.right)
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operand = if self.operand.is_empty() {
            "="
        } else {
            &self.operand
        };
        f.write_str([&self.left, operand, &self.right].join(" ").trim())
    }
}
