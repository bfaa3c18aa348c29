//! Rewrites selectors so that they match the same zones in either style.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use zonewise_model::keys::{SWITCHED, ZONE_ID};
use zonewise_model::matcher::{Operator, Requirement};
use zonewise_model::{Cluster, Kind, Str, Zone, text};

use super::Finding;
use super::owners::Family;
use super::shift::Switch;
use crate::kubectl::Editable;
use crate::restart::Restart;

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

impl Finding {
    /// Adds the command that merges `spec_patch` into the family's template, and says what that restarts.
    pub(super) fn edit_template(
        mut self,
        cluster: &Cluster,
        family: &Family<'_>,
        spec_patch: Option<Value>,
    ) -> Self {
        // A Job's template cannot be edited.
        let head = family.head.filter(|(kind, _)| *kind != Kind::Job);
        let Some(((kind, workload), spec_patch)) = head.zip(spec_patch) else {
            return self;
        };
        let mut patch = json!({"spec": {"template": {"spec": spec_patch}}});
        if kind == Kind::CronJob {
            patch = json!({"spec": {"jobTemplate": patch}});
        }
        self = self.edit(Some(
            Editable::new(kind, &workload.metadata).map(|workload| workload.merge_patch(&patch)),
        ));
        if let Some(restart) = Restart::of(cluster, kind, workload, &family.pods, cluster.has_read(Kind::Pod))
        {
            self.fix += &match restart.is_outage {
                true => format!(" {}", text::last_resort(&restart.to_string())),
                false => format!(" {}", text::sentence(&restart.to_string())),
            };
            self.command.take_if(|_| restart.is_outage);
        }
        self
    }
}
