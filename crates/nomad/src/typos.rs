//! Spots what a job has probably misspelt.

use std::collections::BTreeSet;

use zonewise_model::Str;
use zonewise_model::nomad::constraint::{NODE_TARGETS, is_target, key_of, resolve};
use zonewise_model::nomad::{Constraint, Node};
use zonewise_topology::hints::{closest, differ_as_siblings_do};

/// Every target that some node has a value for.
pub struct Typos<'c> {
    nodes: Vec<&'c Node>,
    targets: BTreeSet<String>,
}

/// What was probably meant, and a sentence that says so.
pub struct Slip {
    pub meant: Constraint,
    pub hint: String,
}

impl<'c> Typos<'c> {
    pub fn new(nodes: &[&'c Node]) -> Self {
        let mut keys = foldhash::HashSet::default();
        for node in nodes {
            keys.extend(node.attributes.iter().map(|(key, _)| ("attr", key)));
            keys.extend(node.meta.iter().map(|(key, _)| ("meta", key)));
        }
        let targets = keys
            .into_iter()
            .map(|(prefix, key)| format!("${{{prefix}.{key}}}"));
        Self {
            nodes: nodes.to_vec(),
            targets: targets.chain(NODE_TARGETS.map(String::from)).collect(),
        }
    }

    pub fn in_constraint(&self, constraint: &Constraint) -> Option<Slip> {
        let Constraint { left, right, .. } = constraint;
        if !self.targets.contains(left.as_str()) {
            let target = self.similar_target(left)?;
            let fault = if is_target(left) {
                "which no node has"
            } else {
                "which is plain text without ${ }"
            };
            let hint = format!("its constraint uses {left}, {fault}: did you mean {target}?");
            return Some(Slip {
                meant: Constraint {
                    left: target.into(),
                    ..constraint.clone()
                },
                hint,
            });
        }
        let is_an_identity = left.contains("unique.");
        let value = self
            .similar_value(left, right)
            .filter(|_| constraint.is_equality() && !is_an_identity)?;
        let hint = format!("its constraint wants {left} = {right}, which no node has: did you mean {value}?");
        Some(Slip {
            meant: Constraint {
                right: value,
                ..constraint.clone()
            },
            hint,
        })
    }

    /// A value that nodes have under `target`, and that `wanted` looks like a misspelling of.
    pub fn similar_value(&self, target: &str, wanted: &str) -> Option<Str> {
        let values: BTreeSet<&str> = self
            .nodes
            .iter()
            .filter_map(|node| resolve(target, node))
            .collect();
        let others = values
            .iter()
            .copied()
            .filter(|value| !differ_as_siblings_do(wanted, value));
        closest(wanted, others, (wanted.len() / 4).min(2))
            .filter(|_| !values.contains(wanted))
            .map(Str::from)
    }

    fn similar_target(&self, wrong: &str) -> Option<&str> {
        let known = || self.targets.iter().map(String::as_str);
        if !is_target(wrong) {
            return self.targets.get(&format!("${{{wrong}}}")).map(String::as_str);
        }
        // The right key under the wrong prefix, as in ${attr.rack} or ${node.name}.
        fn key(target: &str) -> &str {
            let key = ["attr", "node.meta", "meta", "node"]
                .into_iter()
                .find_map(|prefix| key_of(target, prefix));
            key.unwrap_or(target).trim_start_matches("unique.")
        }
        let misspelt = || {
            let others = known()
                .filter(|known| known.eq_ignore_ascii_case(wrong) || !differ_as_siblings_do(wrong, known));
            closest(wrong, others, (key(wrong).len() / 4).clamp(1, 2))
        };
        known().find(|known| key(known) == key(wrong)).or_else(misspelt)
    }
}
