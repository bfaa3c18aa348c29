//! The one matcher. Selectors, volume affinity, `allowedTopologies` and CSI segments all become
//! [`Requirement`]s on labels, and a failed match is a [`Mismatch`].

use std::fmt;
use std::hash::{Hash, Hasher};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::labels::Labels;
use crate::wire::wire;
use crate::{Str, text};

/// The key under which `matchFields` sees a node's name.
pub const NAME_FIELD: &str = "metadata.name";

/// How a [`Requirement`] compares a label with its values.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::AsRefStr, strum::EnumString)]
#[serde(from = "Str", into = "Str")]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    /// Matches nothing. Saved input that has one is refused.
    #[strum(default, transparent)]
    Unknown(Str),
}

impl Default for Operator {
    fn default() -> Self {
        Self::Unknown(Str::default())
    }
}

impl From<Str> for Operator {
    fn from(text: Str) -> Self {
        text.parse().unwrap_or(Self::Unknown(text))
    }
}

impl From<Operator> for Str {
    fn from(operator: Operator) -> Self {
        operator.as_ref().into()
    }
}

wire! {
    /// One condition on one label.
    pub struct Requirement {
        pub key: Str,
        pub operator: Operator,
        pub values: Vec<Str>,
    }
}

impl Requirement {
    pub fn new(
        key: impl Into<Str>,
        operator: Operator,
        values: impl IntoIterator<Item = impl Into<Str>>,
    ) -> Self {
        Self {
            key: key.into(),
            operator,
            values: values.into_iter().map(Into::into).collect(),
        }
    }

    /// The label must have one of `values`.
    pub fn one_of(key: impl Into<Str>, values: impl IntoIterator<Item = impl Into<Str>>) -> Self {
        Self::new(key, Operator::In, values)
    }

    /// The label must be there.
    pub fn exists(key: impl Into<Str>) -> Self {
        Self::new(key, Operator::Exists, None::<Str>)
    }

    /// Whether a label with this value, or without one, meets the condition.
    pub fn accepts(&self, found: Option<&str>) -> bool {
        let listed = || found.is_some_and(|found| self.values.iter().any(|value| value == found));
        let compared = || {
            // Kubernetes reads the bound as a label value first, which rules out a sign.
            let bound = self
                .values
                .first()?
                .parse::<i64>()
                .ok()
                .filter(|bound| *bound >= 0)?;
            Some(found?.parse::<i64>().ok()?.cmp(&bound))
        };
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => found.is_some(),
            Operator::DoesNotExist => found.is_none(),
            Operator::Gt => compared().is_some_and(|order| order.is_gt()),
            Operator::Lt => compared().is_some_and(|order| order.is_lt()),
            Operator::Unknown(_) => false,
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, text::list(&self.values, 12));
        match (&self.operator, self.values.len()) {
            (Operator::In, 1) => write!(f, "{key}={values}"),
            (Operator::In, _) => write!(f, "{key} in ({values})"),
            (Operator::NotIn, _) => write!(f, "{key} not in ({values})"),
            (Operator::Exists, _) => write!(f, "the label {key}"),
            (Operator::DoesNotExist, _) => write!(f, "no label {key}"),
            (Operator::Gt, _) => write!(f, "{key} > {values}"),
            (Operator::Lt, _) => write!(f, "{key} < {values}"),
            (Operator::Unknown(operator), _) => write!(f, "{key} {operator} ({values})"),
        }
    }
}

/// What requirements are matched against.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    name: &'a str,
    labels: &'a Labels,
}

impl<'a> Target<'a> {
    /// An object with exactly these labels.
    pub fn new(name: &'a str, labels: &'a Labels) -> Self {
        Self { name, labels }
    }

    pub fn name(&self) -> &'a str {
        self.name
    }

    pub fn get(&self, key: &str) -> Option<&'a str> {
        if key == NAME_FIELD {
            Some(self.name)
        } else {
            self.labels.get(key).map(Str::as_str)
        }
    }

    pub fn meets(&self, requirement: &Requirement) -> bool {
        requirement.accepts(self.get(&requirement.key))
    }
}

/// A requirement that was not met, with what was found instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mismatch<'a> {
    /// The key and what was wanted of it.
    pub wanted: &'a Requirement,
    /// The target's value, or `None` where it lacks the key.
    pub found: Option<&'a str>,
}

