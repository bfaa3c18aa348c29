//! The CSI specification's rules for segment keys and values.

use std::collections::BTreeMap;

use zonewise_model::labels::{LONGEST, is_valid_value, is_word};
use zonewise_model::{Labels, Str};

/// A way in which segments break the CSI specification.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages describe the variants")]
pub enum Violation {
    #[error(
        "the name in key {0:?} must be 1 to 63 letters, digits, `-`, `_` or `.`, with a letter or digit at each end"
    )]
    KeyName(Str),
    #[error("the prefix of key {0:?} must be a lower-case domain name of at most 63 characters")]
    KeyPrefix(Str),
    #[error(
        "the value {1:?} of {0} must be 1 to 63 letters, digits, `-`, `_` or `.`, with a letter or digit at each end"
    )]
    Value(Str, Str),
    #[error("the keys {0} and {1} differ only in case")]
    SameKey(Str, Str),
    /// Widely used drivers, EBS among them, do this, and no orchestrator minds.
    #[error("the keys {0} and {1} have different prefixes")]
    MixedPrefixes(Str, Str),
}

fn is_valid_prefix(prefix: &str) -> bool {
    let is_part = |part| {
        is_word(
            part,
            |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(),
            b"-",
        )
    };
    prefix.len() <= LONGEST && prefix.split('.').all(is_part)
}

/// Every way in which one topology's segments break the specification.
///
/// ```
/// use zonewise_model::Labels;
/// use zonewise_topology::segments::{Violation, validate};
///
/// assert_eq!(validate(&Labels::from_iter([("example.com/zone", "z1")])), []);
/// assert_eq!(validate(&Labels::from_iter([("zone", "")])), [Violation::Value("zone".into(), "".into())]);
/// ```
pub fn validate(segments: &Labels) -> Vec<Violation> {
    let mut violations = Vec::new();
    let mut by_lower_case = BTreeMap::new();
    let mut first_prefixed = None;
    for (key, value) in segments.iter() {
        let (prefix, name) = key
            .split_once('/')
            .map_or((None, key.as_str()), |(prefix, name)| (Some(prefix), name));
        if !is_valid_value(name) {
            violations.push(Violation::KeyName(key.clone()));
        }
        if let Some(prefix) = prefix {
            let (first_prefix, first_key) = *first_prefixed.get_or_insert((prefix, key));
            if !is_valid_prefix(prefix) {
                violations.push(Violation::KeyPrefix(key.clone()));
            } else if first_prefix != prefix {
                violations.push(Violation::MixedPrefixes(first_key.clone(), key.clone()));
            }
        }
        if !is_valid_value(value) {
            violations.push(Violation::Value(key.clone(), value.clone()));
        }
        if let Some(twin) = by_lower_case.insert(key.to_lowercase(), key) {
            violations.push(Violation::SameKey(twin.clone(), key.clone()));
        }
    }
    violations
}
