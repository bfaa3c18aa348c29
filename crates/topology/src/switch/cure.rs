//! Rewrites selectors so that they match the same zones in either style.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::shift::Switch;
use crate::keys::{SWITCHED, ZONE_ID};
use crate::matcher::{Operator, Requirement};
use crate::model::{Kind, Workload};
use crate::{Str, Zone, kubectl};

/// The two ways to make a requirement independent of the style.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cure {
    /// List each zone by both name and ID.
    ListBoth,
    /// Select on the ID's own key. It holds even where accounts pair names and IDs differently.
    UseZoneId,
}

impl Cure {
    pub fn apply(self, switch: &Switch<'_>, wanted: &Requirement) -> Requirement {
        if !SWITCHED.contains(&wanted.key.as_str())
            || !matches!(wanted.operator, Operator::In | Operator::NotIn)
        {
            return wanted.clone();
        }
        let table = &switch.survey.table;
        if self == Self::ListBoth || !wanted.values.iter().all(|value| table.knows(value)) {
            return Requirement {
                values: list_both(switch, &wanted.values),
                ..wanted.clone()
            };
        }
        let is_meant = |zone: &&Zone| wanted.values.contains(&zone.name) || wanted.values.contains(&zone.id);
        let ids: BTreeSet<&Str> = table.iter().filter(is_meant).map(|zone| &zone.id).collect();
        Requirement {
            key: ZONE_ID.into(),
            operator: wanted.operator.clone(),
            values: ids.into_iter().cloned().collect(),
        }
    }
}

/// `values`, followed by the other way to write each. One that also means another zone, in another
/// account, is left out: it would let pods and volumes in where they are kept out today.
pub(super) fn list_both(switch: &Switch<'_>, values: &[Str]) -> Vec<Str> {
    let (table, mut both) = (&switch.survey.table, values.to_vec());
    for counterpart in values.iter().flat_map(|value| table.counterparts(value)) {
        if !both.contains(counterpart)
            && table
                .counterparts(counterpart)
                .all(|meaning| values.contains(meaning))
        {
            both.push(counterpart.clone());
        }
    }
    both
}

/// Stands in for a command where no rewrite could be shown to be exact.
pub(super) const NO_EXACT_CURE: &str = " No command is given: a zone's name or ID is unknown (pass --zone-map), or accounts pair them differently.";

/// A Job's template cannot be edited.
pub(super) fn template_command((kind, workload): (Kind, &Workload), spec_patch: Value) -> Option<String> {
    let template = json!({"spec": {"template": {"spec": spec_patch}}});
    let patch = if kind == Kind::CronJob {
        json!({"spec": {"jobTemplate": template}})
    } else {
        template
    };
    (kind != Kind::Job).then(|| {
        kubectl::merge_patch(
            kind,
            &workload.metadata.namespace,
            &workload.metadata.name,
            &patch,
        )
    })
}
