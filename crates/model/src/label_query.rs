//! Label selectors as `kubectl -l` and the API's `labelSelector` write them.

use std::str::FromStr;

use crate::Str;
use crate::labels::is_valid_value;
use crate::matcher::{Operator, Requirement, Selector};

/// ```
/// use zonewise_model::{Labels, matcher::Selector};
///
/// let selector: Selector = "app=web,tier in (a, b),!canary".parse()?;
/// assert!(selector.matches_labels(&Labels::from_iter([("app", "web"), ("tier", "b")])));
/// assert_eq!(selector.to_query().unwrap(), "app in (web),tier in (a,b),!canary");
/// assert!("app=web,".parse::<Selector>().is_err());
/// # Ok::<(), String>(())
/// ```
impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self::anything());
        }
        let mut in_list = false;
        let ends_requirement = |c| {
            in_list = c == '(' || (in_list && c != ')');
            c == ',' && !in_list
        };
        let mut requirements = Vec::new();
        for part in text.split(ends_requirement).map(str::trim) {
            requirements.push(requirement(part).ok_or_else(|| {
                format!("{part:?} is not a label selector such as app=web, app!=web, app in (a,b) or !app")
            })?);
        }
        Ok(Self::all_of(requirements))
    }
}

fn requirement(text: &str) -> Option<Requirement> {
    let (key, operator, values) = if let Some(key) = text.strip_prefix('!') {
        (key.trim(), Operator::DoesNotExist, Vec::new())
    } else {
        let key_end = text.find(|c: char| c.is_whitespace() || "=!<>(".contains(c));
        let (key, rest) = text.split_at(key_end.unwrap_or(text.len()));
        let (operator, values) = comparison(rest.trim())?;
        (key, operator, values)
    };
    let values: Vec<Str> = values.into_iter().map(|value| value.trim().into()).collect();
    let is_valid = is_valid_key(key)
        && values
            .iter()
            .all(|value| value.is_empty() || is_valid_value(value));
    is_valid.then(|| Requirement {
        key: key.into(),
        operator,
        values,
    })
}

fn comparison(text: &str) -> Option<(Operator, Vec<&str>)> {
    if text.is_empty() {
        return Some((Operator::Exists, Vec::new()));
    }
    for (word, operator) in [("in", Operator::In), ("notin", Operator::NotIn)] {
        if let Some(list) = text.strip_prefix(word) {
            let values = list.trim().strip_prefix('(')?.strip_suffix(')')?;
            return Some((operator, values.split(',').collect()));
        }
    }
    for (sign, operator) in [(">", Operator::Gt), ("<", Operator::Lt)] {
        if let Some(bound) = text.strip_prefix(sign) {
            return bound
                .trim()
                .parse::<u64>()
                .is_ok()
                .then(|| (operator, vec![bound]));
        }
    }
    let signs = [("==", Operator::In), ("=", Operator::In), ("!=", Operator::NotIn)];
    signs
        .into_iter()
        .find_map(|(sign, operator)| Some((operator, vec![text.strip_prefix(sign)?])))
}

fn is_valid_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => prefix.split('.').all(is_valid_value) && is_valid_value(name),
        None => is_valid_value(key),
    }
}

impl Selector {
    /// The selector as the API takes it. `None` where it has alternatives, or compares numbers.
    pub fn to_query(&self) -> Option<String> {
        let [term] = &self.terms[..] else { return None };
        let mut parts = Vec::new();
        for Requirement {
            key,
            operator,
            values,
        } in term
        {
            parts.push(match operator {
                Operator::In => format!("{key} in ({})", values.join(",")),
                Operator::NotIn => format!("{key} notin ({})", values.join(",")),
                Operator::Exists => key.to_string(),
                Operator::DoesNotExist => format!("!{key}"),
                _ => return None,
            });
        }
        Some(parts.join(","))
    }
}