impl Hash for Mismatch<'_> {
    // Long value lists would make hashing the slowest part of grouping nodes.
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.wanted.key.len(), self.found).hash(state);
    }
}

/// Alternatives, each a list of requirements that must all hold. No alternative at all matches
/// nothing; an alternative with no requirement matches everything.
///
/// ```
/// use zonewise_model::matcher::{Requirement, Selector, Target};
/// use zonewise_model::Labels;
///
/// let selector = Selector::all_of([Requirement::one_of("zone", ["a"])]);
/// let labels = Labels::from_iter([("zone", "b")]);
/// let failed = selector.mismatches(Target::new("n1", &labels)).unwrap();
/// assert_eq!(failed[0][0].wanted.to_string(), "zone=a");
/// assert_eq!(failed[0][0].found, Some("b"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selector {
    pub terms: Vec<Vec<Requirement>>,
}

impl Selector {
    pub fn anything() -> Self {
        Self::all_of([])
    }

    pub fn nothing() -> Self {
        Self { terms: Vec::new() }
    }

    /// One alternative.
    pub fn all_of(requirements: impl IntoIterator<Item = Requirement>) -> Self {
        Self {
            terms: vec![requirements.into_iter().collect()],
        }
    }

    /// Requires each of `labels`, with an equal value.
    pub fn equal_to(labels: &Labels) -> Self {
        Self::all_of(
            labels
                .iter()
                .map(|(key, value)| Requirement::one_of(key.clone(), [value.clone()])),
        )
    }

    /// Matches what both match.
    #[must_use]
    pub fn and(&self, other: &Self) -> Self {
        let pairs = self
            .terms
            .iter()
            .flat_map(|ours| other.terms.iter().map(move |theirs| [&ours[..], theirs].concat()));
        Self {
            terms: pairs.collect(),
        }
    }

    /// Whether it matches everything because it asks for nothing.
    pub fn is_anything(&self) -> bool {
        self.terms.iter().any(Vec::is_empty)
    }

    /// The requirements of all alternatives.
    pub fn requirements(&self) -> impl Iterator<Item = &Requirement> {
        self.terms.iter().flatten()
    }

    /// Whether any requirement is on one of `keys`.
    pub fn mentions(&self, keys: &[&str]) -> bool {
        self.requirements()
            .any(|requirement| keys.contains(&requirement.key.as_str()))
    }

    /// The only values that it takes under `key`, where each alternative lists some.
    pub fn only_values(&self, key: &str) -> Option<Vec<&Str>> {
        let lists = |wanted: &&Requirement| wanted.key == key && wanted.operator == Operator::In;
        let mut values = Vec::new();
        for term in &self.terms {
            values.extend(&term.iter().find(lists)?.values);
        }
        values.sort_unstable();
        values.dedup();
        Some(values)
    }

    /// The cheap yes or no.
    pub fn matches(&self, target: Target<'_>) -> bool {
        self.terms
            .iter()
            .any(|term| term.iter().all(|requirement| target.meets(requirement)))
    }

    /// [`Self::matches`] for an object that has only labels.
    pub fn matches_labels(&self, labels: &Labels) -> bool {
        self.matches(Target::new("", labels))
    }

    /// `None` on a match. Otherwise, for each alternative, all that it failed on.
    pub fn mismatches<'a>(&'a self, target: Target<'a>) -> Option<Vec<Vec<Mismatch<'a>>>> {
        let failed = |term: &'a Vec<Requirement>| {
            let unmet = term.iter().filter(|requirement| !target.meets(requirement));
            unmet
                .map(|wanted| Mismatch {
                    wanted,
                    found: target.get(&wanted.key),
                })
                .collect()
        };
        (!self.matches(target)).then(|| self.terms.iter().map(failed).collect())
    }
}

/// `a=1 and b=2, or c=3`.
pub(crate) fn describe<'a, T>(terms: impl IntoIterator<Item = T>) -> String
where
    T: IntoIterator<Item = &'a Requirement>,
{
    terms
        .into_iter()
        .map(|term| term.into_iter().join(" and "))
        .join(", or ")
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.terms.is_empty(), self.is_anything()) {
            (true, _) => f.write_str("nothing"),
            (_, true) => f.write_str("any labels"),
            _ => f.write_str(&describe(&self.terms)),
        }
    }
}
