use serde::Serialize;
use strum::{IntoStaticStr, VariantArray};
use zonewise_model::keys::{BETA, REGION, SWITCHED, ZONE, ZONE_ID};
use zonewise_model::{Node, Str, Style, ZoneTable};

use super::locate::label_command;
use super::{Location, Policy, Problem};

/// How a node's labels stand.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, IntoStaticStr, VariantArray,
)]
#[strum(serialize_all = "lowercase")]
#[serde(into = "&str")]
pub enum NodeState {
    /// A label names another zone, and is not ours to overwrite.
    Conflict,
    /// The zone cannot be worked out.
    Unresolved,
    /// A label is missing or wrong, and the controller would write it.
    Outdated,
    /// The cloud-controller-manager or EC2 has to act first.
    Waiting,
    /// Not an AWS node.
    Skipped,
    /// Nothing to do.
    Ok,
}

impl NodeState {
    /// Every state, the worst first.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied()
    }

    /// The state as reports and metrics spell it.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Whether a label is missing or wrong.
    pub fn is_fault(self) -> bool {
        self <= Self::Outdated
    }
}

/// What to write to a node, and what stands in the way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assessment {
    /// How the labels stand before `changes` are written.
    pub state: NodeState,
    /// The labels to set. None is ever removed.
    pub changes: Vec<(&'static str, Str)>,
    /// Why the node is skipped, waiting, unresolved or in conflict.
    pub message: Option<String>,
}

impl Assessment {
    /// The value under `key` once the changes are written.
    pub fn outcome<'a>(&'a self, node: &'a Node, key: &str) -> Option<&'a Str> {
        self.changes
            .iter()
            .find(|(changed, _)| *changed == key)
            .map(|(_, value)| value)
            .or_else(|| node.label(key))
    }
}

/// What a value in the standard key, or its deprecated twin, is to a node.
#[derive(PartialEq)]
enum Held {
    OwnZone,
    OtherZone(Style),
    /// A value such as a rack, or a zone that we cannot compare with the node's.
    Opaque,
}

fn classify(value: &Str, node: &Node, location: &Location, table: &ZoneTable) -> Held {
    let Some(style) = table.style_of(value) else {
        return Held::Opaque;
    };
    match location.written(style) {
        Some(own) if own == value => Held::OwnZone,
        Some(_) => Held::OtherZone(style),
        None if node.label(ZONE_ID) == Some(value) => Held::OwnZone,
        None => Held::Opaque,
    }
}

/// Decides the labels of a node at `location`.
pub fn assess(node: &Node, location: &Location, table: &ZoneTable, policy: Policy) -> Assessment {
    let untouched = |state, problem: &Problem| Assessment {
        state,
        changes: Vec::new(),
        message: Some(problem.to_string()),
    };
    match &location.problem {
        Some(problem @ Problem::Foreign(_)) => return untouched(NodeState::Skipped, problem),
        Some(problem @ (Problem::Uninitialized | Problem::Pending))
            if location.name.is_none() && location.id.is_none() =>
        {
            return untouched(NodeState::Waiting, problem);
        }
        // The cloud-controller-manager is about to write the name over whatever is there.
        _ if node.is_uninitialized() && policy.style() == Some(Style::Id) => {
            return untouched(NodeState::Waiting, &Problem::Uninitialized);
        }
        _ => {}
    }

    let held: Vec<(&str, Held)> = SWITCHED
        .iter()
        .filter_map(|key| Some((*key, classify(node.label(key)?, node, location, table))))
        .collect();
    let conflict = conflict(node, location, &held, policy);
    let styled = policy.style().and_then(|style| location.written(style));
    let standard = match policy {
        _ if conflict.is_some() => None,
        Policy::Enforce(_) if held.iter().all(|(_, held)| *held == Held::OwnZone) => styled,
        _ if node.label(ZONE).is_some() => None,
        _ if location.name.is_none() && location.id.is_none() => None,
        _ => node.label(BETA).or(styled),
    };
    let wanted = [
        (ZONE, standard),
        // Left behind, the twin would be copied back over the standard key.
        (
            BETA,
            standard.filter(|_| node.metadata.labels.get(BETA).is_some()),
        ),
        (ZONE_ID, location.id.as_ref()),
        (
            REGION,
            location.region.as_ref().filter(|_| node.label(REGION).is_none()),
        ),
    ];
    let differing = |(key, value): (&'static str, Option<&Str>)| {
        Some((key, value.filter(|_| value != node.label(key))?.clone()))
    };
    let changes: Vec<_> = wanted.into_iter().filter_map(differing).collect();

    let (state, message) = match (conflict, &location.problem) {
        (Some(conflict), _) => (NodeState::Conflict, Some(conflict)),
        (_, Some(problem @ (Problem::Contradiction { .. } | Problem::Disputed { .. }))) => {
            (NodeState::Conflict, Some(problem.to_string()))
        }
        (_, Some(Problem::Pending)) => (NodeState::Waiting, Some(Problem::Pending.to_string())),
        (_, Some(problem)) => (NodeState::Unresolved, Some(problem.to_string())),
        _ if changes.is_empty() => (NodeState::Ok, None),
        _ => (NodeState::Outdated, None),
    };
    Assessment {
        state,
        changes,
        message,
    }
}

fn conflict(node: &Node, location: &Location, held: &[(&str, Held)], policy: Policy) -> Option<String> {
    let (key, style) = held.iter().find_map(|(key, held)| match held {
        Held::OtherZone(style) => Some((*key, *style)),
        _ => None,
    })?;
    let right = policy
        .style()
        .and_then(|style| location.written(style))
        .or(location.written(style))?;
    let keys = if node.label(BETA).is_some() {
        &SWITCHED[..]
    } else {
        &[ZONE]
    };
    Some(format!(
        "{key} is {}, but the node is in {right}. Changing it can delete pods, so zonewise leaves it. To correct it, run: {}",
        node.label(key)?,
        label_command(node, keys, right),
    ))
}
