//! Rewrites selectors so that they match the same zones in either style.

use serde_json::Value;

use super::shift::Switch;
use crate::keys::{SWITCHED, ZONE_ID};
use crate::matcher::{Operator, Requirement};
use crate::model::Kind;
use crate::{Str, Style, text};

/// The two ways to make a requirement independent of the style.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cure {
    /// List each zone by both name and ID.
    ListBoth,
    /// Select on the ID's own key. It is exact even where accounts pair names and IDs differently.
    UseZoneId,
}

impl Cure {
    pub fn apply(self, switch: &Switch<'_>, wanted: &Requirement) -> Requirement {
        if !SWITCHED.contains(&wanted.key.as_str())
            || !matches!(wanted.operator, Operator::In | Operator::NotIn)
        {
            return wanted.clone();
        }
        let values = list_both(switch, &wanted.values);
        let ids = values
            .iter()
            .filter(|value| switch.survey.table.style_of(value) == Some(Style::Id))
            .cloned()
            .collect();
        let all_paired = wanted.values.iter().all(|value| switch.survey.table.knows(value));
        match self {
            Self::UseZoneId if all_paired => {
                Requirement { key: ZONE_ID.into(), operator: wanted.operator.clone(), values: ids }
            }
            _ => Requirement { values, ..wanted.clone() },
        }
    }
}

/// `values`, followed by the other way to write each of them.
pub(super) fn list_both(switch: &Switch<'_>, values: &[Str]) -> Vec<Str> {
    let mut both = values.to_vec();
    for counterpart in values.iter().flat_map(|value| switch.survey.table.counterparts(value)) {
        if !both.contains(counterpart) {
            both.push(counterpart.clone());
        }
    }
    both
}

/// The `kubectl` command that applies a merge patch.
pub(super) fn patch_command(kind: Kind, namespace: &str, name: &str, patch: &Value) -> String {
    let kind = kind.name().to_lowercase();
    let scope =
        if namespace.is_empty() { String::new() } else { format!(" -n {}", text::shell_word(namespace)) };
    // Joined to its kind, a name from a hand-made file cannot pass for a flag.
    let target = if name.starts_with('-') {
        text::shell_word(&format!("{kind}/{name}"))
    } else {
        format!("{kind} {}", text::shell_word(name))
    };
    format!("kubectl patch {target}{scope} --type merge -p {}", text::shell_word(&patch.to_string()))
}

/// Stands in for a command where no rewrite could be shown to be exact.
pub(super) const NO_EXACT_CURE: &str = " No command is given: a zone's name or ID is unknown (pass --zone-map), or accounts pair them differently.";
