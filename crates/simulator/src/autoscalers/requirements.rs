//! What the labels of a node that does not exist yet can be. Requirements intersect, key by key.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::format_smolstr;
use zonewise_model::matcher::{Operator, Requirement, Selector};
use zonewise_model::{Labels, Str};

/// The values that one label can have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allowed {
    /// `None` is any value.
    only: Option<BTreeSet<Str>>,
    /// The conditions that a value must meet besides. They matter only where `only` is `None`.
    conditions: Vec<Requirement>,
    pub may_be_absent: bool,
}

impl Default for Allowed {
    fn default() -> Self {
        Self {
            only: None,
            conditions: Vec::new(),
            may_be_absent: true,
        }
    }
}

impl Allowed {
    fn narrow(&mut self, requirement: &Requirement) {
        self.may_be_absent &= requirement.accepts(None);
        self.conditions.push(requirement.clone());
        match requirement.operator {
            Operator::In if self.only.is_none() => {
                self.only = Some(requirement.values.iter().cloned().collect())
            }
            Operator::DoesNotExist | Operator::Unknown(_) => self.only = Some(BTreeSet::new()),
            _ => {}
        }
        if let Some(only) = &mut self.only {
            let conditions = std::mem::take(&mut self.conditions);
            only.retain(|value| conditions.iter().all(|condition| condition.accepts(Some(value))));
        }
    }

    /// One value that it allows.
    pub fn example(&self) -> Option<Str> {
        if let Some(only) = &self.only {
            return only.first().cloned();
        }
        let bounds = self
            .conditions
            .iter()
            .filter(|condition| matches!(condition.operator, Operator::Gt | Operator::Lt));
        let bounds: Vec<i64> = bounds
            .filter_map(|condition| condition.values.first()?.parse().ok())
            .collect();
        // One more try than there are excluded values has to find a free one, if the bounds leave any.
        let tries = 1..=self
            .conditions
            .iter()
            .map(|condition| condition.values.len() as i64)
            .sum::<i64>()
            + 1;
        let values = tries.flat_map(|step| {
            let numbers = bounds
                .iter()
                .flat_map(move |bound| [bound.saturating_add(step), bound.saturating_sub(step)]);
            numbers
                .filter(|number| *number >= 0)
                .map(|number| format_smolstr!("{number}"))
                .chain([format_smolstr!("new-{step}")])
        });
        values.into_iter().find(|value| {
            self.conditions
                .iter()
                .all(|condition| condition.accepts(Some(value)))
        })
    }

    /// The values that it allows, unless they are countless.
    pub fn values(&self) -> Option<&BTreeSet<Str>> {
        self.only.as_ref()
    }

    pub fn is_possible(&self) -> bool {
        self.may_be_absent || self.example().is_some()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Requirements(BTreeMap<Str, Allowed>);

impl Requirements {
    /// The label has this value.
    pub fn fix(&mut self, key: &str, value: &Str) {
        self.0.remove(key);
        self.narrow(&Requirement::one_of(key, [value.clone()]));
    }

    /// The label has this value, if it is there at all. With no value, it is not.
    pub fn offer(&mut self, key: &str, value: Option<&Str>) {
        self.0.insert(
            key.into(),
            Allowed {
                only: Some(value.into_iter().cloned().collect()),
                ..Allowed::default()
            },
        );
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Str, &Allowed)> {
        self.0.iter()
    }

    /// Whether the label can have this value.
    pub fn accepts(&self, key: &str, value: &str) -> bool {
        self.0.get(key).is_none_or(|allowed| match &allowed.only {
            Some(only) => only.contains(value),
            None => allowed
                .conditions
                .iter()
                .all(|condition| condition.accepts(Some(value))),
        })
    }

    /// The values that the label can have, unless they are countless.
    pub fn values(&self, key: &str) -> Option<&BTreeSet<Str>> {
        self.0.get(key)?.values()
    }

    /// Adds a requirement, even where that leaves no value.
    pub fn narrow(&mut self, requirement: &Requirement) {
        self.0
            .entry(requirement.key.clone())
            .or_default()
            .narrow(requirement);
    }

    /// Takes over what `other` says of the keys that these leave open.
    pub fn fill_from(&mut self, other: &Self) {
        for (key, allowed) in other.iter() {
            self.0.entry(key.clone()).or_insert_with(|| allowed.clone());
        }
    }

    /// `None` where no node could meet both.
    pub fn intersect(&self, term: &[Requirement]) -> Option<Self> {
        let mut both = self.clone();
        for requirement in term {
            let allowed = both.0.entry(requirement.key.clone()).or_default();
            allowed.narrow(requirement);
            if !allowed.is_possible() {
                return None;
            }
        }
        Some(both)
    }

    /// One result for each of the selector's alternatives that can be met.
    pub fn alternatives<'a>(&'a self, selector: &'a Selector) -> impl Iterator<Item = Self> + 'a {
        selector.terms.iter().filter_map(|term| self.intersect(term))
    }

    /// The fewest labels that meet them.
    pub fn example(&self) -> Labels {
        let needed = self.iter().filter(|(_, allowed)| !allowed.may_be_absent);
        needed
            .filter_map(|(key, allowed)| Some((key.clone(), allowed.example()?)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requirements_intersect_exactly_where_some_value_meets_them_all() {
        let values = [
            "0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "a", "b", "new-1",
        ];
        let operators = [
            Operator::In,
            Operator::NotIn,
            Operator::Exists,
            Operator::DoesNotExist,
            Operator::Gt,
            Operator::Lt,
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut possible = 0;
        for _ in 0..5000 {
            let mut requirement = || {
                let operator = rng.choice(&operators).unwrap().clone();
                let count = if matches!(operator, Operator::In | Operator::NotIn) {
                    rng.usize(1..4)
                } else {
                    1
                };
                let values = (0..count).map(|_| rng.choice(values).unwrap());
                Requirement::new("key", operator, values)
            };
            let term = [requirement(), requirement(), requirement()];
            let meets = |value: Option<&str>| term.iter().all(|requirement| requirement.accepts(value));
            match Requirements::default().intersect(&term) {
                Some(both) => {
                    assert!(meets(both.example().get("key").map(Str::as_str)), "{term:?}");
                    possible += 1;
                }
                None => assert!(
                    !meets(None)
                        && !values
                            .into_iter()
                            .chain(["99", "z"])
                            .any(|value| meets(Some(value))),
                    "{term:?}"
                ),
            }
        }
        assert!(possible > 500);
    }
}
